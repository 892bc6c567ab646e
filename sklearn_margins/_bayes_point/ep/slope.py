"""Follow the slope of the evidence along the grid of noises. One run of EP gives that slope."""

import math

import numpy as np

from .gaussian import Cavities, Gaussian, Sites
from .posterior import Posterior
from .sweeps import response, standard_scores

#: The noise is the prior's scale times 2 to one of these. The bounds pay for the range's length.
NOISE_EXPONENTS = range(-40, 24)
# A move raises the log variance of a noisy score by at most so much, and keeps this share of noise.
_LONGEST_STEP, _LEAST_GROWTH = 0.6, 1 / 4
# Two slopes that agree in sign are followed for at most so many powers of two.
_LONGEST_SECANT = 3
# A noise is small if it is below this share of that variance.
_SMALL_SHARE = 0.2
# MacKay's step takes every direction of f to be well determined, and is about so much too short.
_STRETCH = 2.5


class NoiseMoves:
    """Chooses each next noise, from the slopes that it has been shown on one set of samples."""

    def __init__(self, scale: float) -> None:
        self._scale = scale
        self._slopes: dict[int, float] = {}

    def next_noise(self, posterior: Posterior, gaussian: Gaussian, least_gain: float) -> float:
        """The posterior's own noise, if no move promises that much more log evidence."""
        here = round(math.log2(posterior.noise / self._scale))
        slope, move, gain = _look_ahead(posterior, gaussian, least_gain)
        self._slopes[here] = slope
        # A peak lies between here and the nearest place uphill whose slope points back.
        beyond = [e for e, own in self._slopes.items() if own * slope < 0 < (e - here) * slope]
        behind = [e for e, own in self._slopes.items() if (e - here) * slope < 0 < own * slope]
        if beyond or behind:
            there = min(beyond or behind, key=lambda other: abs(other - here))
            fall = (self._slopes[there] - slope) / (here - there)
            secant = slope / fall if fall > 0 else math.copysign(math.inf, slope)
            secant = secant if beyond else min(max(secant, -_LONGEST_SECANT), _LONGEST_SECANT)
            if beyond or abs(slope * secant) > gain:
                # A slope that is falling may be a shoulder and no peak, and then gains more.
                move, gain = secant, abs(slope * secant) / (2 if beyond else 1)
        if not gain > least_gain:
            return posterior.noise
        exponent = min(max(here + round(move), NOISE_EXPONENTS[0]), NOISE_EXPONENTS[-1])
        return self._scale * 2.0**exponent


def rescale_sites(sites: Sites, cavities: Cavities, noise: float, new_noise: float) -> Sites:
    """A start for EP at another noise. Each score keeps its number of deviations from 0."""
    if new_noise == noise:
        return sites
    growth = (cavities.variance + new_noise) / (cavities.variance + noise)
    return Sites(sites.precision / growth, sites.mean * np.sqrt(growth))


def _look_ahead(
    posterior: Posterior, gaussian: Gaussian, least_gain: float
) -> tuple[float, float, float]:
    """The slope of the log evidence in log₂ noise, the move to its likely peak, and the gain."""
    multipliers, cavities, (means, variances), factor = gaussian
    z, spread = standard_scores(posterior, cavities)
    pull, shrinkage = response(posterior, z)
    noise_shares = posterior.noise / spread**2 * (posterior.noises == posterior.noise)
    share = float(np.average(noise_shares, weights=posterior.weights * shrinkage))
    # At EP's fixed point the slope has two forms. One is that of the cavities' likelihoods. In the
    # other, ‖w‖² meets the number of directions that the labels determine (MacKay, 1992). Short of
    # that point they err in opposite ways, and this mixture is the steadiest.
    n_determined = float((1 - factor.inverse_diagonal).sum())
    of_likelihoods = -float(posterior.weights @ (noise_shares * z * pull))
    of_norm = n_determined - float(multipliers @ (means + variances * multipliers))
    slope = (of_likelihoods + (of_norm - of_likelihoods) * share / (2 - share)) / 2
    if not (slope and share > 0):
        return 0.0, 0.0, 0.0

    # The step is in the whole variance of a noisy score, of which the noise is only that share.
    squared_norm, step = n_determined - 2 * slope, math.copysign(_LONGEST_STEP, slope)
    if n_determined > 0 and squared_norm > 0:
        step = _STRETCH * math.log(n_determined / squared_norm) / share
    growth, least = 1 + math.expm1(min(step, _LONGEST_STEP)) / share, _LEAST_GROWTH
    if share < _SMALL_SHARE:  # The evidence is linear in so small a noise.
        least = min(max(least_gain / abs(slope), _LEAST_GROWTH**3), 1 / 2)
    growth = max(growth, least)
    gain = slope / share * math.log1p(share * (growth - 1)) / 2
    return slope * math.log(2), math.log2(growth), gain
