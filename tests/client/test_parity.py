"""Whatever the library is given, `Client` gives the same model or the same error."""

import datetime
import enum
import itertools
import math
import re
import uuid
from decimal import Decimal
from fractions import Fraction
from functools import partial
from types import MappingProxyType

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from benchmarks.harness.samples import taught
from benchmarks.harness.service import Service
from streamcl import BadInput, Client
from streamcl.client.values import as_xs

OPTIONS = {"hidden": [4], "memory": 8}
NAMES = (f"model {number}" for number in itertools.count())
Gear = enum.StrEnum("Gear", "LOW")
Level = enum.IntEnum("Level", "ONE")
Colour = enum.Enum("Colour", "RED")
NOON = datetime.datetime(2024, 5, 1, 12)

NUMBERS = [0, 2.5, -3, True, np.float32(0.1), np.int8(4), np.array(7.0), Decimal(3), Fraction(1, 4)]
GAPS = [None, math.nan, pd.NA, pd.NaT, np.ma.masked, np.datetime64("NaT")]
STRINGS = ["low", "1.5", np.str_("high"), Gear.LOW]
TIMES = [NOON, NOON.date(), pd.Timestamp(NOON, tz="UTC"), np.datetime64(NOON, "ns"), NOON - NOON]
OTHERS = [math.inf, b"raw", [1], (1,), {1}, 1j, Colour.RED, uuid.UUID(int=1), NOON.time()]


def frame(rows):
    return pd.DataFrame(rows, dtype=object)


def typed(rows):
    return frame(rows).infer_objects()


def numeric(rows):
    return frame(rows).map(lambda value: value if type(value) in (int, float) else math.nan)


TABLES = [
    list,
    iter,
    frame,
    typed,
    lambda rows: typed(rows).to_records(index=False),
    lambda rows: list(typed(rows).to_records(index=False)),
    lambda rows: [row for _, row in frame(rows).iterrows()],
    lambda rows: [MappingProxyType(row) for row in rows],
    lambda rows: [tuple(row.values()) for row in rows],
    lambda rows: frame(rows).to_numpy(),
    lambda rows: pa.Table.from_pandas(numeric(rows).rename(columns=str)),
    lambda rows: pa.table(numeric(rows).rename(columns=str, index=str).astype("category")),
    lambda rows: numeric(rows).to_numpy(np.longdouble),
    lambda rows: np.ma.masked_equal(numeric(rows).to_numpy(float), 0),
    lambda rows: list(np.ma.masked_equal(numeric(rows).to_numpy(float), 0)),
]
COLUMNS = [
    list,
    lambda ys: pd.Series(ys, dtype=object),
    lambda ys: frame({"state": ys}),
    lambda ys: frame({"state": ys}).to_numpy(),
    lambda ys: typed({"state": ys}).to_records(index=False),
]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("shared")) as service:
        yield service


def flush(learner):
    """A client raises the refusal of a sample in a later call."""
    if isinstance(learner, Client):
        learner.flush()


def assert_same(service, kind, call):
    """`call` is given a model and then a client, and both must end alike."""
    outcomes = []
    with service.client(next(NAMES)) as client:
        client.create(kind, OPTIONS)
        model = taught(kind=kind, options=OPTIONS)
        for learner, report in ((model, model.report), (client, client.status)):
            try:
                outcome = call(learner)
            except BadInput as error:
                outcome = error.code, str(error)
            outcomes.append((outcome, report()))
        client.drop()
    assert outcomes[0] == outcomes[1]
    return outcomes[0][0]


@st.composite
def batches(draw):
    """At most one value is bad, since the client finds some faults before the service can."""
    kind, count = draw(st.sampled_from(["classifier", "regressor"])), draw(st.integers(1, 4))
    values = st.sampled_from([*NUMBERS, *GAPS, *STRINGS, Level.ONE])
    labels = [*STRINGS, 3.0, np.int8(4), Decimal(3)] if kind == "classifier" else NUMBERS
    rows = [{key: draw(values) for key in ("rpm", 7, "gear")} for _ in range(count)]
    ys = [draw(st.sampled_from(labels)) for _ in range(count)]
    fault, row = draw(st.sampled_from(["", "", "x", "y"])), draw(st.integers(0, count - 1))
    if fault == "x":
        rows[row]["rpm"] = draw(st.sampled_from(TIMES + OTHERS))
    if fault == "y":
        ys[row] = draw(st.sampled_from([*TIMES, 1j, Colour.RED]))
    column = draw(st.sampled_from(COLUMNS[:2] if fault == "y" else COLUMNS))
    return kind, rows, draw(st.sampled_from(TABLES)), ys, column


@pytest.mark.filterwarnings("ignore:.*converting a masked element to nan")
@settings(max_examples=100)
@given(batches())
@example(
    ("classifier", [{"a": 1, "b": None}, {"a": 2, "b": "x"}], pa.Table.from_pylist, "ab", list)
)
@example(("classifier", [{"a": None}, {"a": NOON}], pa.Table.from_pylist, ["a", "b"], pa.array))
@example(("classifier", [{"a": 1}, {"a": 2}], list, [[0], [1]], np.array))
@example(("regressor", [{"a": 1}, {"a": 2}], list, [[0], [1]], np.array))
@example(("regressor", [{"a": 1}, {"a": 2}], list, [{"p": 1}, {"p": None}], pa.Table.from_pylist))
@example(("classifier", [{"a": Gear.LOW}, {"a": "low"}, {"a": "high"}], frame, "aba", list))
@example(("regressor", [{}, {}], frame, [1.0, 0], lambda ys: np.ma.masked_equal(ys, 0)))
def test_any_samples_give_the_same_model_or_the_same_error(shared, batch):
    kind, rows, table, ys, column = batch

    def in_a_batch(learner):
        learner.learn_many(table(rows), column(ys))
        flush(learner)
        return learner.predict_many(table(rows), detail=True)

    def alone(learner):
        learn = learner.learn if isinstance(learner, Client) else learner.learn_one
        learn(rows[-1], ys[-1])
        flush(learner)
        return learner.predict(rows[0], detail=True)

    assert_same(shared, kind, alone)
    assert_same(shared, kind, in_a_batch)


@pytest.mark.parametrize(
    "call",
    [
        lambda to: (to.learn if isinstance(to, Client) else to.learn_one)([1.0], None),
        lambda to: to.learn_many([[1.0], [2.0]], [0.5]),
        lambda to: to.learn_many(np.ones((2, 3)), [0.5] * 3),
        lambda to: to.observe_many([[1.0], [2.0]], times=[0.5]),
    ],
)
def test_no_label_and_unequal_lengths_are_refused_alike(shared, call):
    assert assert_same(shared, "regressor", call)[0] == "bad_sample"


@pytest.mark.parametrize("time", [*TIMES, np.float32(2), Decimal(2)], ids=repr)
def test_timestamps_are_read_alike(shared, time):
    def label(learner):
        learner.observe([1.0], time=2)
        source = () if isinstance(learner, Client) else (None,)
        return learner.label_span(*source, 0, time, "a")

    for call in (
        lambda learner: learner.observe([1.0], time=time),
        lambda learner: learner.observe_many([[1.0]], times=np.array([time])),
        label,
    ):
        outcome = assert_same(shared, "classifier", call)
        assert ("in seconds" in str(outcome)) == any(time is each for each in TIMES)


@pytest.mark.parametrize(
    "table", [pa.Table.from_pylist, lambda rows: typed(rows).to_records(index=False)]
)
def test_a_table_keeps_its_names_and_its_datetimes_are_refused(shared, table):
    def teach(learner, rows):
        learner.learn_many(table(rows), ["slow", "fast"] * 50)
        return [learner.predict({"rpm": rpm}).y for rpm in (900, 3400)]

    rows = [{"rpm": 900}, {"rpm": 3400}] * 50
    assert assert_same(shared, "classifier", partial(teach, rows=rows)) == ["slow", "fast"]
    code, message = assert_same(shared, "classifier", partial(teach, rows=[{"at": NOON}] * 100))
    assert code == "bad_sample"
    assert re.fullmatch("row 0: feature 'at' is .*; send a time as seconds", message)


@pytest.mark.parametrize("form", [dict, lambda x: list(x.values())])
@pytest.mark.parametrize(
    "value", [np.datetime64(NOON, "ns"), np.timedelta64(5, "ns"), np.complex64(1j), np.ones(1)]
)
def test_a_known_feature_takes_real_numbers_alone(shared, form, value):
    def teach(learner):
        learn = learner.learn if isinstance(learner, Client) else learner.learn_one
        learn(form({"0": 1.0, "1": 2.0}), "sound")
        learn(form({"0": 1.0, "1": value}), "sound")
        flush(learner)

    assert assert_same(shared, "classifier", teach)[0] == "bad_sample"


def test_an_arrow_table_from_pandas_is_sent_with_its_nulls_and_without_its_index():
    table = pa.table(pd.DataFrame({"gear": pd.Categorical(["low", None])}, index=["a", "b"]))
    assert as_xs(table) == [{"gear": "low"}, {"gear": None}]
