"""Where kernel values come from: the interface, and the sources that need no formula."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._runtime.arrays import Data, Floats, Indices, count_rows, read_only, spans, take_rows
from .._runtime.compile import compiled
from .._runtime.threads import checkpoint, parallel_map
from ..exceptions import NotEnoughMemoryError
from . import costs
from .features import Features
from .panels import KeptPanels
from .rounding import ASSUMED_ERROR, LARGEST_IN_FLOAT32
from .weights import RowWeights

# A user's function gives a diagonal only as part of a square, so the squares are kept small.
_DIAGONAL_BLOCK = 32


class Source(ABC):
    """Kernel values between a left set of points, the rows, and a right set, the columns.

    Callers hand over at most ``height`` rows, and cut columns only at multiples of
    ``width``. Tiles are then the same for any number of threads, and so is the rounding.
    """

    shape: tuple[int, int]
    dtype: Any = np.float64
    #: Rough nanoseconds for an entry, from ``costs``.
    cost: float
    #: The part of the cache that the source itself takes.
    n_bytes = 0
    #: The largest |K[i, j] − K[j, i]| of the user's kernel, if it had to be symmetrised.
    asymmetry = 0.0
    #: Whether an entry may be taken from its mirror image, with no larger limit on its rounding.
    may_mirror = False
    # A float64 tile of this size takes 2 MB, and stays in the processor's cache.
    height = 1024
    width = 256

    @abstractmethod
    def tile(self, rows: Indices, columns: Indices) -> Floats:
        """K[rows, columns], for at most ``tile_width`` columns."""

    def tile_width(self, n_rows: int) -> int:
        """A multiple of ``width``. It may be larger only if no value depends on its tile."""
        return self.width

    @abstractmethod
    def diagonal(self) -> Floats:
        """k(z, z) for each point on the right, in float64."""

    def fill(self, rows: Indices, columns: Indices, out: Floats, first: int) -> None:
        """Write K[rows, columns] to the columns of ``out`` from ``first`` on."""
        for span in spans(len(columns), self.tile_width(len(rows))):
            checkpoint()
            out[:, first + span.start : first + span.stop] = self.tile(rows, columns[span])

    def accumulate(
        self, rows: Indices, weights: RowWeights, columns: Indices, out: Floats, first: int
    ) -> None:
        """Add weightsᵀ K[rows, columns] to the columns of ``out`` from ``first`` on."""
        for span in spans(len(columns), self.tile_width(len(rows))):
            checkpoint()
            weights.add_to(out, first + span.start, self.tile(rows, columns[span]))

    def features(self, index: Indices, axis: int) -> Features | None:
        """The features of these rows (axis 0) or columns (axis 1), if the kernel is linear."""
        return None

    def kept_panels(self, index: Indices, constant: float) -> KeptPanels | None:
        """See ``Gram.kept_panels``."""
        return None

    def in_float32(self) -> "Source | None":
        """A faster twin whose errors ``rounding`` bounds, if there is one."""
        return None

    @cached_property
    def rounding(self) -> tuple[Floats, Floats]:
        """See ``Gram.rounding``."""
        return np.zeros(self.shape[0]), np.zeros(self.shape[1])

    @cached_property
    def relative_error(self) -> float:
        """See ``Gram.relative_error``. Of a user's values, this can only be assumed."""
        return ASSUMED_ERROR


class MatrixSource(Source):
    """Values that are all in memory."""

    cost = costs.MATRIX_ENTRY

    def __init__(self, matrix: Floats) -> None:
        self.matrix, self.dtype = matrix, matrix.dtype
        self.shape = (matrix.shape[0], matrix.shape[1])

    def tile(self, rows: Indices, columns: Indices) -> Floats:
        out = np.empty((len(rows), len(columns)), self.dtype)
        self.fill(rows, columns, out, 0)
        return out

    def fill(self, rows: Indices, columns: Indices, out: Floats, first: int) -> None:
        gather(read_only(self.matrix), rows, columns, out, np.arange(len(rows)), first)

    def diagonal(self) -> Floats:
        return self.matrix.diagonal().copy()


class CallableSource(Source):
    """Values from the user's function, which gets samples in the container that they came in."""

    cost = costs.CALLABLE_ENTRY
    height = width = 512

    def __init__(self, function: Callable[[Any, Any], Any], left: Data, right: Data) -> None:
        self.function, self.left, self.right = function, left, right
        self.shape = (count_rows(left), count_rows(right))

    def tile(self, rows: Indices, columns: Indices) -> Floats:
        new, known = take_rows(self.right, columns), take_rows(self.left, rows)
        return np.ascontiguousarray(call_kernel(self.function, new, known).T)

    def diagonal(self) -> Floats:
        def part(span: slice) -> Floats:
            points = take_rows(self.right, span)
            return call_kernel(self.function, points, points).diagonal().copy()

        return np.concatenate(parallel_map(part, spans(self.shape[1], _DIAGONAL_BLOCK)))


class NormalizedSource(Source):
    """k(x, z) / √(k(x, x) k(z, z)), given the factors from ``unit_scales``."""

    def __init__(self, inner: Source, row_scales: Floats, column_scales: Floats) -> None:
        self.inner, self.row_scales, self.column_scales = inner, row_scales, column_scales
        self.n_bytes, self.asymmetry = inner.n_bytes, inner.asymmetry
        self.shape, self.dtype, self.cost = inner.shape, inner.dtype, inner.cost + costs.NORMALIZING
        self.height, self.width = min(inner.height, Source.height), max(inner.width, Source.width)

    def tile(self, rows: Indices, columns: Indices) -> Floats:
        tile = np.empty((len(rows), len(columns)), self.dtype)
        self.inner.fill(rows, columns, tile, 0)
        tile *= self.row_scales[rows, None].astype(self.dtype)
        tile *= self.column_scales[columns].astype(self.dtype)
        return tile

    def accumulate(
        self, rows: Indices, weights: RowWeights, columns: Indices, out: Floats, first: int
    ) -> None:
        sums = np.zeros((len(out), len(columns)))
        self.inner.accumulate(rows, weights.scaled(self.row_scales[rows]), columns, sums, 0)
        out[:, first : first + len(columns)] += sums * self.column_scales[columns]

    def diagonal(self) -> Floats:
        return (self.column_scales > 0).astype(np.float64)

    def features(self, index: Indices, axis: int) -> Features | None:
        features, scales = self.inner.features(index, axis), (self.row_scales, self.column_scales)
        return None if features is None else replace(features, scales=scales[axis][index])

    def in_float32(self) -> Source | None:
        inner = self.inner.in_float32()
        if inner is None or self.row_scales.max() > LARGEST_IN_FLOAT32:
            return None
        return NormalizedSource(inner, self.row_scales, self.column_scales)

    @cached_property
    def rounding(self) -> tuple[Floats, Floats]:
        # Doubling covers the scaling's own four roundings: the inner bound has at least eight.
        by_row, by_column = self.inner.rounding
        return by_row * self.row_scales, 2 * by_column * self.column_scales

    @cached_property
    def relative_error(self) -> float:
        # The entry has the inner error, the two scales have half of it each, and then they round.
        return 3 * self.inner.relative_error


def unit_scales(diagonal: Floats) -> Floats:
    """1/√k(x, x). A point at the origin of feature space has no direction, and stays there."""
    if (diagonal < 0).any():
        raise ValueError(
            "normalize_kernel=True needs k(x, x) >= 0, and this kernel is negative for some "
            "samples. Use a positive semi-definite kernel, or normalize_kernel=False."
        )
    return np.divide(1.0, np.sqrt(diagonal), out=np.zeros(len(diagonal)), where=diagonal > 0)


def call_kernel(function: Callable[[Any, Any], Any], left: Data, right: Data) -> Floats:
    """The user's function, with its result checked and in float64."""
    expected = (count_rows(left), count_rows(right))
    try:
        values = function(left, right)
        values = values.toarray() if sp.issparse(values) else values
        values = np.asarray(values, np.float64, order="C")
    except MemoryError as error:  # Only the function knows how much it needs on the way.
        raise NotEnoughMemoryError(
            f"The kernel function ran out of memory on {expected[0]} samples against "
            f"{expected[1]}. Fit with a lower cache_size, such as 1, to call it on small blocks."
        ) from error
    if values.shape != expected:
        raise ValueError(
            f"The kernel function returned shape {values.shape} for {expected[0]} samples "
            f"against {expected[1]}. kernel(A, B) must return a matrix of shape (len(A), len(B))."
        )
    if not np.isfinite([values.min(initial=0), values.max(initial=0)]).all():  # without a copy
        raise ValueError(
            "The kernel function returned NaN or infinity. Guard it against division by zero "
            "and overflow, so that it has a finite value for every pair of samples."
        )
    return values


@compiled
def gather(
    matrix: Floats, rows: Indices, columns: Indices, out: Floats, lines: Indices, first: int
) -> None:
    """out[lines, first:] = matrix[rows][:, columns]."""
    for i in range(len(rows)):
        row, line = rows[i], lines[i]
        for j in range(np.uint64(len(columns))):
            out[line, np.uint64(first) + j] = matrix[row, np.uint64(columns[j])]
