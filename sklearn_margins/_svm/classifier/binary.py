"""The classifier's dual problems, for a soft or a hard margin."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._runtime.arrays import Floats, Indices, Mask
from ..._runtime.compile import allocation_free
from ...exceptions import NotSeparableError
from ..solver import Accuracy, DualProblem, DualProblems, DualSolutions, Solver, Status
from ..solver.precision import EPS, NEGLIGIBLE
from .hinge import Hinges

# Shares of tol: the violation before a stretch, and the most that is added to clear rounding.
# Their sum leaves over half of tol spare.
TOL_BEFORE_STRETCH, _MOST_OVERSHOOT = 1 / 4, 1 / 8


def classification_problem(signs: Floats, upper_bounds: Floats, fit_intercept: bool) -> DualProblem:
    """The dual for labels of ±1, in the signed coefficients a = y·α with 0 ≤ α ≤ upper_bounds."""
    return DualProblem(signs, *_intervals(signs, upper_bounds), 0.0 if fit_intercept else None)


def _intervals(signs: Floats, upper_bounds: Floats) -> tuple[Floats, Floats]:
    lower, upper = np.empty((2, len(signs)))
    _write_intervals(signs, upper_bounds, lower, upper)
    return lower, upper


@allocation_free
def _write_intervals(signs: Floats, upper_bounds: Floats, lower: Floats, upper: Floats) -> None:
    for t in range(len(signs)):
        lower[t], upper[t] = (
            min(signs[t] * upper_bounds[t], 0.0),
            max(signs[t] * upper_bounds[t], 0.0),
        )


@dataclass(frozen=True)
class BinaryProblems:
    """Those of one batch. They can be solved for any upper bounds Cᵢ.

    Infinite bounds ask for a hard margin, and a bound of zero leaves its sample out.
    """

    solver: Solver
    #: For each entry, its label of ±1, and its sample weight times its class weight.
    signs: Floats
    weights: Floats
    fit_intercept: bool
    #: What an error calls the problem of a number. It is empty if the fit has no other.
    name: Callable[[int], str]

    def bounds_for(self, C: float) -> Floats:
        with np.errstate(over="ignore"):
            return C * self.weights

    def duals(self, upper_bounds: Floats) -> DualProblems:
        lower, upper = _intervals(self.signs, upper_bounds)
        totals = np.zeros(len(self.solver.sizes)) if self.fit_intercept else None
        return DualProblems(self.solver.starts, self.signs, lower, upper, totals)

    def solve(
        self,
        upper_bounds: Floats,
        start: DualSolutions | None = None,
        accuracy: Accuracy = Accuracy.POLISHED,
        **options: Any,
    ) -> Hinges:
        """As ``Solver.solve``. It raises NotSeparableError if some problem has no optimum."""
        problems = self.duals(upper_bounds)
        duals = self.solver.solve(problems, start, accuracy=accuracy, **options)
        if np.count_nonzero(duals.figures["status"]):
            self._check_separable(duals)
        hinges = Hinges.of(duals, self.signs, upper_bounds)
        if accuracy is Accuracy.ESTIMATED or not np.count_nonzero(hinges.unused_prices):
            return hinges
        has_slack = duals.have_converged & hinges.have_needless_slack(self.solver.tol)
        return self._remove_slack(problems, hinges, has_slack) if has_slack.any() else hinges

    def error_about(self, number: int, error: ValueError) -> ValueError:
        if name := self.name(number):
            error.add_note(f"This is about {name}; other binary problems may differ.")
        return error

    def _check_separable(self, duals: DualSolutions) -> None:
        if len(unbounded := np.flatnonzero(duals.figures["status"] == Status.UNBOUNDED)):
            error = NotSeparableError(
                "The classes are not separable with this kernel, or only by a margin lost in "
                "rounding, so there is no maximal margin classifier. Use a finite C, which "
                "allows for overlapping classes and for samples that repeat with both labels."
            )
            raise self.error_about(int(unbounded[0]), error)

    def _remove_slack(self, problems: DualProblems, hinges: Hinges, which: Mask) -> Hinges:
        """Solve these more finely, and stretch each f until every sample meets its margin.

        A problem stays as it was if the stretched function would not meet ``tol``.
        """
        solver, bounds, tol = self.solver, hinges.upper_bounds, self.solver.tol
        finer = solver.solve(problems, hinges.duals, tol=TOL_BEFORE_STRETCH * tol, only=which)
        factors, solved = (
            np.ones(len(which)),
            (finer.coefficients, finer.gradient, finer.evaluation_errors),
        )
        _find_factors(solver.starts, self.signs, bounds, solved, finer.figures, which, tol, factors)

        stretched = finer.stretched(factors, self.signs)
        figures = stretched.figures
        figures["violation"][which] = problems.violations(
            stretched.coefficients, stretched.gradient
        )[which]
        is_good = (factors != 1) & (figures["violation"] < tol)
        is_good &= figures["status"] != Status.OUT_OF_STEPS.value
        figures["status"][is_good] = Status.CONVERGED.value
        if (has_failed := which & ~is_good).any():
            stretched = stretched.replaced(has_failed, hinges.duals)
        return Hinges.of(stretched, self.signs, bounds)


@allocation_free
def _find_factors(
    starts: Indices,
    signs: Floats,
    bounds: Floats,
    solved: tuple[Floats, Floats, Floats],
    figures: Any,
    which: Mask,
    tol: float,
    factors: Floats,
) -> None:
    """What each f must be multiplied by to meet every margin, with room for its rounding.

    A factor stays as it is if it would take some multiplier to its bound.
    """
    a, gradient, errors = solved
    for number in range(len(which)):
        intercept, stand_in = figures[number].intercept, figures[number].largest_bound
        least_score, error, fullest = np.inf, 0.0, 0.0
        for t in range(starts[number], starts[number + 1] if which[number] else 0):
            if bounds[t] > 0:
                least_score = min(least_score, 1 + signs[t] * (intercept - gradient[t]))
                error = max(error, errors[t] if a[t] else 0.0)
                fullest = max(fullest, abs(a[t]) / min(bounds[t], stand_in))
        factor = (1 + min(error + NEGLIGIBLE, _MOST_OVERSHOOT * tol)) / max(least_score, EPS)
        if which[number] and factor * fullest < 1:
            factors[number] = factor
