"""What sample weights, class weights and repeated samples mean to the Bayes point."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import entr

from .._core.data import TrainingSet
from .._core.signatures import are_same_rows, exact_digest
from .._kernels.columns import UsedColumns
from .._runtime.arrays import Data, Floats, Indices
from .calibration import OBSERVED
from .noise.search import DistinctSamples
from .options import BayesPointOptions

# Copies that make up less than this share of the weight hardly move the choice of the noise.
_LEAST_SHARE_OF_COPIES = 0.1
# If fewer of the distinct samples than this occur just once, most new samples will be ones that
# were seen (Good and Turing's estimate), as with a few discrete features. The repeats are then
# real observations. A bootstrap sample, at 58%, is above the limit.
_LEAST_SHARE_OF_SINGLES = 0.5
# But weights above 1 leave no singles either. So each feature must also have at most so many
# values, and the samples must hold this share of the combinations of those values.
_MOST_VALUES, _LEAST_SHARE_OF_COMBINATIONS = 32, 0.5
# Repeated rows are no copies if more than this share of them occur with different labels.
_MOST_SHARE_DISPUTED = 0.1


class Weights(NamedTuple):
    counts: Floats  #: how many times each sample is counted
    observations: Floats  #: how many separate observations it is; 0 for a copy of another
    offsets: Floats  #: what the class weights add to each problem's log odds
    distinct: DistinctSamples | None  #: what chooses the noise; None for the samples as they are
    #: The position of the sample that each is a copy of, or ``OBSERVED`` if its weight counts real
    #: observations. None if that goes for nearly all.
    originals: Indices | None
    #: Whether large sample weights choose the noise as that many observations would.
    copies_are_evidence: bool


def read_weights(options: BayesPointOptions, data: TrainingSet, n_problems: int) -> Weights:
    counts, offsets = _counts_and_offsets(options, data, n_problems)
    copies = _find_copies(data, counts, options.unresolved_kernel.is_precomputed)
    chooses_noise = options.noise == "auto" and options.solver != "perceptron"
    if copies is None:
        observations = counts if _are_whole(counts) else np.ones(len(counts))
        are_large = np.maximum(counts - 1, 0).sum() >= _LEAST_SHARE_OF_COPIES * counts.sum()
        return Weights(counts, observations, offsets, None, None, bool(chooses_noise and are_large))
    originals, distinct = copies
    is_original = originals == np.arange(len(counts))
    observations = np.where(originals == OBSERVED, distinct.weights, is_original)
    return Weights(
        counts, observations, offsets, distinct if chooses_noise else None, originals, False
    )


def _counts_and_offsets(
    options: BayesPointOptions, data: TrainingSet, n_problems: int
) -> tuple[Floats, Floats]:
    """A class weight is a cost, and the decision of least cost multiplies a probability by it."""
    counts = np.ones(len(data.rows)) if data.sample_weight is None else data.sample_weight
    costs, no_offsets = data.class_weight[np.unique(data.labels)], np.zeros(n_problems)
    if options.noise == 0 and not options.label_noise:  # no error is allowed, at any cost
        return counts, no_offsets
    if not options.fit_intercept:  # nothing can be added, so cheap samples count for less
        return data.weights / costs.max(), no_offsets
    logs = np.log(costs) - np.log(costs.max())
    return counts, np.diff(logs) if n_problems == 1 else logs - logs.mean()


def _find_copies(
    data: TrainingSet, counts: Floats, precomputed: bool
) -> tuple[Indices, DistinctSamples] | None:
    """``Weights.originals`` and ``distinct``. None where copies are few, or are real observations.

    Copies come from weights that express importance, from oversampling or from a bootstrap. They
    always agree, which says nothing about the noise.
    """
    originals, positions = _originals(data, precomputed), np.arange(len(counts))
    could_be_observations = _could_be_counts(counts, originals, data.labels)
    times_seen = np.bincount(originals, counts if could_be_observations else None)
    # Equal samples with different labels were observed separately, and show the noise directly.
    is_observed = np.isin(originals, originals[data.labels != data.labels[originals]])
    n_repeated = np.count_nonzero(np.bincount(originals) > 1)
    often_disagree = len(np.unique(originals[is_observed])) > _MOST_SHARE_DISPUTED * n_repeated
    if _has_features(data, precomputed) and _recur_by_chance(data.X, times_seen):
        is_observed[:] = True
    originals[is_observed] = positions[is_observed]
    totals = np.bincount(originals, counts, len(counts))
    distinct = np.minimum(totals, 1.0)
    if often_disagree:  # Then the rows that agree met by chance too, and are held out one by one.
        originals = positions
    if could_be_observations:
        # One observation weighs as much as a typical sample that was observed once.
        singles = totals[~is_observed & (totals > 0)]
        distinct[is_observed] = counts[is_observed] / (np.median(singles) if len(singles) else 1)
        originals[is_observed] = OBSERVED
    if distinct.sum() > (1 - _LEAST_SHARE_OF_COPIES) * counts.sum():
        return None
    # One sample of enormous weight must not raise the noise until it drowns all the others.
    most = distinct.sum() * max(np.median(totals[totals > 0]), 1.0)
    mean_copies = np.minimum(totals, most).sum() / distinct.sum()
    return originals, DistinctSamples(distinct, max(float(mean_copies), 1.0))


def _could_be_counts(counts: Floats, originals: Indices, labels: Indices) -> bool:
    """Counts are whole, and a table of them has no need to list a sample and its label twice."""
    is_multiple = counts > 1
    n_different = len(np.unique((originals * (labels.max() + 1) + labels)[is_multiple]))
    is_table = n_different >= (1 - _LEAST_SHARE_OF_COPIES) * np.count_nonzero(is_multiple)
    return bool(is_table and _are_whole(counts))


def _are_whole(counts: Floats) -> bool:
    return bool((counts == np.round(counts)).all())


def _recur_by_chance(X: Data, times_seen: Floats | Indices) -> bool:
    """Whether most distinct samples are repeated, and the features allow few others."""
    distinct = np.flatnonzero(times_seen)
    times = times_seen[distinct]
    once = times.min() if np.ptp(times) else 1  # the whole set may have been copied
    if np.mean(times == once) >= _LEAST_SHARE_OF_SINGLES:
        return False
    return _fill_their_grid(sp.csc_array(UsedColumns.of(X).narrow(X)[distinct]))


def _fill_their_grid(samples: sp.csc_array) -> bool:
    """Whether these distinct samples hold most combinations of their features' values.

    The number of likely combinations is e to the sum of the features' entropies. A run of columns
    that exclude each other, as one-hot columns do, counts as one feature.
    """
    n_samples, entropy = samples.shape[0], 0.0
    is_open = np.ones(n_samples, bool)  # not yet settled by a column of this run
    for number in range(samples.shape[1]):
        column = samples[:, [number]].toarray().ravel()
        is_set = column > column.min()
        if not is_open[is_set].all():
            is_open[:] = True
        sizes = np.unique(column[is_open], return_counts=True)[1]
        entropy += is_open.mean() * entr(sizes / max(sizes.sum(), 1)).sum()
        if len(sizes) > _MOST_VALUES or entropy > np.log(n_samples / _LEAST_SHARE_OF_COMBINATIONS):
            return False
        is_open &= ~is_set
    return True


def _has_features(data: TrainingSet, precomputed: bool) -> bool:
    is_dense = isinstance(data.X, np.ndarray) and data.X.dtype.kind == "f" and data.X.ndim == 2
    return not precomputed and (is_dense or sp.issparse(data.X))


def _originals(data: TrainingSet, precomputed: bool) -> Indices:
    """For each sample, the position of one that stands for all those equal to it."""
    order = np.argsort(data.signatures, kind="stable")
    signatures = data.signatures[order]
    starts = np.append(True, ~are_same_rows(signatures[1:], signatures[:-1]))
    originals = np.empty(len(order), np.int64)
    originals[order] = order[starts][np.cumsum(starts) - 1]
    if not _has_features(data, precomputed):
        return originals
    # Far from the origin, different samples share a signature, so their values are compared.
    first_with: dict[bytes, int] = {}
    for sample in np.flatnonzero(np.bincount(originals)[originals] > 1).tolist():
        originals[sample] = first_with.setdefault(exact_digest(data.X, sample), sample)
    return originals
