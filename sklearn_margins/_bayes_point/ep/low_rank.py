"""The kernel matrix as FᵀF + diag(residual), from its columns at a few samples, the *pivots*.

F is a partial Cholesky factor. With r pivots among m samples, a sweep of EP costs m·r², not m³.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, solve_triangular

from ..._runtime.arrays import Floats, Indices, spans
from ..._runtime.linalg import cholesky, cholesky_solve, invert_lower, multiply
from ..._runtime.threads import checkpoint, parallel_map

# Pivots are proposed this many at a time, for the speed of GEMM.
_BATCH = 64
# A proposal that the others explain down to this share of the best one waits for a later batch.
_LEAST_PIVOT = 1e-2
# A residual below this share of k(x, x) is rounding.
_ROUNDING = 1e-12
# The mean residual may be this share of the noise, which then drowns what the pivots miss.
_RESIDUAL_TO_NOISE = 1 / 32
# Sums over the samples are cut into this many parts, whatever the number of threads.
_PARTS = 8
# This many samples are multiplied at a time, so that their features stay in the processor's cache.
_TILE = 1024


class LowRank(NamedTuple):
    """Stands in for the matrix in EP, which needs its diagonal, products and ``condition``."""

    features: Floats  #: F, pivots × samples
    pivots: Indices
    variances: Floats  #: k(x, x)
    residual: Floats  #: the part of k(x, x) that the pivots leave out, independent between samples
    mean_residuals: Floats  #: after the first pivot, the second, and so on

    def diagonal(self) -> Floats:
        return self.variances

    def __matmul__(self, vector: Floats) -> Floats:
        return (self.features @ vector) @ self.features + self.residual * vector

    def enough_for(self, noise: float) -> "LowRank":
        """Without the last pivots, if this noise hides what they add."""
        too_few = int(np.count_nonzero(self.mean_residuals > _RESIDUAL_TO_NOISE * noise))
        return self.truncated(max(too_few + 1, _BATCH))

    def truncated(self, rank: int) -> "LowRank":
        """With the first pivots only. What the others explained goes into the residual."""
        dropped = self.features[rank:]
        residual = self.residual + np.einsum("ij,ij->j", dropped, dropped)
        kept = slice(rank)
        return LowRank(
            self.features[kept],
            self.pivots[kept],
            self.variances,
            residual,
            self.mean_residuals[kept],
        )

    def restrict(self, samples: Indices) -> "LowRank":
        """The matrix of these samples. It has no ``expansion``, as its pivots may be left out."""
        return self._replace(
            features=self.features[:, samples],
            variances=self.variances[samples],
            residual=self.residual[samples],
        )

    def condition(self, precisions: Floats, targets: Floats) -> tuple[Floats, Floats, float]:
        """Observe f = ``targets`` with these precisions S², and let B = I + SKS.

        Returns the α for which f has the mean Kα, the diagonal of B⁻¹, and ½ ln det B.
        """
        damping = 1 + precisions * self.residual
        damped = precisions / damping
        lower, mean = self._regress(damped, targets)
        half_log_determinant = np.log(lower.diagonal()).sum() + np.log(damping).sum() / 2
        leverages = damped * self.squared_lengths(invert_lower(lower))
        inverse_diagonal = np.maximum(1 - leverages, np.finfo(np.float64).eps) / damping
        coefficients = damped * (targets - mean @ self.features)
        return coefficients, inverse_diagonal, float(half_log_determinant)

    def expansion(self, precisions: Floats, targets: Floats) -> Floats:
        """The same mean at new points, as kernel coefficients that are 0 but at the pivots."""
        _, mean = self._regress(precisions / (1 + precisions * self.residual), targets)
        coefficients = np.zeros(len(targets))
        coefficients[self.pivots] = solve_triangular(self.features[:, self.pivots], mean)
        return coefficients

    def squared_lengths(self, transform: Floats) -> Floats:
        """The squared length of each column of ``transform @ F``."""

        def of_tile(samples: slice) -> Floats:
            tile = transform @ self.features[:, samples]
            return np.einsum("ij,ij->j", tile, tile)

        return np.concatenate(parallel_map(of_tile, spans(len(self.variances), _TILE)))

    def moments(self, weights: Floats) -> Floats:
        """F diag(weights) Fᵀ."""

        def of_part(part: slice) -> Floats:
            features, roots = self.features[:, part], np.sqrt(weights[part])
            total = np.zeros((len(features), len(features)))
            for tile in spans(len(roots), _TILE):
                checkpoint()
                scaled = features[:, tile] * roots[tile]
                total += scaled @ scaled.T
            return total

        parts = spans(len(weights), max(-(-len(weights) // _PARTS), _TILE))
        return sum(parallel_map(of_part, parts), np.zeros(1))

    def _regress(self, precisions: Floats, targets: Floats) -> tuple[Floats, Floats]:
        """For f = Fᵀw with w ~ N(0, I): the Cholesky factor of w's precision, and w's mean."""
        lower = cholesky(self.moments(precisions) + np.eye(len(self.pivots)))
        return lower, cholesky_solve(lower, self.features @ (precisions * targets))


def working_bytes(rank: int, n_samples: int) -> float:
    """What one problem holds beside the features: sums, tiles and a few dozen vectors."""
    return 8.0 * ((_PARTS + 2) * rank**2 + _PARTS * _TILE * rank + _BATCH * n_samples)


def factorise(rows_of: Callable[[Indices], Floats], diagonal: Floats, max_rank: int) -> LowRank:
    """Pick pivots in proportion to their residuals. ``rows_of`` gives rows of the matrix.

    Always taking the largest would spend the pivots on isolated samples. The seed is fixed,
    because EP is deterministic.
    """
    rng, n_samples = np.random.default_rng(0), len(diagonal)
    features, residual = np.empty((min(max_rank, n_samples), n_samples)), np.maximum(diagonal, 0.0)
    pivots: list[int] = []
    mean_residuals: list[float] = []
    while len(pivots) < len(features) and residual.any():
        # Propose a batch, and find the part of its rows that the pivots so far leave unexplained.
        known = features[: len(pivots)]
        proposed = np.unique(rng.choice(n_samples, _BATCH, p=residual / residual.sum()))
        unexplained = rows_of(proposed) - multiply(known[:, proposed].T, known)
        # A pivoted Cholesky factor of the batch keeps those that do not explain each other.
        corner = unexplained[:, proposed]
        least = max(_LEAST_PIVOT * corner.diagonal().max(), 0.0)
        lower, order, count, _ = lapack.dpstrf(corner, tol=least, lower=1)
        if not count:  # their residuals were rounding
            residual[proposed] = 0.0
            continue
        count = min(count, len(features) - len(pivots))
        taken = order[:count] - 1
        new = solve_triangular(lower[:count, :count], unexplained[taken], lower=True)
        features[len(pivots) : len(pivots) + count] = new
        pivots.extend(proposed[taken])
        for feature in new:
            residual -= feature**2
            residual[residual < _ROUNDING * diagonal] = 0.0
            mean_residuals.append(residual.mean())
    return LowRank(
        features[: len(pivots)],
        np.array(pivots, np.int64),
        diagonal,
        residual,
        np.array(mean_residuals),
    )
