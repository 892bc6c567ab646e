"""The kernel matrix of one small problem, whose rows are made when the solver first needs them.

The problem's samples are two runs, such as two classes. Its rows are either computed from the
features, or copied from blocks that were computed for many problems at once.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._kernels.direct import DirectFormula, direct_row, transpose_into
from ..._runtime.arrays import Floats, Indices
from ..._runtime.compile import inner


class Blocks(NamedTuple):
    """The kernel within a first set of samples, from it to a second, and within the second."""

    first: Floats
    cross: Floats
    second: Floats


#: For rows that are computed from the features.
NO_BLOCKS = Blocks(*np.zeros((3, 0, 0)))


class LazyRows(NamedTuple):
    #: Which slot of K holds each point's row, or −1.
    slots: Indices
    #: The number of slots in use, and whether ``columns`` has been filled for this problem. Slots
    #: are handed out in order, so that they stay close in memory.
    counters: Indices
    #: The features of all the samples, and which of those are this problem's.
    X: Floats
    samples: Indices
    #: The samples' features, with a column for each. It is empty if the rows come from ``blocks``.
    columns: Floats
    formula: DirectFormula
    blocks: Blocks
    #: Where the two runs start in the blocks, and the length of the first.
    first_start: int
    second_start: int
    n_first: int


@inner
def make_row(K: Floats, rows: LazyRows, i: Any) -> int:
    """Put point i's row in the next free slot of K, and return that slot."""
    slot = rows.slots[i] = rows.counters[0]
    rows.counters[0] += 1
    out = K[slot][: len(rows.slots)]
    if len(rows.columns):
        if not rows.counters[1]:
            transpose_into(rows.X, rows.samples, rows.columns)
            rows.counters[1] = 1
        direct_row(rows.formula, rows.columns, i, rows.columns, out)
        return slot
    n_first = rows.n_first
    if i < n_first:
        own = rows.first_start + i
        to_first, to_second = rows.blocks.first[own], rows.blocks.cross[own]
        for t in range(np.uint64(n_first)):
            out[t] = to_first[np.uint64(rows.first_start) + t]
    else:
        own = rows.second_start + i - n_first
        to_second = rows.blocks.second[own]
        for t in range(np.uint64(n_first)):
            out[t] = rows.blocks.cross[np.uint64(rows.first_start) + t, own]
    for t in range(np.uint64(len(out) - n_first)):
        out[np.uint64(n_first) + t] = to_second[np.uint64(rows.second_start) + t]
    return slot
