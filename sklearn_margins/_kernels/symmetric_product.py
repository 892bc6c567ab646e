"""K @ v from half of the kernel values."""

import numpy as np

from .._runtime.arrays import Floats, spans
from .._runtime.threads import parallel_map
from .gram import Gram

# A strip of the matrix is used twice in a row, so it should stay in the processor's cache.
_STRIP_ENTRIES, _LEAST_STRIP = 2**19, 128


class SymmetricProduct:
    """Products with a Gram, from the strips of its lower half. Those that fit are kept."""

    def __init__(self, gram: Gram, cache_bytes: float = 0) -> None:
        self._gram, self._is_linear = gram, gram.with_constant(0).features() is not None
        self._strips = spans(len(gram), max(_STRIP_ENTRIES // len(gram), _LEAST_STRIP))
        sizes = np.array([(strip.stop - strip.start) * strip.stop for strip in self._strips])
        kept = sizes[sizes.cumsum() * gram.dtype.itemsize <= cache_bytes]
        # The system gets one large array back when it is freed, and many small ones it does not.
        self._rooms = np.split(np.empty(kept.sum(), gram.dtype), kept.cumsum())[:-1]
        self._kept: dict[int, Floats] = {}

    def __call__(self, vector: Floats) -> Floats:
        if self._is_linear:
            return self._gram.combine(None, vector)
        rounded, product = vector.astype(self._gram.dtype), np.zeros(len(vector))

        def of_strip(number: int) -> tuple[Floats, Floats]:
            rows, block = self._strips[number], self._block(number)
            return rounded[: rows.stop] @ block, block[: rows.start] @ rounded[rows]

        numbers = range(len(self._strips))[::-1]  # The last strips are the longest.
        for number, (own, above) in zip(numbers, parallel_map(of_strip, numbers), strict=True):
            product[self._strips[number]] += own
            product[: len(above)] += above
        return product

    def _block(self, number: int) -> Floats:
        if number in self._kept:
            return self._kept[number]
        strip = self._strips[number]
        rows, columns = np.arange(strip.stop), np.arange(strip.start, strip.stop)
        if number >= len(self._rooms):
            return self._gram.block(rows, columns)
        room = self._rooms[number].reshape(len(rows), len(columns))
        self._kept[number] = self._gram.block(rows, columns, out=room)
        return room
