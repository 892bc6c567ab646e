"""The solvers against rejection sampling, exact orthant probabilities, and each other."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from scipy.special import ndtr
from sklearn.metrics.pairwise import rbf_kernel

from sklearn_margins import BayesPointClassifier
from sklearn_margins._bayes_point.ep.gaussian import Sites
from sklearn_margins._bayes_point.ep.posterior import Posterior
from sklearn_margins._bayes_point.ep.sweeps import propagate
from sklearn_margins._bayes_point.posterior import FittedPosterior
from sklearn_margins._bayes_point.sampling import billiard
from sklearn_margins._bayes_point.sampling.chains import effective_size
from sklearn_margins._bayes_point.sampling.mass import estimate_log_evidence

POINTS = np.random.default_rng(3).normal(size=(11, 2))
X, NEW, SIGNS = POINTS[:7], POINTS[7:], np.array([1, -1, 1, 1, -1, 1, -1])
GAMMA = 2.0


@cache
def prior_values():
    covariance = rbf_kernel(POINTS, gamma=GAMMA) + 1
    return np.random.default_rng(0).multivariate_normal(np.zeros(11), covariance, 800_000)


def prior_draws(noise=0.0, flip=0.0, weights=1):
    """f at all the points under the prior, and each draw's likelihood: 0 or 1 without noise."""
    f = prior_values()[: 200_000 if noise else None]
    margins = f[:, :7] * SIGNS
    right = ndtr(margins / np.sqrt(noise)) if noise else margins > 0
    return f, ((flip + (1 - 2 * flip) * right) ** weights).prod(axis=1)


def cosine(a, b, metric):
    return a @ metric @ b / np.sqrt((a @ metric @ a) * (b @ metric @ b))


def cosine_with_mean(model, f, likelihood):
    mean, metric = likelihood @ f[:, :7], rbf_kernel(X, gamma=GAMMA) + 1
    return cosine(model.dual_coef_[0], np.linalg.solve(metric, mean), metric)


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["ep", "billiard", "gibbs"])
@pytest.mark.parametrize(
    ("noise", "weights"), [(0.0, 1), (0.4, 1), (1.0, np.array([5, 1, 1, 3, 1, 1, 1]))]
)
def test_the_centre_is_that_of_rejection_sampling(solver, noise, weights):
    model = BayesPointClassifier(
        gamma=GAMMA, noise=noise, solver=solver, n_draws=4000, random_state=0
    ).fit(X, SIGNS, sample_weight=weights * np.ones(7))
    f, likelihood = prior_draws(noise, weights=weights)
    assert cosine_with_mean(model, f, likelihood) > 0.997
    assert model.log_evidence_ == pytest.approx(np.log(likelihood.mean()), abs=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("noise", [0.0, 0.3])
def test_label_noise_matches_importance_sampling(noise):
    weights = np.array([2, 1, 1, 1, 1, 1, 1])
    model = BayesPointClassifier(
        gamma=GAMMA, noise=noise, label_noise=0.2, n_draws=6000, random_state=0
    ).fit(X, SIGNS, sample_weight=weights)
    f, likelihood = prior_draws(noise, 0.2, weights)
    assert model.solver_ == "gibbs"
    assert cosine_with_mean(model, f, likelihood) > 0.995
    assert cosine_with_mean(model, *prior_draws(noise, 0.0, weights)) < 0.98
    wrong = ndtr(-f[:, :7] * SIGNS / np.sqrt(noise + 1e-12))
    expected = np.average(wrong, axis=0, weights=likelihood).mean()
    errors = model.sample_posterior(2000, random_state=0).errors(X, SIGNS)
    assert errors.mean() == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize("solver", ["ep", "billiard", "gibbs"])
def test_the_centre_of_an_arc_is_its_middle(solver):
    """A singular kernel: in the plane, version space is the arc from −30° to 100°."""
    angles = np.radians([10, 60, 210, 45, 200])
    points, signs = np.column_stack([np.cos(angles), np.sin(angles)]), [1, 1, -1, 1, -1]
    model = BayesPointClassifier(
        kernel="linear", fit_intercept=False, noise=0, solver=solver, n_draws=3000, random_state=0
    ).fit(points, signs)
    assert np.degrees(np.arctan2(*model.coef_[0, ::-1])) == pytest.approx(35, abs=3)
    assert np.exp(model._fitted.evidence.get(FittedPosterior).log_evidence()) == pytest.approx(
        130 / 360, rel=0.1
    )


@pytest.mark.slow
def test_the_solvers_agree_on_sonar(real_data):
    data = real_data("sonar")
    ep, *sampled = (
        BayesPointClassifier(gamma=1 / 60, solver=solver, n_draws=500, random_state=0).fit(
            data.X, data.y
        )
        for solver in ("ep", "billiard", "gibbs")
    )
    metric, (first, second) = rbf_kernel(data.X, gamma=1 / 60), sampled
    for a, b in ((ep, first), (ep, second), (first, second)):
        assert cosine(a.dual_coef_[0], b.dual_coef_[0], metric) >= 0.99
    assert 100 < second.effective_sample_size_ < first.effective_sample_size_ <= 500


def test_shortened_paths_still_sample_the_posterior(monkeypatch):
    monkeypatch.setattr(billiard, "_BOUNCES_PER_PATH", 4)
    model = BayesPointClassifier(
        gamma=GAMMA, noise=0, solver="billiard", n_draws=12_000, random_state=0
    ).fit(X, SIGNS)
    assert model.effective_sample_size_ < 4000
    assert cosine_with_mean(model, *prior_draws()) > 0.995


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["ep", "gibbs"])
@pytest.mark.parametrize("noise", [0.0, 0.3])
def test_full_draws_have_the_joint_law_of_rejection_sampling(solver, noise):
    model = BayesPointClassifier(
        gamma=GAMMA, noise=noise, solver=solver, n_draws=100, random_state=0
    ).fit(X, SIGNS)
    f, likelihood = prior_draws(noise)
    factor = model._fitted.evidence.get(FittedPosterior).log_odds_factors[0]
    mean = np.average(f[:, 7:], axis=0, weights=likelihood)
    covariance = np.cov(f[:, 7:].T, aweights=likelihood)
    noisy = covariance + noise * np.eye(4)

    values = model.sample_posterior(6000, random_state=0).decision_function(NEW) / factor
    assert_allclose(values.mean(axis=0), mean, atol=0.08)
    assert_allclose(np.cov(values.T), noisy, atol=0.1)
    assert_allclose(model.latent_std(NEW) / factor, np.sqrt(covariance.diagonal()), rtol=0.07)
    if solver == "ep":
        votes = model.predict_posterior_proba(NEW)[:, 1]
        assert_allclose(votes, (values > 0).mean(axis=0), atol=0.03)


def test_the_gaussian_for_pac_bayes_in_weight_space():
    """With a linear kernel, EP's Gaussian over (w, b) can be written down."""
    model = BayesPointClassifier(kernel="linear", noise=0.5).fit(X, SIGNS)
    state, features = (
        model._fitted.evidence.get(FittedPosterior),
        SIGNS[:, None] * np.column_stack([X, np.ones(7)]),
    )
    precision, site_mean = state.site_precisions[0], state.site_means[0]
    covariance = np.linalg.inv(np.eye(3) + features.T * precision @ features)
    mean = covariance @ features.T @ (precision * site_mean)
    assert_allclose(mean * state.log_odds_factors[0], [*model.coef_[0], *model.intercept_])

    deviations = np.sqrt(np.diag(features @ covariance @ features.T))
    kl = (np.trace(covariance) + mean @ mean - 3 - np.linalg.slogdet(covariance)[1]) / 2
    expected = ndtr(-features @ mean / deviations).mean(), kl
    assert_allclose(model._fitted.evidence.get(FittedPosterior).gaussians, [expected])


def three_walls():
    matrix, signs = rbf_kernel(X[:3], gamma=0.1), np.array([1.0, -1.0, 1.0])
    correlations = ((matrix + 0.05 * np.eye(3)) * np.outer(signs, signs) / 1.05)[
        np.triu_indices(3, 1)
    ]
    exact = 1 / 8 + np.arcsin(correlations).sum() / (4 * np.pi)
    return Posterior(matrix, signs, np.ones(3), 0.05), exact


def equal_correlations():
    """With all correlations ½, the orthant has mass 1/(m + 1). It spans several resamplings."""
    return Posterior(np.ones((70, 70)), np.ones(70), np.ones(70), 1.0), 1 / 71


@pytest.mark.slow
@pytest.mark.parametrize(("case", "n_runs"), [(three_walls, 1000), (equal_correlations, 300)])
@pytest.mark.parametrize("spoil", [1.0, 0.6])
def test_the_evidence_estimate_is_unbiased_even_with_few_particles(case, n_runs, spoil):
    posterior, exact = case()
    sites, rng = propagate(posterior, 1e-3, 200).sites, np.random.default_rng(0)
    sites = Sites(spoil * sites.precision, sites.mean)
    ratios = (
        np.exp([estimate_log_evidence(posterior, sites, 4, rng) for _ in range(n_runs)]) / exact
    )
    error = ratios.std() / np.sqrt(n_runs)
    assert error < 0.05
    assert ratios.mean() == pytest.approx(1, abs=3.5 * error)


def test_the_bounds_get_the_estimate_and_not_the_approximation():
    twins = np.repeat([[0.0], [99.0]], 50, axis=0)
    model = BayesPointClassifier(gamma=1, noise=0, fit_intercept=False).fit(twins, twins[:, 0] > 1)
    assert model.log_evidence_ < np.log(1 / 4) - 0.5
    assert model._fitted.evidence.get(FittedPosterior).log_evidence() == pytest.approx(
        np.log(1 / 4), abs=0.35
    )


@pytest.mark.parametrize("memory", [0.0, 0.8])
def test_effective_size_of_an_autoregression(memory):
    shocks = np.random.default_rng(0).normal(size=(4, 2000, 10))
    chains = lfilter([1], [1, -memory], shocks, axis=1)
    assert effective_size(chains) == pytest.approx(8000 * (1 - memory) / (1 + memory), rel=0.15)
    chains[0] += 10
    assert effective_size(chains) < 10
