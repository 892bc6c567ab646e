"""Chains of draws from the posterior, and how many independent draws they are worth."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.fft

from ..._runtime.arrays import Floats, Indices
from ..._runtime.cluster import distribute
from ..._runtime.linalg import multiply
from ..._runtime.progress import Progress
from ..._runtime.threads import checkpoint
from ...exceptions import NotSeparableError
from ..ep.posterior import Posterior, copies_of_samples, jittered_factor
from .billiard import Billiard
from .gibbs import GibbsSampler

# A chain starts at least this many deviations of the noise inside each wall. With label noise it
# may start anywhere but exactly on a wall.
_START_DEPTH, _JUST_OFF_WALL = 1e-3, 1e-150
# The autocorrelation is averaged over about this many scores, and needs chains of this length.
_MOST_TRACED_SCORES, _SHORTEST_CHAIN = 64, 4
# So many draws from the prior are made at a time, for the speed of GEMM.
_PRIOR_BATCH = 64
# This makes 0/0 a correlation of 1, for a chain that never moves.
_TINY = 1e-300


class Schedule(NamedTuple):
    """Which sampler to run, and for how long."""

    sampler: str  #: "billiard" or "gibbs"
    n_draws: int  #: over all chains
    n_chains: int
    seed: tuple[int, ...]


class Walls(NamedTuple):
    """The constraints that a sampler meets: one for each copy of a sample."""

    samples: Indices
    weights: Floats
    covariance: Floats  #: of the noisy scores, under the prior
    lower: Floats  #: its Cholesky factor

    @classmethod
    def of(cls, posterior: Posterior) -> "Walls":
        samples, weights = copies_of_samples(posterior.weights, posterior.noise > 0)
        covariance = posterior.covariance(samples, posterior.noises[samples] / weights)
        lower = jittered_factor(covariance, covariance.diagonal().copy())
        return cls(samples, weights, covariance, lower)


class ChainDraws(NamedTuple):
    scores: Floats  #: draws × walls, noise included
    effective_size: float


class ChainProgress(NamedTuple):
    """Moves one task of a bar over the stretch from ``begin`` to its end. It pickles."""

    progress: Progress
    task: int
    begin: float = 0.0

    def advance(self, fraction: float) -> None:
        self.progress.report(self.task, self.begin + (1 - self.begin) * fraction)


class _ChainTask(NamedTuple):
    """What all chains share."""

    plan: Schedule
    walls: Walls
    start: Floats
    penalties: Floats | None  #: with label noise, the log odds against each wall's flip
    report: ChainProgress


def draw(
    posterior: Posterior,
    walls: Walls,
    ep_multipliers: Floats,
    plan: Schedule,
    report: ChainProgress,
) -> ChainDraws:
    """Run the chains from the classifier that EP found."""
    multipliers = (ep_multipliers / np.bincount(walls.samples))[walls.samples]
    start, penalties = walls.covariance @ multipliers, None
    if flip := posterior.label_noise:
        penalties = walls.weights * math.log((1 - flip) / flip)
        start[start == 0] = _JUST_OFF_WALL
    elif posterior.noise:
        start = np.maximum(start, _START_DEPTH * np.sqrt(posterior.noise / walls.weights))
    elif start.min() <= 0:
        raise NotSeparableError(
            "No classifier without training errors was found to start the sampler from, so "
            "version space may be empty. Use noise='auto', or raise max_iter."
        )
    plan = plan._replace(n_chains=min(plan.n_chains, plan.n_draws))
    task = _ChainTask(plan, walls, start, penalties, report)
    chains = np.array(distribute(_run_chain, task, range(plan.n_chains)))
    scores = chains.swapaxes(0, 1).reshape(-1, len(start))[: plan.n_draws]
    return ChainDraws(scores, min(effective_size(chains), plan.n_draws))


def effective_size(chains: Floats) -> float:
    """How many independent draws would give the mean as well, from chains × draws × scores.

    The autocorrelation is averaged over the scores, and measured against the variance over
    all chains, so chains that disagree count for little. Its sum ends as Geyer's rule says.
    """
    n_chains, length, width = chains.shape
    chains = chains[:, :, :: width // _MOST_TRACED_SCORES + 1]
    if length < _SHORTEST_CHAIN:
        return float(n_chains)
    means = chains.mean(axis=1, keepdims=True)
    power = np.abs(scipy.fft.rfft(chains - means, 2 * length, axis=1)) ** 2
    within = scipy.fft.irfft(power.mean(axis=0), axis=0)[:length] / length
    between = means.var(axis=0, ddof=n_chains > 1)
    correlation = ((within + between + _TINY) / (within[0] + between + _TINY)).mean(axis=1)
    pairs = correlation[: length // 2 * 2].reshape(-1, 2).sum(axis=1)
    autocorrelation_time = 2 * np.minimum.accumulate(np.maximum(pairs, 0)).sum() - 1
    return float(n_chains * length / max(autocorrelation_time, 1.0))


def _run_chain(task: _ChainTask, number: int) -> Floats:
    plan, walls, scores = task.plan, task.walls, task.start.copy()
    rng = np.random.default_rng([*plan.seed, number])
    sampler: Billiard | GibbsSampler
    if plan.sampler == "billiard":
        sampler = Billiard(walls.covariance)
    else:
        sampler = GibbsSampler(len(scores), task.penalties, rng)
    velocities = _prior_draws(walls.lower, sampler.n_velocities, rng)
    for _ in range(sampler.n_warm_up):
        sampler.warm_up(scores, next(velocities))
    draws = np.empty((-(-plan.n_draws // plan.n_chains), len(scores)))
    for position in range(len(draws)):
        sampler.move(scores, next(velocities))
        draws[position] = scores
        task.report.advance((number + (position + 1) / len(draws)) / plan.n_chains)
    return draws


def _prior_draws(lower: Floats, size: int, rng: np.random.Generator) -> Iterator[Floats]:
    """Endless groups of ``size`` draws, made several at a time for the speed of GEMM."""
    n_groups = max(_PRIOR_BATCH // size, 1)
    while True:
        batch = multiply(rng.standard_normal((n_groups * size, len(lower))), lower.T)
        for group in np.split(batch, n_groups):
            checkpoint()
            yield group
