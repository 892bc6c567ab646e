"""What solved duals say about the classifiers and their hinge loss."""

from typing import Any, NamedTuple, Self

import numpy as np

from ..._runtime.arrays import Floats, Indices, Mask
from ..._runtime.compile import allocation_free, inner
from ..solver import DualSolutions
from ..solver.precision import NEGLIGIBLE

# The margin is in effect hard if every multiplier is below this share of its upper bound.
_WELL_INSIDE = 0.99
# Slack is worth removing if it may cost more than this multiple of tol·‖w‖². Removing it
# stretches w by less than tol, which costs less than tol·‖w‖².
_COSTLY_SLACK = 5
# Plain SMO has no stand-in for an infinite C. This one is finite, so that no slack costs nothing.
_LARGEST_PRICE = 1e300


class Hinges(NamedTuple):
    """Binary support vector classifiers, as seen from their training samples."""

    duals: DualSolutions
    #: For each entry, the Cᵢ that the user asked for, which may be infinite, and y·f(x).
    upper_bounds: Floats
    scores: Floats
    #: For each problem ‖w‖², which is negative only for an indefinite kernel.
    squared_norms: Floats
    #: Σ Cᵢξᵢ.
    losses: Floats
    #: How far the objective may be above the optimum, with an allowance for rounding.
    duality_gaps: Floats
    #: The largest Cᵢ, or 0 if some multiplier is near its bound.
    unused_prices: Floats

    @classmethod
    def of(cls, duals: DualSolutions, signs: Floats, upper_bounds: Floats) -> Self:
        scores, figures = np.empty(len(signs)), np.empty((4, len(duals.figures)))
        solved = duals.coefficients, duals.gradient, duals.evaluation_errors
        _measure(duals.starts, signs, upper_bounds, solved, duals.figures, scores, figures)
        hinges = cls(duals, upper_bounds, scores, *figures)
        for number, w in duals.weights.items():
            hinges.squared_norms[number] = w.values @ w.values
            hinges.duality_gaps[number] += w.mismatch
        return hinges

    def have_needless_slack(self, tol: float) -> Mask:
        """Whether the optimum has no slack, while the solution's is a real part of its objective.

        A solution to ``tol`` has slack of that order, which a large C magnifies.
        """
        allowed = _COSTLY_SLACK * tol * self.squared_norms
        is_costly = self.duality_gaps + NEGLIGIBLE * self.unused_prices > allowed
        return np.asarray(is_costly & (self.unused_prices > 0) & (allowed > 0))


@allocation_free
def _measure(
    starts: Indices,
    signs: Floats,
    prices: Floats,
    solved: tuple[Floats, Floats, Floats],
    figures: Any,
    scores: Floats,
    out: Floats,
) -> None:
    a, gradient, errors = solved
    for number in range(len(figures)):
        intercept, stand_in = (
            figures[number].intercept,
            min(figures[number].largest_bound, _LARGEST_PRICE),
        )
        squared_norm = loss = gap = total = largest_price = 0.0
        is_inside = True
        for t in range(starts[number], starts[number + 1]):
            scores[t] = 1 + signs[t] * (intercept - gradient[t])
            excess = scores[t] - 1
            squared_norm += a[t] * (signs[t] - gradient[t])
            total += a[t]
            loss -= prices[t] * excess if excess < 0 else 0.0
            # The primal less the dual is a sum of terms that vanish at the optimum. Rounding may
            # hide part of ‖w‖², and slack that a large C magnifies.
            gap += abs(a[t]) * (excess + errors[t])
            hidden_slack = errors[t] - max(excess, 0.0)
            gap += max(hidden_slack, 0.0) * (prices[t] if prices[t] < np.inf else stand_in)
            is_inside &= (prices[t] == 0) | (abs(a[t]) < _WELL_INSIDE * prices[t])
            largest_price = max(largest_price, prices[t])
        out[0, number], out[1, number] = squared_norm, loss
        out[2, number] = max(gap + loss + abs(intercept * total), 0.0)
        out[3, number] = largest_price if is_inside else 0.0


def spreads_of(hinges: Hinges, signs: Floats) -> Floats:
    """By how much each f varies over its samples, outliers aside. It is about 2 for a good fit."""
    spreads = np.empty(len(hinges.losses))
    _write_spreads(hinges.duals.starts, hinges.scores, signs, np.empty(len(signs)), spreads)
    return spreads


@allocation_free
def _write_spreads(
    starts: Indices, scores: Floats, signs: Floats, work: Floats, spreads: Floats
) -> None:
    for number in range(len(spreads)):
        n, n_positive, n_negative = starts[number + 1] - starts[number], 0, 0
        values = work[:n]
        for t in range(starts[number], starts[number + 1]):
            if signs[t] > 0:
                values[n_positive], n_positive = scores[t], n_positive + 1
            else:
                values[n - 1 - n_negative], n_negative = -scores[t], n_negative + 1
        between_classes = _median(values[:n_positive]) - _median(values[n_positive:])
        middle = _median(values)
        for t in range(n):
            values[t] = abs(values[t] - middle)
        spreads[number] = max(between_classes, _median(values))


@inner
def _median(values: Floats) -> float:
    """The upper median, by Hoare's selection in place. NumPy's takes Numba seconds to compile."""
    low, high, middle = 0, len(values) - 1, len(values) // 2
    while low < high:
        pivot, i, j = values[middle], low, high
        while i <= j:
            while values[i] < pivot:
                i += 1
            while values[j] > pivot:
                j -= 1
            if i <= j:
                values[i], values[j] = values[j], values[i]
                i, j = i + 1, j - 1
        low, high = i if j < middle else low, j if middle < i else high
    return values[middle]
