"""Kernel tiles from compressed samples, without leaving the processor's cache.

A panel is a few dozen points, transposed so that one feature's values lie side by side in vector
registers, with a lane for each point. Each stored value of a row then costs one vector operation
over the panel. That skips zeros, and with few features it beats ``dense``, which has to store
each tile. An entry's value does not depend on the tile that it falls in.
"""

from typing import Any, NamedTuple

import numpy as np

from .._runtime.arrays import Floats, Indices, aligned
from .._runtime.compile import compiled, inner
from .formula_calls import call_formula
from .metrics import Metric, finish_distances
from .simd import PANEL_BYTES, row_against_panel
from .weights import add_weighted

# The rows between two calls of the formula. Their sums take 8 kB, well inside the L1 cache.
_BATCH = 32
# A batch takes this many features at a time, as one stage: 24 kB of panel, which stay in L1.
_STAGE_FEATURES = 96
#: With more features than this many stages hold, a row has too few in each to repay them.
MOST_STAGES = 21
_FEW_SLOTS = _STAGE_FEATURES * MOST_STAGES

#: Where each point starts, the feature of each value, the values, and each point's offset, which
#: is added to all of its sums.
Compressed = tuple[Indices, Indices, Floats, Floats]


class KeptPanels(NamedTuple):
    """All the points of a Gram as panels, from which compiled code can make one row at a time.

    The values are those of ``sweep_panels`` to the last bit, so terms of both kinds cancel exactly.
    """

    points: Compressed
    chosen: Indices  #: which of those the Gram has
    #: Panels × (1 + features) × lanes, flattened. A panel's first row has the lanes' offsets.
    panels: Floats
    slots: Indices
    formula: tuple[int, float, float, int]
    constant: float
    scratch: Floats


def keep_panels(
    points: Compressed, index: Indices, matrix: Floats, formula: Any, constant: float
) -> KeptPanels:
    """``matrix`` has the features of the ``points`` at ``index``, in float64."""
    n_lanes, (n_points, n_features) = PANEL_BYTES // 8, matrix.shape
    padded = np.zeros((n_points + -n_points % n_lanes, 1 + n_features))
    padded[:n_points, 0], padded[:n_points, 1:] = points[3][index], matrix
    panels, slots = aligned(padded.size), np.arange(1, 1 + n_features, dtype=np.uint32)
    by_panel = padded.reshape(-1, n_lanes, 1 + n_features).transpose(0, 2, 1)
    panels.reshape(by_panel.shape)[:] = by_panel
    return KeptPanels(points, index, panels, slots, formula, constant, aligned(len(padded)))


@inner
def row_from_panels(kept: KeptPanels, row: int, first: int, out: Floats) -> None:
    """One of the Gram's rows, against as many columns from ``first`` on as ``out`` holds."""
    starts, features, values, offsets = kept.points
    point, n_lanes, n_features = kept.chosen[row], PANEL_BYTES // 8, len(kept.slots)
    first_panel, skipped = divmod(first, n_lanes)
    n_panels, scratch = (skipped + len(out) + n_lanes - 1) // n_lanes, kept.scratch
    for line in range(n_panels):
        panel = kept.panels[(first_panel + line) * (1 + n_features) * n_lanes :]
        row_against_panel(
            None,
            features,
            values,
            starts[point],
            starts[point + 1],
            n_features,
            kept.slots,
            panel,
            offsets[point],
            panel,
            0,
            scratch,
            line,
        )
    address, gamma, coef0, degree = kept.formula
    call_formula(address, scratch[: n_panels * n_lanes], gamma, coef0, degree)
    for column in range(np.uint64(len(out))):
        out[column] = scratch[np.uint64(skipped) + column] + kept.constant


def make_scratch(n_features: int, longest_column: int, dtype: Any) -> Floats:
    """Room for a batch, the lanes' offsets, a panel, and the slack to align them."""
    n_lanes = PANEL_BYTES // dtype.itemsize
    n_slots = 1 + min(n_features, n_lanes * longest_column)
    return np.empty((n_slots + _BATCH + 2) * n_lanes, dtype)


@compiled
def sweep_panels(
    metric: Metric | None,
    left: Compressed,
    rows: Indices,
    right: Compressed,
    columns: Indices,
    slots: Indices,
    scratch: Floats,
    formula: tuple[int, float, float, int],
    weights: tuple[Indices, Indices, Floats],
    sums: Floats,
    entries: Floats,
    first: int,
) -> None:
    """Write K[rows, columns] to ``entries`` or, if that is empty, weigh its rows into ``sums``.

    Both are written from column ``first``. The formula, given by its address, gamma, coef0 and
    degree, is applied to the ``metric``'s distances or, if that is None, to products. ``slots``
    comes with a zero for each feature. It maps the features that a panel uses to the panel's rows,
    and all others to row 0, which is zero. ``scratch`` comes from ``make_scratch``.
    """
    row_starts, row_features, row_values, row_offsets = left
    starts, features, values, offsets = right
    address, gamma, coef0, degree = formula
    n_lanes = PANEL_BYTES // values.itemsize
    # A vector that straddles two cache lines takes twice as long to load.
    skip = (-np.int64(scratch.ctypes.data) & 63) // values.itemsize
    n_slots = len(scratch) // n_lanes - _BATCH - 2
    flat = scratch[skip : skip + _BATCH * n_lanes]
    batch = flat.reshape(_BATCH, n_lanes)
    lane_offsets = scratch[skip + _BATCH * n_lanes :]
    panel = lane_offsets[n_lanes:]
    lines, owners = np.empty(_BATCH, np.int64), np.empty(n_slots, np.int64)
    for line in range(_BATCH):
        lines[line] = line
    for place in range(2 * n_lanes):
        lane_offsets[place] = 0
    cursors, zero = np.empty(_BATCH, np.int64), lane_offsets[0]
    # Stages pay while the rows stay in L2, as a working set's do, and those are float32.
    stage = _STAGE_FEATURES if len(slots) < _FEW_SLOTS and values.itemsize == 4 else len(slots)
    # With few features, clearing a row for each is cheaper than handing rows out.
    fixed = len(slots) < min(n_slots, _FEW_SLOTS)
    for feature in range(len(slots) if fixed else 0):
        slots[feature] = feature + 1

    for begin in range(0, len(columns), n_lanes):
        # 1. Transpose the next points on the right into the panel.
        width, used = min(n_lanes, len(columns) - begin), 1
        for place in range(np.uint64(n_slots * n_lanes if fixed else 0)):
            panel[place] = 0
        for lane in range(width):
            point = columns[begin + lane]
            lane_offsets[lane] = offsets[point]
            for k in range(np.uint64(starts[point]), np.uint64(starts[point + 1])):
                feature = features[k]
                if slots[feature] == 0:
                    slots[feature], owners[used] = used, feature
                    for other in range(np.uint64(n_lanes)):
                        panel[np.uint64(used * n_lanes) + other] = 0
                    used += 1
                panel[np.uint64(slots[feature] * n_lanes + lane)] = values[k]

        for top in range(0, len(rows), _BATCH):
            # 2. Sum a batch of rows against it. A row's first stage starts from the lanes'
            # offsets, which lie just after the batch, and each later stage from the last one.
            height = min(_BATCH, len(rows) - top)
            for limit in range(stage, len(slots) + stage, stage):
                for line in range(height):
                    point = rows[top + line]
                    if limit == stage:
                        start, offset, place = row_starts[point], row_offsets[point], _BATCH
                    else:
                        start, offset, place = cursors[line], zero, line
                    stop = row_starts[point + 1]
                    cursors[line] = row_against_panel(
                        metric,
                        row_features,
                        row_values,
                        start,
                        stop,
                        limit,
                        slots,
                        panel,
                        offset,
                        flat,
                        place,
                        flat,
                        line,
                    )

            # 3. Turn the sums into kernel values.
            if metric is not None:
                own_rows, own_columns = rows[top : top + height], columns[begin : begin + width]
                finish_distances(
                    metric, batch, left[:3], own_rows, right[:3], own_columns, lane_offsets
                )
            call_formula(address, flat[: height * n_lanes], gamma, coef0, degree)

            # 4. Store them, or add them to the weighted sums.
            if len(entries):
                for line in range(height):
                    for lane in range(np.uint64(width)):
                        entries[top + line, np.uint64(first + begin) + lane] = batch[line, lane]
            else:
                part = weights[0][top : top + height + 1]
                add_weighted(
                    batch,
                    lines,
                    np.int64(0),
                    width,
                    part,
                    weights[1],
                    weights[2],
                    sums,
                    first + begin,
                )

        for slot in range(1, used):
            slots[owners[slot]] = 0
