"""The forms of classes and of targets."""

import enum
import math

import numpy as np
import pandas as pd
import pytest

from streamcl import BadInput, Classifier, Regressor, load
from tests.support.estimators import digest, one_by_one

X = {"a": 1.0}
Mode = enum.StrEnum("Mode", "IDLE")


@pytest.mark.parametrize(
    ("given", "returned"),
    [
        *((label, label) for label in ("a", "", "3", "größe\n<b>", True, False, 0, -(2**63))),
        (2**63 - 1, 2**63 - 1),
        (3.0, 3),
        (np.float32(3), 3),
        (np.uint8(3), 3),
        (np.array(3), 3),
        (np.True_, True),
        (np.str_("a"), "a"),
        (Mode.IDLE, "idle"),
    ],
)
def test_a_class_comes_back_as_a_plain_value_of_its_type(given, returned, tmp_path):
    one_by_one(Classifier(memory=0), [X, X], [given, returned]).save(tmp_path / "model.npz")
    model = load(tmp_path / "model.npz")
    answers = model.predict_one(X), *model.predict_proba_one(X), *model.predict_many([X]).tolist()
    assert [(type(answer), answer) for answer in answers] == [(type(returned), returned)] * 3


def test_a_number_and_its_text_are_different_classes():
    model = Classifier()
    model.learn_many([[0], [9]] * 50, [1, "1"] * 50)
    assert model.predict_many([[0], [9]]).tolist() == [1, "1"]


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        (1, True, "mix booleans with integers"),
        (False, 7, "mix booleans with integers"),
        (True, 1.0, "mix booleans with integers"),
        (1, 2**63, "64 bits"),
        (1, 1e30, "64 bits"),
        (1, 2.5, "use a regressor"),
        ("a", "\ud800", "not valid Unicode"),
        *((1, bad, "not a string") for bad in (None, math.nan, math.inf, pd.NA, b"a", [1], {})),
    ],
)
def test_a_bad_class_is_refused_alone_and_in_a_batch(first, second, cause):
    model = one_by_one(Classifier(memory=0), [X], [first])
    before = digest(model)
    with pytest.raises(BadInput, match=cause):
        model.learn_one(X, second)
    with pytest.raises(BadInput, match=f"row 1: .*{cause}"):
        Classifier(memory=0).learn_many([X, X], [first, second])
    assert digest(model) == before


@pytest.mark.parametrize(
    ("given", "returned"),
    [
        *((number, 2.0) for number in (2, 2.0, np.float32(2), np.array(2.0))),
        *((many, [0.0, 1.0]) for many in ([0, 1], (0, 1), range(2), np.arange(2))),
        ([2], [2.0]),
        ([2, None], [2.0, None]),
        ({"hip": 2, "knee": math.nan}, {"hip": 2.0}),
        (pd.Series({"hip": 2, "knee": 3}), {"hip": 2.0, "knee": 3.0}),
    ],
)
def test_targets_come_back_in_their_form(given, returned):
    model = one_by_one(Regressor(memory=0), [X], [given])
    answer = model.assess_one(X)
    assert model.predict_one(X) == answer.y == returned
    assert type(answer.y) is type(answer.lower) is type(answer.upper) is type(returned)


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        (1.0, [1.0], "earlier ones were a number"),
        ([1.0], {"0": 1.0}, "earlier ones were a list"),
        ({"hip": 1}, 1.0, "earlier ones were a mapping"),
        ([1, 2], [1, 2, 3], "3 values, but earlier ones had 2"),
        ([1, 2], [None, math.nan], "holds no value"),
        ({"hip": 1}, {}, "holds no value"),
        ({"hip": 1}, {"knee": math.inf}, "'knee' is infinite"),
        (1.0, math.nan, "holds no value"),
        (1.0, -math.inf, "infinite"),
        (1.0, 10**400, "infinite"),
        (1.0, "2.5", "of type str"),
    ],
)
def test_a_bad_target_is_refused_alone_and_in_a_batch(first, second, cause):
    model = one_by_one(Regressor(memory=0), [X], [first])
    before = digest(model)
    with pytest.raises(BadInput, match=cause):
        model.learn_one(X, second)
    with pytest.raises(BadInput, match=f"row 1: .*{cause}"):
        Regressor(memory=0).learn_many([X, X], [first, second])
    assert digest(model) == before
