"""Arrays and data frames, in and out."""

import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from benchmarks.harness.streams import states, surface
from streamcl import BadInput, Classifier, Regressor
from tests.support.estimators import digest, fitted, one_by_one

RECORDS = [
    {"rpm": 1.5, "count": 3, "on": True, "gear": "low"},
    {"rpm": None, "count": None, "on": None, "gear": None},
    {"rpm": 2.5, "count": 4, "on": False, "gear": "high"},
]
LABELS = ["a", "b", "a"]
CATEGORICAL = pd.DataFrame(RECORDS, index=[7, 3, 5]).astype(
    {"gear": "category", "count": "category"}
)
FROM_PANDAS = [
    pa.table(CATEGORICAL),
    pa.table(CATEGORICAL).replace_schema_metadata(),
    pa.table(CATEGORICAL.rename_axis("serial")),
    pa.record_batch(CATEGORICAL),
    pa.concat_tables([pa.table(CATEGORICAL)[:1], pa.table(CATEGORICAL)[1:]]),
    parquet.read_table(pa.BufferReader(CATEGORICAL.to_parquet())),
    pa.table(CATEGORICAL).to_pandas(types_mapper=pd.ArrowDtype),
]


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame(RECORDS),
        pd.DataFrame(RECORDS, index=[7, 7, 0]).iloc[:, ::-1],
        pd.DataFrame(RECORDS).convert_dtypes(),
        pd.DataFrame(RECORDS).convert_dtypes(dtype_backend="pyarrow"),
        pd.DataFrame(RECORDS).astype({"gear": "category"}),
        pd.DataFrame(RECORDS).to_records(index=False),
        pa.Table.from_pylist(RECORDS),
        *FROM_PANDAS,
        [row for _, row in pd.DataFrame(RECORDS).iterrows()],
        list(pd.DataFrame(RECORDS).to_records(index=False)),
    ],
)
def test_every_kind_of_table_teaches_what_its_rows_would(table):
    assert digest(fitted(table, LABELS)) == digest(one_by_one(Classifier(), RECORDS, LABELS))


@pytest.mark.parametrize(
    "form",
    [
        np.array,
        tuple,
        lambda ys: pd.Series(ys, dtype="category"),
        lambda ys: pd.DataFrame({"state": ys}),
        lambda ys: np.array(ys)[:, None],
        pa.array,
    ],
)
def test_classes_come_in_any_container(form):
    model = Classifier()
    model.learn_many(RECORDS, form(LABELS))
    assert digest(model) == digest(fitted(RECORDS, LABELS))


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        lambda xs: xs.astype(np.int8),
        lambda xs: xs.astype(">f4"),
        lambda xs: xs.astype(object),
        lambda xs: xs.reshape(-1, 2, 4),
        lambda xs: np.repeat(xs, 2, axis=1)[:, ::2],
        lambda xs: np.broadcast_to(xs, xs.shape),  # Read-only.
        pd.DataFrame,
    ],
)
def test_an_arrays_layout_and_type_do_not_matter(form):
    xs, ys = states(60)
    model = fitted(form(xs.round()[:30] + 0.0), ys[:30])
    model.learn_many(form(xs.round()[30:] + 0.0), ys[30:])
    assert digest(model) == digest(one_by_one(Classifier(), (xs.round() + 0.0).tolist(), ys))


def test_masked_values_are_missing():
    xs, ys = np.array([[1, -200], [2, 3], [-200, 4]]), ["a", "b", "a"]
    expected = digest(fitted(np.where(xs == -200, np.nan, xs), ys))
    masked = np.ma.masked_equal(xs, -200)
    assert digest(fitted(masked, ys)) == digest(one_by_one(Classifier(), masked, ys)) == expected
    with pytest.raises(BadInput, match=r"row 1: .*holds no value"):
        Regressor().learn_many(xs, np.ma.masked_equal([1.0, -200, 2], -200))


def test_a_frame_is_answered_with_its_index():
    frame = pd.DataFrame(RECORDS, index=[*"xyz"])
    model = fitted(frame, LABELS)
    assert model.predict_many(frame).to_dict() == {
        key: model.predict_one(x) for key, x in zip("xyz", RECORDS, strict=True)
    }
    assert model.predict_proba_many(frame).loc["z"].to_dict() == model.predict_proba_one(RECORDS[2])


def test_a_frame_of_targets_with_gaps_is_answered_as_one():
    targets = pd.DataFrame({"hip": [1.0, None, 3.0], "knee": [None, 5.0, 6.0]})
    model = Regressor()
    model.learn_many(RECORDS, targets)
    assert digest(model) == digest(one_by_one(Regressor(), RECORDS, targets.to_dict("records")))
    answers = model.predict_many(pd.DataFrame(RECORDS))
    assert answers.loc[0].to_dict() == model.predict_one(RECORDS[0])


def test_an_empty_batch_does_nothing():
    model = fitted(*states(30))
    before = digest(model)
    for empty in ([], np.empty((0, 8)), pd.DataFrame()):
        model.learn_many(empty, [])
        assert len(model.predict_many(empty)) == 0
    assert digest(model) == before


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (pd.DataFrame([[1, 2], [3, 4]], columns=["a", "a"]), "two columns named 'a'"),
        (pd.DataFrame({"a": [1, -np.inf]}), "row 1: feature 'a' is infinite"),
        (np.array([[0] * 8, [0] * 7 + [np.inf]]), "row 1: feature '7' is infinite"),
        (pd.DataFrame({"t": pd.to_datetime([None, "2024-05-01"])}), "row 1: .*as seconds"),
        (np.array([[1], [2]], "datetime64[ns]"), "row 0: .*as seconds"),
        (pd.DataFrame({"a": [1, [2]]}), r"row 1: feature 'a' is \[2\]"),
        (np.zeros(2), "row 0: x is 0.0"),
        ({"a": [1, 2]}, "send a list, an array or a data frame"),
    ],
)
def test_a_bad_table_is_refused(table, cause):
    model = fitted(*states(5))
    for call in (model.predict_many, lambda xs: model.learn_many(xs, [0, 1])):
        with pytest.raises(BadInput, match=cause):
            call(table)


@pytest.mark.parametrize("stream", [states, surface])
@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
def test_python_does_not_loop_over_the_rows(stream, form):
    xs, ys = stream(5000)
    model, table, calls = fitted(xs[:1000], ys[:1000], probe_share=0), form(xs[1000:]), []
    sys.setprofile(lambda frame, event, argument: event == "call" and calls.append(frame.f_code))
    try:
        model.learn_many(table, ys[1000:])
        model.predict_many(table)
    finally:
        sys.setprofile(None)
    assert max(calls.count(code) for code in set(calls)) < len(table) / 10


def test_a_null_in_a_dictionary_column_of_labels_is_no_class():
    labels = pa.table(pd.DataFrame({"y": pd.Categorical(["a", None, "b"])}, index=[7, 3, 5]))
    for form in (labels, labels["y"], labels["y"].chunk(0)):
        with pytest.raises(BadInput, match="row 1: label None is not"):
            fitted(RECORDS, form)
