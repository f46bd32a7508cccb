"""The vector operations against numpy, at each length and at an unaligned place."""

import numba
import numpy as np
import pytest

from streamcl.numerics import simd
from streamcl.numerics.jit import inlined

AT, LAST_OWNER = 3, 130


@inlined
def apply_all(zero, values, owners, results):
    a, b = simd.load(zero, values[0], AT), simd.load(zero, values[1], AT)
    simd.store(zero, results[0], AT)
    simd.store(a + b, results[1], AT)
    simd.store(a - b, results[2], AT)
    simd.store(a * b, results[3], AT)
    simd.store(a / b, results[4], AT)
    simd.store(simd.sqrt(a * a), results[5], AT)
    simd.store(simd.larger(a, b), results[6], AT)
    simd.store(simd.smaller(a, b), results[7], AT)
    simd.store(simd.masked(a, owners, AT, LAST_OWNER), results[8], AT)
    simd.store(simd.fma(a, b, simd.splat(a, 0.5)), results[9], AT)
    simd.store(simd.splat(a, simd.total(a)), results[10], AT)


@numba.njit(error_model="numpy")
def apply(lanes, values, owners, results):
    if lanes == simd.WIDEST:
        apply_all(simd.widest(), values, owners, results)
    elif lanes == simd.WIDE:
        apply_all(simd.wide(), values, owners, results)
    else:
        apply_all(simd.narrow(), values, owners, results)


@pytest.mark.parametrize("lanes", [simd.NARROW, simd.WIDE, simd.WIDEST])
def test_each_operation_matches_numpy_and_stays_in_its_lanes(lanes):
    random, used = np.random.default_rng(0), slice(AT, AT + lanes)
    values = random.standard_normal((2, simd.WIDEST + 2 * AT), np.float32)
    owners = random.choice(np.uint8([0, 127, LAST_OWNER, LAST_OWNER + 1, 255]), values.shape[1])
    results = np.full((11, values.shape[1]), np.nan, np.float32)
    apply(lanes, values, owners, results)
    a, b = values[:, used]
    exact = [0 * a, a + b, a - b, a * b, a / b, np.sqrt(a * a), np.maximum(a, b), np.minimum(a, b)]
    np.testing.assert_array_equal(results[:9, used], [*exact, a * (owners[used] <= LAST_OWNER)])
    np.testing.assert_allclose(results[9:, used], [a * b + 0.5, 0 * a + a.sum()], atol=1e-5)
    assert np.isnan(np.delete(results, used, axis=1)).all()


def test_all_below_sees_every_lane():
    all_below = numba.njit(lambda values: simd.all_below(simd.load(simd.wide(), values, 0), 1.0))
    assert all_below(np.full(simd.WIDE, 0.99, np.float32))
    assert not any(map(all_below, np.eye(simd.WIDE, dtype=np.float32)))
