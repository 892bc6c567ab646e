"""The products of dense points, and the products that use each kernel value twice."""

import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel

from sklearn_margins._kernels import Kernel, RowCache, SymmetricProduct, training_gram
from sklearn_margins._kernels.dense import dense_products, sum_depth


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_features", [1, 71, 72, 73, 864, 865, 2000])
def test_every_shape_of_tile_has_the_same_values_within_their_bound(dtype, n_features):
    rng = np.random.default_rng(n_features)
    left, right = (rng.random((n, n_features)).astype(dtype) for n in (150, 140))
    whole = dense_products(left, np.arange(150), right, np.arange(140))
    exact = np.einsum("ik,jk->ij", left.astype(np.longdouble), right.astype(np.longdouble))
    assert (np.abs(whole - exact) <= sum_depth(n_features) * np.finfo(dtype).eps / 2 * exact).all()
    for n_rows, n_columns in (0, 3), (1, 1), (1, 13), (13, 1), (17, 200), (200, 129), (130, 131):
        rows, columns = rng.integers(150, size=n_rows), rng.integers(140, size=n_columns)
        tile = dense_products(left, rows, right, columns)
        np.testing.assert_array_equal(tile, whole[np.ix_(rows, columns)])


@pytest.mark.parametrize("order", ["C", "F"])
def test_mirrored_values_equal_those_that_are_computed(order):
    rng = np.random.default_rng(0)
    X = np.asarray(rng.normal(size=(900, 200)), order=order)
    gram, K = training_gram(Kernel("rbf", gamma=0.005), X, 1e8), rbf_kernel(X, gamma=0.005)
    assert gram.is_worth_mirroring
    weights, points = rng.normal(size=900), rng.permutation(900)[:400]
    np.testing.assert_allclose(SymmetricProduct(gram)(weights), K @ weights, atol=1e-11)
    cache = RowCache(gram, 1e8)
    for known in np.arange(0), np.arange(0, 900, 3), np.arange(900):
        cache.combine(known, weights[known])
        np.testing.assert_allclose(cache.block(points), K[np.ix_(points, points)], atol=1e-13)
