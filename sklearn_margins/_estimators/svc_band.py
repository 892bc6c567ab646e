"""What a support vector classifier keeps in memory, to prove its compression set later."""

import math

import numpy as np
import scipy.sparse as sp

from .._fitted.record import TrainingRecord
from .._fitted.svm_proof import Band, Clearance
from .._multiclass import Scheme
from .._runtime.arrays import Floats, Indices
from .weighted_samples import WeightedSamples

# Beside its support vectors, a band may hold as many samples again, or this many values (8 MB).
_MOST_VALUES = 2**20


def band_size(record: TrainingRecord, data: WeightedSamples) -> int:
    """How many samples the band may hold beside the support vectors. A user's kernel needs all."""
    if not record.model.kernel.has_formula:
        return len(data.rows)
    n_values = data.X.nnz if sp.issparse(data.X) else data.X.size
    return max(len(record.model.support), _MOST_VALUES * len(data.rows) // max(n_values, 1))


def narrow_band(
    record: TrainingRecord, data: WeightedSamples, lowest_scores: Floats, cache_bytes: float
) -> Band:
    """``lowest_scores`` are lower limits on y·f(x), in a table for the samples of ``data``."""
    support, scheme = np.searchsorted(data.rows, record.model.support), record.model.scheme
    excesses = lowest_scores - 1
    with np.errstate(divide="ignore", invalid="ignore"):
        relative = excesses / np.sqrt(record.diagonal[data.rows])[:, None]
    nearness = relative.min(axis=1)
    nearness[support] = -np.inf
    is_outside = np.ones(len(data.rows), bool)
    size = len(support) + band_size(record, data)
    is_outside[np.argpartition(nearness, size)[:size]] = False
    is_other = ~is_outside
    is_outside[support] = is_other[support] = False
    others = np.flatnonzero(is_other)

    numbers = scheme.problem_numbers(record.labels[data.rows][is_outside]).ravel()
    least = np.full((2, scheme.n_problems), np.inf)
    for own, table in zip(least, (excesses, relative), strict=True):
        np.minimum.at(own, numbers, table[is_outside].ravel())
    places = np.concatenate([support, others])
    return Band(
        rows=data.rows[places],
        weights=data.weights[places],
        samples=data.X[others],
        clearance=Clearance(*least),
        cache_bytes=cache_bytes,
    )


def nu_masses(nu: float, scheme: Scheme, labels: Indices, weights: Floats) -> Floats:
    """Each pair's Σα for a C of 1. The sums are exactly rounded, so that no order shows in them."""
    order, ends = np.argsort(labels), np.bincount(labels, minlength=scheme.n_classes).cumsum()
    totals = np.array([math.fsum(own.tolist()) for own in np.split(weights[order], ends[:-1])])
    pairs = totals[scheme.pairs]
    # Each class supplies half, so at the largest ν rounding must not make it too much.
    return np.minimum(nu * pairs.sum(axis=1), 2 * np.nextafter(pairs.min(axis=1), 0))
