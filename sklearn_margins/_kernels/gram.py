"""The one view of a kernel matrix that solvers have."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .._runtime.arrays import Floats, Indices, spans
from .._runtime.threads import checkpoint, count_tasks, parallel_map
from .costs import (
    DEARER_THAN_MIRRORING,
    SAMPLES_PER_WEIGHT_VECTOR,
    WEIGHTED_ADDITION,
    WORTH_MIRRORING,
)
from .features import Features
from .panels import KeptPanels
from .source import Source
from .weights import RowWeights

# A symmetric block is cut into at most so many strips, of a whole number of panels.
_MOST_STRIPS, _STRIP_STEP = 6, 32


@dataclass(frozen=True)
class Gram:
    """K + constant + diag(noise), over the points ``index`` of a source.

    Rows and columns are given as int64 arrays, and None means all. Blocks and products
    are cut into tiles, run on the current thread pool, and obey Ctrl-C. The source is private,
    so that a solver works with every kernel and every kind of data.
    """

    _source: Source
    index: Indices | None = None
    constant: float = 0.0
    noise: Floats | None = None
    #: Whether ``index`` may name a point more than once, so that ``combine`` should look for that.
    has_repeats: bool = False

    def __len__(self) -> int:
        return self._source.shape[0] if self.index is None else len(self.index)

    @property
    def n_columns(self) -> int:
        """The same as the length, but for the Gram between a basis and new points."""
        return self._source.shape[1] if self.index is None else len(self.index)

    @property
    def n_bytes(self) -> int:
        """The part of the cache that the source has already taken."""
        return self._source.n_bytes

    @property
    def cost(self) -> float:
        """Rough nanoseconds to compute one entry."""
        return self._source.cost

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(self._source.dtype)

    @property
    def is_worth_mirroring(self) -> bool:
        """Whether an entry may be taken from its mirror image, and costs more than that."""
        return self._source.may_mirror and self.cost >= DEARER_THAN_MIRRORING

    @property
    def asymmetry(self) -> float:
        """The largest |K[i, j] − K[j, i]| of a user's kernel that was symmetrised, and else 0."""
        return self._source.asymmetry

    def restrict(self, points: Indices) -> "Gram":
        """The Gram of these points, in this order. No data are copied."""
        noise = None if self.noise is None else self.noise[points]
        return Gram(self._source, self._locate(points, 0), self.constant, noise, self.has_repeats)

    def repeated(self, n_copies: int) -> "Gram":
        """All the points, and then all of them again, for a dual with several variables of each."""
        assert self.noise is None
        return replace(self, index=np.tile(self._locate(None, 0), n_copies), has_repeats=True)

    def with_constant(self, constant: float) -> "Gram":
        """With one more coordinate, the same for all points, that acts as an intercept."""
        return replace(self, constant=float(constant))

    def with_noise(self, noise: float | Floats) -> "Gram":
        """With this added to the diagonal, in place of any earlier noise."""
        return replace(self, noise=noise + np.zeros(len(self)) if np.any(noise) else None)

    def in_float32(self) -> "Gram | None":
        """A float32 twin, if the kernel has one. It holds a copy of the data: make it once."""
        source = self._source.in_float32()
        return None if source is None else replace(self, _source=source)

    def rounding(self) -> tuple[Floats, Floats]:
        """Vectors r and c such that entry (i, j) is within rᵢ·cⱼ of its float64 value."""
        by_row, by_column = self._source.rounding
        return by_row[self._locate(None, 0)], by_column[self._locate(None, 1)]

    def relative_error(self) -> float:
        """A share s such that a float64 entry is within s·√(k(x, x) k(z, z)) of its exact value."""
        return self._source.relative_error

    def diagonal(self) -> Floats:
        """k(z, z) for each column."""
        values = self._source.diagonal()[self._locate(None, 1)] + self.constant
        return values if self.noise is None else values + self.noise

    def block(
        self, rows: Indices | None = None, columns: Indices | None = None, out: Floats | None = None
    ) -> Floats:
        """K[rows, columns] as a new C-ordered array, or in ``out``."""
        source, left, right = self._source, self._locate(rows, 0), self._locate(columns, 1)
        block = np.empty((len(left), len(right)), source.dtype) if out is None else out

        def fill(part: slice, points: Indices, span: slice) -> None:
            source.fill(points, right[span], block[part], span.start)
            if self.constant:
                block[part, span] += self.constant

        self._in_tiles(fill, left, len(right), source.cost)
        if self.noise is not None:
            lines, places, noise = self._noise_entries(self.noise, rows, columns)
            block[lines, places] += noise
        return block

    def symmetric_block(self, points: Indices) -> Floats:
        """K[points, points]. If its values are dear, only those on one side are computed."""
        n = len(points)
        n_strips = min(int(n**2 * self.cost // WORTH_MIRRORING), _MOST_STRIPS)
        if n_strips < 2 or not self.is_worth_mirroring:
            return self.block(points, points)
        block = np.empty((n, n), self.dtype)
        for strip in spans(n, _STRIP_STEP * -(-n // (n_strips * _STRIP_STEP))):
            block[strip.start :, strip] = below = self.block(points[strip.start :], points[strip])
            block[strip, strip.stop :] = below[below.shape[1] :].T
        return block

    def combine(
        self, rows: Indices | None, weights: Floats | RowWeights, columns: Indices | None = None
    ) -> Floats:
        """weightsᵀ K[rows, columns] in float64, without storing the block.

        A vector of weights gives a vector; a rows × outputs matrix, whose zeros cost
        nothing, gives outputs × columns.
        """
        source, left, right = self._source, self._locate(rows, 0), self._locate(columns, 1)
        if self.has_repeats and isinstance(weights, np.ndarray) and weights.ndim == 1:
            return self._combine_distinct(left, weights, right)
        table = weights if isinstance(weights, RowWeights) else RowWeights.of(weights)
        sums = np.zeros((table.n_outputs, len(right)))

        def accumulate(part: slice, points: Indices, span: slice) -> None:
            source.accumulate(points, table.part(part), right[span], sums, span.start)

        per_row = len(table.values) / max(len(left), 1)
        known, new = source.features(left, 0), source.features(right, 1)
        if known and new and SAMPLES_PER_WEIGHT_VECTOR * table.n_outputs <= len(left):
            for output, vector in enumerate(table.dense().T):
                sums[output] = new.project(known.weighted_sum(vector))
        else:
            self._in_tiles(accumulate, left, len(right), source.cost + WEIGHTED_ADDITION * per_row)
        if self.constant:
            totals = np.bincount(table.outputs, table.values, table.n_outputs)
            sums += self.constant * totals[:, None]
        if self.noise is not None:
            lines, places, noise = self._noise_entries(self.noise, rows, columns)
            np.add.at(sums.T, places, table.dense()[lines] * noise[:, None])
        return sums if isinstance(weights, RowWeights) or weights.ndim == 2 else sums[0]

    def features(self) -> Features | None:
        """G with K = GGᵀ, if the kernel is linear and has no constant or noise."""
        plain = not self.constant and self.noise is None
        return self._source.features(self._locate(None, 0), 0) if plain else None

    def kept_panels(self) -> KeptPanels | None:
        """What compiled code needs to make single rows, without the noise, if that is cheap."""
        return self._source.kept_panels(self._locate(None, 0), self.constant)

    def _locate(self, points: Indices | None, axis: int) -> Indices:
        """Where these points are among the source's rows (axis 0) or columns (axis 1)."""
        if points is None:
            return np.arange(self._source.shape[axis]) if self.index is None else self.index
        return np.array(points, np.int64) if self.index is None else self.index[points]

    def _combine_distinct(self, left: Indices, weights: Floats, right: Indices) -> Floats:
        """The same sums over the source's points, with no kernel value computed twice."""
        whole = Gram(self._source, None, self.constant)
        merged = np.bincount(left, weights, len(whole)).astype(np.float64, copy=False)
        is_wanted = np.zeros(len(whole), bool)
        is_wanted[right] = True
        rows, columns, sums = (
            np.flatnonzero(merged),
            np.flatnonzero(is_wanted),
            np.empty(len(whole)),
        )
        sums[columns] = whole.combine(rows, merged[rows], columns)
        return sums[right]

    def _in_tiles(
        self, visit: Callable[[slice, Indices, slice], None], left: Indices, n: int, cost: float
    ) -> None:
        """Each task takes some of the n columns and goes down all the rows, in order."""
        if not len(left) or not n:
            return
        source = self._source
        strips = [(part, left[part]) for part in spans(len(left), source.height)]
        n_tasks = count_tasks(len(left) * n * cost)

        def task(span: slice) -> None:
            for part, points in strips:
                checkpoint()
                visit(part, points, span)

        parallel_map(task, spans(n, source.width * -(-n // (n_tasks * source.width))))

    def _noise_entries(
        self, noise: Floats, rows: Indices | None, columns: Indices | None
    ) -> tuple[Indices, Indices, Floats]:
        """Where a block meets the diagonal, and the noise there. Points may repeat."""
        rows = np.arange(len(self)) if rows is None else np.asarray(rows)
        columns = np.arange(len(self)) if columns is None else np.asarray(columns)
        order = np.argsort(columns, kind="stable")
        low, high = (np.searchsorted(columns[order], rows, side) for side in ("left", "right"))  # type: ignore[call-overload]
        lines = np.repeat(np.arange(len(rows)), high - low)
        offsets = np.arange(len(lines)) - np.searchsorted(lines, lines)
        return lines, order[low[lines] + offsets], noise[rows[lines]]
