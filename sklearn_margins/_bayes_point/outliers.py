"""Typical sizes, which a few outlying samples cannot set."""

import numpy as np

from .._runtime.arrays import Floats

# Outliers are few: this share of the samples, or this many if that is more, up to a quarter.
_MOST_SHARE, _MOST_COUNT, _MOST_SHARE_OF_FEW = 0.05, 5, 1 / 4
# A square is outlying beyond this many times the largest ordinary one. Gaussian tails never get
# there, so ordinary data keep their plain means.
_OUTLYING_RATIO = 100.0


def largest_ordinary(values: Floats, weights: Floats) -> float:
    """The largest value once the few largest are set aside. A weight of k counts as k copies.

    Zeros are left out, or data that are mostly empty would make every other sample outlying.
    """
    order = np.argsort(values)
    order = order[values[order] > 0]
    if not len(order):
        return 0.0
    cumulative = np.cumsum(weights[order])
    total = cumulative[-1]
    set_aside = max(_MOST_SHARE * total, min(_MOST_COUNT, _MOST_SHARE_OF_FEW * total))
    return float(values[order[np.searchsorted(cumulative, total - set_aside)]])


def ceiling(squares: Floats, weights: Floats, ratio: float = _OUTLYING_RATIO) -> float:
    """The largest square that is not outlying."""
    return ratio * largest_ordinary(squares, weights)


def capped_mean(squares: Floats, weights: Floats) -> float:
    """The mean, with each outlying square lowered to the ceiling."""
    return float((weights / weights.sum()) @ np.minimum(squares, ceiling(squares, weights)))


def capping_factors(squares: Floats, weights: Floats, ratio: float = _OUTLYING_RATIO) -> Floats:
    """The factor that lowers each sample's square to the ceiling: 1 unless it is outlying."""
    most = ceiling(squares, weights, ratio)
    return np.divide(most, squares, out=np.ones(len(squares)), where=squares > most)
