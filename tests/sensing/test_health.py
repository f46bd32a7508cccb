import numpy as np
import pytest

from streamcl import Classifier, Regressor, load


def readings(count, seed=0):
    """A smooth sensor, a coarse one, one that rests at night, a rare flag and a constant."""
    random, time = np.random.default_rng(seed), np.arange(count)
    columns = {
        "smooth": np.sin(time / 40) + 0.05 * random.standard_normal(count),
        "coarse": np.round(20 + 4 * np.sin(time / 30)),
        "solar": np.maximum(np.sin(time / 25), 0),
        "flag": 1.0 * (random.random(count) < 0.01),
        "constant": np.full(count, 3.0),
    }
    return [
        dict(zip(columns, row, strict=True)) for row in np.array([*columns.values()]).T.tolist()
    ]


def settled(**options):
    model = Classifier(**options)
    for x in readings(2000):
        model.observe_one(x)
    return model


def test_sound_sensors_are_hardly_ever_named():
    model = Classifier()
    named = [model.observe_one(x).suspect for x in readings(10_000)]
    assert np.mean([bool(names) for names in named]) < 0.01
    assert not any("constant" in names for names in named)


@pytest.mark.parametrize("window", [None, 16])
@pytest.mark.parametrize(
    ("fault", "reason"),
    [(lambda v: 0.0, "stuck"), (lambda v: None, "absent"), (lambda v: v + 100, "out_of_range")],
)
def test_a_fault_is_named_while_it_lasts(tmp_path, window, fault, reason):
    model, later = settled(window=window), readings(2101)[2000:]
    for x in later[:-1]:
        suspect = model.observe_one(x | {"smooth": fault(x["smooth"])}).suspect
    model.save(tmp_path / "model.npz")
    model = load(tmp_path / "model.npz")
    (found,) = model.report().suspects
    assert (suspect, found.source, found.feature) == (["smooth"], "default", "smooth")
    assert (found.reason, found.readings) == (reason, 100 if reason == "out_of_range" else 68)
    assert model.observe_one(later[-1]).suspect == model.report().suspects == []


def test_labelled_readings_count_too_and_each_source_stands_alone():
    model = Regressor()
    for step, x in enumerate(readings(600)):
        model.learn_one(x, 1.0, source="sound")
        model.learn_one(x | {"smooth": 0.5} if step > 400 else x, 1.0, source="broken")
    assert [(s.source, s.feature) for s in model.report().suspects] == [("broken", "smooth")]
    stuck = x | {"smooth": 0.5}
    assert model.assess_one(stuck, source="broken").suspect == ["smooth"]
    assert model.assess_one(stuck, source="sound").suspect == []


def test_a_spike_is_named_and_widens_no_range_even_at_the_start():
    model, xs = Classifier(), readings(400)
    xs[0]["smooth"] = xs[300]["smooth"] = 1e30
    named = [model.observe_one(x).suspect for x in xs]
    assert [row for row, names in enumerate(named) if "smooth" in names] == [300]
    assert model.assess_one(xs[1] | {"smooth": 50.0}).suspect == ["smooth"]


def test_a_level_that_lasts_becomes_usual():
    model = settled()
    named = [model.observe_one(x | {"smooth": x["smooth"] + 30}).suspect for x in readings(600)]
    assert "smooth" in named[100]
    assert "smooth" not in named[-1]


def test_an_option_treats_a_suspect_value_as_missing():
    xs = np.random.default_rng(0).standard_normal((500, 2))
    plain, wary = Regressor(), Regressor(suspect_as_missing=True)
    for model in (plain, wary):
        model.learn_many(xs, xs.sum(axis=1))
    assert (
        wary.predict_one([1.0, 1e4])
        == wary.predict_one([1.0, None])
        != plain.predict_one([1.0, 1e4])
    )
    assert wary.predict_many(np.array([[1.0, 1e4]]))[0] == wary.predict_one([1.0, None])
    wary.learn_one([1.0, 1e4], 1.0)
    assert np.nanmax(wary.__getstate__()["model"]["learner"]["arrays"]["latest.x"]) < 10


def told(model):
    return [e.message for e in model._model.take_events() if e.kind in ("suspect", "cleared")]


def test_a_fault_that_comes_again_is_named_again_and_each_is_logged():
    values = np.random.default_rng(0).standard_normal(4000)
    values[300:400] = values[300]  # So that a long pause is usual.
    model = Classifier()
    model.learn_many(values[:1000, None], [0] * 1000)
    told(model)
    values[1000:1600], values[2000:2600], values[3000:3600] = 0.5, 0.7, 0.9
    model.learn_many(values[1000:, None], [0] * 3000)
    sensor = "'0' of source 'default'"
    events = told(model)
    assert events[::2] == [f"{sensor} is stuck at {value}" for value in (0.5, 0.7, 0.9)]
    assert events[1::2] == [f"{sensor} is no longer stuck"] * 3


def test_a_pause_at_an_end_of_the_range_is_told_apart_and_a_category_has_no_value():
    distances = np.random.default_rng(0).uniform(1, 6, 300).clip(max=5)
    xs = [{"sonar": each, "gear": "ab"[row % 2]} for row, each in enumerate(distances.tolist())]
    model = Classifier()
    model.learn_many(xs + [{"sonar": 5.0, "gear": "a"}] * 40, [0] * 340)
    assert sorted(told(model)) == [
        "'gear' of source 'default' is stuck",
        "'sonar' of source 'default' is stuck at 5, an end of its range, so it may be saturated",
    ]


def test_a_sensor_that_mostly_has_one_value_is_not_stuck():
    model, random = Classifier(), np.random.default_rng(0)
    for engine in range(30):
        moved = random.random(360) < np.where(np.arange(360) < 120, 0.15, 0)
        model.learn_many(21.61 - 0.01 * moved[:, None], [0] * 360, source=str(engine))
    assert told(model) == []


def test_a_renamed_sensor_and_a_scrapped_source_expire():
    model, xs = Classifier(), readings(1400)
    model.learn_many(xs[:200], [0] * 200, source="old")
    model.learn_many([x | {"smooth": 0.0} for x in xs[200:300]], [0] * 100, source="old")
    renamed = [{"a": x["smooth"]} for x in xs[:200]] + [{"b": x["smooth"]} for x in xs[200:]]
    model.learn_many(renamed[:300], [0] * 300)
    assert [s.reason for s in model.report().suspects if s.feature in ("a", "smooth")] == [
        "absent",
        "stuck",
    ]
    model.learn_many(renamed[300:], [0] * 1100)
    assert (model.report().suspects, model.report().sources) == ([], 1)
    assert "counts as retired" in told(model)[-1]


def test_accepting_dismisses_a_suspect_at_once():
    model = Classifier()
    for step, x in enumerate(readings(600)):
        model.observe_one({"a" if step < 200 else "b": x["smooth"]})
        if step == 300:
            assert [each.feature for each in model.report().suspects] == ["a"]
            model.accept()
        assert step < 300 or model.report().suspects == []
