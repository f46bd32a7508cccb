"""A stream that labels itself."""

import math
import pickle
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from benchmarks.harness.samples import fingerprint
from streamcl import BadInput, Classifier, InputWarning, Regressor, merge
from streamcl.sensing.steps import Grid

SMALL = {"hidden": [8], "memory": 200, "random_features": 16}
START = 1_704_067_200


def heater(rows, start=0):
    """The heat follows the load of five readings before."""
    load = np.sin(np.arange(start, start + rows + 5) / 4)
    return [{"heat": 60 + 10 * load[at], "load": load[at + 5]} for at in range(rows)]


def ratio_and_coverage(answers, values, ahead, skipped=500):
    y, lower, upper = np.array(
        [[each["heat"] for each in (a.y, a.lower, a.upper)] for a in answers[skipped:-ahead]]
    ).T
    now, truth = np.array(values[skipped:-ahead]), np.array(values[skipped + ahead :])
    return abs(y - truth).mean() / abs(now - truth).mean(), np.mean(
        (lower <= truth) & (truth <= upper)
    )


@pytest.fixture(scope="module")
def warm():
    model = Regressor(forecast=["heat"], ahead=5, memory=500)
    return model, model.observe_many(heater(1200))


def meter(steps, every=3600, seed=0):
    """A load that is high by day and low at weekends, with its times."""
    times = START + every * np.arange(steps)
    days, noise = times / 86_400, np.random.default_rng(seed).normal(size=steps)
    by_day = np.maximum(np.sin(2 * np.pi * (days - 0.25)), 0) * np.where(days % 7 < 2, 10, 40)
    return times, 50 + by_day + noise


def curves(times, values, **options):
    """[readings, 3, leads]: the forecasts and their bounds, or NaN."""
    model = Regressor(forecast="kw", **SMALL | options)
    answers = model.observe_many([{"kw": value} for value in values], times)
    blank = np.full((3, len(options["ahead"])), np.nan)
    return model, np.array(
        [[a.y["kw"], a.lower["kw"], a.upper["kw"]] if a.ready else blank for a in answers]
    )


def error_of(forecasts, steps, values, leads):
    """The mean absolute error in the second half, for readings at these steps."""
    scored = (steps > len(values) // 2) & (steps < len(values) - leads[-1])
    return abs(forecasts[scored, 0] - values[steps[scored, None] + leads]).mean()


def test_a_forecast_beats_persistence_and_the_report_says_so(warm):
    model, answers = warm
    heat = [x["heat"] for x in heater(1200)]
    assert ratio_and_coverage(answers, heat, 5)[0] < 0.05
    assert [answer.ready for answer in answers[:7]] == [False] * 6 + [True]
    report = model.report()
    assert (report.samples, report.readings, report.observed) == (1195, 1200, 0)
    persistence = np.mean(abs(np.subtract(heat[5:], heat[:-5])))
    errors = [abs(a.y["heat"] - y) for a, y in zip(answers[6:-5], heat[11:], strict=True)]
    served = np.average(errors, weights=np.arange(8, 1197) ** 3)
    assert report.baseline_error == pytest.approx(persistence, rel=0.01)
    assert report.recent_error == pytest.approx(served, rel=0.02)
    assert report.forecasts[0].baseline == "the present value"


@pytest.mark.parametrize(("every", "leads"), [(3600, range(1, 25)), (900, (1, 8, 96))])
def test_a_curve_beats_last_week_and_each_lead_has_an_honest_interval(every, leads):
    times, values = meter(8 * 7 * 86_400 // every, every)
    model, forecasts = curves(times, values, ahead=leads)
    leads, steps, week = np.array(leads), np.arange(len(times)), 7 * 86_400 // every
    last_week = abs(values[week:] - values[:-week]).mean()
    assert error_of(forecasts, steps, values, leads) < 0.9 * last_week
    later = steps[len(steps) // 2 : -leads[-1]]
    truths = values[later[:, None] + leads]
    covered = ((forecasts[later, 1] <= truths) & (truths <= forecasts[later, 2])).mean(axis=0)
    assert ((covered > 0.86) & (covered < 0.94)).all()
    (forecast,) = model.report().forecasts
    assert forecast.baseline == "last week"
    settled, latest = forecast.curves
    assert settled.times == pytest.approx(times[-1 - leads[-1] + leads].tolist())
    assert (settled.values, latest.upper) == (
        forecasts[-1 - leads[-1], 0].tolist(),
        forecasts[-1, 2].tolist(),
    )
    assert (forecast.measured.times[-1], forecast.measured.values[-1]) == (times[-1], values[-1])


@pytest.mark.parametrize("flaw", ["gaps", "jitter", "repeats", "late"])
def test_steps_follow_the_times(flaw):
    (times, values), leads, random = meter(1000), np.array([1, 6]), np.random.default_rng(1)
    steps = np.arange(len(times))
    whole = error_of(curves(times, values, ahead=leads)[1], steps, values, leads)
    if flaw == "gaps":
        steps = steps[random.random(len(steps)) > 0.1]
    elif flaw == "repeats":
        steps = steps.repeat(2)
    elif flaw == "late":
        steps = np.argsort(steps + 2.5 * (random.random(len(steps)) < 0.05))
    jitter = random.uniform(-600, 600, len(steps)) * (flaw == "jitter")
    _, forecasts = curves(times[steps] + jitter, values[steps], ahead=leads)
    assert error_of(forecasts, steps, values, leads) < 1.15 * whole


def test_the_day_follows_the_local_clock_through_its_change():
    zone, times = ZoneInfo("Europe/Berlin"), 1_709_251_200 + 3600 * np.arange(33 * 24)
    values = np.array([100.0 * (datetime.fromtimestamp(t, zone).hour == 8) for t in times])
    local, utc = (curves(times, values, ahead=[6], timezone=z)[1] for z in (zone.key, "UTC"))
    assert abs(local[-80:-6, 0, 0] - values[-74:]).max() < 5
    assert abs(utc[-80:-6, 0, 0] - values[-74:]).max() > 50


def test_a_clock_that_is_set_back_or_slowed_is_followed():
    model, values = Regressor(forecast="kw", ahead=2, **SMALL), np.arange(600.0)
    times = np.r_[1000 + np.arange(200), np.arange(200), 200 + 5 * np.arange(200)]
    answers = model.observe_many([{"kw": value} for value in values], times)
    assert answers[399].y["kw"] == pytest.approx(401, abs=0.2)
    assert model.report().forecasts[0].curves[1].times == [times[-1] + 10]


def test_a_season_of_any_length_needs_no_times():
    values = np.tile(np.random.default_rng(0).normal(size=50), 12)
    _, forecasts = curves(None, values, ahead=[40], seasons=[50])
    assert error_of(forecasts, np.arange(600), values, np.array([40])) < 0.05


def test_inputs_that_are_known_ahead_are_used_however_they_are_batched():
    (times, values), random = meter(700), np.random.default_rng(2)
    cold = random.normal(size=703)
    xs = [{"kw": value + 8 * each, "cold": each} for value, each in zip(values, cold, strict=False)]
    futures = [[{"cold": cold[at + lead]} for lead in (1, 3)] for at in range(700)]
    futures[0] = None
    one, many = (Regressor(forecast="kw", ahead=[1, 3], **SMALL) for _ in range(2))
    answers = many.observe_many(xs, times, futures=futures)
    for x, time, future, answer in zip(xs, times, futures, answers, strict=True):
        assert one.observe_one(x, time, future=future) == answer
        one = pickle.loads(pickle.dumps(one)) if time == times[333] else one
    assert fingerprint(one._model) == fingerprint(many._model)
    errors = [abs(a.y["kw"][1] - x["kw"]) for a, x in zip(answers[500:], xs[503:], strict=False)]
    assert np.mean(errors) < 4  # Without the input it is over 6.


def test_an_interval_admits_that_a_known_input_is_missing():
    (times, values), cold = meter(700), np.random.default_rng(2).normal(size=701)
    model, covered = Regressor(forecast="kw", **SMALL), []
    kws = values + 20 * cold[:700]
    for at in range(699):
        is_given = at < 400 or at % 5
        future = [{"cold": cold[at + 1]}] if is_given else None
        answer = model.observe_one({"kw": kws[at], "cold": cold[at]}, times[at], future=future)
        covered += [] if is_given else [answer.lower["kw"] <= kws[at + 1] <= answer.upper["kw"]]
    assert np.mean(covered) > 0.8
    with pytest.warns(InputWarning, match="lacks 'cold' and has 'clod'"):
        model.observe_one({"kw": kws[699]}, times[699], future=[{"clod": 0.0}])


@pytest.mark.parametrize(
    ("future", "cause"),
    [
        ([{"cold": 1.0}], "one for each of 2 leads"),
        ([{"cold": "very"}] * 2, "'cold'"),
        ([{"cold": math.inf}] * 2, "infinite"),
        ([{"kw": 1.0}] * 2, "is forecast"),
        ([dict.fromkeys(map(str, range(33)), 1.0)] * 2, "limit is 32"),
    ],
)
def test_a_bad_future_is_refused_and_changes_nothing(future, cause):
    model = Regressor(forecast="kw", ahead=[1, 2], **SMALL)
    before = fingerprint(model._model)
    with pytest.raises(BadInput, match=cause):
        model.observe_one({"kw": 1.0}, future=future)
    assert fingerprint(model._model) == before


def test_each_source_has_an_interval_in_its_own_scale():
    model, (times, values) = Regressor(forecast="kw", ahead=3, **SMALL), meter(400)
    for time, value in zip(times, values, strict=True):
        small, large = (model.observe_one({"kw": n * value}, time, source=str(n)) for n in (1, 999))
    widths = [each.upper["kw"] - each.lower["kw"] for each in (small, large)]
    assert widths[0] < 20
    assert widths[1] / widths[0] == pytest.approx(999, rel=0.3)


def test_a_series_that_was_never_negative_is_not_forecast_to_be():
    times, values = meter(300)
    _, forecasts = curves(times, np.maximum(values - 55, 0), ahead=[1, 3])
    assert np.nanmin(forecasts) == 0


def test_a_young_model_stays_near_the_readings_and_admits_its_doubt():
    times, values = meter(124)
    _, forecasts = curves(times, values, ahead=range(1, 25))
    forecasts, truths = forecasts[2:100], values[np.arange(2, 100)[:, None] + np.arange(1, 25)]
    assert 0.5 * values.min() < forecasts[:, 0].min() < forecasts[:, 0].max() < 1.3 * values.max()
    assert ((forecasts[:, 1] <= truths) & (truths <= forecasts[:, 2])).mean() > 0.75


@pytest.mark.parametrize("wild", [1e6, -1e300])
def test_a_wild_reading_is_soon_outlived(wild):
    (times, values), leads, steps = meter(1500), np.array([1, 6]), np.arange(1500)
    _, clean = curves(times, values, ahead=leads)
    _, forecasts = curves(times, np.where(steps == 500, wild, values), ahead=leads)
    assert error_of(forecasts, steps, values, leads) < 1.3 * error_of(clean, steps, values, leads)
    widths = [np.mean(each[750:, 2] - each[750:, 1]) for each in (clean, forecasts)]
    assert widths[1] < 1.3 * widths[0]


def test_copies_can_be_merged(warm):
    copies = [pickle.loads(pickle.dumps(warm[0])) for _ in range(2)]
    for each, start in zip(copies, (1200, 1300), strict=True):
        each.observe_many(heater(100, start), source=str(start))
    merged = merge(copies, base=warm[0])
    assert merged.report().samples == 1195 + 2 * 95
    assert merged.observe_many(heater(40))[-1].y["heat"] == pytest.approx(
        heater(45)[-1]["heat"], abs=2
    )


def test_a_random_walk_is_forecast_no_worse_than_by_persistence():
    walk = np.random.default_rng(1).normal(size=2000).cumsum()
    answers = Regressor(forecast="heat", ahead=6).observe_many([{"heat": v} for v in walk])
    ratio, coverage = ratio_and_coverage(answers, walk, 6)
    assert ratio < 1.05
    assert 0.87 < coverage < 0.93


def test_predicting_answers_as_observing_will(warm):
    model, xs = pickle.loads(pickle.dumps(warm[0])), heater(3, start=1200)
    foreseen, table = model.assess_one(xs[0]), model.predict_many(xs)
    assert model.predict_one(xs[0]) == foreseen.y == pytest.approx({"heat": table[0, 0]})
    assert model.observe_one(xs[0]) == foreseen


def test_sources_gaps_and_restarts_keep_each_reading_with_its_own_future():
    whole, restarted = (Regressor(forecast=["up", "gappy"], ahead=3, memory=200) for _ in range(2))
    for step in range(150):
        for source, level in (("a", 0.0), ("b", 1e4)):
            x = {"up": level + step, "gappy": None if step % 7 == 3 else level - 2.0 * step}
            answer = whole.observe_one(x, source=source)
            assert restarted.observe_one(x, source=source) == answer
        restarted = pickle.loads(pickle.dumps(restarted)) if step % 50 == 1 else restarted
    assert fingerprint(whole._model) == fingerprint(restarted._model)
    assert answer.y == pytest.approx({"up": 1e4 + 152, "gappy": 1e4 - 304}, abs=1)
    newcomer = whole.observe_one({"up": 5.0}, source="c")
    assert newcomer.y == {"up": 5.0, "gappy": None}


def test_a_name_that_no_reading_has_gets_a_warning():
    with pytest.warns(InputWarning, match="'forecast' names 'haet'"):
        Regressor(forecast=["haet"], ahead=2).observe_many(heater(5))


@pytest.mark.parametrize(
    "call",
    [
        lambda model: model.learn_one(heater(1)[0], {"heat": 60.0}),
        lambda model: model.learn_many(heater(1), [{"heat": 60.0}]),
        lambda model: model.label_span(0, 9, {"heat": 60.0}),
        lambda model: model.label_event(9),
    ],
)
def test_labels_are_refused(warm, call):
    with pytest.raises(BadInput, match="labels itself"):
        call(warm[0])


@pytest.mark.parametrize(
    ("make", "options", "cause"),
    [
        (Regressor, {"ahead": 3}, "needs 'forecast'"),
        (Regressor, {"forecast": []}, "'forecast' cannot be"),
        (Regressor, {"forecast": ["a"], "ahead": 0}, "'ahead' cannot be"),
        (Regressor, {"forecast": ["a"], "ahead": math.pi}, "'ahead' cannot be"),
        (Regressor, {"forecast": ["a", "a"]}, "twice"),
        (Regressor, {"forecast": ["a"], "window": 8}, "cannot go with 'window'"),
        (Regressor, {"forecast": ["a"], "ahead": [2, 1]}, "out of order"),
        (Regressor, {"forecast": ["a"], "ahead": [1, 10**6]}, "values for each source"),
        (Regressor, {"forecast": ["a"], "timezone": "Berlin"}, "Europe/Berlin"),
        (Classifier, {"forecast": ["a"]}, "is for a regressor"),
    ],
)
def test_options_that_make_no_forecast_are_refused(make, options, cause):
    with pytest.raises(BadInput, match=cause):
        make(**options)


def test_arrivals_count_as_steps_until_they_are_slow_and_steady():
    quick, slow = Grid(), Grid()
    assert {quick.advance(time, stamped=True) for time in (0, 5, 5, 5.001, *[9] * 9, 99)} == {1}
    assert {quick.advance(99.0 + 5 * (row // 4) ** 2, stamped=True) for row in range(99)} == {1}
    arrivals = *range(0, 1200, 60), 1380, 1380.1, 1380.2
    assert [slow.advance(time, stamped=True) for time in arrivals][-4:] == [1, 4, 1, 1]


def test_a_missing_reading_is_answered_from_the_one_before(warm):
    answer = pickle.loads(pickle.dumps(warm[0])).observe_one({"heat": None, "load": None})
    assert 40 < answer.y["heat"] < 80


def test_a_random_walk_with_times_is_not_mistaken_for_a_cycle():
    times, leads = meter(2000)[0], np.arange(1, 25)
    walk, steps = np.random.default_rng(3).normal(size=2000).cumsum(), np.arange(2000)
    errors = [
        error_of(each, steps, walk, leads)
        for each in (curves(times, walk, ahead=leads)[1], walk[:, None, None])
    ]
    assert errors[0] < 1.05 * errors[1]


@pytest.mark.parametrize("seed", range(4))
def test_any_values_and_times_leave_finite_answers_and_a_model_that_can_be_stored(seed):
    random, time = np.random.default_rng(seed), float(START)
    model = Regressor(forecast=["a", "b"], ahead=[1, 7], **SMALL)
    odd_values, odd_steps = (None, 0.0, 1e308, -1e308, 1e-310), (0, -60, 1e-7, 1e7, -1e7, 1e300)
    for step in range(600):
        is_odd = random.random(4) < (0.3 if step // 50 % 3 == seed % 3 else 0.01)
        a, b, c = (random.choice(odd_values) if odd else random.normal() for odd in is_odd[:3])
        then = time + (random.choice(odd_steps) if is_odd[3] else 60)
        time = then if abs(then) < 1e12 else time
        x = {"a": a, "b": b if step > 99 else 0.0, "c": c, "gear": str(step % 3)}
        answer = model.observe_one(x, then, future=[{"c": c}] * 2 if step > 200 else None)
        if step > 20:
            lower, y, upper = (
                np.array([*v.values()]) for v in (answer.lower, answer.y, answer.upper)
            )
            assert (np.isfinite(upper - lower) & (lower <= y) & (y <= upper)).all()
    assert pickle.loads(pickle.dumps(model)).report() == model.report()


@pytest.mark.parametrize("every", [None, 3600])
def test_times_that_run_backwards_teach_nothing_and_get_a_warning(every):
    times, values = meter(200)
    with pytest.warns(InputWarning, match="run backwards"):
        model, forecasts = curves(times[::-1], values[::-1], ahead=[1], every=every)
    assert (model.report().samples, np.isnan(forecasts).all()) == (0, True)


def test_a_young_forecast_of_a_random_walk_leans_on_persistence():
    times, leads, steps = meter(400)[0], np.array([1, 6, 24]), np.arange(400)
    walks = np.random.default_rng(0).normal(size=(8, 400)).cumsum(axis=1)
    ours = [error_of(curves(times, walk, ahead=leads)[1], steps, walk, leads) for walk in walks]
    naive = [error_of(walk[:, None, None], steps, walk, leads) for walk in walks]
    assert sum(ours) < 1.08 * sum(naive)


def test_an_interval_is_narrow_at_the_hours_that_are_always_alike():
    times, hours = meter(960)[0], np.arange(960) % 24
    sun = np.maximum(np.sin((hours - 6) * np.pi / 12), 0) * np.random.default_rng(0).random(960)
    _, lower, upper = curves(times, 5 + sun, ahead=[6])[1][-24:, :, 0].T
    assert 4 * (upper - lower)[18] < (upper - lower)[6]  # For midnight, and for noon.


def test_a_series_that_was_forecast_exactly_can_change():
    values = np.r_[np.sin(np.arange(1500) / 4), np.sin(np.arange(1500) / 1.5)]
    _, forecasts = curves(None, values, ahead=[3], seasons=[])
    assert abs(forecasts[-103:-3, 0, 0] - values[-100:]).mean() < 0.05
