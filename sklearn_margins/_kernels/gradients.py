"""How fast a kernel expansion changes along each feature, for the RBF and Laplacian kernels.

With t = z − x for RBF, or its sign for the Laplacian kernel, ∂k(x, z)/∂zⱼ is −γⱼ k(x, z) tⱼ, and
twice that for RBF.
"""

import numpy as np
import scipy.sparse as sp

from .._runtime.arrays import Data, Floats, Indices, spans
from .._runtime.compile import compiled, inlined
from .._runtime.threads import checkpoint
from .factory import gram_between
from .samples import Samples

_SAMPLES_AT_ONCE = 128


def mean_squared_slopes(basis: Samples, coefficients: sp.csc_array, X: Data) -> Floats:
    """For each feature, the mean over X of (∂f/∂xⱼ)². Each sample has a function f of its own.

    ``coefficients`` has a row for each point of the basis, and a column for each sample of X.
    """
    kernel, is_squared = basis.kernel, basis.kernel.family.argument.is_squared
    vectors, totals = _by_column(basis.X), np.zeros(X.shape[1])
    for span in spans(X.shape[0], _SAMPLES_AT_ONCE):
        checkpoint()
        terms = gram_between(basis, X[span]).block() * coefficients[:, span].toarray()
        terms = np.ascontiguousarray(terms)
        _add_squares(vectors, _by_column(X[span]), terms, terms.sum(axis=0), is_squared, totals)
    return np.square(kernel.shown_gamma * (1 + is_squared)) * totals / X.shape[0]


def _by_column(X: Data) -> tuple[Indices, Indices, Floats]:
    columns = sp.csc_array(X)
    return columns.indptr.astype(np.int64), columns.indices.astype(np.int64), columns.data


@inlined
def _direction(difference: float, is_squared: bool) -> float:
    sign = (1.0 if difference > 0 else 0.0) - (1.0 if difference < 0 else 0.0)
    return difference if is_squared else sign


@compiled
def _add_squares(
    vectors: tuple[Indices, Indices, Floats],
    samples: tuple[Indices, Indices, Floats],
    terms: Floats,
    sums: Floats,
    is_squared: bool,
    totals: Floats,
) -> None:
    """Every vector is first taken to be 0 in a feature, and those that are not are then mended."""
    starts, rows, values = vectors
    sample_starts, sample_rows, sample_values = samples
    n = np.uint64(len(sums))
    z, from_zero, slopes = np.empty(n), np.empty(n), np.empty(n)
    for feature in range(len(totals)):
        for i in range(n):
            z[i] = 0.0
        for k in range(sample_starts[feature], sample_starts[feature + 1]):
            z[sample_rows[k]] = sample_values[k]
        for i in range(n):
            from_zero[i] = _direction(z[i], is_squared)
            slopes[i] = sums[i] * from_zero[i]
        for k in range(starts[feature], starts[feature + 1]):
            own, x = terms[rows[k]], values[k]
            for i in range(n):
                slopes[i] += own[i] * (_direction(z[i] - x, is_squared) - from_zero[i])
        for i in range(n):
            totals[feature] += slopes[i] * slopes[i]
