"""Every kernel in the table against scikit-learn, and every property that the table claims."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.gaussian_process.kernels import Matern
from sklearn.metrics.pairwise import additive_chi2_kernel, pairwise_distances

from sklearn_margins._kernels import (
    Expansion,
    Kernel,
    RowWeights,
    Samples,
    gram_between,
    kernel_names,
    resolve_gamma,
    shared_points,
    training_gram,
)
from sklearn_margins._runtime.threads import thread_pool

NAMES = [name for name in kernel_names() if Kernel(name).has_formula]
WITH_METRIC = [name for name in NAMES if Kernel(name).family.argument.metric]
WITH_FLOAT32 = [name for name in NAMES if Kernel(name).family.rounding]
FORMS = ["narrow", "wide", "mostly zero", "csr"]
CACHE = 2**26


def make_samples(name, form, n=150, seed=0):
    """Among them are a sample of zeros, and a feature that is far from zero."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 7 if form == "narrow" else 220))
    if form in ("mostly zero", "csr"):
        X *= rng.random(X.shape) < 0.1
    X[:, 3] += 2
    X[5:6] = 0
    return np.abs(X) if Kernel(name).needs_non_negative_features else X


def with_near_duplicates(X):
    """Copies that are exact, or differ by 1e-12 to 0.1 in some features, zero or not."""
    rng = np.random.default_rng(3)
    gaps = np.logspace(-12, -1, len(X))[:, None] * (rng.random(X.shape) < 3 / X.shape[1])
    return np.vstack([X, X + gaps, X[:10]])


def stored(X, form):
    return sp.csr_array(X) if form == "csr" else X


def make_kernel(name, X, normalize=False):
    return Kernel(name, resolve_gamma("scale", X, None, Kernel(name)), 5, 0.7, normalize)


@pytest.mark.slow
@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", NAMES)
def test_training_values_are_scikit_learns(reference, name, form, normalize):
    X = with_near_duplicates(make_samples(name, form))
    kernel, weights = make_kernel(name, X, normalize), np.cos(np.arange(len(X)))
    gram, K = training_gram(kernel, stored(X, form), CACHE), reference(kernel, X, X)
    rounding = 2e-14 * np.abs(K).max()
    assert_allclose(gram.block(), K, rtol=0, atol=rounding)
    assert_allclose(gram.diagonal(), K.diagonal(), rtol=0, atol=rounding)
    assert_allclose(gram.combine(None, weights), weights @ K, rtol=0, atol=20 * rounding)


@pytest.mark.slow
@pytest.mark.parametrize("n_new", [1, 2, 150])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", NAMES)
def test_values_at_new_samples_are_scikit_learns(reference, name, form, n_new):
    X = make_samples(name, form)
    Z, kernel = with_near_duplicates(X)[150 : 150 + n_new], make_kernel(name, X)
    expansion = Expansion(
        Samples(kernel, stored(X, form)), RowWeights.of(np.eye(150)), np.zeros(150)
    )
    K = reference(kernel, Z, X)
    for new in (Z, sp.csr_array(Z)):
        assert_allclose(expansion.evaluate(new, 1000), K, rtol=0, atol=2e-14 * np.abs(K).max())


@pytest.mark.parametrize(("name", "nu"), [("matern12", 0.5), ("matern32", 1.5), ("matern52", 2.5)])
def test_matern_length_scale_is_one_over_gamma(name, nu):
    X = with_near_duplicates(make_samples(name, "narrow"))
    values = training_gram(Kernel(name, 0.4), X, CACHE).block()
    assert_allclose(values, Matern(2.5, nu=nu)(X), rtol=0, atol=1e-14)


@pytest.mark.parametrize("coef0", [-1.0, 0.0, 1.0])
@pytest.mark.parametrize("degree", [1, 2, 3, 4, 7, 12])
def test_poly_sum_of_any_degree(reference, degree, coef0):
    X, kernel = make_samples("poly_sum", "narrow"), Kernel("poly_sum", 0.05, degree, coef0)
    values = training_gram(kernel, X, CACHE).block()
    assert_allclose(values, reference(kernel, X, X), rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", WITH_METRIC)
def test_distances_keep_their_digits_in_clusters_far_apart(reference, name, form):
    X = with_near_duplicates(make_samples(name, form))
    kernel = make_kernel(name, X)
    X[::5, :4] += 1e7
    values = training_gram(kernel, stored(X, form), CACHE).block()
    assert_allclose(values, reference(kernel, X, X), rtol=0, atol=2e-14)


@pytest.mark.parametrize("name", WITH_METRIC)
def test_extreme_gammas_give_the_limits(name):
    X = make_samples(name, "narrow")
    assert_array_equal(training_gram(Kernel(name, 1e307), 1e3 * X, CACHE).block(), np.eye(150))
    assert_array_equal(training_gram(Kernel(name, 0.0), X, CACHE).block(), 1)


@pytest.mark.parametrize("name", NAMES)
def test_empty_columns_take_no_memory_and_new_ones_count(reference, name):
    def spread_out(M):
        M = sp.csr_array(M)
        parts = M.data, M.indices.astype(np.int64) * 10**6, M.indptr
        return sp.csr_array(parts, shape=(M.shape[0], M.shape[1] * 10**6))

    def values(X, Z):
        assert resolve_gamma("scale", X, None, kernel) > 0
        return training_gram(kernel, X, CACHE).block(), gram_between(Samples(kernel, X), Z).block()

    X, Z = make_samples(name, "csr", 8), make_samples(name, "csr", 20, seed=1)
    kernel, wide = make_kernel(name, X), (spread_out(X), spread_out(Z))
    values(*wide)  # Compiling takes memory too.
    tracemalloc.start()
    known, new = values(*wide)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**21
    assert_allclose(known, reference(kernel, X, X), rtol=1e-12, atol=1e-14)
    assert_allclose(new, reference(kernel, X, Z), rtol=1e-12, atol=1e-14)


@pytest.mark.slow
@pytest.mark.parametrize("steepness", [0.01, 1, 8])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", WITH_FLOAT32)
def test_float32_stays_within_its_bound(name, form, steepness):
    X = with_near_duplicates(make_samples(name, form))
    X[::7] *= 3
    kernel = make_kernel(name, X)
    gram = training_gram(kernel._replace(gamma=steepness * kernel.gamma), stored(X, form), CACHE)
    twin = gram.in_float32()
    assert twin.block().dtype == np.float32
    assert (np.abs(twin.block() - gram.block()) <= np.outer(*twin.rounding())).all()


@pytest.mark.parametrize("name", WITH_METRIC)
def test_float32_allows_for_the_rounding_of_samples_far_from_the_origin(name):
    X = with_near_duplicates(make_samples(name, "narrow"))
    gram = training_gram(Kernel(name, 1.0), X + 300, CACHE)
    twin = gram.in_float32()
    assert (np.abs(twin.block() - gram.block()) <= np.outer(*twin.rounding())).all()
    assert training_gram(Kernel(name, 1.0), X + 1e6, CACHE).in_float32() is None


@pytest.mark.parametrize("name", WITH_FLOAT32)
def test_arguments_that_a_search_stores_serve_every_gamma(reference, name):
    X = make_samples(name, "wide", 300)
    kernel = make_kernel(name, X)
    points, n_bytes = shared_points(kernel, X, CACHE)
    assert n_bytes == 4 * 300**2
    other = kernel._replace(gamma=kernel.gamma / 3)
    twin = training_gram(other, X, 0, points).in_float32()
    assert (np.abs(twin.block() - reference(other, X, X)) <= np.outer(*twin.rounding())).all()


@pytest.mark.parametrize("form", ["wide", "csr"])
@pytest.mark.parametrize("name", ["matern32", "chi2"])
def test_values_are_the_same_on_any_threads_and_after_pickling(name, form):
    X = with_near_duplicates(make_samples(name, form, 400))
    gram, results = training_gram(make_kernel(name, X), stored(X, form), CACHE), []
    for n_jobs in (1, 3):
        with thread_pool(n_jobs):
            results.append(np.vstack([gram.block(), gram.combine(None, np.arange(len(X)) * 1.0)]))
        gram = pickle.loads(pickle.dumps(gram))
    assert_array_equal(*results)


@pytest.mark.parametrize("coef0", [-1.0, 0.0, 1.0])
@pytest.mark.parametrize("name", NAMES)
def test_the_properties_are_true(name, coef0):
    X, kernel = make_samples(name, "narrow")[:, :3].copy(), Kernel(name, 0.5, 3, coef0)
    K = training_gram(kernel, X, CACHE).block()
    eigenvalues = np.linalg.eigvalsh(K) / np.abs(K).max()
    rank = np.count_nonzero(np.abs(eigenvalues) > 1e-11)
    assert kernel.positive_definite == (eigenvalues[0] > -1e-11)
    assert kernel.dimension(3) == (rank if kernel.positive_definite and rank < 30 else None)
    assert kernel.is_distance_based == bool((K.diagonal() == 1).all() and K.min() >= 0)

    steeper = training_gram(kernel._replace(gamma=0.7), X, CACHE).block()
    assert kernel.uses_gamma == (not np.array_equal(K, steeper))
    lengths = np.linalg.norm(X, axis=1, keepdims=True) if kernel.is_normalized else 1.0
    features = X / np.where(lengths > 0, lengths, 1.0)
    assert kernel.is_linear == np.allclose(K, features @ features.T)
    ceilings = kernel.family.ceiling(kernel, (X * X).sum(axis=1))
    assert kernel.is_normalized or (np.outer(ceilings, ceilings) * (1 + 1e-12) >= K * K).all()
    if kernel.dimension(3):
        assert_allclose(kernel.of_products(features @ features.T), K, atol=1e-12)
        constant = K @ np.linalg.lstsq(K, np.ones(150), rcond=1e-11)[0]
        assert kernel.holds_constant == np.allclose(constant, 1)


def test_a_users_kernel_claims_nothing():
    for kernel in Kernel("precomputed"), Kernel(np.dot):
        assert kernel.is_precomputed != kernel.is_callable
        assert kernel.positive_definite is None
        assert kernel.dimension(3) is None
        assert not any([kernel.is_linear, kernel.is_distance_based, kernel.holds_constant])
        assert not any([kernel.uses_gamma, kernel.has_formula])


@pytest.mark.parametrize("invalid", ["rfb", "callable", None, ["rbf"]])
def test_tags_may_ask_about_an_invalid_kernel(invalid):
    assert not Kernel(invalid).is_precomputed
    assert not Kernel(invalid).needs_non_negative_features


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("name", ["laplacian", "chi2", "matern52"])
def test_gamma_scale_is_one_over_the_typical_distance(name, container):
    X, counts = make_samples(name, "csr"), np.arange(150) % 3 + 1
    copies = np.repeat(X, counts, axis=0)
    centre = np.full((1, X.shape[1]), copies.mean())
    if name == "laplacian":
        distance = pairwise_distances(copies, centre, metric="manhattan").mean()
    elif name == "chi2":
        distance = -additive_chi2_kernel(copies, centre).mean()
    else:
        distance = np.sqrt(X.shape[1] * copies.var())
    gamma = resolve_gamma("scale", container(X), counts * 1.0, Kernel(name))
    assert gamma == pytest.approx(1 / distance, rel=6e-8)
    assert resolve_gamma("scale", container(np.full((7, 3), 0.1)), None, Kernel(name)) == 1
