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
        sizes = [(strip.stop - strip.start) * strip.stop for strip in self._strips]
        self._n_kept = np.count_nonzero(np.cumsum(sizes) * gram.dtype.itemsize <= cache_bytes)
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
        if (block := self._kept.get(number)) is None:
            strip = self._strips[number]
            block = self._gram.block(np.arange(strip.stop), np.arange(strip.start, strip.stop))
            if number < self._n_kept:
                self._kept[number] = block
        return block
