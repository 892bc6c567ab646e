"""EP on a core, which "auto" uses on many samples, against EP on the whole matrix."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import spearmanr
from sklearn.datasets import load_digits, make_classification, make_moons
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from sklearn_margins import BayesPointClassifier
from sklearn_margins._bayes_point import choice
from sklearn_margins._bayes_point.ep.low_rank import factorise
from sklearn_margins._bayes_point.ep.refined import Refined
from sklearn_margins._kernels import Kernel, SymmetricProduct, training_gram
from sklearn_margins.exceptions import NotSeparableError

N = 1200


@pytest.fixture(autouse=True)
def always_on_a_core(monkeypatch):
    monkeypatch.setattr(choice, "_MOST_EP_WORK", 0)


def problem(case):
    if case == "moons":
        return make_moons(N + 1000, noise=0.3, random_state=0)
    if case == "digits":
        X, y = load_digits(return_X_y=True)
        order = np.random.default_rng(0).permutation(len(y))
        return X[order], y[order] % 3
    share, flip = ([0.97], 0.02) if case == "rare and noisy" else (None, 0.05)
    X, y = make_classification(
        N + 1000, 30, n_informative=10, weights=share, flip_y=flip, random_state=0
    )
    return (X.round() if case == "discrete" else X), y


@pytest.mark.slow
@pytest.mark.parametrize("case", ["moons", "digits", "rare and noisy", "discrete"])
def test_it_predicts_and_ranks_by_uncertainty_as_the_whole_matrix_does(case):
    X, y = problem(case)
    on_core, whole = (
        BayesPointClassifier(solver=each).fit(X[:N], y[:N]) for each in ("auto", "ep")
    )
    X, y = X[N:], y[N:]
    assert np.mean(on_core.predict(X) == whole.predict(X)) > 0.97
    for method in ("predict_proba", "predict_posterior_proba"):
        losses = [log_loss(y, getattr(model, method)(X)) for model in (on_core, whole)]
        assert losses[0] < losses[1] + 0.025
    ours, exact = (model.latent_std(X).reshape(len(X), -1).T for model in (on_core, whole))
    assert min(spearmanr(*pair).statistic for pair in zip(ours, exact, strict=True)) > 0.85
    assert on_core.loo_error_ == pytest.approx(whole.loo_error_, abs=0.02)
    assert_allclose(on_core.log_evidence_, whole.log_evidence_, rtol=0.15)


@pytest.mark.slow
def test_clean_data_need_few_of_their_samples():
    X, y = make_classification(5000, 20, class_sep=3, flip_y=0, random_state=0)
    assert len(BayesPointClassifier().fit(X, y).support_) < len(y) / 4


@pytest.mark.slow
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_the_variances_survive_pickling_and_come_one_sample_at_a_time(container):
    X, y = problem("digits")
    weights = 1.0 * (y[:N] != 1) * (np.arange(N) % 7 > 0)
    model = BayesPointClassifier().fit(container(X[:N]), y[:N], weights)
    new, loaded = container(X[N : N + 5]), pickle.loads(pickle.dumps(model))
    assert_array_equal(loaded.latent_std(new), model.latent_std(new))
    assert_allclose(model.latent_std(new[[3]]), model.latent_std(new)[[3]], rtol=1e-6)
    assert (model.latent_std(10 * new)[:, [0, 2]] > model.latent_std(new)[:, [0, 2]]).all()


@pytest.mark.slow
def test_the_cache_and_the_form_of_the_kernel_change_little():
    X, y = problem("discrete")
    X, y, new = X[:N], y[:N], X[N:]
    model = BayesPointClassifier(gamma=0.01).fit(X, y)
    uncached = BayesPointClassifier(gamma=0.01, cache_size=0.01).fit(X, y)
    assert_array_equal(uncached.dual_coef_, model.dual_coef_)
    called = BayesPointClassifier(kernel=lambda A, B: rbf_kernel(A, B, gamma=0.01)).fit(X, y)
    assert_allclose(called.latent_std(new), model.latent_std(new), rtol=0.2)
    given = BayesPointClassifier(kernel="precomputed").fit(rbf_kernel(X, gamma=0.01), y)
    assert np.mean(given.predict(rbf_kernel(new, X, gamma=0.01)) == model.predict(new)) > 0.98
    assert not hasattr(given, "latent_std")


@pytest.mark.slow
def test_without_noise_every_label_is_obeyed_or_the_fit_refuses():
    X, y = problem("discrete")
    model = BayesPointClassifier(noise=0).fit(X[:N], y[:N])
    assert model.score(X[:N], y[:N]) == 1
    assert model.score(X[N:], y[N:]) > SVC(C=1e6).fit(X[:N], y[:N]).score(X[N:], y[N:]) - 0.02
    assert model.latent_std(X[N:]).min() > 0
    with pytest.raises(NotSeparableError):
        model.fit(np.vstack([X[:N], X[:1]]), np.append(y[:N], 1 - y[0]))


@pytest.mark.slow
def test_without_noise_a_wide_version_space_is_not_taken_for_empty():
    X, y = make_classification(
        4200, 10, n_informative=6, n_redundant=0, flip_y=0, class_sep=2, random_state=0
    )
    assert BayesPointClassifier(noise=0).fit(X, y).score(X, y) == 1


@pytest.mark.slow
@pytest.mark.parametrize(("n_samples", "seed"), [(20_000, 0), (8000, 5)])
def test_the_noise_falls_as_far_as_a_fine_checkerboard_needs(n_samples, seed):
    X = np.random.default_rng(seed).random((n_samples + 2000, 2))
    y = np.floor(8 * X).sum(axis=1) % 2
    model = BayesPointClassifier().fit(X[:n_samples], y[:n_samples])
    assert model.score(X[n_samples:], y[n_samples:]) > 0.975


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Expectation propagation did not settle")  # for rounding
@pytest.mark.parametrize("solver", ["auto", "ep"])
def test_at_the_least_noise_rounding_does_not_ruin_the_mean(solver):
    rng = np.random.default_rng(0)
    X = rng.standard_t(2, (2200, 1))
    y = np.sin(7 * X[:, 0]) + np.sin(3 * X[:, 0]) > 0.5
    model = BayesPointClassifier(gamma=0.1, solver=solver, max_iter=10)
    least, more = (model.set_params(noise=2.0**e).fit(X, y).score(X, y) for e in (-40, -25))
    assert least > more > 0.7


@pytest.mark.slow
def test_samples_that_were_once_sure_are_looked_at_again_when_the_noise_has_fallen():
    X, y = make_classification(9000, 10, n_informative=6, n_redundant=0, random_state=0)
    X = np.exp(X)
    model = BayesPointClassifier().fit(X[:6000], y[:6000])
    assert log_loss(y[6000:], model.predict_proba(X[6000:])) < 0.4  # 0.37 on the whole matrix


@pytest.mark.slow
def test_a_variance_far_below_the_priors_is_kept():
    X, y = make_classification(N + 300, 10, n_informative=6, n_redundant=0, random_state=0)
    X[:, 0] = np.random.default_rng(0).integers(2015, 2025, len(X))
    ours, exact = (
        BayesPointClassifier(solver=each).fit(X[:N], y[:N]).latent_std(X[N:])
        for each in ("auto", "ep")
    )
    assert_allclose(ours, exact, rtol=0.25)


@pytest.mark.parametrize("solver", ["auto", "ep"])
def test_a_kernel_of_zeros_has_no_pivots_and_no_opinion(solver):
    X = np.zeros((700, 3))
    model = BayesPointClassifier(kernel="linear", fit_intercept=False, solver=solver)
    model.fit(X, np.arange(700) % 2)
    assert_allclose(model.predict_proba(X[:2]), 0.5)
    assert_array_equal(model.latent_std(X[:2]), 0)


@pytest.mark.parametrize("cache_bytes", [0, 2e6, 1e9])
def test_a_refined_matrix_gives_the_true_kernels_mean_and_about_its_variances(cache_bytes):
    rng = np.random.default_rng(0)
    X, precisions, targets = rng.normal(size=(900, 8)), rng.uniform(1, 9, 900), rng.normal(size=900)
    gram, K = training_gram(Kernel("rbf", 0.1), X, 0), rbf_kernel(X, gamma=0.1)
    low_rank = factorise(gram.block, gram.diagonal(), 100)
    matrix = Refined(low_rank, SymmetricProduct(gram, cache_bytes), np.zeros(900))
    assert_allclose(matrix @ targets, K @ targets, atol=1e-10)
    for _ in range(40):
        _, factor = matrix.condition(precisions, targets)
    inverse = np.linalg.inv(K + np.diag(1 / precisions))
    assert_allclose(matrix.values, K @ inverse @ targets, atol=0.01)
    exact, rough = inverse.diagonal() / precisions, low_rank.factor(precisions).inverse_diagonal
    assert abs((factor.inverse_diagonal - exact).sum()) < abs((rough - exact).sum()) / 3
