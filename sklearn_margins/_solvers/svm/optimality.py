"""What the optimality conditions say about a gradient, in compiled loops."""

import numpy as np

from ..._runtime.arrays import Floats
from ..._runtime.compile import allocation_free, inlined

# A coefficient within this share of its scale from a bound is on it, but for a few hundred
# roundings. It must not count as free, or it would pull the intercept to one end of its interval.
_ON_BOUND = 1e-13


@allocation_free
def find_extremes(gradient: Floats, a: Floats, lower: Floats, upper: Floats) -> tuple[float, float]:
    """The largest gradient that may rise and the least that may fall; ±∞ after an overflow."""
    top, bottom, total = -np.inf, np.inf, 0.0
    for t in range(len(a)):
        total += gradient[t]
        top = max(top, gradient[t] if a[t] < upper[t] else -np.inf)
        bottom = min(bottom, gradient[t] if a[t] > lower[t] else np.inf)
    return (top, bottom) if np.isfinite(total) else (np.inf, -np.inf)


@inlined
def find_violation(
    gradient: Floats, a: Floats, lower: Floats, upper: Floats, has_intercept: bool
) -> float:
    """By how much the optimality conditions fail. This is what ``tol`` limits."""
    top, bottom = find_extremes(gradient, a, lower, upper)
    return top - bottom if has_intercept else max(top, 0.0) - min(bottom, 0.0)


@allocation_free
def find_intercept(gradient: Floats, a: Floats, lower: Floats, upper: Floats) -> float:
    """The mean gradient of the free coefficients.

    If there is none, any value in an interval is optimal, and this is its middle.
    """
    largest, total, n_free, top, bottom = 0.0, 0.0, 0, -np.inf, np.inf
    for t in range(len(a)):
        largest = max(largest, abs(a[t]))
    for t in range(len(a)):
        tolerance = _ON_BOUND * min(largest, max(upper[t], -lower[t]))
        may_rise, may_fall = a[t] < upper[t] - tolerance, a[t] > lower[t] + tolerance
        if may_rise and may_fall:
            total, n_free = total + gradient[t], n_free + 1
        elif may_rise:
            top = max(top, gradient[t])
        elif may_fall:
            bottom = min(bottom, gradient[t])
    if n_free:
        return total / n_free
    middle = _middle(top, bottom)
    return middle if np.isfinite(middle) else 0.0


@inlined
def _level_of_side(
    gradient: Floats, a: Floats, lower: Floats, upper: Floats, is_negative: bool
) -> float:
    """Midway between the largest gradient that may rise and the least that may fall."""
    top, bottom = -np.inf, np.inf
    for t in range(len(a)):
        is_own = (lower[t] < 0) == is_negative
        top = max(top, gradient[t] if is_own & (a[t] < upper[t]) else -np.inf)
        bottom = min(bottom, gradient[t] if is_own & (a[t] > lower[t]) else np.inf)
    return _middle(top, bottom)


@allocation_free
def find_shift(gradient: Floats, a: Floats, lower: Floats, upper: Floats) -> float:
    """The shift that centres both sides' extremes on one level.

    The violation of the shifted gradient is then that of the worse side.
    """
    high = _level_of_side(gradient, a, lower, upper, False)
    low = _level_of_side(gradient, a, lower, upper, True)
    return (high - low) / 2 if np.isfinite(high - low) else 0.0


@inlined
def _middle(top: float, bottom: float) -> float:
    """The middle of an interval, or its one finite end."""
    if np.isfinite(top) and np.isfinite(bottom):
        return (top + bottom) / 2
    return top if np.isfinite(top) else bottom
