import csv
import io
import json

import pytest

from benchmarks.harness.streams import csv_text
from streamcl import load
from tests.support.commands import call, readings, table_text, vibration, written


@pytest.fixture
def saved(tmp_path):
    def saved(text, *arguments):
        path = written(tmp_path / "taught.csv", text)
        call("evaluate", path, *arguments or ("--target", "y"), "--save", tmp_path / "m.npz")
        return tmp_path / "m.npz"

    return saved


def rows(done):
    return list(csv.DictReader(io.StringIO(done.stdout)))


def test_a_saved_model_and_a_service_answer_as_the_library_does(saved, remote, client, tmp_path):
    model = saved(csv_text(*readings(400)))
    new = written(
        tmp_path / "new.csv", "Time;B;A;other\n10:00;0,5;-1,5;?!\n10:01;oops;1;\n10:02;;9;\n"
    )
    done = call("predict", new, "--load", model)
    said = [load(model).assess_one(x) for x in ({"a": -1.5, "b": 0.5}, {"a": 9.0})]
    assert [(row["line"], row["Time"]) for row in rows(done)] == [("2", "10:00"), ("4", "10:02")]
    assert [
        (int(r["prediction"]), float(r["confidence"]), float(r["novelty"])) for r in rows(done)
    ] == [(each.y, each.probabilities[each.y], each.novelty) for each in said]
    assert "no model" in call("predict", new, *remote, status=1).stderr
    client.import_model(model)
    assert call("predict", new, *remote).stdout == done.stdout
    assert client.status().samples == 400


def test_a_block_with_text_and_gaps_gets_the_librarys_answers(saved, remote, client, tmp_path):
    xs, ys = readings(300)
    for at, x in enumerate(xs):
        x |= {"a": x["a"] if at % 9 else None, "gear": ("low", "high", None)[at % 3]}
    model = saved(csv_text(xs, ys))
    client.import_model(model)
    own, served = (
        call("predict", tmp_path / "taught.csv", *where, "--json").stdout
        for where in (("--load", model), remote)
    )
    library = load(model)
    assert served == own
    assert [json.loads(line)["probabilities"] for line in own.splitlines()] == [
        pytest.approx([*library.predict_proba_one(x).values()]) for x in xs
    ]


def test_a_file_with_most_columns_renamed_stops_with_their_names(saved, tmp_path):
    model = saved("a,b,c,y\n" + "".join(f"{i % 7},{i % 5},{i % 3},{i % 2}\n" for i in range(60)))
    new = written(tmp_path / "new.csv", "a,beta,gamma\n1,2,0\n3,1,2\n2,4,1\n")
    done = call("predict", new, "--load", model, status=1)
    assert not done.stdout
    assert all(name in done.stderr for name in ("'b'", "'c'", "'beta'", "'gamma'"))


def test_amounts_come_with_their_intervals(saved, tmp_path):
    model = saved(table_text(400), "--target", "knee", "--target", "hip")
    new, out = written(tmp_path / "new.csv", "a,b,fault\n0.5,1,0\n"), tmp_path / "out.jsonl"
    said = load(model).assess_one({"a": 0.5, "b": 1, "fault": 0}, source="new")
    (row,) = rows(call("predict", new, "--load", model))
    assert [float(row[f"{head}.hip"]) for head in ("lower", "prediction", "upper")] == [
        each["hip"] for each in (said.lower, said.y, said.upper)
    ]
    call("predict", new, "--load", model, "--output", out)
    assert json.loads(out.read_text())["prediction"] == said.y


def test_windows_run_on_across_batches_for_each_source(saved, tmp_path):
    model = saved(csv_text(*vibration(2000)), "--target", "y", "--window", 32, "--hop", 7)
    xs, ys = vibration(700, seed=1)
    twice = [[each for each in column for _ in "lr"] for column in (xs, ys)]
    new = written(tmp_path / "new.csv", csv_text(*twice, imu=["l", "r"] * 700))
    found = rows(call("predict", new, "--load", model, "--source-column", "imu", "--target", "y"))
    library = load(model)
    expected = [library.observe_one(x, source="new") for x in xs]
    for side in (found[::2], found[1::2]):
        assert [row["prediction"] or None for row in side] == [each.y for each in expected]
        assert float(side[-1]["confidence"]) == max(expected[-1].probabilities.values())


def test_no_cell_is_a_formula(saved, tmp_path):
    model = saved("x,y\n" + "1.5,=cmd()\n" * 3)
    new = written(tmp_path / "new.csv", 'x,@y\n1.5,-2.5\n1.5,"\t+1;=2"\n')
    first, second = rows(call("predict", new, "--load", model, "--target", "@y"))
    assert (first["prediction"], first["'@y"], second["'@y"]) == ("'=cmd()", "-2.5", "'+1;'=2")


def test_a_file_that_does_not_suit_the_model_is_refused(saved, tmp_path):
    model, new = saved(csv_text(*readings(5))), written(tmp_path / "new.csv", "p,q\n1,2\n")
    assert "none of the model's features" in call("predict", new, "--load", model, status=1).stderr
    assert (
        "leave --window out"
        in call("predict", new, "--load", model, "--window", 4, status=1).stderr
    )
