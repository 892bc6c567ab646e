"""The prior covariance of f, for a solver that can afford only parts of it."""

import math
from typing import NamedTuple

import numpy as np

from ..._kernels import Gram, SymmetricProduct
from ..._runtime.arrays import Floats, Indices
from ..ep.low_rank import LowRank, factorise
from ..ep.refined import Refined

# The squared rank is at most this multiple of the samples, which costs about what refining does.
# The rank may always reach the second figure. Beyond that, the features have at most the third.
_SQUARED_RANK_PER_SAMPLE, _LEAST_RANK_LIMIT, _MOST_ENTRIES = 50, 128, 5e7
# Pivots within that limit are cheap, and a faint direction that they miss may tell much about the
# labels. So they aim at this share of what they are allowed to miss.
_AIM_WITHIN_GOAL = 0.2
# Refining costs the square of the samples, so beyond so many the pivots may miss more. Beyond the
# second number they must do as they are, so that the work grows only in proportion.
_CHEAPLY_REFINED, _MOST_REFINED = 3000, 40_000
# Kernel values may be float32 if the limit on their rounding is below the first share of a site's
# variance, or the second of a screened value's deviation. The rounding itself is far below that.
_HARMLESS_IN_SOLVING, _HARMLESS_IN_SCREENING = 0.02, 0.2


def most_pivots(n_samples: int) -> int:
    affordable = min(math.sqrt(_SQUARED_RANK_PER_SAMPLE * n_samples), _MOST_ENTRIES / n_samples)
    return min(max(int(affordable), _LEAST_RANK_LIMIT), n_samples)


class Prior(NamedTuple):
    gram: Gram
    float32: Gram | None
    #: For one binary problem. It spares kernel values, and changes no result.
    cache_bytes: float

    def restrict(self, samples: Indices) -> "Prior":
        float32 = None if self.float32 is None else self.float32.restrict(samples)
        return Prior(self.gram.restrict(samples), float32, self.cache_bytes)

    def describe(
        self, precisions: Floats, goal: float, coefficients: Floats, must_refine: bool
    ) -> LowRank | Refined:
        """A stand-in for the matrix, for sites of about these precisions.

        The ``goal`` is for what the pivots miss, summed in units of each site's variance. If they
        fall short of it, the true kernel refines the mean, starting from the ``coefficients``.
        """
        gram, n_samples = self.gram, len(precisions)
        rank, aim = most_pivots(n_samples), _AIM_WITHIN_GOAL * goal
        low_rank = factorise(gram.block, gram.diagonal(), rank, precisions, aim)
        allowed = goal * max(n_samples / _CHEAPLY_REFINED, 1.0)
        allowed = 0.0 if must_refine else math.inf if n_samples > _MOST_REFINED else allowed
        if precisions @ low_rank.residual <= allowed:
            return low_rank
        if self.float32 is not None:
            by_row, by_column = self.float32.rounding()
            if (precisions * by_row * by_column).max() < _HARMLESS_IN_SOLVING:
                gram = self.float32
        # Working with the features takes about as much memory again as they do.
        product = SymmetricProduct(gram, self.cache_bytes - 2 * low_rank.features.nbytes)
        return Refined(low_rank, product, coefficients)

    def evaluate(
        self, basis: Indices, coefficients: Floats, samples: Indices, deviations: Floats | float
    ) -> Floats:
        """A function at these samples, with errors that are small beside the ``deviations``."""
        gram = self.gram
        if self.float32 is not None:
            by_row, by_column = self.float32.rounding()
            errors = np.linalg.norm(coefficients * by_row[basis]) * by_column[samples]
            if (errors < _HARMLESS_IN_SCREENING * deviations).all():
                gram = self.float32
        return gram.combine(basis, coefficients, samples)
