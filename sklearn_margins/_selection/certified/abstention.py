"""A threshold on a classifier's confidence, above which its error is within a target."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..._certificates.certificate import ANSWER_RATE, ANSWERED, Certificate
from ..._certificates.held_out.metrics import Trials
from ..._certificates.outcomes import Outcomes
from ..._certificates.questions import held_out_certificate
from ..._certificates.theorems.theorem import Finding, Reading
from ..._runtime.arrays import Data, Floats
from .confidence import confidences
from .hold_out import Split
from .ordered_tests import PrecisionTests, Scored
from .rounding import ScoreRounding
from .target import ON_ITS_OWN, Target


def set_least_confidence(
    split: Split, outcomes: Outcomes, metric: str, target: Target
) -> tuple[float, Certificate, Certificate]:
    """The threshold, and the certificates for the answered samples and for their share.

    The accuracy among the answered samples is a precision, for the event of being right.
    """
    model, groups = split.fit.model, outcomes.groups
    tested = Scored(confidences(model, split.X), outcomes.labels == outcomes.predictions, groups)
    planning = _planning_samples(split)
    rounding = ScoreRounding.of_classifier(model, planning.scores)
    tests = PrecisionTests(planning, tested, rounding, "answered", may_take_all=True)
    threshold = tests.threshold(target)

    scores = tested.scores.astype(np.float64)
    is_answered = scores > threshold
    answered = replace(
        outcomes,
        labels=outcomes.labels[is_answered],
        predictions=outcomes.predictions[is_answered],
        groups=split.groups_of(split.tested[is_answered]),
    )
    # These samples chose the threshold, so the limit has to hold at all that they could choose.
    delta = target.delta / len(tests.sequence(target))
    surely = Trials(np.ones(len(scores), bool), scores > threshold + tests.doubt(threshold))
    limit = surely.limit(groups, delta)
    facts = {name.replace("errors", "declined"): count for name, count in limit.counts.items()}
    share = Finding(
        limit.value,
        facts | {"delta": delta},
        outcomes.caveats,
        (*outcomes.notes, ON_ITS_OWN),
        Reading(ANSWER_RATE, estimate=limit.estimate, grouped=groups is not None),
    )
    reached = target.certificate(answered, metric, about=ANSWERED)
    return threshold, reached, held_out_certificate(share, target.delta)


def _planning_samples(split: Split) -> Scored:
    def measure(model: Any, X: Data, y: Any) -> Floats:
        return np.column_stack([confidences(model, X), np.ravel(model.predict(X)) == y])

    scores, is_right = split.rehearse(measure).T
    return Scored(scores, is_right == 1, split.groups_of(split.planning))
