"""Sources for the kernels that have a formula. They differ in how they get its arguments."""

import math
from abc import abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from .._runtime.arrays import Floats, Indices, spans
from .._runtime.compile import compiled
from .._runtime.threads import checkpoint, parallel_map
from . import costs, rounding
from .dense import dense_products
from .features import Features
from .formula_calls import address_of
from .formulas import Formula, identity
from .metrics import Entries, Metric, distances_to_one
from .panels import KeptPanels, keep_panels, make_scratch, sweep_panels
from .points import REMOTE, CompressedPoints
from .samples import Samples
from .source import MatrixSource, Source
from .weights import RowWeights

# An RBF value below exp(−20) is too small for the error in its exponent to matter.
_NEGLIGIBLE_EXPONENT = -20
# A few times float64's rounding error, for each product in an expanded distance.
_ERROR_PER_PRODUCT = 1e-15
# A tile's rows hold about this many numbers. A dense tile then takes some milliseconds. A panel of
# compressed points is transposed once for all the rows, so more rows repay that better.
_DENSE_ROW_NUMBERS, _PANEL_ROW_NUMBERS = 2**20, 2**22
_LEAST_HEIGHT, _MOST_PANEL_HEIGHT = 16, 4096
# The points in one float32 panel, which are those of two float64 panels.
_PANEL_WIDTH = 64

_NO_WEIGHTS = (np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))
_NO_SUMS = np.zeros((0, 0))


def formula_source(left: Samples, right: Samples) -> "FormulaSource":
    """The source that suits the kernel's argument and the layout of the points."""
    if left is right and left.points.stored_arguments is not None:
        return StoredSource(left, right)
    if left.metric is not None:
        return MetricSource(left, right)
    is_compressed = isinstance(left.points, CompressedPoints)
    return PanelSource(left, right) if is_compressed else DenseSource(left, right)


class FormulaSource(Source):
    """A subclass computes the arguments, and this class turns them into kernel values."""

    may_mirror = True

    def __init__(self, left: Samples, right: Samples) -> None:
        self.left, self.right, self.kernel = left, right, left.kernel
        self.shape, self.dtype = (len(left.points), len(right.points)), left.dtype
        nearer = min(left.largest_squared_norm, right.largest_squared_norm)
        self.has_remote_pairs = left.expands_distances and left.are_remote(nearer)

    @abstractmethod
    def arguments(self, rows: Indices, columns: Indices) -> Floats:
        """The products or distances between these points, as a new array."""

    def all_arguments(self) -> Floats:
        """The whole matrix of arguments, between the left points and themselves."""
        n = self.shape[0]
        matrix = np.empty((n, n), self.dtype)

        def fill(strip: slice) -> None:
            rows = np.arange(strip.start, strip.stop)
            for span in spans(strip.stop if self.may_mirror else n, Source.width):
                checkpoint()
                matrix[strip, span] = tile = self.arguments(rows, np.arange(span.start, span.stop))
                if self.may_mirror:
                    matrix[span, strip] = tile.T

        # The last strips are the longest, so they start first.
        parallel_map(fill, spans(n, min(self.height, Source.height))[::-1])
        return matrix

    def tile(self, rows: Indices, columns: Indices) -> Floats:
        tile = self.arguments(rows, columns)
        if self.has_remote_pairs:
            self._redo_remote_pairs(tile, rows, columns)
        self.kernel.apply_formula(tile.reshape(-1))
        return tile

    def diagonal(self) -> Floats:
        return self.right.diagonal

    def features(self, index: Indices, axis: int) -> Features | None:
        side = (self.left, self.right)[axis]
        return Features(side.points, side.mean_length, index) if self.kernel.is_linear else None

    def in_float32(self) -> "FormulaSource | None":
        if not all(map(rounding.allows_float32, {self.left, self.right})):
            return None
        return formula_source(self.left.in_float32, self.right.in_float32)

    @cached_property
    def rounding(self) -> tuple[Floats, Floats]:
        if self.dtype != np.float32:
            return super().rounding
        by_row, by_column = rounding.float32_errors(self.left)
        if self.right is not self.left:
            by_column = rounding.float32_errors(self.right)[1]
        return by_row, by_column

    @cached_property
    def relative_error(self) -> float:
        if not self.has_remote_pairs:
            return rounding.in_float64(self.left)
        # A value is of a sample that is not remote, or negligible, or redone from centred samples.
        radius = math.sqrt(self.kernel.gamma * self.left.largest_squared_norm)
        size = (self.left.longest_row + 16) * REMOTE + radius
        return _ERROR_PER_PRODUCT * size + math.exp(_NEGLIGIBLE_EXPONENT)

    def _redo_remote_pairs(self, tile: Floats, rows: Indices, columns: Indices) -> None:
        """Redo, from differences, the expanded distances of close pairs far from the origin."""
        left, right, longest = self.left.points, self.right.points, self.left.longest_row
        remote = np.flatnonzero(self.left.are_remote(left.squared_norms[rows]))
        errors = _ERROR_PER_PRODUCT * (longest + 4) * left.squared_norms[rows[remote], None]
        lines, places = np.nonzero(tile[remote] + errors > _NEGLIGIBLE_EXPONENT / self.kernel.gamma)
        lines = remote[lines]
        for span in spans(len(lines), costs.NUMBERS_PER_COPY // (longest + 1)):
            checkpoint()
            gaps = left.matrix(rows[lines[span]]) - right.matrix(columns[places[span]])
            tile[lines[span], places[span]] = -0.5 * (gaps * gaps).sum(axis=1)


class StoredSource(FormulaSource):
    """The arguments were computed once, for all the values of gamma in a search."""

    cost = costs.STORED_ENTRY

    def arguments(self, rows: Indices, columns: Indices) -> Floats:
        assert self.left.points.stored_arguments is not None
        return MatrixSource(self.left.points.stored_arguments).tile(rows, columns)


class DenseSource(FormulaSource):
    """Products of many dense features."""

    def __init__(self, left: Samples, right: Samples) -> None:
        super().__init__(left, right)
        n_features = left.points.n_features
        self.cost = costs.dense_entry(self.kernel.family.cost, n_features, self.dtype.itemsize)
        self.height = min(max(_DENSE_ROW_NUMBERS // n_features, _LEAST_HEIGHT), Source.height)
        self.width = min(self.height, Source.width)

    def tile_width(self, n_rows: int) -> int:
        return self.width * (self.height // n_rows)  # Few rows must repay their transposing.

    def arguments(self, rows: Indices, columns: Indices) -> Floats:
        tile = dense_products(self.left.points.values, rows, self.right.points.values, columns)
        if self.left.expands_distances:
            _add_offsets(tile, self.left.offsets[rows], self.right.offsets[columns])
        return tile


class PanelSource(FormulaSource):
    """Products of few features, or of few that are not zero.

    One compiled sweep multiplies, applies the formula and sums, so that no tile is stored.
    """

    metric: Metric | None = None

    def __init__(self, left: Samples, right: Samples) -> None:
        super().__init__(left, right)
        family = self.kernel.family
        n_terms = left.mean_length * family.argument.cost
        self.cost = costs.panel_entry(family.cost, n_terms, self.dtype.itemsize)
        height = int(_PANEL_ROW_NUMBERS // (n_terms + 1))
        self.height = min(max(height, _LEAST_HEIGHT), _MOST_PANEL_HEIGHT)
        self.width = Source.width if self.has_remote_pairs else _PANEL_WIDTH
        self._column_offsets = right.offsets
        self._no_entries = np.zeros((0, 0), self.dtype)

    def arguments(self, rows: Indices, columns: Indices) -> Floats:
        tile = np.empty((len(rows), len(columns)), self.dtype)
        if len(columns) == 1:  # A panel of one point would waste its other lanes.
            tile[:, 0] = self._one_column(rows, columns)
        else:
            self._sweep(rows, columns, identity, _NO_WEIGHTS, _NO_SUMS, tile, 0)
        return tile

    def fill(self, rows: Indices, columns: Indices, out: Floats, first: int) -> None:
        if self.has_remote_pairs:
            super().fill(rows, columns, out, first)
        else:
            formula = self.kernel.family.formula
            self._sweep(rows, columns, formula, _NO_WEIGHTS, _NO_SUMS, out, first)

    def accumulate(
        self, rows: Indices, weights: RowWeights, columns: Indices, out: Floats, first: int
    ) -> None:
        if self.has_remote_pairs or self.shape[1] == 1:
            super().accumulate(rows, weights, columns, out, first)
        else:
            formula = self.kernel.family.formula
            self._sweep(rows, columns, formula, weights[:3], out, self._no_entries, first)

    def kept_panels(self, index: Indices, constant: float) -> KeptPanels | None:
        points = self.left.points
        is_plain = self.metric is None and not self.has_remote_pairs and self.dtype == np.float64
        is_small = len(index) * points.n_features <= costs.MOST_KEPT_IN_PANELS
        if not (is_plain and is_small and points.n_features <= costs.WIDEST_KEPT_PANEL):
            return None
        formula = self._formula_call(self.kernel.family.formula)
        compressed = (*_entries(self.left), self.left.offsets)
        sparse: Any = points.matrix(index)
        return keep_panels(compressed, index, sparse.toarray(), formula, constant)

    def _formula_call(self, formula: Formula) -> tuple[Any, ...]:
        return address_of(formula, self.dtype), *self.kernel.parameters(self.dtype)

    def _one_column(self, rows: Indices, columns: Indices) -> Floats:
        point = self.right.points.weighted_sum(columns, np.ones(1))
        offsets = self.left.offsets[rows] + self.right.offsets[columns]
        return self.left.points.project(rows, point) + offsets

    def _sweep(
        self,
        rows: Indices,
        columns: Indices,
        formula: Formula,
        weights: Any,
        sums: Floats,
        entries: Floats,
        first: int,
    ) -> None:
        n_features = self.left.points.n_features
        sweep_panels(
            self.metric,
            (*_entries(self.left), self.left.offsets),
            rows,
            (*_entries(self.right), self._column_offsets),
            columns,
            np.zeros(n_features, np.uint32),
            make_scratch(n_features, self.right.longest_row, self.dtype),
            self._formula_call(formula),
            weights,
            sums,
            entries,
            first,
        )


class MetricSource(PanelSource):
    """Distances that are summed from differences, in the same sweep as products are."""

    may_mirror = False
    metric: Metric

    def __init__(self, left: Samples, right: Samples) -> None:
        super().__init__(left, right)
        assert left.metric is not None
        self.metric = left.metric
        if self.metric.skips_zeros:
            # The sum starts as though x were zero, and each value of x corrects one term.
            self._column_offsets = right.sums_from_origin.astype(self.dtype)

    def _one_column(self, rows: Indices, columns: Indices) -> Floats:
        distances, left, right = np.empty(len(rows)), _entries(self.left), _entries(self.right)
        distances_to_one(self.metric, left, rows, right, columns[0], distances)
        return distances


def _entries(side: Any) -> Entries:
    return side.points.starts, side.points.features, side.points.values


@compiled
def _add_offsets(tile: Floats, row_offsets: Floats, column_offsets: Floats) -> None:
    for row in range(tile.shape[0]):
        offset = row_offsets[row]
        for column in range(tile.shape[1]):
            tile[row, column] += offset + column_offsets[column]
