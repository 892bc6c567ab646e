"""Weigh each feature by how fast a fitted function changes along it.

This is the diagonal of the average gradient outer product, as in Radhakrishnan, Beaglehole, Pandit
and Belkin's recursive feature machines. All of it reads training samples alone.
"""

from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from ..._core.model import FittedClassifier, FittedModel
from ..._kernels import Kernel
from ..._kernels.gradients import mean_squared_slopes
from ..._runtime.arrays import Data, Floats
from ..._runtime.notices import gathering_warnings
from .trials import Search, Trial

# The gradients are taken at no more than so many samples, and the gaps between so many pairs.
_MOST_SAMPLES, _N_PAIRS = 512, 1000
# A gap is the median of the means of so many sets of pairs, which one outlying cell cannot move.
_N_SETS = 9
import os

POINTS = os.environ.get("POINTS", "train")


class Gaps(NamedTuple):
    """For each feature, the mean size and the mean square of two samples' difference."""

    absolute: Floats
    squared: Floats

    @classmethod
    def of(cls, X: Data) -> Self:
        order = np.random.default_rng(0).permutation(X.shape[0])[: _N_PAIRS + 1]
        with np.errstate(over="ignore"):
            sizes = abs(X[order[1:]] - X[order[:-1]])
            squares = sizes.multiply(sizes) if sp.issparse(sizes) else sizes * sizes
            return cls(_robust_mean(sizes), _robust_mean(squares))

    def gammas(self, kernel: str, scales: Floats) -> Floats:
        """For the features times these ``scales``, with a typical pair at a distance of 1."""
        is_squared = Kernel(kernel).family.argument.is_squared
        scales = scales / (scales.max() or 1.0)
        gammas = scales**2 if is_squared else scales
        return gammas / (gammas @ (self.squared if is_squared else self.absolute) or 1.0)

    @property
    def equalising_scales(self) -> Floats:
        """What ``StandardScaler`` would multiply the features by, up to a constant."""
        spreads = np.sqrt(self.squared)
        return np.divide(1, spreads, out=np.zeros(len(spreads)), where=spreads > 0)


def slopes_in_trial(search: Search, trial: Trial) -> Floats:
    fold = search.fold(search, trial)
    with gathering_warnings():  # They were given when this candidate was scored.
        return slopes(fold.last_model(), fold.data.X, search.cache_bytes)


def importances(model: FittedModel, X: Data, cache_bytes: float) -> Floats:
    """How far f moves with a typical change in each feature, as a share of the sum over all."""
    moves = slopes(model, X, cache_bytes) * np.sqrt(Gaps.of(X).squared)
    return moves / (moves.sum() or 1.0)


def slopes(model: FittedModel, X: Data, cache_bytes: float) -> Floats:
    """The root mean square of ∂f/∂xⱼ. With many classes, f parts a sample's two likeliest."""
    if POINTS == "sv":
        X = model.samples
    X = X[np.sort(np.random.default_rng(0).permutation(X.shape[0])[:_MOST_SAMPLES])]
    expansion = model.expansion
    if not len(expansion.basis):
        return np.zeros(X.shape[1])
    weights = expansion.weights
    parts = weights.values, weights.outputs, weights.starts
    by_function = sp.csr_array(parts, shape=(len(expansion.basis), weights.n_outputs))
    coefficients = sp.csc_array(by_function @ _functions_that_matter(model, X, cache_bytes))
    return np.sqrt(mean_squared_slopes(expansion.basis, coefficients, X))


def _functions_that_matter(model: FittedModel, X: Data, cache_bytes: float) -> sp.csc_array:
    """Functions × samples: the factor of each of the model's functions in each sample's f."""
    samples = np.arange(X.shape[0])
    if not (isinstance(model, FittedClassifier) and model.n_classes > 2):
        return sp.csc_array(np.ones((1, len(samples))))
    scheme, shape = model.scheme, (model.scheme.n_problems, len(samples))
    scores = model.evaluate(X, cache_bytes, model.class_scores)
    first, second = np.sort(np.argpartition(scores, -2, axis=1)[:, -2:], axis=1).T
    ones = np.ones(len(samples))
    if scheme.pairwise:
        return sp.csc_array((ones, (scheme.pair_numbers(first, second), samples)), shape)
    return sp.csc_array((ones, (first, samples)), shape) - sp.csc_array(
        (ones, (second, samples)), shape
    )


def _robust_mean(values: Data) -> Floats:
    """A feature that seldom differs has a median of 0, and gets its plain mean."""
    n_sets = min(_N_SETS, values.shape[0])
    if not n_sets:
        return np.zeros(values.shape[1])
    means = np.array([np.ravel(values[start::n_sets].mean(axis=0)) for start in range(n_sets)])
    medians = np.median(means, axis=0)
    return np.where(medians > 0, medians, means.mean(axis=0))
