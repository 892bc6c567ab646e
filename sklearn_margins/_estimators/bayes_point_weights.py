"""What sample weights, class weights and repeated samples mean to the Bayes point."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .._fitted.signatures import are_same_rows, exact_digest
from .._runtime.arrays import Floats, Indices
from .._solvers.bayes_point.search import DistinctSamples
from .options import BayesPointOptions
from .training_set import TrainingSet

# Copies that make up less than this share of the weight hardly move the choice of the noise.
_LEAST_SHARE_OF_COPIES = 0.1
# If fewer of the distinct samples than this occur just once, most new samples will be ones that
# were seen (Good and Turing's estimate), as with a few discrete features. The repeats are then
# real observations. A bootstrap sample, at 58%, is above the limit.
_LEAST_SHARE_OF_SINGLES = 0.5


class Weights(NamedTuple):
    counts: Floats  #: how many times each sample is counted
    offsets: Floats  #: what the class weights add to each problem's log odds
    distinct: DistinctSamples | None  #: what chooses the noise; None for the samples as they are
    #: Whether large sample weights choose the noise as that many observations would.
    copies_are_evidence: bool


def read_weights(options: BayesPointOptions, data: TrainingSet, n_problems: int) -> Weights:
    counts, offsets = _counts_and_offsets(options, data, n_problems)
    if options.noise != "auto" or options.solver == "perceptron":
        return Weights(counts, offsets, None, False)
    distinct = _distinct_samples(options, data, counts)
    weights_are_copies = np.maximum(counts - 1, 0).sum() >= _LEAST_SHARE_OF_COPIES * counts.sum()
    return Weights(counts, offsets, distinct, bool(distinct is None and weights_are_copies))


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


def _distinct_samples(
    options: BayesPointOptions, data: TrainingSet, counts: Floats
) -> DistinctSamples | None:
    """None where copies are few, or are real observations.

    Copies come from weights that express importance, from oversampling or from a bootstrap. They
    always agree, which says nothing about the noise. A weight of k and k repeats are treated alike.
    """
    originals = _originals(data, options.unresolved_kernel.is_precomputed)
    totals = np.bincount(originals, counts, len(counts))
    distinct = np.minimum(totals, 1.0)
    # Equal samples with different labels were observed separately, and show the noise directly.
    disputed = np.isin(originals, originals[data.labels != data.labels[originals]])
    distinct[disputed] = counts[disputed]
    if distinct.sum() > (1 - _LEAST_SHARE_OF_COPIES) * counts.sum():
        return None
    could_be_observations = (counts == np.round(counts)).all()
    if could_be_observations and np.mean(totals[totals > 0] == 1) < _LEAST_SHARE_OF_SINGLES:
        return None
    # One sample of enormous weight must not raise the noise until it drowns all the others.
    mean_copies = np.minimum(totals, distinct.sum()).sum() / distinct.sum()
    return DistinctSamples(distinct, max(float(mean_copies), 1.0))


def _originals(data: TrainingSet, precomputed: bool) -> Indices:
    """For each sample, the position of one that stands for all those equal to it."""
    order = np.argsort(data.signatures, kind="stable")
    signatures = data.signatures[order]
    starts = np.append(True, ~are_same_rows(signatures[1:], signatures[:-1]))
    originals = np.empty(len(order), np.int64)
    originals[order] = order[starts][np.cumsum(starts) - 1]
    numeric = sp.issparse(data.X) or (isinstance(data.X, np.ndarray) and data.X.dtype.kind == "f")
    if precomputed or not numeric:
        return originals
    # Far from the origin, different samples share a signature, so their values are compared.
    first_with: dict[bytes, int] = {}
    for sample in np.flatnonzero(np.bincount(originals)[originals] > 1).tolist():
        originals[sample] = first_with.setdefault(exact_digest(data.X, sample), sample)
    return originals
