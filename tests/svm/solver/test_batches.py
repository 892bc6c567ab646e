"""The shortcuts for small problems and for predictions give what the general routes do."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import brentq
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from sklearn_margins import KernelPerceptronClassifier, MaxMarginSVC, MaxMarginSVCCV, svm
from sklearn_margins._core.compression import Compression
from sklearn_margins._kernels import expansion
from sklearn_margins._svm.solver import Method, Solver, costs


def clouds(sizes, n_features, spread=1.0, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    centres = spread * rng.normal(size=(len(sizes), n_features))
    return centres[y] + rng.normal(size=(len(y), n_features)), y


@pytest.fixture
def general_problems(monkeypatch):
    """The numbers of the problems that reach the general solver."""
    numbers, general = set(), Solver.general

    def spy(solver, number):
        numbers.add(int(solver.numbers[number]))
        return general(solver, number)

    monkeypatch.setattr(Solver, "general", spy)
    return numbers


@pytest.mark.slow
@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize(
    ("sizes", "n_features"),
    [([150, 2, 40, 1], 5), ([300, 280, 3, 250], 70), ([4] * 30, 130)],
    ids=["few features", "several groups", "many classes"],
)
def test_batches_reach_libsvms_optimum(sizes, n_features, kernel, form, general_problems):
    X, y = clouds(sizes, n_features)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    options = {"kernel": kernel, "gamma": 1 / n_features, "decision_function_shape": "ovo"}
    MaxMarginSVC(**options).fit(form(X), y, weights)
    assert not general_problems
    ours = MaxMarginSVC(tol=1e-7, **options).fit(form(X), y, weights)
    theirs = SVC(tol=1e-7, **options).fit(X, y, weights)
    assert_allclose(ours.decision_function(form(X)), theirs.decision_function(X), atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("n_features", [4, 80])
@pytest.mark.parametrize(
    "options",
    [{}, {"C": 1e4}, {"multi_class": "ovr"}, {"fit_intercept": False}, {"kernel": "laplacian"}],
    ids=str,
)
def test_both_solvers_report_the_same_figures(options, n_features, using):
    X, y = clouds([120, 90, 10], n_features)
    batched = MaxMarginSVC(tol=1e-8, **options).fit(X, y)
    with using(Method.GENERAL):
        general = MaxMarginSVC(tol=1e-8, **options).fit(X, y)
    for name in ("objective_", "weight_norm_", "intercept_", "margins_", "slack_"):
        assert_allclose(getattr(batched, name), getattr(general, name), rtol=1e-5, atol=1e-6)
    assert (batched.duality_gap_ < 1e-5 * batched.objective_).all()
    assert (
        batched._fitted.evidence[Compression].counts.n_left_out_errors
        == general._fitted.evidence[Compression].counts.n_left_out_errors
    )


@pytest.mark.slow
@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix, sp.csr_array])
def test_a_pair_that_stalls_goes_to_the_general_solver_alone(form, general_problems, using):
    X, y = clouds([200, 200, 30, 30], 6, spread=0.3)
    X[y == 2, 1] += 20
    X[y < 2, 0] *= 1e3
    options = {"kernel": "linear", "tol": 1e-6, "decision_function_shape": "ovo"}
    mixed = MaxMarginSVC(**options).fit(form(X), y)
    assert 0 < len(general_problems) < 6
    with using(Method.GENERAL):
        general = MaxMarginSVC(**options).fit(form(X), y)
    assert type(mixed.coef_) is type(general.coef_)
    assert_allclose(mixed.decision_function(form(X)), general.decision_function(form(X)), atol=1e-3)


@pytest.mark.parametrize("n_features", [10, 100])
def test_the_thread_count_changes_no_bit(n_features):
    X, y = clouds([150] * 8, n_features, 0.3)
    one, two = (MaxMarginSVC(probability=True, random_state=0, n_jobs=n).fit(X, y) for n in (1, 2))
    for name in ("dual_coef_", "intercept_", "probA_", "probB_"):
        assert_array_equal(getattr(one, name), getattr(two, name))


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_probabilities_of_many_tiny_classes_are_near_svcs(fit_intercept):
    X, y = clouds([30] * 20, 20)
    train = np.concatenate([np.flatnonzero(y == label)[:6] for label in range(20)])
    models = MaxMarginSVC(fit_intercept=fit_intercept), SVC()
    ours, theirs = (
        log_loss(
            y,
            model.set_params(probability=True, random_state=0)
            .fit(X[train], y[train])
            .predict_proba(X),
        )
        for model in models
    )
    assert ours < 1.1 * theirs


def test_a_search_scores_the_same_by_either_method(using):
    X, y = clouds([60] * 4, 5)
    search = MaxMarginSVCCV(
        Cs=[0.3, 3], gammas=[0.1, 1], cv=3, tol=1e-6, scoring="balanced_accuracy"
    )
    plain = search.fit(X, y).cv_results_["mean_test_score"]
    with using(Method.GENERAL):
        assert_allclose(search.fit(X, y).cv_results_["mean_test_score"], plain)


@pytest.mark.parametrize("model", [MaxMarginSVC(), svm.NuSVC(nu=0.85)], ids=repr)
@pytest.mark.parametrize(
    ("sizes", "n_features"), [([700, 600], 4), ([500, 450, 400], 4), ([450, 400, 20], 80)]
)
def test_the_cache_moves_probabilities_no_more_than_tol_does(
    model, sizes, n_features, general_problems
):
    X, y = clouds(sizes, n_features, spread=0.5 * (4 / n_features) ** 0.5)
    model = clone(model).set_params(probability=True, random_state=0, class_weight="balanced")
    ample = model.fit(X, y).predict_proba(X)
    assert not general_problems
    scant = model.set_params(cache_size=1).fit(X, y).predict_proba(X)
    assert general_problems
    assert_allclose(scant, ample, atol=2 * model.tol)


@pytest.mark.parametrize("kernel", ["rbf", "poly", "sigmoid", "poly_sum"])
def test_one_sample_gets_the_value_that_it_has_in_a_large_batch(kernel):
    X, y = clouds([1500] * 3, 7)
    model = MaxMarginSVC(kernel=kernel, gamma=0.05, decision_function_shape="ovo").fit(
        X[:600], y[:600]
    )
    assert_allclose(model.decision_function(X[:1]), model.decision_function(X)[:1], atol=1e-11)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "model",
    [
        MaxMarginSVC(C=100, break_ties=True),
        MaxMarginSVC(kernel="laplacian", multi_class="ovr"),
        KernelPerceptronClassifier(kernel="poly", random_state=0),
    ],
    ids=["rbf", "laplacian", "perceptron"],
)
def test_float32_changes_no_label_even_on_the_boundary(model, n_classes, form, monkeypatch):
    X, y = clouds([100] * n_classes, 80, 0.1)
    model.fit(form(X), y)
    # Bisection brings pairs of samples to within 10⁻⁹ of a boundary, one on each side.
    near, far = X[:150].copy(), X[-150:].copy()
    labels = model.predict(near)
    for _ in range(30):
        middle = (near + far) / 2
        is_same = model.predict(middle) == labels
        near[is_same], far[~is_same] = middle[is_same], middle[~is_same]
    samples = form(np.vstack([near, far, X]))
    expected = model.predict(samples)
    monkeypatch.setattr(expansion, "WORTH_FLOAT32", 0)
    assert_array_equal(model.predict(samples), expected)


def test_a_code_for_missing_values_keeps_the_kernel_exact():
    X, y = clouds([1100, 1100], 5)
    X[::2, -1] = -9999
    model = MaxMarginSVC(gamma=0.2).fit(X, y)
    gaps = X[:300, None] - model.support_vectors_
    expected = np.exp(-0.2 * (gaps**2).sum(axis=2)) @ model.dual_coef_[0] + model.intercept_
    assert_allclose(model.decision_function(X)[:300], expected, atol=1e-12)
    theirs = SVC(kernel="precomputed").fit(rbf_kernel(X, gamma=0.2), y)
    assert_allclose(model.intercept_, theirs.intercept_, atol=5e-3)


@pytest.mark.parametrize("kernel", ["poly", "rbf"])
def test_repeated_support_vectors_do_not_outrun_the_float32_allowance(kernel):
    rng = np.random.default_rng(4)
    levels = rng.integers(5, size=(6000, 1))
    X, y = (levels - 2) / 1.4, rng.random(6000) < 0.1 + 0.2 * levels[:, 0]
    model = MaxMarginSVC(kernel=kernel).fit(X, y)
    boundary = brentq(lambda x: model.decision_function([[x]])[0], X.min(), X.max())
    near = boundary + np.linspace(-1e-4, 1e-4, 4000)[:, None]
    assert_array_equal(model.predict(near), model.decision_function(near) >= 0)


def test_a_kernel_that_overflows_is_refused_by_a_small_fit_too():
    X, y = clouds([20, 20], 8)
    with pytest.raises(ValueError, match="overflows"):
        MaxMarginSVC(kernel="poly", gamma=1.0, degree=42).fit(30 * X, y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("max_iter", [5, 50, 120])
def test_no_problem_takes_more_steps_than_max_iter(max_iter):
    assert MaxMarginSVC(max_iter=max_iter).fit(*clouds([50] * 3, 4)).n_iter_.max() <= max_iter


@pytest.mark.parametrize("n_features", [5, 80])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_only_the_pairs_of_a_large_class_leave_the_batch(
    n_features, kernel, general_problems, monkeypatch
):
    X, y = clouds([10, 10, 150, 10], n_features, spread=2)
    monkeypatch.setattr(costs, "LARGEST_BATCHED", 100)
    options = {"kernel": kernel, "tol": 1e-5, "decision_function_shape": "ovo"}
    ours, theirs = MaxMarginSVC(**options).fit(X, y), SVC(**options).fit(X, y)
    assert sorted(general_problems) == [1, 3, 5]
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-3)


@pytest.mark.parametrize("options", [{"C": 1e-3}, {"gamma": 1e-5}, {"C": np.inf}], ids=str)
def test_the_corners_of_a_grid_stay_in_the_batch(options, general_problems, using):
    X, y = clouds([6] * 6, 20)
    batched = MaxMarginSVC(probability=True, random_state=0, **options).fit(X, y)
    assert not general_problems
    with using(Method.GENERAL):
        general = MaxMarginSVC(probability=True, random_state=0, **options).fit(X, y)
    assert_allclose(batched.objective_, general.objective_, rtol=1e-4)
    assert_allclose(*(log_loss(y, each.predict_proba(X)) for each in (batched, general)), rtol=1e-3)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_rare_class_that_is_learnt_by_heart_keeps_its_sigmoid():
    losses = np.zeros(2)
    for seed in range(4):
        X, y = clouds([2000, 40, 20], 70, spread=0.4, seed=seed)
        train = np.concatenate([np.flatnonzero(y == label)[::4] for label in range(3)])
        test = np.setdiff1d(np.arange(len(y)), train)
        for place, kind in enumerate((MaxMarginSVC, SVC)):
            model = kind(probability=True, random_state=0).fit(X[train], y[train])
            losses[place] += log_loss(y[test], model.predict_proba(X[test]))
    assert losses[0] < 1.1 * losses[1]


def test_more_pairs_than_samples_predict_as_the_weights_do():
    X, y = clouds([2] * 12, 40)
    model = MaxMarginSVC(kernel="linear", decision_function_shape="ovo").fit(X, y)
    assert_allclose(model.decision_function(X + 1), (X + 1) @ model.coef_.T + model.intercept_)


@pytest.mark.parametrize("seed", range(5))
def test_tiny_problems_are_polished_whatever_their_intercept(seed):
    X, y = load_iris(return_X_y=True)
    order = np.random.RandomState(seed).permutation(len(y))
    X, y, model = (
        X[order],
        y[order],
        MaxMarginSVC(kernel="linear", probability=True, random_state=0),
    )
    dense = model.fit(X, y).predict_proba(X)
    assert (model.duality_gap_ < 1e-9).all()
    assert_allclose(model.fit(sp.csr_matrix(X), y).predict_proba(X), dense, atol=2e-5)
