"""The quadratic programme that every support vector machine comes down to."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from ..._runtime.arrays import Floats, Indices, Mask
from ..._runtime.compile import allocation_free
from .optimality import BOTH_SIDES, find_extremes, is_on_side
from .working_set import sift_down

# A sum of float64 values that is off by less than this share of its size is right but for rounding.
_SUM_ROUNDING = 1e-14
# Restoring a sum takes a round to shrink, perhaps one to grow, and more if a large excess rounds.
_MOST_ROUNDS = 5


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

    def packed(self) -> "DualProblems":
        totals, masses = (None if sum_ is None else np.full(1, sum_, float) for sum_ in self[3:])
        return DualProblems(np.array([0, len(self.targets)]), *self[:3], totals, masses)

    def feasible_near(self, guess: Floats, gradient: Floats) -> Floats:
        return self.packed().feasible_near(guess, gradient)


class DualProblems(NamedTuple):
    """Problems laid end to end, so that one call serves thousands. None of them is empty.

    The first three arrays after ``starts`` have an *entry* for each point of each problem.
    """

    #: Where each problem's entries start, and then where the last one's end.
    starts: Indices
    targets: Floats
    lower: Floats
    upper: Floats
    totals: Floats | None
    masses: Floats | None = None

    @property
    def excludes_zero(self) -> bool:
        return self.masses is not None or (self.totals is not None and bool(self.totals.any()))

    def one(self, number: int, entries: Indices) -> DualProblem:
        """The problem of this number, with its points in the order of these entries."""
        total, mass = (None if sums is None else float(sums[number]) for sums in self[4:])
        return DualProblem(
            self.targets[entries], self.lower[entries], self.upper[entries], total, mass
        )

    def scaled(self, factors: Floats) -> Self:
        """With each problem's bounds and sums multiplied by a positive factor."""
        each = np.repeat(factors, self.starts[1:] - self.starts[:-1])
        totals, masses = (None if sums is None else sums * factors for sums in self[4:])
        return self._replace(
            lower=self.lower * each, upper=self.upper * each, totals=totals, masses=masses
        )

    def violations(self, a: Floats, gradient: Floats) -> Floats:
        """For each problem, by how much these coefficients fail. It must have no mass."""
        violations = np.empty(len(self.starts) - 1)
        state = gradient, a, self.lower, self.upper
        _write_violations(self.starts, *state, self.totals is not None, violations)
        return violations

    def feasible_near(self, guess: Floats, gradient: Floats) -> Floats:
        """``guess`` clipped to the bounds, and then corrected to have the right sums.

        The correction moves few coefficients, and those that the ``gradient`` holds back least.
        Scaling them all would lift every one off its bound, for the solver to put back.
        """
        a = np.minimum(np.maximum(guess, self.lower), self.upper)
        if self.totals is None:
            return a
        sums = {BOTH_SIDES: self.totals}
        if self.masses is not None:
            sums = {side: (self.totals + side * self.masses) / 2 for side in (1, -1)}
        heap = np.empty(len(a) + 1), np.empty(len(a) + 1, np.int64)
        for side, own in sums.items():
            _restore_sums(self.starts, a, gradient, self.lower, self.upper, side, own, *heap)
        return a


@allocation_free
def _write_violations(
    starts: Indices,
    gradient: Floats,
    a: Floats,
    lower: Floats,
    upper: Floats,
    has_total: bool,
    out: Floats,
) -> None:
    for number in range(len(out)):
        own = slice(starts[number], starts[number + 1])
        top, bottom = find_extremes(gradient[own], a[own], lower[own], upper[own], has_total, 0.0)
        out[number] = top - bottom


@allocation_free
def _restore_sums(
    starts: Indices,
    a: Floats,
    gradient: Floats,
    lower: Floats,
    upper: Floats,
    side: int,
    sums: Floats,
    keys: Floats,
    entries: Indices,
) -> None:
    """Give each problem's coefficients on this side their sum. The last two arrays are a heap."""
    for number in range(len(sums)):
        for _ in range(_MOST_ROUNDS):
            positive = negative = 0.0
            for t in range(starts[number], starts[number + 1]):
                value = a[t] if is_on_side(lower[t], side) else 0.0
                positive, negative = positive + max(value, 0.0), negative - min(value, 0.0)
            excess = positive - negative - sums[number]
            if abs(excess) <= _SUM_ROUNDING * max(positive, negative):
                break

            # Coefficients with the sign of the excess shrink. Only if there is none do any grow.
            sign, shrinks = (1.0, positive > 0) if excess > 0 else (-1.0, negative > 0)
            size: Any = np.int64(0)
            for t in range(starts[number], starts[number + 1]):
                keys[size], entries[size] = sign * gradient[t], t
                size += is_on_side(lower[t], side) & ((sign * a[t] > 0) | (not shrinks))
            for node in range(size // 2 - 1, -1, -1):
                sift_down(keys, entries, size, node, keys[node], entries[node])
            left = abs(excess)
            while size and left > 0:
                t, size = entries[0], size - 1
                sift_down(keys, entries, size, np.int64(0), keys[size], entries[size])
                end = 0.0 if shrinks else lower[t] if excess > 0 else upper[t]
                room = abs(end - a[t])
                a[t], left = end if room <= left else a[t] - sign * left, left - room
