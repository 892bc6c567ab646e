"""One binary problem, solved with the kernel matrix in memory: whole, or of low rank."""

import math
from typing import NamedTuple

import numpy as np

from .._kernels import Gram
from .._kernels.families import OVERFLOW_REMEDY
from .._runtime.arrays import Floats, Indices, Mask
from .._runtime.linalg import cholesky_solve, strips
from .._runtime.progress import Progress
from .._runtime.threads import parallel_map
from .ep.low_rank import LowRank
from .ep.posterior import Posterior, copies_of_samples
from .ep.sweeps import Approximation, propagate
from .noise.regression import Regression
from .noise.search import (
    DistinctSamples,
    NoiseChoice,
    choose_noise,
    choose_noise_without_copies,
    noise_grid,
    rough_log_evidence,
)
from .outliers import capped_mean
from .sampling.chains import ChainProgress, Schedule, Walls, draw

# Larger kernel values could overflow once they are summed, or the largest noise is added.
_LARGEST_VALUE = 1e280
# EP fills this much of a problem's progress bar if a sampler follows it.
_EP_SHARE_OF_BAR = 0.2


class Centre(NamedTuple):
    """An estimate of the Bayes point, f = Σ αᵢ (k(xᵢ, ·) + constant)."""

    coefficients: Floats
    scores: Floats  #: y·f at each sample, without noise
    deviation: float  #: the typical uncertainty of f at a new point, noise included
    noise: float
    n_iter: int
    converged: bool
    effective_size: float = math.nan
    approximation: Approximation | None = None
    gross_errors: Mask | None = None  #: the samples whose labels were discounted, if there are any


class DenseTask(NamedTuple):
    """What the binary problems of a fit share."""

    matrix: Floats | LowRank  #: K + constant
    labels: Indices  #: the classes, from which each problem has its signs
    weights: Floats
    distinct: DistinctSamples | None  #: what chooses the noise; None for the samples as they are
    regression: Regression | None  #: finds the gross errors; None to obey every label
    prior_scale: float
    feature_variance: float
    noise: float | None  #: None to choose it
    label_noise: float
    tol: float
    max_sweeps: int
    plan: Schedule | None = None  #: None to stop after EP
    progress: Progress = Progress()


def whole_matrix(gram: Gram) -> Floats:
    matrix = gram.block()
    parallel_map(lambda rows: check_size(matrix[rows]), strips(len(matrix)))
    return matrix


def check_size(values: Floats) -> None:
    if not np.abs(values).max() < _LARGEST_VALUE:
        raise ValueError(f"The kernel overflows on X. {OVERFLOW_REMEDY}")


def bytes_per_problem(weights: Floats, noisy: bool, n_draws: int) -> float:
    """What one problem holds beside the kernel matrix; ``n_draws`` is 0 for EP alone."""
    if not n_draws:
        return 8.0 * len(weights) ** 2
    # A sampler holds the walls' covariance and its factor, and up to four copies of the draws.
    n_walls = len(copies_of_samples(weights, noisy)[0])
    return 8.0 * n_walls * (2 * n_walls + 4 * n_draws)


def find_centre(task: DenseTask, problem: tuple[int, Floats]) -> Centre:
    """Choose the noise, run EP, and then any sampler.

    ``problem`` is a number, for the bar and the seed, and the samples' signs.
    """
    number, signs = problem
    posterior, noise, start = _posterior(task, signs), task.noise, None
    if noise is None:
        noise, start, _ = _choose_noise(task, posterior)
    posterior = posterior.with_noise(noise)

    def on_sweep(residual: float) -> None:
        # The residual falls geometrically, from about 1 to the tolerance.
        done = math.log(max(residual, task.tol)) / math.log(min(task.tol, 0.5))
        share = _EP_SHARE_OF_BAR if task.plan else 1.0
        task.progress.report(number, share * min(done, 1.0), residual=residual)

    fit = propagate(posterior, task.tol, task.max_sweeps, start, on_sweep)
    variance = capped_mean(fit.cavities.variance + noise, task.weights)
    centre = Centre(
        coefficients=signs * fit.multipliers,
        scores=fit.scores,
        deviation=math.sqrt(variance) or 1.0,
        noise=noise,
        n_iter=fit.n_sweeps,
        converged=fit.converged,
        approximation=fit,
        gross_errors=posterior.gross_errors,
    )
    if isinstance(posterior.matrix, LowRank):
        precisions, targets = task.weights * fit.sites.precision, signs * fit.sites.mean
        return centre._replace(coefficients=posterior.matrix.expansion(precisions, targets))
    if task.plan is None:
        return centre

    walls, plan = Walls.of(posterior), task.plan._replace(seed=(*task.plan.seed, number))
    draws = draw(
        posterior,
        walls,
        fit.multipliers,
        plan,
        ChainProgress(task.progress, number, _EP_SHARE_OF_BAR),
    )
    multipliers = cholesky_solve(walls.lower, draws.scores.mean(axis=0))
    coefficients = signs * np.bincount(walls.samples, multipliers)
    scores = signs * (task.matrix @ coefficients)
    return centre._replace(
        coefficients=coefficients, scores=scores, effective_size=draws.effective_size
    )


def survey_evidence(task: DenseTask, signs: Floats) -> float:
    """About a problem's log evidence, without solving it."""
    posterior = _posterior(task, signs)
    if task.noise is None:
        return _choose_noise(task, posterior).log_evidence
    return rough_log_evidence(posterior)


def _posterior(task: DenseTask, signs: Floats) -> Posterior:
    gross_errors = None
    if task.regression is not None:
        ridges = noise_grid(task.prior_scale)
        found = task.regression.gross_errors(signs, task.labels, task.weights, ridges)
        gross_errors = found if found.any() else None
    noise = task.noise or 0.0
    return Posterior(task.matrix, signs, task.weights, noise, task.label_noise, gross_errors)


def _choose_noise(task: DenseTask, posterior: Posterior) -> NoiseChoice:
    scale, variance = task.prior_scale, task.feature_variance
    if task.distinct is None:
        return choose_noise(posterior, scale, variance)
    return choose_noise_without_copies(posterior, task.distinct, scale, variance)
