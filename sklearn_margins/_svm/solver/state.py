"""A feasible point of the dual, and what the optimality conditions say about it."""

import copy

import numpy as np

from ..._kernels import Gram, SymmetricProduct
from ..._runtime.arrays import Floats, Indices, Mask
from . import costs
from .optimality import find_extremes, find_multipliers, find_shift
from .problem import DualProblem


class DualState:
    """The coefficients as the general solver moves them, with the gradient, targets − Ka."""

    def __init__(
        self,
        problem: DualProblem,
        coefficients: Floats | None = None,
        gradient: Floats | None = None,
    ) -> None:
        n_points = len(problem.targets)
        #: The problem as it is solved, whose bounds are finite.
        self.problem = problem
        #: Whether some of those bounds only stand in for infinity.
        self.has_infinite_bounds = False
        self.coefficients = np.zeros(n_points) if coefficients is None else coefficients
        self.gradient = problem.targets.copy() if gradient is None else gradient
        #: A bound on what float32 kernel values have done to each entry of the gradient.
        self.rounding_error: Floats = np.zeros(n_points)
        #: Σ|Δa| since the gradient was computed afresh. The errors of float64 grow with it.
        self.path_length = 0.0
        #: A linear model's weights, while the gradient is the one computed from them.
        self.w: Floats | None = None
        #: The steps in this problem, and in those that its start came from.
        self.n_steps = self.n_earlier_steps = 0

    def copy(self) -> "DualState":
        """A state that later moves of this one leave alone."""
        twin = copy.copy(self)
        twin.coefficients, twin.gradient = self.coefficients.copy(), self.gradient.copy()
        twin.rounding_error = self.rounding_error.copy()
        return twin

    def levelled_gradient(self) -> Floats:
        """The gradient less any shift, so that both sides of a fixed mass seek one level."""
        if self.problem.mass is None:
            return self.gradient
        return self.gradient - find_shift(*self._arrays) * self.problem.sides

    def extremes(self) -> tuple[float, float]:
        shift = 0.0 if self.problem.mass is None else find_shift(*self._arrays)
        return find_extremes(*self._arrays, self.problem.total is not None, shift)

    def violation(self) -> float:
        """By how much the optimality conditions fail. This is what ``tol`` limits."""
        top, bottom = self.extremes()
        return float(top - bottom)

    def free(self) -> Mask:
        """Which coefficients are strictly between their bounds."""
        return (self.coefficients > self.problem.lower) & (self.coefficients < self.problem.upper)

    def multipliers(self) -> tuple[float, float]:
        """The intercept and the shift."""
        if self.problem.total is None:
            return 0.0, 0.0
        return find_multipliers(*self._arrays, self.problem.mass is not None)

    def dual_objective(self) -> float:
        return float(0.5 * self.coefficients @ (self.problem.targets + self.gradient))

    def primal_objective(self) -> float:
        """½‖w‖² plus the loss, in which the bounds are the prices of missing a target."""
        targets, lower, upper, total, mass = self.problem
        intercept, shift = self.multipliers()
        residuals = self.gradient - intercept - shift * self.problem.sides
        loss = np.where(residuals > 0, upper, lower) @ residuals
        loss += intercept * (total or 0.0) + shift * (mass or 0.0)
        if self.w is None:
            return float(0.5 * self.coefficients @ (targets - self.gradient) + loss)
        return float(0.5 * self.w @ self.w + loss)

    def is_unbounded(self) -> bool:
        """Whether the objective shows that the optimum, if any, is beyond the reach of float64.

        With infinite bounds and targets of ±1, twice the optimal objective is Σ|a|. Once that
        passes the stand-in for infinity, the optimal coefficients are as good as infinite.
        """
        return self.has_infinite_bounds and 2 * self.dual_objective() >= self.problem.limits.max()

    def recompute_gradient(self, gram: Gram, points: Indices | None = None) -> None:
        """Compute the gradient from the coefficients alone, at these points or at all."""
        where = slice(None) if points is None else points
        if features := gram.features():
            self.w = features.weighted_sum(self.coefficients)
            values = features.project(self.w)[where]
        else:
            values = _products(gram, self.coefficients, points)
        self.gradient[where] = self.problem.targets[where] - values
        self.rounding_error[where] = 0.0
        if points is None:
            self.path_length = 0.0

    def record_moves(self, gram: Gram, path_lengths: Floats) -> None:
        """Account for the rounding in updates by this Gram, given each coefficient's Σ|Δa|."""
        self.path_length += float(path_lengths.sum())
        self.w = None
        if gram.dtype != np.float64:
            by_row, by_column = gram.rounding()
            self.rounding_error += (by_row @ path_lengths) * by_column

    @property
    def _arrays(self) -> tuple[Floats, Floats, Floats, Floats]:
        return self.gradient, self.coefficients, self.problem.lower, self.problem.upper


def _products(gram: Gram, coefficients: Floats, points: Indices | None) -> Floats:
    """Ka at these points, which must rise. A value between two support vectors can serve both."""
    support = np.flatnonzero(coefficients)
    points, a = np.arange(len(gram)) if points is None else points, coefficients[support]
    is_support = coefficients[points] != 0
    if not (costs.half_product_pays(gram, len(support)) and is_support.sum() == len(support)):
        return gram.combine(support, a, points)
    values = np.empty(len(points))
    values[is_support] = SymmetricProduct(gram.restrict(support))(a)
    values[~is_support] = gram.combine(support, a, points[~is_support])
    return values
