import pytest

from benchmarks.harness.streams import csv_text
from streamcl import load
from streamcl.commands.options import model_options
from tests.support.commands import call, evaluated, readings, written


@pytest.fixture
def table(tmp_path):
    return written(tmp_path / "t.csv", csv_text(*readings(30))), "--target", "y"


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1e-3", 0.001),
        ("True", True),
        ("null", None),
        ("'sgd'", "sgd"),
        ("32,", [32]),
        ("(32, 16)", [32, 16]),
        ('["vcl"]', ["vcl"]),
        ("[]", []),
        ("cuda:0", "cuda:0"),
    ],
)
def test_a_value_is_read_as_people_write_it(text, value):
    assert model_options([f"name={text}"]) == {"name": value}


def test_evaluate_makes_its_model_with_them(table, tmp_path):
    evaluated(*table, "--option", "memory=0", "--option", "hidden=8,4", "--save", tmp_path / "m")
    model = load(tmp_path / "m")
    assert (model.memory, model.hidden) == (0, (8, 4))


def test_feed_sets_them_on_a_new_model_and_confirms_them_on_an_old_one(table, remote, client):
    assert "'memory'?" in call("feed", *table, *remote, "--option", "memroy=0", status=1).stderr
    for _ in range(2):
        call("feed", *table, *remote, "--option", "memory=0", "--option", "hidden=8,4")
    assert (client.status().samples, client.status().remembered) == (30, 0)
    assert "has memory 0" in call("feed", *table, *remote, "--option", "memory=9", status=1).stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--option", "memory"], "write NAME=VALUE"),
        (["--option", "memory=lots"], "'memory' cannot be 'lots'"),
        (["--option", "window=4", "--window", "8"], "given as 8 and 4"),
    ],
)
def test_mistakes_are_named(table, arguments, cause):
    assert cause in call("evaluate", *table, *arguments, status=1).stderr


def test_serve_checks_them_before_it_starts(tmp_path):
    done = call("serve", "--state", tmp_path / "state", "--option", "rule=adam", status=1)
    assert "'rule' cannot be 'adam'" in done.stderr
    assert not (tmp_path / "state").exists()


def test_a_worker_checks_them_before_it_connects():
    done = call("worker", "--nats", "nowhere", "--option", "rule=adam", status=1)
    assert "'rule' cannot be 'adam'" in done.stderr
