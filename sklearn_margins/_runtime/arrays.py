"""Names for the kinds of array that pass between layers."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Indices: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
# The samples: an array, a CSR matrix or, for a callable kernel, any sequence.
Data: TypeAlias = Any


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """A view that cannot be written, so that memory maps need no second compilation."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


FLOATS_PER_LINE = 8


def spans(length: int, step: int) -> list[slice]:
    """Consecutive slices of at most ``step`` items that cover ``range(length)``."""
    step = max(step, 1)
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def aligned(length: int) -> Floats:
    """Room that starts a cache line, since a vector across two lines takes longer to load."""
    room = np.empty(length + FLOATS_PER_LINE)
    first = -room.__array_interface__["data"][0] // room.itemsize % FLOATS_PER_LINE
    return room[first : first + length]


def count_rows(X: Data) -> int:
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def take_rows(X: Data, rows: Indices | slice) -> Data:
    """Rows of an array, a sparse matrix, a data frame or a list, in the same container."""
    if isinstance(X, list | tuple) and not isinstance(rows, slice):
        return [X[row] for row in rows]
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows]
