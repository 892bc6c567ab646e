"""Points are samples that have been centred and laid out for the fastest way to compare them."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from .._runtime.arrays import Data, Floats, Indices, read_only, spans
from .._runtime.compile import compiled
from .._runtime.memory import require_memory
from .._runtime.threads import parallel_map
from .columns import UsedColumns
from .costs import FEW_FEATURES, MOSTLY_ZERO, NUMBERS_PER_TASK
from .dense import sum_depth
from .families import EXPANDED_DISTANCE, Kernel

# The layout is chosen from 32 samples and one in 64 of the rest, up to 512. Any origin near the
# bulk of the data will do, so the medians need not be exact.
_LEAST_SURVEYED, _SURVEY_STEP, _MOST_SURVEYED = 32, 64, 512
#: Past this γ‖x‖², an expanded distance between close samples has lost five digits.
REMOTE = 3e4
# Up to this share of remote samples, it is faster to redo their few pairs one by one.
_MOST_REMOTE_SHARE = 0.02
# A matrix-vector product copies this many numbers at a time, which stay in the L2 cache.
_NUMBERS_PER_PROJECTION = 2**15


@dataclass
class _Points:
    values: Floats
    squared_norms: Floats
    #: A search keeps every pair's product or distance here, for all values of gamma to share.
    stored_arguments: Floats | None = field(default=None, kw_only=True)

    def __len__(self) -> int:
        return len(self.squared_norms)

    @cached_property
    def in_float32(self) -> Self:
        return replace(self, values=self.values.astype(np.float32))


@dataclass
class DensePoints(_Points):
    """``values`` is a C-ordered matrix with a row for each point."""

    @property
    def n_features(self) -> int:
        return int(self.values.shape[1])

    @property
    def row_lengths(self) -> Indices:
        return np.full(len(self.values), self.n_features)

    @property
    def sum_depths(self) -> Indices:
        """For each point, the most roundings that a term of one of its products can meet."""
        return np.full(len(self.values), sum_depth(self.n_features))

    @cached_property
    def column_sizes(self) -> Floats:
        return np.maximum(self.values.max(axis=0), -self.values.min(axis=0))

    def matrix(self, rows: Indices) -> Floats:
        return self.values[rows]

    def weighted_sum(self, rows: Indices, weights: Floats) -> Floats:
        total = np.zeros(self.n_features)
        for span in spans(len(rows), NUMBERS_PER_TASK // self.n_features):
            total += weights[span] @ self.values[rows[span]]
        return total

    def project(self, rows: Indices, direction: Floats) -> Floats:
        out = np.empty(len(rows))
        for span in spans(len(rows), _NUMBERS_PER_PROJECTION // self.n_features):
            out[span] = self.values[rows[span]] @ direction
        return out


@dataclass
class CompressedPoints(_Points):
    """The three arrays of the CSR format, as panels take them. Each row's features rise."""

    starts: Indices
    features: Indices
    n_features: int
    skips_zeros: bool

    @property
    def row_lengths(self) -> Indices:
        return self.starts[1:] - self.starts[:-1]

    @property
    def sum_depths(self) -> Indices:
        return self.row_lengths

    @cached_property
    def column_sizes(self) -> Floats:
        sizes = np.zeros(self.n_features)
        np.maximum.at(sizes, self.features, np.abs(self.values))
        return sizes

    def matrix(self, rows: Indices) -> Any:
        lengths = self.starts[rows + 1] - self.starts[rows]
        starts = np.concatenate([[0], np.cumsum(lengths)])
        stored = np.arange(starts[-1]) + np.repeat(self.starts[rows] - starts[:-1], lengths)
        parts = self.values[stored], self.features[stored].astype(np.int64), starts
        return sp.csr_array(parts, shape=(len(rows), self.n_features))

    def weighted_sum(self, rows: Indices, weights: Floats) -> Floats:
        total = np.zeros(self.n_features)
        _add_rows(self.starts, self.features, self.values, rows, weights, total)
        return total

    def project(self, rows: Indices, direction: Floats) -> Floats:
        out = np.empty(len(rows))
        _project_rows(self.starts, self.features, self.values, rows, direction, out)
        return out


Points = DensePoints | CompressedPoints


@dataclass(frozen=True)
class Layout:
    """The columns, origin and storage that two sets of points must share to be compared."""

    columns: UsedColumns
    #: The point that is subtracted from every sample, over the columns that are kept.
    origin: Floats
    #: Whether zeros are left out.
    compressed: bool
    #: Whether points that keep their zeros are still wanted in the form that panels take.
    for_panels: bool = False
    #: How the columns that are not kept are merged into one. See ``UsedColumns.narrow``.
    add_lengths: np.ufunc = np.hypot

    @classmethod
    def for_kernel(cls, kernel: Kernel, X: Data) -> Self:
        argument = kernel.family.argument
        centre = argument.allows_centring and X.shape[0] > 0
        if argument.metric is None:
            layout = cls.choose(X, centre)
            if argument is EXPANDED_DISTANCE and _has_many_remote(kernel, X, layout.origin):
                # A code for a missing value, such as -9999, does this. Differences are exact.
                return cls.for_differences(X)
            return layout
        # A metric always uses panels. Skipping zeros costs it extra work for each value, so few
        # features are no reason to. Plain differences do not cancel, and need no centring.
        layout = cls.choose(X, centre, compress_few=False)
        return replace(
            layout,
            origin=layout.origin if layout.compressed else np.zeros(len(layout.origin)),
            for_panels=True,
            add_lengths=np.hypot if argument.metric().takes_root else np.add,
        )

    @classmethod
    def for_differences(cls, X: Floats) -> Self:
        """For the RBF kernel on dense samples, without expanding their distances."""
        return cls(UsedColumns.of(X), np.zeros(X.shape[1]), compressed=False, for_panels=True)

    @classmethod
    def choose(cls, X: Data, centre: bool, compress_few: bool = True) -> Self:
        """Choose the storage and, if ``centre``, put the origin at the features' medians.

        Centring keeps ‖x‖² + ‖z‖² − 2x·z from cancelling. The median, unlike the mean, leaves a
        sparse feature sparse, and turns a feature's usual value into a zero. ``compress_few`` is
        the choice for dense samples with few features.
        """
        n_samples, columns = X.shape[0], UsedColumns.of(X)
        n_surveyed = min(_LEAST_SURVEYED + n_samples // _SURVEY_STEP, _MOST_SURVEYED)
        some = columns.narrow(X[:: n_samples // n_surveyed + 1])
        n_features = some.shape[1]
        origin, middle = np.zeros(n_features), some.shape[0] // 2
        if sp.issparse(X):
            if centre:
                full = np.flatnonzero(np.bincount(some.indices) >= max(middle, 1))
                origin[full] = np.sort(some[:, full].toarray(), axis=0)[middle]
            return cls(columns, origin, compressed=True)
        if centre:
            origin = np.sort(some, axis=0)[middle].copy()
        if n_features <= FEW_FEATURES or not n_samples:  # A model may have no support vectors.
            return cls(columns, origin, compress_few)
        return cls(columns, origin, bool(np.mean(some != origin) < MOSTLY_ZERO))

    def arrange(self, X: Data) -> Points:
        X = self.columns.narrow(X, self.add_lengths)
        if self.compressed:
            return self._from_sparse(X) if sp.issparse(X) else self._compress(read_only(X))
        points = self._dense(X.toarray() if sp.issparse(X) else X)
        return _with_every_feature(points) if self.for_panels else points

    def _dense(self, X: Floats) -> DensePoints:
        def shift(span: slice) -> None:
            with np.errstate(all="ignore"):  # ``Samples`` refuses what overflows.
                if values is not X:
                    np.subtract(X[span], self.origin, out=values[span])
                norms[span] = np.einsum("ij,ij->i", values[span], values[span])

        values, norms = X, np.empty(len(X))
        if self.origin.any() or not X.flags.c_contiguous:
            _require_copy(X.nbytes)
            values = np.empty(X.shape)
        parallel_map(shift, spans(len(X), NUMBERS_PER_TASK // X.shape[1]))
        return DensePoints(values, norms)

    def _compress(self, X: Floats) -> CompressedPoints:
        chunks = spans(len(X), NUMBERS_PER_TASK // X.shape[1])
        starts, norms = np.zeros(len(X) + 1, np.int64), np.empty(len(X))
        parallel_map(lambda span: _count(X[span], self.origin, starts[1:][span]), chunks)
        starts = starts.cumsum()
        _require_copy(12 * starts[-1])
        features, values = np.empty(starts[-1], np.uint32), np.empty(starts[-1])
        parallel_map(
            lambda span: _pack(X[span], self.origin, starts[span], features, values, norms[span]),
            chunks,
        )
        return CompressedPoints(values, norms, starts, features, X.shape[1], skips_zeros=True)

    def _from_sparse(self, X: Any) -> CompressedPoints:
        n_rows, shifted = X.shape[0], np.flatnonzero(self.origin)
        _require_copy(24 * (X.nnz + n_rows * len(shifted)))
        if len(shifted):
            parts = np.tile(self.origin[shifted], n_rows), np.tile(shifted, n_rows)
            X = X - type(X)((*parts, np.arange(n_rows + 1) * len(shifted)), shape=X.shape)
        starts, values = X.indptr.astype(np.int64), np.require(X.data, requirements=["C", "W"])
        norms = np.empty(n_rows)
        _square_rows(starts, values, norms)
        features = X.indices.astype(np.uint32)
        return CompressedPoints(values, norms, starts, features, X.shape[1], skips_zeros=True)


def _has_many_remote(kernel: Kernel, X: Data, origin: Floats) -> bool:
    if sp.issparse(X) or not len(X):
        return False
    with np.errstate(over="ignore"):
        squared_norms = np.square(X[:: len(X) // _MOST_SURVEYED + 1] - origin).sum(axis=1)
        return bool(np.mean(kernel.gamma * squared_norms > REMOTE) > _MOST_REMOTE_SHARE)


def _with_every_feature(points: DensePoints) -> CompressedPoints:
    """The same values, zeros included, in the form that panels take."""
    n_points, n_features = points.values.shape
    _require_copy(4 * points.values.size)
    values = np.require(points.values, requirements=["C", "W"]).reshape(-1)
    starts = np.arange(n_points + 1, dtype=np.int64) * n_features
    features = np.tile(np.arange(n_features, dtype=np.uint32), n_points)
    norms = points.squared_norms
    return CompressedPoints(values, norms, starts, features, n_features, skips_zeros=False)


def _require_copy(n_bytes: float) -> None:
    require_memory(n_bytes, "A working copy of X", "Use a random subset of the samples.")


@compiled
def _count(X: Floats, origin: Floats, counts: Indices) -> None:
    for row in range(len(X)):
        count = 0
        for feature in range(len(origin)):
            count += X[row, feature] != origin[feature]
        counts[row] = count


@compiled
def _pack(
    X: Floats, origin: Floats, starts: Indices, features: Indices, values: Floats, norms: Floats
) -> None:
    for row in range(len(X)):
        k, total = starts[row], 0.0
        for feature in range(len(origin)):
            if X[row, feature] != origin[feature]:
                value = X[row, feature] - origin[feature]
                features[k], values[k] = feature, value
                total += value * value
                k += 1
        norms[row] = total


@compiled
def _square_rows(starts: Indices, values: Floats, norms: Floats) -> None:
    for row in range(len(norms)):
        total = 0.0
        for k in range(starts[row], starts[row + 1]):
            total += values[k] * values[k]
        norms[row] = total


@compiled
def _add_rows(
    starts: Indices, features: Indices, values: Floats, rows: Indices, weights: Floats, out: Floats
) -> None:
    for i in range(len(rows)):
        for k in range(np.uint64(starts[rows[i]]), np.uint64(starts[rows[i] + 1])):
            out[features[k]] += weights[i] * values[k]


@compiled
def _project_rows(
    starts: Indices, features: Indices, values: Floats, rows: Indices, vector: Floats, out: Floats
) -> None:
    for i in range(len(rows)):
        total = 0.0
        for k in range(np.uint64(starts[rows[i]]), np.uint64(starts[rows[i] + 1])):
            total += values[k] * vector[features[k]]
        out[i] = total
