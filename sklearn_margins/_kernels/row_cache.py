"""Kernel rows kept for reuse."""

import numpy as np
from numpy.typing import DTypeLike

from .._runtime.arrays import Floats, Indices, read_only, spans
from .._runtime.compile import inlined
from .._runtime.memory import affordable
from .._runtime.threads import checkpoint, count_tasks, parallel_map
from .gram import Gram
from .source import gather
from .weights import RowWeights, add_weighted

#: The slot of a point whose row is not kept, and the point in a slot that is empty.
ABSENT = -1
# Rows are copied this many entries at a time, some milliseconds' worth, so that Ctrl-C is heard.
_ENTRIES_PER_COPY = 2**23
# Rough nanoseconds to add one kept entry to a sum. It only decides how many tasks share the work.
_ADDITION_COST = 0.3


class RowRing:
    """A fixed number of slots for kernel rows. The oldest make way, so new rows lie side by side.

    Compiled loops use the arrays directly, which only ever change in place.
    """

    def __init__(
        self, n_points: int, capacity: int, width: int, dtype: DTypeLike = np.float64
    ) -> None:
        self.capacity = capacity
        # The system hands over pages only as they are written.
        self.rows = np.empty((capacity, width), dtype)
        self.slot_of = np.full(n_points, ABSENT, np.int64)
        self.point_in = np.full(capacity, ABSENT, np.int64)
        #: One number: how many rows have been stored, those that have since made way included.
        self.n_stored = np.zeros(1, np.int64)

    def reserve(self, points: Indices) -> slice:
        """Give the next slots to the first of these new points, as many as lie side by side."""
        start = int(self.n_stored[0]) % self.capacity
        points = points[: self.capacity - start]
        slots = slice(start, start + len(points))
        self._evict(slots)
        self.point_in[slots], self.slot_of[points] = points, np.arange(slots.start, slots.stop)
        self.n_stored += len(points)
        return slots

    def compute(self, gram: Gram, points: Indices, columns: Indices | None = None) -> int:
        """Store the rows of the first of these new points, in one block, and return how many."""
        slots = self.reserve(points)
        count = slots.stop - slots.start
        gram.block(points[:count], columns, out=self.rows[slots])
        return count

    def clear(self) -> None:
        self._evict(slice(None))
        self.n_stored[0] = 0

    def _evict(self, slots: slice) -> None:
        points = self.point_in[slots]
        self.slot_of[points[points != ABSENT]] = ABSENT
        self.point_in[slots] = ABSENT


@inlined
def reserve_one(slot_of: Indices, point_in: Indices, n_stored: Indices, point: int) -> int:
    """``RowRing.reserve`` for compiled code, which is given the ring's arrays."""
    slot = n_stored[0] % len(point_in)
    if point_in[slot] != ABSENT:
        slot_of[point_in[slot]] = ABSENT
    point_in[slot], slot_of[point] = point, slot
    n_stored[0] += 1
    return slot


class RowCache:
    """Products with whole rows of a Gram, of which the latest are kept."""

    def __init__(self, gram: Gram, n_bytes: float) -> None:
        self.gram = gram
        row_bytes = len(gram) * gram.dtype.itemsize
        self.capacity = max(affordable(min(n_bytes, row_bytes * len(gram))) // row_bytes, 1)
        self.ring = RowRing(len(gram), self.capacity, len(gram), gram.dtype)

    @property
    def n_computed(self) -> int:
        return int(self.ring.n_stored[0])

    @property
    def overflowed(self) -> bool:
        return self.n_computed > self.capacity

    @property
    def bytes_used(self) -> int:
        return self.ring.rows[: self.n_computed].nbytes

    def combine(self, points: Indices, weights: Floats) -> Floats:
        """weightsᵀ K[points, :] for distinct points, keeping the rows."""
        sums = np.zeros((1, len(self.gram)))
        known = self.ring.slot_of[points] != ABSENT
        self._add(points[known], weights[known], sums)
        points, weights = points[~known], weights[~known]
        while len(points):
            count = self.ring.compute(self.gram, points)
            self._add(points[:count], weights[:count], sums)
            points, weights = points[count:], weights[count:]
        return sums[0]

    def block(self, points: Indices) -> Floats:
        """K[points, points], from kept rows where there are any."""
        slots = self.ring.slot_of[points]
        known, new = np.flatnonzero(slots != ABSENT), np.flatnonzero(slots == ABSENT)
        if not len(known):
            return self.gram.symmetric_block(points)
        block = np.empty((len(points), len(points)), self.gram.dtype)
        gather(read_only(self.ring.rows), slots[known], points, block, known, 0)
        if len(new) and self.gram.is_worth_mirroring:
            block[new] = block[:, new].T
            block[new[:, None], new] = self.gram.symmetric_block(points[new])
        elif len(new):
            block[new] = self.gram.block(points[new], points)
        return block

    def inherit(self, parent: "RowCache", points: Indices) -> None:
        """Fill a new cache with what ``parent`` knows of the ``points`` that make up this Gram."""
        parent_slots, parent_rows = parent.ring.slot_of[points], read_only(parent.ring.rows)
        known = np.flatnonzero(parent_slots != ABSENT)[: self.capacity]
        self.ring.reserve(known)
        for span in spans(len(known), _ENTRIES_PER_COPY // len(points)):
            checkpoint()
            slots = self.ring.slot_of[known[span]]
            gather(parent_rows, parent_slots[known[span]], points, self.ring.rows, slots, 0)

    def release(self) -> None:
        """Give the memory back at once, whoever still refers to this cache. That ends its use."""
        self.ring.rows = np.empty((0, 0))

    def _add(self, points: Indices, weights: Floats, sums: Floats) -> None:
        """Add the kept rows of these points, weighted, to ``sums``."""
        rows, slots = self.ring.rows, self.ring.slot_of[points]
        n, table = len(self.gram), RowWeights.of(weights)
        n_tasks = count_tasks(_ADDITION_COST * len(slots) * n)

        def add(span: slice) -> None:
            width = span.stop - span.start
            add_weighted(rows, slots, span.start, width, *table[:3], sums, span.start)

        parallel_map(add, spans(n, -(-n // n_tasks)))
