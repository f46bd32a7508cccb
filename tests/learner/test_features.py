"""The forms of an input, and that every way of reading one agrees."""

import datetime
import math
from collections import OrderedDict
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamcl import BadInput, Classifier, Regressor
from tests.support.estimators import digest, fitted, one_by_one

VALUES = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-(2**70), 2**70),
    st.floats(allow_infinity=False).map(lambda value: math.nan if value != value else value + 0.0),
    st.sampled_from(["", "low", "high", "1.5"]),
)
SAMPLES = st.dictionaries(st.sampled_from(["a", "b", "B", "10", "9"]), VALUES)
TARGETS = st.dictionaries(st.sampled_from("pq"), st.floats(-1e308, 1e308), min_size=1)


def after(x):
    return digest(one_by_one(Classifier(memory=8), [[5.0, 6.0], x], "ab"))


@pytest.mark.parametrize(
    "x",
    [
        (1, 2),
        range(1, 3),
        np.array([1, 2]),
        np.array([[1], [2]], np.longdouble),
        {"1": 2, "0": True},
        {0: Decimal(1), 1: Fraction(2)},
        OrderedDict({"0": np.array(1.0), "1": np.int8(2)}),
        {"0": np.True_, "1": 2, "never read": None},
        pd.Series([1, 2]),
    ],
)
def test_position_0_is_the_feature_named_0(x):
    assert after(x) == after([1.0, 2.0])


@pytest.mark.parametrize("gap", [None, math.nan, pd.NA, pd.NaT, np.ma.masked_array(3, True)])
def test_every_kind_of_gap_is_an_absent_feature(gap):
    assert after({"0": 1, "1": gap, "2": gap}) == after({"0": 1}) == after([1])


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        ([1.0, math.inf], "'1' is infinite"),
        (np.array([-np.inf, 1]), "'0' is infinite"),
        ([1, 10**400], "'1' is infinite"),
        ([1, b"raw"], "'1' is b'raw', of type bytes"),
        ([1, 1j], "of type complex"),
        ({"0": [1, 2]}, "of type list"),
        ({"0": datetime.date(2024, 5, 1)}, "as seconds"),
        ({"0": np.timedelta64(5, "s")}, "as seconds"),
        ({0: 1, "0": 2}, "same name"),
        ({"\ud800": 1}, "not valid Unicode"),
        *((bad, "send a mapping") for bad in ("12", b"12", 1.0, None, {1, 2})),
    ],
)
def test_a_bad_input_is_refused(x, cause):
    model = one_by_one(Classifier(memory=8), [[5.0, 6.0]] * 3, "aaa")
    before = digest(model)
    with pytest.raises(BadInput, match=cause):
        model.learn_one(x, "a")
    assert digest(model) == before


def test_a_model_for_images_takes_nothing_else():
    model = fitted(np.zeros((2, 2, 3)), [0, 1], input_shape=(2, 3))
    for x, cause in [([0] * 5, "has 5 values"), ({"speed": 1}, "unknown"), ({"0": "a"}, "string")]:
        with pytest.raises(BadInput, match=f"{cause}.*send 6 numbers"):
            model.learn_one(x, 0)


@settings(max_examples=40)
@given(st.lists(st.tuples(SAMPLES, st.sampled_from([0, 1, "c"]), TARGETS), min_size=1, max_size=12))
def test_any_samples_read_the_same_in_every_way_and_bring_no_nan(rows):
    xs, classes, targets = (list(part) for part in zip(*rows, strict=True))
    for kind, ys in ((Classifier, classes), (Regressor, targets)):
        single, listed, framed = (kind(hidden=[4], memory=8) for _ in range(3))
        one_by_one(single, [dict(reversed(x.items())) for x in xs], ys)
        listed.learn_many(xs, ys)
        framed.learn_many(pd.DataFrame(xs, dtype=object), ys)
        assert digest(single) == digest(listed) == digest(framed)
        answer = single.assess_one(xs[0])
        if answer.ready:
            numbers = answer.probabilities if kind is Classifier else answer.y | answer.upper
            assert all(map(math.isfinite, numbers.values()))
        else:
            assert pd.isna(list(xs[0].values())).all()
