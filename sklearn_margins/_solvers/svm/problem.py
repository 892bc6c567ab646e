"""The quadratic programme that every support vector machine comes down to."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._runtime.arrays import Floats, Mask

# A sum of float64 values that is off by less than this share of its size is right but for rounding.
_SUM_ROUNDING = 1e-14


class DualProblem(NamedTuple):
    """Maximise targets·a − ½aᵀKa over the coefficients a, with lower ≤ a ≤ upper and Σa = total.

    The fitted function is f = Ka + b, and the intercept b is the multiplier of the constraint on
    the sum. A ``total`` of None drops that constraint, and the intercept with it.

    Each interval must contain zero, and ``total`` must be within reach. An interval of no width
    leaves its point out of the fit, and a bound may be infinite. The solver's thresholds are in
    the units of f, and suit targets of about 1, so a formulation scales its targets to that size.

    The ν forms also fix the ``mass`` Σ|a|. Each interval must then lie on one *side* of zero, so
    that each side has a sum of its own. The multiplier of that constraint is the *shift*, by which
    the targets of the positive side fall and those of the negative side rise.
    """

    targets: Floats
    lower: Floats
    upper: Floats
    total: float | None
    mass: float | None = None

    @property
    def limits(self) -> Floats:
        """The largest magnitude that each coefficient may have."""
        return np.maximum(self.upper, -self.lower)

    @property
    def sides(self) -> Floats:
        """The sign that each coefficient may take, if its interval ends at zero."""
        return np.where(self.lower < 0, -1.0, 1.0)

    def scaled(self, factor: float) -> "DualProblem":
        """The problem with its bounds and its sums multiplied by a positive factor."""
        total, mass = (None if each is None else each * factor for each in (self.total, self.mass))
        return DualProblem(self.targets, self.lower * factor, self.upper * factor, total, mass)

    def limited(self, limits: Floats | float) -> "DualProblem":
        """The problem in which no coefficient's magnitude may exceed ``limits``."""
        lower, upper = np.maximum(self.lower, -limits), np.minimum(self.upper, limits)
        return self._replace(lower=lower, upper=upper)

    def by_side(self) -> Iterator[tuple[Mask, "DualProblem"]]:
        """For a fixed mass: the points of the positive side and their problem, then the others."""
        assert self.total is not None
        assert self.mass is not None
        for sign, own in (1, self.lower >= 0), (-1, self.lower < 0):
            total = (self.total + sign * self.mass) / 2
            yield own, DualProblem(self.targets[own], self.lower[own], self.upper[own], total)

    def feasible_near(self, guess: Floats, gradient: Floats) -> Floats:
        """``guess`` clipped to the bounds, and then corrected to have the right sum.

        The correction moves few coefficients, and those that the ``gradient`` holds back least.
        Scaling them all would lift every one off its bound, for the solver to put back.
        """
        a = np.clip(guess, self.lower, self.upper)
        if self.total is None:
            return a
        if self.mass is not None:
            for own, side in self.by_side():
                a[own] = side.feasible_near(a[own], gradient[own])
            return a
        positive, negative = a[a > 0].sum(), -a[a < 0].sum()
        excess = positive - negative - self.total
        if abs(excess) <= _SUM_ROUNDING * max(positive, negative):
            return a

        # The coefficients whose sign is that of the excess shrink towards zero.
        sign = 1.0 if excess > 0 else -1.0
        allowed = (negative if excess > 0 else positive) + sign * self.total
        heavier = np.flatnonzero(sign * a > 0)
        heavier = heavier[np.argsort(-sign * gradient[heavier], kind="stable")]
        a[heavier] = sign * fill_in_turn(np.abs(a[heavier]), allowed)
        if allowed < 0:  # That was not enough, so others grow in the opposite direction.
            order = np.argsort(sign * gradient, kind="stable")
            distances = np.abs((self.lower if excess > 0 else self.upper) - a)
            a[order] -= sign * fill_in_turn(distances[order], -allowed)
            a = np.clip(a, self.lower, self.upper)
        return a


def fill_in_turn(capacities: Floats, amount: float) -> Floats:
    """Share out ``amount``, giving each entry all that it can take before the next gets any."""
    return np.minimum(np.maximum(amount - (capacities.cumsum() - capacities), 0.0), capacities)
