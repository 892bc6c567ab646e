"""Margins that are too coarse to tell a sample by, and never larger than the true ones.

Whoever has a model can compute the margin of every possible record, and look it up among those that
are stored. Each further number for a sample narrows that search, so more numbers get fewer digits.
"""

import numpy as np

from .._runtime.arrays import Floats

# The bits that follow the leading one, if a sample has one number, two, or three. It never has
# more: only its least scores are kept, and the others fall to the last of those.
_BITS = (6, 4, 3)
#: A sample's least score falls by less than this share of the size that it then has.
MOST_ROUNDED_OFF = 0.25


def round_margins(scores: Floats, diagonal: Floats, is_bounded: bool) -> tuple[Floats, Floats]:
    """A table of y·f(x) rounded down, and k(x, x) rounded up. No normalised margin rises."""
    n_lengths = 0 if is_bounded else 1
    n_scores = min(scores.shape[1], len(_BITS) - n_lengths)
    bits = _BITS[n_scores + n_lengths - 1]
    scores = np.minimum(scores, np.partition(scores, n_scores - 1, axis=1)[:, [n_scores - 1]])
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
