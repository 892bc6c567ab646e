"""The core and the settling of means save sweeps, and end at the fixed point of plain EP."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_classification

from sklearn_margins import BayesPointClassifier
from sklearn_margins._bayes_point.ep import posterior

N_TRAINING = 640


def problem(case):
    share = [0.98] if case == "rare class" else None
    flip = 0.3 if case == "noisy" else 0.0
    X, y = make_classification(
        N_TRAINING + 100, 6, class_sep=2, weights=share, flip_y=flip, random_state=0
    )
    weights = np.ones(N_TRAINING)
    if case == "sorted":
        order = np.argsort(y[:N_TRAINING])
        X[:N_TRAINING], y[:N_TRAINING] = X[order], y[order]
    if case == "unscaled":
        X = X * [100, 1, 1, 10, 1, 1] + 50
    if case == "outlying cell":
        X[0, 0] = 1e4
    if case in ("weights", "heavy weights"):
        weights = np.random.default_rng(0).uniform(0.1, 5 if case == "weights" else 50, N_TRAINING)
    return X[:N_TRAINING], y[:N_TRAINING], weights, X[N_TRAINING:]


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize(
    "case",
    ["noisy", "rare class", "sorted", "unscaled", "outlying cell", "weights", "heavy weights"],
)
def test_the_posterior_is_that_of_plain_sweeps(case, kernel, monkeypatch):
    X, y, weights, new = problem(case)
    quick = BayesPointClassifier(kernel=kernel).fit(X, y, weights)
    monkeypatch.setattr(posterior, "_LARGE", np.inf)
    plain = BayesPointClassifier(kernel=kernel).fit(X, y, weights)
    assert quick.log_evidence_ > plain.log_evidence_ - 0.5
    exact = BayesPointClassifier(kernel=kernel, noise=quick.noise_, tol=1e-5).fit(X, y, weights)
    assert quick.log_evidence_ == pytest.approx(exact.log_evidence_, abs=0.05)
    assert_allclose(quick.predict_proba(new), exact.predict_proba(new), atol=0.01)
    assert_allclose(quick.latent_std(new), exact.latent_std(new), rtol=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("weight", [0.1, 1 / N_TRAINING])
@pytest.mark.parametrize("case", ["clean", "noisy"])
def test_small_weights_choose_about_the_noise_that_plain_sweeps_do(case, weight, monkeypatch):
    X, y, weights, _ = problem(case)
    quick = BayesPointClassifier().fit(X, y, weight * weights)
    monkeypatch.setattr(posterior, "_LARGE", np.inf)
    plain = BayesPointClassifier().fit(X, y, weight * weights)
    assert 0.5 <= quick.noise_ / plain.noise_ <= 2
    assert quick.log_evidence_ == pytest.approx(plain.log_evidence_, abs=0.3)
