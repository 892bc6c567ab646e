"""MaxMarginSVC at the ends of its ranges: weights, kernel values, widths and sequences."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris, make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC, NuSVC

from sklearn_margins import MaxMarginSVC, svm

X, y = make_classification(120, 5, flip_y=0.05, random_state=0)


def test_weights_that_sum_to_one_do_not_flatten_probabilities():
    plain = MaxMarginSVC(probability=True, random_state=0).fit(X, y)
    scaled = MaxMarginSVC(C=128, probability=True, random_state=0).fit(X, y, np.full(120, 1 / 128))
    assert_allclose(scaled.predict_proba(X), plain.predict_proba(X), atol=1e-3)


@pytest.mark.parametrize("weight", [1e-300, 1e200])
def test_a_budget_scales_with_the_weights(weight):
    plain = MaxMarginSVC(slack_budget=20).fit(X, y)
    scaled = MaxMarginSVC(slack_budget=20 * weight).fit(X, y, np.full(120, weight))
    assert scaled.C_ * weight == pytest.approx(plain.C_, rel=0.01)


@pytest.mark.parametrize("options", [{"C": np.inf}, {"slack_budget": 1}])
def test_an_error_names_the_classes_that_caused_it(options):
    iris = load_iris()
    with pytest.raises(ValueError, match="class versicolor against virginica"):
        MaxMarginSVC(kernel="linear", **options).fit(iris.data, iris.target_names[iris.target])


def test_wide_sparse_rows_get_no_dense_w_for_each_pair():
    rng, width = np.random.default_rng(0), 2**18
    parts = np.ones(600), rng.choice(width, 600, replace=False), np.arange(61) * 10
    rows, labels = sp.csr_matrix(parts, shape=(60, width)), np.arange(60) % 12
    model = MaxMarginSVC(kernel="linear", n_jobs=1).fit(rows, labels)  # compiles
    tracemalloc.start()
    model.fit(rows, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * width * 16  # there are 66 pairs
    assert abs(model.coef_ - SVC(kernel="linear").fit(rows, labels).coef_).max() < 1e-3


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_wide_rows_and_no_support_vector():
    rows = np.tile(X, 20)
    with pytest.warns(ConvergenceWarning):
        model = MaxMarginSVC(max_iter=0).fit(rows, y)
    assert_array_equal(model.decision_function(rows), model.intercept_[0])


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_kernel_that_is_all_zero_separates_nothing():
    with pytest.raises(ValueError, match="not separable"):
        MaxMarginSVC(kernel="linear", C=np.inf).fit(0 * X, y)


def test_overflow_is_refused():
    with pytest.raises(ValueError, match="overflows"):
        MaxMarginSVC(gamma=1e308).fit(X, y)
    with pytest.raises(ValueError, match="overflows"):
        MaxMarginSVC(kernel="precomputed").fit(1e200 * rbf_kernel(X), y)


def shared_items(left, right):
    return np.array([[len(set(a) & set(b)) for b in right] for a in left])


@pytest.mark.parametrize("rows", [[[1, 2], [3, 4]], [[], []], [[1, 10**400], [3, 4]]])
def test_sequences_for_a_callable_may_happen_to_be_equally_long(rows):
    new = [[3], [1]]
    ours, theirs = (kind(kernel=shared_items).fit(rows, [0, 1]) for kind in (MaxMarginSVC, SVC))
    assert_allclose(ours.decision_function(new), theirs.decision_function(new), atol=1e-6)


def test_a_fit_ends_when_rounding_sends_it_round_in_a_circle():
    X = np.random.default_rng(0).normal(size=(150, 4))
    y = (X[:, 0] > 0) + 1 * (X[:, 1] > 0.5)
    with pytest.warns(ConvergenceWarning, match="float64"):
        MaxMarginSVC(kernel="poly", max_iter=100_000).fit(X + 1.7e9, y)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("tol", [3e-12, 1e-12, 3e-13, 1e-3])
@pytest.mark.parametrize("seed", range(6))
def test_a_linear_model_predicts_with_the_function_that_its_margins_describe(seed, tol):
    """At the finest tols, one method solves a problem and the other fails to improve on it."""
    y = np.arange(1000) % 2
    X = np.random.default_rng(seed).normal(scale=0.1, size=(1000, 30))
    X[:, 0] += 2 * y + 1
    model = MaxMarginSVC(kernel="linear", C=np.inf, tol=tol, max_iter=100 * (seed + 1)).fit(X, y)
    scores = (2 * y - 1) * model.decision_function(X)
    assert_allclose(model.unnormalized_margins_ * model.weight_norm_, scores, atol=1e-8)


@pytest.mark.parametrize("cache_size", [1, 200])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("offset", [10, 1e4])
def test_moving_the_origin_moves_a_linear_nu_svc_with_it(offset, container, cache_size):
    X = np.random.default_rng(0).normal(scale=1e-3, size=(1000, 3))
    y = np.digitize(X[:, 0], [0, 1.3e-3])
    params = {"kernel": "linear", "nu": 0.03, "decision_function_shape": "ovo"}
    expected = NuSVC(tol=1e-7, **params).fit(1e3 * X, y).decision_function(1e3 * X)
    model = svm.NuSVC(cache_size=cache_size, **params)
    moved = container(X + offset)
    assert_allclose(model.fit(moved, y).decision_function(moved), expected, rtol=0.02, atol=0.02)
