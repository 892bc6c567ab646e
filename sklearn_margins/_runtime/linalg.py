"""Dense linear algebra in tiles, which share the thread pool and obey Ctrl-C.

One LAPACK call on a large matrix would do neither. The tiles are fixed, so the rounding
does not depend on the number of threads. Matrices are C-ordered float64.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import product

import numpy as np
from scipy.linalg import blas

from . import lapack
from .arrays import Floats, Indices, spans
from .threads import parallel_map

# Three tiles of this order fit in the processor's cache, and GEMM is near its peak on them.
_TILE = 256
# A pass over this many entries takes about a millisecond.
_STRIP_ENTRIES = 2**19
# A factor grows by so many columns at a time, since LAPACK is slower than GEMM. Up to the second
# order, one call of LAPACK is quicker than the steps.
_STEP, _SMALL = 128, 320
# Fewer multiplications than this are not worth a task of their own.
_TASK_WORK = 2**24
_LOWER = np.tri(_SMALL)
# The relative error of a kernel value that was summed in each precision, generously.
_FLOAT32_ROUNDING, _FLOAT64_ROUNDING = 1e-6, 1e-12


def strips(n: int) -> list[slice]:
    """Runs of rows of an n × n matrix, each a short task for work that is linear in its size."""
    return spans(n, _STRIP_ENTRIES // max(n, 1))


def rescaled(
    matrix: Floats, scales: Floats, added: Floats | float = 0.0, points: Indices | None = None
) -> Floats:
    """diag(scales) · matrix[points, points] · diag(scales) + diag(added), as a new matrix."""
    n = len(scales)
    out = np.empty((n, n))

    def fill(rows: slice) -> None:
        values = matrix[rows] if points is None else matrix[points[rows]].take(points, axis=1)
        np.multiply(values, scales, out=out[rows])
        out[rows] *= scales[rows, None]

    parallel_map(fill, strips(n))
    out.flat[:: n + 1] += added
    return out


def multiply(left: Floats, right: Floats) -> Floats:
    """left @ right, for two matrices."""
    out = np.empty((left.shape[0], right.shape[1]))

    def fill(tile: tuple[slice, ...]) -> None:
        rows, columns = tile
        out[rows, columns] = left[rows] @ right[:, columns]

    parallel_map(fill, product(spans(len(out), _TILE), spans(out.shape[1], _TILE)))
    return out


def cholesky(matrix: Floats) -> Floats:
    """Overwrite a symmetric matrix with the lower triangular L of LLᵀ, or raise LinAlgError."""

    def eliminate(columns: slice, rows: slice) -> None:
        done = slice(columns.start)
        lapack.add_product(matrix[rows, columns], -1.0, matrix[rows, done], matrix[columns, done].T)

    def solve(columns: slice, rows: slice) -> None:
        eliminate(columns, rows)
        lapack.divide_by_transpose(matrix[rows, columns], matrix[columns, columns])
        matrix[columns, rows] = 0.0

    for columns in spans(len(matrix), _STEP if len(matrix) > _SMALL else _SMALL):
        corner = matrix[columns, columns]
        if columns.start:
            eliminate(columns, columns)
        if not (lapack.factorise_in_place(corner) and np.isfinite(corner.diagonal()).all()):
            raise np.linalg.LinAlgError("The matrix is not positive definite.")
        corner *= _LOWER[: len(corner), : len(corner)]
        parallel_map(partial(solve, columns), _tasks(columns.stop, len(matrix), columns.stop))
    return matrix


def cholesky_with_jitter(jittered: Callable[[float], Floats], jitters: Iterable[float]) -> Floats:
    """The factor of the first ``jittered(jitter)`` that has one, or raise LinAlgError.

    ``jittered`` returns a new matrix with that share of its diagonal added.
    """
    for jitter in jitters:
        with suppress(np.linalg.LinAlgError):
            return cholesky(jittered(jitter))
    raise np.linalg.LinAlgError("The matrix is not positive definite.")


def is_positive_semidefinite(matrix: Floats) -> bool:
    """Whether no eigenvalue is more negative than computing the matrix in float32 explains."""
    diagonal = np.abs(matrix.diagonal())
    rounding = _FLOAT32_ROUNDING * np.sqrt(len(matrix)) * diagonal
    allowed = rounding + _FLOAT64_ROUNDING * diagonal.max(initial=0.0) + np.finfo(np.float64).tiny
    try:
        cholesky(rescaled(matrix, np.ones(len(matrix)), allowed))
    except np.linalg.LinAlgError:
        return False
    return True


def invert_lower(lower: Floats) -> Floats:
    """Overwrite a Cholesky factor with its inverse."""

    def solve(rows: slice, strip: Floats, columns: slice) -> None:
        between, tile = slice(columns.stop, rows.start), lower[rows, columns]
        lapack.multiply_from_right(tile, lower[columns, columns])
        lapack.add_product(tile, 1.0, strip[:, between], lower[between, columns])
        lapack.multiply_from_left(lower[rows, rows], tile, -1.0)

    for rows in spans(len(lower), _STEP):
        lapack.invert_in_place(lower[rows, rows])
        strip = lower[rows, : rows.start].copy()
        parallel_map(partial(solve, rows, strip), _tasks(0, rows.start, rows.start))
    return lower


def cholesky_solve(lower: Floats, vector: Floats) -> Floats:
    """(LLᵀ)⁻¹ vector."""
    return solve_upper(lower.T, solve_upper(lower.T, vector, transposed=True))


def solve_upper(upper: Floats, vector: Floats, transposed: bool = False) -> Floats:
    """U⁻¹ vector, or U⁻ᵀ vector. BLAS refuses an empty one."""
    return blas.dtrsv(upper, vector, trans=transposed) if len(vector) else vector


def column_squares(matrix: Floats) -> Floats:
    """The squared length of each column."""

    def part(rows: slice) -> Floats:
        return np.einsum("ij,ij->j", matrix[rows], matrix[rows])

    return sum(parallel_map(part, strips(len(matrix))), np.zeros(matrix.shape[1]))


def _tasks(start: int, stop: int, depth: int) -> list[slice]:
    """Cut a strip whose entries each take about ``depth`` multiplications."""
    length = _STEP * max(_TASK_WORK // (_STEP**2 * max(depth, _STEP)), _TILE // _STEP)
    return [slice(first, min(first + length, stop)) for first in range(start, stop, length)]
