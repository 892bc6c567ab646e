"""Dask arrays and data frames. Dask is optional, so it is imported only once one has been met."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from .memory import require_memory

# Making one array of a collection holds its blocks, their concatenation, and a float64 copy.
_BYTES_PER_VALUE = 24


def is_collection(X: Any) -> bool:
    return hasattr(type(X), "to_delayed")


def _refuse_if_too_large(X: Any, owner: str) -> None:
    """For an estimator that would bring all of a collection into this process."""
    import dask

    is_array = hasattr(X, "chunks")
    shape = X.copy().compute_chunk_sizes().shape if is_array and math.isnan(X.size) else X.shape
    require_memory(
        _BYTES_PER_VALUE * math.prod(dask.compute(*shape)),
        f"{owner} works in memory, and this Dask collection",
        "Use LocalClassifier, which fits and predicts on Dask collections without gathering them, "
        "or take a random sample of the rows.",
    )


def one_row_like(X: Any) -> Any:
    """A table with the collection's columns, by which to check those without reading it."""
    if X.ndim != 2 or math.isnan(X.shape[1]):
        raise ValueError(
            "X must have two dimensions, and a known number of columns. Reshape it, or call its "
            "compute_chunk_sizes."
        )
    if hasattr(X, "chunks"):
        return np.empty((1, X.shape[1]))
    import pandas as pd

    return pd.DataFrame(0.0, [0], X.columns)


def row_blocks(X: Any) -> list[Any]:
    """A ``Delayed`` for each block of whole rows.

    The graph is not optimised, since that may merge the partitions of X and of y differently, or
    give each its own copy of a step whose order of rows is not fixed.
    """
    if hasattr(X, "chunks") and X.ndim == 2 and X.numblocks[1] > 1:
        X = X.rechunk({1: -1})
    blocks = X.to_delayed(optimize_graph=False)
    return list(blocks.ravel() if isinstance(blocks, np.ndarray) else blocks)


def block_lengths(*values: Any) -> list[list[int]]:
    """The rows in each block of each value, or no blocks for one that is no collection.

    Those that Dask does not know are counted together, so that a shared source is read once.
    """
    import dask

    def lazily(value: Any) -> list[Any]:
        if not is_collection(value):
            return []
        if hasattr(value, "chunks") and not math.isnan(value.shape[0]):
            return list(value.chunks[0])
        return [block.shape[0] for block in row_blocks(value)]

    return list(dask.compute(*map(lazily, values)))


def aligned_blocks(vector: Any, own_lengths: list[int], lengths: list[int], name: str) -> list[Any]:
    """A value for each row, in or out of memory, as blocks of these ``lengths``."""
    import dask
    import dask.array as da

    if is_collection(vector):
        blocks = row_blocks(vector)
    else:
        vector = np.asarray(vector)
        blocks, own_lengths = [], [len(vector)]
    if sum(own_lengths) != sum(lengths):
        raise ValueError(
            f"{name} has {sum(own_lengths)} rows, and X has {sum(lengths)}. Pass one for each row."
        )
    if not blocks:
        parts = np.split(vector, np.cumsum(lengths)[:-1])
        return [dask.delayed(part, traverse=False) for part in parts]
    if own_lengths == lengths:
        return blocks
    # Rechunking only cuts and joins, so the type that is declared here is never imposed.
    parts = [
        da.from_delayed(dask.delayed(_as_vector)(block, name), (length,), object)
        for block, length in zip(blocks, own_lengths, strict=True)
    ]
    return row_blocks(da.concatenate(parts).rechunk((tuple(lengths),)))


def _as_vector(block: Any, name: str) -> Any:
    if np.shape(block)[1:] not in ((), (1,)):
        raise ValueError(
            f"{name} should be a 1d array, and has {block.shape[1]} columns. Pass one."
        )
    return np.ravel(block)


def gather_rows(function: Callable[[Any], Any], X: Any) -> Any:
    """``function(block)`` of every block that has rows, computed by the workers and joined here."""
    import dask

    def apply(block: Any) -> Any:
        return function(block) if block.shape[0] else None

    parts = dask.compute(*map(dask.delayed(apply), row_blocks(X)))
    return np.concatenate([part for part in parts if part is not None])


def in_memory(value: Any, owner: str) -> Any:
    """A collection's contents, if they fit. Anything else is returned as it is."""
    if not is_collection(value):
        return value
    _refuse_if_too_large(value, owner)
    return value.compute()


def map_rows(function: Callable[[Any], Any], X: Any, like: Any) -> Any:
    """A lazy array of ``function(block)``, whose rows have the type and shape of ``like``'s."""
    import dask
    import dask.array as da

    blocks = row_blocks(X)
    lengths = X.chunks[0] if hasattr(X, "chunks") else [np.nan] * len(blocks)
    # As data, the function is in the graph once, and not in every task.
    shared = dask.delayed([function], traverse=False)
    return da.concatenate(
        [
            da.from_delayed(
                dask.delayed(_call)(shared, block), (length, *like.shape[1:]), meta=like[:0]
            )
            for block, length in zip(blocks, lengths, strict=True)
        ],
        allow_unknown_chunksizes=True,
    )


def _call(functions: list[Callable[[Any], Any]], block: Any) -> Any:
    return functions[0](block)


def results_as_completed(tasks: Sequence[Any]) -> Iterator[Any]:
    """Compute the tasks together. On a cluster, each result leaves its worker when it is ready."""
    import dask
    from dask.base import get_scheduler

    client = getattr(get_scheduler(), "__self__", None)
    if not hasattr(client, "compute"):  # one of Dask's local schedulers
        yield from dask.compute(*tasks)
        return
    from distributed import as_completed

    assert client is not None
    pending = set(client.compute(list(tasks)))
    try:
        for future in as_completed(pending, loop=client.loop):
            yield future.result()
            pending.remove(future)
            future.release()
    finally:
        client.cancel(list(pending))
