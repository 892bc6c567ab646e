"""One small binary problem, from start to finish in compiled code.

It is plain SMO in float64, on the loops that the general solver uses for a working set. It has no
answer to a stall, to rounding or to a constant f. It gives such a problem up, and the general
solver then takes over from where it stopped.
"""

from typing import Any, NamedTuple

import numpy as np

from ...._kernels.lazy_rows import LazyRows
from ...._runtime.arrays import Floats, Indices
from ...._runtime.compile import inlined
from ..decomposition import TOL_SHARE
from ..optimality import find_intercept, find_violation
from ..precision import EPS, SAFETY, TINY, is_rounding_negligible
from ..smo import line_of, optimise_coordinates, optimise_pairs, optimise_sides
from ..solver import POLISH_STEPS_PER_POINT, POLISH_TOL
from .cross_validation import FINENESS, FLAT, N_FOLDS, NEARLY_FLAT, fold_tol
from .hinge import measure_hinge, spread_of
from .margin import TOL_BEFORE_STRETCH, has_needless_slack, stretch_factor
from .nu import FIRST_MASS, LAST_TOL_SHARE, LEAST_MARGIN, ROUGH_TOL, mass_for
from .platt import fit_sigmoid

#: The numbers that describe one solved problem. They mean what ``MarginSolution``'s do.
FIGURES = np.dtype(
    [
        ("intercept", float),
        ("squared_norm", float),
        ("objective", float),
        ("duality_gap", float),
        ("violation", float),
        ("C", float),
        ("slope", float),
        ("offset", float),
        ("n_steps", np.int64),
        ("is_solved", bool),
    ],
    align=True,
)
N_WORK_VECTORS = 6
# The search for a ν's margin is given up after so many stages.
_MOST_STAGES = 10


class SmallProblem(NamedTuple):
    K: Floats
    rows: LazyRows
    diagonal: Floats
    signs: Floats
    upper_bounds: Floats
    #: SMO's working memory, and ``N_WORK_VECTORS`` rows of float64 for the rest.
    scratch: Floats
    work: Floats


class Calibration(NamedTuple):
    """For probabilities: each training sample's fold, and how many times it counts."""

    folds: Indices
    counts: Floats


class Goal(NamedTuple):
    tol: float
    #: After this many steps the problem is given up.
    max_steps: int
    #: Up to this many samples, it is solved to rounding.
    most_polished: int


@inlined
def solve_small(
    problem: SmallProblem,
    fixed_intercept: float | None,
    nu: float | None,
    goal: Goal,
    a: Floats,
    scores: Floats,
    out: Any,
) -> None:
    """Fill in the coefficients ``a``, the ``scores``, and ``out``, which is a row of ``FIGURES``.

    ``fixed_intercept`` is None if the intercept is to be fitted, and otherwise 0. A bool would make
    Numba compile both cases. With ``nu``, the upper bounds are multiplied by the C that it gives.
    """
    signs, upper_bounds = problem.signs, problem.upper_bounds
    n, tol, has_intercept = len(signs), goal.tol, fixed_intercept is None
    work = problem.work
    lower, upper, gradient, errors = work[0, :n], work[1, :n], work[2, :n], work[3, :n]
    for t in range(n):
        end = signs[t] * upper_bounds[t]
        a[t], gradient[t], lower[t], upper[t] = 0.0, signs[t], min(end, 0.0), max(end, 0.0)
    state = gradient, a, lower, upper

    out.is_solved = False  # and so it stays, at every early return
    out.n_steps = 0
    if nu is not None:
        out.n_steps = _reach_nu(problem, nu, goal, state)
    out.n_steps += _descend(problem, fixed_intercept, state, tol, goal.max_steps - out.n_steps)
    if out.n_steps >= goal.max_steps:
        return
    if n <= goal.most_polished:
        limit = min(POLISH_STEPS_PER_POINT * n, goal.max_steps - out.n_steps)
        out.n_steps += _descend(problem, fixed_intercept, state, POLISH_TOL, limit)
    error = _recompute_gradient(problem, a, gradient, errors)
    if not is_rounding_negligible(error, tol):
        return

    out.intercept = find_intercept(*state) if has_intercept else 0.0
    _measure(problem, state, errors, scores, out)

    if has_needless_slack(a, upper_bounds, out.duality_gap, out.squared_norm, tol):
        # As in ``MarginSolver``: solve more finely, and then stretch f to meet every margin.
        out.n_steps += _descend(
            problem, fixed_intercept, state, TOL_BEFORE_STRETCH * tol, goal.max_steps - out.n_steps
        )
        intercept = find_intercept(*state) if has_intercept else 0.0
        least_score = np.inf
        for t in range(n):
            least_score = min(least_score, 1 + signs[t] * (intercept - gradient[t]))
        factor = stretch_factor(least_score, error, tol)
        for t in range(n):
            a[t] *= factor
            if abs(a[t]) >= upper_bounds[t]:
                return
        _recompute_gradient(problem, a, gradient, errors)
        out.intercept = factor * intercept
        _measure(problem, state, errors, scores, out)
    out.violation = find_violation(gradient, a, lower, upper, has_intercept)
    out.is_solved = out.violation < tol


@inlined
def is_nearly_flat(problem: SmallProblem, scores: Floats, tol: float) -> bool:
    """Whether a solution to ``tol`` is too coarse for probabilities."""
    return spread_of(scores, problem.signs, problem.work[4, : len(scores)]) < NEARLY_FLAT * tol


@inlined
def calibrate_small(
    problem: SmallProblem,
    fixed_intercept: float | None,
    goal: Goal,
    a: Floats,
    scores: Floats,
    calibration: Calibration,
    members: Indices,
    held_out: Floats,
    out: Any,
) -> None:
    """Add the sigmoid to a solved problem's figures, as ``cross_validate`` and its caller do.

    ``members`` are the positions of the problem's samples in the training set. The folds' values
    of f there are written to ``held_out``.
    """
    signs, n, work = problem.signs, len(a), problem.work
    gradient, own, lower, upper = state = work[0, :n], work[1, :n], work[2, :n], work[3, :n]
    fitted, counts = work[4, :n], work[5, :n]
    spread = spread_of(scores, signs, fitted)
    low, high, n_at_bounds = np.inf, -np.inf, 0
    for t in range(n):
        fitted[t] = held_out[t] = signs[t] * scores[t]
        counts[t] = calibration.counts[members[t]]
        low, high = min(low, fitted[t]), max(high, fitted[t])
        n_at_bounds += abs(a[t]) == problem.upper_bounds[t]
    # A flat f needs the general solver's tilt towards the classes' means, unless it points there.
    if high - low < FLAT * goal.tol and n_at_bounds < n:
        out.is_solved = False
        return
    tol, max_steps = fold_tol(spread, goal.tol), goal.max_steps // N_FOLDS
    if n <= goal.most_polished:  # So that equal problems, dense or sparse, get equal probabilities.
        tol = min(tol, FINENESS * goal.tol)
    for fold in range(N_FOLDS):
        n_positive = n_negative = 0
        for t in range(n):
            end = (
                0.0 if calibration.folds[members[t]] == fold else signs[t] * problem.upper_bounds[t]
            )
            own[t], lower[t], upper[t] = a[t], min(end, 0.0), max(end, 0.0)
            gradient[t] = signs[t] - fitted[t] + out.intercept
            n_positive, n_negative = n_positive + (end > 0), n_negative + (end < 0)
        if not (n_positive and n_negative) or n_positive + n_negative == n:
            continue
        _leave_out(problem, fixed_intercept, state)
        if _descend(problem, fixed_intercept, state, tol, max_steps) >= max_steps:
            out.is_solved = False
            return
        intercept = 0.0 if fixed_intercept is not None else find_intercept(*state)
        for t in range(n):
            if calibration.folds[members[t]] == fold:
                held_out[t] = signs[t] - gradient[t] + intercept
    out.slope, out.offset = fit_sigmoid(held_out, fitted, signs, counts)


#: The gradient, the coefficients, and their lower and upper bounds.
_State = tuple[Floats, Floats, Floats, Floats]


@inlined
def _descend(
    problem: SmallProblem, fixed_intercept: float | None, state: _State, tol: float, limit: int
) -> int:
    K, rows, diagonal, scratch = problem.K, problem.rows, problem.diagonal, problem.scratch
    gradient, a, lower, upper = state
    goal = TOL_SHARE * tol
    if fixed_intercept is None:
        return optimise_pairs(K, rows, diagonal, gradient, a, lower, upper, goal, limit, scratch)
    return optimise_coordinates(K, rows, diagonal, gradient, a, lower, upper, goal, limit, scratch)


@inlined
def _reach_nu(problem: SmallProblem, nu: float, goal: Goal, state: _State) -> int:
    """As ``solve_for_nu``. Return the steps, which are the goal's limit if the search failed.

    Each class's samples must lie together.
    """
    K, rows, diagonal, signs = problem.K, problem.rows, problem.diagonal, problem.signs
    gradient, a, lower, upper = state
    n, n_first, typical_value = len(a), 0, TINY
    mass = mass_for(nu, signs, problem.upper_bounds)
    left_in_first = left_in_second = mass / 2
    for t in range(n):
        if signs[t] == signs[0]:
            size = min(left_in_first, problem.upper_bounds[t])
            left_in_first, n_first = left_in_first - size, n_first + 1
        else:
            size = min(left_in_second, problem.upper_bounds[t])
            left_in_second -= size
        typical_value += abs(diagonal[t]) / n
        if size:
            a[t] = signs[t] * size
            _subtract_row(problem, t, a[t], gradient)
    _rescale(problem, state, FIRST_MASS / (typical_value * mass))

    n_steps, tol, limit = 0, ROUGH_TOL, goal.max_steps
    for _ in range(_MOST_STAGES):
        n_steps += optimise_sides(
            K, rows, diagonal, gradient, a, lower, upper, tol, limit - n_steps, problem.scratch
        )
        first = find_intercept(gradient[:n_first], a[:n_first], lower[:n_first], upper[:n_first])
        second = find_intercept(gradient[n_first:], a[n_first:], lower[n_first:], upper[n_first:])
        margin = 1 - signs[0] * (first - second) / 2
        _rescale(problem, state, 1 / max(margin, LEAST_MARGIN))
        if n_steps >= goal.max_steps:
            break
        if margin < LEAST_MARGIN:
            continue
        if tol > TOL_SHARE * goal.tol * margin:
            tol = LAST_TOL_SHARE * TOL_SHARE * goal.tol
        elif n <= goal.most_polished and tol > POLISH_TOL:
            tol, limit = POLISH_TOL, min(n_steps + POLISH_STEPS_PER_POINT * n, limit)
        else:
            return n_steps
    return goal.max_steps


@inlined
def _rescale(problem: SmallProblem, state: _State, factor: float) -> None:
    gradient, a, lower, upper = state
    for t in range(len(a)):
        a[t], lower[t], upper[t] = factor * a[t], factor * lower[t], factor * upper[t]
        gradient[t] = problem.signs[t] - factor * (problem.signs[t] - gradient[t])
        problem.upper_bounds[t] *= factor


@inlined
def _measure(
    problem: SmallProblem, state: _State, errors: Floats, scores: Floats, out: Any
) -> None:
    signs, prices, gradient, a = problem.signs, problem.upper_bounds, state[0], state[1]
    squared_norm, loss, gap = measure_hinge(
        signs, a, gradient, out.intercept, prices, prices, errors, scores
    )
    out.squared_norm, out.objective, out.duality_gap = (
        squared_norm,
        squared_norm / 2 + loss,
        max(gap, 0.0),
    )


@inlined
def _subtract_row(problem: SmallProblem, i: int, factor: float, gradient: Floats) -> None:
    K, line = problem.K, line_of(problem.K, problem.rows, i)
    for t in range(len(gradient)):
        gradient[t] -= factor * K[line, t]


@inlined
def _recompute_gradient(
    problem: SmallProblem, a: Floats, gradient: Floats, errors: Floats
) -> float:
    """Also write each entry's likely error, as ``Precision`` has it, and return the largest."""
    sum_of_squares = largest = 0.0
    for t in range(len(a)):
        gradient[t] = problem.signs[t]
    for t in range(len(a)):
        if a[t]:
            _subtract_row(problem, t, a[t], gradient)
            sum_of_squares += a[t] * a[t] * abs(problem.diagonal[t])
    for t in range(len(a)):
        errors[t] = SAFETY * EPS * np.sqrt(sum_of_squares * abs(problem.diagonal[t]))
        largest = max(largest, errors[t])
    return largest


@inlined
def _leave_out(problem: SmallProblem, fixed_intercept: float | None, state: _State) -> None:
    """Zero the coefficients whose bounds have closed, and restore the sum at the least cost."""
    gradient, a, lower, upper = state
    excess = 0.0
    for t in range(len(a)):
        if a[t] and lower[t] == upper[t]:
            _subtract_row(problem, t, -a[t], gradient)
            excess, a[t] = excess - a[t], 0.0
    sign = 1.0 if excess > 0 else -1.0
    while fixed_intercept is None and excess:
        # Of the coefficients with the sign of the excess, shrink the one that resists least.
        chosen = -1
        for t in range(len(a)):
            if sign * a[t] > 0 and (chosen < 0 or sign * gradient[t] < sign * gradient[chosen]):
                chosen = t
        if chosen < 0:  # What is left is rounding.
            return
        change = sign * min(abs(a[chosen]), abs(excess))
        _subtract_row(problem, chosen, -change, gradient)
        a[chosen], excess = a[chosen] - change, excess - change
