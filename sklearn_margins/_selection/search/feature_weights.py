"""Weigh each feature by how fast a fitted function changes along it.

This is the diagonal of the average gradient outer product, as in Radhakrishnan, Beaglehole, Pandit
and Belkin's recursive feature machines.
"""

from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from ..._core.model import FittedClassifier, FittedModel
from ..._kernels import Kernel
from ..._kernels.families import RANGE_REMEDY
from ..._kernels.gradients import mean_squared_slopes
from ..._runtime.arrays import Data, Floats, Indices
from ..._runtime.notices import gathering_warnings
from .trials import Search, Trial

# The gradients are taken at no more than so many support vectors, and gaps between so many pairs.
_MOST_VECTORS, _MOST_PAIRS = 512, 1000
# A gap is the median of the means of so many sets of pairs, which one outlying cell cannot move.
_N_SETS = 9
# Features are on uneven scales if one spreads this many times as far as another.
_UNEVEN = 4


class Gaps(NamedTuple):
    """For each feature, the mean size and the mean square of two samples' difference."""

    absolute: Floats
    squared: Floats

    @classmethod
    def of(cls, X: Data, rows: Indices) -> Self:
        rows = _some(rows, _MOST_PAIRS + 1)
        with np.errstate(over="ignore"):
            sizes = abs(X[rows[1:]] - X[rows[:-1]])
            squares = sizes.multiply(sizes) if sp.issparse(sizes) else sizes * sizes
            gaps = cls(_robust_mean(sizes), _robust_mean(squares))
            if not np.isfinite(gaps.squared.sum()):
                raise ValueError(f"The distances between the samples overflow. {RANGE_REMEDY}.")
        return gaps

    @property
    def are_uneven(self) -> bool:
        spreads = np.sqrt(self.squared[self.squared > 0])
        return bool(len(spreads) and spreads.max() > _UNEVEN * spreads.min())

    @property
    def standardising_scales(self) -> Floats:
        spreads = np.sqrt(self.squared)
        return np.divide(1, spreads, out=np.zeros(len(spreads)), where=spreads > 0)

    def plain_gamma(self, kernel: str) -> float:
        return float(self.gammas(kernel, np.ones(len(self.squared)))[0])

    def gammas(self, kernel: str, scales: Floats) -> Floats:
        """For the features times these ``scales``, with a typical pair at a distance of 1."""
        is_squared = Kernel(kernel).family.argument.is_squared
        scales = scales / (scales.max() or 1.0)
        gammas = scales**2 if is_squared else scales
        return gammas / (gammas @ (self.squared if is_squared else self.absolute) or 1.0)


def slopes_in_trial(search: Search, trial: Trial) -> Floats:
    with gathering_warnings():  # They were given when this candidate was scored.
        return slopes(search.fold(search, trial).last_model(), search.cache_bytes)


def importances(model: FittedModel, X: Data, cache_bytes: float) -> Floats:
    """How far f moves with a typical change in each feature, as a share of the sum over all."""
    moves = slopes(model, cache_bytes) * np.sqrt(Gaps.of(X, np.arange(X.shape[0])).squared)
    return moves / (moves.sum() or 1.0)


def slopes(model: FittedModel, cache_bytes: float) -> Floats:
    """The root mean square of ∂f/∂xⱼ at the support vectors, which is where f decides anything."""
    expansion, n_vectors = model.expansion, len(model.support)
    if not n_vectors:
        return np.zeros(model.samples.shape[1])
    X, weights = model.samples[_some(np.arange(n_vectors), _MOST_VECTORS)], expansion.weights
    parts = weights.values, weights.outputs, weights.starts
    by_function = sp.csr_array(parts, shape=(n_vectors, weights.n_outputs))
    coefficients = sp.csc_array(by_function @ _deciding_functions(model, X, cache_bytes))
    return np.sqrt(mean_squared_slopes(expansion.basis, coefficients, X))


def _deciding_functions(model: FittedModel, X: Data, cache_bytes: float) -> sp.csc_array:
    """Functions × samples: what makes up the f that parts each sample's two likeliest classes."""
    ones, samples = np.ones(X.shape[0]), np.arange(X.shape[0])
    if not (isinstance(model, FittedClassifier) and model.n_classes > 2):
        return sp.csc_array(ones[None])

    def marking(functions: Indices) -> sp.csc_array:
        return sp.csc_array((ones, (functions, samples)), (model.scheme.n_problems, len(samples)))

    scores = model.evaluate(X, cache_bytes, model.class_scores)
    first, second = np.sort(np.argpartition(scores, -2, axis=1)[:, -2:], axis=1).T
    if model.is_pairwise:
        return marking(model.scheme.pair_numbers(first, second))
    return marking(first) - marking(second)


def _some(rows: Indices, n_most: int) -> Indices:
    return np.random.default_rng(0).permutation(rows)[:n_most]


def _robust_mean(values: Data) -> Floats:
    """A feature that seldom differs has a median of 0, and gets its plain mean."""
    if not (n_sets := min(_N_SETS, values.shape[0])):
        return np.zeros(values.shape[1])
    # Runs, and not strides, since an outlying sample is in two pairs that follow each other.
    runs = np.array_split(np.arange(values.shape[0]), n_sets)
    means = np.array([np.ravel(values[run].mean(axis=0)) for run in runs])
    medians = np.median(means, axis=0)
    return np.where(medians > 0, medians, means.mean(axis=0))
