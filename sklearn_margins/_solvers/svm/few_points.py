"""A dual of few points by plain SMO in float64, without the set-up of the general solver.

It has no answer to a stall or to rounding. It then gives up, and the general solver takes over.
"""

import numpy as np

from ..._kernels.lazy_rows import LazyRows
from ..._runtime.arrays import Floats
from ..._runtime.compile import allocation_free
from .decomposition import TOL_SHARE
from .precision import EPS, SAFETY, is_rounding_negligible
from .problem import DualProblem
from .smo import line_of, make_scratch, optimiser_for
from .solution import DualSolution, Status
from .solver import MOST_POLISHED_POINTS, POLISH_STEPS_PER_POINT, POLISH_TOL
from .state import DualState

# This stands in for infinity. The rounding of a coefficient so large ends the attempt.
_HUGE = 1e30
# Steps times points, which take about half a millisecond.
_POLISH_WORK = 600_000


def solve_few_points(
    problem: DualProblem, start: Floats, rows: LazyRows, diagonal: Floats, tol: float, limit: int
) -> DualSolution | None:
    """``start`` must be feasible. The result is None if the problem was given up."""
    n, state = len(start), DualState(len(start))
    if np.isinf(problem.upper).any():
        problem = problem.limited(_HUGE)
    state.switch_to(problem, has_infinite_bounds=False)
    K, scratch, optimise = np.empty((n, n)), make_scratch(n), optimiser_for(problem)
    a, gradient = state.coefficients, state.gradient

    def descend(goal: float, steps: int) -> int:
        lower, upper = problem.lower, problem.upper
        return optimise(K, rows, diagonal, gradient, a, lower, upper, goal, steps, scratch)

    a[:] = start
    _compute_gradient(K, rows, problem.targets, a, gradient)
    state.n_steps = descend(TOL_SHARE * tol, limit)
    # A few steps on rows at hand are cheaper than the refinement that a proof would otherwise need.
    n_polishing = POLISH_STEPS_PER_POINT * n if n <= MOST_POLISHED_POINTS else _POLISH_WORK // n
    state.n_steps += descend(POLISH_TOL, min(n_polishing, limit - state.n_steps))
    _compute_gradient(K, rows, problem.targets, a, gradient)
    sizes = np.abs(diagonal)
    with np.errstate(over="ignore", invalid="ignore"):
        error = SAFETY * EPS * np.sqrt(a * a @ sizes * sizes.max())
    if not is_rounding_negligible(error, tol):
        return None
    solution = state.solution(Status.CONVERGED)
    return solution if solution.violation < tol else None


@allocation_free
def _compute_gradient(
    K: Floats, rows: LazyRows, targets: Floats, a: Floats, gradient: Floats
) -> None:
    for t in range(len(a)):
        gradient[t] = targets[t]
    for i in range(len(a)):
        if a[i]:
            line, coefficient = line_of(K, rows, i), a[i]
            for t in range(len(a)):
                gradient[t] -= coefficient * K[line, t]
