"""The Gaussian that the prior and EP's sites make together."""

from typing import NamedTuple

import numpy as np

from ..._runtime.arrays import Floats
from ..._runtime.linalg import cholesky, column_squares, invert_lower, rescaled
from ...exceptions import NotSeparableError
from .low_rank import LowRank
from .posterior import Posterior


class Sites(NamedTuple):
    """exp(−precision·(g − mean)²/2) for one copy of each sample, where g is its score."""

    precision: Floats
    mean: Floats


class Cavities(NamedTuple):
    """Each score's law when one copy of its sample is left out."""

    mean: Floats
    variance: Floats


class Factor(NamedTuple):
    """What is known of B = I + SAS, with S² the sites' precisions and A the prior."""

    inverse: Floats | None  #: of B's Cholesky factor; None for a matrix of low rank
    inverse_diagonal: Floats
    half_log_determinant: float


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
    signs, precisions = posterior.signs, posterior.weights * sites.precision
    if isinstance(posterior.matrix, LowRank):
        try:
            coefficients, inverse_diagonal, half_log_determinant = posterior.matrix.condition(
                precisions, signs * sites.mean
            )
        except np.linalg.LinAlgError:
            raise empty_version_space(posterior) from None
        factor = Factor(None, inverse_diagonal, half_log_determinant)
        return _gaussian(posterior, sites, signs * coefficients, factor)
    lower, _ = site_factor(posterior, sites.precision)
    half_log_determinant = float(np.log(lower.diagonal()).sum())
    inverse = invert_lower(lower)
    factor = Factor(inverse, np.minimum(column_squares(inverse), 1.0), half_log_determinant)
    return recondition(posterior, sites, factor)


def recondition(posterior: Posterior, sites: Sites, factor: Factor) -> Gaussian:
    """For sites with the precisions that made this factor of a whole matrix, and any means."""
    assert factor.inverse is not None
    scales = posterior.signs * np.sqrt(posterior.weights * sites.precision)
    multipliers = scales * ((factor.inverse @ (scales * sites.mean)) @ factor.inverse)
    return _gaussian(posterior, sites, multipliers, factor)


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
