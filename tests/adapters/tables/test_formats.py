"""Each format gives the samples that were put in it."""

import gzip
import io
import json
from datetime import datetime, timedelta
from decimal import Decimal

import numpy as np
import openpyxl
import pandas
import pyarrow
import pytest
from pyarrow import parquet
from sklearn.datasets import dump_svmlight_file
from streamcl_adapters import extras
from streamcl_adapters.tables import survey

from streamcl.errors import BadInput

VALUES = np.random.default_rng(0).normal(size=(40, 2))
TIMES = [datetime(2024, 3, 1) + timedelta(seconds=n) for n in range(40)]
RECORDS = [
    {"imu": {"acc": [a, b]}, "gear": ("low", "high")[n % 2], "on": a > 0, "y": n % 3}
    for n, (a, b) in enumerate(VALUES.tolist())
]
PAIRS = [
    ({"imu.acc.0": a, "imu.acc.1": b, "gear": r["gear"], "on": r["on"]}, r["y"])
    for r, (a, b) in zip(RECORDS, VALUES.tolist(), strict=True)
]


def saved(write, *arguments, **options):
    write(file := io.BytesIO(), *arguments, **options)
    return file.getvalue()


JSON_FORMS = {
    "lines": "\n".join(map(json.dumps, RECORDS)),
    "comments and commas": "// log\n" + ",\n".join(map(json.dumps, RECORDS)),
    "array": json.dumps(RECORDS),
    "indented array": json.dumps(RECORDS, indent=2),
    "indented objects": "\n".join(json.dumps(record, indent=1) for record in RECORDS),
    "joined objects": "".join(json.dumps(record, indent=1) for record in RECORDS),
    "PowerShell's": "\r\n".join(map(json.dumps, RECORDS)).encode("utf-16"),
}


@pytest.mark.parametrize("form", JSON_FORMS)
def test_json(read, form):
    found = read(JSON_FORMS[form])
    assert (found.pairs, found.bad) == (PAIRS, [])


def test_a_bad_record_is_named_and_the_rest_go_on(read):
    good = '{"x": 1.5, "y": "a"}\n'
    found = read(good * 3 + '{"x": 1.5, "y\n' + good + "17\n" + '{"x":' + "[" * 5000 + "\n" + good)
    assert [row.line for row in found.bad] == [4, 6, 7]
    assert len(found.samples) == 5


def test_fields_may_first_come_after_the_survey(read, monkeypatch):
    monkeypatch.setattr(survey, "ROWS_MAX", 2)
    late = {"x": 2, "load": 0.5, "stamp": 17, "debug": 1, "y": 1.5}
    found = read(
        '{"x": 1, "debug": 0}\n' * 3 + json.dumps(late) + '\n{"x": 3, "more": 4, "y": 2}',
        ignore=["debug"],
        kind="regressor",
    )
    assert found.pairs == [({"x": 2, "load": 0.5}, 1.5), ({"x": 3, "more": 4}, 2)]


def test_a_path_names_everything_under_it(read):
    found = read(JSON_FORMS["lines"], targets=["imu/acc"], features=["gear"])
    assert found.pairs[0] == (
        {"gear": "low"},
        {"imu.acc.0": VALUES[0, 0], "imu.acc.1": VALUES[0, 1]},
    )


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_parquet(read, pack):
    table = pyarrow.Table.from_pylist(RECORDS)
    table = table.append_column("at", pyarrow.array(range(10**18, 10**18 + 40), "timestamp[ns]"))
    assert read(pack(saved(lambda file: parquet.write_table(table, file)))).pairs == PAIRS


@pytest.mark.parametrize("index", [None, "shuffled"])
def test_parquet_from_pandas_loses_its_index_and_keeps_its_gaps(read, index):
    columns = {
        "x": [0.5, None, 1.5, 2.5],
        "gear": ["low", None, "high", "low"],
        "y": [*"aba", None],
    }
    frame = pandas.DataFrame(columns, pandas.Index([7, 3, 5, 1], name=index))
    file = saved(frame.astype({"gear": "category", "y": "category"}).to_parquet)
    low, high = {"x": 0.5, "gear": "low"}, {"x": 1.5, "gear": "high"}
    assert read(file).pairs == [(low, "a"), ({}, "b"), (high, "a")]


def test_parquet_with_ragged_lists_and_other_types(read):
    columns = {
        "v": [[0.5], None, [1.5, 2.5]],
        "m": pyarrow.array([{"k": 1}, {}, None], pyarrow.map_(pyarrow.string(), pyarrow.int8())),
        "d": [Decimal("1.25"), None, Decimal("2.50")],
        "blob": [b"\xff", None, b"a"],
        "y": [*"aba"],
    }
    content = saved(lambda file: parquet.write_table(pyarrow.table(columns), file))
    assert [x for x, _ in read(content, ignore=["blob"]).pairs] == [
        {"v.0": 0.5, "m.k": 1, "d": 1.25},
        {},
        {"v.0": 1.5, "v.1": 2.5, "d": 2.5},
    ]


def written(table, **options):
    return saved(lambda file: parquet.write_table(table, file, **options))


def test_parquet_with_tensors_narrow_floats_and_a_repeated_name(read):
    tensors = pyarrow.FixedShapeTensorArray.from_numpy_ndarray(np.array([[0.5, 1.5], [2.5, 3.5]]))
    columns = [tensors, pyarrow.array([-999.9, 1], "float32"), [4.5, 5.5], [*"ab"]]
    found = read(written(pyarrow.table(columns, names=[*"vxxy"])), missing=["-999.9"])
    assert [x for x, _ in found.pairs] == [
        {"v.0": 0.5, "v.1": 1.5, "x_2": 4.5},
        {"v.0": 2.5, "v.1": 3.5, "x": 1, "x_2": 5.5},
    ]


def test_parquet_that_is_damaged_or_too_wide_is_refused(read):
    whole = written(pyarrow.table({"x": [1.5, 2.25, 3.5], "y": [*"aba"]}), compression="none")
    with pytest.raises(BadInput, match=r"damaged.*'x' has 1e\+103"):
        read(whole.replace(np.float64(2.25).tobytes(), np.float64(1e103).tobytes()))
    with pytest.raises(BadInput, match="over 16,500 values"):
        read(written(pyarrow.table({"v": [[0.5] * 20_000, [], []], "y": [*"aba"]})))


def test_a_table_inside_one_record_or_one_column_is_named(read):
    with pytest.raises(BadInput, match=r"single record.*'body\.values'"):
        read(json.dumps({"y": 1, "body": {"values": VALUES.tolist()}}))
    book = openpyxl.Workbook()
    for line in ("x,y", "1.5,a", "2.5,b"):
        book.active.append([line])
    with pytest.raises(BadInput, match="unsplit CSV"):
        read(saved(book.save))


def test_a_workbook_as_a_person_lays_it_out(read):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the test"])
    sheet = book.create_sheet("Run 2")
    for row in (["Pump test"], [], [None, "When", *PAIRS[0][0], "Y"], [None, None, "g", "g"]):
        sheet.append(row)
    for time, (x, y) in zip(TIMES, PAIRS, strict=True):
        sheet.append([None, time, *(round(v, 9) if type(v) is float else v for v in x.values()), y])
    sheet.append([None, "Total", 1.5, 2.5, None, None, 39])
    found = read(saved(book.save))
    assert found.pairs == [(pytest.approx(x, abs=1e-9), y) for x, y in PAIRS]
    assert (found.samples[0].line, found.table.rows.unit) == (5, "row")
    with pytest.raises(BadInput, match="did you mean 'Run 2'"):
        read(saved(book.save), hints={"sheet": "run2"})


def test_arff(read):
    found = read(
        "% a sample\n@RELATION r\n@attribute 'oil temp' REAL\n@attribute gear {1, 2}\n"
        "@attribute at date 'yyyy-MM-dd'\n@attribute class{ok,'not, ok'}\n@DATA\n"
        "1.5,2,2024-01-01,'not, ok'\n?, 1, 2024-01-02, ok, {2}\n% gap\n"
        "{0 2.5, 2 2024-01-03}\n1,2\n",
        targets=(),
    )
    assert found.pairs == [
        ({"oil temp": 1.5, "gear": "2"}, "not, ok"),
        ({"gear": "1"}, "ok"),
        ({"oil temp": 2.5, "gear": "1"}, "ok"),
    ]
    assert [row.line for row in found.bad] == [12]


@pytest.mark.parametrize("targets", [(), ["label"], ["class"], ["0"]])
def test_libsvm_leaves_out_zeros(read, targets):
    xs = np.where(VALUES > 0, VALUES.round(3), 0)
    content = saved(lambda file: dump_svmlight_file(xs, np.arange(40) % 2, file, zero_based=False))
    expected = [({"1": a, "2": b}, n % 2) for n, (a, b) in enumerate(xs.tolist())]
    assert read(content, targets=targets).pairs == expected


def test_libsvm_with_an_amount_after_the_class(read):
    content = "1;10.5 1:0.5 2:1\n2;50.5 2:3 # late\n1;1.5 oops\n"
    assert read(content, targets=()).pairs == [({"1": 0.5, "2": 1}, 1), ({"1": 0, "2": 3}, 2)]
    assert [y for _, y in read(content, targets=["amount"], ignore=["label"]).pairs] == [10.5, 50.5]


@pytest.mark.parametrize("separator", ",;")
@pytest.mark.parametrize("order", [1, -1])
def test_times_with_no_seconds_are_not_libsvm(read, separator, order):
    rows = [("Date time", "y"), *((f"2024-01-01 10:{n:02}", f"{n % 3}.5") for n in range(40))]
    content = "".join(separator.join(row[::order]) + "\n" for row in rows)
    found = read(content, ahead="1")
    assert [y for _, y in found.pairs] == [n % 3 + 0.5 for n in range(40)]


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("order", "CF")
def test_npz(read, save, order):
    ys, xs = np.arange(40) % 3, np.asarray(VALUES, order=order)
    content = saved(save, x=xs, y=ys, feature_names=["a", "b"], batch=ys, note=["raw"])
    expected = [({"a": a, "b": b}, y) for (a, b), y in zip(VALUES.tolist(), ys, strict=True)]
    assert read(content, targets=()).pairs == expected
    assert read(saved(save, a=xs[:, 0], b=xs[:, 1], y=ys)).pairs == expected
    assert read(saved(np.save, xs), targets=["last"]).pairs == [({"0": a}, b) for a, b in VALUES]


def test_pickles_are_never_read(read):
    with pytest.raises(BadInput, match="pickled"):
        read(saved(np.savez, x=VALUES, y=np.array(["a"] * 40, object)))


def test_a_missing_extra_gives_the_install_command(read, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda _: None)
    with pytest.raises(BadInput, match=r'pip install "\.\[xlsx\]"'):
        read(saved(openpyxl.Workbook().save))


def test_a_target_that_first_comes_in_a_later_block_is_no_feature(read, monkeypatch):
    monkeypatch.setattr(survey, "ROWS_MAX", 2)
    found = read('{"x": 0.5}\n' * 9000 + '{"x": 1.5, "y": "worn"}\n', kind="classifier")
    assert found.pairs == [({"x": 1.5}, "worn")]


@pytest.mark.parametrize("decimal", [None, "comma"])
def test_a_decimal_comma_in_text_leaves_stored_numbers_alone(read, decimal):
    records = [{"x": 2.125, "typed": "1,5", "y": 1.375}] * 3
    forms = (
        json.dumps(records),
        saved(pandas.DataFrame(records).to_excel, index=False),
        written(pyarrow.Table.from_pylist(records)),
    )
    for content in forms:
        assert read(content, decimal=decimal).pairs == [({"x": 2.125, "typed": 1.5}, 1.375)] * 3
