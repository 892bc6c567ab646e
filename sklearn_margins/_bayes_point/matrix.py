"""Kernel values in one array, checked to be small enough for the sums that EP makes of them."""

import numpy as np

from .._kernels import Gram
from .._kernels.families import OVERFLOW_REMEDY
from .._runtime.arrays import Floats
from .._runtime.linalg import strips
from .._runtime.threads import parallel_map

# Larger kernel values could overflow once they are summed, or the largest noise is added.
_LARGEST_VALUE = 1e280


def whole_matrix(gram: Gram) -> Floats:
    matrix = gram.block()
    parallel_map(lambda rows: check_size(matrix[rows]), strips(len(matrix)))
    return matrix


def check_size(values: Floats) -> None:
    if not np.abs(values).max() < _LARGEST_VALUE:
        raise ValueError(f"The kernel overflows on X. {OVERFLOW_REMEDY}")
