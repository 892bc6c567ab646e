"""A feasible point of the dual, and what the optimality conditions say about it."""

import copy

import numpy as np

from ..._kernels import Gram
from ..._runtime.arrays import Floats, Indices, Mask
from .optimality import find_extremes, find_intercept, find_shift
from .problem import DualProblem
from .solution import DualSolution, Status


class DualState:
    """The coefficients as the solver moves them, with the gradient, targets − Ka.

    A new state has all coefficients at zero, and is given its problem by ``switch_to``.
    """

    def __init__(self, n_points: int) -> None:
        zeros = np.zeros(n_points)
        #: The problem as it is solved, whose bounds are finite.
        self.problem = DualProblem(zeros, zeros, zeros, None)
        #: Whether some of those bounds only stand in for infinity.
        self.has_infinite_bounds = False
        self.coefficients: Floats = np.zeros(n_points)
        self.gradient: Floats = np.zeros(n_points)
        #: A bound on what float32 kernel values have done to each entry of the gradient.
        self.rounding_error: Floats = np.zeros(n_points)
        #: Σ|Δa| since the gradient was computed afresh. The errors of float64 grow with it.
        self.path_length = 0.0
        #: A linear model's weights, while the gradient is the one computed from them.
        self.w: Floats | None = None
        #: The steps in this problem, and in those before it.
        self.n_steps = self.n_earlier_steps = 0

    def switch_to(self, problem: DualProblem, has_infinite_bounds: bool) -> None:
        """Take on another problem. The coefficients stay, even if they are not feasible in it."""
        if problem is self.problem:  # Its steps go on counting.
            return
        self.gradient += problem.targets - self.problem.targets
        self.n_earlier_steps += self.n_steps
        self.problem, self.has_infinite_bounds, self.n_steps = problem, has_infinite_bounds, 0

    def copy(self) -> "DualState":
        """A state that later moves of this one leave alone."""
        twin = copy.copy(self)
        twin.coefficients, twin.gradient = self.coefficients.copy(), self.gradient.copy()
        twin.rounding_error = self.rounding_error.copy()
        return twin

    def levelled_gradient(self) -> Floats:
        """The gradient less any shift, so that both sides of a fixed mass seek one level."""
        problem = self.problem
        if problem.mass is None:
            return self.gradient
        shift = find_shift(self.gradient, self.coefficients, problem.lower, problem.upper)
        return self.gradient - shift * problem.sides

    def extremes(self) -> tuple[float, float]:
        """The largest gradient of a coefficient that may rise, and the least of one that may fall.

        At the optimum the first is not the larger, and the intercept lies between them.
        """
        _, lower, upper, total, _ = self.problem
        top, bottom = find_extremes(self.levelled_gradient(), self.coefficients, lower, upper)
        return (max(top, 0.0), min(bottom, 0.0)) if total is None else (top, bottom)

    def violation(self) -> float:
        """By how much the optimality conditions fail. This is what ``tol`` limits."""
        top, bottom = self.extremes()
        return float(top - bottom)

    def free(self) -> Mask:
        """Which coefficients are strictly between their bounds."""
        return (self.coefficients > self.problem.lower) & (self.coefficients < self.problem.upper)

    def multipliers(self) -> tuple[float, float]:
        """The intercept and the shift."""
        problem, gradient, a = self.problem, self.gradient, self.coefficients
        if problem.total is None:
            return 0.0, 0.0
        if problem.mass is None:
            return find_intercept(gradient, a, problem.lower, problem.upper), 0.0
        high, low = (
            find_intercept(gradient[own], a[own], side.lower, side.upper)
            for own, side in problem.by_side()
        )
        return (high + low) / 2, (high - low) / 2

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

    def solution(self, status: Status) -> DualSolution:
        """The state as a value, which later moves leave alone."""
        intercept, shift = self.multipliers()
        return DualSolution(
            problem=self.problem,
            coefficients=self.coefficients.copy(),
            intercept=intercept,
            shift=shift,
            gradient=self.gradient.copy(),
            rounding_error=self.rounding_error.copy(),
            path_length=self.path_length,
            n_updates=self.n_earlier_steps + self.n_steps,
            w=self.w,
            violation=self.violation(),
            n_steps=self.n_steps,
            status=status,
        )

    def recompute_gradient(self, gram: Gram, points: Indices | None = None) -> None:
        """Compute the gradient from the coefficients alone, at these points or at all."""
        where = slice(None) if points is None else points
        if features := gram.features():
            self.w = features.weighted_sum(self.coefficients)
            values = features.project(self.w)[where]
        else:
            support = np.flatnonzero(self.coefficients)
            values = gram.combine(support, self.coefficients[support], points)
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

    def stretch(self, factor: float) -> None:
        """Multiply the function by a factor. The gradient holds only if no bound is in the way."""
        targets, lower, upper, *_ = self.problem
        self.coefficients = np.clip(self.coefficients * factor, lower, upper)
        self.gradient = targets - factor * (targets - self.gradient)
        self.w = None if self.w is None else self.w * factor
        self.rounding_error = factor * self.rounding_error
        self.path_length *= factor

    def rescale(self, factor: float) -> None:
        """Multiply the function by a factor, and the problem's bounds and sums with it."""
        self.problem = self.problem.scaled(factor)
        self.stretch(factor)
