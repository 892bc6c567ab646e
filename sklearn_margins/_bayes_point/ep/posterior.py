"""The distribution whose mean is the Bayes point."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..._runtime.arrays import Floats, Indices, Mask
from ..._runtime.linalg import cholesky_with_jitter, rescaled
from .low_rank import LowRank
from .refined import Refined

# Shares of the diagonal that are added before a covariance is factorised. The first covers
# a singular kernel; the others, one that was computed in float32.
_JITTERS = (1e-10, 1e-8, 1e-6, 1e-4)
# The samplers' memory grows with the square of this many copies of a sample.
_MOST_COPIES = 16
# A gross error's noise is this many times its k(x, x), which is the prior variance of its f. Its
# label then says next to nothing, even where the other samples put f many deviations from 0.
_GROSS_ERROR_NOISE = 1e4
# From this many samples on, a factorisation takes longer than the Python of avoiding one.
_LARGE = 600
# A sample is long if k(x, x) is this many times the median. EP gives it at least this share of
# k(x, x) as noise, well above the rounding of its kernel values, and below the least jitter.
_LONG, _LEAST_NOISE_SHARE = 100, 1e-12


@dataclass(frozen=True)
class Posterior:
    """The law of f ~ N(0, matrix) at the training samples, given their labels.

    A label is the sign of f plus Gaussian noise of variance ``noise``, flipped with
    probability ``label_noise``. A sample of weight k was seen k times, with fresh noise each time.
    The *scores* are y·f, and the *noisy scores* include the noise.

    The cost of an error grows as f², so one sample with a huge cell could outvote all the others.
    The samples that are marked as ``gross_errors`` get so much noise that they cannot.
    """

    matrix: Floats | LowRank | Refined  #: K, plus the prior variance of the intercept
    signs: Floats
    weights: Floats
    noise: float
    label_noise: float = 0.0
    gross_errors: Mask | None = None

    @property
    def whole(self) -> Floats:
        """The matrix, for all that only works on a whole one."""
        assert isinstance(self.matrix, np.ndarray)
        return self.matrix

    @property
    def is_exact(self) -> bool:
        """Whether the matrix is whole, or has pivots that miss nothing."""
        matrix = self.matrix
        return not (
            matrix.residual.any() if isinstance(matrix, LowRank) else isinstance(matrix, Refined)
        )

    @property
    def is_large_and_plain(self) -> bool:
        """Whether EP's shortcuts pay. They need labels that are not flipped."""
        return len(self.signs) >= _LARGE and not self.label_noise

    @cached_property
    def noises(self) -> Floats:
        """The variance of each sample's noise."""
        noises = np.full(len(self.signs), float(self.noise))
        if self.gross_errors is None:
            return noises
        return np.maximum(noises, _GROSS_ERROR_NOISE * self.matrix.diagonal() * self.gross_errors)

    @cached_property
    def floored_noises(self) -> Floats:
        """The noises in EP. Rounding hides how two samples with the same huge cell differ."""
        diagonal = self.matrix.diagonal()
        long = (diagonal > _LONG * np.median(diagonal)) & (self.noise > 0)
        return np.maximum(self.noises, _LEAST_NOISE_SHARE * diagonal * long)

    def with_noise(self, noise: float) -> "Posterior":
        return replace(self, noise=noise)

    def with_weights(self, weights: Floats) -> "Posterior":
        """The samples of weight 0 are left out."""
        weighted, kept, matrix = (
            replace(self, weights=weights),
            np.flatnonzero(weights),
            self.matrix,
        )
        if weights.all():
            return weighted
        if isinstance(matrix, LowRank):
            return weighted.restrict(kept, matrix.restrict(kept))
        return weighted.restrict(kept, self.whole[np.ix_(kept, kept)])

    def restrict(self, samples: Indices, matrix: Floats | LowRank | Refined) -> "Posterior":
        """The posterior given these samples alone, whose matrix that is."""
        errors = None if self.gross_errors is None else self.gross_errors[samples]
        signs, weights = self.signs[samples], self.weights[samples]
        return Posterior(matrix, signs, weights, self.noise, self.label_noise, errors)

    def covariance(self, samples: Indices, noise: Floats | float) -> Floats:
        """The prior covariance of the noisy scores of these samples, which may repeat."""
        return rescaled(self.whole, self.signs[samples], noise, samples)


def copies_of_samples(weights: Floats, noisy: bool) -> tuple[Indices, Floats]:
    """Samples repeated as their weights say, for a solver that has a wall for each copy.

    Also the weight left to each copy, by which it divides its noise: 1 for whole weights up
    to ``_MOST_COPIES``. Without noise the copies would be one and the same wall.
    """
    counts = np.clip(np.ceil(weights), 1, _MOST_COPIES if noisy else 1).astype(np.int64)
    return np.repeat(np.arange(len(weights)), counts), np.repeat(weights / counts, counts)


def jittered_factor(covariance: Floats, variances: Floats) -> Floats:
    """The Cholesky factor of a covariance that may be singular, or have rounding errors.

    ``variances`` are the sizes to which those errors are relative. The jitter is added to
    ``covariance`` too, so that the two agree.
    """
    diagonal = covariance.diagonal().copy()

    def jittered(jitter: float) -> Floats:
        np.fill_diagonal(covariance, diagonal + (jitter * variances + np.finfo(np.float64).tiny))
        return rescaled(covariance, np.ones(len(covariance)))

    try:
        return cholesky_with_jitter(jittered, _JITTERS)
    except np.linalg.LinAlgError:
        raise indefinite_kernel() from None


def indefinite_kernel() -> ValueError:
    return ValueError(
        "The Bayes point needs a positive semi-definite kernel, the covariance of its prior, and "
        "this one is indefinite. Use 'rbf', 'linear', 'poly' with coef0 >= 0 or a matrix without "
        "negative eigenvalues, or else MaxMarginSVC."
    )
