"""How far the exact optimum can be from an iterate."""

import math

import numpy as np
from scipy.linalg import lapack

from ..._runtime.arrays import Floats, Indices, Mask
from ..solver.precision import EPS
from ..solver.problem import DualProblem
from .iterates import Evaluator, Iterate
from .levels import Group

# The factorisations of a larger matrix take over a second, which Ctrl-C cannot cut short.
_LARGEST_FACTORISED = 3000
# A pivot below this multiple of the matrix's rounding shows a sample that the others span.
_LEAST_PIVOT = 100


class Gap:
    """The duality gap of an iterate, with any intercept and shift, and the radii that it gives."""

    def __init__(
        self,
        evaluator: Evaluator,
        problem: DualProblem,
        iterate: Iterate,
        groups: list[Group],
        intercept: float,
        shift: float,
    ) -> None:
        self.evaluator, self.problem, self.iterate = evaluator, problem, iterate
        a, levels = iterate.coefficients, intercept + shift * problem.sides
        self.rise, self.fall = problem.upper - a, a - problem.lower
        self.free = np.flatnonzero((self.rise > 0) & (self.fall > 0))
        self.residuals = iterate.gradient - levels
        self.errors = iterate.errors + EPS * np.abs(self.residuals)
        # A sum that is off by a deficit adds that, times the error of its level, to the gap.
        self._deficit = self._deficit_gap = 0.0
        for group in groups:
            if group.deficit:
                found = group.levels(iterate.gradient, iterate.errors)
                distance = found.distance_to_some(intercept + shift * group.side)
                self._deficit += abs(group.deficit)
                self._deficit_gap += abs(group.deficit) * distance

    def plain_radius(self) -> float:
        """About the square root of the gap."""
        return self._radius(self._terms(self.errors).sum(), 0.0, 0.0)

    def corrected_radius(self) -> float:
        """From the gap after a step, made in thought, that puts the free samples on their edge.

        It falls with the violation, where the plain radius falls with its square root.
        """
        free = self.free
        if not 0 < len(free) <= _LARGEST_FACTORISED:
            return math.inf
        lengths = self.evaluator.lengths
        # Each level is one more coordinate, of this squared length.
        weight = 0.0 if self.problem.total is None else float(np.median(lengths[free]) ** 2) or 1.0
        basis, least_eigenvalue = self._basis(free, weight)
        if not least_eigenvalue > 0:
            return math.inf
        residuals = np.abs(self.residuals[basis]) + self.errors[basis]
        step = math.sqrt(residuals @ residuals / least_eigenvalue)
        terms = self._terms(self.errors + step * np.sqrt(lengths**2 + weight))
        terms[basis] = 0.0
        return self._radius(terms.sum(), step, step * math.sqrt(weight))

    def idle_beside_free(self, points: Indices, radius: float) -> Mask:
        """Which of these points are idle at every optimum, judged from a free point nearby.

        The gap limits a free point's exact residual far more tightly than the radius does, and an
        error in w changes the residuals of two close samples alike.
        """
        rooms = np.minimum(self.rise, self.fall)
        free = np.flatnonzero(rooms > 4 * self._deficit)
        if not 0 < len(points) * len(free) <= _LARGEST_FACTORISED**2:
            return np.zeros(len(points), bool)
        gram, sides, own = self.evaluator.gram, self.problem.sides, points[:, None]
        squares = self.evaluator.lengths[own] ** 2 + self.evaluator.lengths[free] ** 2
        squares *= 1 + 2 * self.evaluator.kernel_error + 4 * EPS
        distances = np.sqrt(np.abs(squares - 2 * gram.block(points % len(gram), free % len(gram))))
        doubts = radius * distances + 2 * (self.errors[own] + self.errors[free])
        doubts += 3 * self.plain_radius() ** 2 / rooms[free]
        is_clear = sides[own] * (self.residuals[own] - self.residuals[free]) < -doubts
        if self.problem.mass is not None:  # The two must share their level.
            is_clear &= sides[own] == sides[free]
        return np.asarray(is_clear.any(axis=1))

    def _terms(self, errors: Floats) -> Floats:
        """The most that each coefficient adds to the gap, if its residual is off by its error."""
        above, below = self.residuals + errors, errors - self.residuals
        with np.errstate(over="ignore"):
            rising = np.where(above > 0, self.rise, 0.0) * above
            return np.maximum(rising, np.where(below > 0, self.fall, 0.0) * below)

    def _radius(self, gap: float, step: float, level_step: float) -> float:
        gap += self._deficit_gap + self._deficit * level_step
        apart = self.iterate.mismatch + step
        by_deficit = self._deficit * float(self.evaluator.lengths.max())
        radius = apart + math.sqrt(gap + by_deficit * apart) + by_deficit
        return radius * (1 + (len(self.rise) + 8) * EPS)

    def _basis(self, free: Indices, weight: float) -> tuple[Indices, float]:
        """Some of these coefficients, and a verified lower limit on their matrix's eigenvalues."""
        gram, sides = self.evaluator.gram, self.problem.sides[free]
        matrix = gram.block(free % len(gram), free % len(gram))
        matrix += weight if self.problem.mass is None else weight * (sides[:, None] == sides)
        noise = (self.evaluator.kernel_error + (len(free) + 2) * EPS) * matrix.trace()
        factor, pivots, rank, _ = lapack.dpstrf(matrix, tol=_LEAST_PIVOT * noise)
        if not rank:
            return free, 0.0
        chosen = pivots[:rank] - 1
        guess = 0.5 / np.square(lapack.dtrtri(np.triu(factor[:rank, :rank]))[0]).sum()
        # If Cholesky's method runs through, no eigenvalue is below the guess less the noise.
        _, failure = lapack.dpotrf(matrix[np.ix_(chosen, chosen)] - guess * np.eye(rank))
        return free[chosen], 0.0 if failure else guess - noise
