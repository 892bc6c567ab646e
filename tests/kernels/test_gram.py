import mpmath
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import pairwise_kernels

from sklearn_margins._kernels import (
    Expansion,
    Kernel,
    RowCache,
    RowWeights,
    Samples,
    resolve_gamma,
    training_gram,
)
from sklearn_margins._runtime.threads import thread_pool

NAMES = ["linear", "poly", "rbf", "sigmoid"]
CACHE = 2**26


def make_rows(form, n=300, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 7 if form == "narrow" else 90))
    if form in ("mostly zero", "csr"):
        X *= rng.random(X.shape) < 0.1
        X[:, 3] += 2
    return X


def stored(X, form):
    return sp.csr_array(X) if form == "csr" else X


def reference(kernel, A, B):
    def raw(left, right):
        options = {"gamma": kernel.gamma, "degree": kernel.degree, "coef0": kernel.coef0}
        return pairwise_kernels(left, right, kernel.name, filter_params=True, **options)

    if not kernel.normalize:
        return raw(A, B)
    return raw(A, B) / np.sqrt(np.outer(raw(A, A).diagonal(), raw(B, B).diagonal()))


@pytest.mark.slow
@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("form", ["narrow", "wide", "mostly zero", "csr"])
@pytest.mark.parametrize("name", NAMES)
def test_every_variant_equals_the_stored_matrix(name, form, normalize):
    rng = np.random.default_rng(1)
    X, kernel = make_rows(form), Kernel(name, 0.03, 5, 0.7, normalize)
    points, noise = rng.permutation(300)[:280], rng.random(280)
    gram = training_gram(kernel, stored(X, form), CACHE)
    gram = gram.restrict(points).with_constant(1.5).with_noise(noise)
    K = reference(kernel, X[points], X[points]) + 1.5 + np.diag(noise)
    rows, columns = rng.integers(280, size=70), rng.integers(280, size=270)
    weights = rng.normal(size=(70, 3)) * (rng.random((70, 3)) < 0.5)
    close = {"rtol": 1e-11, "atol": 1e-11}

    assert_allclose(gram.block(), K, **close)
    assert_allclose(gram.diagonal(), K.diagonal(), **close)
    assert_allclose(gram.block(rows, columns), K[rows][:, columns], **close)
    assert_allclose(gram.combine(rows, weights, columns), weights.T @ K[rows][:, columns], **close)
    assert_allclose(gram.combine(rows, weights[:, 0]), weights[:, 0] @ K[rows], **close)


@pytest.mark.slow
@pytest.mark.parametrize("n_queries", [1, 2, 200])
@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("form", ["narrow", "wide", "csr"])
@pytest.mark.parametrize("name", NAMES)
def test_expansion_at_new_points(name, form, normalize, n_queries):
    X, Z, kernel = (
        make_rows(form),
        make_rows(form, n_queries, 5),
        Kernel(name, 0.03, 2, 1, normalize),
    )
    weights, intercepts = np.random.default_rng(2).normal(size=(300, 2)), np.array([1.0, -2.0])
    expansion = Expansion(Samples(kernel, stored(X, form)), RowWeights.of(weights), intercepts)
    for queries in (Z, sp.csr_array(Z)):
        values = expansion.evaluate(queries, cache_bytes=1000)
        assert_allclose(values, reference(kernel, Z, X) @ weights + intercepts, atol=1e-10)


@pytest.mark.parametrize(("dtype", "error", "reach"), [("f4", 3e-7, 79), ("f8", 5e-16, 699)])
def test_exp_against_mpmath(dtype, error, reach):
    x = -np.random.default_rng(0).uniform(0, reach, 2000).astype(dtype)
    values = np.concatenate([x, np.array([0, 1e-9, -1e30], dtype)])
    Kernel("rbf", 0.5).apply_formula(values)
    with mpmath.workdps(30):
        errors = [abs(float(v) / mpmath.exp(float(t)) - 1) for v, t in zip(values, x, strict=False)]
    assert max(errors) < error
    assert_array_equal(values[-3:], [1, 1, 0])


@pytest.mark.parametrize("form", ["narrow", "wide", "csr"])
def test_rbf_keeps_its_digits_in_clusters_far_apart(form):
    X = make_rows(form)
    X[::3] += 1e7
    gram = training_gram(Kernel("rbf", 0.02), stored(X, form), CACHE)
    K = np.exp(-0.02 * cdist(X, X, "sqeuclidean"))
    assert_allclose(gram.block(), K, atol=1e-9)
    assert_allclose(gram.combine(None, np.ones(300)), K.sum(axis=0), atol=1e-7)


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("scale", [0.01, 1, 20])
@pytest.mark.parametrize("form", ["narrow", "wide", "csr"])
@pytest.mark.parametrize("name", ["rbf", "poly"])
def test_single_precision_stays_within_its_bound(name, form, scale, normalize):
    X = make_rows(form) * scale
    gram = training_gram(Kernel(name, 0.05, 3, 1.0, normalize), stored(X, form), CACHE)
    single = gram.in_float32()
    errors = np.abs(single.block() - gram.block())
    assert single.block().dtype == np.float32
    assert (errors <= np.outer(*single.rounding())).all()


@pytest.mark.parametrize("form", ["narrow", "wide"])
def test_values_do_not_depend_on_the_thread_count(form):
    gram = training_gram(Kernel("rbf", 0.02), make_rows(form, 1500), CACHE)
    results = []
    for n_jobs in (1, 3):
        with thread_pool(n_jobs):
            results.append(np.vstack([gram.block(), gram.combine(None, np.arange(1500.0))]))
    assert_array_equal(*results)


def test_row_cache_is_right_through_evictions():
    rng = np.random.default_rng(0)
    gram = training_gram(Kernel("rbf", 0.02), make_rows("wide"), CACHE)
    K, cache = gram.block(), RowCache(gram, 8 * 300 * 25)
    for size in rng.integers(1, 60, 30):
        points, weights = rng.permutation(70)[:size], rng.normal(size=size)
        assert_allclose(cache.block(points), K[points][:, points], atol=1e-14)
        assert_allclose(cache.combine(points, weights), weights @ K[points], atol=1e-13)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_gamma_scale_counts_weights_as_copies(container):
    X, counts = make_rows("csr") + 1e6 * (container is np.asarray), np.arange(300) % 3 + 1
    expected = 1 / (90 * np.repeat(X, counts, axis=0).var())
    gamma = resolve_gamma("scale", container(X), counts * 1.0, Kernel("rbf"))
    assert gamma == pytest.approx(expected, rel=2**-24)
