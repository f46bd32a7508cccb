import re
import tracemalloc

import pyarrow
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from streamcl_adapters.tables import survey
from streamcl_adapters.tables.formats.opening import open_rows
from streamcl_adapters.tables.header import matching
from streamcl_adapters.tables.numerals import numeral, plain_numbers
from streamcl_adapters.tables.options import ReadOptions
from streamcl_adapters.tables.table import Table

from streamcl.errors import BadInput


@pytest.fixture(scope="module")
def read(read):
    """Takes the lines one by one."""
    return lambda *lines, **options: read("\n".join(lines), **options)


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
    _, samples, _ = read("x,z,y", *(f"{'' if v is None else v},0.5,a" for v in values), keep=["x"])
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
        ([str(n) for n in range(40)] * 20, "classifier", [*range(40)] * 20),
    ],
)
def test_the_target_decides_the_kind(read, cells, kind, labels):
    table, samples, _ = read("x,y", *(f"1,{cell}" for cell in cells))
    assert [(sample.y, type(sample.y)) for sample in samples] == [(y, type(y)) for y in labels]
    assert table.targets.kind == kind
    assert f"as a {kind}, since" in table.notes[-1]


@pytest.mark.parametrize(
    ("kind", "labels"), [("regressor", [1.0, 2.5]), ("classifier", [1, "2.5"])]
)
def test_a_given_kind_wins(read, kind, labels):
    _, samples, _ = read("x,y", "1,1", "1,2.50", kind=kind)
    assert [sample.y for sample in samples] == labels


def test_several_targets_may_have_gaps(read):
    table, samples, _ = read("x,a,b", "1,2,3", "1,,4", "1,,", targets=["a", "b"])
    assert [sample.y for sample in samples] == [{"a": 2, "b": 3}, {"a": None, "b": 4}, None]
    assert table.targets.kind == "regressor"


def test_missing_values_and_ignored_columns(read):
    lines = ["x,z,skip,y", "-200.0,ERR,1,0.5", "3,4,1,-200", "5,6,1,1.5"]
    found = read(*lines, missing=["-200", "ERR"], ignore=["skip"])
    assert found.pairs == [({}, 0.5), ({"x": 5, "z": 6}, 1.5)]
    assert "pass --missing -200" in read(*lines).said


def test_bad_rows_are_named_by_line_and_the_rest_go_on(read):
    lines = ["x,y", "0.5,a", "oops,a", "0.6,b", "1e,a", "0.7", "0.8,b", "1_0,a", "0.9,a"]
    _, samples, bad = read(*lines)
    assert [sample.line for sample in samples] == [2, 4, 7, 9]
    assert [row.line for row in bad] == [3, 5, 6, 8]
    assert "'x' is 'oops'" in bad[0].cause


NOISE = [n * 7919 % 101 for n in range(40)]


@pytest.mark.parametrize(
    ("name", "cells", "is_feature"),
    [
        ("at", [f"2024-05-01T10:00:{n:02}" for n in range(40)], False),
        ("Datum", ["01.05.2024"] * 40, False),
        ("when", [f"{n % 3}:30 PM" for n in range(40)], False),
        ("header.stamp.nanosec", NOISE, False),
        ("Time (s)", [n // 2 * 0.01 for n in range(40)], False),
        ("elapsedMs", [n * n for n in range(40)], False),
        ("t", [n * n for n in range(40)], False),
        ("logged", [1_700_000_000_000 + n * n for n in range(40)], False),
        ("UDI", NOISE, False),
        ("cycle", range(5, 45), False),
        ("part", [f"M{n}" for n in NOISE], False),
        ("Remarks", ["checked"] * 40, False),
        ("T", [20 + n / 50 for n in NOISE], True),
        ("cycle_time", NOISE, True),
        ("robot_id", [n % 3 for n in NOISE], True),
        ("position", [n * 0.5 for n in range(40)], True),
        ("count", NOISE, True),
    ],
)
def test_times_and_ids_are_left_out_unless_kept(read, name, cells, is_feature):
    lines = [f"x,{name},y", *(f"{x},{cell},a" for x, cell in zip(NOISE, cells, strict=True))]
    found = read(*lines)
    assert found.table.features == (["x", name] if is_feature else ["x"])
    assert bool(re.search(f"Left out .*{re.escape(name)}.* --keep", found.said)) != is_feature
    assert read(*lines, keep=[name]).table.features == ["x", name]


def test_columns_are_chosen_by_name_or_pattern(read):
    lines = ["CO(GT),NO(GT),s1,s2,s2,y", "1,2,3,4,5,a"]
    assert read(*lines, ignore=["*(gt)"]).table.features == ["s1", "s2", "s2_2"]
    assert read(*lines, features=["S*", "co(gt)"], ignore=["s2"]).table.features == [
        "CO(GT)",
        "s1",
        "s2_2",
    ]


@pytest.mark.parametrize(
    ("rows", "options", "numbers"),
    [
        (["1,500;2"], {"decimal": "comma"}, [1.5]),
        (["1,500;2"], {"decimal": "point"}, [1500]),
        (["1,500;2,5"], {}, [1.5]),
        (["1,500;2.5"], {}, [1500]),
        (["1.500;2,5"], {}, [1500]),
        (["1.500;2"], {}, [1.5]),
        (["1,500;2", "0,500;2"], {}, [1.5, 0.5]),
        (["1,500;2", "1,500,000;2"], {}, [1500, 1_500_000]),
        (["-200,0;2", "1,5;2"], {"missing": ["-200"]}, [None, 1.5]),
        (["9,999;2", "15;2"], {"missing": ["9,999"]}, [None, 15]),
        (["3.3 V;2", "3.4 V;2", "900 mV;2", "3.5;2"], {}, [3.3, 3.4, 3.5]),
    ],
)
def test_a_number_is_read_by_the_evidence_around_it(read, rows, options, numbers):
    found = read("x;z;y", *(f"{row};a" for row in rows), **options)
    assert [sample.x["x"] for sample in found.samples] == numbers


def test_classes_that_differ_only_in_case_stay_apart_when_both_are_common(read):
    labels = ["on", "ON"] * 10 + ["a"] * 20 + ["A"]
    assert [y for _, y in read("x,y", *(f"1,{y}" for y in labels)).pairs] == labels


def test_what_first_appears_after_the_survey_is_not_misread(read, monkeypatch):
    monkeypatch.setattr(survey, "ROWS_MAX", 2)
    _, samples, _ = read("late,y", ",none", "null,none", "2.5,jam")
    assert [(s.x["late"], s.y) for s in samples] == [(None, "none"), (None, "none"), (2.5, "jam")]
    _, _, bad = read("x,y", "1,0", "1,1", "1,0.5")
    assert "--kind regressor" in bad[0].cause
    for idle in ("", "0"):
        lines = ["x,y", *[f"1,{idle}"] * 3, *(f"1,{n}" for n in range(50))]
        with pytest.raises(BadInput, match="--kind"):
            read(*lines)
        assert read(*lines, kind="regressor").samples[-1].y == 49


def test_an_infinite_value_is_missing_and_is_counted(read):
    table, samples, bad = read("x,z,y", "0.5,1,a", "∞,2,a", "-inf,3,b", "1.5,1,b")
    assert ([sample.x["x"] for sample in samples], bad) == ([0.5, None, None, 1.5], [])
    assert table.rows.passed == {"infinite value": 2}


def test_an_even_rise_in_the_first_column_needs_the_user(read):
    lines = ["set,x,y", *(f"{n / 4},{x},a" for n, x in enumerate(NOISE))]
    with pytest.raises(BadInput, match=r"--time 'set'.*--keep 'set'"):
        read(*lines)
    assert read(*lines, keep=["set"]).table.features == ["set", "x"]
    assert read(*lines, time=["set"]).table.features == ["x"]


def test_an_accountants_negative_number_is_named(read):
    found = read("x,y", "(2.5),a", "1.5,b")
    assert (found.samples[0].x, "'x', brackets" in found.said) == ({"x": -2.5}, True)


def test_features_are_spelled_as_an_existing_model_knows_them(read):
    found = read("RPM,Oil Temp,id,y", "1,2,3,a", table={"known": ["rpm", "oil_temp", "id", "load"]})
    assert found.samples[0].x == {"rpm": 1, "oil_temp": 2, "id": 3}
    assert "'load', which will be missing" in found.said


@pytest.mark.parametrize(
    ("lines", "options", "cause"),
    [
        ([], {}, "is empty"),
        (["x,y"], {}, "no samples"),
        (["x,OUTPUT", "1,a"], {"targets": ["ouptut"]}, "did you mean 'OUTPUT'"),
        (["rpm,y", "1,a"], {"ignore": ["rmp"]}, "did you mean 'rpm'"),
        (["a,b,c,y", "1,2,3,a"], {"ignore": ["a,b"]}, "once for each column"),
        (["x,y", "1,a"], {"encoding": "utf-9"}, "unknown encoding: utf-9"),
        (["x~y", "1~a"], {}, "pass --separator"),
        (["1,2", "3,4"], {}, "no header, so give a number from 0 to 1"),
        (["x,y,y", "1,2,a"], {}, "could be several columns"),
        (["x,y", "1,a"], {"targets": []}, "pass --target"),
        (["x,CO(GT)", "1,2"], {"targets": ["CO"]}, r"did you mean 'CO\(GT\)'"),
        (["y", "a"], {}, "no features"),
        (["x,y", "1,"], {}, "'y' has no value"),
        (["x,y", "1,2,a"], {}, "line 2: the table has 2 columns, but it has 3"),
        (["x;y", "7;a", "1,500;a"], {}, "line 3: 'x' is '1,500'.*--decimal"),
        (["x,y", "1,a"], {"kind": "regressor"}, "'y' is 'a', which is not a number"),
        (["x,y", "1,0.5"], {"table": {"model_kind": "classifier"}}, "classes are whole numbers"),
        (["x,y", *(f"1,{n}.5" for n in range(30))], {"kind": "classifier"}, "not classes"),
        (["x,y", *(f"1,id{n}" for n in range(30))], {}, "different text in most rows"),
        (["x,a,b", "1,2,3"], {"targets": ["a", "b"], "kind": "classifier"}, "one target"),
    ],
)
def test_a_table_that_cannot_be_used_is_refused_with_the_cause(read, lines, options, cause):
    with pytest.raises(BadInput, match=cause):
        read(*lines, **options)


def test_memory_does_not_grow_with_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "ROWS_MAX", 100)

    def peak(rows_count):
        path = tmp_path / "long.csv"
        path.write_text("x,y\n" + f"0.{'3' * 60},a\n" * rows_count)
        tracemalloc.start()
        with open_rows(ReadOptions(file=str(path), targets=["y"])) as rows:
            table = Table(rows)
            assert sum(map(len, table.batches(pytest.fail))) == rows_count
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(60_000) < 1.5 * peak(20_000)


@settings(max_examples=30)
@given(st.lists(st.floats(allow_nan=False, min_value=-1e300, max_value=1e300), min_size=1))
def test_a_dressed_number_is_as_exact_as_a_plain_one(values):
    for form in ("{!r}", "{:.3f}", "{:.25e}", "{:+g}"):
        cells = [form.format(value) for value in values]
        expected = list(map(float, cells))
        assert [numeral(f"{cell} V", "point")[0] for cell in cells] == expected
        assert plain_numbers(pyarrow.array(cells), "point").tolist() == expected


def test_a_name_typed_in_an_ascii_locale_finds_its_column():
    typed = "état".encode().decode("ascii", "surrogateescape")
    assert matching(typed, ["x", "État"]) == ["État"]
    assert matching("\udce9", ["x"]) == []


@pytest.mark.parametrize(
    ("cell", "mark", "number"),
    [
        ("1.567,234", "point", 1567.234),
        ("1.234e5", "comma", 123_400),
        ("1,567.234", "comma", 1567.234),
    ],
)
def test_a_mark_that_parts_no_thousands_begins_the_fraction(read, cell, mark, number):
    assert read("x;y", f"{cell};a", decimal=mark).samples[0].x == {"x": number}


def test_a_malformed_infinity_is_a_bad_row(read):
    assert [row.line for row in read("x,y", "1.5,a", "inf.0,b", "2.5,a").bad] == [3]


def test_a_missing_value_may_first_come_after_the_survey(read, monkeypatch):
    monkeypatch.setattr(survey, "ROWS_MAX", 2)
    found = read("x;y", "1.5;a", "2.5;b", "9,999;a", missing=["9,999"])
    assert [sample.x["x"] for sample in found.samples] == [1.5, 2.5, None]
