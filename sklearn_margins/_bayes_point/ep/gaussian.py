"""The Gaussian that the prior and EP's sites make together."""

from typing import NamedTuple

import numpy as np

from ..._runtime.arrays import Floats
from ..._runtime.linalg import cholesky, cholesky_solve, column_squares, invert_lower, rescaled
from ...exceptions import NotSeparableError
from .low_rank import STIFF, Factor, LowRank
from .posterior import Posterior
from .refined import Refined


class Sites(NamedTuple):
    """exp(−precision·(g − mean)²/2) for one copy of each sample, where g is its score."""

    precision: Floats
    mean: Floats


class Cavities(NamedTuple):
    """Each score's law when one copy of its sample is left out."""

    mean: Floats
    variance: Floats


class Gaussian(NamedTuple):
    """Prior × sites."""

    multipliers: Floats
    cavities: Cavities
    without_sample: Cavities  #: with all copies left out
    factor: Factor


def site_factor(posterior: Posterior, precisions: Floats) -> tuple[Floats, Floats]:
    """L and s such that f has the posterior covariance K − K s (LLᵀ)⁻¹ s K, s being diagonal."""
    roots = np.sqrt(posterior.weights * precisions)
    try:
        return cholesky(rescaled(posterior.whole, roots, 1.0)), roots
    except np.linalg.LinAlgError:
        raise empty_version_space(posterior) from None


def condition(posterior: Posterior, sites: Sites) -> Gaussian:
    matrix, precisions = posterior.matrix, posterior.weights * sites.precision
    targets = posterior.signs * sites.mean
    try:
        if isinstance(matrix, LowRank):
            return recondition(posterior, sites, matrix.factor(precisions))
        if isinstance(matrix, Refined):
            coefficients, factor = matrix.condition(precisions, targets)
        else:
            coefficients, factor = _condition_whole(posterior, sites, targets)
    except np.linalg.LinAlgError:
        raise empty_version_space(posterior) from None
    return _gaussian(posterior, sites, posterior.signs * coefficients, factor)


def recondition(posterior: Posterior, sites: Sites, factor: Factor) -> Gaussian:
    """For sites with the precisions that made this factor, and any means."""
    assert factor.solve is not None
    multipliers = posterior.signs * factor.solve(posterior.signs * sites.mean)
    return _gaussian(posterior, sites, multipliers, factor)


def _condition_whole(posterior: Posterior, sites: Sites, targets: Floats) -> tuple[Floats, Factor]:
    lower, roots = site_factor(posterior, sites.precision)
    coefficients = roots * cholesky_solve(lower, roots * targets)
    half_log_determinant = float(np.log(lower.diagonal()).sum())
    inverse = invert_lower(lower)

    def solve(targets: Floats) -> Floats:
        return roots * ((inverse @ (roots * targets)) @ inverse)

    # The inverse has replaced the factor, and solves far less accurately.
    is_stiff = roots**2 @ posterior.whole.diagonal() > STIFF
    inverse_diagonal = np.minimum(column_squares(inverse), 1.0)
    return coefficients, Factor(None if is_stiff else solve, inverse_diagonal, half_log_determinant)


def _gaussian(posterior: Posterior, sites: Sites, multipliers: Floats, factor: Factor) -> Gaussian:
    precisions, inverse_diagonal = posterior.weights * sites.precision, factor.inverse_diagonal

    # Leave out the whole sample, then put back all copies but one.
    variance = np.minimum(
        (1 / inverse_diagonal - 1) / precisions, np.abs(posterior.matrix.diagonal())
    )
    mean = sites.mean - multipliers / (precisions * inverse_diagonal)
    others = np.maximum(posterior.weights - 1, 0) * sites.precision * variance
    cavities = Cavities((mean + others * sites.mean) / (1 + others), variance / (1 + others))
    return Gaussian(multipliers, cavities, Cavities(mean, variance), factor)


def empty_version_space(posterior: Posterior) -> NotSeparableError:
    return NotSeparableError(
        f"Version space is empty, or too thin for float64, with noise={posterior.noise:g}: this "
        "kernel cannot separate the classes. Use noise='auto', which allows training errors, "
        "and whose choice the bounds pay for."
    )
