"""A threshold between two classes, for a target recall, specificity or precision."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._certificates.certificate import Certificate
from ..._certificates.held_out.metrics import METRICS
from ..._certificates.held_out.observe import class_scores
from ..._certificates.outcomes import Outcomes
from ..._certificates.questions import held_out_certificate
from ..._certificates.theorems.held_out import measure
from ..._core.evidence import Caveat
from ..._runtime.arrays import Floats, Indices
from .hold_out import Split
from .ordered_tests import PrecisionTests, Scored, threshold_for_rate
from .rounding import ScoreRounding
from .target import ON_ITS_OWN, Target

#: The metrics that such a threshold can be set for, each with the one that pays for it.
OPPOSITES = {"recall": "specificity", "specificity": "recall", "precision": "recall"}
_CHOSE_THRESHOLD = Caveat(
    "The samples that it is measured on helped to set the threshold.",
    "Quote it as an estimate, or call certify with new held-out samples.",
)


class Threshold(NamedTuple):
    """The class at ``position`` is predicted where its score is above ``value``."""

    position: int
    value: float

    def predict(self, scores: Floats) -> Indices:
        is_above = scores[:, self.position].astype(np.float64) > self.value
        return np.where(is_above, self.position, 1 - self.position)


def set_threshold(
    split: Split, outcomes: Outcomes, metric: str, position: int, target: Target
) -> tuple[Threshold, Outcomes, Certificate, Certificate]:
    """The threshold, what it predicts, and the certificates for the target and its opposite."""
    assert outcomes.scores is not None
    tested = Scored(outcomes.scores[:, position], outcomes.labels == position, outcomes.groups)
    label, model = outcomes.classes[position], split.fit.model
    if metric == "precision":
        scores = split.rehearse(lambda fold, X, y: class_scores(fold, X)[:, position])
        planning = Scored(scores, split.learner.y[split.planning] == label, None)
        rounding = ScoreRounding.of_classifier(model, scores)
        tests = PrecisionTests(planning, tested, rounding, "predicted as positive")
        threshold = Threshold(position, tests.threshold(target))
    else:
        # Specificity is the recall of the other class, with the scores reversed.
        sign, counted = (1, tested.actual) if metric == "recall" else (-1, ~tested.actual)
        # The other class has no say, not even in the rounding, so that it can certify the cost.
        own, groups = sign * tested.scores[counted], split.groups_of(split.tested[counted])
        value = threshold_for_rate(own, groups, ScoreRounding.of_classifier(model, own), target)
        threshold = Threshold(position, sign * value)

    outcomes = replace(outcomes, predictions=threshold.predict(outcomes.scores))
    cost = measure(METRICS[OPPOSITES[metric]], outcomes, label, target.delta)
    # One class's independent samples set a threshold without the other class. A group has both.
    if metric == "precision" or outcomes.groups is not None:
        cost = cost._replace(caveats=(*cost.caveats, _CHOSE_THRESHOLD))
    else:
        cost = cost._replace(notes=(*cost.notes, ON_ITS_OWN))
    reached = target.certificate(outcomes, metric, label)
    return threshold, outcomes, reached, held_out_certificate(cost, target.delta)
