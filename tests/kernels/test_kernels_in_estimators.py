"""The kernels that SVC lacks, as users meet them."""

import ast
import pickle
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, load_iris, make_classification
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler, normalize
from sklearn.svm import SVC
from sklearn.utils import get_tags

import sklearn_margins as sm
from sklearn_margins._kernels import Kernel, kernel_names

NAMES = ["laplacian", "chi2", "cosine", "matern12", "matern32", "matern52", "poly_sum"]
ESTIMATORS = [sm.MaxMarginSVC, sm.KernelPerceptronClassifier, sm.BayesPointClassifier]
CONTAINERS = [np.asarray, sp.csr_array]


def make_data(n_samples, n_classes=2):
    """Half of the values are zero, and none is negative."""
    X, y = make_classification(
        n_samples + 50, 12, n_informative=5, n_classes=n_classes, random_state=0
    )
    X = np.maximum(X, 0)
    return X[:n_samples], y[:n_samples], X[n_samples:]


def options_for(Model):
    return {"noise": 0.5} if Model is sm.KernelPerceptronClassifier else {}


@pytest.mark.slow
@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("name", NAMES)
def test_a_fit_that_starts_in_float32_ends_at_svcs_optimum(reference, name, container):
    X, y, Z = make_data(900)
    ours = sm.MaxMarginSVC(kernel=name, tol=1e-6).fit(container(X), y)
    theirs = SVC(kernel=partial(reference, Kernel(name, ours.gamma_)), tol=1e-6).fit(X, y)
    assert_allclose(ours.decision_function(container(Z)), theirs.decision_function(Z), atol=2e-4)


@pytest.mark.slow
@pytest.mark.parametrize("normalize_kernel", [False, True])
@pytest.mark.parametrize("Model", ESTIMATORS)
@pytest.mark.parametrize("name", NAMES)
def test_a_name_gives_the_model_that_its_function_does(reference, name, Model, normalize_kernel):
    X, y, Z = make_data(90, n_classes=3)
    options = {"random_state": 0, **options_for(Model)}
    kernel = Kernel(name, 0.2, 3, 0.5, normalize_kernel)
    given = Model(kernel=partial(reference, kernel), **options).fit(X, y)
    named = Model(kernel=name, gamma=0.2, coef0=0.5, normalize_kernel=normalize_kernel, **options)
    for container in CONTAINERS:
        model = pickle.loads(pickle.dumps(named.fit(container(X), y)))
        assert_allclose(model.decision_function(Z), given.decision_function(Z), atol=1e-4)
        assert_allclose(named.margins_, given.margins_, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_the_search_gives_grid_search_cvs_scores(name):
    X, y, _ = make_data(200)
    grid = {"C": [0.5, 5]} | ({"gamma": [0.05, 0.3]} if Kernel(name).uses_gamma else {})
    ours = sm.MaxMarginSVCCV(kernel=name, Cs=[0.5, 5], gammas=[0.05, 0.3], cv=3, tol=1e-6).fit(X, y)
    theirs = GridSearchCV(sm.MaxMarginSVC(kernel=name, tol=1e-6), grid, cv=3).fit(X, y)
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("name", NAMES)
def test_a_stream_learns_as_a_plain_perceptron_does(reference, name, container):
    X, y, Z = make_data(120)
    kernel = Kernel(name, 0.2)
    model = sm.KernelPerceptronClassifier(kernel=name, gamma=0.2, noise=0, shuffle=False)
    for batch in np.array_split(np.arange(120), 4):
        model.partial_fit(container(X[batch]), y[batch], classes=[0, 1])
    K, coefficients = reference(kernel, X, X) + 1, np.zeros(120)
    for i, sign in enumerate(2 * y - 1):
        if sign * (K[i] @ coefficients) <= 0:
            coefficients[i] = sign / np.sqrt(K[i, i])
    expected = (reference(kernel, Z, X) + 1) @ coefficients
    assert_allclose(model.decision_function(Z), expected, atol=1e-9)


@pytest.mark.parametrize("name", NAMES)
def test_the_certificate_is_that_of_the_same_kernel_as_a_function(reference, name):
    X, y = load_iris(return_X_y=True)
    y, options = y == 0, {"C": 1000, "tol": 1e-8}
    named = sm.MaxMarginSVC(kernel=name, gamma=0.2, **options).fit(X, y)
    given = sm.MaxMarginSVC(kernel=partial(reference, Kernel(name, 0.2)), **options).fit(X, y)
    assert sm.certify(named).rigorous
    assert sm.certify(named).bound < 1
    assert sm.bound_pac_bayes(named, X, y) == pytest.approx(sm.bound_pac_bayes(given, X, y), 1e-4)
    # A function's values have no known limit, so its set also has the longest sample.
    sizes = [sm.certify(m, bounds=sm.bound_compression).facts["n_kept"] for m in (named, given)]
    assert sizes[1] - sizes[0] in (0, Kernel(name).is_bounded)


@pytest.mark.parametrize("Model", ESTIMATORS)
def test_cosine_is_the_linear_kernel_on_unit_samples(Model):
    X, y, Z = make_data(100)
    X[0], Z[0] = 0, 0
    options = {"random_state": 0, **options_for(Model)}
    cosine = Model(kernel="cosine", **options).fit(X, y)
    linear = Model(kernel="linear", **options).fit(normalize(X), y)
    assert_allclose(cosine.coef_, linear.coef_, atol=1e-3)
    assert_allclose(
        cosine.decision_function(7 * Z), linear.decision_function(normalize(Z)), atol=1e-3
    )


@pytest.mark.parametrize("name", ["laplacian", "chi2", "matern32", "poly_sum"])
@pytest.mark.parametrize("Model", ESTIMATORS)
def test_gamma_scale_makes_the_unit_of_x_irrelevant(Model, name):
    X, y, Z = make_data(80)
    model = Model(kernel=name, random_state=0, **options_for(Model))
    expected = model.fit(X, y).decision_function(Z)
    assert_allclose(model.fit(1024 * X, y).decision_function(1024 * Z), expected, atol=1e-9)


@pytest.mark.parametrize("name", ["laplacian", "chi2", "matern32"])
def test_the_bayes_points_gamma_scale_leaves_out_an_outlier(name):
    X, y, _ = make_data(80)
    X[0, 0] = 1e9
    expected = sm.MaxMarginSVC(kernel=name).fit(X[1:], y[1:]).gamma_
    assert sm.BayesPointClassifier(kernel=name).fit(X, y).gamma_ == pytest.approx(expected)


@pytest.mark.parametrize("load", [load_iris, load_digits])
@pytest.mark.parametrize("name", NAMES)
def test_the_defaults_classify_well_in_a_pipeline(name, load):
    X, Z, y, labels = train_test_split(*load(return_X_y=True), test_size=0.5, random_state=0)
    scaler = MinMaxScaler(clip=True) if name == "chi2" else StandardScaler()
    score = make_pipeline(scaler, sm.MaxMarginSVC(kernel=name)).fit(X, y).score(Z, labels)
    # Standardised irises differ mostly in length, which the cosine ignores.
    assert score > (0.7 if (name, load) == ("cosine", load_iris) else 0.9)


@pytest.mark.parametrize("gamma", ["scale", 1.0])
@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("Model", [*ESTIMATORS, sm.MaxMarginSVCCV])
def test_chi2_refuses_negative_features(Model, container, gamma):
    X, y, Z = make_data(60)
    options = {"gammas": [gamma], "Cs": 1} if Model is sm.MaxMarginSVCCV else {"gamma": gamma}
    model = Model(kernel="chi2", **options, **options_for(Model))
    assert get_tags(model).input_tags.positive_only
    negative = X.copy()
    negative[-1, -1] = -1e-3
    with pytest.raises(ValueError, match=r"chi2 kernel needs features of at least 0.*-0.001"):
        model.fit(container(negative), y)
    expected = model.fit(container(X), y).predict(Z)
    with pytest.raises(ValueError, match="Negative values"):
        model.predict(container(negative))
    if hasattr(model, "partial_fit"):
        with pytest.raises(ValueError, match="Negative values"):
            model.partial_fit(container(negative), y)
    assert_array_equal(model.predict(Z), expected)


@pytest.mark.parametrize("name", NAMES)
def test_new_samples_that_overflow_are_refused(name):
    X, y, Z = make_data(60)
    with pytest.raises(ValueError, match="overflows"):
        sm.MaxMarginSVC(kernel=name).fit(X, y).predict(1e200 * Z)


@pytest.mark.slow
def test_no_code_outside_the_table_compares_a_kernels_name():
    names, found = {*kernel_names(), "callable"}, []
    for path in Path(sm.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Compare | ast.MatchValue):
                constants = {n.value for n in ast.walk(node) if isinstance(n, ast.Constant)}
                found += [f"{path.name}:{node.lineno}"] * bool(constants & names)
    assert not found
