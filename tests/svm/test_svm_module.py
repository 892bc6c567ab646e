"""The machines of ``sklearn_margins.svm`` beside their namesakes in scikit-learn."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_diabetes, load_digits, load_iris
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_margins import LocalClassifier, MaxMarginSVC, svm
from sklearn_margins.exceptions import InvalidParameterError, NotSeparableError

NEW = ["NuSVC", "SVR", "NuSVR", "OneClassSVM"]
REGRESSORS = [svm.SVR, svm.NuSVR]


def problem(name, n_samples, n_features=3, n_classes=2):
    random = np.random.default_rng(0)
    X = random.normal(size=(n_samples, n_features))
    y = np.sin(2 * X[:, 0]) + X[:, 1] + 0.2 * random.normal(size=n_samples)
    if name.endswith("SVC"):
        y = np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes))
    return X + 1, y


def values(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def both(name, **params):
    # A ν·m that is no whole number leaves a free support vector, so the intercept is unique.
    params = ({} if name in ("SVR", "SVC") else {"nu": 0.5013}) | {"tol": 1e-6} | params
    return getattr(svm, name)(**params), getattr(sklearn.svm, name)(**params)


# scikit-learn's own NuSVC is excused from these too. Their classes are very unequal.
INFEASIBLE = dict.fromkeys(
    [
        "check_class_weight_classifiers",
        "check_sample_weight_equivalence_on_dense_data",
        "check_sample_weight_equivalence_on_sparse_data",
    ],
    "nu=0.5 is infeasible",
)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:nu is too small")
@parametrize_with_checks(
    [getattr(svm, name)() for name in ["SVC", *NEW]],
    expected_failed_checks=lambda model: INFEASIBLE if isinstance(model, svm.NuSVC) else {},
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_module_has_every_public_name_of_scikit_learns():
    assert sorted(svm.__all__) == sorted(sklearn.svm.__all__)
    for name in "LinearSVC", "LinearSVR", "l1_min_c":
        assert getattr(svm, name) is getattr(sklearn.svm, name)


@pytest.mark.parametrize("name", ["SVC", *NEW])
def test_parameters_and_defaults_are_scikit_learns(name):
    ours = inspect.signature(getattr(svm, name)).parameters
    for parameter, default in getattr(sklearn.svm, name)().get_params().items():
        assert ours[parameter].default == (False if default == "deprecated" else default)


def test_a_grid_over_the_step_svc_works():
    X, y = load_iris(return_X_y=True)
    search = GridSearchCV(make_pipeline(StandardScaler(), svm.SVC()), {"svc__C": [1e-3, 1]})
    assert search.fit(X, y).best_params_ == {"svc__C": 1}
    assert_array_equal(values(svm.SVC().fit(X, y), X), values(MaxMarginSVC().fit(X, y), X))


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("n_samples", [40, 500, 2300], ids=["polished", "small", "general"])
@pytest.mark.parametrize("name", NEW)
def test_values_and_attributes_equal_scikit_learns(name, n_samples, kernel):
    X, y = problem(name, n_samples)
    nu = {"nu": 0.7013} if name == "NuSVC" else {}  # A smaller one leaves a line no margin.
    models = both(name, kernel=kernel, degree=2, gamma=0.3, **nu)
    ours, theirs = (model.fit(X, y) for model in models)
    expected = values(theirs, X)
    # libsvm keeps kernel values in float32.
    assert_allclose(values(ours, X), expected, atol=1e-4 + 2e-6 * np.abs(expected).max())
    assert_allclose(ours.intercept_, theirs.intercept_, rtol=1e-4, atol=1e-3)
    assert len(np.setxor1d(ours.support_, theirs.support_)) <= 2
    for attribute in "dual_coef_", "n_support_", "n_iter_", "support_vectors_", "support_":
        assert np.ndim(getattr(ours, attribute)) == np.ndim(getattr(theirs, attribute))
    assert (ours.shape_fit_, ours.fit_status_) == (theirs.shape_fit_, 0)
    if kernel == "linear":
        assert_allclose(ours.coef_, theirs.coef_, rtol=1e-4, atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("n_samples", [100, 900])
@pytest.mark.parametrize("form", ["sparse", "wide", "precomputed", "callable", "weighted"])
@pytest.mark.parametrize("name", NEW)
def test_every_form_of_input_gives_scikit_learns_values(name, form, n_samples):
    X, y = problem(name, n_samples, 80 if form in ("wide", "sparse") else 3, n_classes=3)
    kernel = {"precomputed": "precomputed", "callable": rbf_kernel}.get(form, "rbf")
    weights = np.random.default_rng(1).uniform(0.2, 3, n_samples) if form == "weighted" else None
    X = {"sparse": sp.csr_matrix(X * (X > 1.5)), "precomputed": rbf_kernel(X)}.get(form, X)
    models = both(name, kernel=kernel, gamma="auto")
    ours, theirs = (model.fit(X, y, weights) for model in models)
    assert_allclose(values(ours, X), values(theirs, X), atol=2e-4)
    assert sp.issparse(ours.dual_coef_) == sp.issparse(theirs.dual_coef_)
    # A stored model calls a function on its support vectors alone, and BLAS rounds by the shape.
    loaded, rounding = pickle.loads(pickle.dumps(ours)), 1e-13 if form == "callable" else 0
    assert_allclose(values(loaded, X), values(ours, X), rtol=0, atol=rounding)


@pytest.mark.slow
@pytest.mark.parametrize("name", NEW)
def test_this_packages_kernels_and_threads(name):
    X, y = problem(name, 2200)
    ours, _ = both(name, kernel="laplacian", gamma=0.4)
    _, theirs = both(name, kernel="precomputed")
    K = laplacian_kernel(X, gamma=0.4)
    found = values(ours.set_params(n_jobs=1).fit(X, y), X)
    assert_allclose(found, values(theirs.fit(K, y), K), atol=2e-4)
    assert_array_equal(values(ours.set_params(n_jobs=2).fit(X, y), X), found)


@pytest.mark.parametrize("name", NEW)
def test_a_weight_counts_copies_and_support_indexes_the_given_rows(name):
    X, y = problem(name, 60)
    weights = np.arange(60) % 3
    weighted = both(name)[0].fit(X, y, weights)
    repeated = both(name)[0].fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert_allclose(values(weighted, X), values(repeated, X), atol=1e-5)
    assert_array_equal(X[weighted.support_], weighted.support_vectors_)


@pytest.mark.parametrize("name", ["NuSVC", "OneClassSVM"])
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_unit_of_the_weights_changes_no_prediction(name, unit):
    X, y = problem(name, 400)
    new = X + 0.1
    plain, weighted = (getattr(svm, name)().fit(X, y, each) for each in (None, np.full(400, unit)))
    assert np.mean(plain.predict(new) == weighted.predict(new)) > 0.99


def test_defaults_in_a_pipeline_on_real_data():
    for load, name in (load_digits, "NuSVC"), (load_iris, "NuSVC"), (load_diabetes, "NuSVR"):
        X, y = load(return_X_y=True, as_frame=True)
        ours, theirs = (
            make_pipeline(StandardScaler(), getattr(module, name)()).fit(X, y)
            for module in (svm, sklearn.svm)
        )
        assert ours.score(X, y) == pytest.approx(theirs.score(X, y), abs=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("n_samples", [200, 1500])
@pytest.mark.parametrize(("scale", "offset"), [(1e-12, 0), (1e12, 0), (1, 1e9), (1e150, -1e152)])
@pytest.mark.parametrize("kind", REGRESSORS)
def test_targets_of_any_scale_and_offset(kind, scale, offset, n_samples):
    X, y = problem("SVR", n_samples)
    plain = kind(tol=1e-5).fit(X, y)
    moved = kind(C=scale, **{"epsilon": 0.1 * scale} if kind is svm.SVR else {})
    moved.set_params(tol=1e-6).fit(X, scale * y + offset)
    assert_allclose((moved.predict(X) - offset) / scale, plain.predict(X), atol=1e-4)
    assert moved.epsilon_ / scale == pytest.approx(plain.epsilon_, abs=1e-4)


@pytest.mark.parametrize("n_samples", [200, 1500])
@pytest.mark.parametrize("kind", REGRESSORS)
def test_an_outlying_target_pulls_no_harder_than_a_near_one(kind, n_samples):
    X, y = problem("SVR", n_samples)
    near, far = (kind(tol=1e-5).fit(X, np.r_[first, y[1:]]) for first in (100, 1e20))
    assert_allclose(far.predict(X), near.predict(X), atol=1e-4)
    with pytest.raises(ValueError, match="missing value"):
        kind().fit(X, np.r_[1e300, y[1:]])


@pytest.mark.parametrize("kind", REGRESSORS)
def test_constant_targets_and_a_single_sample(kind):
    X, _ = problem("SVR", 30)
    for rows in X, X[:1], sp.csr_matrix(X):
        assert_allclose(kind().fit(rows, np.full(rows.shape[0], 7.0)).predict(X), 7.0)


def test_a_linear_regression_far_from_the_origin():
    X, y = problem("SVR", 1500)
    near, far = (svm.SVR(kernel="linear", tol=1e-6).fit(X + shift, y) for shift in (0, 1e7))
    assert_allclose(far.predict(X + 1e7), near.predict(X), atol=1e-5)


def test_an_infinite_c_holds_every_target_or_says_that_it_cannot():
    X, y = problem("SVR", 100)
    lower, upper = svm.SVR(C=np.inf, gamma=2.0).fit(X, y).predict_interval(X).T
    assert ((lower - 1e-3 < y) & (y < upper + 1e-3)).all()
    with pytest.raises(NotSeparableError, match="finite C"):
        svm.SVR(C=np.inf, kernel="linear").fit(X, y)


@pytest.mark.parametrize("n_samples", [300, 2500])
@pytest.mark.parametrize("nu", [0.1, 0.6, 1.0])
def test_nu_lies_between_the_shares_outside_and_of_support_vectors(nu, n_samples):
    X, y = problem("SVR", n_samples)
    tube, detector = svm.NuSVR(nu=nu).fit(X, y), svm.OneClassSVM(nu=nu).fit(X)
    classifier = svm.NuSVC(nu=nu, gamma=1.0).fit(X, y > np.median(y))
    for model, slack in [
        (tube, np.abs(tube.predict(X) - y) - tube.epsilon_),
        (detector, -detector.decision_function(X)),
        (classifier, classifier.slack_),
    ]:
        assert np.mean(slack > 2e-3) <= nu
        assert len(model.support_) / n_samples >= nu - (0.02 if nu == 1 else 1e-9)


@pytest.mark.parametrize("n_samples", [200, 2500])
def test_nu_svc_is_the_svc_with_the_c_that_it_reports(n_samples):
    X, y = problem("NuSVC", n_samples)
    by_nu = svm.NuSVC(nu=0.33, tol=1e-6).fit(X, y)
    by_C = sklearn.svm.SVC(C=by_nu.C_, tol=1e-6).fit(X, y)
    assert_allclose(by_nu.decision_function(X), by_C.decision_function(X), atol=1e-4)


@pytest.mark.parametrize("n_samples", [300, 3300])
def test_nu_svc_has_probabilities(n_samples):
    X, y = problem("NuSVC", n_samples + 500, n_classes=3)
    model = svm.NuSVC(probability=True, random_state=0).fit(X[500:], y[500:])
    probabilities = model.predict_proba(X[:500])
    assert probabilities.max(axis=1).mean() == pytest.approx(
        model.score(X[:500], y[:500]), abs=0.06
    )


def test_an_infeasible_nu_is_told_its_range():
    X, y = problem("NuSVC", 90)[0], np.repeat(["a", "b", "c"], [50, 30, 10])
    with pytest.raises(ValueError, match=r"class c .* class a.*\(0, 0.3333\]"):
        svm.NuSVC(nu=0.34).fit(X, y)
    for model in svm.NuSVC(nu=1 / 3), svm.NuSVC(nu=0.9, class_weight="balanced"):
        assert np.isfinite(model.fit(X, y).decision_function(X)).all()


@pytest.mark.parametrize("n_samples", [200, 2500])
def test_a_nu_that_leaves_no_margin_warns_and_gives_the_least_slack(n_samples):
    X, y = problem("NuSVC", n_samples)
    with pytest.warns(ConvergenceWarning, match="nu is too small"):
        model = svm.NuSVC(nu=0.05, kernel="linear").fit(X, y)
    reference = MaxMarginSVC(C=1e4, kernel="linear").fit(X, y)
    assert_allclose(model.coef_, reference.coef_, atol=0.02)
    assert model.fit_status_ == 1


def test_samples_on_the_one_class_boundary_raise_no_alarm():
    assert (svm.OneClassSVM().fit_predict(np.ones((20, 2))) == 1).all()
    X = problem("SVR", 80)[0]
    model = svm.OneClassSVM(nu=0.1).fit(X)
    assert np.mean(model.predict(X) == -1) <= 0.1
    assert_allclose(model.score_samples(X) - model.offset_, model.decision_function(X), atol=1e-12)


@pytest.mark.parametrize("n_samples", [200, 2500])
@pytest.mark.parametrize("name", NEW)
def test_max_iter_ends_a_fit_with_a_warning(name, n_samples):
    X, y = problem(name, n_samples)
    with pytest.warns(ConvergenceWarning, match="max_iter=7"):
        model = getattr(svm, name)(max_iter=7).fit(X, y)
    assert np.all(model.n_iter_ == 7)
    assert model.fit_status_ == 1


@pytest.mark.parametrize("name", NEW)
def test_a_progress_bar_names_the_machine(name, capsys):
    getattr(svm, name)(verbose=True).fit(*problem(name, 2200))
    assert f"{name}: 100%" in capsys.readouterr().err


@pytest.mark.parametrize("name", NEW)
def test_bad_input_leaves_the_model_and_the_arrays_as_they_were(name):
    X, y = problem(name, 50)
    X.flags.writeable = y.flags.writeable = False
    model = getattr(svm, name)()
    with pytest.raises(ValueError, match="negative"):
        model.fit(X, y, np.r_[-1, np.ones(49)])
    with pytest.raises(NotFittedError):
        model.predict(X)
    before = values(model.fit(pd.DataFrame(X).to_numpy(), y), X)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X[:, :2] * np.nan, y)
    assert_array_equal(values(model, X), before)
    with pytest.raises(InvalidParameterError, match=name):
        clone(model).set_params(**{"C" if name == "SVR" else "nu": 0}).fit(X, y)


@pytest.mark.parametrize("bad", [[np.nan] * 9, [np.inf] * 9, ["a"] * 9, np.zeros(8), None])
def test_bad_targets_are_refused(bad):
    with pytest.raises(ValueError, match="NaN|infinity|string|inconsistent|None"):  # noqa: RUF043
        svm.SVR().fit(np.eye(9), bad)


@pytest.mark.slow
def test_cells_take_the_svc_but_not_the_nu_form():
    X, y = problem("SVC", 400)
    assert LocalClassifier(svm.SVC(), 100).fit(X, y).score(X, y) > 0.85
    with pytest.raises(InvalidParameterError):
        LocalClassifier(svm.NuSVC(), 100).fit(X, y)


@pytest.mark.slow
@pytest.mark.parametrize("n_samples", [300, 1000])
@pytest.mark.parametrize("targets", ["a bump", "residues", "rare and huge", "huge"])
@pytest.mark.parametrize("name", ["SVR", "NuSVR"])
def test_targets_of_which_most_are_equal_or_nearly_so(name, targets, n_samples):
    X = np.random.default_rng(0).uniform(-1, 1, (n_samples, 2))
    y = {
        "a bump": np.exp(-300 * X[:, 0] ** 2),
        "residues": np.where(X[:, 0] > 0.6, X[:, 0], 1e-16 * X[:, 1]),
        "rare and huge": np.where(X[:, 0] > 0.7, 1e9, 0.0),
        "huge": 1e7 * X[:, 0],
    }[targets]
    ours, theirs = (getattr(module, name)(gamma=3.0).fit(X, y) for module in (svm, sklearn.svm))
    assert_allclose(ours.predict(X), theirs.predict(X), atol=0.02)


@pytest.mark.filterwarnings("ignore:The solver could not reach")
@pytest.mark.parametrize("n_samples", [600, 2500])
@pytest.mark.parametrize(("kernel", "cell"), [("poly", 1e3), ("poly", 9999), ("linear", 1e8)])
def test_an_outlying_cell_leaves_the_one_class_svm_its_share_of_alarms(kernel, cell, n_samples):
    X = np.random.default_rng(0).normal(size=(n_samples, 3)) + 3
    X[0, 0] = cell
    model = svm.OneClassSVM(kernel=kernel, gamma=0.3, nu=0.1).fit(X)
    assert np.mean(model.predict(X) == -1) == pytest.approx(0.1, abs=0.01)
