"""Choose a decision threshold at which a metric is proven to reach a target.

A sample is predicted as positive if its score is above the threshold. Both methods here walk along
a sequence of thresholds from the safe end, and stop where the proof would first fail. A wrong
threshold can then be reached only by passing the first wrong one, which has probability at most δ,
so the many tests need no correction.

A sample's score differs in its last digits in another batch, in float32 or in ONNX. With discrete
features a large share of all samples has one score, so a threshold must keep well away from it.
"""

import bisect
import math
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.stats import binom

from .. import bounds
from .._certificates.held_out.metrics import Trials, precision_trials
from .._runtime.arrays import Floats, Indices, Mask

# A score is allowed to move by this share of the scores' spread, or of its own size if that is
# more. The second is about a hundred rounding errors of float32.
_SHARE_OF_SPREAD, _SHARE_OF_SIZE = 1e-4, 1e-5
# A probability near 0 or 1 is compressed, so there it may move by only a few rounding errors.
_FLOAT32_ERROR, _OWN_ROUNDING_ERRORS = 5e-7, 64
# A threshold lies this far into a gap between scores. An irrational share keeps it off the scores
# that lie on a lattice, such as shares of votes, and that these samples happen to lack.
_SHARE_OF_GAP = 1 / (2 * math.pi)
# A gap counts as at most so many tolerances wide. Going further would cost the other class dearly.
_WIDEST_GAP = 64
_LARGEST_SCORE = np.finfo(np.float64).max / 4
# A target precision is tested at no more than this many thresholds.
_MOST_CANDIDATES = 200
# The tests start at the lowest threshold whose chance of passing is this close to the best.
_POWER_TOLERANCE = 1e-3


class ScoreRounding(NamedTuple):
    """How far a score may move when it is computed again. Scores that are closer are tied."""

    is_probability: bool
    least: float

    @classmethod
    def of(cls, model: Any, scores: Floats) -> Self:
        if not hasattr(model, "decision_function"):
            precision = np.finfo(np.result_type(scores.dtype, np.float32))
            return cls(True, _OWN_ROUNDING_ERRORS * float(precision.eps))
        finite = scores[np.abs(scores) < _LARGEST_SCORE].astype(np.float64)
        if not finite.any():
            return cls(False, _SHARE_OF_SIZE)
        spread, size = (
            np.ptp(np.quantile(finite, [0.1, 0.9])),
            np.median(np.abs(finite[finite != 0])),
        )
        return cls(False, float(max(_SHARE_OF_SPREAD * spread, _SHARE_OF_SIZE * size)))

    def tolerance(self, score: float) -> float:
        size = abs(score)
        if self.is_probability:
            return self.least + _FLOAT32_ERROR * size + _SHARE_OF_SPREAD * min(size, abs(1 - size))
        return max(self.least, _SHARE_OF_SIZE * size)

    def below(self, score: float, scores: Floats) -> float:
        """A threshold below this score and all that tie with it, inside the gap to the next."""
        score = float(np.clip(np.float64(score), -_LARGEST_SCORE, _LARGEST_SCORE))
        tolerance = self.tolerance(score)
        top = score - tolerance
        gap = top - float(scores[scores < top].max(initial=top - _WIDEST_GAP * tolerance))
        return top - _SHARE_OF_GAP * gap


def threshold_for_rate(
    scores: Floats, groups: Indices | None, rounding: ScoreRounding, target: float, delta: float
) -> float:
    """A threshold above which a share ``target`` of such scores is proven to lie.

    It lies below the highest score at which the proof holds, since any lower one is as safe.
    """
    scores = scores.astype(np.float64)
    candidates, counted = np.unique(scores[scores > -_LARGEST_SCORE]), np.ones(len(scores), bool)

    def fails(least: float) -> bool:
        return Trials(counted, scores >= least).limit(groups, delta).value < target

    # Raising the threshold never raises the limit, so bisection finds the first failure.
    n_passed = bisect.bisect_left(candidates, True, key=fails)
    if not n_passed:
        n_lost = np.count_nonzero(scores <= -_LARGEST_SCORE)
        raise ValueError(
            f"No threshold reaches the target of {target:g}: {n_lost} of the {len(scores)} "
            "held-out samples that it is about have an infinite score for the other class. Use a "
            "classifier whose scores are finite, or a lower target."
        )
    return rounding.below(candidates[n_passed - 1], scores)


def plan_thresholds(
    scores: Floats,
    actual: Mask,
    rounding: ScoreRounding,
    n_held_out: int,
    target: float,
    delta: float,
) -> Floats:
    """Falling thresholds at which to test precision, from samples that are not the held-out ones.

    Too few samples lie above a very high threshold to prove anything, and the first failure ends
    the tests. So the sequence starts where these samples say that a test is most likely to pass.
    """
    scores = scores.astype(np.float64)
    positives = np.unique(scores[actual] if actual.any() else scores)
    some = positives[:: len(positives) // _MOST_CANDIDATES + 1]
    thresholds = np.unique([rounding.below(score, scores) for score in some])[::-1]
    powers = np.array(
        [
            _power(actual[scores > each], n_held_out / len(scores), target, delta)
            for each in thresholds
        ]
    )
    return thresholds[np.flatnonzero(powers >= (1 - _POWER_TOLERANCE) * powers.max())[-1] :]


def threshold_for_precision(
    scores: Floats,
    actual: Mask,
    planned: Floats,
    rounding: ScoreRounding,
    target: float,
    delta: float,
) -> float:
    """The last of the ``planned`` thresholds before the first at which the proof fails."""
    passed = None
    for threshold in planned:
        # A score that rounding could move across the threshold is counted on its worse side.
        doubt = rounding.tolerance(threshold) / 2
        is_above = scores > np.where(actual, threshold + doubt, threshold - doubt)
        limit = precision_trials(actual, is_above).limit(None, delta)
        if limit.value < target:
            break
        passed = float(threshold)
    if passed is not None:
        return passed
    n_samples, n_errors = limit.counts["n_samples"], limit.counts["n_errors"]
    needed = bounds.samples_needed(target, n_errors, delta=delta)
    raise ValueError(
        f"A precision of {target:g} cannot be certified. At the most promising threshold, "
        f"{n_samples} held-out samples are predicted as positive, {n_errors} of them wrongly, and "
        f"with that many errors at least {needed} are needed. Collect more samples, or use a "
        "better classifier or a lower target. Each further attempt on the same samples needs its "
        "own share of delta."
    )


def _power(actual: Mask, ratio: float, target: float, delta: float) -> float:
    """The chance that a test passes on ``ratio`` times as many samples, if they are like these."""
    n = round(len(actual) * ratio)
    # The test passes with k errors if so few would be rare at a precision of exactly ``target``.
    most_errors = binom.ppf(delta, n, 1 - target) - 1 if n else -1
    error_rate = (np.count_nonzero(~actual) + 1) / (len(actual) + 2)
    return float(binom.cdf(most_errors, n, error_rate))
