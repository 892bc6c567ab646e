"""Keep a threshold clear of the scores, which are not quite the same each time.

A sample's score differs in its last digits in another batch, in float32 or in ONNX. With discrete
features a large share of all samples has one score, so a threshold must keep well away from it.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from ..._runtime.arrays import Floats

#: A score beyond this counts as infinite. The difference of two such is still a number.
LARGEST_SCORE = np.finfo(np.float64).max / 4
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


class ScoreRounding(NamedTuple):
    """How far a score may move when it is computed again. Scores that are closer are tied."""

    is_probability: bool
    least: float

    @classmethod
    def of_classifier(cls, model: Any, scores: Floats) -> Self:
        has_values = hasattr(model, "decision_function")
        return cls.of_values(scores) if has_values else cls.of_probabilities(scores)

    @classmethod
    def of_probabilities(cls, scores: Floats) -> Self:
        return cls(True, _OWN_ROUNDING_ERRORS * rounding_error(scores))

    @classmethod
    def of_values(cls, scores: Floats) -> Self:
        finite = scores[np.abs(scores) < LARGEST_SCORE].astype(np.float64)
        if not finite.any():
            return cls(False, _SHARE_OF_SIZE)
        size = np.median(np.abs(finite[finite != 0]))
        return cls(False, float(max(_SHARE_OF_SPREAD * spread_of(finite), _SHARE_OF_SIZE * size)))

    def tolerance(self, score: float) -> float:
        size = abs(score)
        if self.is_probability:
            return self.least + _FLOAT32_ERROR * size + _SHARE_OF_SPREAD * min(size, abs(1 - size))
        return max(self.least, _SHARE_OF_SIZE * size)

    def below(self, score: float, scores: Floats) -> float:
        """A threshold below this score and all that tie with it, inside the gap to the next."""
        score = float(np.clip(np.float64(score), -LARGEST_SCORE, LARGEST_SCORE))
        tolerance = self.tolerance(score)
        top = score - tolerance
        gap = top - float(scores[scores < top].max(initial=top - _WIDEST_GAP * tolerance))
        return top - _SHARE_OF_GAP * gap


def rounding_error(values: Floats) -> float:
    """The relative precision of the type that the values were computed in."""
    return float(np.finfo(np.result_type(values.dtype, np.float32)).eps)


def spread_of(values: Floats) -> float:
    return float(np.ptp(np.quantile(values, [0.1, 0.9])))
