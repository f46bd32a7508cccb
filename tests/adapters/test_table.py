import os
import tracemalloc
from io import FileIO

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from streamcl_adapters import table as table_module
from streamcl_adapters.delimited import Rows, open_rows
from streamcl_adapters.table import Table

from streamcl.errors import BadInput


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """Gives the table, its samples and its bad rows."""
    path = tmp_path_factory.mktemp("tables") / "table.csv"

    def read(*lines, targets=("y",), **options):
        path.write_text("\n".join(lines), encoding="utf-8")
        bad = []
        with open_rows(str(path)) as rows:
            table = Table(rows, targets, **options)
            return table, [s for batch in table.batches(bad.append) for s in batch], bad

    return read


def test_reads_numbers_categories_booleans_and_gaps(read):
    table, samples, bad = read("rpm,gear,on,y", "1e3,low,TRUE,a", ",none,false,b", "null,NA,,a")
    assert [sample.x for sample in samples] == [
        {"rpm": 1000.0, "gear": "low", "on": True},
        {"rpm": None, "gear": "none", "on": False},
        {"rpm": None, "gear": None, "on": None},
    ]
    assert not bad
    assert "categories: 'gear'." in table.notes[0]


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.none() | st.floats(allow_nan=False, allow_infinity=False), min_size=1))
def test_every_finite_number_is_read_exactly(read, values):
    _, samples, _ = read("x,y", *(f"{'' if v is None else v},a" for v in values))
    assert [sample.x["x"] for sample in samples] == values


@pytest.mark.parametrize(
    ("cells", "kind", "labels"),
    [
        (["0", "1"], "classifier", [0, 1]),
        (["0.0", "3.0"], "classifier", [0, 3]),
        (["9007199254740993", "1"], "classifier", [9007199254740993, 1]),
        (["worn", "none"], "classifier", ["worn", "none"]),
        (["1", "R"], "classifier", ["1", "R"]),
        (["True", "FALSE"], "classifier", [True, False]),
        (["50%", "75%"] * 2, "classifier", ["50%", "75%"] * 2),
        (["2", "2.5"], "regressor", [2.0, 2.5]),
        ([str(n) for n in range(21)], "regressor", [float(n) for n in range(21)]),
    ],
)
def test_the_target_decides_the_kind(read, cells, kind, labels):
    table, samples, _ = read("x,y", *(f"1,{cell}" for cell in cells))
    assert [(sample.y, type(sample.y)) for sample in samples] == [(y, type(y)) for y in labels]
    assert table.kind == kind
    assert f"as a {kind}, since" in table.notes[-1]


@pytest.mark.parametrize(
    ("kind", "labels"), [("regressor", [1.0, 2.5]), ("classifier", [1, "2.5"])]
)
def test_a_given_kind_wins(read, kind, labels):
    _, samples, _ = read("x,y", "1,1", "1,2.50", kind=kind)
    assert [sample.y for sample in samples] == labels


def test_several_targets_may_have_gaps(read):
    table, samples, _ = read("x,a,b", "1,2,3", "1,,4", "1,,", targets=["a", "b"])
    assert [sample.y for sample in samples] == [{"a": 2, "b": 3}, {"a": None, "b": 4}]
    assert (table.kind, table.unlabelled) == ("regressor", 1)


def test_missing_values_and_ignored_columns(read):
    lines = ["x,z,skip,y", "-200.0,ERR,1,0.5", "3,4,1,-200", "5,6,1,1.5"]
    table, samples, _ = read(*lines, missing=["-200", "ERR"], ignore=["skip"])
    assert [sample.x for sample in samples] == [{"x": None, "z": None}, {"x": 5, "z": 6}]
    assert table.unlabelled == 1


def test_bad_rows_are_named_by_line_and_the_rest_go_on(read):
    lines = ["x,y", "0.5,a", "oops,a", "0.6,b", "inf,a", "0.7", "0.8,b", "1_0,a", "0.9,a"]
    _, samples, bad = read(*lines)
    assert [sample.line for sample in samples] == [2, 4, 7, 9]
    assert [row.line for row in bad] == [3, 5, 6, 8]
    assert "'x' is 'oops'" in bad[0].cause


def test_columns_that_cannot_teach_are_left_out_with_a_note(read):
    table, _, _ = read(",time,x,y", *(f"{n},2024-05-01T10:00:{n:02},{n},a" for n in range(30)))
    assert table.features == ["x"]
    assert "column 1" in table.notes[0]
    assert "'time'" in table.notes[1]


def test_what_first_appears_after_the_survey_is_not_misread(read, monkeypatch):
    monkeypatch.setattr(table_module, "SURVEY_ROWS_MAX", 2)
    _, samples, _ = read("late,y", ",none", "null,none", "2.5,jam")
    assert [(s.x["late"], s.y) for s in samples] == [(None, "none"), (None, "none"), (2.5, "jam")]
    _, _, bad = read("x,y", "1,0", "1,1", "1,0.5")
    assert "--kind regressor" in bad[0].cause


@pytest.mark.parametrize(
    ("lines", "options", "cause"),
    [
        ([], {}, "is empty"),
        (["x,y"], {}, "no samples"),
        (["x,OUTPUT", "1,a"], {"targets": ["ouptut"]}, "did you mean 'OUTPUT'"),
        (["rpm,y", "1,a"], {"ignore": ["rmp"]}, "did you mean 'rpm'"),
        (["x;y", "1;a"], {}, "semicolons"),
        (["1,2", "3,4"], {}, "first line must name the columns"),
        (["x,x,y", "1,2,a"], {}, "2 columns named 'x'"),
        (["y", "a"], {}, "no features"),
        (["x,y", "1,"], {}, "'y' has no value"),
        (["x,y", "1,2,a"], {}, "line 2: it has 3 cells"),
        (["x,y", '"1,5",a'], {}, "write numbers plainly"),
        (["x,y", "3.3 V,a"], {}, "write numbers plainly"),
        (["x,y", "1,a"], {"kind": "regressor"}, "'y' is 'a', which is not a number"),
        (["x,y", "1,0.5"], {"model_kind": "classifier"}, "classes are whole numbers"),
        (["x,y", *(f"1,{n}.5" for n in range(30))], {"kind": "classifier"}, "not classes"),
        (["x,y", *(f"1,id{n}" for n in range(30))], {}, "different text in most rows"),
        (["x,a,b", "1,2,3"], {"targets": ["a", "b"], "kind": "classifier"}, "one target"),
    ],
)
def test_a_table_that_cannot_be_used_is_refused_with_the_cause(read, lines, options, cause):
    with pytest.raises(BadInput, match=cause):
        read(*lines, **options)


def test_a_slow_pipe_is_passed_on_before_it_ends(monkeypatch):
    monkeypatch.setattr(table_module, "SURVEY_WAIT_S", 0.05)
    reading, writing = os.pipe()
    with FileIO(reading) as source, FileIO(writing, "w") as sink:
        sink.write(b"x,y\n1,a\n")
        batches = Table(Rows(source, "pipe"), ["y"], live=True).batches(pytest.fail)
        assert [sample.y for sample in next(batches)] == ["a"]
        sink.write(b"2,b\n\n3,")
        assert [sample.y for sample in next(batches)] == ["b"]


def test_memory_does_not_grow_with_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(table_module, "SURVEY_ROWS_MAX", 100)

    def peak(rows_count):
        path = tmp_path / "long.csv"
        path.write_text("x,y\n" + f"0.{'3' * 60},a\n" * rows_count)
        tracemalloc.start()
        with open_rows(str(path)) as rows:
            assert sum(map(len, Table(rows, ["y"]).batches(pytest.fail))) == rows_count
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(30_000) < 1.5 * peak(3000)
