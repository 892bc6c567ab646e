"""The ν form: the multipliers' sum is given, and the margin and C follow from it.

With the mass Σ|a| fixed, the solver's shift leaves a margin of 1 − shift in place of 1. Dividing
everything by that margin gives the optimum of the ordinary problem, for some C.
"""

from dataclasses import replace

from ...._runtime.arrays import Floats
from ...._runtime.compile import allocation_free
from ..precision import TINY
from ..solution import Status
from .hinge import MarginSolution, describe
from .margin import MarginSolver, classification_problem

#: ``tol`` is in units of the margin, which is not known at first. So a rough stage solves to the
#: first of these. If the margin is then above the second it has been found, and if not, the problem
#: is magnified for another stage.
ROUGH_TOL, LEAST_MARGIN = 0.02, 0.1
#: The first stage has Σ|a|·k(x, x) of this size, for which the margin is seldom above 1.
FIRST_MASS = 30.0
#: The last stage aims at this share of tol, since it still changes the margin a little.
LAST_TOL_SHARE = 0.95
# libsvm sees no margin beyond a C of 1 / tol, and the search goes this multiple further. It also
# stays below a share of the stand-in for infinity, where f keeps about seven digits.
_BEYOND_LIBSVM, _HIGHEST_SHARE = 100, 1e-5


def solve_for_nu(solver: MarginSolver, weights: Floats, nu: float) -> tuple[MarginSolution, float]:
    """The optimum with Σα = ν Σ Cᵢ, and the C that makes those bounds Cᵢ of the weights."""
    dual, tol = solver.dual, solver.tol
    typical_value = max(dual.precision.diagonal.mean(), TINY)
    upper_bounds = weights * (FIRST_MASS / (typical_value * nu * weights.sum()))
    problem = classification_problem(solver.signs, upper_bounds, fit_intercept=True)
    problem = problem._replace(mass=mass_for(nu, solver.signs, upper_bounds))
    highest = _BEYOND_LIBSVM / min(tol, ROUGH_TOL) / min(typical_value, 1.0)
    highest = min(highest, _HIGHEST_SHARE * dual.precision.stand_in_for_infinity())

    solution, is_rough = dual.estimate(problem, None, ROUGH_TOL), True
    while True:
        margin, status = 1 - solution.shift, solution.status
        is_found = margin >= LEAST_MARGIN
        # Only an indefinite kernel has a margin below zero.
        is_hopeless = margin <= -LEAST_MARGIN or solution.problem.limits.mean() > highest
        if status is Status.CONVERGED and is_hopeless and not is_found:
            status = Status.NO_MARGIN
            break
        dual.state.rescale(1 / max(margin, LEAST_MARGIN))
        if status is not Status.CONVERGED or (not is_rough and solution.violation < tol * margin):
            break
        is_rough = not is_found
        go_on = dual.estimate if is_rough else dual.solve
        solution = go_on(dual.state.problem, None, ROUGH_TOL if is_rough else LAST_TOL_SHARE * tol)

    upper_bounds, n_steps = dual.state.problem.limits, solution.n_steps
    C = float(upper_bounds.max() / weights.max())
    if status is Status.OUT_OF_STEPS:
        stopped = dual.state.solution(status)
        return describe(stopped, upper_bounds, dual.precision), C
    last = solver.solve(upper_bounds)  # Unless there was no margin, this takes no step.
    status = last.status if status is Status.CONVERGED else status
    last = replace(last, n_steps=n_steps + last.n_steps, status=status)
    return last, C


@allocation_free
def mass_for(nu: float, signs: Floats, upper_bounds: Floats) -> float:
    """Each class takes half of it, so at the largest ν rounding must not make it too much."""
    positive = negative = 0.0
    for t in range(len(signs)):
        if signs[t] > 0:
            positive += upper_bounds[t]
        else:
            negative += upper_bounds[t]
    return min(nu * (positive + negative), 2 * min(positive, negative))
