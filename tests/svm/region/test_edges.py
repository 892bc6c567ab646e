"""Samples on the edge of a tube or a region are inside it, and a useless fit says so."""

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_margins import svm


def binary(seed):
    return np.random.default_rng(seed).integers(0, 2, (600, 6)).astype(float)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
@pytest.mark.parametrize("nu", [0.01, 0.05])
def test_at_most_a_share_nu_of_discrete_samples_raise_an_alarm(nu, kernel, seed):
    X, detector = binary(seed), svm.OneClassSVM(nu=nu, kernel=kernel)
    model = make_pipeline(StandardScaler(), detector).fit(X)
    singly = np.concatenate([model.predict(X[[row]]) for row in range(100)])
    assert (singly == model.predict(X[:100])).all()
    for dtype in np.float64, np.float32:
        assert np.mean(model.predict(X.astype(dtype)) < 0) <= nu


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_tube_holds_whole_number_targets(dtype, kernel):
    X = binary(0)
    y = X.sum(axis=1) + binary(1)[:, 0]
    model = make_pipeline(StandardScaler(), svm.NuSVR(nu=0.1, C=10, kernel=kernel)).fit(X, y)
    assert model[-1].epsilon_ == pytest.approx(0.5, abs=0.01)
    assert np.mean(np.abs(model.predict(X.astype(dtype)) - y) > model[-1].epsilon_) <= 0.1


def test_distant_outliers_are_ranked():
    model = svm.OneClassSVM().fit(np.random.default_rng(0).normal(size=(100, 1)))
    assert (np.diff(model.score_samples([[10], [15], [20]])) < 0).all()


def small_targets(size):
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 2))
    return X, size * (X[:, 0] + 0.1 * random.normal(size=300))


@pytest.mark.parametrize("code", [0, -999])
def test_a_tube_that_swallows_the_targets_warns_and_its_remedy_works(code):
    X, y = small_targets(0.01)
    y[0] = code
    with pytest.warns(UserWarning, match="Lower epsilon"):
        svm.SVR().fit(X, y)
    assert svm.SVR(epsilon=1e-3, C=0.01).fit(X, y).score(X[1:], y[1:]) > 0.9


def test_a_missing_value_code_does_not_coarsen_the_fit():
    X, y = small_targets(1e-5)
    models = [
        svm.SVR(epsilon=1e-6, C=1e-5).fit(X, np.append(code, y[1:])) for code in (-1e-3, -9999)
    ]
    assert models[1].predict(X) == pytest.approx(models[0].predict(X), abs=1e-8)


def test_a_price_that_is_far_too_high_warns_and_its_remedy_works():
    X, y = small_targets(1e-4)
    with pytest.warns(UserWarning, match=r"Use C=6e-05"):
        svm.NuSVR(gamma=3).fit(X, y)
    assert svm.NuSVR(C=6e-5).fit(X, y).score(X, y) > 0.9


def test_one_enormous_weight_pins_its_target():
    X, y = small_targets(1)
    model = svm.NuSVR(gamma=0.5).fit(X, y, np.append(1e15, np.ones(299)))
    assert model.predict(X[:1]) == pytest.approx(y[0], abs=0.01)
    assert model.score(X, y) > 0.9


def test_a_constant_one_class_function_warns():
    with pytest.warns(UserWarning, match="f is constant"):
        svm.OneClassSVM(kernel="linear").fit(small_targets(1)[0])
