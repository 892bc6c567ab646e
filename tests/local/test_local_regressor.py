"""``LocalRegressor``, and what cells do with a gamma for each feature or an adaptive search."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import TimeSeriesSplit
from sklearn.utils.estimator_checks import check_estimator

import sklearn_margins as sm
from sklearn_margins import svm
from sklearn_margins._local import template

pytestmark = pytest.mark.slow


def draw(n_samples, seed, n_features=2):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_samples, n_features))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] + 0.2 * rng.normal(size=n_samples)


(X, y), NEW = draw(3000, 0), draw(4000, 1)


def local(estimator=None, cell_size=300, **parameters):
    estimator = svm.SVR(gamma=0.5, epsilon=0.3) if estimator is None else estimator
    return sm.LocalRegressor(estimator, cell_size, **parameters)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_each_cell_is_libsvms_fit_on_its_samples(form):
    weights = np.arange(3000) % 3
    model = local(overlap=0).fit(form(X), y, weights)
    cells, new_cells, found = model.apply(X), model.apply(NEW[0]), model.predict(form(NEW[0]))
    assert model.n_cells_ > 5
    for cell in range(model.n_cells_):
        own = (cells == cell) & (weights > 0)
        twin = sklearn.svm.SVR(gamma=0.5, epsilon=0.3).fit(X[own], y[own], weights[own])
        assert_allclose(
            found[new_cells == cell], twin.predict(NEW[0][new_cells == cell]), atol=0.01
        )


def test_one_cell_is_the_estimator_itself():
    model, exact = sm.LocalRegressor().fit(X[:500], y[:500]), svm.SVR().fit(X[:500], y[:500])
    assert_allclose(model.predict_interval(X), exact.predict_interval(X), atol=1e-12)
    assert sm.certify(model) == sm.certify(exact)
    assert not hasattr(model, "classes_")


@pytest.mark.parametrize("estimator", [None, svm.NuSVR(), sm.SVRCV(Cs=2, gammas=2, cv=2)])
def test_it_is_about_as_good_as_the_exact_fit(estimator):
    assert local(estimator).fit(X, y).score(*NEW) > svm.SVR(gamma=0.5).fit(X, y).score(*NEW) - 0.01


def test_its_tube_has_a_bound_that_is_close_to_the_truth():
    model = local(svm.SVR(gamma=0.5, epsilon=0.4), 1000).fit(X, y)
    lower, upper = model.predict_interval(NEW[0]).T
    missed = np.mean((NEW[1] < lower) | (NEW[1] > upper))
    for each in model, pickle.loads(pickle.dumps(model)):
        certificate = sm.certify(each)
        assert (certificate.rigorous, certificate.about) == (True, "tube")
        assert missed < certificate.bound < missed + 0.06
    assert sm.certify(model, *NEW).estimate == pytest.approx(missed)
    with pytest.raises(ValueError, match="do not determine"):
        sm.certify(local(svm.NuSVR(), 1000).fit(X, y))


def test_a_few_kinds_of_sample_with_many_targets_are_thinned_to_the_same_function():
    kinds = np.random.default_rng(0).integers(2, size=(6000, 1)) * 1.0
    targets = 3 * kinds[:, 0] + np.random.default_rng(1).exponential(size=6000)
    model = local(cell_size=100).fit(kinds, targets)
    exact = svm.SVR(gamma=0.5, epsilon=0.3).fit(kinds, targets)
    assert_allclose(model.predict([[0], [1]]), exact.predict([[0], [1]]), atol=0.01)
    assert len(pickle.dumps(model)) < len(pickle.dumps(exact)) / 2
    assert sm.certify(model).vacuous


def test_dask_gives_the_same_model_and_score():
    da = pytest.importorskip("dask.array")
    weights = 1.0 + np.arange(3000) % 2
    lazy = da.from_array(X, (700, 2)), da.from_array(y + 1e6, 1100), da.from_array(weights, 3000)
    model, twin = local().fit(*lazy), local().fit(X, y + 1e6, weights)
    assert_array_equal(model.predict(lazy[0]).compute(), twin.predict(X))
    assert_array_equal(model.predict_interval(lazy[0]).compute(), twin.predict_interval(X))
    assert model.score(*lazy) == pytest.approx(twin.score(X, y + 1e6, weights))


@pytest.mark.parametrize(
    ("model", "targets", "weights", "message"),
    [
        (local(sklearn.svm.SVR()), y, None, "this package's svm.SVR"),
        (local(sm.MaxMarginSVC()), y, None, "this package's svm.SVR"),
        (local(svm.SVR(gamma=[1, 2, 3])), y, None, "gamma has 3 values"),
        (local(), np.r_[np.nan, y[1:]], None, "NaN"),
        (local(), y, np.zeros(3000), "zero or negative weights"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused(model, targets, weights, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, targets, weights)
    assert not hasattr(model, "n_features_in_")


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_no_cut_is_spent_on_a_feature_that_the_kernel_ignores(form):
    wide = np.hstack([X, 100 * draw(3000, 2)[0]])
    model = local(svm.SVR(gamma=[0.5, 0.5, 0, 0])).fit(form(wide), y)
    assert_array_equal(model.apply(wide), model.apply(wide * [1, 1, 0, 0]))
    assert_array_equal(model.gamma_, [0.5, 0.5, 0, 0])


@pytest.mark.parametrize("is_regression", [False, True])
def test_an_adaptive_search_runs_once_on_samples_that_no_bound_counts(is_regression, monkeypatch):
    monkeypatch.setattr(template._AdaptiveTemplate, "n_to_search", 400)
    (X, y), (X_new, y_new) = draw(3000, 0, 10), draw(2000, 1, 10)
    if is_regression:
        model, plain = local(sm.SVRCV(kernel="auto", cv=3)), local(svm.SVR())
    else:
        y, y_new = y > 0, y_new > 0
        model = sm.LocalClassifier(sm.MaxMarginSVCCV(kernel="auto", cv=3), 300)
        plain = sm.LocalClassifier(cell_size=300)
    assert 1 - model.fit(X, y).score(X_new, y_new) < 0.7 * (1 - plain.fit(X, y).score(X_new, y_new))
    assert set(np.argsort(model.gamma_)[-2:]) == {0, 1}
    assert len({params["C"] for params in model.cell_params_ if params}) == 1
    assert sm.certify(model).rigorous

    others = np.setdiff1d(np.arange(3000), model._fitted.evidence.provenance.setup_rows)
    X[others], found = 0, model.gamma_
    assert_array_equal(model.fit(X, y).gamma_, found)


def test_the_subsample_keeps_its_order_for_the_splitter():
    starts = []

    def spy(model, X, y):
        starts.append(X[:, 0].min())
        return 0.0

    timed = np.c_[np.linspace(0, 1, 300), X[:300]]
    local(sm.SVRCV(kernel="auto", cv=TimeSeriesSplit(3), scoring=spy), 100).fit(timed, y[:300])
    assert min(starts) > 0.2


def test_a_class_too_rare_to_search_on_gets_a_warning_and_a_fair_kernel():
    rare = X[:, 0] > np.sort(X[:, 0])[-4]
    search = sm.MaxMarginSVCCV(kernel="auto", class_weight="balanced")
    with pytest.warns(UserWarning, match="too few samples of a second class"):
        model = sm.LocalClassifier(search, 1000).fit(X * [1, 1000], rare)
    assert model.score(X * [1, 1000], rare) > 0.99


@pytest.mark.parametrize("parameters", [{"kernel": "auto"}, {"Cs": 2, "gammas": 1}])
def test_cells_that_are_tuned_by_log_loss_give_probabilities(parameters):
    search = sm.MaxMarginSVCCV(scoring="neg_log_loss", cv=2, **parameters)
    model = sm.LocalClassifier(search, 200).fit(X[:400], np.digitize(y[:400], [-1, 0, 1]))
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)


def test_a_cell_too_small_to_search_still_suits_the_unit_of_the_targets():
    model = local(sm.SVRCV(Cs=2, gammas=1), 6).fit(X[:100], 1e4 * y[:100])
    assert min(params["epsilon"] for params in model.cell_params_) > 100


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("cell_size", ["auto", 20])
def test_scikit_learn_checks(cell_size):
    reason = "Copies of a sample make more cells than one weighted sample does."
    names = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    expected = {} if cell_size == "auto" else dict.fromkeys(names, reason)
    check_estimator(local(svm.SVR(tol=1e-10), cell_size), expected_failed_checks=expected)
