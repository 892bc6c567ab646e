"""Joachims's ξα test, for a solution whose duality gap is known."""

import numpy as np

from ..._runtime.arrays import Mask
from ..solver.problem import DualProblem
from . import Proof

# The manual's page on compression bounds derives this.
_RADII = 6


def may_err_if_left_out(problem: DualProblem, proof: Proof, diameter: float) -> Mask:
    """Which samples the exact optimum without them may misclassify.

    Leaving a sample out lowers its y·f by about αD² at most, where D is the ``diameter`` of the
    samples in feature space. With an intercept, the other free samples must be able to take up 2α.
    """
    iterate, signs, radius = proof.iterate, problem.sides, proof.plain_radius
    a, residuals = iterate.coefficients, iterate.gradient - proof.intercept
    if not (diameter and np.isfinite(radius)):
        return np.ones(len(a), bool)
    multipliers = np.abs(a) + 2 * radius / diameter
    fall = np.abs(a) * diameter**2 + _RADII * radius * diameter + iterate.errors
    if problem.total is None:
        return np.asarray(fall >= 1 - signs * residuals)

    is_free = (a > problem.lower) & (a < problem.upper)
    fall += 2 * (np.abs(residuals) + iterate.errors)[is_free].max(initial=0.0)
    # A capacity that is ample for any sample is cut, so that its own can be taken off the sum.
    rooms = np.where(is_free, [problem.upper - a, a - problem.lower], 0.0)
    rooms = np.minimum(rooms, 4 * multipliers.max())
    up, down = rooms.sum(axis=1, keepdims=True) - rooms
    lacks_capacity = np.where(signs > 0, up, down) < 2 * multipliers
    return np.asarray(lacks_capacity | (fall >= 1 - signs * residuals))
