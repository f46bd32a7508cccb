import json
from statistics import fmean

import pytest

from streamcl import Classifier
from tests.support.commands import readings, run, table_text


def evaluate(text, *arguments):
    done = run("evaluate", "-", "--json", *arguments, stdin=text)
    return json.loads(done.stdout), done.stderr


def test_it_scores_as_the_library_does():
    amounts = ["--ignore", "knee", "--ignore", "hip"]
    result, said = evaluate(table_text(600), "--target", "fault", *amounts)
    model, hits = Classifier(), []
    for x, y in zip(*readings(600), strict=True):
        if (answer := model.predict_one(x)) is not None:
            hits.append(answer == y)
        model.learn_one(x, y)
    assert result["accuracy"] == pytest.approx(fmean(hits))
    assert result["accuracy"] > 0.85
    assert (result["kind"], result["features"], result["samples"]) == (
        "classifier",
        ["a", "b"],
        600,
    )
    assert "as a classifier" in said


def test_a_late_label_cannot_help_the_samples_that_come_before_it():
    text = "x,y\n" + "".join(f"{run},{run}\n" * 50 for run in range(12))
    prompt, _ = evaluate(text, "--target", "y")
    late, _ = evaluate(text, "--target", "y", "--delay", "50")
    assert prompt["accuracy"] > 0.6
    assert late["accuracy"] == 0
    assert late["samples"] == 600


def test_several_targets_each_get_an_error():
    result, _ = evaluate(table_text(1500), "--target", "knee", "--target", "hip")
    assert {target["name"] for target in result["targets"]} == {"knee", "hip"}
    assert result["error"] < result["baseline_error"] / 3


def test_the_table_shows_users_text_as_text_and_explains_gaps(tmp_path):
    path = tmp_path / "[bold]odd.csv"
    path.write_text("x,y\n1.5,[red]a[/]\noops,b\n2.5,\x1b[2J\n3.5,:smile:\n")
    done = run("evaluate", path, "--target", "y")
    assert all(text in done.stdout for text in ("[bold]odd", "[red]a[/]", "\\x1b[2J", ":smile:"))
    assert "Not known: " in done.stdout
    assert "Skipped line 3: 'x' is 'oops'" in done.stderr
