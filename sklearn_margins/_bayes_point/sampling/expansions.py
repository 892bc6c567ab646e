"""Draws from a posterior, as kernel expansions over its training samples."""

from typing import NamedTuple

import numpy as np

from ..._core.margins import safe_ratio
from ..._runtime.arrays import Floats
from ..._runtime.linalg import invert_lower, multiply
from ..._runtime.progress import Progress
from ..ep.posterior import Posterior
from .chains import ChainProgress, Schedule, Walls, draw


class ProblemDraws(NamedTuple):
    """One binary problem's draws, as their parts in the span of the training samples."""

    coefficients: Floats  #: draws × samples
    margins: Floats
    effective_size: float
    #: For full draws: W such that the samples' noisy margins explain (W k(x))ᵀ(W k(z)) of k(x, z).
    whitener: Floats | None


class DrawRequest(NamedTuple):
    posteriors: list[Posterior]
    multipliers: Floats
    intercept_variance: float
    offsets: Floats  #: what the class weights add to f, in the prior's units
    full: bool
    plan: Schedule
    progress: Progress


def draw_problem(request: DrawRequest, position: int) -> ProblemDraws:
    posterior, plan = request.posteriors[position], request.plan
    walls, plan = Walls.of(posterior), plan._replace(seed=(*plan.seed, position))
    report = ChainProgress(request.progress, position)
    draws = draw(posterior, walls, request.multipliers[position], plan, report)

    inverse = invert_lower(walls.lower)
    white = multiply(draws.scores, inverse.T)
    if len(walls.samples) > len(posterior.signs):  # copies of a sample share its kernel values
        inverse = np.add.reduceat(inverse, np.unique(walls.samples, return_index=True)[1], axis=1)
    whitener = np.multiply(inverse, posterior.signs, out=inverse)
    coefficients = multiply(white, whitener)

    values = multiply(coefficients, posterior.whole)
    intercepts = request.intercept_variance * coefficients.sum(axis=1, keepdims=True)
    squared_norms = (coefficients * (values - intercepts)).sum(axis=1, keepdims=True)
    diagonal = posterior.matrix.diagonal() - request.intercept_variance
    lengths = np.sqrt(np.maximum(squared_norms, 0)) * np.sqrt(np.maximum(diagonal, 0))
    values += request.offsets[position]
    margins = safe_ratio(posterior.signs * values, lengths).min(axis=1)
    return ProblemDraws(
        coefficients, margins, draws.effective_size, whitener if request.full else None
    )
