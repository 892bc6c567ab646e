"""Training samples in a Dask collection. Only counts, a sample and the models leave the workers.

This module imports Dask, so it is itself imported only once a collection has been met.
"""

import math
import pickle
from collections.abc import Callable
from typing import Any

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse as sp
from sklearn.metrics import accuracy_score
from sklearn.utils import check_array

from .._estimators.weighted_samples import read_weights
from .._fitted.signatures import row_signatures
from .._runtime.arrays import Floats, Indices
from .._runtime.dask_collections import (
    aligned_blocks,
    block_lengths,
    results_as_completed,
    row_blocks,
)
from .._runtime.memory import MEGABYTE
from .._runtime.settings import ThreadSettings
from .._runtime.threads import thread_pool
from .._solvers.cell_tree import group_by_cell
from .blocks import NUMERIC, Block, Census
from .cell_fit import CellJob, CellOutcome, fit_cell

# A task fits a *bucket* of cells, with about this many bytes of samples. There are also enough
# buckets to keep a small cluster evenly busy.
_BUCKET_BYTES, _FEWEST_BUCKETS = 16 * MEGABYTE, 64
_ONLY_SETUP = "it was fitted on a Dask collection, and knows only a small share of its rows"


class OnDask:
    """Each method reads the collection again, so it must always give the same rows in one order."""

    def __init__(self, X: Any, y: Any, sample_weight: Any) -> None:
        lengths, labels, weights = _align(X, y, sample_weight)
        self.n_rows = sum(lengths)
        starts = (np.cumsum(lengths) - lengths).tolist()
        parts = zip(row_blocks(X), labels, weights, starts, strict=True)
        self._blocks = [
            dask.delayed(_read_block)(*part)
            for part, length in zip(parts, lengths, strict=True)
            if length
        ]
        self._bytes_per_row = 0.0

    def whole(self) -> Block:
        return Block.join(dask.compute(*self._blocks))

    def censuses(self) -> list[Census]:
        return list(dask.compute(*(block.census() for block in self._blocks)))

    def draw(self, ranks: list[Indices], weightless_classes: Any) -> Block:
        parts = [
            block.draw(own, weightless_classes)
            for block, own in zip(self._blocks, ranks, strict=True)
            if len(own)
        ]
        sample = Block.join(dask.compute(*parts))
        X = sample.X
        n_bytes = X.data.nbytes + X.indices.nbytes if sp.issparse(X) else X.nbytes
        self._bytes_per_row = n_bytes / len(sample.y)
        return sample

    def fit_cells(
        self, job: CellJob, at_once: int, report: Callable[[int], None]
    ) -> list[CellOutcome]:
        """Dask decides how many tasks run at once, and each fits one cell at a time."""
        by_size = math.ceil(self.n_rows * self._bytes_per_row / _BUCKET_BYTES)
        n_buckets = min(max(by_size, _FEWEST_BUCKETS), job.tree.n_cells)
        shared = dask.delayed((job, ThreadSettings()), traverse=False)
        parcels = dd.from_delayed(
            [dask.delayed(_pack)(shared, block, n_buckets) for block in self._blocks],
            meta=_as_frame({}),
        )
        buckets = parcels.set_index("bucket", divisions=list(range(n_buckets + 1)))
        tasks = [dask.delayed(_fit_bucket)(shared, bucket) for bucket in buckets.to_delayed()]
        outcomes = []
        for found in results_as_completed(tasks):
            outcomes += found
            for outcome in found:
                report(outcome.number)
        return outcomes

    def signatures(self, setup: Block) -> tuple[Floats, str]:
        """Those of the setup samples, and why the others lack one."""
        return row_signatures(setup.X), _ONLY_SETUP


def accuracy(predictions: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """``predictions`` is a lazy array with the blocks of X."""
    lengths, labels, weights = _align(X, y, sample_weight)
    parts = zip(labels, row_blocks(predictions), weights, lengths, strict=True)
    counts = [dask.delayed(_count_right)(*part) for *part, length in parts if length]
    right, total = np.sum(dask.compute(*counts), axis=0)
    return float(right / total)


def _count_right(y: Any, predictions: Any, sample_weight: Any) -> tuple[float, float]:
    weights = read_weights(1 if sample_weight is None else sample_weight, len(predictions))
    assert weights is not None
    if not weights.any():
        return 0.0, 0.0
    return accuracy_score(y, predictions, normalize=False, sample_weight=weights), weights.sum()


def _align(X: Any, y: Any, sample_weight: Any) -> tuple[list[int], list[Any], list[Any]]:
    """The lengths of the blocks of X, and the labels and the weights in blocks like those."""
    lengths, of_labels, of_weights = block_lengths(X, y, sample_weight)
    if not sum(lengths):
        raise ValueError("X has no rows. Pass at least two.")
    labels = aligned_blocks(y, of_labels, lengths, "y")
    if sample_weight is None or np.isscalar(sample_weight):
        return lengths, labels, [sample_weight] * len(lengths)
    return lengths, labels, aligned_blocks(sample_weight, of_weights, lengths, "sample_weight")


def _read_block(X: Any, y: Any, sample_weight: Any, start: int) -> Block:
    return Block.read(check_array(X, input_name="X", **NUMERIC), y, sample_weight, start)


def _pack(shared: tuple[CellJob, ThreadSettings], block: Block, n_buckets: int) -> pd.DataFrame:
    """A row for each bucket, holding the block's samples for it as one string of bytes.

    The shuffle then moves a few long rows, whether the samples are sparse, wide or narrow.
    """
    samples, cells = shared[0].members(block)
    groups = group_by_cell(np.arange(len(cells)), cells % n_buckets)
    return _as_frame(
        {
            bucket: pickle.dumps((block.take(samples[own]), cells[own]), pickle.HIGHEST_PROTOCOL)
            for bucket, own in groups.items()
        }
    )


def _as_frame(parcels: dict[int, bytes]) -> pd.DataFrame:
    contents = pd.array(list(parcels.values()), pd.ArrowDtype(pa.large_binary()))
    return pd.DataFrame({"bucket": np.array(list(parcels), np.int64), "content": contents})


def _fit_bucket(shared: tuple[CellJob, ThreadSettings], frame: pd.DataFrame) -> list[CellOutcome]:
    job, settings = shared
    if frame.empty:
        return []
    block, cells = _unpack(frame)
    # The shuffle keeps no order, and a fit must not depend on which parcel arrived first.
    order = np.argsort(block.positions, kind="stable")
    with thread_pool(1):  # Dask already runs a task on each of the worker's threads
        return [
            settings.run(fit_cell, job, number, block.take(rows))
            for number, rows in group_by_cell(order, cells[order]).items()
        ]


def _unpack(frame: pd.DataFrame) -> tuple[Block, Indices]:
    blocks, cells = zip(*map(pickle.loads, frame["content"]), strict=True)
    return Block.join(blocks), np.concatenate(cells)
