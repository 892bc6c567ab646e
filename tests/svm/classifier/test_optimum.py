"""The solver against a QP solver, and against optimality certificates in extended precision."""

import warnings

import clarabel
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.datasets import make_classification, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import pairwise_kernels

from sklearn_margins import MaxMarginSVC
from sklearn_margins._core.compression import Compression
from sklearn_margins._kernels import Gram
from sklearn_margins._svm.solver.interior_point.method import InteriorPoint
from sklearn_margins.exceptions import NotSeparableError


def solve_qp(P, q, A, b, n_equalities):
    """min ½xᵀPx + qᵀx with Ax = b in the first rows and Ax ≤ b in the others."""
    options = clarabel.DefaultSettings()
    options.verbose = False
    options.tol_gap_abs = options.tol_gap_rel = options.tol_feas = 1e-11
    cones = [clarabel.ZeroConeT(n_equalities), clarabel.NonnegativeConeT(len(b) - n_equalities)]
    result = clarabel.DefaultSolver(
        sp.csc_matrix(np.triu(P)), q, sp.csc_matrix(A), b, cones, options
    ).solve()
    assert "Solved" in str(result.status)
    return result


def qp_dual(K, y, caps, intercept):
    n, k = len(y), int(intercept)
    A = np.vstack([y[None][:k], -np.eye(n), np.eye(n)])
    return solve_qp(K * np.outer(y, y), -np.ones(n), A, np.r_[np.zeros(k + n), caps], k)


def noisy(n=80, seed=0):
    X, y = make_classification(n, 4, n_redundant=0, flip_y=0.1, random_state=seed)
    return X, 2.0 * y - 1


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("C", [0.01, 1, 100])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_objective_equals_the_qp_solvers(kernel, C, intercept):
    X, y = noisy()
    weights, shape = np.random.default_rng(0).uniform(0.2, 3, 80), {"gamma": 0.3, "coef0": 1}
    model = MaxMarginSVC(C=C, kernel=kernel, fit_intercept=intercept, tol=1e-9, **shape)
    model.fit(X, y, weights)
    K = pairwise_kernels(X, metric=kernel, filter_params=True, **shape)
    assert model.objective_ == pytest.approx(
        -qp_dual(K, y, C * weights, intercept).obj_val, rel=1e-7
    )
    assert model.objective_ == pytest.approx(model.weight_norm_**2 / 2 + C * weights @ model.slack_)


def certificate(model, X, y, caps, gamma):
    """Primal value, dual value and worst broken condition, from public attributes alone."""
    X, a = X.astype(np.longdouble), np.zeros(len(y), np.longdouble)
    a[model.support_] = model.dual_coef_[0]
    assert (a * y >= 0).all()
    assert (abs(a) <= caps * (1 + 1e-12)).all()
    assert not model.fit_intercept or abs(a.sum()) <= 1e-10 * abs(a).sum()
    if model.kernel == "linear":
        X_centred, w = (
            X - X.mean(axis=0) * model.fit_intercept,
            model.coef_[0].astype(np.longdouble),
        )
        K, f, norm = X_centred @ X_centred.T, X @ w, w @ w
        dual_norm = (a @ X_centred) @ (a @ X_centred)
    else:
        distances = ((X[:, None] - X) ** 2).sum(axis=2)
        K = np.exp(-gamma * distances) if model.kernel == "rbf" else (gamma * X @ X.T + 1) ** 3
        f = K @ a
        norm = dual_norm = a @ f
    scores = y * (f + model.intercept_[0])
    broken = np.maximum((abs(a) < caps * (1 - 1e-9)) * (1 - scores), (a != 0) * (scores - 1))
    primal = norm / 2 + caps @ np.maximum(1 - scores, 0)
    return primal, abs(a).sum() - dual_norm / 2, broken.max(), K.astype(float)


@pytest.mark.slow
@settings(max_examples=250)
@given(
    seed=st.integers(0, 10**6),
    kernel=st.sampled_from(["linear", "rbf", "poly"]),
    log_C=st.integers(-4, 10),
    log_scale=st.integers(-6, 6),
    uneven=st.booleans(),
    offset=st.sampled_from([0, 10, 1e4]),
    duplicates=st.booleans(),
    intercept=st.booleans(),
)
def test_never_silently_wrong(
    seed, kernel, log_C, log_scale, uneven, offset, duplicates, intercept
):
    rng = np.random.default_rng(seed)
    n, d = rng.choice([20, 70]), rng.choice([1, 3, 6])
    X = rng.normal(size=(n, d))
    y = np.where(X.sum(axis=1) + rng.choice([0, 1]) * rng.normal(size=n) > 0, 1.0, -1.0)
    y[:2] = 1, -1
    if duplicates:
        X, y = np.r_[X, X[:8]], np.r_[y, y[:4], -y[4:8]]
    X = (X + offset) * 10.0 ** (rng.uniform(-6, 6, d) if uneven else log_scale)
    weights, gamma = rng.uniform(0.2, 3, len(y)), 1 / (d * X.var())
    model = MaxMarginSVC(
        C=10.0**log_C, kernel=kernel, gamma=gamma, coef0=1, fit_intercept=intercept
    )
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        model.fit(X, y, weights)
    caps = model.C * weights
    primal, dual, broken, K = certificate(model, X, y, caps, gamma)

    assert bool(caught) == bool(model.fit_status_)
    if caught:  # allowed only where float64 really runs out
        assert model.C * K.max() > 1e10
        return
    assert broken < 1.5 * model.tol
    assert primal - dual <= model.duality_gap_ + 1e-6 * primal
    assert primal - dual <= 0.02 * primal
    if model.C * K.max() < 1e4 and 1e-3 < model.C < 1e4:  # the QP solver's own range
        optimum = -qp_dual(K, y, caps, intercept).obj_val
        assert optimum <= model.objective_ * (1 + 1e-6)
        assert optimum >= model.objective_ * (1 - 1e-6) - model.duality_gap_


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"tol": 1e-7},
        {"shrinking": False},
        {"fit_intercept": False},
        {"kernel": "poly", "coef0": 1, "normalize_kernel": True},
        {"cache_size": 0.5},
    ],
    ids=str,
)
@pytest.mark.parametrize("n_features", [5, 120])
def test_large_problems_meet_tol_in_float64(n_features, options):
    X, y = make_classification(2500, n_features, n_informative=3, flip_y=0.05, random_state=0)
    model = MaxMarginSVC(C=10, **options).fit(X, y)
    scores, alpha = (2 * y - 1) * model.decision_function(X), np.zeros(len(y))
    alpha[model.support_] = np.abs(model.dual_coef_[0])
    assert (1 - scores)[alpha < 10].max() < model.tol
    assert (scores - 1)[alpha > 0].max() < model.tol
    assert_allclose(model.slack_, np.maximum(1 - scores, 0), atol=1e-9)


@pytest.mark.slow
def test_a_stalled_kernel_problem_is_finished():
    X, y = make_moons(1500, noise=0.3, random_state=0)
    model = MaxMarginSVC(C=1e7, gamma=1).fit(X, y)
    primal, dual, broken, _ = certificate(model, X, 2 * y - 1, np.full(1500, 1e7), 1)
    assert broken < model.tol
    assert primal - dual < 1e-3 * primal
    assert model.n_iter_[0] < 10**6


@pytest.mark.slow
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_a_tall_linear_problem_needs_no_kernel_rows(container, monkeypatch):
    X, y = make_classification(20_000, 20, flip_y=0.1, random_state=0)
    X *= np.logspace(-2, 3, 20)
    block, sizes = Gram.block, []

    def spy(*arguments, **options):
        result = block(*arguments, **options)
        sizes.append(result.shape[1])
        return result

    monkeypatch.setattr(Gram, "block", spy)
    model = MaxMarginSVC(kernel="linear").fit(container(X), y)
    assert max(sizes) <= 1024
    assert model.duality_gap_ < 1e-4 * model.objective_


def test_hard_margin_equals_the_primal_qp():
    X, _ = noisy(150)
    y = np.sign(X @ [1, -2, 0.5, 0] + 0.3)
    model = MaxMarginSVC(kernel="linear", C=np.inf, tol=1e-8).fit(X, y)
    A = -y[:, None] * np.c_[X, np.ones(150)]
    best = np.array(solve_qp(np.diag([1.0, 1, 1, 1, 0]), np.zeros(5), A, -np.ones(150), 0).x)
    assert_allclose(np.r_[model.coef_[0], model.intercept_], best, rtol=1e-5, atol=1e-6)
    assert model.margin_ == pytest.approx(1 / np.linalg.norm(best[:4]), rel=1e-6)
    assert not model.slack_.any()
    assert model.objective_ == pytest.approx(model.weight_norm_**2 / 2)


def test_hard_margin_finds_a_separation_in_a_tiny_feature():
    X, y = noisy(200)
    X = np.c_[X * 1e5, y * 1e-5]
    assert MaxMarginSVC(kernel="linear", C=np.inf).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("n", [100, 2000])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
def test_hard_margin_refuses_what_cannot_be_separated(kernel, n):
    X, y = noisy(n)
    if kernel == "rbf" or n == 100:
        X, y = np.r_[X, X[-1:]], np.r_[y, -y[-1]]
    with pytest.raises(NotSeparableError, match="finite C"):
        MaxMarginSVC(kernel=kernel, C=np.inf).fit(X, y)


@pytest.mark.parametrize("budget", [35, 45, 70])
def test_budget_equals_the_textbook_qp(budget):
    X, y = noisy()
    n, model = len(y), MaxMarginSVC(kernel="linear", slack_budget=budget, tol=1e-8).fit(X, y)
    margins = np.c_[-y[:, None] * np.c_[X, np.ones(n)], -np.eye(n)]
    A = np.vstack([margins, np.c_[np.zeros((n, 5)), -np.eye(n)], np.r_[np.zeros(5), np.ones(n)]])
    P = np.diag(np.r_[np.ones(4), np.zeros(n + 1)])
    best = solve_qp(P, np.zeros(n + 5), A, np.r_[-np.ones(n), np.zeros(n), budget], 0)
    assert_allclose(model.coef_[0], best.x[:4], atol=1e-5)
    assert pytest.approx(best.z[-1], rel=1e-4) == model.C_
    assert budget * (1 - 1e-6) <= model.slack_.sum() <= budget


@pytest.mark.parametrize("budget", [1, 1000])
def test_a_budget_out_of_range_is_told_the_range(budget):
    X, y = noisy()
    least = MaxMarginSVC(kernel="linear", C=1e8).fit(X, y).slack_.sum()
    most = 2 * min(np.sum(y > 0), np.sum(y < 0))
    with pytest.raises(ValueError, match=rf"at least {int(least)}\.\d+, .* below {most},"):
        MaxMarginSVC(kernel="linear", slack_budget=budget).fit(X, y)


def test_no_budget_is_the_hard_margin():
    X, y = noisy()
    model = MaxMarginSVC(slack_budget=0).fit(X, y)
    assert np.isinf(model.C_)
    assert_allclose(model.dual_coef_, MaxMarginSVC(C=np.inf).fit(X, y).dual_coef_)


def test_an_unreachable_tol_warns_and_keeps_a_good_answer():
    X, y = noisy(300)
    with pytest.warns(ConvergenceWarning, match="could not reach tol"):
        model = MaxMarginSVC(C=100, tol=1e-20).fit(X, y)
    assert model.fit_status_ == 1
    assert model.duality_gap_ < 1e-8 * model.objective_


def test_max_iter_counts_steps_for_each_problem():
    X, y = make_classification(900, 6, n_informative=4, n_classes=3, random_state=0)
    with pytest.warns(ConvergenceWarning, match="max_iter=37"):
        model = MaxMarginSVC(max_iter=37).fit(X, y)
    assert model.n_iter_.tolist() == [37, 37, 37]
    assert (model.objective_ - model.duality_gap_ <= MaxMarginSVC().fit(X, y).objective_).all()


def test_warm_start_reaches_the_same_optimum_in_fewer_steps():
    X, y = make_classification(900, 6, n_informative=4, n_classes=3, random_state=0)
    warm = MaxMarginSVC(C=10, warm_start=True, tol=1e-6).fit(X, y).set_params(C=9.9).fit(X, y)
    cold = MaxMarginSVC(C=9.9, tol=1e-6).fit(X, y)
    assert_allclose(warm.objective_, cold.objective_, rtol=1e-6)
    assert warm.n_iter_.sum() < cold.n_iter_.sum()
    # Coefficients for other labels are only a poor start.
    assert_allclose(warm.fit(X, y[::-1]).objective_, cold.fit(X, y[::-1]).objective_, rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_leave_one_out_count_is_at_least_brute_force(seed):
    rng = np.random.default_rng(seed)
    X, y = make_classification(
        36, 4, n_informative=3, n_redundant=0, n_classes=2 + seed % 2, random_state=seed
    )
    options = {"C": 10 ** rng.uniform(-2, 2), "gamma": 0.3, "fit_intercept": seed % 4 > 0}
    options["kernel"] = ["rbf", "linear", "rbf"][seed % 3]
    errors = 0
    for row in range(36):
        rest = np.arange(36) != row
        errors += MaxMarginSVC(**options).fit(X[rest], y[rest]).predict(X[[row]])[0] != y[row]
    counts = MaxMarginSVC(**options).fit(X, y)._fitted.evidence[Compression].counts
    assert errors <= counts.n_left_out_errors <= counts.n_kept


@pytest.mark.parametrize("precomputed", [False, True])
def test_predictions_keep_the_solvers_accuracy_when_huge_terms_cancel(precomputed):
    rng = np.random.default_rng(0)
    X, y = rng.integers(4, size=(1500, 2)).astype(float), rng.integers(2, size=1500)
    rows = pairwise_kernels(X, metric="rbf", gamma=0.5) if precomputed else X
    kernel = "precomputed" if precomputed else "rbf"
    model = MaxMarginSVC(C=3e9, kernel=kernel, gamma=0.5, cache_size=1e308).fit(rows, y)
    slack = np.maximum(1 - (2 * y - 1) * model.decision_function(rows), 0)
    assert_allclose(slack, model.slack_, atol=1e-5)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_an_easy_hard_margin_never_calls_the_interior_point_method(kernel, monkeypatch):
    monkeypatch.setattr(InteriorPoint, "improve", lambda *_: pytest.fail("SMO had not stalled"))
    X = np.random.default_rng(0).normal(size=(700, 500))
    model = MaxMarginSVC(kernel=kernel, C=np.inf).fit(X, X[:, 0] > 0)
    assert not model.slack_.any()
