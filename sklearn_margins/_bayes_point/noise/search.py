"""Choose the prior by its evidence, the probability of the labels, on grids of powers of two."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._runtime.arrays import Floats
from ...exceptions import NotSeparableError
from ..core import Core, CoreFit, Prior
from ..ep.gaussian import Sites
from ..ep.posterior import Posterior
from ..ep.slope import NOISE_EXPONENTS, NoiseMoves, rescale_sites
from ..ep.sweeps import HEAVY, Settled, log_evidence, sweep
from ..outliers import ceiling

# The prior's scale stays 1, as the bounds need, while k(x, x) is within 2 to this power of 1.
_ORDINARY_EXPONENT = 7
_LARGEST_EXPONENT = 1000  # float64 ends at 1024, and the noise's grid goes beyond the scale
# The search starts with the samples' variance in feature space over 2 to this power as the noise,
# but not below the second exponent, where rounding would decide its first steps.
_START_BELOW_VARIANCE, _LOWEST_START = 3, -30
# The evidence is stationary in the sites, so rough ones give it well.
_ROUGH_TOL = 0.05
# The most sweeps of a rough EP. A cold start takes longer.
_WARM_SWEEPS, _COLD_SWEEPS = 30, 90
# A smaller gain in log evidence is not worth another step, or another factor of a large matrix.
_LEAST_GAIN, _LEAST_GAIN_IF_LARGE = 0.05, 0.5
_LEAST_MEAN_WEIGHT = 0.5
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


class Search(NamedTuple):
    """The search for the noise of greatest evidence in one binary problem."""

    prior: Prior
    scale: float
    variance: float  #: that of the samples in feature space
    #: The exponent at which a regression's evidence peaks. EP's peaks at about the same places.
    regression_exponent: int
    #: It is told what share of a core's rounds is done.
    report: Callable[[float], None] = lambda share: None

    def on_matrix(self, posterior: Posterior) -> NoiseChoice:
        """For a posterior whose matrix is exact."""
        # With fractions of samples, the evidence does not have the slope that EP gives.
        if not posterior.is_large_and_plain or posterior.weights.mean() < _LEAST_MEAN_WEIGHT:
            return self._climb(posterior)
        core = self.on_core(posterior, _COLD_SWEEPS)
        noise, sites, moves = core.noise, core.next_sites, NoiseMoves(self.scale)
        tried = set()
        while noise not in tried:
            tried.add(noise)
            noisy = posterior.with_noise(noise)
            try:
                settled = sweep(noisy, _ROUGH_TOL, _WARM_SWEEPS, sites)
            except NotSeparableError:  # the noise is below the kernel's rounding
                return self._climb(posterior)
            cavities = settled.gaussian.cavities
            noise = moves.next_noise(noisy, settled.gaussian, _LEAST_GAIN_IF_LARGE)
            sites = rescale_sites(settled.next_sites, cavities, noisy.noise, noise)
        return NoiseChoice(noise, sites, log_evidence(noisy, settled))

    def on_core(self, posterior: Posterior, max_sweeps: int) -> CoreFit:
        def grow(exponent: int, moves_early: bool) -> CoreFit:
            core = Core(self.prior, posterior.with_noise(self.scale * 2.0**exponent), self.report)
            return core.grow(max_sweeps, self.scale, moves_early)

        fits = [grow(self._first_exponent, moves_early=True)]
        if self._may_have_lower_peak(round(math.log2(fits[0].noise / self.scale))):
            # Few samples do not show that peak, and would lead the noise away from it.
            fits.append(grow(self.regression_exponent, moves_early=False))
        return max(fits, key=lambda fit: fit.approximation.log_evidence)

    @property
    def _first_exponent(self) -> int:
        noise = max(self.variance / self.scale / 2**_START_BELOW_VARIANCE, 2.0**_LOWEST_START)
        return min(round(math.log2(noise)), NOISE_EXPONENTS[-1])

    def _may_have_lower_peak(self, exponent: int) -> bool:
        """Where features of a large scale say little, the first peak takes the small for noise."""
        return self.regression_exponent <= exponent - _OTHER_PEAK

    def _climb(self, posterior: Posterior) -> NoiseChoice:
        """Compare the evidence itself, which is cheap on few samples and right with label noise."""
        tried: dict[int, tuple[Settled, float]] = {}

        def warm_start(exponent: int) -> Sites:
            nearest = min(tried, key=lambda other: abs(other - exponent))
            sites, gaussian, *_ = tried[nearest][0]
            noise, new_noise = self.scale * 2.0**nearest, self.scale * 2.0**exponent
            return rescale_sites(sites, gaussian.cavities, noise, new_noise)

        def height(exponent: int) -> float:
            if exponent not in tried:
                noisy = posterior.with_noise(self.scale * 2.0**exponent)
                start = warm_start(exponent) if tried else None
                try:
                    settled = sweep(noisy, _ROUGH_TOL, _WARM_SWEEPS, start)
                except NotSeparableError:  # the noise is below the kernel's rounding
                    return -math.inf
                tried[exponent] = settled, log_evidence(noisy, settled)
            return tried[exponent][1]

        def highest() -> float:
            return max(evidence for _, evidence in tried.values())

        best = climb(height, self._first_exponent, NOISE_EXPONENTS)
        first_peak, other = highest(), self.regression_exponent
        if self._may_have_lower_peak(best) and height(other) > first_peak + _LEAST_GAIN:
            best = climb(height, other, NOISE_EXPONENTS)
        return NoiseChoice(self.scale * 2.0**best, warm_start(best), highest())


def allow_for_copies(noise: float, distinct: DistinctSamples, scale: float) -> float:
    """From the noise of greatest evidence when copies count once, to that for the fit.

    The model gives each copy of a sample its own noise, so copies that all agree look like proof
    that there is none. The fit itself counts every copy, and averaging k copies divides their
    noise by k. So the noise is multiplied by the mean number of copies.
    """
    doublings = round(math.log2(distinct.mean_copies))
    return min(noise * 2.0**doublings, scale * 2.0 ** NOISE_EXPONENTS[-1])


def first_sites_on_core(prior: Prior, posterior: Posterior) -> Sites | None:
    """A start for EP at a given noise, where one pays.

    Without noise a rough one can fail, and heavy samples would hide how rough it is.
    """
    if not (posterior.is_large_and_plain and posterior.noise and posterior.weights.max() <= HEAVY):
        return None
    return Core(prior, posterior).grow(_COLD_SWEEPS).next_sites


def rough_log_evidence(prior: Prior, posterior: Posterior) -> float:
    """Good enough to compare priors, and −∞ if version space is empty."""
    try:
        start = first_sites_on_core(prior, posterior)
        return log_evidence(posterior, sweep(posterior, _ROUGH_TOL, _COLD_SWEEPS, start))
    except NotSeparableError:
        return -math.inf
