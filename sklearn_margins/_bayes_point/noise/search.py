"""Choose the prior by its evidence, the probability of the labels, on grids of powers of two."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._runtime.arrays import Floats
from ...exceptions import NotSeparableError
from ..ep.gaussian import Sites
from ..ep.posterior import Posterior
from ..outliers import capping_factors, ceiling
from .core import Core, Rough
from .regression import Regression, leading_pivots

#: The noise is the prior's scale times 2 to one of these. The bounds pay for the range's length.
NOISE_EXPONENTS = range(-40, 24)
# The prior's scale stays 1, as the bounds need, while k(x, x) is within 2 to this power of 1.
_ORDINARY_EXPONENT = 7
_LARGEST_EXPONENT = 1000  # float64 ends at 1024, and the noise's grid goes beyond the scale
# The search starts with the samples' variance in feature space over 2 to this power as the noise,
# but not below the second exponent, where rounding would decide its first steps.
_START_BELOW_VARIANCE, _LOWEST_START = 3, -30
# The most sweeps of a rough EP. A cold start takes longer.
_WARM_SWEEPS, _COLD_SWEEPS = 30, 90
# A smaller gain in log evidence is not worth another step.
_LEAST_GAIN = 0.05
# The regression's noise is worth a second climb if it is this many powers of two below the peak.
_OTHER_PEAK = 5
# Distances are measured from the samples at these deciles of k(x, x).
_ANCHOR_DECILES = np.arange(3, 8)


class DistinctSamples(NamedTuple):
    """The training set with the copies of each sample taken as one."""

    weights: Floats  #: 0 for a sample that repeats another
    mean_copies: float


class NoiseChoice(NamedTuple):
    noise: float
    sites: Sites | None  #: for EP to start from
    log_evidence: float  #: roughly


def prior_scale(typical_diagonal: float) -> float:
    """The intercept's prior variance, which is also the middle of the noise's grid.

    It is 1 unless k(x, x) is of another order, where 1 would mean no intercept, or no kernel.
    """
    exponent = round(math.log2(typical_diagonal)) if typical_diagonal > 0 else 0
    return 2.0 ** min(exponent, _LARGEST_EXPONENT) if abs(exponent) > _ORDINARY_EXPONENT else 1.0


def noise_grid(scale: float) -> Floats:
    return scale * 2.0 ** np.array(NOISE_EXPONENTS)


def feature_variance(matrix: Floats, weights: Floats) -> float:
    """The samples' mean squared distance from their centre in feature space, outliers apart."""
    diagonal = matrix.diagonal()
    # Outliers move the centre, so distances are measured from samples of middling length.
    order = np.argsort(diagonal, kind="stable")
    anchors = order[_ANCHOR_DECILES * len(order) // 10]
    distances = np.median(diagonal + diagonal[anchors, None] - 2 * matrix[anchors], axis=0)
    shares = weights * (distances <= ceiling(distances, weights))
    shares /= shares.sum()
    return float(shares @ (diagonal - matrix @ shares))


def climb(height: Callable[[int], float], start: int, allowed: range) -> int:
    """Go uphill in strides of two, and return the top of a parabola through the last three.

    ``height`` is called once for each place, so the result may be one that it has not seen.
    """
    seen: dict[int, float] = {}

    def at(place: int) -> float:
        if place not in seen:
            seen[place] = height(place) if place in allowed else -math.inf
        return seen[place]

    best = min(max(start, allowed[0]), allowed[-1])
    while at(best) == -math.inf and best + 2 in allowed:
        best += 2
    for stride in (-2, 2):
        while at(best) + _LEAST_GAIN < at(best + stride):
            best += stride
    rise, fall = at(best) - at(best - 2), at(best) - at(best + 2)
    is_peak = rise > 0 and fall > 0 and math.isfinite(rise + fall)
    return best + round((rise - fall) / (rise + fall)) if is_peak else best


def choose_noise(posterior: Posterior, scale: float, variance: float) -> NoiseChoice:
    """The noise of greatest evidence. ``variance`` is that of the samples in feature space."""
    core = Core(posterior)
    tried: dict[int, Rough] = {}

    def warm_start(exponent: int) -> Sites:
        nearest = min(tried, key=lambda other: abs(other - exponent))
        sites, latent = tried[nearest].sites, tried[nearest].cavity_variances
        growth = (latent + scale * 2.0**exponent) / (latent + scale * 2.0**nearest)
        return Sites(sites.precision / growth, sites.mean * np.sqrt(growth))

    def log_evidence(exponent: int) -> float:
        if exponent not in tried:
            noisy = posterior.with_noise(scale * 2.0**exponent)
            start = warm_start(exponent) if tried else None
            try:
                tried[exponent] = core.propagate(noisy, _WARM_SWEEPS, start)
            except NotSeparableError:  # the noise is below the kernel's rounding
                return -math.inf
        return tried[exponent].log_evidence

    def highest() -> float:
        return max(fit.log_evidence for fit in tried.values())

    first_noise = max(variance / scale / 2**_START_BELOW_VARIANCE, 2.0**_LOWEST_START)
    best = climb(log_evidence, round(math.log2(first_noise)), NOISE_EXPONENTS)
    # Where features of a large scale say little, the first peak takes the small ones for noise.
    height, other = highest(), _regression_exponent(posterior, scale)
    if other <= best - _OTHER_PEAK and log_evidence(other) > height + _LEAST_GAIN:
        best = climb(log_evidence, other, NOISE_EXPONENTS)
    return NoiseChoice(scale * 2.0**best, warm_start(best), highest())


def choose_noise_without_copies(
    posterior: Posterior, distinct: DistinctSamples, scale: float, variance: float
) -> NoiseChoice:
    """The noise of greatest evidence when copies count once.

    The model gives each copy of a sample its own noise, so copies that all agree look like proof
    that there is none. The fit itself counts every copy, and averaging k copies divides their
    noise by k. So the noise found here is multiplied by the mean number of copies.
    """
    choice = choose_noise(posterior.with_weights(distinct.weights), scale, variance)
    doublings = round(math.log2(distinct.mean_copies))
    noise = min(choice.noise * 2.0**doublings, scale * 2.0 ** NOISE_EXPONENTS[-1])
    return NoiseChoice(noise, None, choice.log_evidence)


def _regression_exponent(posterior: Posterior, scale: float) -> int:
    """The regression's best noise. Its evidence peaks at about the same places as EP's."""
    matrix = leading_pivots(posterior.matrix)
    if not len(matrix.pivots):
        return NOISE_EXPONENTS[-1]
    weights = posterior.weights * capping_factors(matrix.diagonal(), posterior.weights)
    if posterior.gross_errors is not None:
        weights[posterior.gross_errors] = 0.0
    regression = Regression.of(matrix, weights)
    return NOISE_EXPONENTS[regression.best_ridge(posterior.signs, noise_grid(scale))]


def rough_log_evidence(posterior: Posterior) -> float:
    """Good enough to compare priors, and −∞ if version space is empty."""
    try:
        return Core(posterior).propagate(posterior, _COLD_SWEEPS).log_evidence
    except NotSeparableError:
        return -math.inf
