"""Expectation propagation: the Gaussian that best stands in for the posterior.

Each sample's likelihood is replaced by a Gaussian *site* in its score. The *cavity* is the
score's law with that site left out. A sweep moves all sites at once towards the values at
which cavity × site has the mean and variance of cavity × likelihood.

A sample's *pull* is the slope of its log likelihood at the cavity's mean: how hard its label
draws the score upwards. At the fixed point, each site pulls exactly as its label does.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import erfcx, log_ndtr, ndtr

from ..._runtime.arrays import Floats
from .gaussian import Cavities, Gaussian, Sites, condition, empty_version_space, recondition
from .posterior import Posterior
from .refined import Refined

# The damping: a site moves at most this share of the way to its target. Its step is halved when it
# overshoots, and grows back by this factor.
_LONGEST_STEP, _STEP_GROWTH = 0.9, 1.2
# Between two factorisations the means alone take up to so many steps, each of this share of the
# way, until they are within this share of tol.
_MOST_SETTLING_STEPS, _SETTLING_STEP, _SETTLED = 12, 0.7, 0.3
# The precisions may then lag by this multiple of tol, which moves f about as little as tol does.
# With a rough tol the second figure limits them, or the evidence would be wrong.
_LAG_PER_TOL, _MOST_LAG = 20, 0.2
# A site that does nothing keeps this share of its cavity's precision, so that the cavity
# can be recovered from the factorisation.
_LEAST_SHRINKAGE = 1e-8
# A normalised margin below this is lost in the rounding of the kernel.
_THINNEST = 3e-7
# So is the sign of a score that is below this share of the sizes of its terms.
_ROUNDING = 1e-15
# Up to this weight, a sample takes the very steps that its copies would.
HEAVY = 16
# The bisection for a heavy sample works on asinh z. Its steps add up to twice the first, which
# covers |z| up to 10⁸, and end at float64's resolution.
_FIRST_BISECTION_STEP, _N_BISECTIONS = 10.0, 50
# A score's variance is at least this share of k(x, x), below which it is rounding.
_LEAST_VARIANCE = 1e-18
# These only keep divisors above 0, and quotients finite.
_TINY, _TINY_VARIANCE, _TINY_DEVIATION, _TINY_SHARE = 1e-300, 1e-290, 1e-150, 1e-100


class Approximation(NamedTuple):
    sites: Sites
    cavities: Cavities
    without_sample: Cavities  #: with the whole of its weight left out
    multipliers: Floats  #: α, such that the mean of f is matrix @ (y·α)
    scores: Floats  #: the means of the scores
    log_evidence: float
    gibbs_errors: Floats  #: for each sample, the chance that a draw from the Gaussian gets it wrong
    divergence: float  #: the Gaussian's KL from the prior
    n_sweeps: int
    converged: bool


class Settled(NamedTuple):
    """Where some sweeps ended."""

    sites: Sites
    gaussian: Gaussian
    next_sites: Sites  #: those that one more sweep would start from
    n_sweeps: int
    converged: bool


def propagate(
    posterior: Posterior,
    tol: float,
    max_sweeps: int,
    start: Sites | None = None,
    on_sweep: Callable[[float], None] = lambda residual: None,
) -> Approximation:
    return summarise(posterior, sweep(posterior, tol, max_sweeps, start, on_sweep))


def sweep(
    posterior: Posterior,
    tol: float,
    max_sweeps: int,
    start: Sites | None = None,
    on_sweep: Callable[[float], None] = lambda residual: None,
) -> Settled:
    """Sweep until every sample's pull on the mean is within ``tol`` of what its label asks for."""
    hard = not posterior.noise and not posterior.label_noise
    if hard and posterior.matrix.diagonal().min() <= 0:
        raise empty_version_space(posterior)
    sites = first_sites(posterior) if start is None else start
    steps = np.full(len(posterior.signs), _LONGEST_STEP)
    previous: Floats = np.zeros(len(steps))
    # A sample of next to no weight cannot hold up the others.
    influence = np.minimum(posterior.weights / min(posterior.weights.max(), 1.0), 1.0)
    # A rough tol for the largest shortfall would let all the small pulls be wrong together.
    norm = np.inf if posterior.is_exact else 2
    may_settle = posterior.is_large_and_plain and posterior.weights.max() <= HEAVY

    for n_sweeps in range(1, max_sweeps + 1):
        gaussian = condition(posterior, sites)
        if settles_means := may_settle and gaussian.factor.solve is not None:
            sites, gaussian = _settle_means(posterior, sites, gaussian, tol)
        target, pull, shortfall = _compare(posterior, sites, gaussian)
        off, size = (float(np.linalg.norm(influence * each, norm)) for each in (shortfall, pull))
        residual = off / max(size, _TINY)
        if settles_means:
            # Settled pulls say nothing of the precisions, and their signs are those of rounding.
            is_settled = np.abs(shortfall) <= tol * pull.max()
            shortfall = np.where(is_settled, target.precision - sites.precision, shortfall)
            lag = _lag(posterior, sites, target, gaussian)
            residual = max(residual, lag * max(1 / _LAG_PER_TOL, tol / _MOST_LAG))
        on_sweep(residual)
        inside = not hard or _is_inside(posterior, gaussian.multipliers)
        # Neighbouring samples overshoot together, and no one step suits all: each has its own.
        overshot = shortfall * previous < 0
        steps = np.where(overshot, steps / 2, np.minimum(_STEP_GROWTH * steps, _LONGEST_STEP))
        next_sites = _blend(sites, target, steps)
        # The old factor must be freed before the next is made.
        gaussian = gaussian._replace(factor=gaussian.factor._replace(solve=None))
        if (converged := bool(residual <= tol and inside)) or n_sweeps == max_sweeps:
            break
        sites, previous = next_sites, shortfall
    return Settled(sites, gaussian, next_sites, n_sweeps, converged)


def first_sites(posterior: Posterior, cavities: Cavities | None = None) -> Sites:
    """One damped step from no sites at all. The ``cavities`` are the prior, unless given."""
    variances = np.maximum(posterior.matrix.diagonal(), 0)
    cavities = cavities or Cavities(np.zeros(len(variances)), variances)
    target = _settle_heavy_samples(posterior, cavities, _match_moments(posterior, cavities))
    return Sites(_LONGEST_STEP * target.precision, target.mean)


def log_likelihoods(posterior: Posterior, cavities: Cavities) -> Floats:
    """The log of the chance that each cavity gives to its sample's label."""
    return _log_likelihood(posterior, cavities.mean / _spread(posterior, cavities))


def standard_scores(posterior: Posterior, cavities: Cavities) -> tuple[Floats, Floats]:
    """How many deviations of its noisy score each cavity is on the right side, and those."""
    spread = _spread(posterior, cavities)
    return cavities.mean / spread, spread


def _settle_means(
    posterior: Posterior, sites: Sites, gaussian: Gaussian, tol: float
) -> tuple[Sites, Gaussian]:
    """Move the sites' means alone, which needs no new factor, for as long as that helps."""
    factor, (_, pull, shortfall) = gaussian.factor, _compare(posterior, sites, gaussian)
    cavities = gaussian.cavities  # Their variances stay as they are.
    reach = (1 / sites.precision + cavities.variance) / _spread(posterior, cavities)
    for _ in range(_MOST_SETTLING_STEPS):
        if np.abs(shortfall).max() < _SETTLED * tol * pull.max():
            break
        moved = sites._replace(mean=sites.mean + _SETTLING_STEP * shortfall * reach)
        trial = recondition(posterior, moved, factor)
        _, pull, left = _compare(posterior, moved, trial)
        if not np.linalg.norm(left) < np.linalg.norm(shortfall):
            break
        sites, gaussian, shortfall = moved, trial, left
    return sites, gaussian


def _lag(posterior: Posterior, sites: Sites, target: Sites, gaussian: Gaussian) -> float:
    """By what share the sites' precisions are off, each weighed by its effect on the variances."""
    variances = gaussian.cavities.variance
    effects = posterior.weights * variances / (1 + sites.precision * variances)
    lags = np.abs(target.precision - sites.precision)
    return float(effects @ lags) / max(float(effects @ sites.precision), _TINY)


def _compare(
    posterior: Posterior, sites: Sites, gaussian: Gaussian
) -> tuple[Sites, Floats, Floats]:
    """The ideal sites, their pulls, and how far the present ones fall short of those."""
    target = _match_moments(posterior, gaussian.cavities)
    target = _settle_heavy_samples(posterior, gaussian.without_sample, target)
    # A heavy sample is judged whole: one copy's cavity magnifies every error by the weight.
    heavy = posterior.weights > HEAVY
    cavities = Cavities(*np.where(heavy, gaussian.without_sample, gaussian.cavities))
    copies, spread = np.where(heavy, posterior.weights, 1.0), _spread(posterior, cavities)
    ideal, present = (
        spread * _pull_of_sites(Sites(copies * own.precision, own.mean), cavities)
        for own in (target, sites)
    )
    return target, ideal, ideal - present


def _match_moments(posterior: Posterior, cavities: Cavities) -> Sites:
    """The sites that give these cavities the mean and variance that the labels do."""
    spread = _spread(posterior, cavities)
    pull, shrinkage = response(posterior, cavities.mean / spread)
    precision = shrinkage / (spread**2 - shrinkage * cavities.variance)
    return Sites(precision, cavities.mean + spread * pull / shrinkage)


def response(posterior: Posterior, z: Floats) -> tuple[Floats, Floats]:
    """How a label changes N(z, 1): what it adds to the mean, and takes from the variance."""
    if posterior.label_noise:
        density = np.exp(-z * z / 2 - _log_likelihood(posterior, z)) / np.sqrt(2 * np.pi)
        pull = (1 - 2 * posterior.label_noise) * density
    else:
        pull = np.sqrt(2 / np.pi) / erfcx(-z / np.sqrt(2))  # φ(z)/Φ(z), for any z
    # A label that may be flipped can widen its cavity. Then only the mean is matched.
    least = _LEAST_SHRINKAGE / np.maximum(posterior.weights, 1)
    return pull, np.clip(pull * (pull + z), least, 1 - _LEAST_SHRINKAGE)


def _settle_heavy_samples(posterior: Posterior, without_sample: Cavities, target: Sites) -> Sites:
    """``target``, but with the copies of each heavy sample at their own fixed point.

    So many copies overshoot together that sweeps alone would take hundreds of rounds. Given the
    cavity's z-score, its variance solves a quadratic; the z-score is found by bisection.
    """
    heavy = posterior.weights > HEAVY
    if not heavy.any():
        return target
    (mean, variance), others = without_sample, np.maximum(posterior.weights - 1, 0)
    noise = posterior.floored_noises / np.maximum(
        variance, _TINY_SHARE * posterior.floored_noises + _TINY
    )
    asinh_z = np.zeros(len(mean))
    for halving in range(_N_BISECTIONS):
        z = np.sinh(asinh_z)
        pull, shrinkage = response(posterior, z)
        linear = noise + others * shrinkage - (1 - shrinkage)
        total = np.sqrt(linear**2 + 4 * (1 - shrinkage) * noise) + np.abs(linear) + _TINY
        kept = np.where(linear > 0, 2 * noise / total, total / (2 - 2 * shrinkage))
        spread = np.sqrt(kept * variance + posterior.floored_noises)
        excess = (z * spread - mean) * spread - (others + 1 - kept) * variance * pull
        asinh_z -= np.where(excess > 0, 1, -1) * _FIRST_BISECTION_STEP / 2**halving
    settled = _match_moments(posterior, Cavities(z * spread, kept * variance))
    return Sites(*np.where(heavy, settled, target))


def _spread(posterior: Posterior, cavities: Cavities) -> Floats:
    """The standard deviation of each noisy score under its cavity."""
    rounding = _LEAST_VARIANCE * posterior.matrix.diagonal() + _TINY_VARIANCE
    return np.sqrt(np.maximum(cavities.variance + posterior.floored_noises, rounding))


def _log_likelihood(posterior: Posterior, z: Floats) -> Floats:
    flip = posterior.label_noise
    return np.log(flip + (1 - 2 * flip) * ndtr(z)) if flip else log_ndtr(z)


def _pull_of_sites(sites: Sites, cavities: Cavities) -> Floats:
    return (sites.mean - cavities.mean) / (1 / sites.precision + cavities.variance)


def _blend(sites: Sites, target: Sites, steps: Floats) -> Sites:
    """Move each site by its share ``steps`` of the way, in its natural parameters."""
    old, new = (1 - steps) * sites.precision, steps * target.precision
    return Sites(old + new, (old * sites.mean + new * target.mean) / (old + new))


def _mean_scores(posterior: Posterior, multipliers: Floats) -> Floats:
    return posterior.signs * (posterior.matrix @ (posterior.signs * multipliers))


def _is_inside(posterior: Posterior, multipliers: Floats) -> bool:
    """Whether the mean is in version space. Raises if the multipliers prove that nothing is."""
    if isinstance(posterior.matrix, Refined):  # Its multipliers are only right for the cavities.
        scores: Floats = posterior.signs * posterior.matrix.values
    else:
        scores = _mean_scores(posterior, multipliers)
    lengths = np.sqrt(posterior.matrix.diagonal())
    if (scores > _ROUNDING * lengths * (np.abs(multipliers) @ lengths)).all():
        return True
    # For any α >= 0, no normalised margin exceeds ‖Σ αᵢyᵢφᵢ‖ / Σ αᵢ‖φᵢ‖.
    mixture = np.maximum(multipliers, 0)
    mixture /= max(mixture @ lengths, _TINY)
    if mixture.any() and mixture @ _mean_scores(posterior, mixture) < _THINNEST**2:
        raise empty_version_space(posterior)
    return False


def log_evidence(posterior: Posterior, settled: Settled) -> float:
    sites, (multipliers, cavities, _, factor) = settled[:2]
    # Each site is scaled to give its cavity the mass that the likelihood does.
    log_scales = (
        log_likelihoods(posterior, cavities)
        + np.log1p(sites.precision * cavities.variance) / 2
        + _pull_of_sites(sites, cavities) * (sites.mean - cavities.mean) / 2
    )
    of_sites = posterior.weights @ log_scales - multipliers @ sites.mean / 2
    return float(of_sites - factor.half_log_determinant)


def summarise(posterior: Posterior, settled: Settled) -> Approximation:
    sites, gaussian, _, n_sweeps, converged = settled
    multipliers, cavities, without_sample, (_, inverse_diagonal, half_log_determinant) = gaussian
    scores = _mean_scores(posterior, multipliers)
    # These two figures are exact for the Gaussian, whatever its sites, as PAC-Bayes needs.
    deviations = np.sqrt((1 - inverse_diagonal) / (posterior.weights * sites.precision))
    z = scores / np.maximum(deviations, _TINY_DEVIATION)
    errors = np.where(deviations > 0, ndtr(-z), scores <= 0)
    divergence = half_log_determinant + ((inverse_diagonal - 1).sum() + multipliers @ scores) / 2
    return Approximation(
        sites,
        cavities,
        without_sample,
        multipliers,
        scores,
        log_evidence(posterior, settled),
        errors,
        max(float(divergence), 0.0),
        n_sweeps,
        converged,
    )
