"""Solve again, far more finely, for the few coefficients that can still move."""

import math

import numpy as np

from ..._kernels import Gram
from ..._runtime.arrays import Floats, Indices, Mask
from ..._runtime.linalg import cholesky, cholesky_solve
from ..solver import KernelMatrix, solve_one
from ..solver.interior_point.method import InteriorPoint
from ..solver.precision import TINY
from ..solver.problem import DualProblem
from ..solver.settings import SolverSettings
from ..solver.solution import Status
from ..solver.state import DualState
from .iterates import Evaluator, Iterate

# The violation to aim for, unless rounding is larger. The radius is about its square root.
_FINE_TOL = 1e-11
# A coefficient on its bound is solved for if it is within this multiple of the violation of moving.
_NEAR = 10
# These cap the work. Stopping early only leaves a larger radius.
_MOST_ROUNDS, _MOST_TURNS, _STEPS, _STEPS_PER_POINT, _LARGEST_NEWTON = 6, 8, 500, 10, 4000
_MOST_INTERIOR_POINT_COST = 2e9  # in the nanoseconds of the solver's model of costs
# This share of its trace is added to the diagonal of a matrix that may be singular.
_JITTER = 1e-14


def state_at(problem: DualProblem, iterate: Iterate, push: Floats | float = 0.0) -> DualState:
    """The iterate, in the problem whose targets lie further out by ``push``."""
    moves = push * problem.sides
    pushed = problem._replace(targets=problem.targets + moves)
    return DualState(pushed, iterate.coefficients, iterate.gradient + moves)


def refine(
    evaluator: Evaluator, problem: DualProblem, iterate: Iterate, cache_bytes: float
) -> tuple[Iterate, DualState]:
    """The best iterate found, and its state, whose intercept and shift go with it.

    A sample that misses its target by r adds C·r to the duality gap, and one that overshoots adds
    only its coefficient times r. So it aims a little beyond the targets. That also keeps the gap
    finite where C is not.
    """
    state = state_at(problem, iterate)
    free = state.free()
    tol = max(_FINE_TOL, float(iterate.errors[free].max(initial=0.0)) / 4)
    push = tol + 1.25 * iterate.errors
    best = iterate, (state := state_at(problem, iterate, push))
    is_solved_for = free
    for _ in range(_MOST_ROUNDS):
        if not tol <= (violation := state.violation()) < math.inf:
            break
        is_solved_for |= may_move(state)
        a = _solve_for(evaluator, state, np.flatnonzero(is_solved_for), tol / 2, cache_bytes)
        iterate = evaluator.moved(iterate, a)
        state = state_at(problem, iterate, push)
        if state.violation() < best[1].violation():
            best = iterate, state
        has_met_rounding = state.violation() > violation / 2
        if has_met_rounding and is_solved_for[_violators(state)].all():
            break
    return best


def may_move(state: DualState) -> Mask:
    """The coefficients that are free, or so near to it that a finer solution may move them."""
    intercept, shift = state.multipliers()
    residuals = state.gradient - intercept - shift * state.problem.sides
    may_rise = state.coefficients < state.problem.upper
    return state.free() | (np.where(may_rise, residuals, -residuals) > -_NEAR * state.violation())


def _violators(state: DualState) -> Indices:
    (top, bottom), gradient = state.extremes(), state.levelled_gradient()
    return np.flatnonzero((gradient == top) | (gradient == bottom))


def _solve_for(
    evaluator: Evaluator, state: DualState, points: Indices, tol: float, cache_bytes: float
) -> Floats:
    """All the coefficients, with those of ``points`` at their optimum while the others are held."""
    _, lower, upper, total, mass = state.problem
    a, gram = state.coefficients.copy(), evaluator.gram.restrict(points % len(evaluator.gram))
    start, a[points] = a[points], 0.0
    held = a[a != 0]
    problem = DualProblem(
        state.gradient[points] + gram.combine(None, start),
        lower[points],
        upper[points],
        None if total is None else math.fsum([total, *(-held).tolist()]),
        None if mass is None else math.fsum([mass, *(-np.abs(held)).tolist()]),
    )
    settings = SolverSettings(tol, cache_bytes, max_steps=_STEPS + _STEPS_PER_POINT * len(points))
    a[points] = np.clip(_optimise(gram, problem, start, settings), problem.lower, problem.upper)
    return a


def _optimise(gram: Gram, problem: DualProblem, a: Floats, settings: SolverSettings) -> Floats:
    """SMO finds which coefficients are free, but crawls where their samples nearly span each other.

    So short runs of it take turns with Newton's method. The interior point method comes last.
    """
    for _ in range(_MOST_TURNS):
        solution = solve_one(KernelMatrix.of(gram), problem, settings, a)
        if solution.status is not Status.OUT_OF_STEPS:
            return solution.coefficients
        state = DualState(problem, solution.coefficients, solution.gradient)
        a = _newton_step(gram, state)
    method = InteriorPoint(gram, settings)
    return method.improve(state, settings.tol, _MOST_INTERIOR_POINT_COST).state.coefficients


def _newton_step(gram: Gram, state: DualState) -> Floats:
    """Towards the optimum over the free coefficients, as far as their bounds allow."""
    problem, a, free = state.problem, state.coefficients.copy(), np.flatnonzero(state.free())
    if not 0 < len(free) <= _LARGEST_NEWTON:
        return a
    matrix, sides = gram.block(free, free), problem.sides[free]
    matrix[np.diag_indices(len(free))] += _JITTER * matrix.trace() + TINY
    try:
        factor = cholesky(matrix)
    except np.linalg.LinAlgError:
        return a
    step = cholesky_solve(factor, state.levelled_gradient()[free] - state.multipliers()[0])
    if problem.total is not None:  # Each group's sum must stay.
        groups = np.array(
            [sides == side for side in np.unique(sides)] if problem.mass else [sides != 0], float
        )
        shifts = np.array([cholesky_solve(factor, group) for group in groups])
        step -= np.linalg.solve(groups @ shifts.T, groups @ step) @ shifts
    room = np.where(step > 0, problem.upper[free] - a[free], a[free] - problem.lower[free])
    with np.errstate(over="ignore"):
        a[free] += step / max(1.0, (np.abs(step) / room).max())
    return a
