"""Products between points that have many dense features.

A solver asks for a hundred rows against thousands of scattered columns. BLAS would need those
gathered, and would then pack them, which together takes longer than the arithmetic. Here only the
smaller side is transposed into panels, and the other is read where it lies. An entry's value does
not depend on the tile that it falls in, nor on which side is the smaller.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from .._runtime.arrays import Floats, Indices, aligned, read_only
from .._runtime.compile import allocation_free, intrinsic
from .._runtime.numba_internals import (
    array_data,
    array_length,
    counted_loop,
    has_avx512,
    local_variable,
)
from .simd import Reals, spread

# A group of points against a panel makes sums that fill most of the processor's registers.
_GROUP, _PANEL_BYTES = 12 if has_avx512() else 6, 64
# So many features are summed apart, as a *stage*, and only then added to the others. In the worst
# case the error of a sum grows with its length, so fewer float32 values need a check in float64.
_STAGE = 72
# The panels that are held at once have so many features, and such a length, that they stay in L2.
_HELD_FEATURES, _HELD_BYTES = 12 * _STAGE, 512


def sum_depth(n_features: int) -> int:
    """The most roundings that a term of a product can meet."""
    return min(n_features, _STAGE) + (n_features - 1) // _STAGE


def dense_products(left: Floats, rows: Indices, right: Floats, columns: Indices) -> Floats:
    """left[rows] @ right[columns].T."""
    tile = np.zeros((len(rows), len(columns)), left.dtype)
    sides = [(read_only(left), rows, len(columns)), (read_only(right), columns, 1)]
    few, many = sides if len(rows) < len(columns) else sides[::-1]
    panels = aligned(min(left.shape[1], _HELD_FEATURES) * _HELD_BYTES // 8).view(left.dtype)
    sums = aligned(_GROUP * _PANEL_BYTES // 8).view(left.dtype)
    _add_products(*few, *many, panels, sums, tile.reshape(-1))
    return tile


@allocation_free
def _add_products(
    few: Floats,
    few_points: Indices,
    few_step: int,
    many: Floats,
    many_points: Indices,
    many_step: int,
    panels: Floats,
    sums: Floats,
    out: Floats,
) -> None:
    """The i-th of the few times the j-th of the many goes to out[i·few_step + j·many_step]."""
    n_lanes, n_held = _PANEL_BYTES // few.itemsize, _HELD_BYTES // few.itemsize
    for low in range(0, few.shape[1], _HELD_FEATURES):
        width = min(_HELD_FEATURES, few.shape[1] - low)
        for first in range(0, len(few_points), n_held):
            count = min(n_held, len(few_points) - first)
            for i in range(count + -count % n_lanes):  # Spare lanes repeat the last point.
                point = few[few_points[first + min(i, count - 1)]][low:]
                panel = panels[i // n_lanes * width * n_lanes + i % n_lanes :]
                for feature in range(np.uint64(width)):
                    panel[feature * np.uint64(n_lanes)] = point[feature]

            for top in range(0, len(many_points), _GROUP):
                group = many_points[top : top + _GROUP]
                for begin in range(0, count, n_lanes):
                    for place in range(len(sums)):
                        sums[place] = 0
                    for start in range(0, width, _STAGE):
                        panel = panels[begin * width + start * n_lanes :]
                        length = min(_STAGE, width - start)
                        _add_stage(many, group, low + start, length, panel, sums)
                    for j in range(len(group)):
                        own = out[(first + begin) * few_step + (top + j) * many_step :]
                        for i in range(np.uint64(min(n_lanes, count - begin))):
                            own[i * np.uint64(few_step)] += sums[np.uint64(j * n_lanes) + i]


@intrinsic
def _add_stage(
    typing_context: Any, matrix: Any, group: Any, start: Any, count: Any, panel: Any, sums: Any
) -> Any:
    """sums[j] += matrix[group[j], start : start + count] @ panel[:count], in rows of one panel.

    A group that is too short repeats its last point.
    """
    n_lanes = _PANEL_BYTES * 8 // panel.dtype.bitwidth

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def lanes(array: Any, row: Any) -> Any:
            return builder.gep(builder.bitcast(array, vector.as_pointer()), [row])

        def load(pointer: Any) -> Reals:
            return Reals(builder, builder.load(pointer, align=4))

        matrix, group, panel, sums = (
            array_data(context, builder, signature.args[i], arguments[i]) for i in (0, 1, 4, 5)
        )
        wide = ir.IntType(64)
        vector = ir.VectorType(context.get_value_type(signature.args[4].dtype), n_lanes)
        n_features = array_length(context, builder, signature.args[0], arguments[0], 1)
        n_points = array_length(context, builder, signature.args[1], arguments[1], 0)
        points, totals = [], [local_variable(builder, vector(None)) for _ in range(_GROUP)]
        for j in map(wide, range(_GROUP)):
            last = builder.sub(n_points, wide(1))
            place = builder.select(builder.icmp_signed("<", j, last), j, last)
            offset = builder.mul(builder.load(builder.gep(group, [place])), n_features)
            points.append(builder.gep(matrix, [builder.add(offset, arguments[2])]))
        with counted_loop(builder, arguments[3]) as feature:
            z = load(lanes(panel, feature))
            for point, total in zip(points, totals, strict=True):
                x = spread(builder, builder.load(builder.gep(point, [feature])), n_lanes)
                builder.store((load(total) + Reals(builder, x) * z).value, total)
        for j, total in enumerate(totals):
            own = lanes(sums, wide(j))
            builder.store((load(own) + load(total)).value, own, align=4)
        return context.get_dummy_value()

    return types.none(matrix, group, types.int64, types.int64, panel, sums), generate
