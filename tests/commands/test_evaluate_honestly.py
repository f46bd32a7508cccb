"""The scores that do not flatter, and the warnings."""

import base64
import re

import numpy as np
import pytest
from sklearn import metrics

from benchmarks.harness.streams import csv_text
from streamcl import load
from streamcl.commands.evaluate.html_report import scores_along
from streamcl.commands.evaluate.prequential import CurvePoint
from streamcl.commands.evaluate.scores import AccuracyScore, ErrorScore
from tests.support.commands import assert_same_model, call, evaluated, readings, vibration, written

QUICK = "--target", "y", "--option", "random_features=0"


def warnings_of(result):
    return [warning.partition(":")[0] for warning in result["warnings"]]


def engines(count, seed=0):
    """Each has its own offset, which no sensor of an unseen one could tell."""
    random, rows = np.random.default_rng(seed), 100
    xs = random.normal(size=(count * rows, 2)) + np.repeat(random.normal(0, 9, (count, 2)), rows, 0)
    ys = np.repeat(random.normal(0, 10, count), rows) + random.normal(0, 0.1, count * rows)
    units = np.repeat(np.arange(count), rows).tolist()
    return csv_text([dict(zip("ab", x, strict=True)) for x in xs.tolist()], ys.tolist(), unit=units)


def test_the_figures_are_scikit_learns():
    random = np.random.default_rng(0)
    true, guessed = random.choice(4, 2500, p=[0.7, 0.2, 0.1, 0]), random.choice(4, 2500)
    amounts, estimates = random.exponential(size=(2, 2500))
    classes, errors, curve = AccuracyScore(), ErrorScore(), []
    for part in np.array_split(np.arange(2500), 7):
        classes.update([*guessed[part].tolist(), None], [*true[part].tolist(), 1])
        errors.update(estimates[part].tolist(), amounts[part].tolist())
        curve.append(CurvePoint(errors.samples, {"own": errors.sums()}, None, None))
    assert classes.figures() == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(true, guessed),
            "balanced_accuracy": metrics.recall_score(
                true, guessed, labels=[0, 1, 2], average="macro"
            ),
            "f1": metrics.f1_score(true, guessed, average="macro"),
        }
    )
    assert classes.constant()["f1"] == pytest.approx(
        metrics.f1_score(true, 0 * true, average="macro")
    )
    assert [*errors.figures().values()] == pytest.approx(
        [
            metrics.mean_absolute_error(amounts, estimates),
            metrics.root_mean_squared_error(amounts, estimates),
        ]
    )
    assert [*errors.constant().values()] == pytest.approx(
        [abs(amounts - np.median(amounts)).mean(), amounts.std()]
    )
    second = (715, abs(amounts - estimates)[358:715].mean())
    assert scores_along(curve, "own")[1] == pytest.approx(second)


def test_a_test_file_is_scored_and_never_learned(tmp_path):
    (xs, ys), files = readings(500), [tmp_path / name for name in ("a", "b", "test", "all")]
    ys[400:410] = [7] * 10
    for file, part in zip(
        files, [slice(200), slice(200, 400), slice(400, 500), slice(400)], strict=True
    ):
        written(file, csv_text(xs[part], ys[part]))
    result = evaluated(*files[:2], "--test", files[2], *QUICK, "--save", tmp_path / "m.npz")
    hits = load(tmp_path / "m.npz").predict_many(xs[400:]) == np.array(ys[400:])
    assert result["accuracy"] == result["test"]["accuracy"] == pytest.approx(hits.mean())
    assert (result["samples"], result["test"]["samples"]) == (400, 100)
    assert result["prequential"]["accuracy"] == evaluated(files[3], *QUICK)["accuracy"]
    assert "untaught class" in warnings_of(result)
    evaluated(*files[:2], *QUICK, "--save", tmp_path / "untested.npz")
    assert_same_model(tmp_path / "m.npz", tmp_path / "untested.npz")


def test_held_out_sources_and_late_labels_both_show_that_prompt_ones_flatter(tmp_path):
    arguments = written(tmp_path / "t", engines(20)), *QUICK, "--source-column", "unit"
    plain, held = evaluated(*arguments), evaluated(*arguments, "--holdout-sources", 0.3)
    assert plain["late"]["error"] > 3 * plain["error"]
    assert (held["samples"], held["test"]["samples"]) == (1400, 600)
    assert held["error"] > max(3 * held["prequential"]["error"], held["constant"]["error"])
    assert warnings_of(plain) == warnings_of(held) == ["prompt labels flatter"]
    assert (
        "6 held-out of 20 sources" in call("evaluate", *arguments, "--holdout-sources", 0.3).stdout
    )


def test_independent_rows_get_no_warning(tmp_path):
    result = evaluated(written(tmp_path / "t", csv_text(*readings(1500))), *QUICK)
    assert result["late"]["accuracy"] == pytest.approx(result["accuracy"], abs=0.04)
    assert result["warnings"] == []


def test_each_file_is_a_source_with_windows_of_its_own(tmp_path):
    files = [written(tmp_path / str(n), csv_text(*vibration(1000, seed=n))) for n in range(4)]
    result = evaluated(*files, *QUICK, "--window", 20, "--hop", 5, "--holdout-sources", 0.25)
    assert (result["sources"], result["test"]["samples"]) == (3, 981)
    assert min(result["accuracy"], result["late"]["accuracy"]) > 0.85


@pytest.mark.parametrize(
    ("amounts", "leak"),
    [
        (False, lambda y, noise: ["no", "yes"][y]),
        (False, lambda y, noise: 5 * y + noise / 10),
        (False, lambda y, noise: noise if y else None),
        (True, lambda y, noise: 32 + 1.8 * y),
    ],
)
def test_a_column_that_gives_the_label_away_is_named(tmp_path, amounts, leak):
    xs, ys = readings(60)
    ys = [x["a"] * x["b"] for x in xs] if amounts else ys
    told = [leak(y, x["a"]) for x, y in zip(xs, ys, strict=True)]
    done = call("evaluate", written(tmp_path / "t", csv_text(xs, ys, told=told)), *QUICK)
    assert "Possible leak: 'told' alone" in done.stdout


@pytest.mark.parametrize("value", ["on", 2.5])
def test_a_constant_target_is_named(tmp_path, value):
    done = call(
        "evaluate",
        written(tmp_path / "t", csv_text(readings(30)[0], [value] * 30)),
        *QUICK,
        "--json",
    )
    assert "constant target: 'y' has one value" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--test", "./t"], "given twice"),
        (["--test", "absent"], "no file absent"),
        (["--test", "other"], "no row of other could be scored"),
        (["--holdout-sources", "30"], "between 0 and 1"),
        (["--holdout-sources", "0.3"], "give --source-column, or several files"),
        (["other", "--holdout-sources", "0.1"], "none of 2 sources"),
        (["--kind", "detector"], "streamcl watch"),
    ],
)
def test_mistakes_are_named(tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    written(tmp_path / "t", "x,y\n1.5,a\n2.5,b\n")
    written(tmp_path / "other", "z,y\n1.5,a\n2.5,b\n")
    assert cause in call("evaluate", "t", *QUICK, *arguments, status=1).stderr


def test_the_report_states_its_delay_and_units_and_keeps_long_names_apart(tmp_path):
    (xs, ys), page = readings(2500), tmp_path / "page.html"
    stem = "the outer race of the bearing at the drive end is "
    names = [stem + ("sound", "worn")[y ^ (row > 1500)] for row, y in enumerate(ys)]
    call(
        "evaluate",
        written(tmp_path / "t", csv_text(xs, names)),
        *QUICK,
        "--separator",
        ",",
        "--delay",
        5,
        "--report",
        page,
    )
    text = page.read_text()
    assert "With labels 5 readings late" in text
    assert "<b>Forgetting</b>" in text
    assert "rollback" not in text
    classes = base64.b64decode(re.findall(r'base64,([^"]*)', text)[-1]).decode()
    assert all(f" {word}<" in classes for word in ("sound", "worn"))
    amounts = written(tmp_path / "t", csv_text(xs, [x["a"] + x["b"] for x in xs]))
    call("evaluate", amounts, *QUICK, "--report", page)
    assert re.search(r'nowrap">0-[\d,]+</td>.*<td>[-+][\d.]+ SD</td>', page.read_text())
