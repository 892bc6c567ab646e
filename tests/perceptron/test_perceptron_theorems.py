"""The properties that the bounds rest on, and the two sparsity theorems."""

import math
import pickle

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_digits, load_iris, make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from sklearn_margins import KernelPerceptronClassifier, MaxMarginSVC, sparsify
from sklearn_margins._core.compression import Compression
from sklearn_margins._core.margins import Margins
from sklearn_margins._perceptron.evidence import Mistakes

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

SEEDS = st.integers(0, 10**6)
X, y = make_classification(150, 5, n_informative=3, flip_y=0, class_sep=2, random_state=1)
DIGITS, NAMES = load_digits(n_class=4, return_X_y=True)


def perceptron(**parameters):
    return KernelPerceptronClassifier(**{"gamma": 0.5, "noise": 0, "random_state": 0} | parameters)


def with_margin(seed, n_features, gap, n_rows=60):
    """Rows of many lengths on which the unit vector w has a normalised margin above ``gap``."""
    rng = np.random.default_rng(seed)
    w, across = rng.normal(size=n_features), rng.normal(size=(n_rows, n_features))
    w /= np.linalg.norm(w)
    across -= np.outer(across @ w, w)
    across /= np.linalg.norm(across, axis=1, keepdims=True)
    labels, cosines = np.arange(n_rows) % 2, gap + (1 - gap) * rng.uniform(0.01, 0.5, (n_rows, 1))
    rows = (2 * labels[:, None] - 1) * cosines * w + np.sqrt(1 - cosines**2) * across
    return rows * rng.uniform(0.1, 10, (n_rows, 1)), labels, w


def linear_model(w):
    model = LogisticRegression(fit_intercept=False)
    model.coef_, model.intercept_, model.classes_ = w[None], np.zeros(1), np.arange(2)
    return model


STABLE = [
    {},
    {"noise": 0.5},
    {"noise": "auto", "kernel": "poly", "coef0": 1},
    {"target_margin": 0.05},
    {"max_iter": 2},
    {"max_support": 8},
    {"class_weight": {0: 3}},
    {"kernel": "linear", "normalize_updates": False},
    {"kernel": "sigmoid"},
    {"order": "worst_first", "noise": 0.5},
]


@pytest.mark.slow
@pytest.mark.parametrize("variant", STABLE, ids=str)
@settings(max_examples=6)
@given(SEEDS, st.integers(2, 3))
def test_the_last_iterate_is_stable(variant, seed, n_classes):
    rows, labels = make_classification(
        90, 4, n_informative=3, n_redundant=0, n_classes=n_classes, class_sep=1.5, random_state=seed
    )
    model = perceptron(**{"shuffle": False, "max_iter": 20} | variant).fit(rows, labels)
    facts = model._fitted.evidence[Compression]
    erred = np.isin(np.arange(90), np.hstack(model.mistake_rows_))
    wrong = model.predict(rows) != labels
    assert facts.counts[:2] == (erred.sum(), (wrong & ~erred).sum())
    assert facts.is_stable
    assert sum(facts.counts[:2]) == (erred | wrong).sum()
    for kept in (erred, erred | wrong | (np.arange(90) % 3 == 0)):
        again = clone(model).fit(rows[kept], labels[kept])
        assert_allclose(again.decision_function(rows), model.decision_function(rows), atol=1e-9)


@pytest.mark.parametrize("prediction", ["averaged", "voted"])
def test_averages_and_votes_need_only_the_support_vectors_and_their_positions(prediction):
    rows, labels = make_classification(150, 4, flip_y=0.02, class_sep=1.5, random_state=5)
    model = perceptron(prediction=prediction, shuffle=False, max_iter=2).fit(rows, labels)
    outside = np.setdiff1d(np.arange(150), model.support_)
    facts = model._fitted.evidence[Compression]
    assert facts.counts.n_errors == np.sum(model.predict(rows[outside]) != labels[outside])
    assert not facts.is_stable

    # Any row that never errs can stand in for all the others.
    filled, filled_labels = rows.copy(), labels.copy()
    for stand_in in outside:
        filled[outside], filled_labels[outside] = rows[stand_in], labels[stand_in]
        again = clone(model).fit(filled, filled_labels)
        if np.array_equal(again.support_, model.support_):
            break
    assert_allclose(again.decision_function(rows), model.decision_function(rows), atol=1e-9)


@pytest.mark.parametrize(
    ("variant", "offered"),
    [
        ({}, "compression stable margins novikoff"),
        ({"noise": "auto"}, "compression stable margins novikoff"),
        ({"noise": 1.0, "order": "worst_first"}, "compression stable margins novikoff"),
        ({"max_iter": 1}, "compression stable margins"),
        ({"target_margin": 0.01}, "compression stable margins"),
        ({"normalize_updates": False}, "compression stable margins"),
        ({"class_weight": {0: 2}}, "compression stable margins"),
        ({"max_support": 100}, "compression stable margins"),
        ({"kernel": "sigmoid", "noise": 50.0}, "compression stable"),
        ({"prediction": "averaged"}, "compression margins"),
        ({"prediction": "voted"}, "compression"),
    ],
    ids=str,
)
def test_each_variant_offers_its_own_bounds(variant, offered):
    evidence = perceptron(**variant).fit(X, y).set_params(prediction="last")._fitted.evidence
    has = {
        "compression": not evidence.obstacle(Compression),
        "stable": evidence[Compression].is_stable,
        "margins": not evidence.obstacle(Margins),
        "novikoff": not evidence.obstacle(Mistakes),
    }
    assert [name for name, value in has.items() if value] == offered.split()
    assert not evidence.provenance.caveats + evidence[Compression].counts.caveats


def test_a_stream_offers_no_bound_on_its_training_rows():
    evidence = perceptron().fit(X, y).partial_fit(X, y)._fitted.evidence
    assert all(map(evidence.obstacle, (Compression, Margins, Mistakes)))
    assert "partial_fit" in evidence.obstacle(Margins)


def test_rows_grouped_by_class_need_shuffling():
    flowers, kinds = load_iris(return_X_y=True)
    assert (
        perceptron(noise=1, shuffle=False)
        .fit(flowers, kinds)
        ._fitted.evidence[Compression]
        .counts.caveats
    )
    assert not perceptron(noise=1).fit(flowers, kinds)._fitted.evidence[Compression].counts.caveats
    assert (
        not perceptron(noise=1, shuffle=False)
        .fit(X, y)
        ._fitted.evidence[Compression]
        .counts.caveats
    )


@settings(max_examples=25)
@given(SEEDS, st.integers(2, 12), st.floats(0.05, 0.8), st.sampled_from(["cyclic", "worst_first"]))
def test_novikoffs_bound(seed, n_features, gap, order):
    rows, labels, _ = with_margin(seed, n_features, gap)
    model = perceptron(kernel="linear", fit_intercept=False, order=order).fit(rows, labels)
    assert model.n_mistakes_ <= gap**-2
    assert model.n_mistakes_ <= math.floor(model._mistakes.novikoff_margins()[0] ** -2)


@pytest.mark.parametrize("noise", [0.0, 0.7])
@pytest.mark.parametrize("kernel", ["rbf", "precomputed", lambda A, B: rbf_kernel(A, B, gamma=0.5)])
def test_novikoffs_margin_is_the_widest_on_the_support_vectors(kernel, noise):
    K = rbf_kernel(X, gamma=0.5)
    model = perceptron(kernel=kernel, noise=noise).fit(K if kernel == "precomputed" else X, y)
    support, signs = model.support_, 2 * y[model.support_] - 1
    block = (K[np.ix_(support, support)] + 1 + noise * np.eye(len(support))) / (2 + noise)
    root = np.linalg.cholesky(block * np.outer(signs, signs))
    alpha = scipy.optimize.nnls(root.T, np.linalg.solve(root, np.ones(len(support))))[0]
    widest = alpha.sum() ** -0.5
    assert 0.99 * widest < model._mistakes.novikoff_margins()[0] <= widest


def test_novikoffs_margin_takes_each_samples_own_noise():
    model = perceptron(kernel="linear", noise="auto").fit(X, y)
    K, signs = X[model.support_] @ X[model.support_].T, 2 * y[model.support_] - 1
    K += np.diag(K.diagonal() / 10) + 1
    steps = signs / np.sqrt(K.diagonal())
    root = np.linalg.cholesky(K * np.outer(steps, steps))
    widest = scipy.optimize.nnls(root.T, np.linalg.solve(root, np.ones(len(K))))[0].sum() ** -0.5
    assert 0.99 * widest < model._mistakes.novikoff_margins()[0] <= widest
    assert model.n_mistakes_ <= widest**-2


def test_without_the_kernel_novikoffs_margin_is_the_perceptrons_own():
    K, labels = np.eye(600) + 0.001, np.arange(600) % 2
    model = perceptron(kernel="precomputed", noise=0.5).fit(K, labels)
    alpha, block = (
        model.dual_coef_[0],
        (K + 1 + 0.5 * np.eye(600))[model.support_][:, model.support_],
    )
    own = (np.sign(alpha) * (block @ alpha)).min() / np.sqrt(alpha @ block @ alpha * block[0, 0])
    assert len(alpha) > 512
    assert_allclose(model._mistakes.novikoff_margins(), own)


# sparsify


@settings(max_examples=25)
@given(SEEDS, st.integers(2, 30), st.floats(0.05, 0.8))
def test_a_margin_limits_the_support_vectors(seed, n_features, gap):
    rows, labels, w = with_margin(seed, n_features, gap)
    sparse = sparsify(linear_model(w), rows, labels)
    assert len(sparse.support_) <= gap**-2
    assert sparse.score(rows, labels) == 1


@settings(max_examples=25)
@given(SEEDS, st.integers(2, 30), st.floats(0.05, 0.95))
def test_a_margin_limits_the_weights(seed, n_features, share):
    rows, labels, w = with_margin(seed, n_features, math.sqrt(1 - share))
    sparse = sparsify(linear_model(w), rows, labels, weight_share=share)
    assert np.count_nonzero(sparse.coef_) <= math.ceil(share * n_features)
    assert sparse.score(rows, labels) == 1
    assert len(sparsify(linear_model(w), rows, labels).support_) <= math.ceil(share * n_features)


@pytest.mark.parametrize(
    "model",
    [
        MaxMarginSVC(gamma=1e-3, C=100),
        MaxMarginSVC(gamma=1e-3, C=100, multi_class="ovr"),
        perceptron(gamma=1e-3, target_margin=0.05, prediction="averaged"),
    ],
    ids=["ovo", "ovr", "perceptron"],
)
def test_many_classes_keep_their_problems_and_their_limits(model):
    before = model.fit(DIGITS, NAMES).decision_function(DIGITS)
    sparse = pickle.loads(pickle.dumps(sparsify(model, DIGITS, NAMES)))
    margins = np.array(
        [problem.normalized_margins().min() for problem in model._margins.problems()]
    )
    assert (sparse.n_mistakes_ <= margins**-2).all()
    assert (sparse.n_mistakes_ <= sparse._mistakes.novikoff_margins() ** -2).all()
    assert len(sparse.support_) < len(model.support_) / 2
    assert sparse.score(DIGITS, NAMES) == 1
    assert not sparse._fitted.evidence.provenance.caveats
    assert_array_equal(model.decision_function(DIGITS), before)


@pytest.mark.parametrize("kind", [SVC, MaxMarginSVC])
def test_a_fitted_gamma_is_still_paid_for(kind):
    sparse = sparsify(kind(C=100).fit(DIGITS, NAMES), DIGITS, NAMES)
    assert sparse.score(DIGITS, NAMES) == 1
    assert sparse._fitted.evidence.provenance.gamma_share < 2**-23


def test_a_precomputed_kernel_can_be_sparsified():
    K = rbf_kernel(DIGITS, gamma=1e-3)
    assert sparsify(SVC(kernel="precomputed", C=100).fit(K, NAMES), K, NAMES).score(K, NAMES) == 1


def test_a_margin_too_thin_for_the_perceptron_gives_back_a_marked_copy():
    rows, labels = np.array([[0.0], [999.9], [1000.1], [2000]]), [0, 0, 1, 1]
    model = MaxMarginSVC(kernel="linear", C=np.inf).fit(rows, labels)
    sparse = sparsify(model, rows, labels)
    assert_array_equal(sparse.support_, [1, 2])
    assert sparse._fitted.evidence.provenance.caveats
    assert not model._fitted.evidence.provenance.caveats


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("kind", [SVC, MaxMarginSVC])
def test_few_weights_have_margin_bounds_and_no_compression_bound(kind, form):
    model = kind(kernel="linear").fit(form(DIGITS), NAMES)
    result = sparsify(model, form(DIGITS), NAMES, weight_share=0.75)
    sparse = pickle.loads(pickle.dumps(result))
    assert (np.count_nonzero(sparse.coef_, axis=1) <= 48).all()
    assert sparse.score(DIGITS, NAMES) == 1
    evidence, pair = result._fitted.evidence, NAMES < 2
    assert all(map(evidence.obstacle, (Compression, Mistakes)))
    scores = (1 - 2 * NAMES[pair]) * (DIGITS[pair] @ sparse.coef_[0] + sparse.intercept_[0])
    assert_allclose(result._margins.problems()[0].scores, scores)
    assert_allclose(result._margins.problems()[0].weight_norm, np.linalg.norm(sparse.coef_[0]))


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        (SVC(C=1e-3), {}, "without errors"),
        (SVC(kernel="sigmoid"), {}, "no margin"),
        (make_pipeline(GaussianNB()), {}, "kernel or linear classifier"),
        (SVC(C=100), {"weight_share": 0.5}, "linear model"),
        (SVC(kernel="linear"), {"weight_share": 0.01}, "Raise weight_share"),
        (SVC(kernel="linear"), {"weight_share": 0}, "weight_share"),
    ],
)
def test_sparsify_refuses(model, options, cause):
    with pytest.raises(ValueError, match=cause):
        sparsify(model.fit(DIGITS, NAMES), DIGITS, NAMES, **options)


def test_sparsify_pairs_classes_that_cannot_be_separated_from_the_rest():
    X, y = np.r_[-5:-4:20j, -0.5:0.5:20j, 4:5:20j][:, None], np.arange(60) // 20
    sparse = sparsify(LogisticRegression().fit(X, y), X, y)
    assert sparse.score(X, y) == 1
    assert len(sparse.support_) < 10
    assert "in pairs" in sparse._fitted.evidence.provenance.caveats[0].cause
