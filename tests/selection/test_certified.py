"""CertifiedClassifier and BoundSearch."""

import itertools
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import FitFailedWarning, NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import ExtraTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

import sklearn_margins as sm
from sklearn_margins import bounds
from sklearn_margins.exceptions import BoundNotApplicableError, NotRigorousWarning


def certified(estimator, **params):
    return sm.CertifiedClassifier(estimator, method="pick_to_learn", random_state=0, **params)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        sm.CertifiedClassifier(GaussianNB()),
        sm.CertifiedClassifier(GaussianNB(), method="pick_to_learn"),
        sm.CertifiedClassifier(SVC(kernel="precomputed"), max_rounds=1),
        sm.BoundSearch(sm.MaxMarginSVC(gamma=0.5), {"C": [1, 10]}),
    ],
)
def test_scikit_learn_accepts_it(estimator):
    check_estimator(estimator)


@pytest.mark.parametrize("max_rounds", [1, 50])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_certificate_counts_picks_and_remaining_errors(blobs, max_rounds, n_classes):
    X, y = blobs(1000, n_classes, spread=1.5)
    learner = make_pipeline(StandardScaler(), KNeighborsClassifier(3))
    model = certified(learner, max_rounds=max_rounds, delta=0.01).fit(X, y)
    rows = model.training_rows_
    remaining = np.delete(model.predict(X) != y, rows).sum()
    assert (remaining > 0) == (max_rounds == 1)
    assert (model.n_pool_, model.n_picked_) == (300, len(rows) - 700 + remaining)
    assert model.certificate_.bound == bounds.stable_compression(300, model.n_picked_, delta=0.01)
    assert model.certificate_.rigorous
    assert sm.certify(model, delta=0.01) == model.certificate_
    refit = clone(learner).fit(X[rows], y[rows])
    np.testing.assert_array_equal(model.predict_proba(X), refit.predict_proba(X))


@pytest.mark.parametrize(
    ("learner", "params"),
    [(ExtraTreeClassifier(), {}), (make_pipeline(StandardScaler(), SVC()), {"margin": 0.5})],
)
def test_pick_to_learn_is_stable(blobs, learner, params):
    """Rows that were not picked may be anything that would not be picked either."""
    X, y = blobs(300, spread=1.5)
    model = certified(learner, max_rounds=100, **params).fit(X, y)
    unpicked = np.setdiff1d(np.arange(300), model.training_rows_)
    X_other, y_other = X.copy(), y.copy()
    X_other[unpicked], y_other[unpicked] = X[unpicked[0]], y[unpicked[0]]
    other = clone(model).fit(X_other, y_other)
    np.testing.assert_array_equal(other.training_rows_, model.training_rows_)
    np.testing.assert_array_equal(other.predict(X), model.predict(X))

    X_new, y_new = blobs(100, spread=1.5, seed=1)
    wrong = np.flatnonzero(model.predict(X_new) != y_new)[0]
    X_other[unpicked[0]], y_other[unpicked[0]] = X_new[wrong], y_new[wrong]
    assert unpicked[0] in clone(model).fit(X_other, y_other).training_rows_


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_svm_is_stable(blobs, seed, n_classes):
    X, y = blobs(150, n_classes, spread=1, seed=seed)
    model = sm.MaxMarginSVC(gamma=0.5, C=3, tol=1e-9, decision_function_shape="ovo").fit(X, y)
    assert sm.certify(model, bounds=sm.bound_stable_compression).facts["n_kept"] >= len(
        model.support_
    )
    refit = clone(model).fit(X[model.support_], y[model.support_])
    np.testing.assert_allclose(refit.decision_function(X), model.decision_function(X), atol=1e-6)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_perceptron_is_stable(blobs, seed, n_classes):
    X, y = blobs(150, n_classes, spread=1, seed=seed)
    model = sm.KernelPerceptronClassifier(gamma=0.5, noise=0.1, shuffle=False).fit(X, y)
    kept = np.sort(model.support_)
    assert sm.certify(model, bounds=sm.bound_stable_compression).facts["n_kept"] == len(kept)
    refit = clone(model).fit(X[kept], y[kept])
    np.testing.assert_allclose(refit.decision_function(X), model.decision_function(X), atol=1e-9)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_margin_picks_more(blobs, n_classes):
    X, y = blobs(300, n_classes, spread=1.2)
    model = certified(LogisticRegression(), margin=2.0).fit(X, y)
    assert model.n_picked_ > certified(LogisticRegression()).fit(X, y).n_picked_
    chances = np.sort(np.delete(model.predict_log_proba(X), model.training_rows_, axis=0))
    assert (chances[:, -1] - chances[:, -2]).min() > 2


def test_randomness_inside_is_seeded_and_the_callers_objects_are_not(blobs):
    X, y = blobs(spread=1.5)
    tree, folds = ExtraTreeClassifier(), KFold(2, shuffle=True)
    search = GridSearchCV(Pipeline([("step", GaussianNB())]), {"step": [tree]}, cv=folds)
    first, second = (certified(search, max_rounds=2).fit(X, y) for _ in range(2))
    np.testing.assert_array_equal(first.predict(X), second.predict(X))
    assert first.estimator_.cv.random_state is not None
    assert (tree.random_state, folds.random_state) == (None, None)


def test_randomness_that_cannot_be_seeded_is_refused(blobs):
    seeds = itertools.count()

    class Wild(GaussianNB):
        def fit(self, X, y):
            return super().fit(X, np.random.default_rng(next(seeds)).permutation(y))

    model = certified(Wild())
    with pytest.raises(ValueError, match="deterministic"):
        model.fit(*blobs())
    with pytest.raises(NotFittedError):
        model.predict([[0, 0]])


def test_classes_missing_from_the_start(blobs):
    X, _ = blobs(40)
    y = np.array(["common"] * 40)
    y[np.random.RandomState(0).permutation(40)[-2:]] = "rare", "scarce"
    model = certified(SVC(), max_rounds=1).fit(X, y)
    assert model.classes_.tolist() == ["common", "rare", "scarce"]
    assert model.n_picked_ == 2


def test_a_pool_that_is_all_picked_certifies_nothing():
    model = certified(DummyClassifier()).fit([[0], [1]], [0, 1])
    assert model.certificate_.vacuous


def test_a_precomputed_kernel_gives_the_same_model(blobs):
    (X, y), (X_new, _) = blobs(spread=1.5), blobs(50, seed=1)
    linear = certified(SVC(kernel="linear")).fit(X, y)
    given = certified(SVC(kernel="precomputed")).fit(X @ X.T, y)
    assert given.certificate_ == linear.certificate_
    np.testing.assert_allclose(
        given.decision_function(X_new @ X.T), linear.decision_function(X_new), atol=1e-6
    )


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        sp.coo_matrix,
        lambda X: pd.DataFrame(X, columns=["a", "b"], index=np.arange(len(X))[::-1]),
        lambda X: pl.DataFrame(X, schema=["a", "b"]),
    ],
)
def test_containers(blobs, convert):
    X, y = blobs(spread=1.5)
    labels = pd.Series(np.array(["no", "yes"])[y], index=np.arange(200)[::-1])
    model = pickle.loads(pickle.dumps(certified(SVC(gamma=1)).fit(convert(X), labels)))
    assert model.certificate_ == certified(SVC(gamma=1)).fit(X, y).certificate_
    assert model.score(convert(X), labels) > 0.8


def test_text():
    texts = [f"{('bad', 'good')[i % 2]} word{i}" for i in range(100)]
    model = certified(make_pipeline(CountVectorizer(), MultinomialNB())).fit(texts, [0, 1] * 50)
    assert model.certificate_.bound == bounds.stable_compression(30, 0)


def test_frozen_parts_are_named_in_the_certificate(blobs):
    learner = make_pipeline(FrozenEstimator(StandardScaler().fit(blobs(seed=1)[0])), GaussianNB())
    assert "'frozenestimator' was fitted on" in str(certified(learner).fit(*blobs()).certificate_)


def test_a_step_fitted_outside_is_not_covered(blobs):
    model = make_pipeline(StandardScaler(), certified(GaussianNB())).fit(*blobs())
    assert not sm.certify(model).rigorous


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (certified(GaussianNB(), initial_share=1), "initial_share"),
        (certified(GaussianNB(), max_rounds=0), "max_rounds"),
        (certified(GaussianNB(), margin=1), "decision_function"),
        (certified(LinearRegression()), "classifier"),
        (certified(FrozenEstimator(GaussianNB().fit([[0, 0], [1, 1]], [0, 1]))), "frozen"),
        (sm.BoundSearch(sm.MaxMarginSVC(), {}, bound=sm.bound_test_set), "held-out"),
        (sm.BoundSearch(sm.MaxMarginSVC(), []), "no candidate"),
        (sm.BoundSearch(sm.MaxMarginSVC(), {"D": [1]}), "Invalid parameter"),
    ],
)
def test_bad_parameters(blobs, model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*blobs())


GRID = {"C": [0.01, 1, 100], "gamma": [0.1, 10]}


def test_a_search_by_a_bound_certifies_with_it(blobs):
    X, y = blobs(spread=1)
    search = sm.BoundSearch(sm.MaxMarginSVC(), GRID, delta=0.12)
    results = pd.DataFrame(search.fit(X, y).cv_results_)
    scorer = sm.bound_stable_compression.with_options(delta=0.02)
    scores = [scorer(sm.MaxMarginSVC(**params).fit(X, y)) for params in results.params]
    np.testing.assert_allclose(results.mean_test_score, scores)
    assert search.best_index_ == np.argmax(scores) == results.rank_test_score.argmin()
    assert (
        search.best_params_["C"] == search.best_estimator_.C == results.param_C[search.best_index_]
    )
    assert search.certificate_.bound == -search.best_score_


def test_a_bound_in_expectation_chooses_and_does_not_certify(blobs):
    search = sm.BoundSearch(sm.MaxMarginSVC(), GRID, bound=sm.bound_leave_one_out, n_jobs=2)
    search.fit(*blobs(spread=1))
    assert search.certificate_ == sm.certify(search)
    assert (search.certificate_.about, search.certificate_.rigorous) == ("classifier", True)
    assert search.certificate_.facts["delta"] == pytest.approx(0.05 / 6 / 4)


def test_candidates_that_fail(blobs):
    X, y = blobs(spread=2)
    search = sm.BoundSearch(sm.MaxMarginSVC(kernel="linear"), {"C": [np.inf, 1]})
    with pytest.warns(FitFailedWarning, match="1 of 2"):
        search.fit(X, y)
    assert search.cv_results_["rank_test_score"].tolist() == [2, 1]
    assert search.certificate_.facts["n_candidates"] == 2
    with pytest.raises(BoundNotApplicableError):
        sm.BoundSearch(GaussianNB(), {}).fit(X, y)
    X, y = blobs()
    perceptron = sm.KernelPerceptronClassifier(gamma=0.5, noise=0.1, shuffle=False)
    with pytest.warns(NotRigorousWarning, match="shuffle"):
        sm.BoundSearch(perceptron, {}).fit(X[np.argsort(y)], np.sort(y))
