"""The ν form: the multipliers' sum is given, and the margin and C follow from it.

With the mass Σ|a| fixed, the solver's shift leaves a margin of 1 − shift in place of 1. Dividing
everything by that margin gives the optimum of the ordinary problem, for some C.
"""

import math

import numpy as np

from ..._core.data import TrainingSet
from ..._runtime.arrays import Floats, Mask
from ..solver import Accuracy, DualSolutions, Solver
from ..solver.precision import TINY
from ..solver.solution import Status
from .binary import BinaryProblems
from .hinge import Hinges

# ``tol`` is in units of the margin, which is not known at first. So a rough stage solves to the
# first of these. If the margin is then above the second it has been found, and if not, the problem
# is magnified for another stage.
_ROUGH_TOL, _LEAST_MARGIN = 0.02, 0.1
# The first stage has Σ|a|·k(x, x) of this size, for which the margin is seldom above 1.
_FIRST_MASS = 30.0
# The last stage aims at this share of tol, since it still changes the margin a little.
_LAST_TOL_SHARE = 0.95
# libsvm sees no margin beyond a C of 1 / tol, and the search goes this multiple further. It also
# stays below a share of the stand-in for infinity, where f keeps about seven digits.
_BEYOND_LIBSVM, _HIGHEST_SHARE = 100, 1e-5
# A ν that passes its limit by no more than this share is on it, but for rounding.
_ROUNDING = 1e-12
_DIGITS_SHOWN = 4


def check_feasible(nu: float, data: TrainingSet) -> None:
    """Each class of a pair must supply half of the multipliers' sum."""
    totals = np.bincount(data.labels, data.weights / data.weights.max())
    lightest, heaviest = np.where(totals > 0, totals, np.inf).argmin(), totals.argmax()
    limit = 2 * totals[lightest] / (totals[lightest] + totals[heaviest])
    if nu > limit * (1 + _ROUNDING):
        step = 10.0 ** (math.floor(math.log10(limit)) + 1 - _DIGITS_SHOWN)
        shown = math.floor(limit * (1 + _ROUNDING) / step) * step  # so that it is itself feasible
        raise ValueError(
            f"The specified nu is infeasible. With nu={nu:g}, class {data.classes[lightest]!s} has "
            f"too few samples beside class {data.classes[heaviest]!s}. For these data, nu must be "
            f"in (0, {shown:.{_DIGITS_SHOWN}g}]. Lower it, or set class_weight='balanced'."
        )


def solve_for_nu(binary: BinaryProblems, nu: float) -> tuple[Hinges, Floats]:
    """The optima with Σα = ν Σ Cᵢ, and for each the C that makes those bounds Cᵢ of the weights."""
    solver, signs, weights, tol = binary.solver, binary.signs, binary.weights, binary.solver.tol
    typical_values = np.maximum(solver.reduce(np.add, np.abs(solver.diagonal)) / solver.sizes, TINY)
    positive, negative = (solver.reduce(np.add, weights * (signs == sign)) for sign in (1, -1))
    Cs = _FIRST_MASS / (typical_values * nu * (positive + negative))
    # Each class takes half of the mass, so at the largest ν rounding must not make it too much.
    masses = np.minimum(nu * (positive + negative), 2 * np.minimum(positive, negative))
    problems = binary.duals(weights)._replace(masses=masses).scaled(Cs)
    highest = _BEYOND_LIBSVM / min(tol, _ROUGH_TOL) / np.minimum(typical_values, 1.0)

    duals, has_no_margin, is_open = None, np.zeros(len(Cs), bool), np.ones(len(Cs), bool)
    for accuracy, goal in (
        (Accuracy.ESTIMATED, _ROUGH_TOL),
        (Accuracy.POLISHED, _LAST_TOL_SHARE * tol),
    ):
        while is_open.any():
            duals = solver.solve(problems, duals, tol=goal, accuracy=accuracy, only=is_open)
            margins, has_converged = 1 - duals.figures["shift"], duals.have_converged
            is_done = margins >= _LEAST_MARGIN
            if (is_lost := is_open & has_converged & ~is_done).any():
                mean_bounds = Cs * (positive + negative) / solver.sizes
                has_no_margin |= _are_hopeless(solver, duals, is_lost, mean_bounds, highest)
                is_open &= ~has_no_margin
            if accuracy is Accuracy.POLISHED:
                is_done &= duals.figures["violation"] < tol * margins
            factors = np.where(is_open, 1 / np.maximum(margins, _LEAST_MARGIN), 1.0)
            problems, duals = problems.scaled(factors), duals.stretched(factors, signs)
            Cs, is_open = Cs * factors, is_open & has_converged & ~is_done
        is_open = has_converged & ~has_no_margin

    # Unless there was no margin, this takes no step.
    assert duals is not None
    statuses = np.where(has_no_margin, Status.NO_MARGIN, duals.figures["status"])
    upper_bounds = problems.upper - problems.lower
    duals.figures["is_checked"] = False  # Without its mass, each is another problem.
    hinges = binary.solve(upper_bounds, duals, only=statuses != Status.OUT_OF_STEPS)
    has_failed = statuses != Status.CONVERGED
    hinges.duals.figures["status"][has_failed] = statuses[has_failed]
    return hinges, Cs


def _are_hopeless(
    solver: Solver, duals: DualSolutions, is_lost: Mask, mean_bounds: Floats, highest: Floats
) -> Mask:
    """Of the problems whose margin has not been found, those that need not be magnified again."""
    margins = 1 - duals.figures["shift"]
    # Only an indefinite kernel has a margin below zero.
    is_hopeless = is_lost & ((margins <= -_LEAST_MARGIN) | (mean_bounds > highest))
    # Plain SMO gives a problem up long before it comes near the limits of float64.
    for number in np.flatnonzero(is_lost & ~is_hopeless & duals.figures["is_general"]).tolist():
        stand_in = solver.general(number)[1].precision.stand_in_for_infinity()
        is_hopeless[number] = mean_bounds[number] > _HIGHEST_SHARE * stand_in
    return is_hopeless
