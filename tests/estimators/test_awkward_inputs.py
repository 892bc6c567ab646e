"""Ordinary inputs on which kernel machines hang, crash or answer wrongly, for all three."""

import copy
import os
import pickle
import signal
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer, load_iris, make_classification
from sklearn.ensemble import BaggingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.metrics.pairwise import rbf_kernel
from threadpoolctl import threadpool_info

from sklearn_margins import BayesPointClassifier, KernelPerceptronClassifier, MaxMarginSVC
from sklearn_margins._runtime import memory

X, y = make_classification(150, 5, n_informative=3, flip_y=0.05, random_state=3)
EASY = {
    MaxMarginSVC: {"tol": 1e-8},
    KernelPerceptronClassifier: {"noise": 0.5},
    BayesPointClassifier: {"noise": 0.5},
}


@pytest.fixture(params=EASY, ids=lambda kind: kind.__name__)
def make(request):
    defaults = {"gamma": 0.2, "random_state": 0} | EASY[request.param]
    return lambda **options: request.param(**defaults | options)


def values(model, rows, labels=y, weights=None):
    return model.fit(rows, labels, weights).decision_function(rows)


def test_timestamps(make):
    assert_allclose(values(make(), X + 1.7e9), values(make(), X), atol=1e-4)
    assert_allclose(values(make(), sp.csr_array(X + 1.7e9)), values(make(), X), atol=1e-4)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_a_linear_svm_far_from_the_origin(container):
    model = MaxMarginSVC(kernel="linear", tol=1e-8)
    assert_allclose(values(model, container(X + 1.7e9)), values(model, X), atol=1e-4)


def test_ill_conditioned_svms_converge():
    rows, labels = load_breast_cancer(return_X_y=True)
    assert (
        MaxMarginSVC(kernel="linear", C=1e4).fit(rows * 10, labels).score(rows * 10, labels) > 0.985
    )
    rows, labels = load_iris(return_X_y=True)
    assert (
        MaxMarginSVC(kernel="poly", degree=7, gamma=4000).fit(rows, labels).score(rows, labels)
        > 0.97
    )
    huge, large = (MaxMarginSVC(kernel="linear", C=C) for C in (1e10, 1e4))
    assert_allclose(values(huge, X), values(large, X), atol=0.02)


def test_zero_weights_remove_rows(make):
    keep, K = np.arange(150) % 3 > 0, rbf_kernel(X, gamma=0.2)
    expected = make().fit(X[keep], y[keep]).decision_function(X)
    model = make()
    assert_allclose(values(model, X, y, keep), expected, atol=1e-6)
    assert keep[model.support_].all()
    assert_array_equal(model.support_vectors_, X[model.support_])
    assert_allclose(values(make(kernel="precomputed"), K, y, keep), expected, atol=1e-6)


def test_a_class_without_weight_is_never_predicted(make):
    rows, labels = load_iris(return_X_y=True)
    model = make().fit(rows, labels, labels > 0)
    assert model.decision_function(rows).shape == (150, 3)
    assert model.predict(rows).min() == 1
    assert model.score(rows[50:], labels[50:]) > 0.9


def test_untidy_sparse_matrices_and_mixed_containers(make):
    whole, expected = sp.csr_matrix(X), values(make(), X)
    parts = np.repeat(whole.data / 2, 2), np.repeat(whole.indices, 2), whole.indptr * 2
    halves, wide = sp.csr_matrix(parts, X.shape), sp.csr_array(X)
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    for rows in (halves, wide, whole.tocsc()):
        assert_allclose(values(make(), rows), expected, atol=1e-6)
        assert_allclose(make().fit(X, y).decision_function(rows), expected, atol=1e-9)
    assert halves.nnz == 2 * whole.nnz


def test_the_callers_arrays_are_neither_changed_nor_kept(make):
    rows, table = X.copy(), np.random.default_rng(0).uniform(0.5, 2, (150, 3))
    for kernel in ("rbf", rbf_kernel):
        rows[:], weights = X, table.copy()
        model = make(kernel=kernel).fit(rows, y, weights[:, 1])
        assert_array_equal(rows, X)
        assert_array_equal(weights, table)
        before, rows[:] = copy.deepcopy(model), 0
        assert_array_equal(
            pickle.loads(pickle.dumps(model)).decision_function(X), before.decision_function(X)
        )


def test_bagging_a_callable_kernel(make):
    assert BaggingClassifier(make(kernel=rbf_kernel), 3, random_state=0).fit(X, y).score(X, y) > 0.8


def spoilt(array, value):
    array = np.array(array, dtype=float)
    array.flat[7] = value
    return array


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({}, (spoilt(X, np.nan), y), "NaN"),
        ({}, (spoilt(X, np.inf), y), "infinity"),
        ({}, (X, y, spoilt(y + 1, np.nan)), "finite and at least 0"),
        ({}, (X, y, spoilt(y + 1, np.inf)), "finite and at least 0"),
        ({}, (X, y, spoilt(y + 1, -1)), "finite and at least 0"),
        ({"class_weight": {0: -1}}, (X, y), "class_weight holds"),
        ({}, (X, y * 0), "at least two classes"),
        ({}, (X, y, y), "at least two classes"),
        ({}, (X * 1e200, y), "overflows.*Scale"),
        ({"gamma": "scale"}, (X * 1e200, y), "overflows.*Scale"),
        ({"kernel": "poly", "degree": 400, "gamma": 9}, (X, y), "overflows.*lower gamma or degree"),
        ({"kernel": "precomputed"}, (X, y), "square"),
        ({"kernel": "precomputed"}, (rbf_kernel(X, X[::-1]), y), "not symmetric"),
        ({"kernel": "precomputed", "normalize_kernel": True}, (rbf_kernel(X), y), "new point"),
        ({"kernel": lambda A, B: spoilt(A @ B.T, np.nan)}, (X, y), "NaN or infinity"),
        ({"kernel": lambda A, B: A @ B.T + A[:, :1]}, (X, y), "not symmetric"),
        ({"kernel": lambda A, B: A}, (X, y), "must return a matrix"),
        ({"cache_size": 0}, (X, y), "'cache_size' parameter"),
    ],
)
def test_bad_input_is_named_and_leaves_the_model_as_it_was(make, options, arguments, message):
    fresh, fitted = make(**options), make()
    before = values(fitted, X[:, :4])
    for model in (fresh, fitted.set_params(**options)):
        with pytest.raises(ValueError, match=message):
            model.fit(*arguments)
    with pytest.raises(NotFittedError):
        fresh.predict(X)
    assert_array_equal(fitted.set_params(cache_size=200).decision_function(X[:, :4]), before)


def test_overflow_at_new_points(make):
    with pytest.raises(ValueError, match="overflows"):
        make(kernel="poly", coef0=1, degree=2, normalize_kernel=True).fit(X, y).predict(X * 1e100)


def test_a_job_too_large_for_memory(make, monkeypatch):
    monkeypatch.setattr(memory, "available_memory", lambda: 2**27)
    with pytest.raises(MemoryError, match=r"needs .* GB.*merge rare classes"):
        make().fit(np.arange(6000.0)[:, None], np.arange(6000) % 2000)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [MaxMarginSVC, KernelPerceptronClassifier])
def test_wide_sparse_data_stay_sparse_and_within_the_cache(kind):
    rng = np.random.default_rng(0)
    labels, lines = np.arange(3000) % 2, np.repeat(np.arange(3000), 40)
    words = rng.integers(100_000, size=len(lines)) * 2 + labels[lines]
    rows = sp.csr_array((np.ones(len(lines)), (lines, words)), shape=(3000, 200_000))
    model = kind(gamma=0.02, cache_size=8, n_jobs=2, **EASY[kind])
    model.fit(rows[:900], labels[:900]).predict(rows)  # compiling takes memory too
    tracemalloc.start()
    model.fit(rows, labels).predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40 * 2**20  # the kernel matrix would take 69 MB, and dense rows 4.5 GB


@pytest.mark.slow
def test_eight_fits_at_once(make):
    def fit(seed):
        rows, labels = make_classification(450, 70, n_informative=5, n_classes=3, random_state=seed)
        return values(make(gamma=0.01, n_jobs=1 + seed % 3), rows, labels)

    before = [library["num_threads"] for library in threadpool_info()]
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(fit, range(8)))
    assert [library["num_threads"] for library in threadpool_info()] == before
    assert_array_equal(together, [fit(seed) for seed in range(8)])


@pytest.mark.slow
def test_results_do_not_depend_on_the_thread_count(make):
    rows, labels = make_classification(1200, 70, n_informative=5, n_classes=3, random_state=0)
    assert_array_equal(*(values(make(gamma=0.01, n_jobs=n), rows, labels) for n in (1, 4)))


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
def test_ctrl_c_ends_a_long_fit_and_its_threads():
    program = """
import threading, numpy as np
from sklearn_margins import MaxMarginSVC
X = np.random.default_rng(0).normal(size=(400_000, 20))
model = MaxMarginSVC(C=100, n_jobs=2)
try:
    threading.Timer(3, print, ["running"], {"flush": True}).start()
    model.fit(X, np.arange(len(X)) % 3)
except KeyboardInterrupt:
    print(hasattr(model, "classes_"), threading.active_count())
"""
    with subprocess.Popen(
        [sys.executable, "-c", program], stdout=subprocess.PIPE, text=True
    ) as child:
        try:
            child.stdout.readline()
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=120)[0].split() == ["False", "1"]
        finally:
            child.kill()
