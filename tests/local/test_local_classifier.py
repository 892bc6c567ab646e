"""``LocalClassifier`` in memory, against scikit-learn's SVC in each cell."""

import _thread
import pickle
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_digits, load_iris, make_blobs, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, StratifiedShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_margins import (
    BayesPointClassifier,
    KernelPerceptronClassifier,
    LocalClassifier,
    MaxMarginSVC,
    MaxMarginSVCCV,
)
from sklearn_margins._local.tree import grow_tree

X, y = make_moons(3000, noise=0.3, random_state=0)
X_new, y_new = make_moons(5000, noise=0.3, random_state=1)
INNER = {
    "svm": MaxMarginSVC(probability=True, random_state=0),
    "one against the rest": MaxMarginSVC(multi_class="ovr"),
    "search": MaxMarginSVCCV(Cs=2, gammas=2, cv=2),
    "vote": KernelPerceptronClassifier(prediction="voted", max_iter=3, random_state=0),
    "bayes point": BayesPointClassifier(random_state=0),
}
may_not_converge = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def scattered_classes(n_samples=900):
    """Most cells lack most of the classes."""
    X, y = make_blobs(n_samples, centers=7, cluster_std=0.7, random_state=3)
    return X, np.array(list("gfedcba"))[y]


def members(model, X):
    samples, cells = model._model.tree.members(X)
    return [samples[cells == cell] for cell in range(model.n_cells_)]


def expected_failures(model):
    reason = "Repeating a sample changes the number of cells, which its weight does not."
    names = [f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")]
    return {} if model.cell_size == "auto" else dict.fromkeys(names, reason)


@pytest.mark.slow
@parametrize_with_checks(
    [LocalClassifier(), LocalClassifier(cell_size=16)], expected_failed_checks=expected_failures
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@pytest.mark.parametrize("overlap", [0, 0.25])
def test_each_cell_has_the_svc_of_its_samples(overlap):
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    inner = MaxMarginSVC(C=3, tol=1e-6, class_weight="balanced")
    model = LocalClassifier(inner, 400, overlap=overlap).fit(X, y, weights)
    assert model.gamma_ == pytest.approx(1 / (2 * X.var()), rel=0.15)
    peer = SVC(C=3, tol=1e-7, gamma=model.gamma_, class_weight=dict(enumerate(model.class_weight_)))
    own, cells, values = model.apply(X), model.apply(X_new), model.decision_function(X_new)
    for cell, rows in enumerate(members(model, X)):
        assert set(np.flatnonzero(own == cell)) <= set(rows)
        if len(set(y[rows])) == 2:
            peer.fit(X[rows], y[rows], weights[rows])
            expected = peer.decision_function(X_new[cells == cell])
            assert_allclose(values[cells == cell], expected, atol=1e-3)
    assert model.cell_sizes_.sum() == pytest.approx((1 + overlap) * len(y), rel=overlap / 3)


@may_not_converge
@pytest.mark.parametrize("name", INNER)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_one_cell_is_exactly_the_inner_model(name, n_classes):
    X, y = (part[-50 * n_classes :] for part in load_iris(return_X_y=True))
    model, inner = LocalClassifier(INNER[name]).fit(X, y), clone(INNER[name]).fit(X, y)
    for method in "predict", "decision_function", "predict_proba", "latent_std":
        assert hasattr(model, method) == hasattr(inner, method)
        if hasattr(inner, method):
            assert_array_equal(getattr(model, method)(X), getattr(inner, method)(X))


@pytest.mark.slow
@may_not_converge
@pytest.mark.parametrize("name", INNER)
def test_classes_missing_from_cells(name):
    X, y = scattered_classes()
    model = LocalClassifier(INNER[name], 100).fit(X, y)
    assert {len(cell.labels) for cell in model._model.cells} >= {1, 2, 3}
    assert model.score(X, y) > clone(INNER["svm"]).fit(X, y).score(X, y) - 0.03
    scores = model.decision_function(X)
    assert_array_equal(model.classes_[scores.argmax(axis=1)], model.predict(X))
    if hasattr(model, "predict_proba"):
        probabilities = model.predict_proba(X)
        assert probabilities.min() > 0
        assert_allclose(probabilities.sum(axis=1), 1)
        assert np.mean(probabilities.argmax(axis=1) == scores.argmax(axis=1)) > 0.95
    assert_array_equal(pickle.loads(pickle.dumps(model)).decision_function(X), scores)


def test_pairs_of_classes_elect_the_prediction():
    X, y = scattered_classes()
    model = LocalClassifier(MaxMarginSVC(decision_function_shape="ovo"), 100).fit(X, y)
    votes = np.zeros((len(y), 7))
    for values, i, j in zip(model.decision_function(X).T, *np.triu_indices(7, 1), strict=True):
        votes[:, i] += values > 0
        votes[:, j] += values < 0
    assert_array_equal(model.classes_[votes.argmax(axis=1)], model.predict(X))


def test_the_bayes_point_is_less_sure_far_from_the_data():
    model = LocalClassifier(BayesPointClassifier(gamma=2.0), 300).fit(X[:1200], y[:1200])
    near = X_new[np.abs(model.decision_function(X_new)) < 1]
    assert model.latent_std(near).mean() < 0.7 * model.latent_std(near + 20).mean()
    assert_allclose(model.predict_posterior_proba(near).sum(axis=1), 1)


def test_threads_and_containers_do_not_change_the_answer():
    def values(X, X_new, n_jobs=2):
        return LocalClassifier(cell_size=400, n_jobs=n_jobs).fit(X, y).decision_function(X_new)

    given = X.copy()
    expected = values(given, X_new, n_jobs=1)
    assert_array_equal(given, X)
    assert_array_equal(values(X, X_new), expected)
    assert_array_equal(values(*(pd.DataFrame(a, columns=["a", "b"]) for a in (X, X_new))), expected)
    assert_allclose(values(sp.csr_array(X), sp.csc_matrix(X_new)), expected, atol=0.02)


def test_very_wide_sparse_samples():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=2000)
    words = (rng.integers(60, size=(2000, 8)) + 40 * labels[:, None]) * 9973
    wide = sp.csr_array((np.ones(words.size), words.ravel(), np.arange(2001) * 8), (2000, 2**20))
    model = LocalClassifier(MaxMarginSVC(kernel="linear"), 400).fit(wide[:1600], labels[:1600])
    assert model.n_cells_ == 4
    assert model.score(wide[1600:], labels[1600:]) > 0.97


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        lambda X: X + 1e8,
        lambda X: X * 1e-12,
        lambda X: X.astype(np.float32),
        lambda X: np.round(2 * X),
        lambda X: np.c_[X, np.ones(len(X))],
    ],
    ids=["offset", "tiny", "float32", "discrete", "constant"],
)
@pytest.mark.parametrize("order", [np.argsort(y), np.argsort(X[:, 0])], ids=["class", "time"])
def test_awkward_features_in_sorted_rows(change, order):
    data, new = (change(X)[order], y[order]), (change(X_new), y_new)
    model = LocalClassifier(cell_size=400).fit(*data)
    assert model.score(*new) > MaxMarginSVC().fit(*data).score(*new) - 0.015
    assert 6 <= model.n_cells_ <= 10
    assert model.cell_sizes_.max() < 1000


def test_a_crowd_of_equal_samples_is_merged_into_weights():
    rng = np.random.default_rng(0)
    bits = rng.integers(2, size=(60_000, 2))
    labels = bits[:, 0] ^ bits[:, 1] ^ (rng.random(60_000) < 0.4)
    model = LocalClassifier(cell_size=100).fit(bits, labels)
    assert model.n_cells_ == 4
    assert_array_equal(model.predict([[0, 0], [0, 1], [1, 0], [1, 1]]), [0, 1, 1, 0])


def test_samples_of_no_weight_are_as_if_absent():
    kept = np.arange(len(y)) % 3 > 0
    weighted = LocalClassifier(cell_size=300).fit(X, y, kept)
    without = LocalClassifier(cell_size=300).fit(X[kept], y[kept])
    assert_array_equal(weighted.decision_function(X_new), without.decision_function(X_new))


def test_a_rare_class_is_balanced_by_its_true_count():
    labels = (X[:, 0] > 2.4).astype(int)
    model = LocalClassifier(MaxMarginSVC(class_weight="balanced"), 400).fit(X, labels)
    assert_allclose(model.class_weight_, len(y) / (2 * np.bincount(labels)))
    assert model.predict(X[labels == 1]).all()


def test_a_search_over_a_pipeline_on_digits():
    pipeline = make_pipeline(StandardScaler(), LocalClassifier(cell_size=400))
    search = GridSearchCV(pipeline, {"localclassifier__estimator__C": [0.01, 10]}, cv=2)
    search.fit(*load_digits(return_X_y=True))
    assert search.best_params_ == {"localclassifier__estimator__C": 10}
    assert search.best_score_ > 0.9


@pytest.mark.parametrize(
    ("inner", "message"),
    [
        (MaxMarginSVC(kernel="precomputed"), "Pass the features"),
        (MaxMarginSVC(slack_budget=3.0), "Use C"),
        (MaxMarginSVC(C=-1), "'C'"),
        (MaxMarginSVCCV(refit=False), "refit"),
        (MaxMarginSVCCV(cv=[([0], [1])]), "folds of its own"),
        (LogisticRegression(), "in a Pipeline"),
    ],
)
def test_refusals_leave_no_model(inner, message):
    model = LocalClassifier(inner, 400)
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)
    assert not hasattr(model, "n_features_in_")


def test_the_cells_share_one_warning_and_one_bar(capsys):
    model = LocalClassifier(MaxMarginSVC(max_iter=2), 400, verbose=True)
    with pytest.warns(ConvergenceWarning, match=r"In \d of 8 cells") as caught:
        model.fit(X, y)
    assert len(caught) == 1
    assert "LocalClassifier: 100%" in capsys.readouterr().err


@may_not_converge
def test_ctrl_c_leaves_the_earlier_model():
    model = LocalClassifier(KernelPerceptronClassifier(noise=0, max_iter=2), 400).fit(X, y)
    before = model.predict(X_new)
    threading.Timer(0.2, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        model.set_params(estimator__max_iter=10**30).fit(np.vstack([X, X]), np.r_[y, 1 - y])
    assert_array_equal(model.predict(X_new), before)


@pytest.mark.slow
def test_dask_is_not_needed():
    program = """
import sys
sys.modules["dask"] = sys.modules["distributed"] = None
from sklearn_margins import LocalClassifier
X = [[n] for n in range(100)]
print(LocalClassifier(cell_size=25).fit(X, [n // 50 for n in range(100)]).predict([[3], [97]]))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[0 1]\n"


def test_a_much_repeated_sample_does_not_make_its_cell_borrow_more():
    samples = np.random.default_rng(0).normal(size=(60_000, 3))
    samples[::2] = 0
    model = LocalClassifier(cell_size=500).fit(samples, samples[:, 0] > 0)
    assert model.cell_sizes_[model.apply(samples[:1])[0]] < 30_000 + 1000


@pytest.mark.slow
@pytest.mark.parametrize("cv", [StratifiedShuffleSplit(3, random_state=0), KFold(3)])
def test_a_cell_that_a_splitter_cannot_split_does_not_end_the_fit(cv):
    samples, labels = make_blobs(3000, centers=6, random_state=0)
    order = np.argsort(labels)
    model = LocalClassifier(MaxMarginSVCCV(Cs=2, gammas=2, cv=cv), 250)
    assert model.fit(samples[order], labels[order]).score(samples, labels) > 0.75


@pytest.mark.parametrize(("cv", "reason"), [(1, "n_splits=2 or more"), (GroupKFold(), "groups")])
def test_a_splitter_that_no_cell_could_use_is_refused(cv, reason):
    with pytest.raises(ValueError, match=reason):
        LocalClassifier(MaxMarginSVCCV(cv=cv), 300).fit(X, y)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("share", [1.0, 0.999, 0.6])
def test_a_code_for_missing_data_does_not_stop_the_cuts(share, form):
    random = np.random.default_rng(0)
    X = random.normal(size=(3000, 3))
    X[random.random(3000) < share, 2] = -1e30
    tree = grow_tree(form(X[:1000]), 10, 0.25, random)
    assert np.bincount(tree.members(form(X))[1]).max() < 2 * 1.25 * 300
