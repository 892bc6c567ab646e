"""The general solver on duals that are not classification, against scikit-learn and a QP solver."""

import clarabel
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import brentq
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.svm import SVR, NuSVC, NuSVR, OneClassSVM

from sklearn_margins._kernels import Kernel
from sklearn_margins._svm.classifier.binary import classification_problem
from sklearn_margins._svm.solver import (
    DualProblem,
    KernelMatrix,
    Method,
    SolverSettings,
    Status,
    solve_one,
)
from sklearn_margins._svm.solver.interior_point.method import InteriorPoint
from sklearn_margins._svm.solver.interior_point.newton import FeatureForm, KernelForm
from sklearn_margins._svm.solver.state import DualState

GAMMA = 0.3
CACHE_BYTES = 2e8


def regression_data(n_samples, n_features=3):
    random = np.random.default_rng(0)
    X = random.normal(size=(n_samples, n_features))
    return X, np.sin(2 * X[:, 0]) + 0.5 * X[:, 1] + 0.2 * random.normal(size=n_samples)


def kernel_matrix(X, kernel="rbf", gamma=GAMMA):
    return pairwise_kernels(X, metric=kernel, filter_params=True, gamma=gamma)


def solve(
    problem, X, kernel="rbf", gamma=GAMMA, tol=1e-6, cache=CACHE_BYTES, method=Method.GENERAL
):
    """A regression's problem has two coefficients for each sample."""
    matrix, settings = (
        KernelMatrix(Kernel(kernel, gamma), X),
        SolverSettings(tol, cache, method=method),
    )
    return solve_one(matrix, problem, settings, n_copies=len(problem.targets) // len(X))


def regression_problem(y, C, epsilon):
    """One coefficient pulls f up to the tube's lower edge, and one down to its upper edge."""
    zeros, bounds = np.zeros(len(y)), np.full(len(y), C)
    targets = np.r_[y - epsilon, y + epsilon]
    return DualProblem(targets, np.r_[zeros, -bounds], np.r_[bounds, zeros], 0.0)


def one_class_problem(n_samples, nu):
    zeros = np.zeros(n_samples)
    return DualProblem(zeros, zeros, np.ones(n_samples), nu * n_samples)


def random_problem(n_points, total, scale=1.0):
    """Intervals on either side of zero, across it, and of no width."""
    random = np.random.default_rng(1)
    lower, upper = random.uniform(0.1, scale, (2, n_points)) * (random.random((2, n_points)) < 0.7)
    return DualProblem(random.normal(size=n_points), -lower, upper, total)


def values_of(solution, K):
    """f at each sample, from the coefficients alone."""
    return K @ solution.coefficients.reshape(-1, len(K)).sum(axis=0) + solution.intercept


def assert_optimal(problem, solution, K, tol):
    """The optimality conditions, checked on an independent kernel matrix."""
    a = solution.coefficients
    assert solution.status is Status.CONVERGED
    assert ((problem.lower <= a) & (a <= problem.upper)).all()
    if problem.total is None:
        assert solution.intercept == 0
    else:
        assert abs(a.sum() - problem.total) < 1e-10 * np.abs(a).sum()
    residuals = problem.targets - np.resize(values_of(solution, K), len(a))
    assert residuals[a < problem.upper].max() < tol
    assert residuals[a > problem.lower].min() > -tol


def qp_optimum(problem, K):
    n, n_equalities = len(K), 0 if problem.total is None else 1
    A = np.vstack([np.ones((n_equalities, n)), -np.eye(n), np.eye(n)])
    b = np.r_[[problem.total] * n_equalities, -problem.lower, problem.upper]
    cones = [clarabel.ZeroConeT(n_equalities), clarabel.NonnegativeConeT(2 * n)]
    options = clarabel.DefaultSettings()
    options.verbose = False
    P, A = sp.csc_matrix(np.triu(K)), sp.csc_matrix(A)
    result = clarabel.DefaultSolver(P, -problem.targets, A, b, cones, options).solve()
    assert "Solved" in str(result.status)
    return -result.obj_val


def objective(problem, solution, K):
    a = solution.coefficients
    return problem.targets @ a - 0.5 * a @ K @ a


@pytest.fixture
def forms(monkeypatch):
    """The type of the form and the number of points, for each run of the interior point method."""
    seen, attempt = [], InteriorPoint._attempt

    def spy(self, state, points, form, *arguments, **options):
        seen.append((type(form), len(points)))
        return attempt(self, state, points, form, *arguments, **options)

    monkeypatch.setattr(InteriorPoint, "_attempt", spy)
    return seen


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("n_samples", [50, 250, 900], ids=["polished", "small", "decomposed"])
def test_regression_equals_svr(n_samples, kernel):
    X, y = regression_data(n_samples)
    problem, K = regression_problem(y, C=2.0, epsilon=0.1), kernel_matrix(X, kernel)
    solution = solve(problem, X, kernel)
    assert_optimal(problem, solution, K, 1e-6)
    reference = SVR(kernel=kernel, gamma=GAMMA, C=2.0, epsilon=0.1, tol=1e-7).fit(X, y)
    assert_allclose(values_of(solution, K), reference.predict(X), atol=1e-4)


@pytest.mark.parametrize("nu", [0.05, 0.5])
@pytest.mark.parametrize("n_samples", [50, 450, 1500], ids=["polished", "small", "decomposed"])
def test_novelty_detection_equals_the_one_class_svm(n_samples, nu):
    X, _ = regression_data(n_samples)
    problem, K = one_class_problem(n_samples, nu), kernel_matrix(X)
    solution = solve(problem, X)
    assert_optimal(problem, solution, K, 1e-6)
    reference = OneClassSVM(gamma=GAMMA, nu=nu, tol=1e-7).fit(X)
    assert_allclose(values_of(solution, K), reference.decision_function(X), atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("n_features", [3, 150], ids=["uncached", "cached"])
def test_float32_results_meet_the_default_tol_in_float64(n_features):
    X, y = regression_data(1200, n_features)
    gamma = 1 / n_features
    K = kernel_matrix(X, gamma=gamma)
    for problem in regression_problem(y, 10.0, 0.1), one_class_problem(1200, 0.5):
        solution = solve(problem, X, gamma=gamma, tol=1e-3)
        assert_optimal(problem, solution, K, 1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("total", [None, 0.0, 7.5, -7.5])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("method", [Method.AUTO, Method.GENERAL])
def test_any_box_around_zero_equals_the_qp_solver(kernel, total, method):
    X, _ = regression_data(150)
    problem, K = random_problem(150, total), kernel_matrix(X, kernel)
    solution = solve(problem, X, kernel, method=method)
    assert_optimal(problem, solution, K, 1e-6)
    assert objective(problem, solution, K) == pytest.approx(qp_optimum(problem, K), rel=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("total", [None, 0.0, 300.0])
@pytest.mark.parametrize(
    ("kernel", "gamma", "form"),
    [("linear", 1, FeatureForm), ("rbf", 0.003, FeatureForm), ("rbf", 1, KernelForm)],
    ids=["own features", "low rank", "kernel matrix"],
)
def test_the_interior_point_method_alone_equals_the_qp_solver(kernel, gamma, form, total, forms):
    X, _ = regression_data(200, n_features=2)
    problem, K = random_problem(200, total, scale=100), kernel_matrix(X, kernel, gamma)
    solution = solve(problem, X, kernel, gamma, method=Method.INTERIOR_POINT)
    assert [kind for kind, _ in forms] == [form]
    assert_optimal(problem, solution, K, 1e-6)
    assert objective(problem, solution, K) == pytest.approx(qp_optimum(problem, K), rel=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_regression_on_which_smo_stalls_is_finished(kernel, forms):
    X, y = regression_data(400, n_features=2)
    problem = regression_problem(y, C=1e6, epsilon=0.1)
    solution = solve(problem, X, kernel, tol=1e-3)
    assert forms
    assert_optimal(problem, solution, kernel_matrix(X, kernel), 1e-3)


@pytest.mark.slow
def test_the_interior_point_method_works_on_the_hardest_block_while_other_coefficients_are_held(
    forms,
):
    X, y = regression_data(800)
    problem = regression_problem(y, C=1e4, epsilon=0.1)._replace(total=5e4)
    solution = solve(problem, X, gamma=0.5, tol=1e-3, cache=1e6)
    assert any(kind is KernelForm and n_points < 1600 for kind, n_points in forms)
    assert_optimal(problem, solution, kernel_matrix(X, gamma=0.5), 1e-3)


def test_one_class_with_a_linear_kernel_is_finished(forms):
    X = regression_data(300)[0] + 2
    nu = 0.205  # A total that is not whole leaves a free coefficient, which fixes the intercept.
    solution = solve(one_class_problem(300, nu), X, "linear", method=Method.INTERIOR_POINT)
    assert forms == [(FeatureForm, 300)]
    reference = OneClassSVM(kernel="linear", nu=nu, tol=1e-7).fit(X)
    assert_allclose(solution.w, reference.coef_[0], rtol=1e-5)
    assert solution.intercept == pytest.approx(reference.intercept_[0], rel=1e-5)


def test_nu_regression_is_a_search_for_the_width_of_the_tube():
    X, y = regression_data(200)
    nu = 0.4

    def tube(epsilon):
        return solve(regression_problem(y, 1.0, epsilon), X)

    epsilon = brentq(lambda each: np.abs(tube(each).coefficients).sum() - nu * 200, 1e-3, 3)
    reference = NuSVR(nu=nu, gamma=GAMMA, tol=1e-7).fit(X, y)
    assert_allclose(values_of(tube(epsilon), kernel_matrix(X)), reference.predict(X), atol=1e-4)


def test_nu_classification_is_a_search_for_the_size_of_the_margin():
    X, y = regression_data(200)
    signs, nu = np.sign(y), 0.4
    problem = classification_problem(signs, np.ones(200), fit_intercept=True)

    def optimum(margin):
        return solve(problem._replace(targets=margin * signs), X)

    margin = brentq(lambda each: np.abs(optimum(each).coefficients).sum() - nu * 200, 1e-3, 100)
    reference = NuSVC(nu=nu, gamma=GAMMA, tol=1e-7).fit(X, signs)
    values = values_of(optimum(margin), kernel_matrix(X)) / margin
    assert_allclose(values, reference.decision_function(X), atol=1e-4)


def test_infinite_bounds_fit_a_tube_that_holds_every_sample_if_there_is_one():
    X, y = regression_data(100)
    wide, narrow = (regression_problem(y, np.inf, epsilon) for epsilon in (1.5, 0.1))
    solution = solve(wide, X, "linear")
    assert_optimal(wide, solution, kernel_matrix(X, "linear"), 1e-6)
    assert solve(narrow, X, "linear").status is Status.UNBOUNDED


@pytest.mark.parametrize("total", [-20.0, 0.0, 3.0, 20.0])
@pytest.mark.parametrize("shift", [-1, 0, 1])
def test_any_guess_becomes_feasible(shift, total):
    problem = random_problem(100, total)
    guess, gradient = np.random.default_rng(2).normal(shift, 0.3, size=(2, 100))
    given = guess.copy()
    a = problem.feasible_near(guess, gradient)
    assert ((problem.lower <= a) & (a <= problem.upper)).all()
    assert a.sum() == pytest.approx(total, abs=1e-12)
    assert_array_equal(guess, given)


@pytest.mark.parametrize("total", [None, 7.5])
def test_the_primal_objective_meets_the_dual_at_the_optimum(total):
    X, _ = regression_data(150)
    problem = random_problem(150, total)
    solution = solve(problem, X, tol=1e-9)
    state = DualState(problem, solution.coefficients, solution.gradient)
    assert state.primal_objective() == pytest.approx(
        qp_optimum(problem, kernel_matrix(X)), rel=1e-6
    )
