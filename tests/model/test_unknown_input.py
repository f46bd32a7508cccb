"""Input that a model cannot read gets no confident answer, and never passes in silence."""

import warnings

import numpy as np
import pandas as pd
import pytest

from benchmarks.harness.samples import taught
from streamcl import Classifier, Detector, InputWarning, Regressor
from streamcl.schema.limits import CATEGORIES_MAX
from tests.support.estimators import digest, one_by_one

UNUSABLE = [
    ({}, []),
    ({"rpm": None}, []),
    ({"speed": 900.0, "Heat": 20.0}, ["Heat", "speed"]),
    ([900.0, 20.0], ["0", "1"]),
    ({"rpm": "900.0", "heat": "20"}, ["rpm", "heat"]),
]


def engine(form=Classifier, **options):
    model = form(hidden=[8], **options)
    xs = [{"rpm": 900.0 + 2000 * (i // 8 % 2) + i, "heat": 20.0 + i % 3} for i in range(64)]
    model.learn_many(xs, [x["rpm"] > 2000 if form is Classifier else x["rpm"] for x in xs])
    return model


@pytest.mark.parametrize("form", [Classifier, Regressor])
@pytest.mark.parametrize(("x", "unknown"), UNUSABLE)
@pytest.mark.parametrize("method", ["assess_one", "observe_one"])
def test_an_input_with_no_usable_value_gets_no_answer_and_one_warning(form, x, unknown, method):
    model = engine(form)
    with pytest.warns(InputWarning, match="no value that the model can use") as caught:
        answers = [getattr(model, method)(x) for _ in range(3)]
    assert [warning.filename for warning in caught] == [__file__]
    for answer in answers:
        assert (answer.ready, answer.y, answer.novelty) == (False, None, None)
        assert answer.unknown == unknown


@pytest.mark.parametrize("x", [x for x, _ in UNUSABLE])
def test_rivers_methods_give_no_class_and_no_amount(x):
    model = engine()
    assert (model.predict_one(x), model.predict_proba_one(x)) == (None, {})
    assert model.predict_many([x, {"rpm": 2900.0}]).tolist() == [None, True]
    model = engine(Regressor)
    with pytest.warns(InputWarning):
        assert model.predict_one(x) is None
    assert np.isnan(model.predict_many([x, {"rpm": 2900.0}])).tolist() == [True, False]


def test_a_partly_known_input_is_answered_from_the_rest():
    model, x = engine(), {"rpm": 2900.0, "heat": "hot", "load": 0.5, "gap": None}
    with pytest.warns(InputWarning, match="passes over 'heat', 'load'"):
        answer = model.assess_one(x)
    assert answer.unknown == ["heat", "load"]
    assert answer.probabilities == model.predict_proba_one({"rpm": 2900.0})


@pytest.mark.parametrize("options", [{}, {"window": 4}])
def test_a_key_that_was_only_observed_is_unknown_until_it_is_taught(options):
    model, x = engine(**options), {"rpm": 2900.0, "load": 0.5}
    assert model.observe_one(x).unknown == model.assess_one(x).unknown == ["load"]
    assert not model.assess_one({"load": 0.5}).ready
    model.learn_many([x] * 8, [True] * 8)
    assert model.assess_one(x).unknown == []


def test_a_gap_in_a_window_is_answered_alike_by_every_entry_until_the_window_is_empty():
    model, gap = engine(window=4, hop=1), {"rpm": None, "heat": None}
    for is_answered in (True, True, True, False):
        one, (many,) = model.predict_one(gap), model.predict_many([gap])
        assert one == many == model.assess_one(gap).y == model.observe_one(gap).y
        assert (one is not None) == is_answered


def test_a_windowed_regressor_has_no_number_for_a_new_source():
    model, x = engine(Regressor, window=4), {"rpm": 2900.0, "heat": 20.0}
    assert model.predict_one(x, source="new") is None
    assert np.isnan(model.predict_many([x] * 4, source="new")).tolist() == [True] * 3 + [False]


def test_a_detector_has_no_score_for_the_wrong_keys():
    pump = Detector(normal=32)
    assert pump.score_one({"flow": 1.0}) == 0
    pump.observe_many([{"flow": float(i % 5)} for i in range(40)])
    assert pump.score_one({"flow": 1.0}) < 1
    assert np.isnan(pump.score_one({"Flow": 1.0}))
    answer = pump.observe_one({"Flow": 1.0})
    assert (answer.ready, answer.anomaly, answer.unknown) == (False, None, ["Flow"])


def test_an_input_with_most_of_its_keys_renamed_gets_no_answer_and_a_sparse_one_does():
    model = Classifier(hidden=[4])
    model.learn_many([{"a": i, "b": i, "c": i} for i in range(8)], [*"xy"] * 4)
    answer = model.assess_one({"a": 1, "B": 1, "C": 1})
    assert (answer.ready, answer.novelty, answer.unknown) == (False, None, ["B", "C"])
    assert model.assess_one({"a": 1, "new": 1}).ready


def test_rows_and_columns_name_the_same_keys():
    model = taught(kind="classifier", options={"hidden": [4]})
    model.learn_many([{"rpm": 1.0, "gear": "low"}] * 4, [*"abab"])
    xs = [{"rpm": "1", "gear": 2}, {"rpm": 1.0, "gear": "new"}, {"load": 1.0, "rpm": 2.0}, {}]
    expected = [(False, ["rpm", "gear"]), (True, []), (True, ["load"]), (False, [])]
    for answers in (map(model.predict, xs), *map(model.predict_many, (xs, pd.DataFrame(xs)))):
        assert [(answer.ready, answer.unknown) for answer in answers] == expected


@pytest.mark.parametrize("texts", [["1.5"], ["-2e3"], ["0,5"], [str(n) for n in range(100, 120)]])
def test_numbers_taught_as_text_draw_one_warning_that_names_the_feature(texts):
    model = Classifier(hidden=[4])
    with pytest.warns(InputWarning, match="feature 'rpm' has the text") as caught:
        one_by_one(model, [{"rpm": text, "gear": "low"} for text in texts], "a" * len(texts))
    assert len(caught) == 1


def test_a_few_whole_numbers_are_categories_without_a_word():
    with warnings.catch_warnings(action="error"):
        Classifier(hidden=[4]).learn_many([{"gear": gear} for gear in "123456R"], [0] * 7)


def test_categories_past_the_limit_count_as_missing_however_they_are_batched():
    xs = [{"lot": f"lot {i}", "rpm": float(i % 2)} for i in range(CATEGORIES_MAX + 200)]
    ys, options = np.arange(len(xs)) % 2, {"hidden": [4], "memory": 50}
    by_row, by_column = Classifier(**options), Classifier(**options)
    with pytest.warns(InputWarning, match="'lot' has reached the limit of 1,000 categories"):
        by_row.learn_many(xs[:-100], ys[:-100])
    for x, y in zip(xs[-100:], ys[-100:], strict=True):
        by_row.learn_one(x, y)
    by_column.learn_many(pd.DataFrame(xs), ys)
    assert digest(by_row) == digest(by_column)
    assert (by_row.report().samples, by_row.report().saturated) == (len(xs), ["lot"])
    assert by_row.predict_proba_one(xs[-1]) == by_row.predict_proba_one({"rpm": 1.0})
