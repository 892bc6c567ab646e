"""Explicit features against the kernels that they stand for."""

import math
import pickle
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn import config_context
from sklearn.datasets import make_moons
from sklearn.exceptions import NotFittedError
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.svm import SVC
from sklearn.utils import estimator_checks

from sklearn_margins import KernelFeatureMap, MaxMarginSVC, certify, make_bounded_pipeline


def rows(n_features, n_samples=12):
    return np.random.default_rng(0).normal(size=(n_samples, n_features))


@estimator_checks.parametrize_with_checks(
    [KernelFeatureMap(), KernelFeatureMap(kernel="poly", degree=2, coef0=1)]
)
def test_check_estimator(estimator, check):
    check(estimator)


@pytest.mark.parametrize("coef0", [0, 0.5, 3])
@pytest.mark.parametrize("degree", [0, 1, 2, 5])
@pytest.mark.parametrize("n_features", [1, 2, 6])
def test_inner_products_are_the_polynomial_kernel(n_features, degree, coef0):
    X = rows(n_features)
    feature_map = KernelFeatureMap(kernel="poly", degree=degree, gamma=0.3, coef0=coef0)
    features = feature_map.fit_transform(X)
    expected = (0.3 * X @ X.T + coef0) ** degree
    np.testing.assert_allclose(features @ features.T, expected, rtol=1e-11, atol=1e-12)
    assert features.shape[1] == feature_map.n_output_features_
    assert features.shape[1] == len(feature_map.get_feature_names_out())
    assert features.any(axis=0).all()


@pytest.mark.parametrize("degree", [0, 1, 4])
@pytest.mark.parametrize("n_features", [1, 5])
def test_inner_products_are_the_truncated_rbf_series(n_features, degree):
    feature_map = KernelFeatureMap(degree=degree, gamma=0.3)
    features = feature_map.fit_transform(rows(n_features))
    X = rows(n_features) - feature_map.center_
    series = sum((0.6 * X @ X.T) ** j / math.factorial(j) for j in range(degree + 1))
    envelope = np.exp(-0.3 * (X**2).sum(axis=1))
    np.testing.assert_allclose(features @ features.T, np.outer(envelope, envelope) * series)


def test_the_highest_degree_gives_the_rbf_kernel_and_far_rows_vanish():
    X = 2 * rows(2)
    feature_map = KernelFeatureMap(degree=170, gamma=1).fit(X)
    features = feature_map.transform(X)
    np.testing.assert_allclose(features @ features.T, rbf_kernel(X, gamma=1), atol=1e-12)
    assert np.abs(feature_map.transform([[27, 0], [1e3, 0], [1e300, 1]])).max() < 1e-100


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("gamma", ["scale", "auto", 0.2])
@pytest.mark.parametrize("offset", [100, [1.7e9, -50]])
def test_uncentred_samples_get_the_rbf_kernel(offset, gamma, container):
    X = rows(2) + offset
    feature_map = KernelFeatureMap(degree=40, gamma=gamma).fit(container(X))
    features = pickle.loads(pickle.dumps(feature_map)).transform(container(X))
    expected = rbf_kernel(rows(2), gamma=feature_map.gamma_)
    np.testing.assert_allclose(features @ features.T, expected, atol=1e-5)


def test_a_map_that_has_learnt_its_centre_needs_setup_samples():
    X, y = make_moons(200, noise=0.1, random_state=0)

    def is_rigorous(make, X):
        model = make(KernelFeatureMap(gamma=0.5), MaxMarginSVC(kernel="linear")).fit(X, y)
        assert model.score(X, y) > 0.8
        with warnings.catch_warnings(action="ignore"):
            return certify(model).rigorous

    assert is_rigorous(make_pipeline, X)
    assert not is_rigorous(make_pipeline, X + 100)
    assert is_rigorous(make_bounded_pipeline, X + 100)


def test_wide_sparse_input_over_several_batches():
    X = sp.csr_matrix(np.where(rows(300, 200) > 1, 1.5, 0))
    features = KernelFeatureMap(kernel="poly", degree=2, coef0=1).fit_transform(X)
    expected = polynomial_kernel(X, degree=2, gamma=1 / (300 * X.toarray().var()))
    np.testing.assert_allclose(features @ features.T, expected)


@pytest.mark.parametrize(
    "kernel",
    [
        {"kernel": "poly", "degree": 3, "gamma": "scale", "coef0": 1},
        {"kernel": "poly", "degree": 3, "gamma": "auto"},
        {"kernel": "rbf", "degree": 40, "gamma": "scale"},
    ],
)
def test_a_linear_svc_on_the_features_is_the_kernel_svc(kernel):
    X, y = make_moons(160, noise=0.2, random_state=0)
    linear = make_pipeline(KernelFeatureMap(**kernel), SVC(kernel="linear", tol=1e-9))
    explicit, implicit = (
        model.fit(X[:100], y[:100]).decision_function(X[100:])
        for model in (linear, SVC(**kernel, tol=1e-9))
    )
    np.testing.assert_allclose(explicit, implicit, atol=1e-4)


def test_names_follow_polynomial_features():
    X = pd.DataFrame(rows(3), columns=["a", "b", "c"])
    with config_context(transform_output="pandas"):
        features = KernelFeatureMap().fit_transform(X)
    assert list(features.columns) == list(PolynomialFeatures(3).fit(X).get_feature_names_out())
    with pytest.raises(ValueError, match="input_features"):
        KernelFeatureMap().fit(X).get_feature_names_out(["a", "b"])
    with pytest.raises(NotFittedError):
        KernelFeatureMap().get_feature_names_out()


@pytest.mark.parametrize("degree", [4, 170])
def test_fit_refuses_too_many_columns_and_stays_unfitted(degree):
    feature_map = KernelFeatureMap(degree=degree)
    with pytest.raises(ValueError, match="max_output_mb"):
        feature_map.fit(rows(784))
    with pytest.raises(NotFittedError):
        feature_map.transform(rows(784))


def test_transform_refuses_too_many_rows_before_allocating():
    X = rows(20, 2000)
    feature_map = KernelFeatureMap(max_output_mb=10).fit(X)
    assert feature_map.transform(X[:500]).shape == (500, 1771)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="2,000 × 1,771"):
            feature_map.transform(X)
        assert tracemalloc.get_traced_memory()[1] < 2**21
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "parameters",
    [
        {"kernel": "sigmoid"},
        {"degree": -1},
        {"degree": 2.5},
        {"degree": 171},
        {"gamma": -1},
        {"coef0": -1, "kernel": "poly"},
        {"max_output_mb": 0},
    ],
)
def test_bad_parameters_are_named(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        KernelFeatureMap(**parameters).fit(rows(2))


def test_overflow_is_refused():
    with pytest.raises(ValueError, match="overflow"):
        KernelFeatureMap(kernel="poly", gamma=1).fit_transform([[1e200]])


def test_the_fitted_map_survives_pickling_and_later_parameters_and_leaves_its_input_alone():
    X = rows(3)
    feature_map = KernelFeatureMap(gamma=0.5).fit(X)
    expected = feature_map.transform(X)
    restored = pickle.loads(pickle.dumps(feature_map)).set_params(kernel="poly", degree=1, gamma=2)
    np.testing.assert_array_equal(restored.transform(X), expected)
    np.testing.assert_array_equal(X, rows(3))


def test_a_vast_output_is_refused_in_few_words():
    with pytest.raises(ValueError, match=r"1 × 10\^323 values"):
        KernelFeatureMap(degree=170).fit(np.eye(2, 5000))
