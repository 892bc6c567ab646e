"""MaxMarginSVC beside scikit-learn's SVC."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_digits, make_classification
from sklearn.ensemble import BaggingClassifier, StackingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import RFE
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_validate
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_margins import MaxMarginSVC


def blobs(n_classes, n=160):
    return make_classification(n, 6, n_informative=4, n_classes=n_classes, random_state=1)


def dense(matrix):
    return matrix.toarray() if sp.issparse(matrix) else matrix


@pytest.mark.slow
@parametrize_with_checks([MaxMarginSVC(), MaxMarginSVC(kernel="linear", multi_class="ovr")])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_defaults_are_svcs():
    theirs = SVC().get_params() | {"probability": False}
    assert {name: MaxMarginSVC().get_params()[name] for name in theirs} == theirs


@pytest.mark.parametrize("container", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
def test_attributes_have_svcs_shapes_order_and_signs(kernel, n_classes, container):
    X, y = blobs(n_classes)
    X, y = container(X), np.array(list("dbca"))[y]
    options = {
        "kernel": kernel,
        "tol": 1e-9,
        "class_weight": {"b": 2},
        "gamma": 0.002 if kernel == "sigmoid" else 0.02,
        "coef0": 0.1,
    }
    ours, theirs = MaxMarginSVC(**options).fit(X, y), SVC(**options).fit(X, y)
    for name in [
        "classes_",
        "support_",
        "n_support_",
        "class_weight_",
        "shape_fit_",
        "fit_status_",
    ]:
        assert_array_equal(getattr(ours, name), getattr(theirs, name), strict=True)
    for name in ["support_vectors_", "dual_coef_", "intercept_"] + ["coef_"] * (kernel == "linear"):
        assert sp.issparse(getattr(ours, name)) == sp.issparse(getattr(theirs, name))
        assert_allclose(dense(getattr(ours, name)), dense(getattr(theirs, name)), atol=2e-3)
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    for change in [
        {},
        {"break_ties": True},
        {"break_ties": False, "decision_function_shape": "ovo"},
    ]:
        ours.set_params(**change), theirs.set_params(**change)
        assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-4)
        assert_array_equal(ours.predict(X), theirs.predict(X))


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["sonar", "heart", "ionosphere", "pima", "dna", "spam", "banana", "twonorm"]
)
def test_predictions_agree_on_real_data(real_data, name):
    X, y, X_test, _ = real_data(name)
    ours, theirs = MaxMarginSVC(C=10).fit(X, y), SVC(C=10).fit(X, y)
    assert np.mean(ours.predict(X_test) == theirs.predict(X_test)) >= 0.998


def test_one_vs_rest_equals_wrapped_svcs():
    X, y = blobs(4)
    ours = MaxMarginSVC(multi_class="ovr", tol=1e-8).fit(X, y)
    theirs = OneVsRestClassifier(SVC(tol=1e-8)).fit(X, y)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-5)
    assert ours.dual_coef_.shape == (4, len(ours.support_))


def test_margins_and_slack_follow_their_definitions():
    X, y = blobs(3)
    X += 5
    model = MaxMarginSVC(kernel="linear", decision_function_shape="ovo").fit(X, y)
    signs = np.array([[1, 1, np.nan], [-1, np.nan, 1], [np.nan, -1, -1]])[y]
    scores, norms = signs * model.decision_function(X), np.linalg.norm(model.coef_, axis=1)
    assert_allclose(model.weight_norm_, norms)
    assert_allclose(model.margins_, scores / norms / np.linalg.norm(X, axis=1)[:, None], atol=1e-10)
    assert_allclose(model.margin_, np.nanmin(scores, axis=0) / norms)
    assert_allclose(model.normalized_margin_, np.nanmin(model.margins_, axis=0))
    assert_allclose(model.slack_, np.maximum(1 - scores, 0), atol=1e-10)
    assert_array_equal(model.slack_case_, (scores < 0.999) + 1.0 * (scores < 0) + 0 * signs)


@pytest.mark.parametrize(
    "options", [{}, {"class_weight": "balanced"}, {"slack_budget": 40}], ids=str
)
def test_a_weight_is_a_number_of_copies(options):
    X, y = blobs(3)
    counts, model = np.arange(160) % 4, MaxMarginSVC(tol=1e-9, **options)
    weighted = model.fit(X, y, counts).decision_function(X)
    assert np.isnan(model.margins_[counts == 0]).all()
    copies = model.fit(np.repeat(X, counts, axis=0), np.repeat(y, counts)).decision_function(X)
    assert_allclose(weighted, copies, atol=1e-6)


@pytest.mark.parametrize("cache_size", [200, 0.01])
@pytest.mark.parametrize("normalize", [False, True])
def test_a_callable_kernel_on_strings(normalize, cache_size):
    def count(words):
        return np.array([[word.count(letter) for letter in "abc"] for word in words], float)

    def kernel(left, right):
        assert isinstance(left, list)
        return count(left) @ count(right).T

    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abc"), 9)) for _ in range(90)]
    y = [word.count("a") > word.count("b") for word in words]
    options = {"normalize_kernel": normalize, "tol": 1e-9}
    model = MaxMarginSVC(kernel=kernel, cache_size=cache_size, **options).fit(words, y)
    explicit = MaxMarginSVC(kernel="linear", **options).fit(count(words), y)
    assert_allclose(
        model.decision_function(words), explicit.decision_function(count(words)), atol=1e-6
    )


def test_frames_and_memory_maps(tmp_path):
    X, y = blobs(2)
    np.save(tmp_path / "X.npy", X)
    expected, names = MaxMarginSVC().fit(X, y).decision_function(X), list("abcdef")
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    for rows in (mapped, pd.DataFrame(X, columns=names), pl.DataFrame(X, schema=names)):
        assert_array_equal(MaxMarginSVC().fit(rows, y).decision_function(rows), expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: BaggingClassifier(model, random_state=0),
        lambda model: CalibratedClassifierCV(model),
        lambda model: RFE(model, n_features_to_select=3),
        lambda model: StackingClassifier([("svm", model)]),
        OneVsRestClassifier,
    ],
)
def test_inside_meta_estimators(wrap):
    X, y = blobs(3)
    ours, theirs = (
        wrap(kind(kernel="linear", C=0.1, tol=1e-5)).fit(X, y) for kind in (MaxMarginSVC, SVC)
    )
    assert np.mean(ours.predict(X) == theirs.predict(X)) > 0.99


def test_weights_are_routed():
    X, y = blobs(2)
    with sklearn.config_context(enable_metadata_routing=True):
        model = (
            MaxMarginSVC()
            .set_fit_request(sample_weight=True)
            .set_score_request(sample_weight=False)
        )
        result = cross_validate(model, X, y, params={"sample_weight": np.where(y, 1, 1e-4)})
    assert_allclose(result["test_score"], 0.5, atol=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("multi_class", ["ovo", "ovr"])
@pytest.mark.parametrize("n_classes", [2, 10])
def test_probabilities_are_about_as_good_as_svcs(n_classes, multi_class):
    X, y = load_digits(return_X_y=True)
    y, train, test = y % n_classes, slice(0, None, 2), slice(1, None, 2)
    ours = MaxMarginSVC(probability=True, random_state=0, multi_class=multi_class)
    p = ours.fit(X[train], y[train]).predict_proba(X[test])
    assert_allclose(p.sum(axis=1), 1)
    assert_allclose(np.exp(ours.predict_log_proba(X[test])), p)
    if "probability" not in SVC().get_params():
        pytest.skip("this SVC has no probabilities")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        theirs = SVC(probability=True, random_state=0).fit(X[train], y[train])
        assert log_loss(y[test], p) < 1.05 * log_loss(y[test], theirs.predict_proba(X[test]))
        if multi_class == "ovo":
            factor = np.median(ours.probA_ / theirs.probA_) if n_classes > 2 else 1
            assert_allclose(ours.probA_, factor * theirs.probA_, rtol=0.2)
        if multi_class == "ovo" and n_classes == 2:
            assert np.abs(p - theirs.predict_proba(X[test])).mean() < 0.01


@pytest.mark.parametrize("seed", range(10))
def test_probability_never_falls_as_the_decision_value_rises(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(12, 2)), np.arange(12) % (2 + seed) == 0  # nothing to learn
    model = MaxMarginSVC(probability=True, random_state=0).fit(X, y)
    assert (np.diff(model.predict_proba(X)[model.decision_function(X).argsort(), 1]) >= 0).all()


def test_probabilities_must_be_asked_for_before_fitting():
    X, y = blobs(2)
    model = MaxMarginSVC().fit(X, y)
    assert not hasattr(model, "predict_proba")
    with pytest.raises(NotFittedError, match="probability=False"):
        model.set_params(probability=True).predict_proba(X)


def test_precomputed_equals_the_named_kernel():
    X, y = blobs(3, 700)
    K, options = rbf_kernel(X, gamma=0.1), {"tol": 1e-8, "gamma": 0.1}
    model = MaxMarginSVC(kernel="precomputed", **options).fit(K, y)
    named = MaxMarginSVC(**options).fit(X, y)
    assert_allclose(model.decision_function(K[:50]), named.decision_function(X[:50]), atol=1e-6)
    assert_allclose(model.margins_, named.margins_, atol=1e-5)


def test_verbose_shows_the_gap(capsys):
    MaxMarginSVC(verbose=True).fit(*blobs(3))
    shown = capsys.readouterr().err
    assert "100%" in shown
    assert "gap=" in shown
