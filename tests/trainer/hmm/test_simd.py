import numpy as np
from numba import njit

from dmhmm.trainer.hmm.simd import (
    MIN_EXPONENT,
    SIMD_WIDTH,
    exp_or_zero,
    load_vector,
    reduce_max,
    reduce_sum,
    store_vector,
)


@njit
def apply_intrinsics(values):
    exps, reductions = np.empty_like(values), np.empty((len(values), 2), np.float32)
    for row in range(len(values)):
        vector = load_vector(values, row * SIMD_WIDTH)
        store_vector(exps, row * SIMD_WIDTH, exp_or_zero(vector))
        reductions[row, 0], reductions[row, 1] = reduce_max(vector), reduce_sum(vector)
    return exps, reductions


def test_simd_intrinsics_match_numpy():
    values = np.random.default_rng(0).uniform(-45, 0, (5000, SIMD_WIDTH)).astype(np.float32)
    values[0, :4] = 0, -1e-20, -1e30, -np.inf
    exps, reductions = apply_intrinsics(values)
    expected = np.exp(values.astype(float)) * (values > MIN_EXPONENT)
    np.testing.assert_allclose(exps, expected, rtol=3e-6)
    np.testing.assert_array_equal(reductions[:, 0], values.max(axis=1))
    np.testing.assert_allclose(reductions[:, 1], values.sum(axis=1), rtol=1e-6)
