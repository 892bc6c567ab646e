"""Bounds on the error of kernel values that are computed in float32, and so in float64.

Each function ``of_`` takes the samples in float32, and returns vectors r and c such that entry
(i, j) is within rᵢ·cⱼ of its true value. Below, x is the row's sample, z is the column's, and u is
the relative error of one rounding.
"""

import numpy as np

from .._runtime.arrays import Floats
from .families import Rounding
from .metrics import CLOSE_SHARE, GaussianExponent
from .panels import MOST_STAGES
from .samples import Samples

# u, and one per cent more for the products of errors, which the derivations leave out.
_UNIT = 1.01 * np.finfo(np.float32).eps / 2
# That one per cent covers ``of_distance`` as long as its bound is below this.
_LARGEST_DISTANCE_ERROR = 0.004
#: Values that have no bound here, such as a user's, are taken to be right to fourteen digits.
ASSUMED_ERROR = 1e-14
#: Sizes between this and its inverse can be multiplied in pairs within the range of float32.
LARGEST_IN_FLOAT32 = 1e15
_FLOAT64_SHARE = float(np.finfo(np.float64).eps / np.finfo(np.float32).eps)


def float32_errors(samples: Samples) -> tuple[Floats, Floats]:
    """The vectors r and c, by whichever proof covers the kernel."""
    proofs = {
        Rounding.POLYNOMIAL: of_polynomial,
        Rounding.GAUSSIAN: of_gaussian,
        Rounding.DISTANCE: of_distance,
    }
    assert samples.kernel.family.rounding is not None
    return proofs[samples.kernel.family.rounding](samples)


def allows_float32(samples: Samples) -> bool:
    """Whether the kernel's proof holds for these samples in float32."""
    kernel = samples.kernel
    sizes = samples.largest_squared_norm, samples.largest_value, kernel.gamma
    if not all(1 / LARGEST_IN_FLOAT32 < size < LARGEST_IN_FLOAT32 for size in sizes):
        return False
    if kernel.family.rounding is None or isinstance(samples.metric, GaussianExponent):
        return False
    if samples.metric is None:
        return not (samples.expands_distances and samples.are_remote(samples.largest_squared_norm))
    by_row, by_column = float32_errors(samples.in_float32)
    return bool(by_row.max() * by_column.max() <= _LARGEST_DISTANCE_ERROR)


def in_float64(samples: Samples) -> float:
    """The error of any entry among these samples, as a share of √(k(x, x) k(z, z)).

    The same loops serve both precisions, so each bound below holds with the smaller u.
    """
    if samples.kernel.is_linear or isinstance(samples.metric, GaussianExponent):
        # One sum of products, or of squares that cannot cancel, and at most one exponential.
        return float(_FLOAT64_SHARE * _UNIT * (samples.longest_row + 16))
    if samples.kernel.family.rounding is None:
        return ASSUMED_ERROR
    if samples.metric is not None and not samples.metric.skips_zeros:
        # Such samples are stored as they came, so ``of_distance`` loses its term in s.
        return float(_FLOAT64_SHARE * _UNIT * (samples.longest_row + 32))
    lengths = np.sqrt(samples.ceilings(samples.points.squared_norms))
    by_row, by_column = (
        np.max(each / np.where(lengths, lengths, 1)) for each in float32_errors(samples)
    )
    share = float(_FLOAT64_SHARE * by_row * by_column)
    return share if share <= _LARGEST_DISTANCE_ERROR else 1.0  # All values lie between 0 and 1.


def of_polynomial(samples: Samples) -> tuple[Floats, Floats]:
    """For a power of t = γ x·z + coef0, or a sum of powers, up to the kernel's degree.

    A sum of products is within n·u·‖x‖‖z‖ of its value, if no term meets more than n roundings.
    Storing x, z and γ, and forming t, add five. The formula adds under three for each degree.
    """
    lengths = np.sqrt(samples.ceilings(samples.points.squared_norms))
    return lengths, _UNIT * samples.kernel.degree * (samples.points.sum_depths + 8) * lengths


def of_gaussian(samples: Samples) -> tuple[Floats, Floats]:
    """For the RBF kernel, whose exponent is summed from x·z, ‖x‖² and ‖z‖².

    Let s = √γ‖x − z‖ and ρ = √γ‖z‖, so that √γ‖x‖ ≤ ρ + s and k = exp(−s²). Then s·k ≤ 0.43 and
    s²·k ≤ 0.37, which bounds k times the size of what is summed. The exponential adds under 10u.
    """
    depths = samples.points.sum_depths
    radius = np.sqrt(samples.kernel.gamma * samples.points.squared_norms)
    size = 2 * radius * (radius + 0.43) + 0.37
    n_roundings = depths + 6 + np.minimum(depths, MOST_STAGES)
    return np.ones(len(radius)), _UNIT * (n_roundings * size + 10)


def of_distance(samples: Samples) -> tuple[Floats, Floats]:
    """For φ(γd) with a metric's distance d, if |φ′(t)| ≤ 1, t·|φ′(t)| ≤ 1 and φ errs by under 16u.

    An error of ε·d in the distance then costs at most ε, and any other error costs γ times itself.
    With n values stored for x, and with s for z's distance from the origin:

    - Storing x and z moves d by at most u(2d + 8s).
    - The terms, their sum and its root move it by at most (n + 10)u·d.
    - A sum that skips zeros cancels, which adds (n + 10)u·2s. A root multiplies that by s/d at
      most, and pairs with (d/s)² below ``CLOSE_SHARE`` are redone without cancellation.
    """
    metric, reach = samples.metric, samples.kernel.gamma * samples.distances_from_origin
    assert metric is not None
    if not metric.skips_zeros:
        weight = 8 / 32
    else:
        weight = 2 / np.sqrt(CLOSE_SHARE) if metric.takes_root else 2.0
    return samples.points.row_lengths + 32.0, _UNIT * (1 + weight * reach)
