"""The objectives of regression, the one-class SVM and the ν forms, against a QP solver.

The programmes are written out as textbooks state them, with none of this package's code.
"""

import clarabel
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics.pairwise import pairwise_kernels

from sklearn_margins import svm
from sklearn_margins._svm.solver import Method

pytestmark = pytest.mark.slow

seeded = settings(max_examples=25)
CASES = {
    "seed": st.integers(0, 10**6),
    "n_samples": st.integers(6, 90),
    "kernel": st.sampled_from(["rbf", "linear", "poly", "laplacian"]),
}
PRICES, SHARES = st.floats(-2, 3).map(lambda power: 10**power), st.floats(0.05, 1)


@pytest.fixture(scope="module", params=list(Method), ids=lambda method: method.name, autouse=True)
def method(request, using):
    with using(request.param):
        yield


def draw(seed, n_samples, kernel):
    """Samples with one repeat, targets, weights, the kernel's parameters and its matrix."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_samples, random.integers(1, 6)))
    X[-1] = X[0]
    y = X[:, 0] + np.sin(3 * X[:, -1]) + 0.3 * random.normal(size=n_samples)
    weights = random.uniform(0.2, 2, n_samples) if seed % 2 else np.ones(n_samples)
    params = {"gamma": 0.4, "degree": 2, "coef0": 1.0}
    K = pairwise_kernels(X, metric=kernel, filter_params=True, **params)
    return X, y, weights, params | {"kernel": kernel, "tol": 1e-6}, K


def minimise(Q, linear, equations, sums, limits):
    """The least ½αᵀQα + linear·α with equations @ α = sums and 0 ≤ α ≤ limits."""
    n = len(Q)
    A = sp.csc_matrix(np.vstack([equations, -np.eye(n), np.eye(n)]))
    cones = [clarabel.ZeroConeT(len(sums)), clarabel.NonnegativeConeT(2 * n)]
    options = clarabel.DefaultSettings()
    options.verbose = False
    b = np.r_[sums, np.zeros(n), limits]
    result = clarabel.DefaultSolver(sp.csc_matrix(np.triu(Q)), linear, A, b, cones, options).solve()
    assert "Solved" in str(result.status)
    return result.obj_val


def half_squared_norm(model, K):
    a, support = model.dual_coef_[0], model.support_
    return a @ K[np.ix_(support, support)] @ a / 2


@seeded
@given(**CASES, C=PRICES, epsilon=st.floats(0, 1))
def test_epsilon_regression(seed, n_samples, kernel, C, epsilon):
    X, y, weights, params, K = draw(seed, n_samples, kernel)
    model = svm.SVR(C=C, epsilon=epsilon, **params).fit(X, y, weights)
    slack = np.maximum(np.abs(y - model.predict(X)) - epsilon, 0)
    signs, limits = np.repeat([1.0, -1.0], n_samples), np.tile(C * weights, 2)
    Q = np.outer(signs, signs) * np.tile(K, (2, 2))
    dual = -minimise(Q, epsilon - signs * np.tile(y, 2), [signs], [0], limits)
    primal = half_squared_norm(model, K) + C * weights @ slack
    assert primal == pytest.approx(dual, rel=1e-5, abs=1e-6 * limits.sum())


@seeded
@given(**CASES, C=PRICES, nu=st.floats(0.05, 0.9))  # At 1, the reference solver often fails.
def test_nu_regression(seed, n_samples, kernel, C, nu):
    X, y, weights, params, K = draw(seed, n_samples, kernel)
    model = svm.NuSVR(C=C, nu=nu, **params).fit(X, y, weights)
    slack = np.maximum(np.abs(y - model.predict(X)) - model.epsilon_, 0)
    signs, limits = np.repeat([1.0, -1.0], n_samples), np.tile(C * weights, 2)
    Q, mass = np.outer(signs, signs) * np.tile(K, (2, 2)), C * nu * weights.sum()
    dual = -minimise(Q, -signs * np.tile(y, 2), [signs, signs**2], [0, mass], limits)
    primal = half_squared_norm(model, K) + C * weights @ slack + mass * model.epsilon_
    assert primal == pytest.approx(dual, rel=1e-5, abs=1e-6 * limits.sum())


@seeded
@given(**CASES, nu=SHARES)
def test_one_class(seed, n_samples, kernel, nu):
    X, _, weights, params, K = draw(seed, n_samples, kernel)
    model, total = svm.OneClassSVM(nu=nu, **params).fit(X, None, weights), nu * weights.sum()
    slack = np.maximum(-model.decision_function(X), 0)
    dual = -minimise(K, np.zeros(n_samples), [np.ones(n_samples)], [total], weights)
    primal = half_squared_norm(model, K) + weights @ slack - total * model.offset_[0]
    assert primal == pytest.approx(dual, rel=1e-5, abs=1e-6 * weights.sum())


@pytest.mark.filterwarnings("ignore:nu is too small")
@seeded
@given(**CASES, share=SHARES)
def test_nu_classification(seed, n_samples, kernel, share):
    X, y, weights, params, K = draw(seed, n_samples, kernel)
    signs = np.where(y > np.median(y), 1.0, -1.0)
    mass = share * 2 * min(weights[signs > 0].sum(), weights[signs < 0].sum())
    model = svm.NuSVC(nu=mass / weights.sum(), **params).fit(X, signs, weights)
    Q = np.outer(signs, signs) * K
    least = minimise(Q, np.zeros(n_samples), [signs, signs**2], [0, mass], weights)
    if model.fit_status_:  # It found no margin, and there must be none.
        assert least < 1e-7 * mass
        return
    slack = np.maximum(1 - signs * model.decision_function(X), 0)
    margin = 1 / model.C_
    primal = margin**2 * half_squared_norm(model, K) + margin * (weights @ slack - mass)
    assert primal == pytest.approx(-least, rel=1e-4, abs=1e-7)
