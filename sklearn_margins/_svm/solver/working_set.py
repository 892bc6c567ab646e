"""The choice of the few coefficients that the working-set method solves for next."""

from typing import Any

import numpy as np

from ..._runtime.arrays import Floats, Indices
from ..._runtime.compile import compiled, inner


@inner
def sift_down(keys: Floats, points: Indices, size: int, node: Any, key: float, point: int) -> None:
    """Put a key and its point in a min-heap, in place of a node. The arrays have a spare entry."""
    while 2 * node + 1 < size:
        child = 2 * node + 1
        child += 1 if (child + 1 < size) & (keys[child + 1] < keys[child]) else 0
        if keys[child] >= key:
            break
        keys[node], points[node] = keys[child], points[child]
        node = child
    keys[node], points[node] = key, point


@compiled
def select_working_set(
    gradient: Floats,
    a: Floats,
    lower: Floats,
    upper: Floats,
    last: Indices,
    size: int,
    has_intercept: bool,
) -> tuple[Indices, float, float, int, int]:
    """The next working set, the gradient's extremes, and the numbers of violators and free points.

    Up to half of the set is free points of the ``last`` one, newest first, without which the
    method zigzags. The rest is the worst violators in each direction.
    """
    n = len(a)
    taken, kept = np.zeros(n, np.bool_), np.empty(size, np.int64)
    n_kept, top, bottom = 0, -np.inf, np.inf
    for t in last:
        if n_kept < size // 2 and lower[t] < a[t] < upper[t]:
            kept[n_kept], taken[t] = t, True
            n_kept += 1
            top, bottom = max(top, gradient[t]), min(bottom, gradient[t])

    # One heap collects the steepest points that may rise, and another those that may fall.
    half, root = (size - n_kept) // 2, np.int64(0)
    keys, points = np.empty((2, half + 1)), np.empty((2, half + 1), np.int64)
    for slot in range(half + 1):
        keys[0, slot] = keys[1, slot] = -np.inf
    rise_keys, rise_points, fall_keys, fall_points = keys[0], points[0], keys[1], points[1]
    for t in range(n):
        value = gradient[t]
        if (value > rise_keys[0]) & (a[t] < upper[t]) and not taken[t]:
            sift_down(rise_keys, rise_points, half, root, value, t)
        if (-value > fall_keys[0]) & (a[t] > lower[t]) and not taken[t]:
            sift_down(fall_keys, fall_points, half, root, -value, t)

    chosen, count = np.empty(size, np.int64), 0
    for slot in range(half):
        top, bottom = max(top, rise_keys[slot]), min(bottom, -fall_keys[slot])
        for side in range(2):
            if keys[side, slot] > -np.inf and not taken[points[side, slot]]:
                chosen[count], taken[points[side, slot]] = points[side, slot], True
                count += 1
    for slot in range(n_kept):
        chosen[count + slot] = kept[slot]

    if not has_intercept:
        top, bottom = max(top, 0.0), min(bottom, 0.0)
    n_violators = n_free = 0
    for t in range(n):
        may_rise, may_fall = a[t] < upper[t], a[t] > lower[t]
        violates = (may_rise & (gradient[t] >= bottom)) | (may_fall & (gradient[t] <= top))
        n_violators += 1 if violates else 0
        n_free += 1 if may_rise & may_fall else 0
    return chosen[: count + n_kept], top, bottom, n_violators, n_free
