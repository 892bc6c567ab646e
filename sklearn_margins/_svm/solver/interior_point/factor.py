"""Explicit features for any kernel, by Cholesky factorisation with pivoting."""

import numpy as np
from scipy.linalg import lapack, solve_triangular

from ...._kernels import Gram
from ...._runtime.arrays import Floats, spans
from ...._runtime.threads import parallel_map

# Shares of k(x, x) that the pivots leave unexplained. Below the first, about twenty roundings, a
# point is in their span. Below the second, rounding is no excuse, and the kernel is indefinite.
_EXPLAINED, _INDEFINITE = 4e-15, -1e-3
# Pivots are taken in batches, so that BLAS does the work, from a pool of twice as many points.
_BATCH = 64
# A pivot must be this share of the largest in its batch, since a small one magnifies rounding.
_LEAST_PIVOT = 0.01
# A task eliminates this many points, whose values for a batch take 512 kB.
_POINTS_PER_TASK = 1024


def factorise(gram: Gram, max_rank: int) -> Floats | None:
    """G with K = GGᵀ to rounding; None if K is indefinite, or its rank is above ``max_rank``."""
    n, diagonal = len(gram), gram.diagonal()
    if diagonal.min() < 0:
        return None
    lengths = np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
    left_over = (diagonal > 0).astype(np.float64)
    factor, rank = np.empty((min(max_rank + _BATCH, n), n)), 0

    def eliminate(span: slice) -> None:
        rest = gram.block(pivots, np.arange(span.start, span.stop))
        rest /= lengths[pivots, None] * lengths[span]
        rest -= known.T @ factor[:rank, span]
        rest = solve_triangular(triangle, rest, lower=True, check_finite=False)
        factor[rank : rank + len(pivots), span] = rest
        left_over[span] -= np.einsum("ij,ij->j", rest, rest)

    while (largest := left_over.max()) > _EXPLAINED:
        if rank > max_rank or left_over.min() < _INDEFINITE:
            return None
        least = max(_LEAST_PIVOT * largest, _EXPLAINED)
        pool = np.argsort(-left_over, kind="stable")[: 2 * _BATCH]
        pool = pool[left_over[pool] > least]
        known = factor[:rank, pool]
        block = gram.block(pool, pool) / np.outer(lengths[pool], lengths[pool]) - known.T @ known
        np.fill_diagonal(block, left_over[pool])
        triangle, order, count, _ = lapack.dpstrf(block, tol=least, lower=1)
        order = order[: min(count, _BATCH)] - 1
        pivots, known, triangle = pool[order], known[:, order], triangle[: len(order), : len(order)]
        parallel_map(eliminate, spans(n, _POINTS_PER_TASK))
        left_over[pivots] = 0.0
        rank += len(pivots)
    if left_over.min() < _INDEFINITE:
        return None
    factor = factor[:rank]
    factor *= lengths
    return factor.T
