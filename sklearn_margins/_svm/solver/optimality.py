"""What the optimality (KKT) conditions say about a gradient, in compiled loops."""

from typing import Any

import numpy as np

from ..._runtime.arrays import Floats
from ..._runtime.compile import allocation_free, inlined, inner

# A coefficient within this share of its scale from a bound is on it, but for a few hundred
# roundings. It must not count as free, or it would pull the intercept to one end of its interval.
_ON_BOUND = 1e-13
#: In place of a side of +1 or −1.
BOTH_SIDES = 0


@inlined
def is_on_side(lower: float, side: int) -> bool:
    return side == BOTH_SIDES or (lower < 0) == (side < 0)


@allocation_free
def find_extremes(
    gradient: Floats, a: Floats, lower: Floats, upper: Floats, has_total: Any, shift: float
) -> tuple[float, float]:
    """The largest gradient that may rise and the least that may fall; ±∞ after an overflow.

    The first less the second is the *violation* of the conditions, which ``tol`` limits. At the
    optimum, the intercept lies between them.
    """
    top, bottom, total = (-np.inf, np.inf, 0.0) if has_total else (0.0, 0.0, 0.0)
    for t in range(len(a)):
        value = gradient[t] + (shift if lower[t] < 0 else -shift)
        total += value
        top = max(top, value if a[t] < upper[t] else -np.inf)
        bottom = min(bottom, value if a[t] > lower[t] else np.inf)
    return (top, bottom) if np.isfinite(total) else (np.inf, -np.inf)


@allocation_free
def find_multipliers(
    gradient: Floats, a: Floats, lower: Floats, upper: Floats, has_mass: Any
) -> tuple[float, float]:
    """The intercept and the shift of a problem with a total."""
    if not has_mass:
        return _find_level(gradient, a, lower, upper, np.int64(BOTH_SIDES)), 0.0
    high = _find_level(gradient, a, lower, upper, np.int64(1))
    low = _find_level(gradient, a, lower, upper, np.int64(-1))
    return (high + low) / 2, (high - low) / 2


@inner
def _find_level(gradient: Floats, a: Floats, lower: Floats, upper: Floats, side: Any) -> float:
    """The mean gradient of the side's free coefficients.

    If there is none, any value in an interval is optimal, and this is its middle.
    """
    largest, total, n_free, top, bottom = 0.0, 0.0, 0, -np.inf, np.inf
    for t in range(len(a)):
        largest = max(largest, abs(a[t]) if is_on_side(lower[t], side) else 0.0)
    for t in range(len(a)):
        if not is_on_side(lower[t], side):
            continue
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
