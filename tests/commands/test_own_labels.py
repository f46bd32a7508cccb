"""--ahead and --time-to-end."""

import csv
import json
from types import SimpleNamespace

import numpy as np
import pytest
from streamcl_adapters.tables.sample import Sample

from benchmarks.harness.service import Service, eventually
from streamcl import InputWarning, Regressor, load
from streamcl.commands import horizon
from streamcl.wire.keys import write_pair
from tests.support.commands import assert_same_model, call, evaluated, written
from tests.support.mqtt import Device, Mosquitto, bridging

SMALL = ("--option", "hidden=[16]", "--option", "random_features=32")
HEAT = (60 + 10 * np.sin(np.arange(700) / 5)).round(3).tolist()
AHEAD = ("--target", "heat", "--ahead", 4, *SMALL)


@pytest.fixture
def oven(tmp_path):
    rows = (f"{'' if at == 50 else heat},{at % 7 / 2}\n" for at, heat in enumerate(HEAT))
    return written(tmp_path / "oven.csv", "heat,load\n" + "".join(rows))


@pytest.fixture
def engines(tmp_path):
    """Two run side by side, and then the first is rebuilt and runs again."""
    cells = [(unit, cycle) for cycle in (1, 2, 4) for unit in "ab"] + [("b", 9), ("a", 1), ("a", 3)]
    rows = (f"{unit},{cycle},{cycle * 0.37:.2f}\n" for unit, cycle in cells)
    return written(tmp_path / "engines.csv", "unit,cycle,wear\n" + "".join(rows))


def test_a_forecast_is_scored_fed_and_asked_as_in_the_library(oven, remote, client, tmp_path):
    saved, library = (
        tmp_path / "saved.npz",
        Regressor(forecast="heat", ahead=4, hidden=[16], random_features=32),
    )
    xs = [{"heat": None if at == 50 else heat, "load": at % 7 / 2} for at, heat in enumerate(HEAT)]
    pairs = zip(library.observe_many(xs), xs[4:], strict=False)
    error = np.mean([abs(a.y["heat"] - x["heat"]) for a, x in pairs if a.ready and x["heat"]])
    assert evaluated(oven, *AHEAD, "--save", saved)["error"] == pytest.approx(error)
    for _ in range(2):
        call("feed", oven, *AHEAD, *remote)
    client.export_model(tmp_path / "fed.npz")
    assert load(tmp_path / "fed.npz").observe_many(xs[:99]) == load(saved).observe_many(xs[:99])
    assert "--ahead 4" in call("feed", oven, "--target", "heat", *remote, status=1).stderr
    *_, last = csv.DictReader(call("predict", oven, "--load", saved).stdout.splitlines())
    assert float(last["prediction"]) == load(saved).predict_many(xs, source="new")[-1, 0]


def test_a_curve_follows_a_lone_series_times_in_each_command(remote, client, tmp_path):
    hours = np.flatnonzero(np.random.default_rng(0).random(400) > 0.2)
    times, kws = 1_704_067_200 + 3600 * hours, (50 + 30 * np.sin(hours * np.pi / 12)).round(2)
    rows = (f"{np.datetime64(int(t), 's')},{kw}\n" for t, kw in zip(times, kws, strict=True))
    file, saved = written(tmp_path / "kw.csv", "ds,kw\n" + "".join(rows)), tmp_path / "saved.npz"
    flags, page = ("--target", "kw", "--ahead", "1-2h,6h", *SMALL), tmp_path / "report.html"
    library = Regressor(forecast="kw", ahead=[1, 2, 6], every=3600, hidden=[16], random_features=32)
    truths, errors = dict(zip(hours, kws, strict=True)), []
    for hour, answer in zip(
        hours, library.observe_many([{"kw": kw} for kw in kws], times), strict=True
    ):
        if answer.ready and hour + 6 <= hours[-1]:
            leads = zip((hour + 1, hour + 2, hour + 6), answer.y["kw"], strict=True)
            errors += [abs(y - truths[then]) for then, y in leads if then in truths]
    found = evaluated(file, *flags, "--save", saved, "--report", page)
    assert found["error"] == pytest.approx(np.mean(errors))
    assert "The latest forecasts of kw, beside what happened" in page.read_text()
    call("feed", file, *flags, *remote)
    client.export_model(tmp_path / "fed.npz")
    assert_same_model(tmp_path / "fed.npz", saved)
    assert "the best naive forecast" in call("status", *remote).stdout
    served, own = (call("predict", file, *where).stdout for where in (remote, ("--load", saved)))
    assert served == own
    for hour, row in [*zip(hours, csv.DictReader(own.splitlines()), strict=True)][-50:]:
        assert float(row["prediction+6"]) == pytest.approx(
            50 + 30 * np.cos(hour * np.pi / 12), abs=2
        )


def meters(path, hours, **sizes):
    rows = (
        f"{1_704_067_200 + 3600 * hour},{name},{size * (2 + np.sin(hour * np.pi / 12)):.2f}\n"
        for hour in hours
        for name, size in sizes.items()
    )
    return written(path, "time,meter,kw\n" + "".join(rows))


def test_later_rows_give_a_forecaster_its_future_inputs(tmp_path):
    random, saved = np.random.default_rng(0), tmp_path / "saved.npz"
    hours = np.flatnonzero(random.random(500) > 0.1).tolist()
    temps = dict(zip(hours, random.normal(size=len(hours)).round(2).tolist(), strict=True))
    xs = [{"temp": temp, "kw": round(50 + 9 * temp, 2)} for temp in temps.values()]
    times = [1_704_067_200 + 3600 * hour for hour in hours]
    futures = [[{"temp": temps.get(hour + lead)} for lead in (1, 3)] for hour in hours]
    rows = [f"{time},{x['temp']},{x['kw']}\n" for time, x in zip(times, xs, strict=True)]
    file = written(tmp_path / "old.csv", "time,temp,kw\n" + "".join(rows[:400]))
    flags = "--target", "kw", "--ahead", "1h,3h", *SMALL
    blind = evaluated(file, *flags)
    told = evaluated(file, *flags, "--future", "TEMP", "--save", saved)
    assert told["error"] < blind["error"] / 3
    library = Regressor(forecast="kw", ahead=[1, 3], every=3600, hidden=[16], random_features=32)
    last = hours[399]
    known = [[{"temp": temps.get(h + n) if h + n <= last else None} for n in (1, 3)] for h in hours]
    library.observe_many(xs[:400], times[:400], futures=known[:400])
    library.save(tmp_path / "library.npz")
    assert_same_model(saved, tmp_path / "library.npz")

    new = written(tmp_path / "new.csv", "time,temp,kw\n" + "".join(rows[400:]))
    tested = evaluated(file, *flags, "--future", "temp", "--test", new)
    assert tested["test"]["error"] < blind["error"] / 5  # It goes on from the same series.
    output = call("predict", new, "--load", saved, "--future", "temp").stdout
    said = library._model.observe_many(xs[400:], times[400:], learns=False, futures=futures[400:])
    written_out = [float(row["prediction+3"]) for row in csv.DictReader(output.splitlines())]
    assert written_out == [each.y["kw"][1] for each in said]
    done = call("predict", new, "--load", saved, "--future", "tmep", status=1)
    assert "did you mean 'temp'" in done.stderr
    assert (
        "'kw', which is forecast" in call("evaluate", file, *flags, "--future=kw", status=1).stderr
    )


@pytest.mark.parametrize(("rows_max", "future"), [(4, [{"on": 4}]), (3, [])])
def test_a_row_waits_for_its_future_only_within_the_limit(monkeypatch, rows_max, future):
    monkeypatch.setattr(horizon, "ROWS_AHEAD_MAX", rows_max)
    batches = (
        [Sample(n, None, None, None, source, None, None, 0, {"on": n})]
        for n, source in enumerate("abbba")
    )
    table = SimpleNamespace(features=["on"], targets=None)
    (first,) = next(horizon.with_futures(batches, ["on"], table, "1", {}))
    assert first.future == future


def test_a_key_that_may_only_predict_gets_forecasts(tmp_path):
    roles = (f"{role} {write_pair(tmp_path / role)}\n" for role in ("admin", "predict"))
    written(tmp_path / "clients", "".join(roles))
    write_pair(tmp_path / "server")
    taught = meters(tmp_path / "old.csv", range(200), a=10, b=30)
    hours = [hour for hour in range(205, 2700) if hour % 11]  # They fill more than one block.
    asked = meters(tmp_path / "new.csv", hours, a=10, b=30)
    with Service(tmp_path, config='[security]\nkey = "server.key"\nclients = "clients"') as service:
        flags = "--source-column", "meter", "--connect", service.endpoint
        flags += "--server-key", tmp_path / "server.pub", "--key"
        call("feed", taught, "--target", "kw", "--ahead", "1,6", *flags, tmp_path / "admin.key")
        copied, served = (
            call("predict", asked, *flags, tmp_path / f"{role}.key").stdout.splitlines()
            for role in ("admin", "predict")
        )
    own, other = ([float(r["prediction+6"]) for r in csv.DictReader(t)] for t in (copied, served))
    assert other[:4000] == own[:4000]
    assert other == pytest.approx(own, rel=0.02)


def test_meters_are_not_forecast_as_one_series_nor_compared_by_size(tmp_path):
    file, saved = meters(tmp_path / "kw.csv", range(200), a=1, b=1000), tmp_path / "saved.npz"
    flags = "--target", "kw", "--ahead", 2, "--source-column", "meter", "--holdout-sources", 0.5
    found = evaluated(file, *flags, "--save", saved, *SMALL)
    assert found["test"]["error"] > 10 * found["prequential"]["error"]
    assert not found["warnings"]
    assert "--source-column" in call("predict", file, "--load", saved, status=1).stderr


def test_an_evaluated_forecaster_has_the_defaults_of_the_library(tmp_path):
    file, saved = meters(tmp_path / "kw.csv", range(30), a=1), tmp_path / "saved.npz"
    evaluated(file, "--target", "kw", "--ahead", 2, "--save", saved)
    assert load(saved)._model.options == Regressor(forecast="kw", ahead=2)._model.options


def test_a_forecaster_warns_of_times_in_milliseconds():
    with pytest.warns(InputWarning, match="send seconds"):
        Regressor(forecast="kw", ahead=1).observe_one({"kw": 1.0}, 1.7e12)


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (("0",), "steps from 1"),
        (("soon",), "such as 6, 1-24 or 6h"),
        (("24-1",), "nearer lead first"),
        (("1-5000",), "'ahead' cannot be"),
        (("6h",), "every=15min"),
        (("20min", "--option", "every=15min"), "900 s long"),
    ],
)
def test_leads_that_cannot_be_read_are_refused(oven, more, cause):
    assert cause in call("evaluate", oven, "--target", "heat", "--ahead", *more, status=1).stderr


def test_a_forecast_is_compared_with_persistence_and_tested_on_another_file(oven):
    other = written(oven.with_name("other.csv"), oven.read_text())
    found = evaluated(oven, *AHEAD, "--compare", "--test", other)
    persistence = np.mean(abs(np.subtract(HEAT[4:], HEAT[:-4])))
    assert found["compare"]["no_change"] == pytest.approx(persistence, rel=0.02)
    assert found["test"]["error"] < persistence / 5


@pytest.mark.parametrize(
    ("more", "times_left"),
    [(("--time", "cycle"), [3, 6, 2, 6, 0, 5, 0, 2, 0]), ((), [4, 3, 3, 2, 2, 1, 0, 1, 0])],
)
def test_each_row_learns_the_time_to_the_end_of_its_run(engines, tmp_path, more, times_left):
    saved = tmp_path / "saved.npz"
    arguments = "--source-column", "unit", "--feature", "wear", "--time-to-end", 6, "--save", saved
    evaluated(engines, *arguments, *more, *SMALL)
    assert load(saved)._model.learner.scores.truth[:9, 0].tolist() == times_left


def test_a_cap_that_was_not_meant_in_seconds_is_refused(tmp_path):
    file = meters(tmp_path / "kw.csv", range(99), a=1)
    assert "the 3600 seconds" in call("evaluate", file, "--time-to-end", 60, status=1).stderr


def test_the_time_left_is_tested_on_other_machines(engines):
    flags = "--source-column", "unit", "--time", "cycle", "--time-to-end", 6, *SMALL
    assert evaluated(engines, *flags, "--holdout-sources", 0.5)["test"]["samples"] in (4, 5)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--time-to-end", 0), "cap above 0"),
        (("--time-to-end", 5, "--ahead", 2), "give one"),
        (("--future", "wear"), "give --ahead too"),
        (("--ahead", 2, "--delay", 2), "leave --delay out"),
        (("--ahead", 2, "--kind", "classifier"), "for a regressor"),
        (("--ahead", 2, "--target", "wear", "--window", 4), "cannot go with 'window'"),
    ],
)
def test_flags_that_contradict_each_other_are_refused(engines, arguments, cause):
    assert cause in call("evaluate", engines, *arguments, status=1).stderr


def test_mqtt_gets_forecasts(service, tmp_path):
    with Mosquitto(tmp_path) as broker, Device(broker) as device:
        device.subscribe("streamcl/#")
        with bridging(
            "--broker", broker.url, "--connect", service.endpoint, "--topic", "t", *map(str, AHEAD)
        ):
            for heat in HEAT[:8]:
                device.publish("t", {"heat": heat})
                answer = device.hear()
            eventually(lambda: service.ask({"op": "status"})["samples"] == 4)
    assert json.dumps(answer).count('"heat"') == 3  # The value and its bounds.


def test_the_bridge_passes_on_times_and_inputs_that_are_known_ahead(service, tmp_path):
    library = Regressor(forecast="kw", ahead=[1, 2], every=900, hidden=[16], random_features=32)
    flags = "--target", "kw", "--ahead", "15min-30min", "--option", "every=15min", *SMALL
    with Mosquitto(tmp_path) as broker, Device(broker) as device:
        device.subscribe("streamcl/#")
        with bridging(
            "--broker", broker.url, "--connect", service.endpoint, "--topic", "t", *flags
        ):
            for step in (*range(20), *range(23, 40)):
                time, future = 1_704_067_200 + 900 * step, [{"on": (step + n) % 3} for n in (1, 2)]
                device.publish("t", {"kw": 5.0 * (step % 3), "time": time, "future": future})
                expected = library.observe_one({"kw": 5.0 * (step % 3)}, time, future=future)
                answer = device.hear()
    assert json.dumps(expected.y) in json.dumps(answer)
