"""Weights and repeats that are no further observations make the Bayes point no surer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.preprocessing import scale

from sklearn_margins import BayesPointClassifier

pytestmark = pytest.mark.filterwarnings("error")

N = 150  # training rows; the rest are for testing
RANDOM = np.random.default_rng(5)
WEIGHTS = {
    "all 2": np.full(N, 2),
    "all 1000": np.full(N, 1000),
    "1 to 5": RANDOM.integers(1, 6, N),
    "survey": RANDOM.uniform(50, 500, N),
    "rounded survey": RANDOM.integers(50, 500, N),
}


def overlapping(binary=False):
    y = np.arange(N + 2000) % 2
    X = np.random.default_rng(1).normal(size=(len(y), 10))
    X[:, :2] += y[:, None] - 0.5
    X = 1.0 * (X > 0) if binary else X
    return X[:N], y[:N], X[N:], y[N:]


@pytest.mark.slow
@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("name", WEIGHTS)
def test_weights_leave_the_log_loss_and_the_estimate_of_the_error(name, binary):
    X, y, X_test, y_test = overlapping(binary)
    plain, model = (BayesPointClassifier().fit(X, y, weights) for weights in (None, WEIGHTS[name]))
    losses = [log_loss(y_test, own.predict_proba(X_test)) for own in (plain, model)]
    assert losses[1] < losses[0] + 0.05
    assert model.loo_error_ == pytest.approx(plain.loo_error_, abs=0.05)
    assert model.loo_error_ > 0.8 * (1 - model.score(X_test, y_test))


@pytest.mark.parametrize("solver", ["ep", "perceptron"])
def test_a_set_given_three_times_is_no_surer(solver):
    X, y, X_test, y_test = overlapping()
    model = BayesPointClassifier(solver=solver, random_state=0)
    once, thrice = (
        log_loss(y_test, model.fit(np.tile(X, (k, 1)), np.tile(y, k)).predict_proba(X_test))
        for k in (1, 3)
    )
    assert thrice < once + 0.05


@pytest.mark.slow
def test_loo_error_is_that_of_leaving_out_each_sample_with_its_weight():
    X, y = (part[:60] for part in overlapping()[:2])
    weights = WEIGHTS["survey"][:60] * (1 + y)
    model = BayesPointClassifier(gamma=0.1, noise=200.0)
    scores = cross_val_score(model, X, y, cv=LeaveOneOut(), params={"sample_weight": weights})
    assert model.fit(X, y, weights).loo_error_ == pytest.approx(1 - scores.mean(), abs=0.02)


def test_copies_are_left_out_together():
    X, y, X_test, _ = overlapping()
    counts = WEIGHTS["1 to 5"]
    weighted = BayesPointClassifier(tol=1e-8).fit(X, y, counts)
    repeated = BayesPointClassifier(tol=1e-8).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert repeated.loo_error_ == pytest.approx(weighted.loo_error_)
    assert_allclose(repeated.predict_proba(X_test), weighted.predict_proba(X_test), atol=1e-5)


@pytest.mark.parametrize("one_hot", [False, True])
def test_a_full_table_of_counts_is_evidence(one_hot):
    """The labels look like pure noise on the 27 rows, and only their counts prove them."""
    cells = np.array(list(np.ndindex(3, 3, 3)))
    X = scale(np.eye(3)[cells].reshape(27, 9) if one_hot else cells)
    y = cells.sum(axis=1) % 3 == 0
    with pytest.warns(UserWarning, match="If they are counts, the fit is as it should be"):
        model = BayesPointClassifier().fit(X, y, np.random.default_rng(0).integers(30, 90, 27))
    assert (model.score(X, y), model.loo_error_) == (1, 0)


@pytest.mark.slow
def test_rows_that_meet_by_chance_are_left_out_one_by_one():
    random = np.random.default_rng(2)
    X = np.round(random.normal(size=(100, 3)))
    y = X[:, 0] + random.normal(size=100) > 0
    model = BayesPointClassifier(gamma=0.3, noise=1.0)
    scores = cross_val_score(model, X, y, cv=LeaveOneOut())
    assert model.fit(X, y).loo_error_ == pytest.approx(1 - scores.mean(), abs=0.015)
