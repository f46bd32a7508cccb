"""The running statistics and the first layer's inputs, against numpy."""

import numpy as np
import pytest

from streamcl.learner.kernel import scaling
from tests.support.estimators import fitted


def learner_on(xs, **options):
    return fitted(xs, np.arange(len(xs)) % 2, probe_share=0, memory=0, **options)._model.learner


def uniform(rows):
    """After the first two, no row is far enough from the mean to be clipped."""
    values = np.random.default_rng(0).uniform(-1, 1, (rows, 3))
    values[:2] = [[-1], [1]]
    return values


def test_the_statistics_are_numpys_at_any_scale_and_with_gaps():
    xs = uniform(700) * [1e-20, 1, 1e20] + [0, 1e9, 0]
    xs[5::3, 2] = np.nan
    inputs = learner_on(xs)._arrays.inputs
    np.testing.assert_allclose(inputs.mean[0], np.nanmean(xs, axis=0), rtol=1e-9)
    np.testing.assert_allclose(inputs.inverse[0], 1 / np.nanstd(xs, axis=0), rtol=1e-5)


def test_an_outlier_counts_as_if_clipped_and_an_absurd_one_not_at_all():
    xs = uniform(300)
    inputs = learner_on(np.vstack([xs, [1000, 1e30, 0]]))._arrays.inputs
    clipped = np.append(xs[:, 0], xs[:, 0].mean() + scaling.CLIP * xs[:, 0].std())
    assert inputs.mean[0, :2] == pytest.approx([clipped.mean(), xs[:, 1].mean()])
    assert inputs.variance[0, :2] == pytest.approx([clipped.var(), xs[:, 1].var()])


def test_a_sentinel_that_keeps_coming_does_not_inflate_the_spread():
    xs = uniform(3000)
    xs[300::20, 0] = -9999
    assert learner_on(xs)._arrays.inputs.variance[0, 0] == pytest.approx(1 / 3, rel=0.2)


def test_a_level_that_jumps_for_good_is_followed():
    xs = uniform(2000)
    xs[1000:, 0] += 1e8
    inputs = learner_on(xs)._arrays.inputs
    assert abs(1e8 - inputs.mean[0, 0]) * inputs.inverse[0, 0] < 2


def test_a_number_drives_its_own_row_and_the_knots_on_either_side():
    xs, knots = uniform(300)[:, :1], 6
    learner = learner_on(xs, knots=knots)
    values = np.array([-1e30, -0.7, 0.1, 0.9, 40])
    inputs = learner.encode(0, values[:, None].copy())
    z = (values - xs.mean()) / xs.std()
    squashed = z / (1 + abs(z) / scaling.SOFT_LIMIT)
    places = np.linspace(-scaling.KNOT_SPAN, scaling.KNOT_SPAN, knots)
    hats = [np.interp(squashed, places, heights) for heights in np.eye(knots)]
    np.testing.assert_allclose(inputs, np.column_stack([squashed, *hats]), atol=1e-6)


def test_a_gap_or_a_constant_is_zero():
    xs = uniform(50)
    xs[:, 1] = 0.1
    learner = learner_on(xs, knots=0)
    assert not learner.encode(0, np.array([[np.nan, 0.1, np.nan]])).any()
