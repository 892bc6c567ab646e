"""Sequential minimal optimisation (SMO) of one working set.

These are the solver's compiled loops. Their inner passes have no branches, so that they vectorise.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from ..._runtime.arrays import Floats
from ..._runtime.compile import allocation_free, inlined, intrinsic
from .problem import DualProblem
from .rows import LazyRows, make_row

#: A key of ``_keep_best`` has twelve bits for an index.
MOST_POINTS = 4096
_INDEX_BITS = MOST_POINTS - 1
_LOWEST_KEY = -(2**31)
# Floors for divisors. A direction with no curvature, or a negative one, then goes to its bound.
_TINY, _SMALLEST_FLOAT = 1e-300, 5e-324
# The same for ranking directions in float32, as shares of the largest k(x, x).
_FLATTEST_PAIR, _FLATTEST_COORDINATE = 1e-14, 1e-30
# A move that comes within a few roundings of a bound lands on it.
_ALMOST = 1 - 1e-15


@intrinsic
def _keep_best(typing_context: Any, best: Any, score: Any, index: Any) -> Any:
    """The larger of two int32 keys; a key is a score's leading bits followed by its index.

    An argmax does not vectorise, but the maximum of such keys does. It may miss the best
    score by a part in 2,000, which does not matter to a choice of direction.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = ir.IntType(32)
        bits = builder.bitcast(arguments[1], word)
        # Flipping the magnitude of a negative float makes integer order the floats' order.
        bits = builder.xor(bits, builder.lshr(builder.ashr(bits, word(31)), word(1)))
        key = builder.or_(builder.and_(bits, word(~_INDEX_BITS)), builder.trunc(arguments[2], word))
        return builder.select(builder.icmp_signed(">", key, arguments[0]), key, arguments[0])

    return types.int32(types.int32, types.float32, types.int64), generate


def make_scratch(n_points: int) -> Floats:
    """The working memory of the three functions that optimise."""
    return np.empty((4, n_points), np.float32)


@inlined
def slot_of(K: Floats, rows: LazyRows | None, i: Any) -> int:
    """The slot of K that holds point i's row, which is computed if it is not there yet."""
    if rows is None:
        return i
    return rows.slots[i] if rows.slots[i] >= 0 else make_row(K, rows, np.int64(i))


@allocation_free
def optimise_pairs(
    K: Floats,
    rows: LazyRows | None,
    diagonal: Floats,
    gradient: Floats,
    a: Floats,
    lower: Floats,
    upper: Floats,
    tol: float,
    limit: int,
    scratch: Floats,
) -> int:
    """Move two coefficients at a time, keeping their sum; return the number of steps.

    Coefficient i has the largest gradient of those that may rise, and its partner j promises the
    most gain (Fan, Chen and Lin's second-order rule). ``gradient`` has K's type, and is updated.
    K holds the kernel rows. If ``rows`` is given, each is computed on first use.
    """
    # Zero, or −∞ if a point may not move that way: adding one needs no branch.
    rise_mask, fall_mask = scratch[0], scratch[1]
    for t in range(len(a)):
        _set_masks(t, a, lower, upper, rise_mask, fall_mask)
    scale, i = _unit_of(K, diagonal), _highest(gradient, rise_mask)
    for step in range(limit):
        slot_i = slot_of(K, rows, i)
        j = _choose_partner(K, diagonal, gradient, fall_mask, scale, tol, i, slot_i)
        if rise_mask[i] < 0 or j < 0:
            return step
        move, level = _move_pair(K, diagonal, gradient, a, lower, upper, i, j, slot_i)
        _set_masks(i, a, lower, upper, rise_mask, fall_mask)
        _set_masks(j, a, lower, upper, rise_mask, fall_mask)
        i = _update_gradient(K, slot_i, slot_of(K, rows, j), move, gradient, rise_mask, level)
    return limit


@allocation_free
def optimise_sides(
    K: Floats,
    rows: LazyRows | None,
    diagonal: Floats,
    gradient: Floats,
    a: Floats,
    lower: Floats,
    upper: Floats,
    tol: float,
    limit: int,
    scratch: Floats,
) -> int:
    """The same for a fixed mass: each pair is from one side, and the sides take turns."""
    # Each side has its own two masks, in which the other side's points may never move.
    for t in range(len(a)):
        own = 2 if lower[t] < 0 else 0
        _set_masks(t, a, lower, upper, scratch[own], scratch[own + 1])
        scratch[2 - own, t] = scratch[3 - own, t] = -np.inf
    scale, i = _unit_of(K, diagonal), _highest(gradient, scratch[0])
    next_level: float = np.float64(gradient[_highest(gradient, scratch[2])])
    own = n_steps = n_settled = 0
    while n_steps < limit and n_settled < 2:
        rise_mask, fall_mask, slot_i = scratch[own], scratch[own + 1], slot_of(K, rows, i)
        j = _choose_partner(K, diagonal, gradient, fall_mask, scale, tol, i, slot_i)
        if rise_mask[i] < 0 or j < 0:
            move, j, n_settled = 0.0, i, n_settled + 1
            level: float = np.float64(gradient[i])
        else:
            move, level = _move_pair(K, diagonal, gradient, a, lower, upper, i, j, slot_i)
            _set_masks(i, a, lower, upper, rise_mask, fall_mask)
            _set_masks(j, a, lower, upper, rise_mask, fall_mask)
            n_steps, n_settled = n_steps + 1, 0
        own, slot_j = 2 - own, slot_of(K, rows, j)
        i = _update_gradient(K, slot_i, slot_j, move, gradient, scratch[own], next_level)
        next_level = level
    return n_steps


@allocation_free
def optimise_coordinates(
    K: Floats,
    rows: LazyRows | None,
    diagonal: Floats,
    gradient: Floats,
    a: Floats,
    lower: Floats,
    upper: Floats,
    tol: float,
    limit: int,
    scratch: Floats,
) -> int:
    """The same without any sum: move the one coefficient that promises the most gain."""
    n = len(a)
    # The gain of a move grows with its slope, times a scale of 1/√k(x, x).
    rise_mask, fall_mask, scales = scratch[0], scratch[1], scratch[2]
    largest = _TINY
    for t in range(n):
        largest = max(largest, abs(diagonal[t]))
    for t in range(n):
        curvature = max(diagonal[t], _FLATTEST_COORDINATE * largest, _SMALLEST_FLOAT)
        scales[t] = np.sqrt(largest / curvature)
        _set_masks(t, a, lower, upper, rise_mask, fall_mask)

    for step in range(limit):
        slope_key = gain_key = np.int32(_LOWEST_KEY)
        for t in range(n):
            value = np.float32(gradient[t])
            slope = max(value + rise_mask[t], fall_mask[t] - value)
            slope_key = _keep_best(slope_key, slope, t)
            gain_key = _keep_best(gain_key, slope * scales[t], t)
        i, k = gain_key & _INDEX_BITS, slope_key & _INDEX_BITS
        # The violation adds the steepest slopes of both directions, so each may be half of tol.
        if not max(gradient[k] + rise_mask[k], fall_mask[k] - gradient[k]) >= tol / 2:
            return step
        best = min(max(a[i] + gradient[i] / max(diagonal[i], _TINY), lower[i]), upper[i])
        change, a[i] = K.dtype.type(best - a[i]), best
        _set_masks(i, a, lower, upper, rise_mask, fall_mask)
        slot = slot_of(K, rows, i)
        for t in range(n):
            gradient[t] -= change * K[slot, t]
    return limit


def optimiser_for(problem: DualProblem) -> Callable[..., int]:
    """Whichever of the three functions keeps to the problem's sums."""
    if problem.total is None:
        return optimise_coordinates
    return optimise_pairs if problem.mass is None else optimise_sides


@inlined
def _set_masks(
    t: Any, a: Floats, lower: Floats, upper: Floats, rise_mask: Floats, fall_mask: Floats
) -> None:
    rise_mask[t] = 0.0 if a[t] < upper[t] else -np.inf
    fall_mask[t] = 0.0 if a[t] > lower[t] else -np.inf


@inlined
def _unit_of(K: Floats, diagonal: Floats) -> Any:
    """One over the largest k(x, x). A scalar of K's type keeps a loop in that precision."""
    largest = _TINY
    for t in range(len(diagonal)):
        largest = max(largest, abs(diagonal[t]))
    return K.dtype.type(1 / largest)


@inlined
def _highest(gradient: Floats, rise_mask: Floats) -> int:
    """Without keys, which are too coarse for gradients close together and far from zero."""
    highest, index = -np.inf, 0
    for t in range(len(gradient)):
        if rise_mask[t] == 0 and gradient[t] >= highest:
            highest, index = gradient[t], t
    return index


@inlined
def _choose_partner(
    K: Floats,
    diagonal: Floats,
    gradient: Floats,
    fall_mask: Floats,
    scale: Any,
    tol: float,
    i: int,
    slot_i: int,
) -> Any:
    """The coefficient to fall while i rises, or −1 if no such pair violates ``tol``."""
    top, K_ii, flattest = gradient[i], diagonal[i], np.float32(_FLATTEST_PAIR)
    bottom_key = gain_key = np.int32(_LOWEST_KEY)
    for t in range(len(gradient)):
        slope = np.float32(top - gradient[t]) + fall_mask[t]
        curvature = np.float32((K_ii + diagonal[t] - (K[slot_i, t] + K[slot_i, t])) * scale)
        bottom_key = _keep_best(bottom_key, slope, t)
        gain_key = _keep_best(gain_key, slope * abs(slope) / max(curvature, flattest), t)
    # Point k has the least gradient that may fall, and gives the violation.
    j, k = gain_key & _INDEX_BITS, bottom_key & _INDEX_BITS
    if fall_mask[k] < 0 or not top - gradient[k] >= tol:
        return -1
    return j if top > gradient[j] else k  # If not, every gain has underflowed.


@inlined
def _move_pair(
    K: Floats,
    diagonal: Floats,
    gradient: Floats,
    a: Floats,
    lower: Floats,
    upper: Floats,
    i: int,
    j: int,
    slot_i: int,
) -> tuple[float, float]:
    """Go to the best point on the pair's line, or to a bound. Return the move, and i's gradient."""
    K_ii = np.float64(diagonal[i])
    curvature = K_ii + diagonal[j] - 2.0 * K[slot_i, j]
    to_upper, to_lower = upper[i] - a[i], a[j] - lower[j]
    move = min((gradient[i] - gradient[j]) / max(curvature, _TINY), min(to_upper, to_lower))
    a[i] = upper[i] if move >= to_upper * _ALMOST else a[i] + move
    a[j] = lower[j] if move >= to_lower * _ALMOST else a[j] - move
    return move, gradient[i] - move * (K_ii - K[slot_i, j])


@inlined
def _update_gradient(
    K: Floats,
    slot_i: int,
    slot_j: int,
    move: float,
    gradient: Floats,
    rise_mask: Floats,
    level: float,
) -> Any:
    """Also find the next point to rise. Keys are taken from ``level``, where float32 has digits."""
    change, origin, top_key = K.dtype.type(move), K.dtype.type(level), np.int32(_LOWEST_KEY)
    for t in range(len(gradient)):
        gradient[t] -= change * (K[slot_i, t] - K[slot_j, t])
        top_key = _keep_best(top_key, np.float32(gradient[t] - origin) + rise_mask[t], t)
    return top_key & _INDEX_BITS
