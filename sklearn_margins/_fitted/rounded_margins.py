"""Margins that are too coarse to tell a sample by, and never larger than the true ones.

Whoever has a model can compute the margin of every possible record, and look it up among those that
are stored. Each further number for a sample narrows that search, so more numbers get fewer digits.
"""

import numpy as np

from .._runtime.arrays import Floats

# The bits that follow the leading one, if a sample has one number, two, and more.
_BITS = (6, 5, 4)
# So many of a sample's scores are kept, the least first. The others fall to the last of those.
_MOST_SCORES = 3
#: A sample's least score falls by less than this share of its size.
MOST_ROUNDED_OFF = 0.15


def round_margins(scores: Floats, diagonal: Floats, is_bounded: bool) -> tuple[Floats, Floats]:
    """A table of y·f(x) rounded down, and k(x, x) rounded up. No normalised margin rises."""
    n_numbers = scores.shape[1] + (not is_bounded)
    bits = _BITS[min(n_numbers, len(_BITS)) - 1]
    if scores.shape[1] > _MOST_SCORES:
        ceilings = np.partition(scores, _MOST_SCORES - 1, axis=1)[:, _MOST_SCORES - 1]
        scores = np.minimum(scores, ceilings[:, None])
    # A margin depends on the root of k(x, x), so that needs one bit fewer.
    rounded = -_round_down(-diagonal, bits - 1)
    if is_bounded:
        rounded = np.where(diagonal > 0, max(diagonal.max(initial=0.0), 1.0), 0.0)
    # A greater length would bring a negative margin nearer to 0, unless the score grows with it.
    growth = np.sqrt(np.divide(rounded, diagonal, np.ones(len(diagonal)), where=diagonal > 0))
    return _round_down(np.where(scores < 0, growth[:, None] * scores, scores), bits), rounded


def _round_down(values: Floats, bits: int) -> Floats:
    fractions, exponents = np.frexp(values)
    return np.ldexp(np.floor(np.ldexp(fractions, bits + 1)), exponents - bits - 1)
