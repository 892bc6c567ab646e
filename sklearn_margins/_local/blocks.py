"""A run of training samples: all of them in memory, or one partition of a Dask collection."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_consistent_length

from .._core.data import read_weights
from .._core.validation import read_labels, read_targets
from .._runtime.arrays import Data, Floats, Indices, Mask
from .._runtime.dask_collections import join_rows

#: For ``check_array``. X keeps its order and, if it is float32, its type, so that it is not copied.
NUMERIC = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}


class Census(NamedTuple):
    """What a block holds. The arrays have an entry for each of its classes."""

    n_rows: int
    classes: Any
    counts: Indices  #: of the samples of positive weight
    totals: Floats  #: of the weights
    weight_range: tuple[float, float]


class Block(NamedTuple):
    X: Data
    y: Any
    weights: Floats | None
    #: Where each sample is among all those given to ``fit``.
    positions: Indices

    @classmethod
    def read(cls, X: Data, y: Any, sample_weight: Any, start: int = 0) -> "Block":
        """X has been checked already."""
        y = cls.read_y(y)
        check_consistent_length(X, y)
        if sample_weight is not None and (np.asarray(sample_weight, np.float64) < 0).any():
            raise ValueError("sample_weight holds a negative weight. Make each at least 0.")
        return cls(X, y, read_weights(sample_weight, len(y)), np.arange(start, start + len(y)))

    @staticmethod
    def read_y(y: Any) -> Any:
        return read_labels("LocalClassifier", y)

    @staticmethod
    def join(blocks: Sequence["Block"]) -> "Block":
        return type(blocks[0])(*join_rows(blocks))

    @property
    def labels(self) -> Any:
        """The class of each sample."""
        return self.y

    def take(self, rows: Indices) -> "Block":
        weights = None if self.weights is None else self.weights[rows]
        return type(self)(self.X[rows], self.y[rows], weights, self.positions[rows])

    def census(self) -> Census:
        classes = np.unique(self.labels)
        labels = np.searchsorted(classes, self.labels)
        weights = np.ones(len(labels)) if self.weights is None else self.weights
        counts = np.bincount(labels[weights > 0], minlength=len(classes))
        weight_range = float(weights.min()), float(weights.max())
        totals = np.bincount(labels, weights).astype(np.float64)
        return Census(len(labels), classes, counts, totals, weight_range)

    def has_weight(self, weightless_classes: Any) -> Mask:
        """The samples that count. The others are as if they had not been given."""
        has_weight = np.isin(self.labels, weightless_classes, invert=True)
        return has_weight if self.weights is None else has_weight & (self.weights > 0)

    def draw(self, ranks: Indices, weightless_classes: Any) -> "Block":
        """The samples at these places among those that count."""
        return self.take(np.flatnonzero(self.has_weight(weightless_classes))[ranks])


class RegressionBlock(Block):
    """Wherever samples are counted by class, all of these are in one."""

    @staticmethod
    def read_y(y: Any) -> Any:
        y = np.asarray(y)
        return read_targets("LocalRegressor", y, len(y))

    @property
    def labels(self) -> Any:
        return np.zeros(len(self.y), np.int64)
