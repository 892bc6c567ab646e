"""A certified threshold keeps its guarantee when the scores are computed again."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sklearn_margins as sm

TARGETS = [("recall", 0.8), ("specificity", 0.8), ("precision", 0.7)]


class FirstColumn(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def decision_function(self, X):
        return np.asarray(X)[:, 0]

    def predict(self, X):
        return (self.decision_function(X) > 0).astype(int)


def few_kinds(seed, n_samples=1500):
    rng = np.random.default_rng(seed)
    X = rng.integers(3, size=(n_samples, 2)) * [0.7, 1.1] + [0.3, 5.1]
    return X, (X.sum(axis=1) + 0.7 * rng.normal(size=n_samples) > 7.2).astype(int)


def with_target(estimator, metric, target, **params):
    return sm.CertifiedClassifier(estimator, metric=metric, target=target, random_state=0, **params)


@pytest.mark.slow
@pytest.mark.parametrize(("metric", "target"), TARGETS)
@pytest.mark.parametrize(
    "learner",
    [
        make_pipeline(StandardScaler(), LogisticRegression()),
        sm.MaxMarginSVC(C=10),
        GaussianNB(),
        KNeighborsClassifier(10),
    ],
    ids=lambda learner: type(learner).__name__,
)
def test_a_kind_of_sample_has_one_label_alone_and_in_float32(learner, metric, target):
    X, y = few_kinds(0)
    kinds, kind_of = np.unique(X, axis=0, return_inverse=True)
    for estimator in learner, FrozenEstimator(learner.fit(*few_kinds(1))):
        model = with_target(estimator, metric, target).fit(X, y)
        labels = model.predict(kinds)
        assert_array_equal(model.predict(X), labels[kind_of])
        assert_array_equal([model.predict(kind[None])[0] for kind in kinds], labels)
        if not isinstance(learner, KNeighborsClassifier):  # Rounding picks other tied neighbours.
            assert_array_equal(model.predict(kinds.astype(np.float32)), labels)


@pytest.mark.parametrize(("metric", "target"), TARGETS)
@pytest.mark.parametrize(
    ("levels", "unit"), [([-1, 1], 1e-12), ([-1, 1], 1e12), ([0, 1], 1), ([-2, -1, 0, 1, 2], 1)]
)
def test_scores_that_nearly_tie_fall_on_one_side(levels, unit, metric, target):
    rng = np.random.default_rng(0)
    exact = rng.choice(levels, 2000) * 1.0
    y = (exact > 0).astype(int)
    noisy = exact + 1e-7 * rng.normal(size=2000) * (exact != 0)
    model = with_target(FirstColumn(), metric, target).fit(unit * noisy[:, None], y)
    assert np.abs(model.threshold_ / unit - np.array(levels)).min() > 1e-5
    assert_array_equal(model.predict(unit * noisy[:, None]), y)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_dense_scores_do_not_tie_in_a_chain(dtype):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=200_000)
    scores = (rng.random(200_000) + 0.5 * y).astype(dtype)
    model = with_target(FirstColumn(), "recall", 0.9, holdout_share=0.9).fit(scores[:, None], y)
    assert 0.595 < model.threshold_ < 0.6


@pytest.mark.parametrize("metric", ["recall", "specificity"])
def test_infinite_scores_meet_a_target_or_are_refused(metric):
    y = np.arange(2000) % 2
    scores = np.where((y == 1) != (np.arange(2000) % 10 < 2), np.inf, -np.inf)[:, None]
    model = with_target(FirstColumn(), metric, 0.7).fit(scores, y)
    assert_array_equal(model.predict(scores), scores[:, 0] > 0)
    with pytest.raises(ValueError, match="No threshold reaches"):
        with_target(FirstColumn(), metric, 0.9).fit(scores, y)
