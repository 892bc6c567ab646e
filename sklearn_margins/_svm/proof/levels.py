"""Where the exact optimum's intercept can lie, given limits on its gradient.

The coefficients fall into *groups*, each with a fixed sum. The multiplier of that constraint is the
group's *level*. That is the intercept if there is one group, and the intercept plus or minus the
shift if the mass is fixed too. Without an intercept, the level is 0.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._runtime.arrays import Floats, Mask
from ..solver.precision import EPS
from ..solver.problem import DualProblem


class Levels(NamedTuple):
    """The optimal levels of a group form an interval. These are limits on its two ends."""

    bottom_at_least: float
    bottom_at_most: float
    top_at_least: float
    top_at_most: float

    def distance_to_some(self, level: float) -> float:
        """Some optimal level is at most this far from the given one."""
        to_bottom = max(level - self.bottom_at_least, self.bottom_at_most - level)
        return min(to_bottom, max(level - self.top_at_least, self.top_at_most - level))


class Group(NamedTuple):
    members: Mask | slice
    #: The factor of the shift in its level.
    side: float
    #: How far each coefficient can rise, and how far fall.
    rise: Floats
    fall: Floats
    #: What the coefficients lack of their sum, which is rounding. None if the sum is not fixed.
    deficit: float | None

    @property
    def is_feasible(self) -> bool:
        return not self.deficit or -self.fall.sum() < 2 * self.deficit < self.rise.sum()

    def levels(self, gradient: Floats, errors: Floats) -> Levels:
        """For an exact gradient that is within ``errors`` of this one. Both are for all groups."""
        if self.deficit is None:
            return Levels(0.0, 0.0, 0.0, 0.0)
        gradient, errors = gradient[self.members], errors[self.members]
        errors = errors + EPS * (np.abs(gradient) + errors)
        top, bottom = _upper_limits(gradient + errors, self.rise, self.fall, self.deficit)
        below_bottom, below_top = _upper_limits(
            errors - gradient, self.fall, self.rise, -self.deficit
        )
        return Levels(-below_bottom, bottom, -below_top, top)


def groups_of(problem: DualProblem, a: Floats) -> list[Group]:
    def group(members: Mask | slice, side: float, part: DualProblem) -> Group:
        own = a[members]
        # ``fsum`` rounds once, so a sum that is exactly right has a deficit of exactly 0.
        terms = [-(part.total or 0.0), *own[own != 0].tolist()]
        deficit = None if part.total is None else -math.fsum(terms)
        return Group(members, side, part.upper - own, own - part.lower, deficit)

    if problem.mass is None:
        return [group(slice(None), 0.0, problem)]
    sides = zip((1.0, -1.0), problem.by_side(), strict=True)
    return [group(members, side, part) for side, (members, part) in sides]


def _upper_limits(
    values: Floats, rise: Floats, fall: Floats, deficit: float
) -> tuple[float, float]:
    """On the top and on the bottom of the interval, for a gradient that is at most ``values``.

    At an optimum, every coefficient whose gradient is below the level has fallen to its bound. The
    others must be able to rise by as much. Below the whole interval, they could rise by more.
    """
    order = np.argsort(-values)
    can_rise, must_fall = np.zeros((2, len(values) + 1))
    np.cumsum(rise[order], out=can_rise[1:])
    np.cumsum(fall[order[::-1]], out=must_fall[-2::-1])
    can_rise = (can_rise + max(-deficit, 0.0)) * (1 + (len(values) + 4) * EPS)
    must_fall += max(deficit, 0.0)

    def level(is_possible: Mask) -> float:
        n_above = int(is_possible.argmax())
        if not is_possible[n_above]:
            return -math.inf
        return float(values[order[n_above - 1]]) if n_above else math.inf

    return level(can_rise >= must_fall), level(can_rise > must_fall)
