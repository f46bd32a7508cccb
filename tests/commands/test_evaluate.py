import base64
import json
import re
from itertools import pairwise
from statistics import fmean
from xml.etree import ElementTree

import pytest
from river import forest

from benchmarks.harness.streams import csv_text
from streamcl import Classifier, load
from tests.support.commands import (
    assert_same_model,
    call,
    evaluated,
    readings,
    run,
    table_text,
    vibration,
    written,
)


def score(model, xs, ys):
    hits = []
    for x, y in zip(xs, ys, strict=True):
        hits.append(model.predict_one(x) == y)
        model.learn_one(x, y)
    return fmean(hits[1:])


def test_it_scores_as_the_library_does():
    amounts = ["--ignore", "knee", "--ignore", "hip"]
    done = run("evaluate", "-", "--json", "--target", "fault", *amounts, stdin=table_text(600))
    result = json.loads(done.stdout)
    assert result["accuracy"] == pytest.approx(score(Classifier(), *readings(600)))
    assert result["accuracy"] > 0.85
    assert (result["kind"], result["features"]) == ("classifier", ["a", "b"])
    assert result["samples"] == 600
    assert "as a classifier" in done.stderr


def test_the_baselines_score_as_they_do_alone(tmp_path):
    xs, ys = readings(200)
    result = evaluated(written(tmp_path / "t", csv_text(xs, ys)), "--target", "y", "--compare")
    assert result["compare"] == {
        "forest": pytest.approx(score(forest.ARFClassifier(seed=0), xs, ys)),
        "no_change": pytest.approx(fmean(a == b for a, b in pairwise(ys))),
    }


def test_a_late_label_cannot_help_the_samples_that_come_before_it(tmp_path):
    path = written(tmp_path / "t", "x,y\n" + "".join(f"{n},{n}\n" * 20 for n in range(12)))
    prompt = evaluated(path, "--target", "y", "--compare")
    late = evaluated(path, "--target", "y", "--delay", "20", "--compare")
    assert min(prompt["accuracy"], prompt["compare"]["no_change"]) > 0.5
    assert (late["accuracy"], late["compare"]) == (0, {"forest": 0, "no_change": 0})
    assert late["samples"] == 240


@pytest.mark.parametrize("window", [(), ("--window", 4)])
def test_a_delay_that_outlasts_the_waiting_readings_is_refused(tmp_path, window):
    path = written(tmp_path / "t", csv_text(*vibration(600)))
    flags = "--target", "y", "--delay", 200, "--option", "observed_max=10", *window
    assert "lower --delay" in call("evaluate", path, *flags, status=1).stderr


def test_several_targets_each_get_an_error(tmp_path):
    path = written(tmp_path / "t", table_text(1500))
    result = evaluated(path, "--target", "knee", "--target", "hip")
    assert {target["name"] for target in result["targets"]} == {"knee", "hip"}
    assert result["error"] < result["baseline_error"] / 3


@pytest.mark.parametrize("delay", [0, 100])
def test_windows_tell_apart_what_single_readings_cannot(tmp_path, delay):
    path = written(tmp_path / "t", csv_text(*vibration(3000)))
    windows = evaluated(path, "--target", "y", "--window", 32, "--delay", delay, "--compare")
    ends = range(32, 3001, 16)
    assert windows["samples"] == sum((end - 32) // 200 == (end - 1) // 200 for end in ends)
    assert windows["accuracy"] > 0.85


def test_spans_teach_what_lies_wholly_in_them(tmp_path):
    xs, ys = vibration(1000)
    raw = written(tmp_path / "raw", csv_text(xs, [None] * 1000, time=range(1000)))
    spans = [(0, 199, "slow"), (200, 399, "fast"), (590, 599, "slow"), (600, 799, "fast")]
    text = "start,end,y\n" + "".join(f"{start},{end},{y}\n" for start, end, y in spans)
    labels = ["--labels", written(tmp_path / "spans", text), "--save", tmp_path / "a.npz"]
    windows = sum(
        a <= end - 32 and end - 1 <= b for end in range(32, 1001, 16) for a, b, _ in spans
    )
    for delay in (0, 50):
        assert evaluated(raw, *labels, "--window", 32, "--delay", delay)["samples"] == windows
    assert evaluated(raw, *labels)["samples"] == 610
    ys[400:590], ys[800:] = [None] * 190, [None] * 200
    evaluated(written(raw, csv_text(xs, ys)), "--target", "y", "--save", tmp_path / "b.npz")
    assert_same_model(tmp_path / "a.npz", tmp_path / "b.npz")


def test_a_column_may_name_the_task_or_the_model(tmp_path):
    xs, ys = readings(300)
    rooms = ["hall"] * 100 + ["kitchen", None] * 50 + ["hall"] * 100
    path = written(tmp_path / "t", csv_text(xs, ys, room=rooms, robot=[1, 2, 2] * 100))
    by_task = ["--target", "y", "--task-column", "room"]
    evaluated(path, *by_task, "--ignore", "robot", "--save", tmp_path / "m.npz")
    model = Classifier()
    for x, y, room in zip(xs, ys, rooms, strict=True):
        if room:
            model.boundary(room)
        model.learn_one(x, y)
    model.save(tmp_path / "library.npz")
    assert_same_model(tmp_path / "m.npz", tmp_path / "library.npz")
    assert load(tmp_path / "m.npz").rollback("hall@100")
    models = evaluated(path, *by_task, "--model-column", "robot")["models"]
    assert {name: each["samples"] for name, each in models.items()} == {"1": 100, "2": 200}


def test_users_text_stays_text_and_gaps_are_explained(tmp_path):
    text = "x,y\n1.5,[red]a[/]\noops,b\n2.5,\x1b[2J\n3.5,:smile:\n4.5,<script>$\\x$\n"
    path, page = written(tmp_path / "[bold]<i>.csv", text), tmp_path / "page.html"
    done = call("evaluate", path, "--target", "y", "--report", page, "--encoding", "utf-8")
    assert all(text in done.stdout for text in ("[bold]<i>", "[red]a[/]", "\\x1b[2J", ":smile:"))
    assert "Not known: " in done.stdout
    assert "Skipped line 3: 'x' is 'oops'" in done.stderr
    assert "&lt;script&gt;" in page.read_text()
    assert not re.search("<script|<i>", page.read_text())


@pytest.mark.parametrize("target", ["fault", "knee"])
def test_the_report_is_one_page_with_plots(tmp_path, target):
    path, page = written(tmp_path / "t", table_text(2000)), tmp_path / "page.html"
    result = evaluated(path, "--target", target, "--report", page)
    assert result == evaluated(path, "--target", target)
    addresses = re.findall(r'(?:src|href)="([^,"]*),?([^"]*)"', page.read_text())
    assert [kind for kind, _ in addresses] == ["data:image/svg+xml;base64"] * 4
    assert all(
        ElementTree.fromstring(base64.b64decode(svg)).tag.endswith("svg") for _, svg in addresses
    )
    overall = f"{result['accuracy']:.1%}" if target == "fault" else f"{result['error']:.4g}"
    assert f"<td>{overall}</td>" in page.read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--strict"], "line 3: 'x' is 'oops'"),
        (["--hop", "2"], "--hop needs --window"),
        (["--window", "50"], "smaller --window"),
        (["--save", "absent/m.npz"], "no folder absent"),
        (["--report", "t"], "would be overwritten"),
        (["--labels", "spans"], "no row's time lies in a span"),
    ],
)
def test_mistakes_are_named(tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    written(tmp_path / "t", "time,x,y\n1,1.5,a\n2,oops,b\n3,2.5,b\n")
    written(tmp_path / "spans", "start,end,y\n1000,2000,a\n")
    assert cause in call("evaluate", "t", "--target", "y", *arguments, status=1).stderr
