"""Ridge regression on the labels ±1: a stand-in for the classifier that has a closed form.

It answers two questions before EP starts: at which noise the evidence may have a second peak,
and which samples lie so far on the wrong side that each could turn the classifier round.
"""

from typing import NamedTuple

import numpy as np

from ..._kernels import Gram
from ..._runtime.arrays import Floats, Indices, Mask
from ..ep.low_rank import LowRank, factorise
from ..outliers import capping_factors, largest_ordinary

# The regression describes the kernel by this many pivots, which costs about a sweep of EP.
RANK = 128
# Eigenvalues and variances below this share of the largest are float64's rounding.
_ROUNDING = 1e-15
# Ridges whose deviance, −2 ln evidence, is within this of the least do about equally well.
_DEVIANCE_TIE = 1.0
# A huge cell hides a smaller one in the same feature, so the samples are trimmed more than once.
_TRIMMING_ROUNDS = 2
# Pairs of a distance and an influence. A sample on the wrong side that exceeds both numbers of
# either pair is a gross error. The distance is its |f| over the largest ordinary one; the influence
# is the share of the explained variance that including it would undo. The pairs were set on the
# benchmark data with linear and cubic kernels, so that heavy tails alone hardly ever reach them.
_GROSS_ERROR_LIMITS = ((3.0, 0.15), (30.0, 0.005))


def leading_pivots(gram: Gram) -> LowRank:
    """The kernel matrix at the regression's rank."""
    return factorise(gram.block, gram.diagonal(), RANK)


class Regression(NamedTuple):
    """All that does not depend on the labels: the features, and their second moments' spectrum."""

    matrix: LowRank  #: with at least one pivot
    weights: Floats
    eigenvalues: Floats
    eigenvectors: Floats

    @classmethod
    def of(cls, matrix: LowRank, weights: Floats) -> "Regression":
        eigenvalues, eigenvectors = np.linalg.eigh(matrix.moments(weights))
        # Rounding blurs the weakest directions, so they must not count as known.
        least = _ROUNDING * (eigenvalues[-1] or matrix.diagonal().max())
        return cls(matrix, weights, np.maximum(eigenvalues, least), eigenvectors)

    @classmethod
    def capped(cls, matrix: LowRank, weights: Floats) -> "Regression":
        """An outlying sample counts only as much as the longest ordinary one."""
        return cls.of(matrix, weights * capping_factors(matrix.diagonal(), weights))

    @classmethod
    def trimmed(cls, matrix: LowRank, weights: Floats) -> "Regression":
        """The regression without the few samples that could each decide it on their own.

        At first those are the longest. Then they are those of greatest leverage, which also finds
        a huge cell in a feature that has been scaled down.
        """

        def without_largest(sizes: Floats) -> Regression:
            return cls.of(matrix, weights * (sizes <= largest_ordinary(sizes, weights)))

        regression = without_largest(matrix.diagonal())
        for _ in range(_TRIMMING_ROUNDS):
            regression = without_largest(regression.held_out_leverages())
        return regression

    def leverages(self, ridge: float) -> Floats:
        """The variance of each fitted value, as a multiple of the residual variance."""
        whitener = (self.eigenvectors / np.sqrt(self.eigenvalues + ridge)).T
        return self.matrix.squared_lengths(whitener)

    def held_out_leverages(self) -> Floats:
        """With one copy of each sample left out, so that trimmed and kept samples compare."""
        leverages = self.leverages(0.0)
        return leverages / np.maximum(1 - np.minimum(self.weights, 1) * leverages, _ROUNDING)

    def best_ridge(self, signs: Floats, ridges: Floats) -> int:
        """The position of the ridge of greatest evidence. The ridge plays the part of the noise."""
        total, ridges = self.weights.sum(), ridges[:, None]
        explained = (self._projections(signs) ** 2 / (self.eigenvalues + ridges)).sum(axis=1)
        variances = np.maximum(1 - explained / total, _ROUNDING)
        deviances = total * np.log(variances) + np.log1p(self.eigenvalues / ridges).sum(axis=1)
        # Of those that do about equally well, the largest is the easiest for EP.
        return int(np.flatnonzero(deviances <= deviances.min() + _DEVIANCE_TIE)[-1])

    def gross_errors(self, signs: Floats, labels: Indices, weights: Floats, ridges: Floats) -> Mask:
        """The samples far beyond all others on the wrong side of the problem with these ``signs``.

        ``labels`` are the samples' classes, and ``weights`` are those before trimming.
        """
        ridge = ridges[self.best_ridge(signs, ridges)]
        coefficients = self.eigenvectors @ (self._projections(signs) / (self.eigenvalues + ridge))
        values = coefficients @ self.matrix.features
        ordinary = largest_ordinary(np.abs(values), weights)
        errors = np.zeros(len(signs), bool)
        if (-signs * values).max() <= min(_GROSS_ERROR_LIMITS)[0] * ordinary:
            return errors

        # Cook's distance: by how much each sample, if included, would move the fitted values.
        leverages = self.leverages(ridge)
        steps = (signs - values) / (1 + leverages + self.matrix.residual / ridge)
        moved = steps**2 * leverages
        explained = self.weights @ (values - np.average(values, weights=self.weights)) ** 2
        for distance, influence in _GROSS_ERROR_LIMITS:
            errors |= (-signs * values > distance * ordinary) & (moved > influence * explained)
        # A rare class may lie far away as a whole, and that is no error.
        is_far_class = np.bincount(labels, np.where(errors, weights, -weights)) > 0
        return errors & ~is_far_class[labels]

    def _projections(self, signs: Floats) -> Floats:
        return (self.matrix.features @ (self.weights * signs)) @ self.eigenvectors
