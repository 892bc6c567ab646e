"""The kernel matrix as FᵀF + diag(residual), from its columns at a few samples, the *pivots*.

F is a partial Cholesky factor. With r pivots among m samples, a sweep of EP costs m·r², not m³.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._runtime import lapack
from ..._runtime.arrays import Floats, Indices, spans
from ..._runtime.linalg import (
    cholesky,
    cholesky_solve,
    cholesky_with_jitter,
    invert_lower,
    solve_upper,
)
from ..._runtime.threads import checkpoint, parallel_map

# Pivots are proposed this many at a time, for the speed of GEMM.
_BATCH = 128
# So many pivots cost little, and may show what a smaller noise would gain. No goal stops them.
_LEAST_RANK = 64
# A proposal that the others explain down to this share of the best one waits for a later batch.
_LEAST_PIVOT = 1e-2
# Every sample counts with at least this share of the mean importance. A pivot whose residual is far
# below another sample's would magnify the rounding at that one.
_LEAST_IMPORTANCE = 0.1
# A residual below this share of k(x, x) is rounding.
_ROUNDING = 1e-12
# Sums over the samples are cut into this many parts, whatever the number of threads.
_PARTS = 8
# This many samples are multiplied at a time, so that their features stay in the processor's cache.
_TILE = 1024
# The posterior covariance shrinks by the first of these shares that keeps it below the prior's in
# spite of rounding. A share of the prior's would be more than all of a small variance.
_JITTERS = (1e-10, 1e-6, 1e-2, 0.5)
#: Beyond this sum of the precisions times k(x, x), rounding in α shows in Kα.
STIFF = 1e8


class Factor(NamedTuple):
    """What is known of B = I + SKS, where f is observed with the precisions S²."""

    #: From the observed values, to the α for which f has the mean Kα. None if it is dear or rough.
    solve: Callable[[Floats], Floats] | None
    inverse_diagonal: Floats
    half_log_determinant: float


class LowRank(NamedTuple):
    """Stands in for the matrix in EP, which needs its diagonal, products and ``condition``."""

    features: Floats  #: F, pivots × samples
    pivots: Indices
    variances: Floats  #: k(x, x)
    residual: Floats  #: the part of k(x, x) that the pivots leave out, independent between samples

    @classmethod
    def without_pivots(cls, variances: Floats) -> "LowRank":
        return cls(np.empty((0, len(variances))), np.empty(0, np.int64), variances, variances)

    def diagonal(self) -> Floats:
        return self.variances

    def __matmul__(self, vector: Floats) -> Floats:
        return (self.features @ vector) @ self.features + self.residual * vector

    def restrict(self, samples: Indices) -> "LowRank":
        """The matrix of these samples. It has no ``expansion``, as its pivots may be left out."""
        return self._replace(
            features=self.features[:, samples],
            variances=self.variances[samples],
            residual=self.residual[samples],
        )

    def factor(self, precisions: Floats) -> Factor:
        damping = 1 + precisions * self.residual
        damped = precisions / damping
        lower = self._precision_factor(damped)
        half_log_determinant = np.log(lower.diagonal()).sum() + np.log(damping).sum() / 2
        leverages = damped * self.squared_lengths(invert_lower(lower.copy()), is_lower=True)
        inverse_diagonal = np.maximum(1 - leverages, np.finfo(np.float64).eps) / damping
        is_stiff = damped @ self.variances > STIFF

        def solve(targets: Floats) -> Floats:
            mean = cholesky_solve(lower, self.features @ (damped * targets))
            coefficients = damped * (targets - mean @ self.features)
            if is_stiff:  # One step of iterative refinement makes Fα that mean again.
                change = cholesky_solve(lower, mean - self.features @ coefficients)
                coefficients += damped * (change @ self.features)
            return coefficients

        return Factor(solve, inverse_diagonal, float(half_log_determinant))

    def expansion(self, coefficients: Floats) -> Floats:
        """The function Kα at new points, as coefficients of the kernel at the pivots alone."""
        return solve_upper(self._corner.T, self.features @ coefficients)

    def whitener(self, precisions: Floats) -> Floats:
        """W such that f's posterior variance at x is k(x, x) − ‖W k(pivots, x)‖²."""
        inverse = invert_lower(
            self._precision_factor(precisions / (1 + precisions * self.residual))
        )
        prior, covariance = np.eye(len(inverse)), inverse.T @ inverse
        learnt = cholesky_with_jitter(lambda jitter: prior - (1 - jitter) * covariance, _JITTERS)
        return learnt.T @ invert_lower(self._corner)

    def squared_lengths(self, transform: Floats, is_lower: bool = False) -> Floats:
        """The squared length of each column of ``transform @ F``."""

        def of_tile(samples: slice) -> Floats:
            if is_lower:
                lapack.multiply_from_left(transform, tile := self.features[:, samples].copy())
            else:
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

    @property
    def _corner(self) -> Floats:
        """The Cholesky factor of the kernel among the pivots."""
        return np.ascontiguousarray(np.tril(self.features[:, self.pivots].T))

    def _precision_factor(self, precisions: Floats) -> Floats:
        """For f = Fᵀw with w ~ N(0, I), the Cholesky factor of w's posterior precision."""
        return cholesky(self.moments(precisions) + np.eye(len(self.pivots)))


def working_bytes(rank: int, n_samples: int) -> float:
    """What one problem holds beside the features: sums, tiles and a few dozen vectors."""
    return 8.0 * ((_PARTS + 2) * rank**2 + _PARTS * _TILE * rank + _BATCH * n_samples)


def factorise(
    rows_of: Callable[[Indices], Floats],
    diagonal: Floats,
    max_rank: int,
    importances: Floats | None = None,
    goal: float = 0.0,
) -> LowRank:
    """Pick pivots in proportion to their residuals, times any ``importances``.

    It stops once the sum of those products is within the ``goal``. ``rows_of`` gives rows of the
    matrix. Always taking the largest would spend the pivots on isolated samples. The seed is fixed,
    because EP is deterministic.
    """
    rng, n_samples = np.random.default_rng(0), len(diagonal)
    features, residual = np.empty((min(max_rank, n_samples), n_samples)), np.maximum(diagonal, 0.0)
    importances = np.ones(n_samples) if importances is None else importances
    importances = np.maximum(importances, _LEAST_IMPORTANCE * importances.mean())
    pivots: list[int] = []
    while len(pivots) < len(features):
        needs = importances * residual
        if not needs.sum() > (goal if len(pivots) >= _LEAST_RANK else 0.0):
            break
        # Propose a batch. Sorting by these keys draws without replacement.
        known, candidates = features[: len(pivots)], np.flatnonzero(needs)
        if len(candidates) > _BATCH:
            keys = np.log(rng.exponential(size=len(candidates)) + 1e-300) - np.log(
                needs[candidates]
            )
            candidates = np.sort(candidates[np.argpartition(keys, _BATCH)[:_BATCH]])
        rows, at_candidates = rows_of(candidates), known[:, candidates]
        # A pivoted Cholesky factor of the batch keeps those that do not explain each other.
        roots = np.sqrt(importances[candidates])
        corner = rows.take(candidates, axis=1) - at_candidates.T @ at_candidates
        corner *= roots * roots[:, None]
        least = max(_LEAST_PIVOT * float(corner.diagonal().max()), 0.0)
        taken = lapack.factorise_with_pivots(corner, least)[: len(features) - len(pivots)]
        if not len(taken):  # their residuals were rounding
            residual[candidates] = 0.0
            continue
        new = features[len(pivots) : len(pivots) + len(taken)]
        np.take(rows, taken, axis=0, out=new, mode="clip")
        lower = corner[: len(taken), : len(taken)] / roots[taken, None]
        _eliminate(new, lower, np.ascontiguousarray(at_candidates.T[taken]), known)
        pivots.extend(candidates[taken])
        residual -= np.einsum("ij,ij->j", new, new)
        residual[residual < _ROUNDING * diagonal] = residual[candidates[taken]] = 0.0
    return LowRank(features[: len(pivots)], np.array(pivots, np.int64), diagonal, residual)


def _eliminate(rows: Floats, lower: Floats, at_pivots: Floats, known: Floats) -> None:
    """Turn the kernel ``rows`` of new pivots into their features, given the ``known`` ones."""

    def in_tile(samples: slice) -> None:
        if len(known):
            lapack.add_product(rows[:, samples], -1.0, at_pivots, known[:, samples])
        lapack.divide_from_left(lower, rows[:, samples])

    parallel_map(in_tile, spans(rows.shape[1], _TILE))
