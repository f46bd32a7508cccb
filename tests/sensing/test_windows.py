import math
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.harness.samples import fingerprint
from streamcl import BadInput, Classifier, Regressor, load
from streamcl.model import Options, new_model, restored_model


def windowed(kind="classifier", **options):
    return new_model(kind, Options.parse({"window": 32, "hop": 8, "memory": 200} | options))


def features_of(readings, **options):
    model = windowed(window=len(readings), **options)
    model.observe_many(readings[:-1])
    return model.serve(readings[-1])[1].x


def test_features_match_numpy():
    signal = np.random.default_rng(0).normal(1e6, 2, 64) + 3 * np.sin(np.arange(64) * np.pi / 4)
    features = features_of([{"a": value} for value in signal])
    power = abs(np.fft.rfft((signal - signal.mean()) * np.hanning(66)[1:-1]))[1:] ** 2
    expected = {
        "last": signal[-1],
        "mean": signal.mean(),
        "min": signal.min(),
        "max": signal.max(),
        "spread": signal.std(),
        "slope": np.polyfit(np.arange(64), signal - 1e6, 1)[0],
        "peak": 1 / 8,
        "centroid": power @ np.arange(1, 33) / 64 / power.sum(),
    }
    assert {name: features[f"a.{name}"] for name in expected} == pytest.approx(expected)
    bands = [features[f"a.log_band{band}"] for band in range(1, 4)]
    assert np.exp(bands).sum() == pytest.approx(1)
    assert np.exp(bands[0]) == pytest.approx(power[:4].sum() / power.sum(), rel=1e-4)
    basic = features_of([{"a": value} for value in signal], window_features="basic")
    assert sum(basic[f"a.band{band}"] ** 2 for band in range(1, 9)) == pytest.approx(1)


def test_the_shape_and_the_correlations_match_numpy():
    signals = np.random.default_rng(0).exponential(3, (65, 14)).cumsum(axis=1)
    features, first = features_of(signals), signals[:, 0]
    z, correlations = (first - first.mean()) / first.std(), np.corrcoef(signals.T)
    expected = {
        "0.log_spread": np.log(first.std()),
        "0.log_change": np.log(abs(np.diff(first)).mean()),
        "0.skewness": np.mean(z**3),
        "0.log_kurtosis": np.log(np.mean(z**4)),
        "0.q1": np.quantile(z, 0.25),
        "0.median": np.median(z),
        "0.q3": np.quantile(z, 0.75),
        "3.correlation1": correlations[3, 0],
        "13.correlation13": correlations[13, 12],
    }
    assert {name: features[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("window", "channels", "count"), [(30, 25, 125), (1024, 2, 95), (32, 100, 6 + 28 + 64 + 1500)]
)
def test_the_features_are_limited_by_the_window_and_the_channels(window, channels, count):
    assert len(features_of(np.zeros((window, channels)))) == count


def test_gaps_spikes_constants_and_categories_give_usable_features():
    readings = [{"gap": None, "flat": 7.0, "spike": 1.0, "gear": "low"} for _ in range(32)]
    readings[1] |= {"gap": 2.0, "spike": 1e300}
    readings[5] |= {"gap": 4.0}
    readings[30] |= {"gear": "high"}
    readings[31] |= {"gear": None}
    features = features_of(readings)
    assert (features["gap.mean"], features["gap.last"], features.pop("gear")) == (3, 4, "high")
    assert features["flat.spread"] == features["flat.skewness"] == 0
    logarithms = {f"flat.log_{part}" for part in ("spread", "change", "band1", "band2")}
    assert {name for name, value in features.items() if not math.isfinite(value)} == logarithms


def test_signals_that_differ_only_in_frequency_are_told_apart(tones):
    model = Classifier(window=64, hop=16)
    model.learn_many(*tones(0))
    xs, ys = tones(1, stretches=9)
    answers = [model.observe_one(x).y for x in xs]
    settled = [row for row in range(len(xs)) if row % 200 >= 64 + 16]
    assert np.mean([answers[row] == ys[row] for row in settled]) > 0.98


def test_samples_count_windows_and_leave_out_those_that_straddle_a_change():
    model = Classifier(window=10, hop=5)
    model.learn_many(np.arange(50.0)[:, None], ["a"] * 23 + ["b"] * 27)
    report = model.report()
    assert [score.count for score in report.classes] == [3, 4]  # Not those that end at 25 and 30.
    assert (report.samples, report.readings) == (7, 50)


def test_a_regressor_learns_the_target_at_the_end_of_each_window():
    time = np.arange(12_000)
    strength = 2 + np.sin(time / 150)
    xs = (strength * np.random.default_rng(0).choice([-1, 1], len(time)))[:, None]
    model = Regressor(window=16, hop=4)
    model.learn_many(xs, 100 * strength)
    assert model.report().samples == (12_000 - 16) // 4 + 1
    assert model.report().recent_error < 3


def test_sources_do_not_mix(tones):
    xs, ys = tones(0, stretches=3)
    model = Classifier(window=32, hop=8)
    for row in range(200):
        for start, source in ((0, "left"), (400, "right")):
            model.learn_one(xs[start + row], ys[start + row], source=source)
    assert model.report().samples == 2 * ((200 - 32) // 8 + 1)
    answers = [model.predict_one(xs[0], source=name) for name in ("left", "right", "new")]
    assert answers == ["slow", "fast", None]


def test_predicting_sees_what_observing_will_and_changes_nothing(tones):
    xs, ys = tones(0, stretches=4)
    model = windowed()
    model.learn_many(xs[:590], ys[:590])
    before = fingerprint(model)
    foreseen, first = model.predict_many(xs[590:700]), model.predict(xs[590], detail=True)
    table = model.table(xs[590:700], None)
    assert [prediction for prediction, _ in model.serve_many(xs[590:700])] == foreseen
    assert fingerprint(model) == before
    assert model.observe(xs[590], detail=True) == first
    assert model.observe_many(xs[591:700]) == foreseen[1:]
    assert table.tolist() == [[*each.probabilities.values()] for each in foreseen]
    assert {each.y for each in foreseen} >= {"fast", "slow"}


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 300), max_size=6), st.integers(2, 20), st.integers(1, 30))
def test_any_split_with_restarts_gives_the_model_of_single_readings(cuts, window, hop):
    values = np.random.default_rng(0).standard_normal(300).tolist()
    xs = [
        {"a": v} | ({"b": -v, "mode": "xy"[t % 2]} if t > 99 else {}) for t, v in enumerate(values)
    ]
    ys = [t // 70 for t in range(300)]
    single, split = windowed(window=window, hop=hop), windowed(window=window, hop=hop)
    for x, y in zip(xs, ys, strict=True):
        single.learn_one(x, y)
    edges = [0, *sorted(cuts), 300]
    for start, stop in pairwise(edges):
        split.learn_many(xs[start:stop], ys[start:stop])
        split = restored_model(split.state())
    assert fingerprint(split) == fingerprint(single)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    st.lists(st.integers(0, 400), max_size=4), st.integers(2, 40), st.integers(1, 60), st.booleans()
)
def test_a_batch_is_observed_as_its_single_readings_are(cuts, window, hop, detail):
    xs = np.random.default_rng(0).standard_normal((600, 2))
    xs[[250, 333], 0], xs[290:, 1] = 1e3, xs[290:, 1] + 500 * (np.arange(310) < 90)
    xs[420:500, 0], xs[510:570, 1] = 0.5, np.nan
    single, split = (windowed(window=window, hop=hop, observed_max=150) for _ in range(2))
    for model in (single, split):
        model.learn_many(xs[:200], np.arange(200) // 100)
    expected = [single.observe(x, at / 8, detail=detail) for at, x in enumerate(xs[200:])]
    answers = []
    for start, stop in pairwise([0, *sorted(cuts), 400]):
        answers += split.observe_many(
            xs[200:][start:stop], np.arange(start, stop) / 8, detail=detail
        )
    assert answers == expected
    assert fingerprint(split) == fingerprint(single)
    assert any(answer.suspect for answer in answers) == detail


@pytest.mark.parametrize("hop", [1, 3, 8, 40])
def test_a_batch_before_the_first_whole_window_is_kept_as_single_readings_are(hop):
    xs = np.random.default_rng(0).standard_normal((40, 2))
    single, whole = windowed(hop=hop), windowed(hop=hop)
    for model in (single, whole):
        model.learn_one(xs[0], "a")
    for x in xs[1:]:
        single.observe(x)
    whole.observe_many(xs[1:])
    assert fingerprint(whole) == fingerprint(single)


def test_a_saved_model_keeps_its_half_filled_window(tmp_path):
    model = Classifier(window=10)
    model.learn_many(np.ones((7, 2)), ["a"] * 7)
    model.save(tmp_path / "model.npz")
    restored = load(tmp_path / "model.npz")
    restored.learn_many(np.ones((3, 2)), ["a"] * 3)
    assert (restored.report().samples, restored.window, restored.hop) == (1, 10, 5)


def test_a_late_label_teaches_the_served_window(tones):
    xs, _ = tones(0, stretches=1)
    model = windowed()
    with pytest.raises(BadInput, match="before its source had a whole window"):
        model.learn_served([model.serve(xs[0])[1]], ["slow"])
    model.observe_many(xs[:40])
    model.learn_served([model.serve(xs[40])[1]], ["slow"])
    assert (model.samples, model.report().readings, model.value(xs[40])) == (1, 40, "slow")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda model: model.learn_one({"ax": math.inf, "ay": 0.0}, "slow"), "'ax' is infinite"),
        (lambda model: model.predict({"ax": math.inf, "ay": 0.0}), "'ax' is infinite"),
        (lambda model: model.learn_one({"ax": 0.0, "ay": 0.0}, 0.5), "label 0.5"),
        (lambda model: model.learn_one({"ax": 0.0}, "slow", source=7), "source is 7"),
        (lambda model: model.learn_one(np.ones(1100), "slow"), "features, and the limit"),
    ],
)
def test_a_bad_reading_changes_nothing(tones, call, cause):
    model = windowed()
    model.learn_many(*tones(0, stretches=1, length=39))
    before = fingerprint(model)
    with pytest.raises(BadInput, match=cause):
        call(model)
    assert fingerprint(model) == before


@pytest.mark.parametrize("options", [{"hop": 4}, {"window": 1}, {"window": 8, "input_shape": [4]}])
def test_options_that_make_no_window_are_refused(options):
    with pytest.raises(BadInput, match="window"):
        Classifier(**options)
