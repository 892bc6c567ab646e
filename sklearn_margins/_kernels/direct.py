"""One sample against many, straight from dense features, inside compiled code.

The sources are faster on blocks, but take some 100 µs of Python to set up. This way takes none,
so it serves small problems and the prediction of a few samples.
"""

from typing import NamedTuple, Self

import numpy as np

from .._runtime.arrays import Data, Floats, Indices
from .._runtime.compile import compiled, inlined
from .families import EXPANDED_DISTANCE, PRODUCT, Kernel
from .formula_calls import address_of, call_formula
from .samples import LARGEST_VALUE

#: Features are taken this many at a time, so that a sum is loaded and stored less often.
FEATURES_PER_PASS = 4
# Below this size of a feature no sum can overflow. Larger ones get the checks of the other sources.
_LARGEST_FEATURE = 1e30
_FLOAT64 = np.dtype(np.float64)


class DirectFormula(NamedTuple):
    """A kernel, in the form that compiled code takes. It holds an address, so never pickle it."""

    is_distance: bool
    address: int
    gamma: float
    coef0: float
    degree: int

    @classmethod
    def of(cls, kernel: Kernel) -> Self:
        address = address_of(kernel.family.formula, _FLOAT64)
        numbers = float(kernel.gamma), float(kernel.coef0), int(kernel.degree)
        return cls(kernel.is_distance_based, address, *numbers)


#: For compiled code that takes a formula, and will not use it.
NO_FORMULA = DirectFormula(False, 0, 0.0, 0.0, 0)


def is_direct(kernel: Kernel, X: Data) -> bool:
    """Whether ``direct_row`` can compute this kernel on these samples."""
    argument = kernel.family.argument
    has_formula = argument is EXPANDED_DISTANCE or (
        argument is PRODUCT and not kernel.is_normalized
    )
    if not (has_formula and isinstance(X, np.ndarray)):
        return False
    largest = max(-X.min(), X.max()) if X.size else np.inf
    if not largest < _LARGEST_FEATURE:
        return False
    if kernel.is_distance_based:
        return True
    ceiling = kernel.family.ceiling(kernel, np.array([X.shape[1] * largest**2]))
    return bool(ceiling[0] <= LARGEST_VALUE)


def direct_diagonal(kernel: Kernel, X: Floats) -> Floats:
    return np.ones(len(X)) if kernel.is_distance_based else kernel.of_products((X * X).sum(axis=1))


def direct_error(kernel: Kernel, n_features: int) -> float:
    """As ``Gram.relative_error``: one sum, whose error a power multiplies by its degree."""
    return float(np.finfo(np.float64).eps * (n_features + 16) * max(kernel.degree, 1))


def padded_width(n_features: int) -> int:
    return (n_features + FEATURES_PER_PASS - 1) // FEATURES_PER_PASS * FEATURES_PER_PASS


def as_columns(X: Floats) -> Floats:
    columns = np.zeros((padded_width(X.shape[1]), len(X)))
    columns[: X.shape[1]] = X.T
    return columns


@inlined
def transpose_into(X: Floats, rows: Indices, columns: Floats) -> None:
    """Make the samples at ``rows`` the ``columns``, whose features are padded with zeros."""
    for place in range(len(rows)):
        for feature in range(X.shape[1]):
            columns[feature, place] = X[rows[place], feature]
        for feature in range(X.shape[1], len(columns)):
            columns[feature, place] = 0.0


@inlined
def direct_row(
    formula: DirectFormula, source: Floats, i: int, columns: Floats, out: Floats
) -> None:
    """The kernel between column ``i`` of ``source`` and all the ``columns``, both padded."""
    n = np.uint64(len(out))
    for t in range(n):
        out[t] = 0.0
    for f in range(0, len(columns), FEATURES_PER_PASS):
        x0, x1, x2, x3 = source[f, i], source[f + 1, i], source[f + 2, i], source[f + 3, i]
        if formula.is_distance:  # Differences do not cancel, so the samples need no centring.
            for t in range(n):
                d0, d1 = x0 - columns[f, t], x1 - columns[f + 1, t]
                d2, d3 = x2 - columns[f + 2, t], x3 - columns[f + 3, t]
                out[t] -= 0.5 * (d0 * d0 + d1 * d1 + d2 * d2 + d3 * d3)
        else:
            for t in range(n):
                first_two = x0 * columns[f, t] + x1 * columns[f + 1, t]
                out[t] += first_two + x2 * columns[f + 2, t] + x3 * columns[f + 3, t]
    call_formula(formula.address, out, formula.gamma, formula.coef0, formula.degree)


@compiled
def add_direct_sums(
    formula: DirectFormula,
    new: Floats,
    columns: Floats,
    starts: Indices,
    outputs: Indices,
    weights: Floats,
    sums: Floats,
) -> None:
    """For each column of ``new``, add its kernel values to a row of ``sums``, by ``RowWeights``."""
    row = np.empty(columns.shape[1])
    for i in range(len(sums)):
        direct_row(formula, new, i, columns, row)
        for t in range(len(row)):
            for k in range(np.uint64(starts[t]), np.uint64(starts[t + 1])):
                sums[i, np.uint64(outputs[k])] += weights[k] * row[t]
