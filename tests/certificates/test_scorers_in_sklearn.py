"""Scorers inside Pipelines, searches and cross-validation, and the check for training rows."""

import numpy as np
import pytest
import sklearn
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.kernel_approximation import RBFSampler
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    KFold,
    RandomizedSearchCV,
    cross_validate,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    Normalizer,
    PolynomialFeatures,
    StandardScaler,
)
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import sklearn_margins as sm
from sklearn_margins._certificates.held_out.leaks import too_many_matches
from sklearn_margins._core.signatures import overlap
from sklearn_margins.exceptions import BoundNotApplicableError, NotRigorousWarning

pytestmark = pytest.mark.filterwarnings("error::sklearn_margins.exceptions.NotRigorousWarning")

STABLE = sm.bound_stable_compression


def svm():
    return sm.MaxMarginSVC(gamma=0.5)


@pytest.mark.parametrize(
    "step",
    [
        "passthrough",
        Normalizer(),
        PolynomialFeatures(),
        RBFSampler(random_state=0),
        sm.KernelFeatureMap(gamma=0.1),
        make_pipeline(FunctionTransformer(np.tanh), None),
        make_union(Normalizer(), FunctionTransformer()),
        make_column_transformer((FunctionTransformer(np.tanh), [0]), remainder="passthrough"),
        FrozenEstimator(StandardScaler().fit([[0, 0], [2, 2]])),
    ],
)
def test_steps_that_learn_nothing_keep_a_bound_rigorous(blobs, step):
    inner = svm()
    model = make_pipeline(step, make_pipeline(inner)).fit(*blobs())
    assert STABLE(model) == STABLE(FrozenEstimator(model)) == STABLE(inner)


@pytest.mark.parametrize(
    "step",
    [
        StandardScaler(),
        RBFSampler(gamma="scale"),
        sm.KernelFeatureMap(),
        make_pipeline(Normalizer(), StandardScaler()),
        make_union(Normalizer(), StandardScaler()),
        make_column_transformer((Normalizer(), [0]), remainder=StandardScaler()),
        make_column_transformer((Normalizer(), lambda X: X.std(axis=0) > 0)),
    ],
)
def test_fitted_steps_void_it(blobs, step):
    model = make_pipeline(step, svm()).fit(*blobs())
    with pytest.warns(NotRigorousWarning, match="fitted to the training samples.*FrozenEstimator"):
        STABLE(model)


def test_steps_put_before_a_frozen_classifier_are_noted(blobs):
    frozen = FrozenEstimator(svm().fit(*blobs()))
    assert "frozen classifier" not in str(sm.certify(frozen))
    assert "frozen classifier" in str(sm.certify(make_pipeline(Normalizer(), frozen)))


def test_searches_share_delta_among_their_candidates(blobs):
    X, y = blobs()
    inner = RandomizedSearchCV(svm(), {"gamma": [0.1, 0.5, 1]}, n_iter=2, cv=2, random_state=0)
    outer = GridSearchCV(
        make_pipeline(inner), {"randomizedsearchcv__estimator__C": [1, 2, 3]}, cv=2
    )
    best = outer.fit(X, y).best_estimator_[-1].best_estimator_
    assert STABLE(outer) == STABLE.with_options(delta=0.05 / 6)(best)
    held_out = blobs(seed=1)
    assert sm.bound_test_set(outer, *held_out) == sm.bound_test_set(best, *held_out)
    with pytest.warns(NotRigorousWarning, match="in expectation"):
        sm.bound_leave_one_out(outer)

    own = sm.MaxMarginSVCCV(Cs=[1, 10], gammas=[0.1, 1], cv=2, scoring=STABLE).fit(X, y)
    assert STABLE(own) == STABLE.with_options(delta=0.05 / 4)(own.best_estimator_)


def test_searches_that_cannot_be_vouched_for(blobs):
    class Adaptive(GridSearchCV):
        pass

    with pytest.warns(NotRigorousWarning, match="Adaptive may propose"):
        STABLE(Adaptive(svm(), {"C": [1, 2]}, cv=2).fit(*blobs()))
    with pytest.raises(BoundNotApplicableError, match="refit=False"):
        STABLE(GridSearchCV(svm(), {"C": [1, 2]}, cv=2, refit=False).fit(*blobs()))


@pytest.mark.slow
def test_cross_validation_in_other_processes(blobs):
    X, y = blobs()
    scoring = {"error": sm.neg_error, "bound": STABLE.with_options(delta=0.1)}
    results = cross_validate(
        svm(), X, y, cv=KFold(2), scoring=scoring, n_jobs=2, error_score="raise"
    )
    assert results["test_bound"][0] == scoring["bound"](svm().fit(X[100:], y[100:]))


@pytest.mark.filterwarnings("ignore:The scoring .* does not support sample_weight")
@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("scoring", [STABLE, {"score": STABLE, "error": sm.neg_error}])
def test_searches_with_sample_weight(blobs, routing, scoring):
    X, y = blobs()
    with sklearn.config_context(enable_metadata_routing=routing):
        model = svm().set_fit_request(sample_weight=True) if routing else svm()
        search = GridSearchCV(
            model, {"C": [0.01, 10]}, cv=2, scoring=scoring, refit="score", error_score="raise"
        )
        assert search.fit(X, y, sample_weight=np.ones(200)).best_params_ == {"C": 10}


WATCHFUL = [
    svm(),
    make_pipeline(StandardScaler(), svm()),
    make_pipeline(StandardScaler(), SVC()),
    sm.CertifiedClassifier(DecisionTreeClassifier(), random_state=0),
    OneVsRestClassifier(make_pipeline(StandardScaler(), svm())),
    CalibratedClassifierCV(svm(), cv=2),
    FixedThresholdClassifier(svm()),
    VotingClassifier([("tree", DecisionTreeClassifier(random_state=0)), ("svm", svm())]),
]


@pytest.mark.slow
@pytest.mark.parametrize("model", WATCHFUL)
def test_training_rows_are_recognised(blobs, model):
    X, y = blobs(400, spread=2)
    model.fit(X[:200], y[:200])
    sm.bound_test_set(model, X[200:], y[200:])
    for rows in slice(200), slice(100, 300):
        with pytest.warns(NotRigorousWarning, match="training samples"):
            sm.bound_test_set(model, X[rows], y[rows])


@pytest.mark.slow
@pytest.mark.parametrize("model", WATCHFUL)
@pytest.mark.parametrize("n_levels", [2, 10, 40])
def test_natural_duplicates_raise_no_alarm(model, n_levels):
    rng = np.random.default_rng(0)
    X, y = rng.integers(n_levels, size=(600, 2)), rng.integers(2, size=600)
    assert sm.bound_test_set(model.fit(X[:200], y[:200]), X[200:], y[200:]) < -0.4


@pytest.mark.slow
def test_false_alarms_are_rare_at_any_density():
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(2000):
        n_known, n_new, n_values = (10 ** rng.uniform(0.5, [3, 3.5, 5])).astype(int)
        known, new = (1.0 + rng.integers(n_values, size=n) for n in (n_known, n_new))
        alarms += too_many_matches(n_known, n_new, *overlap(known, new))
    assert alarms <= 1
