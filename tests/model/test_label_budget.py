import copy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamcl import Classifier, Regressor
from streamcl.model.label_budget import LabelBudget
from tests.support.estimators import digest

XS = np.random.default_rng(0).uniform(-1, 1, size=(1500, 2))
SMALL = {"hidden": [8], "random_features": 64, "label_budget": 0.1}


def asked(model, xs, label=lambda x: bool(x[0] > 0)):
    rows = []
    for x in xs:
        if model.observe_one(x).wants_label:
            model.learn_one(x, label(x))
            rows.append(x)
    return np.array(rows)


@settings(max_examples=30)
@given(st.floats(0.01, 1), st.lists(st.none() | st.floats(), max_size=200))
def test_no_margins_pass_the_budget(share, margins):
    budget = LabelBudget(share)
    counts = np.cumsum([budget.asks(margin) for margin in margins])
    assert (counts <= 1 + share * np.arange(1, len(margins) + 1) + 1e-9).all()


@pytest.mark.parametrize("options", [{}, {"random_features": 0}, {"rule": "sgd"}])
def test_a_classifier_spends_its_budget_near_the_boundary(options):
    rows = asked(Classifier(**{"label_budget": 0.1, "hidden": [8]} | options), XS)
    assert 135 <= len(rows) <= 151
    assert np.mean(abs(rows[50:, 0]) < 0.1) > 0.2  # Twice what chance would give.


def test_a_regressor_asks_where_it_has_not_been():
    model = Regressor(**SMALL)
    asked(model, XS[:1000], lambda x: x[0])
    mixed = XS[1000:1100] + 6 * (np.arange(100) % 20 == 0)[:, None]
    assert all([model.observe_one(x).wants_label for x in mixed][::20][:3])


def test_only_observed_samples_that_could_teach_ask():
    model = Classifier(**SMALL | {"label_budget": 1})
    assert len(asked(model, XS[:20])) == 20
    assert not model.assess_one(XS[0]).wants_label
    assert not model.observe_one({}).wants_label
    assert not Classifier().observe_one(XS[0]).wants_label
    windowed = Classifier(**SMALL | {"label_budget": 1}, window=4, hop=2)
    assert [each.wants_label for each in windowed.observe_many(XS[:6])] == [0, 0, 0, 1, 0, 1]


def test_a_restart_leaves_no_trace():
    model = Classifier(**SMALL)
    asked(model, XS[:200])
    restarted = copy.deepcopy(model)
    assert np.array_equal(asked(model, XS[200:400]), asked(restarted, XS[200:400]))
    assert digest(model) == digest(restarted)
