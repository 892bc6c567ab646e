"""``to_sklearn`` gives one of scikit-learn's estimators, which needs nothing of this package."""

import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.exceptions import NotFittedError
from sklearn.metrics.pairwise import rbf_kernel

from sklearn_margins import MaxMarginSVC, svm

pytestmark = pytest.mark.filterwarnings("ignore:.*prob.*deprecated:FutureWarning")
CASES = [
    ("SVC", 2),
    ("SVC", 4),
    ("NuSVC", 2),
    ("NuSVC", 4),
    ("SVR", 0),
    ("NuSVR", 0),
    ("OneClassSVM", 0),
]
HAS_PROBABILITIES = "probability" in sklearn.svm.SVC().get_params()


def problem(n_classes, n_samples=160):
    random = np.random.default_rng(0)
    X = random.normal(size=(n_samples + 50, 4)).clip(-1.5) + 1.5
    y = X[:, 0] - X[:, 1] + 0.1 * random.normal(size=len(X))
    if n_classes:
        y = np.array(list("dbca"))[np.argsort(np.argsort(y)) * n_classes // len(y)]
    return X[50:], y[50:], X[:50]


def assert_same_answers(twin, model, X, atol=1e-9):
    if hasattr(model, "decision_function"):
        assert_allclose(twin.decision_function(X), model.decision_function(X), atol=atol)
        assert_array_equal(twin.predict(X), model.predict(X))
    else:
        assert_allclose(twin.predict(X), model.predict(X), atol=atol)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:nu is too small")
@pytest.mark.parametrize(
    "form",
    ["rbf", "linear", "poly", "sigmoid", "sparse", "sparse linear", "precomputed", "callable"],
)
@pytest.mark.parametrize(("name", "n_classes"), CASES)
def test_it_predicts_the_same(name, n_classes, form):
    X, y, new = problem(n_classes)
    kernel = {"sparse": "rbf", "sparse linear": "linear", "callable": rbf_kernel}.get(form, form)
    if form.startswith("sparse"):
        X, new = sp.csr_array(X), sp.csr_array(new)
    if form == "precomputed":
        X, new = rbf_kernel(X), rbf_kernel(new, X)
    model = getattr(svm, name)(kernel=kernel, coef0=0.2).fit(X, y, np.arange(160) % 7)
    twin = model.to_sklearn()
    assert type(twin) is getattr(sklearn.svm, name)
    assert b"sklearn_margins" not in pickle.dumps(twin)
    assert_same_answers(pickle.loads(pickle.dumps(twin)), model, new, atol=1e-7)


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize(("name", "n_classes"), CASES)
def test_its_state_is_that_of_a_real_fit(name, n_classes, is_sparse):
    X, y, _ = problem(n_classes)
    X = sp.csr_matrix(X) if is_sparse else pd.DataFrame(X, columns=list("pqrs"))
    twin = getattr(svm, name)(tol=1e-8).fit(X, y).to_sklearn()
    real = clone(twin).fit(X, y)
    assert vars(real).keys() <= vars(twin).keys()
    for key, expected in vars(real).items():
        found = vars(twin)[key]
        assert sp.issparse(found) == sp.issparse(expected), key
        if sp.issparse(found):
            found, expected = found.toarray(), expected.toarray()
        assert np.shape(found) == np.shape(expected), key
        if not isinstance(expected, np.ndarray):
            assert type(found) is type(expected) or isinstance(found, float), key
        elif expected.dtype.kind == "f":
            assert_allclose(found, expected, rtol=0.02, atol=0.02, err_msg=key)
        else:
            assert found.dtype == expected.dtype, key


@pytest.mark.skipif(not HAS_PROBABILITIES, reason="scikit-learn has no probabilities")
@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize(("name", "n_classes"), CASES[:4])
def test_probabilities_come_along(name, n_classes, is_sparse):
    X, y, new = problem(n_classes)
    model = getattr(svm, name)(probability=True, random_state=0)
    model.fit(sp.csr_matrix(X) if is_sparse else X, y)
    # libsvm couples the pairs by an iteration that it stops early.
    assert_allclose(model.to_sklearn().predict_proba(new), model.predict_proba(new), atol=0.01)
    assert not hasattr(getattr(svm, name)().fit(X, y).to_sklearn(), "predict_proba")


@pytest.mark.slow
def test_it_runs_where_this_package_cannot_be_imported(tmp_path):
    models = [(getattr(svm, name)().fit(*problem(k)[:2]), problem(k)[2]) for name, k in CASES]
    stored = [(model.to_sklearn(), new, model.predict(new)) for model, new in models]
    (tmp_path / "models").write_bytes(pickle.dumps(stored))
    script = """
import pickle, sys, numpy as np
sys.modules["sklearn_margins"] = sys.modules["numba"] = None
for model, X, y in pickle.load(open("models", "rb")):
    assert np.allclose(model.predict(X), y) if y.dtype == float else (model.predict(X) == y).all()
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    "params",
    [
        {"fit_intercept": False},
        {"C": np.inf, "gamma": 3.0},
        {"slack_budget": 40.0},
        {"normalize_kernel": True},
        {"break_ties": True},
        {"decision_function_shape": "ovo"},
        {"class_weight": {"a": 0}},
        {"kernel": rbf_kernel, "cache_size": 0.01},
    ],
    ids=" ".join,
)
def test_our_own_options_that_only_shape_the_fit(params):
    X, y, new = problem(4)
    model = MaxMarginSVC(**params).fit(X, y)
    assert_same_answers(model.to_sklearn(), model, new, atol=1e-7)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_a_model_with_no_support_vector(is_sparse):
    X, y, new = problem(0)
    model = svm.SVR(epsilon=100).fit(sp.csr_matrix(X) if is_sparse else X, y)
    assert_same_answers(model.to_sklearn(), model, new)


@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
@pytest.mark.parametrize("kind", [svm.SVC, svm.SVR])
def test_a_linear_model_whose_terms_cancel_is_exported_by_its_weights(kind, load):
    X, y = load(return_X_y=True)
    model = kind(kernel="linear", C=1e4).fit(X + 1e4, y)
    twin = model.to_sklearn()
    assert_same_answers(twin, model, X + 1e4, atol=1e-6)
    assert_allclose(twin.coef_, model.coef_)


def test_it_is_a_copy_of_the_model_as_it_was_fitted():
    X, y, new = problem(2)
    model = svm.SVC().fit(X, y)
    before = model.decision_function(new)
    twin = model.set_params(kernel="poly", gamma=9.0).to_sklearn()
    assert_allclose(twin.decision_function(new), before)
    for array in twin.support_vectors_, twin.dual_coef_, twin.intercept_, twin.support_:
        array[:] = 0
    assert_array_equal(pickle.loads(pickle.dumps(model)).decision_function(new), before)


@pytest.mark.parametrize(
    ("params", "reason"),
    [
        ({"kernel": "laplacian"}, "no laplacian kernel"),
        ({"kernel": "cosine"}, "no cosine kernel"),
        ({"kernel": "poly", "normalize_kernel": True}, "normalise"),
        ({"multi_class": "ovr"}, "one-vs-rest"),
    ],
)
def test_what_scikit_learn_cannot_express_is_refused(params, reason):
    with pytest.raises(ValueError, match=f"{reason}.*onnx"):
        svm.SVC(**params).fit(*problem(4)[:2]).to_sklearn()
    with pytest.raises(NotFittedError):
        svm.SVC(**params).to_sklearn()


@pytest.mark.parametrize("offset", [1e3, 1e5, 1e6])
def test_many_classes_far_from_the_origin(offset):
    X, y, new = problem(3)
    model = svm.SVC(kernel="linear", decision_function_shape="ovo").fit(X + offset, y)
    assert_same_answers(model.to_sklearn(), model, new + offset, atol=1e-5)


def test_a_linear_model_takes_no_memory_for_its_empty_columns():
    X = sp.csr_array(([1.0, 2.0, -1.0, -3.0], ([0, 1, 2, 3], [5, 5, 5, 9])), (4, 2**25))
    model = svm.SVC(kernel="linear").fit(X, [1, 1, 0, 0])
    tracemalloc.start()
    twin = model.to_sklearn()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e7
    assert_array_equal(twin.support_, model.support_)
