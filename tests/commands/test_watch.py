"""A detector through the commands: `watch`, `feed`, `status` and `accept`."""

import json
import re
import subprocess
from pathlib import Path
from subprocess import PIPE, STDOUT

import numpy as np
import pytest

from benchmarks.harness.machines import machine
from benchmarks.harness.service import STREAMCL
from benchmarks.harness.streams import csv_text
from streamcl import Detector
from streamcl.commands import display
from tests.commands.test_walkthroughs import commands
from tests.support.browser import SCREENS, box, emulate, headless, text
from tests.support.commands import assert_same_model, call, written

XS = machine(900, 0, fault="shift", channel=4, span=slice(600, 750))
TRUTH = [int(600 <= row < 750) for row in range(900)]


def log(xs, truth, **more):
    return csv_text([dict(zip("abcdef", x, strict=True)) for x in xs.tolist()], truth, **more)


def watched(*arguments):
    return json.loads(call("watch", *arguments, "--json").stdout)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    written(Path("t"), log(XS, TRUTH))


@pytest.mark.parametrize("names", [(0, 1), ("sound", "leak")])
def test_it_finds_and_scores_what_the_library_does(names):
    alarm = np.array([answer.alarm for answer in Detector().observe_many(XS)])
    found = watched(written(Path("t"), log(XS, [names[y] for y in TRUTH])), "--target", "y")
    (episode,) = found["episodes"]
    assert (episode["start"], episode["readings"]) == (alarm.argmax() + 2, alarm.sum())
    assert (episode["causes"], found["features"]) == (["e"], list("abcdef"))
    assert found["f1"] == pytest.approx(2 * alarm[600:750].sum() / (alarm.sum() + 150))
    assert found["false_alarms"] == pytest.approx(alarm[750:].sum() / 350)


def test_a_saved_detector_goes_on_in_another_file_and_a_fed_one_is_the_same(remote, client):
    hours = range(0, 900 * 3600, 3600)  # So no pause of this test leaves the fed source silent.
    normal = written(Path("normal"), log(XS[:500], TRUTH[:500], time=hours[:500]))
    watched(normal, "--ignore", "y", "--save", "a")
    later = written(Path("later"), log(XS[500:], TRUTH[500:], time=hours[500:]))
    assert watched(later, "--load", "a", "--save", "b")["alarms_raised"] == 1
    assert (
        "Sent 500 readings"
        in call("feed", "normal", "--kind", "detector", "--ignore", "y", *remote).stdout
    )
    for sent in (400, 0):
        assert f"Sent {sent} readings" in call("feed", "later", *remote).stdout
    client.export_model("fed.npz")
    assert_same_model(Path("fed.npz"), Path("b"))
    assert "streamcl watch --load" in call("predict", "t", "--load", "b", status=1).stderr


def test_the_walk_through(shared_service):
    xs, pumps = np.r_[XS[:600], XS[:700]], ["pump6"] * 600 + ["pump7"] * 700
    table = log(xs, [0] * 600 + TRUTH[:700], pump=pumps, gear=["<b>low"] * 1300)
    written(Path("pumps.csv"), table.replace("y", "fault", 1))
    remote = ["--connect", shared_service.endpoint]
    watch, feed, status, _ = (
        call(*words, *remote * (words[0] != "watch")) for _, *words in commands("alarms.md")
    )
    assert re.search(r"line 12\d\d, pump7: ALARM for 'e' is \S+, expected", watch.stdout)
    assert "Not watched, as text or as absent from normal running: 'gear'" in watch.stderr
    assert Path("pumps.html").read_text().count("<img") == 2
    assert "1 source in alarm" in feed.stdout
    assert re.search(r"pump7: 'e' is \S+, expected", status.stdout)
    with shared_service.client("pumps") as client:
        report, answer = client.status(), client.observe({"a": 0.0}, source="pump6")
    assert (report.sources_in_alarm, report.sources_learning) == (0, 0)
    assert (answer.ready, answer.alarm, 0 < answer.anomaly < 1) == (True, False, True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--normal", "1000"], "give a smaller --normal"),
        (["--option", "memory=0"], "a detector has no option 'memory'"),
        (["--load", "absent"], "no file absent"),
        (["--follow", "--json"], "--follow never ends"),
    ],
)
def test_mistakes_are_named(arguments, cause):
    assert cause in call("watch", "t", *arguments, status=1).stderr


def test_a_fault_among_the_normal_readings_is_pointed_out():
    done = call("watch", "t", "--target", "y", "--normal", 650)
    assert "50 of the readings that were learned as normal are faulty" in done.stderr


def test_an_alarm_that_takes_up_most_of_the_file_casts_doubt_on_the_normal_readings():
    assert "most readings" not in call("watch", "t", "--ignore", "y").stderr
    seasons = written(Path("t"), log(XS + 50 * (np.arange(900) >= 500)[:, None], TRUTH))
    assert "--normal that spans them all" in call("watch", seasons, "--ignore", "y").stderr


def test_a_misspelt_name_to_ignore_is_pointed_out():
    told = call("watch", "t", "--ignore", "y", "--option", "ignore=haet").stderr
    assert "option 'ignore' names 'haet'" in told


def test_alarms_that_are_not_shown_and_rare_unwatched_features_are_mentioned(monkeypatch):
    monkeypatch.setattr(display, "ROWS_MAX", 1)
    rows = [dict(zip("abcdef", x, strict=True)) for x in np.r_[XS, XS[500:]].tolist()]
    rows[500]["rare"] = 1.0
    done = call("watch", written(Path("t.jsonl"), "\n".join(map(json.dumps, rows))))
    assert done.stdout.count("ALARM") == 1
    assert "Only the first 1 alarms" in done.stderr
    assert "absent from normal running: 'rare'" in done.stderr


def test_an_imported_detector_goes_on_watching(remote, client):
    watched("t", "--ignore", "y", "--save", "d.npz")
    assert "with 900 readings" in call("import", "d.npz", *remote).stdout
    assert (client.status().sources, client.status().sources_learning) == (1, 0)
    assert re.search("detector +default +watching +-", call("status", *remote[:2]).stdout)


def test_it_follows_a_file_as_it_grows_and_is_rotated():
    header, *lines = Path("t").read_text().splitlines(keepends=True)
    written(Path("t"), "".join([header, *lines[:500]]))
    command = [*STREAMCL, "watch", "t", "--ignore", "y", "--follow"]
    with subprocess.Popen(command, stdout=PIPE, stderr=STDOUT, text=True) as process:
        try:
            assert any("Features" in line for line in process.stdout)
            with Path("t").open("a") as file:
                file.writelines(lines[500:700])
            assert any("ALARM for 'e'" in line for line in process.stdout)
            written(Path("new"), "".join([header, *lines[700:]])).replace("t")
            assert any("normal again" in line for line in process.stdout)
        finally:
            process.kill()


def test_the_report_shows_the_alarm_first_and_the_broken_sensor():
    xs = np.r_[np.tile(XS[:40], (110, 1)), XS[300:700]]
    xs[-100:, 0] = xs[-100, 0]
    pumps = [f"pump{min(row // 40, 110)}" for row in range(len(xs))]
    written(Path("t"), log(xs, [0] * len(xs), pump=pumps))
    call(
        "watch",
        "t",
        "--source-column",
        "pump",
        "--ignore",
        "y",
        "--normal",
        200,
        "--report",
        "r.html",
    )
    with headless() as browser:
        for screen, (width, _) in SCREENS.items():
            emulate(browser, screen)
            browser.get(Path("r.html").resolve().as_uri())
            assert text(browser, "td + td").startswith("'e' is ")
            place = box(browser, "td + td")
            assert (place["right"] <= width, place["top"] < 500) == (True, True)
        assert text(browser, "figcaption").startswith("pump110")
        assert re.search(r"a\s+pump110\s+stuck", text(browser, "body"))
