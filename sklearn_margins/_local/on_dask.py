"""Training samples in a Dask collection. Only counts, a sample and the models leave the workers.

This module imports Dask, so it is itself imported only once a collection has been met.
"""

import math
import pickle
from collections.abc import Callable
from functools import partial
from itertools import compress
from typing import Any

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse as sp
from sklearn.metrics import accuracy_score
from sklearn.utils import check_array

from .._core.data import read_weights
from .._core.signatures import exact_digest, row_signatures
from .._runtime.arrays import Floats, Indices
from .._runtime.dask_collections import (
    aligned_blocks,
    block_lengths,
    map_blocks,
    results_as_completed,
    row_blocks,
    shuffle_method,
)
from .._runtime.memory import MEGABYTE
from .._runtime.threads import ThreadSettings, thread_pool
from .blocks import NUMERIC, Block, Census, RegressionBlock
from .cell_fit import CellJob, CellOutcome, fit_cell
from .tree import group_by_cell

# A task fits a *bucket* of cells, with about this many bytes of samples. There are also enough
# buckets to keep a small cluster evenly busy.
_BUCKET_BYTES, _FEWEST_BUCKETS = 16 * MEGABYTE, 64
_ONLY_SETUP = "it was fitted on a Dask collection, and knows only a small share of its samples"
_OTHER_ROWS = (
    "X and y gave other samples when they were read again. Write them to Parquet files, or persist "
    "them, before the fit."
)


class OnDask:
    """Each method reads the collection again. A block must keep its rows, but not their order."""

    def __init__(self, kind: type[Block], X: Any, y: Any, sample_weight: Any) -> None:
        lengths, parts = _align(X, y, sample_weight)
        self.n_rows = sum(lengths)
        starts = (np.cumsum(lengths) - lengths).tolist()
        self._blocks = [
            dask.delayed(_read_block)(kind, *part, start, length)
            for part, start, length in zip(parts, starts, lengths, strict=True)
        ]
        #: For each block, the key of the sample that was drawn at each position.
        self._drawn: list[dict[int, Any]] = [{} for _ in lengths]
        self._bytes_per_row = 0.0

    def whole(self) -> Block:
        return Block.join(dask.compute(*self._blocks))

    def censuses(self) -> list[Census]:
        return list(dask.compute(*(block.census() for block in self._blocks)))

    def draw(self, ranks: list[Indices], weightless_classes: Any) -> Block:
        used = [number for number, own in enumerate(ranks) if len(own)]
        parts = dask.compute(
            *(dask.delayed(_draw)(self._blocks[n], ranks[n], weightless_classes) for n in used)
        )
        for number, (_, keys) in zip(used, parts, strict=True):
            self._drawn[number] |= keys
        sample = Block.join([part for part, _ in parts])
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
        # Dask would make a node of its graph for every entry of a dict that was not pickled.
        blocks = [
            dask.delayed(_with_drawn_in_place)(block, dask.delayed(pickle.dumps(drawn)))
            for block, drawn in zip(self._blocks, self._drawn, strict=True)
        ]
        parcels = dd.from_delayed(
            [dask.delayed(_pack)(shared, block, n_buckets) for block in blocks], meta=_as_frame([])
        )
        buckets = parcels.set_index(
            "bucket", divisions=list(range(n_buckets + 1)), shuffle_method=shuffle_method()
        )
        tasks = [
            dask.delayed(_fit_bucket)(shared, bucket, len(blocks))
            for bucket in buckets.to_delayed()
        ]
        outcomes = []
        for found in results_as_completed(tasks):
            outcomes += found
            for outcome in found:
                report(outcome.number)
        return outcomes

    def signatures(self, setup: Block) -> tuple[Floats, str]:
        """Those of the setup samples, and why the others lack one."""
        return row_signatures(setup.X), _ONLY_SETUP


def accuracy(predict: Callable[[Any], Any], X: Any, y: Any, sample_weight: Any) -> float:
    """``predict`` takes one block of X."""
    totals, shares = _measure_blocks(partial(_accuracy, predict), X, y, sample_weight).T
    return float(np.average(shares, weights=totals))


def r2(predict: Callable[[Any], Any], X: Any, y: Any, sample_weight: Any) -> float:
    """Constant targets score as they do in ``r2_score``."""
    totals, errors, means, variances = _measure_blocks(
        partial(_moments, predict), X, y, sample_weight
    ).T
    error, mean = np.average([errors, means], axis=1, weights=totals)
    variance = np.average(variances + (means - mean) ** 2, weights=totals)
    return float(1 - error / variance if variance else error == 0)


def _accuracy(predict: Callable[[Any], Any], X: Any, y: Any, weights: Floats) -> list[float]:
    return [accuracy_score(y, predict(X), sample_weight=weights)]


def _moments(predict: Callable[[Any], Any], X: Any, y: Any, weights: Floats) -> list[float]:
    y = RegressionBlock.read_y(y)
    mean = np.average(y, weights=weights)
    error, variance = np.average(np.square([y - predict(X), y - mean]), axis=1, weights=weights)
    return [error, mean, variance]


def _measure_blocks(
    measure: Callable[..., list[float]], X: Any, y: Any, sample_weight: Any
) -> Floats:
    """A row for each block that has weight: that weight, and then ``measure(X, y, weights)``."""
    _, parts = _align(X, y, sample_weight)
    if not (rows := list(filter(None, map_blocks(partial(_measure_block, measure), parts)))):
        raise ValueError("sample_weight is zero for every sample. Give at least one a weight.")
    return np.array(rows)


def _measure_block(
    measure: Callable[..., list[float]], X: Any, y: Any, sample_weight: Any
) -> list[float]:
    weights = read_weights(1 if sample_weight is None else sample_weight, X.shape[0])
    assert weights is not None
    return [weights.sum(), *measure(X, y, weights)] if weights.any() else []


def _align(X: Any, y: Any, sample_weight: Any) -> tuple[list[int], list[tuple[Any, Any, Any]]]:
    """The length of each block of X that has rows, and the block with its labels and weights."""
    samples, labels, weights = blocks = row_blocks(X, y, sample_weight)
    lengths, of_labels, of_weights = block_lengths((X, y, sample_weight), blocks)
    if not sum(lengths):
        raise ValueError("X has no samples. Pass at least two.")
    labels = aligned_blocks(y, labels, of_labels, lengths, "y")
    if sample_weight is None or np.isscalar(sample_weight):
        weights = [sample_weight] * len(lengths)
    else:
        weights = aligned_blocks(sample_weight, weights, of_weights, lengths, "sample_weight")
    parts = zip(samples, labels, weights, strict=True)
    return list(compress(lengths, lengths)), list(compress(parts, lengths))


def _read_block(
    kind: type[Block], X: Any, y: Any, sample_weight: Any, start: int, length: int
) -> Block:
    if X.shape[0] != length:
        raise ValueError(_OTHER_ROWS)
    return kind.read(check_array(X, input_name="X", **NUMERIC), y, sample_weight, start)


def _draw(block: Block, ranks: Indices, weightless_classes: Any) -> tuple[Block, dict[int, Any]]:
    sample, start = block.draw(ranks, weightless_classes), block.positions[0]
    return sample, {place: _key(block, place) for place in (sample.positions - start).tolist()}


def _key(block: Block, place: int) -> tuple[Any, ...]:
    """Only samples that are alike in every way have the same key."""
    weight = None if block.weights is None else block.weights.item(place)
    return exact_digest(block.X, place), block.y.item(place), weight


def _with_drawn_in_place(block: Block, pickled_keys: bytes) -> Block:
    """The bounds know setup samples by position, so put them back if the rows have moved."""
    drawn = pickle.loads(pickled_keys)
    if all(_key(block, place) == key for place, key in drawn.items()):
        return block
    wanted_at: dict[Any, list[int]] = {}
    for place, key in drawn.items():
        wanted_at.setdefault(key, []).append(place)
    order, others = np.full(len(block.y), -1), []
    for row in range(len(order)):
        if places := wanted_at.get(_key(block, row)):
            order[places.pop()] = row
        else:
            others.append(row)
    if any(wanted_at.values()):
        raise ValueError(_OTHER_ROWS)
    order[order < 0] = others
    return block.take(order)._replace(positions=block.positions)


def _pack(shared: tuple[CellJob, ThreadSettings], block: Block, n_buckets: int) -> pd.DataFrame:
    """A row for each bucket, holding the block's samples for it as one string of bytes.

    The shuffle then moves a few long rows, whether the samples are sparse, wide or narrow. Even a
    bucket that is due no samples gets a row, so that each can count whether all have arrived.
    """
    samples, cells = shared[0].members(block)
    parcels = [b""] * n_buckets
    for bucket, own in group_by_cell(np.arange(len(cells)), cells % n_buckets).items():
        content = block.take(samples[own]), cells[own]
        parcels[bucket] = pickle.dumps(content, pickle.HIGHEST_PROTOCOL)
    return _as_frame(parcels)


def _as_frame(parcels: list[bytes]) -> pd.DataFrame:
    contents = pd.array(parcels, pd.ArrowDtype(pa.large_binary()))
    return pd.DataFrame({"bucket": np.arange(len(parcels), dtype=np.int64), "content": contents})


def _fit_bucket(
    shared: tuple[CellJob, ThreadSettings], frame: pd.DataFrame, n_blocks: int
) -> list[CellOutcome]:
    job, settings = shared
    if len(frame) != n_blocks:
        raise RuntimeError(
            f"Dask's shuffle delivered the samples of {len(frame)} blocks, and X has {n_blocks}. "
            "If the workers share no disk, use a distributed Client, or call "
            "dask.config.set({'dataframe.shuffle.method': 'tasks'})."
        )
    parcels = [pickle.loads(parcel) for parcel in frame["content"] if parcel]
    if not parcels:
        return []
    block = Block.join([part for part, _ in parcels])
    cells = np.concatenate([own for _, own in parcels])
    # The shuffle keeps no order, and a fit must not depend on which parcel arrived first.
    order = np.argsort(block.positions, kind="stable")
    with thread_pool(1):  # Dask already runs a task on each of the worker's threads
        return [
            settings.run(fit_cell, job, number, block.take(rows))
            for number, rows in group_by_cell(order, cells[order]).items()
        ]
