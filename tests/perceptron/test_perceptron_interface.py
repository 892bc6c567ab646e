"""scikit-learn's conventions, bad and awkward input, threads and interruption."""

import _thread
import pickle
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_iris, make_classification
from sklearn.ensemble import BaggingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import threadpool_info

from sklearn_margins import KernelPerceptronClassifier as Model

X, y = make_classification(200, 5, n_informative=3, flip_y=0.05, random_state=0)
may_not_converge = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

NOT_COPIES = (
    "A weight scales the step. Copies of a sample are separate visits, of which only those that "
    "are mistakes update, and the result depends on the order of the visits."
)
EXPECTED_FAILURES = {
    f"check_sample_weight_equivalence_on_{form}_data": NOT_COPIES for form in ("dense", "sparse")
}


def noisy(**parameters):
    return Model(**{"noise": 1.0, "gamma": 0.2, "random_state": 0} | parameters)


@pytest.mark.slow
@may_not_converge
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"kernel": "linear", "noise": 0, "prediction": "averaged"},
        {"prediction": "voted", "max_iter": 5},
        {"order": "worst_first", "noise": 1.0, "target_margin": 0.02},
    ],
    ids=str,
)
def test_check_estimator(parameters):
    check_estimator(Model(**parameters), expected_failed_checks=EXPECTED_FAILURES, on_skip=None)


@pytest.mark.parametrize(
    ("parameters", "remedy"),
    [
        ({"kernel": "linear", "noise": 0}, "noise='auto'"),
        ({"kernel": "linear", "noise": 0, "order": "worst_first"}, "noise='auto'"),
        ({"noise": 1e-6}, "fewer epochs with noise=2,"),
        ({"target_margin": 0.9}, "lower it"),
        ({"max_support": 3}, "max_support=3"),
    ],
)
def test_the_limit_ends_a_fit_with_a_remedy(parameters, remedy):
    with pytest.warns(ConvergenceWarning, match=remedy):
        model = Model(max_iter=7, **parameters).fit(X, y)
    assert (model.n_iter_, model.converged_) == (7, False)


def test_auto_limits_both_epochs_and_mistakes():
    with pytest.warns(ConvergenceWarning):
        model = Model(noise=0).fit(np.vstack([X[:9], X[:1]]), np.r_[y[:9], 1 - y[0]])
    assert model.n_iter_ == 1000
    rng = np.random.default_rng(0)
    model = Model(kernel="linear", noise=0)
    with pytest.warns(ConvergenceWarning, match="auto"):
        model.fit(rng.normal(size=(50_000, 3)), rng.random(50_000) < 0.5)
    assert 100_000 <= model.n_mistakes_ < 150_000


def test_noise_separates_a_row_with_both_labels():
    assert noisy().fit(np.vstack([X, X[:1]]), np.r_[y, 1 - y[0]]).converged_


def nan_kernel(A, B):
    return np.full((len(A), len(B)), np.nan)


@pytest.mark.parametrize(
    ("parameters", "arguments", "cause"),
    [
        ({}, (np.where(X > 2, np.nan, X), y), "NaN"),
        ({}, (X, y, np.where(y, -1, 1)), "negative"),
        ({}, (X, y * 0), "class"),
        ({"kernel": nan_kernel}, (X, y), "NaN"),
        ({"kernel": "poly", "gamma": 1}, (X * 1e80, y), "overflow"),
        ({"learning_rate": 1e308}, (X, y), "Lower learning_rate"),
        ({"kernel": "precomputed"}, (X, y), "square"),
        ({"kernel": "precomputed"}, (rbf_kernel(X, X[::-1]), y), "symmetric"),
        ({"kernel": "sigmoid", "target_margin": 0.1}, (X, y), "no margin"),
        ({"kernel": "sigmoid", "coef0": -5, "fit_intercept": False}, (X, y), "normalize_updates"),
        ({"max_support": 5, "prediction": "voted"}, (X, y), "max_support"),
        ({"max_iter": 0}, (X, y), "max_iter"),
        ({"target_margin": 1}, (X, y), "target_margin"),
    ],
)
def test_bad_input_is_refused_and_leaves_no_model(parameters, arguments, cause):
    model = Model(**parameters)
    with pytest.raises(ValueError, match=cause):
        model.fit(*arguments)
    assert vars(model).keys() == vars(Model()).keys()


def test_a_bad_batch_is_refused_and_leaves_the_stream_as_it_was():
    with pytest.raises(ValueError, match="classes must be passed"):
        Model().partial_fit(X, y)
    with pytest.raises(ValueError, match="balanced"):
        Model(class_weight="balanced").partial_fit(X, y, classes=[0, 1])
    assert not hasattr(Model(kernel="precomputed"), "partial_fit")
    assert not hasattr(Model(order="worst_first"), "partial_fit")
    model = noisy().partial_fit(X, y, classes=[0, 1])
    before = model.decision_function(X)
    with pytest.raises(ValueError, match="not among"):
        model.partial_fit(X, y + 1)
    with pytest.raises(ValueError, match="not the same"):
        model.partial_fit(X, y, classes=[0, 1, 2])
    with pytest.raises(ValueError, match="another prediction"):
        model.set_params(prediction="voted").partial_fit(X, y)
    assert_array_equal(model.decision_function(X), before)


def test_timestamps_do_not_disturb_the_rbf_kernel():
    assert_array_equal(noisy().fit(X + 1.7e9, y).mistake_rows_, noisy().fit(X, y).mistake_rows_)


@pytest.mark.parametrize("learning_rate", [1e-200, 1e200])
def test_the_learning_rate_changes_no_margin(learning_rate):
    model = noisy(learning_rate=learning_rate).fit(X, y)
    assert_allclose(model.margins_, noisy().fit(X, y).margins_)
    assert_allclose(
        model._mistakes.novikoff_margins(), noisy().fit(X, y)._mistakes.novikoff_margins()
    )


@pytest.mark.parametrize("prediction", ["last", "voted"])
def test_rows_without_weight_are_absent(prediction):
    K, keep = rbf_kernel(X), np.arange(200) % 3 > 0
    weighted = noisy(kernel="precomputed", prediction=prediction).fit(K, y, keep * 1.0)
    cut = noisy(kernel="precomputed", prediction=prediction).fit(K[keep][:, keep], y[keep])
    assert_allclose(weighted.decision_function(K), cut.decision_function(K[:, keep]))
    assert_array_equal(weighted.mistake_rows_, np.flatnonzero(keep)[cut.mistake_rows_])


@pytest.mark.parametrize("order", ["cyclic", "worst_first"])
@pytest.mark.parametrize("prediction", ["last", "averaged", "voted"])
def test_a_class_without_weight_is_never_predicted(prediction, order):
    flowers, kinds = load_iris(return_X_y=True)
    model = noisy(prediction=prediction, order=order).fit(flowers, kinds, (kinds > 0) * 1.0)
    assert model.score(flowers[50:], kinds[50:]) > 0.85
    assert model.predict(flowers).min() == 1
    assert model.n_mistakes_[0] == 0


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_sparse_rows_with_repeated_entries_and_wide_indices(kernel):
    whole = sp.csr_array(X)
    indices, starts = np.repeat(whole.indices, 2).astype(np.int64), whole.indptr.astype(np.int64)
    halves = sp.csr_array((np.repeat(whole.data / 2, 2), indices, 2 * starts), X.shape)
    expected = noisy(kernel=kernel).fit(X, y).decision_function(X)
    assert_allclose(noisy(kernel=kernel).fit(halves, y).decision_function(halves), expected)
    assert halves.nnz == 2 * whole.nnz


def test_a_callable_kernel_survives_bagging_pickling_and_reuse_of_x():
    assert BaggingClassifier(noisy(kernel=rbf_kernel), random_state=0).fit(X, y).score(X, y) > 0.85
    buffer = X.copy()
    model = noisy(kernel=rbf_kernel, prediction="voted").fit(buffer, y)
    before = model.decision_function(X)
    buffer[:] = 0
    assert_array_equal(pickle.loads(pickle.dumps(model)).decision_function(X), before)


def test_strings_as_rows():
    def shared_letters(A, B):
        return [[len(set(a) & set(b)) for b in B] for a in A]

    model = Model(kernel=shared_letters, shuffle=False).fit(["abc", "xyz", "bad"], [0, 1, 0])
    assert_array_equal(model.partial_fit(["zoo"], [1]).predict(["cab", "oz"]), [0, 1])


@pytest.mark.slow
@may_not_converge
def test_eight_fits_at_once_are_eight_fits_in_turn():
    rows, labels = make_classification(2500, 30, n_informative=9, n_classes=3, random_state=0)

    def fit(seed, n_jobs=3):
        model = noisy(gamma=0.02, cache_size=5, max_iter=2, random_state=seed, n_jobs=n_jobs)
        return model.fit(rows, labels).margins_

    before = [library["num_threads"] for library in threadpool_info()]
    with ThreadPoolExecutor(8) as pool:
        assert_array_equal(list(pool.map(fit, range(8))), [fit(seed, 1) for seed in range(8)])
    assert [library["num_threads"] for library in threadpool_info()] == before


@pytest.mark.parametrize(
    "parameters", [{}, {"kernel": "linear"}, {"order": "worst_first"}], ids=str
)
def test_ctrl_c_stops_an_endless_fit(parameters):
    rows, labels = np.vstack([X, X]), np.r_[y, 1 - y]
    noisy(**parameters).fit(X, y)  # compile first
    model, timer = (
        Model(noise=0, max_iter=10**30, **parameters),
        threading.Timer(0.1, _thread.interrupt_main),
    )
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(rows, labels)
    assert not hasattr(model, "classes_")


@may_not_converge
@pytest.mark.parametrize("order", ["cyclic", "worst_first"])
def test_memory_stays_near_the_cache_size(order):
    rows, labels = make_classification(4000, 5, flip_y=0, class_sep=3, random_state=0)
    model = noisy(cache_size=1, order=order, max_iter=1).fit(X, y)
    tracemalloc.start()
    model.fit(rows, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 2**20


def test_verbose_shows_a_bar(capsys):
    noisy().fit(X, y)
    assert not capsys.readouterr().err
    model = noisy(verbose=True).fit(X, y)
    shown = capsys.readouterr().err
    assert "100%" in shown
    assert "mistakes=" in shown
    assert model.converged_


@pytest.mark.parametrize("form", ["dense", "sparse", "precomputed"])
def test_noise_that_hides_the_useful_feature_warns(form):
    random = np.random.default_rng(0)
    labels = random.random(300) < 0.45
    samples = np.column_stack(
        [labels + 0.1 * random.normal(size=300), random.normal(200, 50, (300, 3))]
    )
    model = Model(kernel="linear", random_state=0)
    given = {"dense": samples, "sparse": sp.csr_array(samples), "precomputed": samples @ samples.T}
    with pytest.warns(UserWarning, match="may hide"):
        clone(model).set_params(kernel=form if form == "precomputed" else "linear").fit(
            given[form], labels
        )
    scaled = samples / samples.std(axis=0) - (samples / samples.std(axis=0)).mean(axis=0)
    assert model.fit(scaled, labels).score(scaled, labels) > 0.95
