"""Dask arrays and data frames. Dask is optional, so it is imported only once one has been met.

After a join or a shuffle, a collection gives its rows in another order each time it is computed. So
values that belong row by row, such as X and y, must always come from one computation.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from .cluster import is_on_worker
from .memory import require_memory
from .threads import thread_pool

# Making one array of a collection holds its blocks, their concatenation, and a float64 copy. A
# sparse matrix holds each value's column too.
_BYTES_PER_VALUE, _BYTES_PER_SPARSE_VALUE = 24, 36
# The key of the store behind a shuffle on disk starts so. Dask's other shuffles keep one order.
_DISK_SHUFFLE = "zpartd-"


def is_collection(X: Any) -> bool:
    return hasattr(type(X), "to_delayed")


def _is_frame(value: Any) -> bool:
    return is_collection(value) and not _is_array(value)


def _is_array(collection: Any) -> bool:
    """This asks the type, since a data frame has an attribute for each of its columns."""
    return hasattr(type(collection), "chunks")


def one_row_like(X: Any) -> Any:
    """A table with the collection's columns, by which to check those without reading it."""
    if X.ndim != 2 or math.isnan(X.shape[1]):
        raise ValueError(
            "X must have two dimensions, and a known number of columns. Reshape it, or call its "
            "compute_chunk_sizes."
        )
    if _is_array(X):
        return np.empty((1, X.shape[1]))
    import pandas as pd

    return pd.DataFrame(0.0, [0], X.columns)


def row_blocks(*values: Any) -> list[list[Any]]:
    """For each value, a ``Delayed`` for each block of whole rows, or none if it is no collection.

    Optimised one by one, X and y would each get their own copy of a join, and their partitions
    might be merged differently. So data frames are simplified as one, and nothing else is touched.
    """
    frames = [value for value in values if _is_frame(value)]
    if len({frame.npartitions for frame in frames}) == 1:
        of_frames = _blocks_of_used_columns(frames)
    else:
        of_frames = map(_blocks_as_they_are, frames)
    blocks = [
        next(of_frames) if _is_frame(value) else _blocks_as_they_are(value) for value in values
    ]
    with_rows = [own for value, own in zip(values, blocks, strict=True) if _has_rows(value)]
    if len(with_rows) > max(len(frames), 1):
        _refuse_if_shuffled_apart(with_rows)
    return blocks


def _has_rows(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def _refuse_if_shuffled_apart(blocks: list[list[Any]]) -> None:
    """An array that is made from a data frame gets its own copy of any shuffle, or its result."""
    graphs = [own[0].dask if own else () for own in blocks]
    shuffles = {frozenset(key for key in graph if _DISK_SHUFFLE in str(key)) for graph in graphs}
    if len(shuffles) > 1:
        raise ValueError(
            "The rows of X and y, or of the weights or groups, may not match. One comes from a "
            "join, sort or shuffle in Dask, which gives another order each time, and another was "
            "computed or made an array apart from it, perhaps by a Pipeline's step. Pass them all "
            "as columns of one Dask data frame, using make_bounded_pipeline for any steps, or "
            "take them from table.persist()."
        )


def _blocks_as_they_are(X: Any) -> list[Any]:
    if not is_collection(X):
        return []
    if not _is_array(X):
        return _partitions(X)
    whole_rows = {axis: -1 for axis in range(1, X.ndim) if X.numblocks[axis] > 1}
    X = X.rechunk(whole_rows) if whole_rows else X
    return list(X.to_delayed(optimize_graph=False).ravel())


def _partitions(frame: Any) -> list[Any]:
    """In Dask 2024, ``to_delayed`` optimises a data frame even when it is told not to."""
    from dask.delayed import Delayed
    from dask.highlevelgraph import HighLevelGraph

    keys = frame.__dask_keys__()
    layer = f"partitions-{keys[0][0]}"
    graph = HighLevelGraph.from_collections(layer, frame.__dask_graph__())
    return [Delayed(key, graph, layer=layer) for key in keys]


def _blocks_of_used_columns(frames: list[Any]) -> Iterator[list[Any]]:
    import dask.dataframe as dd

    by_position = {"align_dataframes": False, "clear_divisions": True, "enforce_metadata": False}
    together = dd.map_partitions(_as_tuple, *frames, meta=(None, object), **by_position)
    simplified = together.simplify()
    # To filter early for y alone, Dask may make a second copy of a join or a read.
    has_copies = _count_steps(simplified) - _count_steps(together)
    blocks = _partitions(together if has_copies else simplified)
    for place in range(len(frames)):
        yield [block[place] for block in blocks]


def _count_steps(frame: Any) -> Counter[str]:
    """Those of each kind, apart from the selection of columns."""
    kinds = (type(step).__name__ for step in frame.expr.walk())
    return Counter(kind for kind in kinds if kind != "Projection")


def _as_tuple(*partitions: Any) -> tuple[Any, ...]:
    return partitions


def block_lengths(values: Sequence[Any], blocks: list[list[Any]]) -> list[list[int]]:
    """The rows in each of the ``row_blocks`` of these values.

    Those that Dask does not know are counted together, so that a shared source is read once.
    """
    import dask

    def lazily(value: Any, own: list[Any]) -> list[Any]:
        if own and _is_array(value) and not math.isnan(value.shape[0]):
            return list(value.chunks[0])
        return [block.shape[0] for block in own]

    return list(dask.compute(*map(lazily, values, blocks)))


def aligned_blocks(
    vector: Any, blocks: list[Any], own_lengths: list[int], lengths: list[int], name: str
) -> list[Any]:
    """A value for each row, in memory or else in ``blocks``, as blocks of these ``lengths``."""
    import dask
    import dask.array as da

    if not blocks:
        vector = np.asarray(vector)
        own_lengths = [len(vector)]
    if sum(own_lengths) != sum(lengths):
        raise ValueError(
            f"{name} has {sum(own_lengths)} samples, and X has {sum(lengths)}. Pass one for each."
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
    return _blocks_as_they_are(da.concatenate(parts).rechunk((tuple(lengths),)))


def _as_vector(block: Any, name: str) -> Any:
    if np.shape(block)[1:] not in ((), (1,)):
        raise ValueError(
            f"{name} should be a 1d array, and has {block.shape[1]} columns. Pass one."
        )
    return np.ravel(block)


def in_memory(value: Any, owner: str) -> Any:
    """A collection's contents, if they fit. Anything else is returned as it is."""
    return together_in_memory(owner, value)[0] if is_collection(value) else value


def together_in_memory(owner: str, *values: Any) -> list[Any]:
    """``in_memory`` of each value, from one computation. A ``dict`` is taken to hold keywords."""
    flat = [each for value in values for each in _spread(value)]
    if not any(map(is_collection, flat)):
        return list(values)
    blocks = row_blocks(*flat)
    _refuse_if_too_large(flat, blocks, owner)
    found = iter(_compute(flat, blocks))
    return [
        {name: next(found) for name in value} if type(value) is dict else next(found)
        for value in values
    ]


def _spread(value: Any) -> list[Any]:
    return list(value.values()) if type(value) is dict else [value]


def _refuse_if_too_large(values: list[Any], blocks: list[list[Any]], owner: str) -> None:
    import dask
    from dask.array.utils import meta_from_array

    sizes = []
    for value, own in zip(values, blocks, strict=True):
        is_dense_array = own and _is_array(value) and not sp.issparse(meta_from_array(value))
        if is_dense_array and not math.isnan(value.size):
            sizes.append(_BYTES_PER_VALUE * value.size)
        else:
            sizes += map(dask.delayed(_bytes_to_gather), own)
    require_memory(
        sum(dask.compute(*sizes)),
        f"{owner} works in memory, and this Dask collection",
        "Use LocalClassifier alone, which fits and predicts on Dask collections without gathering "
        "them, or take a random sample of the rows.",
    )


def _bytes_to_gather(block: Any) -> int:
    if sp.issparse(block):
        return int(_BYTES_PER_SPARSE_VALUE * block.nnz)
    return _BYTES_PER_VALUE * math.prod(block.shape)


def gather_rows(function: Callable[[Any], Any], X: Any, *vectors: Any) -> list[Any]:
    """``function(X)`` and the vectors, in memory. The workers apply it to a collection's blocks.

    The function returns an array with a row for each sample, or a tuple of those and of None.
    """
    if not is_collection(X):
        return [function(X), *vectors]
    import dask

    of_X, *of_vectors = row_blocks(X, *vectors)
    shared = _as_data(lambda block: function(block) if block.shape[0] else None)
    results = [dask.delayed(_call)(shared, block) for block in of_X]
    found = _compute([X, *vectors], [results, *of_vectors])
    if found[0] is None:
        raise ValueError("X has no samples. Pass at least one.")
    return found


def _compute(values: list[Any], blocks: list[list[Any]]) -> list[Any]:
    """Each value that has blocks is replaced with those, joined."""
    import dask

    computed = zip(values, dask.compute(*blocks), strict=True)
    return [join_rows(parts) if parts else value for value, parts in computed]


def join_rows(parts: Sequence[Any]) -> Any:
    """One below the other: arrays, sparse matrices, pandas objects, or tuples of those."""
    parts = [part for part in parts if part is not None]
    if not parts:
        return None
    if isinstance(parts[0], tuple):
        return tuple(map(join_rows, zip(*parts, strict=True)))
    # A block without rows may be of another type, which must not spread to the result.
    parts = [part for part in parts if part.shape[0]] or parts[:1]
    if any(map(sp.issparse, parts)):
        return sp.vstack(list(map(sp.csr_matrix, parts)), "csr")
    if not hasattr(parts[0], "iloc"):
        return np.concatenate(parts)
    import pandas as pd

    return pd.concat(parts)


def map_rows(function: Callable[[Any], Any], X: Any, like: Any) -> Any:
    """A lazy array of ``function(block)``, whose rows have the type and shape of ``like``'s."""
    import dask
    import dask.array as da

    (blocks,), shared = row_blocks(X), _as_data(function)
    lengths = X.chunks[0] if _is_array(X) else [np.nan] * len(blocks)
    return da.concatenate(
        [
            da.from_delayed(
                dask.delayed(_call)(shared, block), (length, *like.shape[1:]), meta=like[:0]
            )
            for block, length in zip(blocks, lengths, strict=True)
        ],
        allow_unknown_chunksizes=True,
    )


def _as_data(function: Callable[..., Any]) -> Any:
    """For ``_call``. As data, a function and its model are in the graph once, not in every task."""
    import dask

    return dask.delayed([function], traverse=False)


def _call(functions: list[Callable[..., Any]], *blocks: Any) -> Any:
    with thread_pool(1):  # Dask already runs a task on each of the worker's threads
        return functions[0](*blocks)


def map_blocks(function: Callable[..., Any], rows: Sequence[Sequence[Any]]) -> list[Any]:
    """``function(*blocks)`` for each row of blocks, computed by the workers."""
    import dask

    shared = _as_data(function)
    return list(dask.compute(*(dask.delayed(_call)(shared, *blocks) for blocks in rows)))


def _current_client() -> Any:
    """The client that Dask will compute on, or None for one of its local schedulers."""
    from dask.base import get_scheduler

    client = getattr(get_scheduler(), "__self__", None)
    return client if hasattr(client, "compute") else None


def shuffle_method() -> str:
    """Dask itself looks only for a default client, and else counts on a disk that all can read."""
    import dask

    if dask.config.get("dataframe.shuffle.method", None) == "tasks":
        return "tasks"
    return "disk" if _current_client() is None else "p2p"


def results_as_completed(tasks: Sequence[Any]) -> Iterator[Any]:
    """Compute the tasks together. On a cluster, each result leaves its worker when it is ready."""
    import dask

    client = _current_client()
    # A task that waits must hand its thread to the others, as only ``compute`` does.
    if client is None or is_on_worker():
        yield from dask.compute(*tasks)
        return
    from distributed import as_completed

    pending = set(client.compute(list(tasks)))
    try:
        for future in as_completed(pending, loop=client.loop):
            yield future.result()
            pending.remove(future)
            future.release()
    finally:
        client.cancel(list(pending))
