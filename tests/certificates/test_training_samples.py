"""The bounds that read the training samples, against explicit features."""

import copy
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import make_classification
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, GroupKFold

import sklearn_margins as sm
from benchmarks._data import load
from sklearn_margins._certificates.theorems import gaussians
from sklearn_margins._certificates.theorems.known_samples import known_samples
from sklearn_margins._certificates.transductive import leading_coordinates
from sklearn_margins._core import assembly
from sklearn_margins.exceptions import BoundNotApplicableError

SHARP = sm.bound_pac_bayes.with_options(sharp=True)
DATA = Path(__file__).parents[3] / "shared" / "data"


@pytest.fixture
def keeping_no_samples(monkeypatch):
    """Small training sets then stand for those that are too large to keep."""
    monkeypatch.setattr(assembly, "_MOST_KEPT_VALUES", 0)


def unit_features(X):
    features = np.column_stack([X, np.ones(len(X))])
    return features / np.linalg.norm(features, axis=1, keepdims=True)


def test_shapes_are_those_of_the_explicit_covariance(blobs):
    X, y = blobs(80, spread=1.5)
    training = sm.MaxMarginSVC(kernel="linear").fit(X, y)._margins
    margins, features = training.problems()[0].normalized_margins(), unit_features(X)
    weights = np.exp(-((margins / np.quantile(abs(margins), 0.25)) ** 2) / 2) + 1e-4
    _, *shapes = gaussians.shapes(known_samples(training, X), np.arange(80), margins)
    for strength, shape in zip(3.0 ** np.arange(-2, 9), shapes, strict=True):
        covariance = np.linalg.inv(np.eye(3) + strength * (features.T * weights) @ features)
        divergence = (np.trace(covariance) - 3 - np.linalg.slogdet(covariance)[1]) / 2
        assert shape.divergence == pytest.approx(divergence)
        assert shape.spreads**2 == pytest.approx((features @ covariance * features).sum(1), 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("multi_class", ["ovr", "ovo"])
def test_every_form_of_the_samples_gives_the_same_bounds(blobs, multi_class):
    X, y = blobs(150, 3, spread=0.8)
    forms = [
        ("rbf", X),
        ("rbf", sp.csr_array(X)),
        ("precomputed", rbf_kernel(X, gamma=0.5)),
        (lambda a, b: rbf_kernel(a, b, gamma=0.5), X.tolist()),
    ]
    values = []
    for kernel, data in forms:
        model = sm.MaxMarginSVC(kernel=kernel, gamma=0.5, tol=1e-8, multi_class=multi_class)
        model.fit(data, y)
        values.append([SHARP(model, data), sm.bound_empirical_covering(model, data)])
        assert sm.bound_pac_bayes(model) <= SHARP(model) <= values[-1][0] + 1e-3
    assert np.ptp(values, axis=0).max() < 1e-3


@pytest.mark.parametrize(
    "model",
    [
        sm.MaxMarginSVC(gamma=0.5, multi_class="ovr"),
        sm.KernelPerceptronClassifier(gamma=0.5, noise=1, prediction="averaged", random_state=0),
        sm.BayesPointClassifier(gamma=0.5),
    ],
)
def test_the_joint_bound_is_centred_on_the_scores_that_predict(blobs, model):
    X, y = blobs(120, 3, spread=1)
    scores = model.fit(X, y).decision_function(X)
    rivals = np.where(np.eye(3, dtype=bool)[y], -np.inf, scores).max(axis=1)
    coefficients, kernel = model.dual_coef_, rbf_kernel(model.support_vectors_, gamma=0.5)
    square = np.sum(coefficients @ kernel * coefficients) + np.sum(model.intercept_**2)
    margin = np.mean(scores[np.arange(120), y] - rivals) / np.sqrt(2 * square)
    certificate = sm.certify(model, bounds=sm.bound_pac_bayes, X_train=X)
    assert certificate.facts["mean_margin"] == pytest.approx(margin, 1e-4)


def test_other_samples_are_not_taken_for_the_training_set(blobs, keeping_no_samples):
    X, y = blobs(spread=1)
    model = sm.MaxMarginSVC(gamma=0.5).fit(X, y)
    assert SHARP(model, X[::-1]) == SHARP(model, X[:50]) == SHARP(model) < SHARP(model, X)
    with pytest.raises(ValueError, match="same order"):
        sm.certify(model, X_train=X[::-1])


@pytest.mark.skipif(not DATA.exists(), reason="needs the benchmark sets")
@pytest.mark.parametrize("name", ["twonorm", "banana", "spam"])
def test_shaping_cuts_the_bound_by_a_third(name):
    X, y, *_ = load(name, DATA, 1500)
    model = sm.MaxMarginSVC(gamma=1 / X.shape[1]).fit(X, y)
    assert SHARP(model) / sm.bound_pac_bayes(model) < 2 / 3


@pytest.mark.parametrize("container", [np.array, sp.csr_array])
def test_empirical_covering_reads_the_spectrum_or_takes_the_worst(
    blobs, container, keeping_no_samples
):
    X, y = blobs(4000, spread=1)
    X = X * [1, 0.01] + [5, 0]
    model = sm.MaxMarginSVC(kernel="linear").fit(container(X), y)
    margins, features = model._margins.problems()[0].normalized_margins(), unit_features(X)
    expected = sm.bounds.empirical_covering(margins, np.linalg.svd(features, compute_uv=False) ** 2)
    worst = sm.bounds.empirical_covering(margins, [4000 / 3] * 3)
    assert -sm.bound_empirical_covering(model, container(X)) == expected < worst < 1
    assert -sm.bound_empirical_covering(model, X[:800]) == worst


def test_empirical_covering_refuses_a_large_kernel_matrix(blobs):
    with pytest.raises(BoundNotApplicableError, match="too long"):
        sm.bound_empirical_covering(sm.MaxMarginSVC(gamma=0.5).fit(*blobs(3001)))


@pytest.mark.parametrize("gamma", [0.5, 1e9])
def test_the_coordinates_ignore_the_order_of_the_samples(blobs, gamma):
    X, y = blobs(300)
    model = sm.MaxMarginSVC(gamma=gamma).fit(X, y)._model
    backwards = leading_coordinates(model, X[::-1].copy())
    np.testing.assert_array_equal(leading_coordinates(model, X), backwards[::-1])


@pytest.mark.slow
def test_a_certificate_about_unlabeled_samples(blobs, keeping_no_samples):
    (X, y), (X_new, y_new) = blobs(400, spread=0.8), blobs(300, spread=0.8, seed=1)
    model = sm.MaxMarginSVC(gamma=0.2).fit(X, np.array(["a", "b"])[y])
    certificate = sm.certify(model, X_train=X, X_unlabeled=X_new)
    assert np.mean((model.predict(X_new) == "b") != y_new) < certificate.bound < 0.25
    assert (certificate.about, certificate.rigorous) == ("unlabeled samples", True)
    assert "not a bound on the true error" in str(certificate)
    assert not sm.certify(model, X_train=X, X_unlabeled=X).rigorous
    with pytest.raises(ValueError, match="X_train must be"):
        sm.certify(model, X_unlabeled=X_new)
    with pytest.raises(ValueError, match="leave out"):
        sm.certify(model, X_new, y_new, X_train=X, X_unlabeled=X_new)
    with pytest.raises(BoundNotApplicableError, match="two classes"):
        sm.certify(model.fit(*blobs(n_classes=3)), X_train=X, X_unlabeled=X_new)


def test_a_huge_column_does_not_hide_that_the_samples_are_others(blobs, keeping_no_samples):
    X, y = blobs(spread=3)
    X = np.column_stack([X, np.full(len(y), 1.7e18)])
    model = sm.MaxMarginSVC(gamma=3.0, C=100).fit(X, y)
    assert "X_train" in sm.certify(model, bounds=sm.bound_pac_bayes).notes[0]
    assert not sm.certify(model, bounds=sm.bound_pac_bayes, X_train=X).notes
    for others in (X * [0, 0, 1], X[::-1]):
        with pytest.raises(ValueError, match="X_train must be"):
            sm.certify(model, X_train=others)


@pytest.mark.parametrize("container", [np.array, sp.csr_array])
@pytest.mark.parametrize(
    "model",
    [
        sm.MaxMarginSVC(gamma=0.5),
        sm.KernelPerceptronClassifier(gamma=0.5, noise=1, random_state=0),
        sm.BayesPointClassifier(gamma=0.5),
    ],
)
def test_a_model_keeps_its_own_copy_of_a_small_training_set(blobs, model, container, monkeypatch):
    X, y = blobs(spread=1)
    given = container(X)
    model.fit(given, y)
    given *= 0
    kept = copy.deepcopy(model)
    monkeypatch.setattr(assembly, "_MOST_KEPT_VALUES", 0)
    model.fit(container(X), y)
    for scorer in (SHARP, sm.bound_empirical_covering):
        assert scorer(kept) == pytest.approx(scorer(model, container(X)))


@pytest.mark.slow
@pytest.mark.parametrize(
    "spoil",
    [lambda X: X + 2, lambda X: X + 100, lambda X: 2 * X, lambda X: np.tile(X[:100], (6, 1))],
    ids=["shifted", "far away", "stretched", "repeated"],
)
def test_unlabeled_samples_that_visibly_differ_void_the_certificate(blobs, spoil):
    model = sm.MaxMarginSVC(gamma=0.2).fit(*blobs(600, spread=0.8))
    certificate = sm.certify(model, X_unlabeled=spoil(blobs(600, spread=0.8, seed=1)[0]))
    assert not certificate.rigorous
    assert "differ from the training samples" in str(certificate)


@pytest.mark.slow
@pytest.mark.parametrize("decimals", [0, 1, 9])
@pytest.mark.parametrize("n_new", [1, 30, 900])
def test_unlabeled_samples_from_the_same_source_raise_no_alarm(blobs, decimals, n_new):
    X, y = blobs(1200, spread=0.8)
    order = np.random.default_rng(0).permutation(len(y))
    X, y = X[order].round(decimals), y[order]
    model = sm.MaxMarginSVC(gamma=0.2).fit(X[:300], y[:300])
    assert sm.certify(model, X_unlabeled=X[300:][:n_new]).rigorous


def test_the_transductive_bound_refuses_groups(blobs):
    X, y = blobs()
    search = GridSearchCV(sm.MaxMarginSVC(), {"gamma": [0.5]}, cv=GroupKFold(3))
    search.fit(X, y, groups=np.arange(len(y)) // 10)
    with pytest.raises(BoundNotApplicableError, match="groups"):
        sm.certify(search, X_train=X, X_unlabeled=blobs(seed=1)[0])


def test_a_model_whose_terms_cancel_knows_its_training_set():
    X = np.tile(np.random.default_rng(0).normal(size=(50, 5)), (2, 1))
    assert sm.certify(sm.MaxMarginSVC(gamma=0.1).fit(X, np.repeat([0, 1], 50)), X_train=X).vacuous


@pytest.mark.slow
def test_scores_far_beyond_the_margin_are_right_despite_huge_terms():
    X, y = make_classification(1500, 10, random_state=0)
    y[:300] = 2 + np.arange(300) // 3
    X = 100 * X + 1000
    model = sm.MaxMarginSVC(kernel="poly").fit(X, y)
    assert model._margins.gives_scores(X)
