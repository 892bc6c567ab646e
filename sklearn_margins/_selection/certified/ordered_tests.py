"""Choose a threshold on a score, at which a rate is proven to reach a target.

Both methods here walk along a sequence of thresholds from the safe end, and stop where the proof
would first fail. A wrong threshold can then be reached only by passing the first wrong one, which
has probability at most δ, so the many tests need no correction.
"""

import bisect
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.stats import binom

from ..._certificates.held_out.metrics import Limit, Trials, precision_trials
from ..._runtime.arrays import Floats, Indices, Mask
from .rounding import LARGEST_SCORE, ScoreRounding
from .target import Target, count_units

# A target precision is tested at no more than this many thresholds.
_MOST_CANDIDATES = 200
# The tests start at the lowest threshold whose chance of passing is this close to the best.
_POWER_TOLERANCE = 1e-3
# The test for groups asks about as much as a binomial test does at this share of δ.
_DELTA_SHARE_OF_GROUPS = 0.25
# In looking for a target that can be reached, each allows this many times the failures of the last.
_EASING = 1.02


def threshold_for_rate(
    scores: Floats, groups: Indices | None, rounding: ScoreRounding, target: Target
) -> float:
    """A threshold above which the target's share of such scores is proven to lie.

    It lies below the highest score at which the proof holds, since any lower one is as safe.
    """
    scores = scores.astype(np.float64)
    is_finite, counted = scores > -LARGEST_SCORE, np.ones(len(scores), bool)
    candidates = np.unique(scores[is_finite])

    def fails(least: float) -> bool:
        return Trials(counted, scores >= least).limit(groups, target.delta).value < target.rate

    # Raising the threshold never raises the limit, so bisection finds the first failure.
    n_passed = bisect.bisect_left(candidates, True, key=fails)
    if not n_passed:
        best = target.eased_to(Trials(counted, is_finite).limit(groups, target.delta).value)
        raise ValueError(
            f"No threshold reaches the target of {target.value:.12g}: "
            f"{np.count_nonzero(~is_finite)} of the {len(scores)} held-out samples that it is "
            "about have the worst score that there is, so that no threshold lies beyond them. The "
            f"best that can be proved is {best.value:.12g}. Use a model whose scores tell those "
            f"samples apart, or {target.remedy}."
        )
    return rounding.below(candidates[n_passed - 1], scores)


class Scored(NamedTuple):
    """Samples with a score, of which those with a high one should be the ``actual`` ones."""

    scores: Floats
    actual: Mask
    groups: Indices | None

    @property
    def n_units(self) -> int:
        """The number of independent draws. Unlike the groups' sizes, it is known in advance."""
        return count_units(len(self.scores), self.groups)


@dataclass(frozen=True)
class PrecisionTests:
    """Tests of the share of actual samples among those whose score is above a threshold.

    That share need not rise with the threshold, so the sequence has to be fixed without the
    ``tested`` samples. The ``planning`` samples serve for that.
    """

    planning: Scored
    tested: Scored
    rounding: ScoreRounding
    #: What a sample above the threshold is, in a message: "predicted as positive".
    verb: str
    #: Whether the last candidate is to let every sample through.
    may_take_all: bool = False

    def threshold(self, target: Target) -> float:
        """The last threshold of the sequence before the first at which the proof fails."""
        if (passed := self._last_passed(target)) is not None:
            return passed
        counts = self._limit(self.sequence(target)[0], target.delta).counts
        found = (
            f"{counts['n_samples']} held-out samples are {self.verb}, {counts['n_errors']} of "
            "them wrongly"
        )
        if self.tested.groups is None:
            needed = target.samples_needed(False, counts["n_errors"])
            found += f", and with that many errors at least {needed} are needed"
        else:
            found += f", and they are in {counts.get('n_groups', 0)} groups"
        raise ValueError(
            f"{target} cannot be certified. At the most promising threshold, {found}. Allowing "
            "for the choice among all the thresholds, the best that can be proved is "
            f"{self._best(target).value:.12g}. Collect more samples, use a better classifier, or "
            f"{target.remedy}. Each further attempt on the same samples needs its own share of "
            "delta."
        )

    def sequence(self, target: Target) -> Floats:
        """The thresholds to test, in falling order.

        Too few samples lie above a very high threshold to prove anything, and the first failure
        ends the tests. So they start where the planning samples say that one is likeliest to pass.
        """
        sizes, error_rates = self._forecast
        delta = target.delta * (1 if self.tested.groups is None else _DELTA_SHARE_OF_GROUPS)
        # A test passes with k errors if so few would be rare at exactly the target's rate.
        most_errors = binom.ppf(delta, sizes, 1 - target.rate) - 1
        powers = np.where(sizes > 0, binom.cdf(most_errors, sizes, error_rates), 0)
        start = np.flatnonzero(powers >= (1 - _POWER_TOLERANCE) * powers.max())[-1]
        return self._candidates[start:]

    def doubt(self, threshold: float) -> float:
        """How near a score must be for rounding to move it across the threshold."""
        return self.rounding.tolerance(threshold) / 2 if np.isfinite(threshold) else 0.0

    @cached_property
    def _candidates(self) -> Floats:
        scores, actual = self.planning.scores.astype(np.float64), self.planning.actual
        places = np.unique(scores[actual] if actual.any() else scores)
        some = places[:: len(places) // _MOST_CANDIDATES + 1]
        thresholds = np.unique([self.rounding.below(score, scores) for score in some])[::-1]
        return np.append(thresholds, -np.inf) if self.may_take_all else thresholds

    @cached_property
    def _forecast(self) -> tuple[Indices, Floats]:
        """At each candidate, how many samples or groups a test would count, and their error."""
        scores, actual, groups = self.planning
        scores, units = scores.astype(np.float64), np.arange(len(scores))
        sizes, n_errors = np.zeros((2, len(self._candidates)))
        for place, threshold in enumerate(self._candidates):
            trials = precision_trials(actual, scores > threshold)
            rates = trials.failure_rates(units if groups is None else groups)
            sizes[place], n_errors[place] = len(rates), rates.sum()
        expected = np.rint(sizes * self.tested.n_units / self.planning.n_units).astype(np.int64)
        return expected, (n_errors + 1) / (sizes + 2)

    def _limit(self, threshold: float, delta: float) -> Limit:
        scores, actual, groups = self.tested
        # A score that rounding could move across the threshold is counted on its worse side.
        doubt = self.doubt(threshold)
        is_above = scores > np.where(actual, threshold + doubt, threshold - doubt)
        return precision_trials(actual, is_above).limit(groups, delta)

    def _last_passed(self, target: Target) -> float | None:
        passed = None
        for threshold in self.sequence(target):
            if self._limit(threshold, target.delta).value < target.rate:
                break
            passed = float(threshold)
        return passed

    def _best(self, missed: Target) -> Target:
        """The hardest easier target that the tests pass, and that holds with δ shared out.

        It is picked in the light of the tested samples, so every candidate has to be paid for.
        """
        delta = missed.delta / len(self._candidates)
        proved = max(self._limit(threshold, delta).value for threshold in self._candidates)
        best = missed.eased_to(min(proved, missed.rate))
        while best.rate > 0 and self._last_passed(best) is None:
            best = best.eased_to(1 - _EASING * (1 - best.rate))
        return best if best.rate > 0 else best.eased_to(0.0)
