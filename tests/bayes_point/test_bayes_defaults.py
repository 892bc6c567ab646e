"""The defaults on outlying cells, weighted classes and unscaled features."""

import pickle
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import ndtr, softmax
from sklearn.base import clone
from sklearn.datasets import make_classification, make_moons
from sklearn.metrics import balanced_accuracy_score, log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils import compute_sample_weight

from sklearn_margins import BayesPointClassifier, bound_gibbs, bound_pac_bayes, certify
from sklearn_margins._bayes_point import choice as bayes_point_choice
from sklearn_margins._bayes_point import ensemble as perceptrons
from sklearn_margins._bayes_point.ep.low_rank import factorise
from sklearn_margins._bayes_point.posterior import FittedPosterior
from sklearn_margins._runtime import memory
from sklearn_margins.exceptions import NotSeparableError

N = 300  # training rows; the rest are for testing


def clusters(n_classes=2, n_features=6):
    return make_classification(
        N + 700,
        n_features,
        n_informative=4,
        n_classes=n_classes,
        n_clusters_per_class=1,
        class_sep=1.5,
        random_state=1,
    )


def fitted(X, y, **parameters):
    return BayesPointClassifier(random_state=0, **parameters).fit(X[:N], y[:N])


def error(model, X, y):
    return 1 - model.score(X[N:], y[N:])


@pytest.fixture
def switch(monkeypatch):
    """Call it to put every later fit beyond the rows at which "auto" leaves the whole matrix."""
    return lambda: monkeypatch.setattr(bayes_point_choice, "_MOST_EP_WORK", 0)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Not every perceptron")
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize("solver", ["ep", "auto", "perceptron"])
def test_outlying_cells_cost_next_to_nothing(switch, solver, kernel, n_classes):
    switch()
    X, y = clusters(n_classes)
    clean = fitted(X, y, solver=solver, kernel=kernel)
    loss = log_loss(y[N:], clean.predict_proba(X[N:]))
    for rows, columns, value in [([5], [2], 1e5), ([5, 17, 40], [2, 2, 0], -1e9)]:
        spoilt = X.copy()
        spoilt[rows, columns] = value
        model = fitted(spoilt, y, solver=solver, kernel=kernel)
        assert error(model, X, y) < error(clean, X, y) + 0.03
        assert log_loss(y[N:], model.predict_proba(X[N:])) < loss + 0.1


@pytest.mark.slow
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_gamma_is_that_of_svc_but_for_outlying_cells(container):
    X, y = clusters()
    far_class, spoilt = np.where(np.arange(len(y)) < 4, 2, y), X.copy()
    spoilt[:4] *= 1e6
    assert fitted(container(spoilt), y).gamma_ == pytest.approx(1 / (6 * X[4:N].var()))
    assert fitted(container(spoilt), far_class).gamma_ == pytest.approx(1 / (6 * spoilt[:N].var()))
    assert error(fitted(container(spoilt), y, gamma="evidence"), X, y) < 0.1


@pytest.mark.parametrize("scale", [1e3, 1e5])
@pytest.mark.parametrize("solver", ["ep", "auto"])
def test_a_large_useless_feature_does_not_hide_the_others(switch, solver, scale):
    switch()
    X, y = clusters()
    wider = np.column_stack([X, scale * np.random.default_rng(0).normal(size=len(y))])
    expected = error(SVC(kernel="linear").fit(X[:N], y[:N]), X, y)
    assert error(fitted(wider, y, kernel="linear", solver=solver), wider, y) < expected + 0.02


@pytest.mark.parametrize(("solver", "n_features"), [("ep", 5), ("perceptron", 20)])
@pytest.mark.parametrize("n_rare", [40, 4])
def test_balanced_classes_do_as_well_as_with_svc(solver, n_features, n_rare):
    y = np.repeat([0, 1, 0, 1], [400, n_rare, 500, 500])
    X = np.random.default_rng(0).normal(size=(len(y), n_features))
    X[:, :5] += 0.8 * y[:, None]
    ours, theirs = (
        balanced_accuracy_score(y[-1000:], model.fit(X[:-1000], y[:-1000]).predict(X[-1000:]))
        for model in (
            BayesPointClassifier(solver=solver, class_weight="balanced", random_state=0),
            SVC(class_weight="balanced"),
        )
    )
    assert ours > max(theirs - 0.02, 0.53)


@pytest.mark.parametrize("costs", [[100.0, 1.0], [3.0, 300.0, 30.0]])
def test_class_weights_multiply_the_probabilities_and_leave_the_noise(costs):
    X, y = clusters(len(costs))
    plain, model = fitted(X, y), fitted(X, y, class_weight=dict(enumerate(costs)))
    assert_array_equal(model.noise_, plain.noise_)
    expected = softmax(plain.predict_log_proba(X) + np.log(costs), axis=1)
    assert_allclose(model.predict_proba(X), expected, atol=1e-9)

    shift = model.decision_function(X[:9]) - plain.decision_function(X[:9])
    weighted, unweighted = (own.sample_posterior(8, random_state=0) for own in (model, plain))
    assert_allclose(weighted.decision_function(X[:9]), unweighted.decision_function(X[:9]) + shift)
    signs = 2.0 * (y[:N] == model.classes_[-1]) - 1
    values = model.decision_function(X[:N]).reshape(N, -1)[:, -1]
    assert_allclose(model._margins.problems()[-1].scores, signs * values, atol=1e-8)


def test_class_weights_add_no_intercept_and_no_error_where_none_is_allowed():
    X, y = make_moons(N + 100, noise=0.3, random_state=0)
    plain, model = (
        fitted(X, y, fit_intercept=False, class_weight=costs) for costs in (None, {1: 20})
    )
    assert not model.intercept_.any()
    assert model.predict(X).mean() > plain.predict(X).mean() + 0.05
    assert fitted(X, y, noise=0, gamma=50.0, class_weight={1: 1e6}).margin_ > 0


@pytest.mark.slow
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize("spoil", [lambda X: X + 50, lambda X: X * [1, 1, 1, 1, 1, 30]])
def test_there_is_no_cliff_where_auto_leaves_the_whole_matrix(switch, spoil, kernel, n_classes):
    X, y = clusters(n_classes)
    X = spoil(X)
    below = fitted(X, y, kernel=kernel)
    switch()
    assert error(fitted(X, y, kernel=kernel), X, y) < error(below, X, y) + 0.02


@pytest.mark.parametrize("kernel", ["linear", "poly"])
def test_ep_on_enough_pivots_is_ep_on_the_whole_matrix(switch, kernel):
    X, y = clusters(3)
    weights = 1 + np.arange(N) % 3
    model = BayesPointClassifier(kernel=kernel, noise=0.5, tol=1e-8)
    whole = pickle.loads(pickle.dumps(model.fit(X[:N], y[:N], weights)))
    switch()
    model.fit(X[:N], y[:N], weights)
    assert len(model.support_) < N / 4
    assert_allclose(model.decision_function(X), whole.decision_function(X), atol=1e-5)
    assert_allclose(model.log_evidence_, whole.log_evidence_)
    assert_allclose(model.margins_, whole.margins_, atol=1e-6)
    assert model._fitted.evidence.get(FittedPosterior) is None
    assert_allclose(model.latent_std(X), whole.latent_std(X), rtol=1e-4)
    with pytest.raises(ValueError, match="solver='ep'"):
        model.sample_posterior()


def test_conditioning_at_low_rank_is_that_of_the_matrix_it_stands_for():
    rng = np.random.default_rng(0)
    points, precisions, targets = rng.normal(size=(40, 20)), rng.random(40), rng.normal(size=40)
    full = points @ points.T
    low = factorise(full.__getitem__, full.diagonal(), 8)
    matrix = low.features.T @ low.features + np.diag(low.residual)
    assert_allclose(matrix[low.pivots], full[low.pivots], atol=1e-10)
    assert_allclose(matrix.diagonal(), full.diagonal())

    inner = np.eye(40) + matrix * np.sqrt(np.outer(precisions, precisions))
    solve, inverse_diagonal, half_log_determinant = low.factor(precisions)
    assert_allclose(solve(targets), np.linalg.solve(matrix + np.diag(1 / precisions), targets))
    assert_allclose(inverse_diagonal, np.linalg.inv(inner).diagonal())
    assert 2 * half_log_determinant == pytest.approx(np.linalg.slogdet(inner)[1])


@pytest.mark.slow
@pytest.mark.parametrize(("scale", "solver"), [(100, "auto"), (1, "auto"), (1, "perceptron")])
def test_many_rows_give_one_model_whatever_the_threads_and_the_memory(monkeypatch, scale, solver):
    X, y = make_classification(4001, 20, class_sep=2, random_state=0)
    X[:, 0] *= scale
    model = BayesPointClassifier(solver=solver, n_perceptrons=2, n_jobs=1, random_state=0)
    expected = model.fit(X, y).dual_coef_
    monkeypatch.setattr(memory, "available_memory", lambda: 2**30 * (solver == "auto"))
    assert_allclose(model.set_params(n_jobs=3).fit(X, y).dual_coef_, expected, rtol=1e-12)


def test_single_precision_is_not_used_on_a_rare_class_far_away(monkeypatch):
    X, y = clusters(3, 40)
    X[::10] += 3000
    double = fitted(X, y, solver="perceptron", gamma=0.02, cache_size=0.2)
    monkeypatch.setattr(perceptrons, "_MANY_ROWS", 0)
    single = fitted(X, y, solver="perceptron", gamma=0.02, cache_size=0.2)
    assert_array_equal(single.dual_coef_, double.dual_coef_)


def test_the_remedy_for_rows_with_both_labels_keeps_them():
    with pytest.raises(NotSeparableError, match="noise='auto'") as caught:
        BayesPointClassifier(noise=0).fit([[0.0], [0.0], [1.0]], [0, 1, 1])
    assert "remove" not in str(caught.value)


def one_informative_feature(n_train=N, n_features=4):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_train + 1000, n_features))
    return X, (X[:, 0] + 0.3 * rng.normal(size=len(X)) > 0).astype(int)


def contradicted(X, y, values):
    """The first samples of class 0 get these values in the feature that speaks for class 1."""
    spoilt = X.copy()
    spoilt[np.flatnonzero(y == 0)[: len(values)], 0] = values
    return spoilt


def accuracy(model, training, X, y):
    return model.fit(training[:-1000], y[:-1000]).score(X[-1000:], y[-1000:])


@pytest.mark.slow
@pytest.mark.parametrize("values", [[20], [999], [1e9], [999] * 5, [1e9, 1e5, 999]], ids=str)
@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize(
    "parameters", [{"kernel": "linear"}, {"kernel": "poly", "degree": 1}], ids=["linear", "poly"]
)
@pytest.mark.parametrize("n_train", [N, 7000])
def test_huge_cells_against_their_labels_do_not_invert_the_model(
    n_train, parameters, scaled, values
):
    if scaled:  # a scaler would shrink the feature below the least noise on the grid
        values = np.minimum(values, 1e5)
    X, y = one_informative_feature(n_train)
    model = BayesPointClassifier(**parameters)
    if scaled:
        model = make_pipeline(StandardScaler(), model)
    expected = accuracy(SVC(kernel="linear"), X[-1000 - N :], X, y[-1000 - N :])
    assert accuracy(model, contradicted(X, y, values), X, y) > expected - 0.015


@pytest.mark.slow
@pytest.mark.parametrize(
    ("n_train", "n_features", "parameters"),
    [
        (20, 4, {}),
        (N, 200, {}),
        (N, 4, {"noise": 1.0}),
        (N, 4, {"fit_intercept": False}),
        (N, 4, {"kernel": lambda A, B: A @ B.T}),
        (N, 4, {"kernel": "poly", "gamma": "evidence"}),
        (60, 4, {"solver": "billiard", "n_draws": 200}),
        (60, 4, {"solver": "gibbs", "n_draws": 400}),
    ],
)
def test_a_gross_error_costs_no_more_than_its_absence(n_train, n_features, parameters):
    X, y = one_informative_feature(n_train, n_features)
    model = BayesPointClassifier(random_state=0, **{"kernel": "linear"} | parameters)
    kept = np.arange(len(y)) != np.argmin(y)
    expected = accuracy(model, X[kept], X, y[kept])
    assert accuracy(model, contradicted(X, y, [999]), X, y) > expected - 0.02


def test_a_gross_error_is_found_among_many_classes_and_in_sparse_data():
    X, _ = one_informative_feature()
    y = np.digitize(X[:, 0], [-0.5, 0.5])
    model = BayesPointClassifier(kernel="linear")
    expected = accuracy(model, X, X, y)
    assert accuracy(model, sp.csr_array(contradicted(X, y, [999])), X, y) > expected - 0.02


def test_without_noise_even_a_gross_error_is_obeyed():
    X, y = one_informative_feature(12, 30)
    spoilt = contradicted(X, y, [999])[:12]
    assert BayesPointClassifier(kernel="linear", noise=0).fit(spoilt, y[:12]).margin_ > 0
    X, y = one_informative_feature()
    with pytest.raises(NotSeparableError):
        fitted(contradicted(X, X[:, 0] > 0, [999]), X[:, 0] > 0, kernel="linear", noise=0)


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["linear", "poly"])
def test_ordinary_data_and_a_rare_class_far_away_have_no_gross_errors(kernel):
    X, y = one_informative_feature()
    far = np.arange(len(y)) < 3
    agreeing = contradicted(X, 1 - y, [999])
    rare = np.where(far[:, None], X + np.array([500, 0, 0, 0]), X), np.where(far, 2, y)
    for data, labels in [clusters(2), clusters(4), (X, y), (agreeing, y), rare]:
        model = fitted(data, labels, kernel=kernel)
        assert model._fitted.evidence.get(FittedPosterior).gross_errors is None
    assert_array_equal(model.predict(data[far]), 2)


def test_certificates_stay_true_with_a_gross_error():
    X, y = one_informative_feature()
    clean = fitted(X, y, kernel="linear")
    assert certify(clean, bounds=bound_gibbs).rigorous
    X = contradicted(X, y, [40])
    model = pickle.loads(pickle.dumps(fitted(X, y, kernel="linear")))
    with warnings.catch_warnings(action="ignore"):
        assert not certify(model, bounds=bound_gibbs).rigorous
    assert certify(model, bounds=bound_pac_bayes).rigorous
    draws = model.sample_posterior(100, random_state=0)
    assert draws.errors(X[N:], y[N:]).mean() < 0.17

    # The Gaussian that PAC-Bayes is told of, written down over (w, b), errs on the gross error.
    posterior = model._fitted.evidence.get(FittedPosterior)
    features = (2 * y[:N, None] - 1) * np.column_stack([X[:N], np.ones(N)])
    precision, site_mean = posterior.site_precisions[0], posterior.site_means[0]
    covariance = np.linalg.inv(np.eye(5) + features.T * precision @ features)
    mean = covariance @ features.T @ (precision * site_mean)
    errors = ndtr(-features @ mean / np.sqrt(np.diag(features @ covariance @ features.T)))
    divergence = (np.trace(covariance) + mean @ mean - 5 - np.linalg.slogdet(covariance)[1]) / 2
    assert errors[np.argmin(y)] > 0.99
    assert_allclose(posterior.gaussians, [(errors.mean(), divergence)])


def rare_class(n_rare=40):
    y = np.repeat([0, 1, 0, 1], [N, n_rare, 500, 500])
    X = np.random.default_rng(0).normal(size=(len(y), 5)) + 0.8 * y[:, None]
    return X[:-1000], y[:-1000], X[-1000:], y[-1000:]


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("gamma", ["scale", "evidence"])
@pytest.mark.parametrize("form", ["balanced", "times 10", "whole numbers"])
def test_balancing_sample_weights_do_not_collapse_the_noise(form, gamma):
    X, y, X_test, y_test = rare_class()
    balanced = compute_sample_weight("balanced", y)
    weights = {"balanced": balanced, "times 10": 10 * balanced, "whole numbers": 1 + 7 * y}[form]
    model = BayesPointClassifier(gamma=gamma).fit(X, y, weights)
    assert model.noise_ >= BayesPointClassifier(gamma=gamma).fit(X, y).noise_
    assert model.score(X_test, y_test) > SVC().fit(X, y, weights).score(X_test, y_test) - 0.02


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("low_rank", [False, True])
def test_oversampling_is_weighting(switch, low_rank, container):
    X, y, X_test, _ = rare_class(20)
    if low_rank:
        switch()
    counts = 1 + 7 * y
    model = BayesPointClassifier(kernel="poly" if low_rank else "rbf", degree=2, coef0=1, tol=1e-8)
    weighted = clone(model).fit(container(X), y, counts)
    order = np.random.default_rng(0).permutation(np.repeat(np.arange(len(y)), counts))
    model.fit(container(X[order]), y[order])
    assert model.noise_ == weighted.noise_ > 0.1
    assert_allclose(model.decision_function(X_test), weighted.decision_function(X_test), atol=1e-4)


def test_one_enormous_weight_does_not_drown_the_other_samples():
    X, y = clusters()
    model = BayesPointClassifier().fit(X[:N], y[:N], np.where(np.arange(N) == 0, 1e6, 1))
    assert error(model, X, y) < error(fitted(X, y), X, y) + 0.03


@pytest.mark.filterwarnings("error")
def test_repeats_of_discrete_samples_are_evidence():
    """Parity looks like pure noise on the 16 distinct samples, and only their repeats prove it."""
    X = np.random.default_rng(0).integers(2, size=(N, 4))
    y = X.sum(axis=1) % 2
    assert BayesPointClassifier().fit(X, y).score(X, y) == 1


def test_counts_that_collapse_the_noise_warn_with_a_remedy_that_works():
    X = np.array(list(np.ndindex(5, 5)), float)
    random = np.random.default_rng(0)
    y, counts = random.random(25) < X[:, 0] / 4, random.integers(500, 2000, 25)
    with pytest.warns(UserWarning, match="divide them by their mean") as caught:
        BayesPointClassifier().fit(X, y, counts)
    assert caught[0].filename == __file__
    assert BayesPointClassifier().fit(X, y, counts / counts.mean()).noise_ > 0.1
