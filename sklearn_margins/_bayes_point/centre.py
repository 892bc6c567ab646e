"""One binary problem, solved by EP: on the exact kernel matrix, or else on a core."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from .._runtime.arrays import Floats, Indices, Mask
from .._runtime.linalg import cholesky_solve
from .._runtime.progress import Progress
from .core import Core, Prior
from .ep.low_rank import LowRank
from .ep.posterior import Posterior, copies_of_samples
from .ep.slope import NOISE_EXPONENTS
from .ep.sweeps import Approximation, propagate
from .noise.regression import Regression
from .noise.search import (
    DistinctSamples,
    NoiseChoice,
    Search,
    allow_for_copies,
    first_sites_on_core,
    noise_grid,
    rough_log_evidence,
)
from .outliers import capped_mean
from .sampling.chains import ChainProgress, Schedule, Walls, draw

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
    #: Without the whole matrix: the pivots, and the ``LowRank.whitener`` that goes with them.
    whitener: tuple[Indices, Floats] | None = None


class Task(NamedTuple):
    """What the binary problems of a fit share."""

    prior: Prior  #: K + constant
    #: The same: whole, or by pivots that miss nothing. Failing both, by its diagonal alone.
    matrix: Floats | LowRank
    labels: Indices  #: the classes, from which each problem has its signs
    weights: Floats
    distinct: DistinctSamples | None  #: what chooses the noise; None for the samples as they are
    #: For each problem, the exponent of the noise that a regression guesses.
    guesses: list[int]
    regression: Regression | None  #: guesses again without any gross errors; None if it need not
    trimmed: Regression | None  #: finds the gross errors; None to obey every label
    prior_scale: float
    feature_variance: float
    noise: float | None  #: None to choose it
    label_noise: float
    tol: float
    max_sweeps: int
    plan: Schedule | None = None  #: None to stop after EP
    progress: Progress = Progress()


def bytes_per_problem(weights: Floats, noisy: bool, n_draws: int) -> float:
    """What one problem holds beside the kernel matrix; ``n_draws`` is 0 for EP alone."""
    if not n_draws:
        return 8.0 * len(weights) ** 2
    # A sampler holds the walls' covariance and its factor, and up to four copies of the draws.
    n_walls = len(copies_of_samples(weights, noisy)[0])
    return 8.0 * n_walls * (2 * n_walls + 4 * n_draws)


def find_centre(task: Task, problem: tuple[int, Floats]) -> Centre:
    """Choose the noise, run EP, and then any sampler.

    ``problem`` is a number, for the bar and the seed, and the samples' signs.
    """
    number, signs = problem
    posterior, start = _posterior(task, signs), None
    if not posterior.is_exact:
        return _find_on_core(task, posterior, number)
    if task.noise is None:
        noise, start, _ = _choose_noise(task, posterior, number)
        posterior = posterior.with_noise(noise)
    start = start or first_sites_on_core(task.prior, posterior)

    def on_sweep(residual: float) -> None:
        # The residual falls geometrically, from about 1 to the tolerance.
        done = math.log(max(residual, task.tol)) / math.log(min(task.tol, 0.5))
        share = _EP_SHARE_OF_BAR if task.plan else 1.0
        task.progress.report(number, share * min(done, 1.0), residual=residual)

    fit = propagate(posterior, task.tol, task.max_sweeps, start, on_sweep)
    centre = _centre(task, posterior, fit)
    if isinstance(matrix := task.matrix, LowRank):
        expansion = matrix.pivots, matrix.expansion(centre.coefficients)
        whitener = matrix.pivots, matrix.whitener(task.weights * fit.sites.precision)
        return _over_some_samples(centre, expansion, whitener)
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


def survey_evidence(task: Task, problem: tuple[int, Floats]) -> float:
    """About a problem's log evidence, without solving it. The task's matrix must be exact."""
    number, signs = problem
    posterior = _posterior(task, signs)
    if task.noise is None:
        return _choose_noise(task, posterior, number).log_evidence
    return rough_log_evidence(task.prior, posterior)


def _find_on_core(task: Task, posterior: Posterior, number: int) -> Centre:
    report = partial(task.progress.report, number)
    if task.noise is None and task.distinct is None:
        search = _search(task, posterior, number)._replace(report=report)
        core = search.on_core(posterior, task.max_sweeps)
    else:
        noise = _choose_noise(task, posterior, number).noise if task.noise is None else task.noise
        core = Core(task.prior, posterior.with_noise(noise), report).grow(task.max_sweeps)
    centre = _centre(task, posterior.with_noise(core.noise), core.approximation)
    return _over_some_samples(centre, core.expansion, core.whitener)


def _centre(task: Task, posterior: Posterior, fit: Approximation) -> Centre:
    variance = capped_mean(fit.cavities.variance + posterior.noise, task.weights)
    return Centre(
        coefficients=posterior.signs * fit.multipliers,
        scores=fit.scores,
        deviation=math.sqrt(variance) or 1.0,
        noise=posterior.noise,
        n_iter=fit.n_sweeps,
        converged=fit.converged,
        approximation=fit,
        gross_errors=posterior.gross_errors,
    )


def _over_some_samples(
    centre: Centre, expansion: tuple[Indices, Floats], whitener: tuple[Indices, Floats]
) -> Centre:
    """Its scores are left to the caller, who can compute those of all the problems at once."""
    coefficients = np.zeros(len(centre.coefficients))
    coefficients[expansion[0]] = expansion[1]
    return centre._replace(coefficients=coefficients, whitener=whitener)


def _posterior(task: Task, signs: Floats) -> Posterior:
    gross_errors = None
    if task.trimmed is not None:
        ridges = noise_grid(task.prior_scale)
        found = task.trimmed.gross_errors(signs, task.labels, task.weights, ridges)
        gross_errors = found if found.any() else None
    noise = task.noise or 0.0
    return Posterior(task.matrix, signs, task.weights, noise, task.label_noise, gross_errors)


def guess_exponent(regression: Regression | None, signs: Floats, prior_scale: float) -> int:
    """Where on the grid of noises a regression's evidence peaks. Without one, at the top."""
    if regression is None:
        return NOISE_EXPONENTS[-1]
    return NOISE_EXPONENTS[regression.best_ridge(signs, noise_grid(prior_scale))]


def _search(task: Task, posterior: Posterior, number: int) -> Search:
    exponent = task.guesses[number]
    if task.regression is not None and posterior.gross_errors is not None:
        matrix, weights = task.regression.matrix, task.regression.weights
        regression = Regression.of(matrix, weights * ~posterior.gross_errors)
        exponent = guess_exponent(regression, posterior.signs, task.prior_scale)
    return Search(task.prior, task.prior_scale, task.feature_variance, exponent)


def _choose_noise(task: Task, posterior: Posterior, number: int) -> NoiseChoice:
    search, distinct = _search(task, posterior, number), task.distinct
    if distinct is None:
        return search.on_matrix(posterior)
    search = search._replace(prior=task.prior.restrict(np.flatnonzero(distinct.weights)))
    posterior = posterior.with_weights(distinct.weights)
    if posterior.is_exact:
        noise, _, evidence = search.on_matrix(posterior)
    else:
        core = search.on_core(posterior, task.max_sweeps)
        noise, evidence = core.noise, core.approximation.log_evidence
    return NoiseChoice(allow_for_copies(noise, distinct, task.prior_scale), None, evidence)
