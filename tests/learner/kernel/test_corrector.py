"""The short-term correction against its equation, and what it is for."""

import numpy as np
import pytest

from benchmarks.harness.streams import regions, states, surface
from streamcl.learner.kernel import arrays, corrector
from tests.support.estimators import fitted

AGES = (2, 20, 200)


@pytest.mark.parametrize("stream", [regions, surface])
@pytest.mark.parametrize("length", [100, arrays.RECENT + 150])
def test_the_terms_are_kernel_means_of_the_latest_residuals(stream, length):
    xs, ys = stream(length + 1, rho=0.98)
    model = fitted(xs[:-1], ys[:-1], probe_share=0)
    model.predict_one(xs[-1])
    state, ages = model._model.learner._arrays, np.arange(min(length, arrays.RECENT))
    places = (length - 1 - ages) % arrays.RECENT
    inputs, errors = state.corrector.inputs[0].T[places], state.corrector.residuals[0].T[places]
    distances = np.mean((inputs - state.path.scaled) ** 2, axis=1)
    reaches = state.corrector.reach / 5 ** np.arange(3)
    exponents = distances / reaches[:, None]
    kernels = np.maximum(1 - exponents / 64, 0.8) ** 64
    np.testing.assert_allclose(kernels, np.exp(-exponents), atol=0.005)
    weights = np.array([np.exp(-ages / age) * kernel for age in AGES for kernel in kernels])
    expected = weights @ errors / (weights.sum(axis=1, keepdims=True) + corrector.PRIOR_WEIGHT)
    assert abs(expected).max() > 0.03
    np.testing.assert_allclose(state.work.answer[arrays.RESIDUAL_MEANS : -1], expected, atol=1e-4)


def test_it_follows_a_change_that_the_network_is_slow_to():
    xs, ys = states(2500)
    ys[2000:] = (ys[2000:] + 1) % 4
    corrected, plain = (fitted(xs, ys, correction=on).report() for on in (True, False))
    assert corrected.recent_accuracy > plain.recent_accuracy + 0.15


def test_it_is_silent_far_from_recent_inputs():
    xs, ys = surface(1000, rho=0.9)
    corrected, plain = (fitted(xs, ys, correction=on) for on in (True, False))
    near, far = (
        abs(corrected.predict_many(rows) - plain.predict_many(rows)).mean()
        for rows in (xs[-20:], xs[-20:] + 50)
    )
    assert far < 0.01 * near
