"""The numbers that gamma="scale" and gamma="auto" stand for, and what "scale" costs a bound."""

import math
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._runtime.arrays import Data, Floats, spans
from .._runtime.threads import parallel_map
from .costs import NUMBERS_PER_COPY
from .families import RANGE_REMEDY, Kernel
from .metrics import Metric, sums_from_constant

_LARGEST_GAMMA = 1e307  # The formulas multiply it by a small constant.
_SAMPLES_FOR_SHIFT = 64  # A mean that is only roughly right is enough to prevent cancellation.
# A gamma that was read from the samples keeps so many bits, so that a bound can pay for it.
_BITS = 24


def with_gamma(kernel: Kernel, gamma: Any, X: Data, weights: Floats | None) -> Kernel:
    """The kernel for the parameter ``gamma``, which may have a number for each feature."""
    if np.ndim(gamma) == 0:
        return kernel._replace(gamma=resolve_gamma(gamma, X, weights, kernel))
    gammas = np.array(gamma, np.float64)
    if not kernel.is_distance_based:
        raise ValueError(
            f"A gamma for each feature needs a kernel of a distance, such as 'rbf' or 'laplacian', "
            f"and the {kernel.name} kernel is none. Pass one number, and scale the features."
        )
    if len(gammas) != X.shape[1]:
        raise ValueError(
            f"gamma has {len(gammas)} values, and X has {X.shape[1]} features. Pass one for each "
            "feature, as the estimator gets them after any steps of a Pipeline."
        )
    return kernel._replace(gamma=resolve_gamma(gammas.max(), X, weights, kernel), gammas=gammas)


def resolve_gamma(gamma: float | str, X: Data, weights: Floats | None, kernel: Kernel) -> float:
    """The number for ``gamma``, with a weight of k counting as k copies of the sample.

    SVC's "scale", 1 / (n_features · X.var()), is one over the samples' mean squared distance from
    the point whose features all equal X.mean(). A ``kernel`` that has a metric of its own measures
    the distance from that point with its metric, so that it too ignores the unit of X.

    The result is rounded, by at most 6e-8 of itself, to a number that ``share_of_delta`` covers.
    """
    if not isinstance(gamma, str):
        if float(gamma) > _LARGEST_GAMMA:
            raise ValueError(f"gamma={gamma:g} overflows. Keep it below {_LARGEST_GAMMA:g}.")
        return float(gamma)
    if gamma == "auto":
        return 1.0 / X.shape[1]
    weights = np.ones(X.shape[0]) if weights is None else weights / weights.max()
    if metric := kernel.family.argument.metric:
        kernel.check_samples(X)
        spread = _typical_distance(metric(), X, weights)
    elif sp.issparse(X):
        spread = X.shape[1] * _sparse_variance(X, weights)
    else:
        spread = X.shape[1] * _dense_variance(X, weights)
    resolved = 1.0 / spread if spread else 1.0
    if not 0 < resolved <= _LARGEST_GAMMA:
        raise ValueError(
            "gamma='scale' overflows: the variance of X is out of float64's range. "
            "The dual coefficients or intercepts are not finite for such data. "
            f"{RANGE_REMEDY}."
        )
    mantissa, exponent = math.frexp(resolved)
    return math.ldexp(round(mantissa * 2**_BITS), exponent - _BITS)


def share_of_delta(gamma: float, n_features: int) -> float:
    """The share of δ at which a bound holds for a gamma of 24 bits, however that was chosen.

    The shares of all such numbers add up to 1. The mantissas share equally, and an exponent that
    is k away from that of 1 / n_features gets 2 / (3 (k + 1) (k + 2)).
    """
    k = abs(math.frexp(gamma)[1] - math.frexp(1 / n_features)[1])
    return 2 / (3 * (k + 1) * (k + 2)) / 2 ** (_BITS - 1)


def _typical_distance(metric: Metric, X: Data, weights: Floats) -> float:
    n_samples, n_features = X.shape
    if sp.issparse(X):
        starts, values = X.indptr.astype(np.int64), X.data
    else:
        starts, values = np.arange(n_samples + 1, dtype=np.int64) * n_features, X.ravel()
    with np.errstate(all="ignore"):
        mean = np.average(np.ravel(X.sum(axis=1)), weights=weights) / n_features
        # If X is constant, rounding must not make its mean differ from its entries.
        mean = float(np.clip(mean, X.min(), X.max()))
        sums = sums_from_constant(metric, starts, values, n_features, mean)
        mean_sum = float(np.average(sums, weights=weights))
    return math.sqrt(mean_sum) if metric.takes_root else mean_sum


def _dense_variance(X: Floats, weights: Floats) -> float:
    def moments(span: slice) -> tuple[float, float]:
        shifted = X[span] - shift
        squares = np.einsum("ij,ij->i", shifted, shifted)
        return (weights[span] @ shifted).sum(), weights[span] @ squares

    with np.errstate(all="ignore"):
        # One pass about a value near the mean loses no digits, and needs no copy of X.
        some = X[:: len(X) // _SAMPLES_FOR_SHIFT + 1]
        shift = X[0, 0] + (some - X[0, 0]).sum() / some.size
        parts = parallel_map(moments, spans(len(X), NUMBERS_PER_COPY // X.shape[1]))
        total = weights.sum() * X.shape[1]
        first, second = (sum(sums) / total for sums in zip(*parts, strict=True))
        return float(max(second - first * first, 0.0))


def _sparse_variance(X: Any, weights: Floats) -> float:
    stored = np.diff(X.indptr)
    entry_weights = np.repeat(weights, stored)
    total = weights.sum() * X.shape[1]
    with np.errstate(all="ignore"):
        mean = entry_weights @ X.data / total
        zeros = weights @ (X.shape[1] - stored.astype(np.float64))
        return float((entry_weights @ (X.data - mean) ** 2 + zeros * mean**2) / total)
