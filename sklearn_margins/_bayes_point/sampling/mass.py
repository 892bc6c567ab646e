"""An unbiased estimate of the evidence: the prior probability that all noisy scores are positive.

Write the probability as Z_Q · E_Q[Π 1{hᵢ > 0} / tᵢ(hᵢ)], where the tᵢ are any Gaussian sites,
Q ∝ prior × Π tᵢ and Z_Q is that product's integral. Particles draw h₁, h₂, … in turn, each
from Q given the earlier ones, times its own factor 1{hᵢ > 0} / tᵢ, and collect that step's
integral as a weight. The mean weight is unbiased whatever the sites are; EP's make it steady,
since they look ahead to the later walls. Resampling is unbiased too, and follows a fixed schedule.
"""

import numpy as np
from scipy.special import log_ndtr, logsumexp, ndtri_exp, softmax

from ..._runtime.arrays import Floats, Indices, spans
from ..._runtime.linalg import cholesky, invert_lower, multiply, rescaled
from ..._runtime.threads import checkpoint
from ..ep.gaussian import Sites
from ..ep.posterior import Posterior, jittered_factor

# Few enough steps that the weights stay even, and enough to update the later scores by GEMM.
_STEPS_BETWEEN_RESAMPLING = 32
# Moving a site from a score to the noisy score divides its precision by at least this.
_LEAST_DIVISOR = 1e-3


def estimate_log_evidence(
    posterior: Posterior, sites: Sites, n_particles: int, rng: np.random.Generator
) -> float:
    """The log of the estimate, for unit weights and no flips."""
    # Sites on the noisy scores; the tightest walls go first, while they can still be obeyed.
    share = np.maximum(1 - posterior.noises * sites.precision, _LEAST_DIVISOR)
    order = np.argsort(-sites.precision * posterior.matrix.diagonal(), kind="stable")
    precision, site_mean = (sites.precision / share)[order], sites.mean[order]
    mean, factor, log_total = _tilted_prior(posterior, order, Sites(precision, site_mean))

    # The mean of each score yet to be drawn, given those that a particle has drawn.
    centres = np.repeat(mean[:, None], n_particles, axis=1)
    for block in spans(len(mean), _STEPS_BETWEEN_RESAMPLING):
        checkpoint()
        log_weights = np.zeros(n_particles)
        shocks = np.empty((block.stop - block.start, n_particles))
        for done, i in enumerate(range(block.start, block.stop)):
            centre = centres[done] + factor[i, block.start : i] @ shocks[:done]
            shocks[done], log_mass = _step(centre, factor[i, i], precision[i], site_mean[i], rng)
            log_weights += log_mass
        log_total += logsumexp(log_weights) - np.log(n_particles)
        centres = centres[len(shocks) :] + multiply(factor[block.stop :, block], shocks)
        positions = (rng.random() + np.arange(n_particles)) / n_particles
        centres = centres.take(np.searchsorted(softmax(log_weights).cumsum()[:-1], positions), 1)
    return float(log_total)


def _tilted_prior(
    posterior: Posterior, order: Indices, sites: Sites
) -> tuple[Floats, Floats, float]:
    """Q's mean, the lower Cholesky factor of its covariance, and ln Z_Q.

    With the prior written h = Lξ, ξ has the precision I + LᵀTL under Q. Factorised from the
    last row up, as UUᵀ, that gives the factor LU⁻ᵀ without a subtraction.
    """
    prior = posterior.covariance(order, posterior.noises[order])
    lower = jittered_factor(prior, prior.diagonal().copy())
    np.multiply(lower[:, ::-1], np.sqrt(sites.precision)[:, None], out=prior)
    backwards = cholesky(rescaled(multiply(prior.T, prior), np.ones(len(order)), 1.0))
    half_log_determinant = np.log(backwards.diagonal()).sum()
    prior[:] = invert_lower(backwards)[::-1, ::-1]  # U⁻¹
    factor = multiply(lower, prior.T)

    white_mean = (sites.precision * sites.mean) @ factor @ prior
    mean = lower @ white_mean
    misfit = white_mean @ white_mean + sites.precision @ (mean - sites.mean) ** 2
    return mean, factor, -half_log_determinant - misfit / 2


def _step(
    centre: Floats, deviation: float, precision: float, site_mean: float, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Draw h ∝ N(centre, deviation²) · 1{h > 0} / site: its z-score, and the log integral."""
    kept = 1 - precision * deviation**2
    offset = centre - site_mean
    shift = precision * deviation * offset / kept
    z = (centre / deviation + shift) * np.sqrt(kept)
    log_inside = log_ndtr(z)
    above_wall = -ndtri_exp(log_inside - rng.exponential(size=len(z)))
    log_mass = log_inside + (precision * offset**2 / kept - np.log(kept)) / 2
    return shift + above_wall / np.sqrt(kept), log_mass
