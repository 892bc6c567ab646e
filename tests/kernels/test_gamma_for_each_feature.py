"""An array as ``gamma`` gives the kernel that its definition says, in every machine."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.gaussian_process.kernels import Matern

import sklearn_margins as sm
from sklearn_margins import svm
from sklearn_margins._kernels import Kernel, Samples, gram_between, with_gamma
from sklearn_margins._kernels.gradients import mean_squared_slopes

GAMMAS = np.array([2.0, 0.3, 0.0, 0.01, 1.0])


def draw(n_samples, seed):
    rng = np.random.default_rng(seed)
    X = rng.exponential(size=(n_samples, 5)) * (rng.random((n_samples, 5)) < 0.7)
    return X, (X[:, 0] + 0.3 * rng.normal(size=n_samples) > X[:, 1]).astype(int)


def by_definition(name, A, B):
    gaps, sums = np.abs(A[:, None] - B), np.maximum(A[:, None] + B, 1e-300)
    if name.startswith("matern"):
        return Matern(nu=int(name[-2]) / 2)(A * GAMMAS, B * GAMMAS)
    return np.exp(-{"rbf": gaps**2, "laplacian": gaps, "chi2": gaps**2 / sums}[name] @ GAMMAS)


@pytest.mark.slow
@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("n_samples", [60, 900])
@pytest.mark.parametrize("name", ["rbf", "laplacian", "chi2", "matern12", "matern32", "matern52"])
def test_an_svm_is_that_of_the_precomputed_matrix(name, n_samples, form):
    (X, y), (new, _) = draw(n_samples, 0), draw(300, 1)
    given = form(X)
    model = sm.MaxMarginSVC(kernel=name, gamma=GAMMAS, tol=1e-7).fit(given, y)
    twin = sm.MaxMarginSVC(kernel="precomputed", tol=1e-7).fit(by_definition(name, X, X), y)
    expected = twin.decision_function(by_definition(name, new, X))
    assert_allclose(model.decision_function(form(new)), expected, atol=1e-5)
    assert_allclose(model.decision_function(new[:1]), expected[:1], atol=1e-5)
    assert_array_equal(sp.csr_array(given).toarray(), draw(n_samples, 0)[0])
    assert_array_equal(sp.csr_array(model.support_vectors_).toarray(), X[model.support_])


@pytest.mark.slow
@pytest.mark.parametrize(
    "machine",
    [
        sm.MaxMarginSVC(probability=True, random_state=0),
        svm.NuSVC(nu=0.3),
        svm.SVR(epsilon=0.3),
        svm.NuSVR(nu=0.2),
        svm.OneClassSVM(nu=0.2),
        sm.KernelPerceptronClassifier(random_state=0),
        sm.KernelPerceptronClassifier(prediction="voted", random_state=0),
        sm.BayesPointClassifier(random_state=0),
    ],
    ids=lambda machine: type(machine).__name__,
)
@pytest.mark.parametrize("n_samples", [80, 700])
def test_every_machine_and_its_bound_are_those_on_scaled_features(machine, n_samples):
    (X, y), (new, _), scales = draw(n_samples, 0), draw(50, 1), np.sqrt(GAMMAS / 2)
    model = clone(machine).set_params(gamma=GAMMAS.tolist()).fit(X, y)
    twin = clone(machine).set_params(gamma=2.0).fit(X * scales, y)
    assert_array_equal(model.gamma_, GAMMAS)
    assert sm.certify(model).rigorous
    assert sm.certify(model).bound == pytest.approx(sm.certify(twin).bound, rel=1e-3)
    for method in ("predict", "decision_function", "predict_proba", "latent_std"):
        for each in (model, pickle.loads(pickle.dumps(model))) if hasattr(model, method) else ():
            assert_allclose(getattr(each, method)(new), getattr(twin, method)(new * scales), 1e-6)


def test_a_later_change_to_the_array_leaves_the_model_alone():
    (X, y), gammas = draw(60, 0), GAMMAS.copy()
    model = sm.MaxMarginSVC(gamma=gammas).fit(X, y)
    before = model.decision_function(X)
    gammas[:], model.gamma_[:] = 1, 1
    assert_array_equal(model.decision_function(X), before)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"gamma": GAMMAS[:4]}, "gamma has 4 values, and X has 5 features"),
        ({"gamma": []}, "gamma has 0 values"),
        ({"gamma": GAMMAS, "kernel": "poly"}, "kernel of a distance"),
        ({"gamma": -GAMMAS}, "an array of one for each feature"),
        ({"gamma": [1, 1, 1, 1, np.nan]}, "an array of one for each feature"),
        ({"gamma": ["1"] * 5}, "an array of one for each feature"),
        ({"gamma": [GAMMAS]}, "an array of one for each feature"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_array_is_refused(parameters, message):
    with pytest.raises(ValueError, match=message):
        sm.MaxMarginSVC(**parameters).fit(*draw(60, 0))


def test_the_feature_map_takes_one_gamma():
    with pytest.raises(ValueError, match="'gamma' parameter"):
        sm.KernelFeatureMap(gamma=GAMMAS).fit(draw(60, 0)[0])


def test_scikit_learn_cannot_express_it():
    with pytest.raises(ValueError, match="one gamma for all the features"):
        sm.MaxMarginSVC(gamma=GAMMAS).fit(*draw(60, 0)).to_sklearn()


@pytest.mark.slow
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("name", ["rbf", "laplacian"])
def test_slopes_are_those_of_central_differences(name, form):
    (vectors, _), (X, _) = draw(40, 0), draw(150, 1)
    coefficients = np.random.default_rng(0).normal(size=(40, 150))
    basis = Samples(with_gamma(Kernel(name), GAMMAS, X, None), form(vectors))

    def values(X):
        return (gram_between(basis, X).block() * coefficients).sum(axis=0)

    slopes = [(values(X + step) - values(X - step)) / 2e-7 for step in 1e-7 * np.eye(5)]
    found = mean_squared_slopes(basis, sp.csc_array(coefficients), form(X))
    assert_allclose(found, np.square(slopes).mean(axis=1), rtol=1e-4, atol=1e-12)
