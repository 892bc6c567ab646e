"""Each kernel's formula, which turns products or distances into kernel values, in place.

All formulas have the same signature. ``values`` is float32 or float64, and ``gamma`` and ``coef0``
are of the same type. Constants are converted to it as well, or the loop would run in float64.
"""

import math
from collections.abc import Callable

import numpy as np

from .._runtime.arrays import Floats
from .._runtime.compile import compiled, inlined
from .simd import PANEL_BYTES, exp_of_lanes, exp_of_negative

Formula = Callable[[Floats, float, float, int], None]

# Powers take several passes, over strips of this many values, which stay in the L1 cache.
_STRIP = 512
# exp(−t) is zero from here on. Capping t keeps its polynomial factor from overflowing.
_FARTHEST = 1000.0
# While x² is below this, four terms of the series give tanh(x) to rounding.
_TANH_SERIES_LIMIT = 4e-4


@compiled
def identity(values: Floats, gamma: float, coef0: float, degree: int) -> None:
    """Leave the arguments as they are."""


@compiled
def gaussian(values: Floats, gamma: float, coef0: float, degree: int) -> None:
    """exp(−γ‖x − z‖²), from −½‖x − z‖²."""
    _exp_of_multiple(values, gamma + gamma)


@compiled
def exponential(values: Floats, gamma: float, coef0: float, degree: int) -> None:
    """exp(−γd), from a distance d."""
    _exp_of_multiple(values, -gamma)


@inlined
def _exp_of_multiple(values: Floats, factor: float) -> None:
    n_lanes = PANEL_BYTES // values.itemsize
    n_whole = len(values) - len(values) % n_lanes
    for start in range(0, n_whole, n_lanes):
        exp_of_lanes(values, start, factor)
    for i in range(np.uint64(n_whole), np.uint64(len(values))):
        values[i] = exp_of_negative(factor * values[i])


@compiled
def matern32(values: Floats, gamma: float, coef0: float, degree: int) -> None:
    """(1 + t) exp(−t) with t = √3 γd, from a distance d."""
    real = values.dtype.type
    factor = real(math.sqrt(3) * gamma)
    for i in range(len(values)):
        t = min(factor * values[i], real(_FARTHEST))
        values[i] = (real(1) + t) * exp_of_negative(-t)


@compiled
def matern52(values: Floats, gamma: float, coef0: float, degree: int) -> None:
    """(1 + t + t²/3) exp(−t) with t = √5 γd, from a distance d."""
    real = values.dtype.type
    factor = real(math.sqrt(5) * gamma)
    for i in range(len(values)):
        t = min(factor * values[i], real(_FARTHEST))
        values[i] = (real(1) + t * (real(1) + t * real(1 / 3))) * exp_of_negative(-t)


@compiled
def power(values: Floats, gamma: float, coef0: float, degree: int) -> None:
    """(γ x·z + coef0) to the power of ``degree``, by repeated squaring."""
    square = np.empty(_STRIP, values.dtype)
    for start in range(0, len(values), _STRIP):
        strip = values[start : start + _STRIP]
        for i in range(len(strip)):
            square[i] = gamma * strip[i] + coef0
            strip[i] = 1
        remaining = degree
        while remaining:
            if remaining & 1:
                for i in range(len(strip)):
                    strip[i] *= square[i]
            remaining >>= 1
            if remaining:
                for i in range(len(strip)):
                    square[i] *= square[i]


@compiled
def sum_of_powers(values: Floats, gamma: float, coef0: float, degree: int) -> None:
    """S(degree), where S(n) = t + t² + … + tⁿ and t = γ x·z + coef0.

    The closed form cancels near t = 1. Instead, S(m + n) = S(m) + tᵐ S(n) joins the sums for
    m = 1, 2, 4 and so on, as the binary digits of the degree direct.
    """
    t_to_m, sum_to_m = np.empty(_STRIP, values.dtype), np.empty(_STRIP, values.dtype)
    for start in range(0, len(values), _STRIP):
        strip = values[start : start + _STRIP]
        for i in range(len(strip)):
            t_to_m[i] = sum_to_m[i] = gamma * strip[i] + coef0
            strip[i] = 0
        remaining = degree
        while remaining:
            if remaining & 1:
                for i in range(len(strip)):
                    strip[i] = sum_to_m[i] + t_to_m[i] * strip[i]
            remaining >>= 1
            if remaining:
                for i in range(len(strip)):
                    sum_to_m[i] += t_to_m[i] * sum_to_m[i]
                    t_to_m[i] *= t_to_m[i]


@compiled
def tanh(values: Floats, gamma: float, coef0: float, degree: int) -> None:
    """tanh(γ x·z + coef0)."""
    for i in range(len(values)):
        x = np.float64(gamma * values[i] + coef0)
        decay, xx = exp_of_negative(-2 * abs(x)), x * x
        # Near zero the quotient cancels, so the series takes its place.
        series = x * (1 + xx * (-1 / 3 + xx * (2 / 15 - xx * (17 / 315))))
        values[i] = series if xx < _TANH_SERIES_LIMIT else np.copysign((1 - decay) / (1 + decay), x)
