"""Memory follows the job."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import sklearn_margins as sm

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def peak_megabytes(call):
    call()  # compiling takes memory too
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


def blobs(n_classes, each):
    random, y = np.random.default_rng(0), np.repeat(np.arange(n_classes), each)
    return 9 * random.normal(size=(n_classes, 10))[y] + random.normal(size=(len(y), 10)), y


def hashed(X, n_columns):
    """The same rows, with their columns scattered among many empty ones."""
    X = sp.csr_array(X)
    places = np.linspace(0, n_columns - 1, X.shape[1]).astype(np.int64)
    return sp.csr_array((X.data, places[X.indices], X.indptr), (X.shape[0], n_columns))


WIDE_MODELS = [
    # Some new samples lie exactly on a pair's boundary, where rounding would decide a vote.
    sm.MaxMarginSVC(kernel="linear", tol=1e-8, decision_function_shape="ovo"),
    sm.MaxMarginSVC(kernel="linear", tol=1e-8, normalize_kernel=True),
    sm.MaxMarginSVC(gamma=0.05, tol=1e-8),
    sm.MaxMarginSVC(kernel="poly", gamma=0.05, coef0=1, tol=1e-8, normalize_kernel=True),
    sm.MaxMarginSVCCV(Cs=[1], gammas=[0.05], cv=2, tol=1e-8),
    sm.KernelPerceptronClassifier(kernel="linear", noise=1, random_state=0),
    sm.KernelPerceptronClassifier(gamma=0.05, prediction="voted", random_state=0),
    sm.BayesPointClassifier(kernel="linear", noise=1),
    sm.BayesPointClassifier(gamma=0.05, noise=0.1),
]


@pytest.mark.slow
@pytest.mark.parametrize("model", WIDE_MODELS, ids=lambda model: " ".join(repr(model).split()))
def test_empty_columns_cost_nothing_and_change_nothing(model):
    random, y = np.random.default_rng(0), np.arange(180) % 3
    X = random.normal(size=(180, 40)) * (random.random((180, 40)) < 0.2)
    X[:, 0] = 5 + y
    X[:120, 30:] = 0  # only the new rows use these
    expected = model.fit(X[:120], y[:120]).decision_function(X[120:])
    wide = hashed(X, 2**31 - 1)

    def values():
        return model.fit(wide[:120], y[:120]).decision_function(wide[120:])

    assert peak_megabytes(values) < 5
    assert_allclose(values(), expected, atol=1e-6)
    assert not sm.certify(model, wide[:120], y[:120], bounds=sm.bound_test_set).rigorous
    if model.kernel == "linear":
        assert model.coef_.shape[1] == 2**31 - 1


def test_dense_rows_meet_a_wide_sparse_model():
    X, y = blobs(2, 20)
    wide = hashed(X, 5000)
    for kernel in "rbf", "linear":
        model = sm.MaxMarginSVC(kernel=kernel).fit(wide, y)
        assert_allclose(model.decision_function(wide.toarray()), model.decision_function(wide))


def test_a_notebook_does_not_make_tables_of_rows_by_pairs():
    model = sm.MaxMarginSVC().fit(*blobs(40, 30))
    assert peak_megabytes(model._repr_html_) < model.margins_.nbytes / 2**20 / 2
    assert "margins_" in dir(sm.MaxMarginSVC().fit(*blobs(2, 30)))


@pytest.mark.slow
def test_a_search_holds_a_batch_of_candidates_at_a_time():
    X, y = blobs(6, 200)

    def search(n_values, cache_size):
        options = {"gammas": 1, "cv": 2, "refit": False, "n_jobs": 1, "cache_size": cache_size}
        return sm.MaxMarginSVCCV(Cs=np.linspace(1, 2, n_values), **options).fit(X, y).cv_results_

    assert peak_megabytes(lambda: search(24, 1)) < 1.5 * peak_megabytes(lambda: search(2, 1))
    for cache_size in 0.01, 1:
        assert_allclose(*(search(3, size)["mean_test_score"] for size in (cache_size, 100)))


@pytest.mark.parametrize("order", ["cyclic", "worst_first"])
def test_a_long_history_of_mistakes_is_stored_small_and_whole(order):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(500, 10)), random.integers(2, size=500)
    model = sm.KernelPerceptronClassifier(kernel="linear", noise=0, order=order, prediction="voted")
    stored = pickle.dumps(model.set_params(random_state=0).fit(X, y))
    assert model.n_mistakes_ >= 100_000
    assert len(stored) < 2 * X.nbytes + 3 * model.n_mistakes_
    again = pickle.loads(stored)
    assert_array_equal(again.mistake_steps_, model.mistake_steps_)
    assert_array_equal(again.mistake_rows_, model.mistake_rows_)
    assert_array_equal(again.decision_function(X[:50]), model.decision_function(X[:50]))


def test_keeping_the_largest_weights_does_not_pay_for_empty_features():
    X, y = blobs(2, 50)
    narrow, wide = (sm.MaxMarginSVC(kernel="linear").fit(each, y) for each in (X, hashed(X, 2**24)))
    share = 8 / 2**24
    assert peak_megabytes(lambda: sm.sparsify(wide, hashed(X, 2**24), y, weight_share=share)) < 20
    kept = sm.sparsify(wide, hashed(X, 2**24), y, weight_share=share).coef_
    expected = sm.sparsify(narrow, X, y, weight_share=0.8).coef_
    assert_allclose(kept.data, expected[expected != 0], rtol=1e-6)
