"""The Bayes point for many samples: the mean of perceptrons, each of unit length.

A converged perceptron is a point of version space, and another order of the samples gives another.
"""

import math
from typing import NamedTuple

import numpy as np

from .._kernels import Gram
from .._perceptron.learner import Policy
from .._perceptron.solve import solve as run_perceptron
from .._runtime.arrays import Floats, Indices
from .._runtime.cluster import distribute
from .._runtime.progress import Progress
from ..exceptions import NotSeparableError
from .calibration import OBSERVED
from .centre import Centre
from .ep.posterior import indefinite_kernel
from .matrix import whole_matrix
from .noise.search import feature_variance
from .outliers import capped_mean, capping_factors, ceiling

# One sample in this many, up to a limit, is used to calibrate the probabilities.
_CALIBRATION_STRIDE, _MOST_CALIBRATION_SAMPLES = 10, 2000
# A rare class lends a quarter of its samples, up to this many, so that it is calibrated too.
_FEWEST_OF_A_CLASS = 10
# From this many samples on, the perceptrons run in float32 if their noise hides its rounding.
_MANY_ROWS = 10_000
# The noise hides a rounding error that is this many times smaller.
_NOISE_OVER_ROUNDING = 10
# The noise is this many times the rate of mistakes, but at least this share of k(x, x). Less noise
# takes more epochs, and more blurs the boundary.
_NOISE_PER_MISTAKE, _LEAST_NOISE_SHARE = 2, 1 / 32
# A typical |f| is taken to be this many deviations. The calibration corrects that guess.
_TYPICAL_Z = 2
# Rounding cannot take the squared norm of a sum of unit vectors this far below 0.
_NEGATIVE_SQUARE = -1e-6


def small_diagonal(diagonal: Floats) -> float:
    """The lowest decile of k(x, x). An intercept or a noise far above it drowns short samples."""
    positive = diagonal[diagonal > 0]
    return float(np.quantile(positive, 0.1)) if len(positive) else 1.0


class Ensemble(NamedTuple):
    """What the perceptrons share."""

    gram: Gram  #: K + constant
    signs: Floats  #: problems × samples
    weights: Floats
    originals: Indices | None  #: equal for the copies of a sample, unless they are ``OBSERVED``
    noise: float
    max_epochs: int
    cache_bytes: float
    seed: int
    progress: Progress

    def noises(self) -> Floats:
        """An outlying sample's is in proportion to its k(x, x), or it could err in every epoch."""
        diagonal = self.gram.diagonal()
        outlying = diagonal > ceiling(diagonal, self.weights)
        scales = np.where(outlying, diagonal / small_diagonal(diagonal), 1.0)
        return scales * self.noise / self.weights

    def calibration_samples(self) -> Indices:
        """A random few, topped up with members of the classes that they hardly include."""
        n = len(self.gram)
        count = min(math.ceil(n / _CALIBRATION_STRIDE), _MOST_CALIBRATION_SAMPLES)
        rng = np.random.default_rng(self.seed)
        parts = [rng.choice(n, count, replace=False)]
        members = self.signs > 0 if len(self.signs) > 1 else self.signs == [[-1], [1]]
        for own in map(np.flatnonzero, members):
            others = np.setdiff1d(own, parts[0])
            wanted = min(_FEWEST_OF_A_CLASS, (len(own) + 2) // 4)
            missing = wanted - (len(own) - len(others))
            parts.append(rng.choice(others, max(missing, 0), replace=False))
        return np.concatenate(parts)

    def with_copies(self, samples: Indices) -> Indices:
        """These samples, and then the other copies of them."""
        if self.originals is None:
            return samples
        is_copy = np.isin(self.originals, self.originals[samples]) & (self.originals != OBSERVED)
        return np.concatenate([samples, np.setdiff1d(np.flatnonzero(is_copy), samples)])


class _Member(NamedTuple):
    coefficients: Floats  #: of unit vectors: the problems, then their twins
    n_epochs: int
    converged: bool


def noise_share(gram: Gram, signs: Floats, cache_bytes: float) -> float:
    """The share of k(x, x) that the noise must be for the perceptrons to take tens of epochs.

    An epoch costs in proportion to its mistakes, and a sample on the wrong side needs about
    k(x, x) / noise of them. So the noise follows the rate of mistakes in one pass over ``gram``.
    """
    run = run_perceptron(gram, signs, _step_sizes(gram), Policy(1), cache_bytes)
    mistake_rate = np.count_nonzero(run.coefficients) / signs.size
    return float(max(_NOISE_PER_MISTAKE * mistake_rate, _LEAST_NOISE_SHARE))


def variance_share(gram: Gram) -> float:
    """The samples' variance in feature space, as a share of k(x, x)."""
    weights = np.ones(len(gram))
    size = capped_mean(gram.diagonal(), weights)
    return feature_variance(whole_matrix(gram), weights) / size if size > 0 else 1.0


def converging_noise(ensemble: Ensemble, samples: Indices) -> float:
    """The noise that these samples call for. ``ensemble``'s own is ignored."""
    gram, signs = ensemble.gram.restrict(samples), ensemble.signs[:, samples]
    size = small_diagonal(ensemble.gram.with_constant(0).diagonal())
    return float(noise_share(gram, signs, ensemble.cache_bytes) * size * ensemble.weights.mean())


def average_perceptrons(
    ensemble: Ensemble, n_perceptrons: int
) -> tuple[list[Centre], Floats, Indices]:
    """The centres, and some samples with the values that a mean which never saw them has there."""
    gram, signs, samples = ensemble.gram, ensemble.signs, ensemble.calibration_samples()
    ensemble = ensemble._replace(gram=_fastest_gram(ensemble))
    # In turn, so that one cache is held at a time; the threads share each perceptron's tiles.
    members = distribute(_run_member, ensemble, range(n_perceptrons), 1, ensemble.progress.report)
    means, twins = np.split(np.mean([member.coefficients for member in members], axis=0), 2)
    scores, held_out = signs * evaluate(gram, means, None), evaluate(gram, twins, samples).T
    n_epochs = max(member.n_epochs for member in members)
    converged = all(member.converged for member in members)
    # The classes share one scale.
    capped = scores * np.sqrt(capping_factors((scores**2).sum(axis=0), ensemble.weights))
    deviation = float(np.abs(capped).mean() / _TYPICAL_Z) or 1.0
    centres = [
        Centre(own, own_scores, deviation, ensemble.noise, n_epochs, converged)
        for own, own_scores in zip(means, scores, strict=True)
    ]
    return centres, held_out, samples


def _fastest_gram(ensemble: Ensemble) -> Gram:
    """The Gram in float32, where that saves time and the noise hides its rounding."""
    gram, least_noise = ensemble.gram, ensemble.noise / ensemble.weights.max()
    worthwhile = least_noise and len(gram) >= _MANY_ROWS and not gram.with_constant(0).features()
    float32 = gram.in_float32() if worthwhile else None
    if float32 is None:
        return gram
    by_row, by_column = float32.rounding()
    # Every sample must pass, or a rare class far from the rest could be lost. A long sample takes
    # short steps, so its rounding counts for as much less.
    lengths = np.maximum(gram.diagonal() / small_diagonal(gram.diagonal()), 1.0)
    return (
        float32
        if (by_row * by_column / lengths).max() < least_noise / _NOISE_OVER_ROUNDING
        else gram
    )


def _step_sizes(gram: Gram) -> Floats:
    """The normalised perceptron's: each update has unit length."""
    diagonal = gram.diagonal()
    return 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1.0))


def evaluate(gram: Gram, coefficients: Floats, columns: Indices | None) -> Floats:
    support = np.flatnonzero(coefficients.any(axis=0))
    return gram.combine(support, coefficients[:, support].T, columns)


def _run_member(ensemble: Ensemble, number: int) -> _Member:
    """Each problem has a twin without the calibration samples and their copies.

    Those samples come last, so the two make mostly the same mistakes, and share their kernel rows.
    """
    rng = np.random.default_rng([ensemble.seed, number + 1])
    last = ensemble.with_copies(ensemble.calibration_samples())
    rest = np.setdiff1d(np.arange(len(ensemble.gram)), last)
    order = np.concatenate([rng.permutation(rest), rng.permutation(last)])
    gram = ensemble.gram.with_noise(ensemble.noises()).restrict(order)
    n_problems, signs = len(ensemble.signs), np.tile(ensemble.signs[:, order], (2, 1))
    signs[n_problems:, len(rest) :] = 0

    def report(fraction: float, n_mistakes: int) -> None:
        ensemble.progress.report(number, fraction, mistakes=n_mistakes)

    policy = Policy(ensemble.max_epochs)
    run = run_perceptron(
        gram, signs, _step_sizes(gram), policy, ensemble.cache_bytes, report=report
    )
    converged = all(run.converged[:n_problems])
    if (run.squared_norms < _NEGATIVE_SQUARE).any():
        raise indefinite_kernel()
    if not converged and not ensemble.noise:
        raise NotSeparableError(
            f"A perceptron found no classifier without training errors in max_iter="
            f"{ensemble.max_epochs} epochs, so version space may be empty. Use noise='auto', or "
            "raise max_iter."
        )
    coefficients = np.empty_like(run.coefficients)
    norms = np.sqrt(np.where(run.squared_norms > 0, run.squared_norms, 1.0))
    coefficients[:, order] = run.coefficients / norms[:, None]
    return _Member(coefficients, run.n_epochs, converged)
