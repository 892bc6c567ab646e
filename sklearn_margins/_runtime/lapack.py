"""A few routines of SciPy's LAPACK and BLAS, called without the GIL.

SciPy's Python wrappers keep it, so threads would take turns. They also copy a part of a matrix,
which these change in place. Every matrix is float64, with each of its rows in one piece. Fortran
sees the transpose, so its upper triangle is our lower one, and its left is our right.
"""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address

from .arrays import Floats, Indices


def factorise_in_place(matrix: Floats) -> bool:
    """Write L of LLᵀ over the lower triangle, and say whether the matrix had such a factor."""
    failure = ctypes.c_int()
    _call("lapack", "dpotrf", b"U", len(matrix), matrix, ctypes.byref(failure))
    return not failure.value


def factorise_with_pivots(matrix: Floats, least_pivot: float) -> Indices:
    """The same for matrix[pivots, pivots], in the top left corner. Return those pivots."""
    order, work = np.empty(len(matrix), np.intc), np.empty(2 * len(matrix))
    rank, failure = ctypes.c_int(), ctypes.c_int()
    results = order, ctypes.byref(rank), least_pivot, work, ctypes.byref(failure)
    _call("lapack", "dpstrf", b"U", len(matrix), matrix, *results)
    return order[: rank.value].astype(np.int64) - 1


def invert_in_place(lower: Floats) -> None:
    _call("lapack", "dtrtri", b"U", b"N", len(lower), lower, ctypes.byref(ctypes.c_int()))


def multiply_from_left(lower: Floats, matrix: Floats, factor: float = 1.0) -> None:
    """matrix ← factor · lower @ matrix."""
    _call("blas", "dtrmm", b"R", b"U", b"N", b"N", *matrix.shape[::-1], factor, lower, matrix)


def multiply_from_right(matrix: Floats, lower: Floats) -> None:
    """matrix ← matrix @ lower."""
    _call("blas", "dtrmm", b"L", b"U", b"N", b"N", *matrix.shape[::-1], 1.0, lower, matrix)


def divide_from_left(lower: Floats, matrix: Floats) -> None:
    """matrix ← lower⁻¹ @ matrix."""
    _call("blas", "dtrsm", b"R", b"U", b"N", b"N", *matrix.shape[::-1], 1.0, lower, matrix)


def divide_by_transpose(matrix: Floats, lower: Floats) -> None:
    """matrix ← matrix @ lower⁻ᵀ."""
    _call("blas", "dtrsm", b"L", b"U", b"T", b"N", *matrix.shape[::-1], 1.0, lower, matrix)


def add_product(out: Floats, factor: float, left: Floats, right: Floats) -> None:
    """out += factor · left @ right. Either of the two may be the transpose of a matrix."""
    flags = [b"N" if each.strides[1] == each.itemsize else b"T" for each in (right, left)]
    a, b = (m if flag == b"N" else m.T for m, flag in zip((right, left), flags, strict=True))
    _call("blas", "dgemm", *flags, *out.shape[::-1], len(right), factor, a, b, 1.0, out)


def _call(library: str, name: str, *arguments: Any) -> None:
    """Fortran takes everything by its address, and after each matrix the length of a row."""
    pointers: list[Any] = []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            pointers.append(ctypes.c_void_p(argument.ctypes.data))
            if argument.ndim == 2:
                pointers.append(ctypes.byref(ctypes.c_int(_row_stride(argument))))
        elif isinstance(argument, float):
            pointers.append(ctypes.byref(ctypes.c_double(argument)))
        elif isinstance(argument, int):
            pointers.append(ctypes.byref(ctypes.c_int(argument)))
        else:
            pointers.append(argument)
    _routine(library, name)(*pointers)


def _row_stride(matrix: Floats) -> int:
    """A wrong layout would not raise an error in Fortran, but overwrite other memory."""
    n_rows, n_columns = matrix.shape
    if matrix.dtype != np.float64 or (matrix.size > n_rows and matrix.strides[1] != 8):
        raise TypeError("LAPACK needs float64, with each row in one piece.")
    return max(matrix.strides[0] // 8 if n_rows > 1 else 0, n_columns, 1)


@cache
def _routine(library: str, name: str) -> Any:
    return ctypes.CFUNCTYPE(None)(
        get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    )
