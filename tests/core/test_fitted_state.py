"""A fitted model owns its state, and takes what SVC takes."""

import pickle
import threading

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_moons
from sklearn.gaussian_process.kernels import RBF, Matern, WhiteKernel
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_validate
from sklearn.svm import SVC
from sklearn.utils import metadata_routing

import sklearn_margins as sm

X, y = make_moons(160, noise=0.1, random_state=0)
KINDS = {
    sm.MaxMarginSVC: {},
    sm.KernelPerceptronClassifier: {"noise": 0.5},
    sm.BayesPointClassifier: {},
}


@pytest.fixture(params=KINDS, ids=lambda kind: kind.__name__)
def make(request):
    defaults = {"gamma": 2.0, "random_state": 0} | KINDS[request.param]
    return lambda **options: request.param(**defaults | options)


def test_changing_a_kernel_object_changes_nothing(make):
    kernel = Matern(0.5)
    model = make(kernel=kernel).fit(X, y)
    kernel.length_scale = 50
    assert_allclose(
        model.decision_function(X), make(kernel=Matern(0.5)).fit(X, y).decision_function(X)
    )


def test_a_kernel_object_that_cannot_be_copied_still_fits(make):
    class Locked:
        def __init__(self):
            self.lock = threading.Lock()

        def __call__(self, A, B):
            return rbf_kernel(A, B, gamma=2)

    assert make(kernel=Locked()).fit(X, y).score(X, y) > 0.95


def test_a_white_kernel_is_named(make):
    with pytest.warns(UserWarning, match="WhiteKernel has no effect"):
        make(kernel=RBF(0.5) + WhiteKernel()).fit(X, y)


@pytest.mark.slow
@pytest.mark.parametrize("predicted_before", [False, True])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("name", ["intercept_", "dual_coef_", "support_vectors_", "support_"])
def test_an_edit_never_acts(make, name, kernel, predicted_before):
    untouched, model = (make(kernel=kernel).fit(X, y) for _ in range(2))
    if predicted_before:
        model.predict(X)

    def assert_unchanged():
        for each, expected in (model, untouched), pickle.loads(pickle.dumps((model, untouched))):
            assert_array_equal(each.decision_function(X), untouched.decision_function(X))
            assert sm.certify(each) == sm.certify(expected)

    getattr(model, name)[...] = 3
    assert_unchanged()
    with pytest.warns(UserWarning, match=f"Setting {name} has no effect"):
        setattr(model, name, getattr(model, name) + 1)
    assert_unchanged()
    assert_array_equal(getattr(model, name), getattr(untouched, name))


def measured(A, B):
    """The RBF kernel, with an error that differs between the two orders of a pair."""
    return rbf_kernel(A, B, gamma=2) + 0.002 * np.sin(1e4 * A[:, :1] + 7e3 * B[:, 1] * A[:, 1:])


def test_a_slightly_asymmetric_matrix_is_symmetrised(make):
    K = measured(X, X)
    with pytest.warns(UserWarning, match="symmetrised"):
        model = make(kernel="precomputed").fit(K, y)
    assert_array_equal(K, measured(X, X))
    assert model.score(K, y) > 0.95
    if isinstance(model, sm.MaxMarginSVC):
        expected = SVC(kernel="precomputed", tol=1e-6).fit((K + K.T) / 2, y).decision_function(K)
        assert_allclose(model.decision_function(K), expected, atol=0.05)


@pytest.mark.parametrize("cache_size", [200, 0.01])
def test_a_slightly_asymmetric_function_is_symmetrised(cache_size):
    with pytest.warns(UserWarning, match="symmetrised"):
        model = sm.MaxMarginSVC(kernel=measured, cache_size=cache_size).fit(X, y)
    assert model.score(X, y) > 0.95
    assert "symmetrised" in model._fitted.evidence.provenance.caveats[0].cause


def test_one_grossly_asymmetric_entry_is_refused_beside_an_outlier(make):
    rows = np.vstack([X[:-1], [1e3, 1e3]])
    K = rows @ rows.T
    K[0, 1] += 1e3
    with pytest.raises(ValueError, match="not symmetric"):
        make(kernel="precomputed").fit(K, y)


def test_a_callable_takes_series_padded_to_another_width(make):
    def kernel(A, B):
        return rbf_kernel(A[:, :2], B[:, :2], gamma=2)

    model = make(kernel=kernel).fit(X, y)
    assert_array_equal(model.predict(np.c_[X, np.full((160, 3), np.nan)]), model.predict(X))


@pytest.mark.parametrize(
    ("labels", "class_weight"),
    [
        (["1", "2"], {"1": 1, "2": 5}),
        (["1", "2"], {2: 5}),
        (["01", "1"], {"1": 5}),
        ([False, True], {1: 5}),
        ([1.0, 2.0], {1: 1, 2: 5, 3: 9}),
    ],
)
def test_class_weights_find_their_labels(make, labels, class_weight):
    model = make(class_weight=class_weight).fit(X, np.array(labels)[y])
    assert model.class_weight_.tolist() == [1, 5]


def test_a_misspelt_class_weight_is_refused(make):
    with pytest.raises(ValueError, match=r"\['b'\], are not in class_weight"):
        make(class_weight={"a": 1, "B": 2}).fit(X, np.array(["a", "b"])[y])


def test_the_parameters_of_an_svc_are_taken():
    for model in sm.MaxMarginSVC(**SVC().get_params()), sm.MaxMarginSVCCV(Cs=1, gammas=1):
        model.set_params(probability=SVC().get_params().get("probability", False)).fit(X, y)
        assert not hasattr(model, "predict_proba")


@pytest.mark.skipif(not hasattr(metadata_routing, "AutoRequestMixin"), reason="before 1.10")
def test_weights_are_routed_without_a_request(make):
    weights = np.arange(160) % 3
    with sklearn.config_context(enable_metadata_routing=True):
        for model in make(), sm.MaxMarginSVCCV(Cs=1, gammas=1):
            params = {"sample_weight": weights}
            result = cross_validate(model, X, y, cv=2, params=params, return_estimator=True)
            fitted = getattr(result["estimator"][0], "best_estimator_", result["estimator"][0])
            assert np.isnan(fitted.margins_).any()  # the rows of weight 0


def test_an_edit_to_the_sigmoids_never_acts():
    model = sm.MaxMarginSVC(probability=True, random_state=0).fit(X, y)
    before = model.predict_proba(X)
    model.probA_[:] = 0
    with pytest.warns(UserWarning, match="no effect"):
        model.probB_ = np.ones(1)
    assert_array_equal(model.predict_proba(X), before)


@pytest.mark.parametrize(
    ("parameters", "offered"),
    [
        ({}, "latent_std predict_posterior_proba sample_posterior"),
        ({"kernel": "precomputed"}, "sample_posterior"),
        ({"solver": "perceptron"}, ""),
    ],
    ids=str,
)
def test_hasattr_tells_which_methods_a_bayes_point_has(parameters, offered):
    model = sm.BayesPointClassifier(**parameters)
    names = ("latent_std", "predict_posterior_proba", "sample_posterior")
    assert [name for name in names if hasattr(model, name)] == offered.split()
    model.fit(rbf_kernel(X), y).set_params(kernel="rbf", solver="auto")
    assert [name for name in names if hasattr(model, name)] == offered.split()
