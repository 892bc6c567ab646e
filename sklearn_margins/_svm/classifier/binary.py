"""The classifier's dual problems, for a soft or a hard margin."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._runtime.arrays import Floats, Mask
from ...exceptions import NotSeparableError
from ..solver import Accuracy, DualProblem, DualProblems, DualSolutions, Solver, Status
from ..solver.precision import EPS, NEGLIGIBLE
from .hinge import Hinges

# Shares of tol: the violation before a stretch, and the most that is added to clear rounding.
# Their sum leaves over half of tol spare.
TOL_BEFORE_STRETCH, _MOST_OVERSHOOT = 1 / 4, 1 / 8


def classification_problem(signs: Floats, upper_bounds: Floats, fit_intercept: bool) -> DualProblem:
    """The dual for labels of ±1, in the signed coefficients a = y·α with 0 ≤ α ≤ upper_bounds."""
    ends = signs * upper_bounds
    total = 0.0 if fit_intercept else None
    return DualProblem(signs, np.minimum(ends, 0.0), np.maximum(ends, 0.0), total)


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
        targets, lower, upper, *_ = classification_problem(self.signs, upper_bounds, True)
        totals = np.zeros(len(self.solver.sizes)) if self.fit_intercept else None
        return DualProblems(self.solver.starts, targets, lower, upper, totals)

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
        has_converged = duals.have_converged
        if not has_converged.all():
            self._check_separable(duals)
        hinges = Hinges.of(duals, self.signs, upper_bounds)
        if accuracy is Accuracy.ESTIMATED:
            return hinges
        has_slack = has_converged & hinges.have_needless_slack(self.solver.tol)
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
        scores = 1 + self.signs * (solver.spread(finer.figures["intercept"]) - finer.gradient)
        least = solver.reduce(np.minimum, np.where(bounds > 0, scores, np.inf))
        errors = solver.reduce(np.maximum, finer.evaluation_errors * (finer.coefficients != 0))
        overshoots = np.minimum(errors + NEGLIGIBLE, _MOST_OVERSHOOT * tol)
        factors = np.where(which, (1 + overshoots) / np.maximum(least, EPS), 1.0)

        stretched = finer.stretched(factors, self.signs)
        figures, a = stretched.figures, stretched.coefficients
        limits = np.minimum(bounds, solver.spread(figures["largest_bound"]))
        is_inside = solver.reduce(np.logical_and, (np.abs(a) < limits) | (bounds == 0))
        figures["violation"][which] = problems.violations(a, stretched.gradient)[which]
        is_good = which & is_inside & (figures["violation"] < tol)
        is_good &= figures["status"] != Status.OUT_OF_STEPS
        figures["status"][is_good] = Status.CONVERGED
        if (has_failed := which & ~is_good).any():
            stretched = stretched.replaced(has_failed, hinges.duals)
        return Hinges.of(stretched, self.signs, bounds)
