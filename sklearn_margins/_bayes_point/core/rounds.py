"""Grow one binary problem's core in rounds. Each screens some samples, and sweeps on the chosen."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._runtime.arrays import Floats, Indices
from ...exceptions import NotSeparableError
from ..ep.gaussian import Cavities, Sites, empty_version_space
from ..ep.low_rank import LowRank
from ..ep.posterior import Posterior
from ..ep.refined import Refined
from ..ep.slope import NoiseMoves, rescale_sites
from ..ep.sweeps import Approximation, Settled, first_sites, log_evidence, log_likelihoods, sweep
from .membership import Doubts, interleaved
from .prior import Prior

# The first round sees about so many samples, and each later one this many times more.
_FIRST_SAMPLES, _GROWTH = 250, 3
# A round makes at most so many sweeps. After those, new pivots help more than further sweeps.
_ROUND_SWEEPS = 8
# A refined matrix has only rough variances, and its sweeps are dear.
_REFINED_TOL = 0.1
# Without noise, a site whose variance is so many times below k(x, x) rests on rounding.
_SHARPEST = 1e14
# The noise moves for no less gain in log evidence, and stops once it has so often come back to a
# value that it had left.
_LEAST_GAIN, _MOST_RETURNS = 0.25, 2


class _Effort(NamedTuple):
    tol: float
    #: These are shares of the number of directions that the labels determine: what the pivots may
    #: miss, and the gain in log evidence for which the noise moves.
    missed_by_pivots: float
    least_gain: float


# In the early rounds; in the last ones; and in the last ones if sweeps on the exact matrix follow,
# each of which costs far more than a round.
_EARLY, _LAST, _BEFORE_EXACT = (
    _Effort(0.15, 0.26, 0.02),
    _Effort(0.03, 0.15, 0.02),
    _Effort(0.02, 0.02, 0.0),
)


class _Round(NamedTuple):
    members: Indices
    posterior: Posterior  #: given the members alone
    low_rank: LowRank
    settled: Settled
    coefficients: Floats  #: the members' α, such that f has the mean Kα

    @property
    def n_determined(self) -> float:
        """The number of directions of f that the labels determine."""
        return float((1 - self.settled.gaussian.factor.inverse_diagonal).sum())


class CoreFit(NamedTuple):
    noise: float
    #: For all the samples. It lacks the figures that only an exact matrix gives.
    approximation: Approximation
    next_sites: Sites  #: for sweeps on the exact matrix to start from
    expansion: tuple[Indices, Floats]  #: the samples and the coefficients of the mean of f
    whitener: tuple[Indices, Floats]  #: the pivots, and their ``LowRank.whitener``


class Core:
    """If the posterior's matrix is exact, the core is only a start, and ends with every sample."""

    _last: _Round

    def __init__(
        self,
        prior: Prior,
        posterior: Posterior,
        report: Callable[[float], None] = lambda share: None,
    ) -> None:
        self._prior, self._report, self._is_start = prior, report, posterior.is_exact
        self._diagonal = np.maximum(posterior.matrix.diagonal(), 0.0)
        n_samples = len(self._diagonal)
        #: These cover all the samples. Outside the core, a cavity is what the core predicts.
        self._everyone = self._without_matrix(posterior, np.arange(n_samples))
        self._cavities = Cavities(np.zeros(n_samples), self._diagonal.copy())
        self._sites = first_sites(self._everyone)
        self._n_sweeps, self._has_converged = 0, False

    def grow(
        self, max_sweeps: int, scale: float | None = None, moves_early: bool = True
    ) -> CoreFit:
        """Given the ``scale`` of its grid, the noise moves to the nearest peak of the evidence."""
        order, last = interleaved(self._everyone.signs), _BEFORE_EXACT if self._is_start else _LAST
        n_early = max(round(math.log(len(order) / _FIRST_SAMPLES, _GROWTH)), 0)
        for n_left in range(n_early, -1, -1):
            members = seen = np.sort(order[: round(len(order) / _GROWTH**n_left)])
            if n_left < n_early:
                moves = NoiseMoves(scale) if scale and moves_early else None
                members, _ = self._screen(seen, self._move_noise(moves, last), is_repeat=False)
            self._n_sweeps = 0
            self._fit(members, _EARLY if n_left else last, max_sweeps)
            self._report(len(seen) / len(order) / 2)

        moves = NoiseMoves(scale) if scale else None
        noises = [self._everyone.noise]
        while True:
            n_returns, has_sweeps_left = len(noises) - len(set(noises)), self._n_sweeps < max_sweeps
            may_move = n_returns < _MOST_RETURNS and has_sweeps_left
            growth = self._move_noise(moves if may_move else None, last)
            if has_moved := self._everyone.noise != noises[-1]:
                noises.append(self._everyone.noise)
            members, is_complete = self._screen(seen, growth, is_repeat=True)
            self._has_converged = is_complete and self._last.settled.converged
            if (self._has_converged and not has_moved) or not has_sweeps_left:
                break
            self._fit(members, last, max_sweeps - self._n_sweeps)
        if not (self._everyone.noise or self._has_converged):
            raise NotSeparableError(
                f"No classifier without training errors was found in max_iter={max_sweeps} sweeps, "
                "so version space may be empty. Use noise='auto', which allows training errors, "
                "or solver='ep', which is slower and more exact."
            )
        return CoreFit(
            self._everyone.noise,
            self._approximation(),
            self._sites,
            self._expansion(),
            self._whitener(),
        )

    def _approximation(self) -> Approximation:
        members, _, _, (sites, gaussian, *_), coefficients = self._last

        def for_everyone(own: Floats, others: Floats | float = 0.0) -> Floats:
            values = others + np.zeros(len(self._diagonal))
            values[members] = own
            return values

        return Approximation(
            sites=Sites(*map(for_everyone, sites)),
            cavities=self._cavities,
            without_sample=Cavities(*map(for_everyone, gaussian.without_sample, self._cavities)),
            multipliers=self._everyone.signs * for_everyone(coefficients),
            scores=np.zeros(0),
            log_evidence=self._log_evidence(),
            gibbs_errors=np.zeros(0),
            divergence=math.nan,
            n_sweeps=self._n_sweeps,
            converged=self._has_converged,
        )

    def _log_evidence(self) -> float:
        outside = self._everyone.weights * log_likelihoods(self._everyone, self._cavities)
        outside[self._last.members] = 0.0
        return log_evidence(self._last.posterior, self._last.settled) + float(outside.sum())

    def _expansion(self) -> tuple[Indices, Floats]:
        members, posterior, low_rank, _, coefficients = self._last
        if isinstance(posterior.matrix, Refined):
            return members, coefficients
        return members[low_rank.pivots], low_rank.expansion(coefficients)

    def _whitener(self) -> tuple[Indices, Floats]:
        members, posterior, low_rank, settled, _ = self._last
        precisions = posterior.weights * settled.sites.precision
        return members[low_rank.pivots], low_rank.whitener(precisions)

    def _fit(self, members: Indices, effort: _Effort, max_sweeps: int) -> None:
        coefficients, n_determined = np.zeros(len(self._diagonal)), 1.0
        if hasattr(self, "_last"):
            coefficients[self._last.members] = self._last.coefficients
            n_determined = self._last.n_determined
            del self._last  # Its matrix must be freed before the next is made.
        sites = Sites(*(each[members] for each in self._sites))
        matrix = self._prior.restrict(members).describe(
            self._everyone.weights[members] * sites.precision,
            effort.missed_by_pivots * n_determined,
            coefficients[members],
            must_refine=not self._everyone.noise,  # The true kernel must get every member right.
        )
        posterior = self._everyone.restrict(members, matrix)
        is_rough = isinstance(matrix, Refined) and not self._is_start
        tol = max(effort.tol, _REFINED_TOL) if is_rough else effort.tol
        settled = sweep(posterior, tol, min(max_sweeps, _ROUND_SWEEPS), sites)
        if isinstance(matrix, Refined):
            self._last = _Round(members, posterior, matrix.low_rank, settled, matrix.coefficients)
        else:
            coefficients = posterior.signs * settled.gaussian.multipliers
            self._last = _Round(members, posterior, matrix, settled, coefficients)
        self._enter(members, settled.gaussian.cavities, settled.next_sites)
        self._n_sweeps += settled.n_sweeps
        if not posterior.noise and (settled.sites.precision * matrix.diagonal()).max() > _SHARPEST:
            raise empty_version_space(posterior)

    def _move_noise(self, moves: NoiseMoves | None, effort: _Effort) -> float:
        """Return the factor by which f is likely to grow with that."""
        last, noise, variances = self._last, self._everyone.noise, self._cavities.variance
        if moves is None:
            return 1.0
        least_gain = max(_LEAST_GAIN, effort.least_gain * last.n_determined)
        new_noise = moves.next_noise(last.posterior, last.settled.gaussian, least_gain)
        self._everyone = self._everyone.with_noise(new_noise)
        self._sites = rescale_sites(self._sites, self._cavities, noise, new_noise)
        growths = np.sqrt((variances + new_noise) / (variances + noise))
        self._cavities = Cavities(growths * self._cavities.mean, variances)
        return float(np.median(growths[last.members]))

    def _screen(self, seen: Indices, growth: float, is_repeat: bool) -> tuple[Indices, bool]:
        """The next core among the samples ``seen``, and whether the present one is as good.

        Once all have been seen, the rounds repeat. No member then leaves, so that they end.
        """
        is_member = np.isin(seen, self._last.members, kind="table")
        if not is_member.all():
            self._predict(seen[~is_member], growth)
        if self._is_start and len(seen) == len(self._diagonal):
            return seen, bool(is_member.all())
        cavities = Cavities(*(each[seen] for each in self._cavities))
        doubts = Doubts.of(self._without_matrix(self._everyone, seen), cavities, is_member)
        is_complete = doubts.is_complete(allows_errors=self._everyone.noise > 0)
        return seen[doubts.next_core(may_leave=not is_repeat)], is_complete

    def _predict(self, samples: Indices, growth: float) -> None:
        """Give these samples their cavities and sites. Their variance is taken to be typical."""
        members, noise = self._last.members, self._everyone.noise
        members = members[self._diagonal[members] > 0]
        shares = self._cavities.variance[members] / self._diagonal[members]
        variances = self._diagonal[samples] * (np.median(shares) if len(shares) else 1.0)
        deviations = np.sqrt(variances + noise) if noise else 0.0
        values = self._prior.evaluate(*self._expansion(), samples, deviations)
        posterior = self._without_matrix(self._everyone, samples)
        cavities = Cavities(growth * posterior.signs * values, variances)
        self._enter(samples, cavities, first_sites(posterior, cavities))

    def _enter(self, samples: Indices, cavities: Cavities, sites: Sites) -> None:
        for whole, own in zip((*self._cavities, *self._sites), (*cavities, *sites), strict=True):
            whole[samples] = own

    def _without_matrix(self, posterior: Posterior, samples: Indices) -> Posterior:
        return posterior.restrict(samples, LowRank.without_pivots(self._diagonal[samples]))
