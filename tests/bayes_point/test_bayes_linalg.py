import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_margins._runtime import linalg
from sklearn_margins._runtime.threads import thread_pool


def definite(n):
    factor = np.random.default_rng(n).normal(size=(n, 30))
    return factor @ factor.T + np.eye(n)


@pytest.mark.slow
@pytest.mark.parametrize("n", [1, 40, 769])
def test_factor_inverse_and_solve_match_numpy(n):
    matrix, vector = definite(n), np.arange(n, dtype=float)
    lower = linalg.cholesky(matrix.copy())
    assert_allclose(lower, np.linalg.cholesky(matrix), atol=1e-10)
    assert_allclose(matrix @ linalg.cholesky_solve(lower, vector), vector, atol=1e-7)
    inverse = linalg.invert_lower(lower.copy())
    assert_allclose(linalg.multiply(inverse, lower), np.eye(n), atol=1e-10)
    assert_allclose(linalg.column_squares(inverse), np.linalg.inv(matrix).diagonal())


def test_threads_do_not_change_a_bit():
    results = []
    for n_jobs in (1, 3):
        with thread_pool(n_jobs):
            results.append(linalg.invert_lower(linalg.cholesky(definite(900))))
    assert_array_equal(*results)


@pytest.mark.slow
@pytest.mark.parametrize("n", [5, 800])
@pytest.mark.parametrize("last", [-1.0, np.nan])
def test_a_bad_pivot_raises(n, last):
    with pytest.raises(np.linalg.LinAlgError):
        linalg.cholesky(np.diag([1.0] * (n - 1) + [last]))
