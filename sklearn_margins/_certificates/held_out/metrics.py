"""The metrics that held-out samples can certify.

Most are the probability of an event under a condition. Recall, for one, is the probability that a
sample is predicted as positive, given that it is positive. Among the n samples that meet the
condition, the number that show the event is binomial, so Clopper and Pearson's limit is exact.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from ... import _parameters as rules
from ... import bounds
from ..._runtime.arrays import Floats, Indices, Mask
from ..certificate import ACCURACY, ERROR
from ..outcomes import Outcomes


class Limit(NamedTuple):
    """A confidence limit: from above for the error, and from below for a score."""

    value: float
    estimate: float | None  #: None if no sample meets the condition
    counts: dict[str, Any]


class Trials(NamedTuple):
    """For each sample, whether it meets a metric's condition, and whether it shows the event."""

    counted: Mask
    succeeded: Mask

    def failure_rates(self, groups: Indices) -> Floats:
        """The share of failures in each group. A group without a counted sample drops out."""
        sizes = np.bincount(groups, self.counted)
        return np.bincount(groups, self.counted & ~self.succeeded)[sizes > 0] / sizes[sizes > 0]

    def limit(self, groups: Indices | None, delta: float) -> Limit:
        """A lower limit on the rate of success."""
        n_samples = int(np.count_nonzero(self.counted))
        n_errors = int(np.count_nonzero(self.counted & ~self.succeeded))
        counts = {"n_samples": n_samples, "n_errors": n_errors}
        if not n_samples:
            return Limit(0.0, None, counts)
        if groups is None:
            upper = bounds.test_set(n_samples, n_errors, delta=delta)
            return Limit(1 - upper, (n_samples - n_errors) / n_samples, counts)
        rates = self.failure_rates(groups)
        upper = bounds.group_rate(rates, delta=delta)
        return Limit(1 - upper, float(1 - rates.mean()), counts | {"n_groups": len(rates)})


# Each of these takes, for each sample, whether it is of the class and whether it is predicted so.


def recall_trials(actual: Mask, predicted: Mask) -> Trials:
    return Trials(counted=actual, succeeded=predicted)


def specificity_trials(actual: Mask, predicted: Mask) -> Trials:
    return Trials(counted=~actual, succeeded=~predicted)


def precision_trials(actual: Mask, predicted: Mask) -> Trials:
    return Trials(counted=predicted, succeeded=actual)


def _npv_trials(actual: Mask, predicted: Mask) -> Trials:
    return Trials(counted=~predicted, succeeded=~actual)


def _jaccard_trials(actual: Mask, predicted: Mask) -> Trials:
    return Trials(counted=actual | predicted, succeeded=actual & predicted)


#: From the outcomes, the position of the class (if the metric has one) and δ, to the limit.
LimitRule = Callable[[Outcomes, Any, float], Limit]


def _rate(trials_of: Callable[[Mask, Mask], Trials]) -> LimitRule:
    def limit(outcomes: Outcomes, position: int, delta: float) -> Limit:
        trials = trials_of(outcomes.labels == position, outcomes.predictions == position)
        return trials.limit(outcomes.groups, delta)

    return limit


def _error(outcomes: Outcomes, position: None, delta: float) -> Limit:
    is_right = outcomes.labels == outcomes.predictions
    n_samples, n_errors = len(is_right), int(np.count_nonzero(~is_right))
    counts = {"n_samples": n_samples, "n_errors": n_errors}
    if outcomes.groups is None:
        return Limit(
            bounds.test_set(n_samples, n_errors, delta=delta), n_errors / n_samples, counts
        )
    rates = Trials(np.ones(n_samples, bool), is_right).failure_rates(outcomes.groups)
    counts["n_groups"] = len(rates)
    return Limit(bounds.group_rate(rates, delta=delta), float(rates.mean()), counts)


def _accuracy(outcomes: Outcomes, position: None, delta: float) -> Limit:
    is_right = outcomes.labels == outcomes.predictions
    return Trials(np.ones(len(is_right), bool), is_right).limit(outcomes.groups, delta)


def _f1(outcomes: Outcomes, position: int, delta: float) -> Limit:
    """F1 = 2J / (1 + J), which rises with the Jaccard index J, and that is a rate."""
    value, estimate, counts = _rate(_jaccard_trials)(outcomes, position, delta)
    return Limit(2 * value / (1 + value), estimate and 2 * estimate / (1 + estimate), counts)


def _balanced_accuracy(outcomes: Outcomes, position: None, delta: float) -> Limit:
    n_classes = len(outcomes.classes)
    recalls = [_rate(recall_trials)(outcomes, own, delta / n_classes) for own in range(n_classes)]
    estimates = [recall.estimate for recall in recalls if recall.estimate is not None]
    counts = {"n_samples": len(outcomes.labels)}
    counts["n_errors"] = sum(recall.counts["n_errors"] for recall in recalls)
    if outcomes.groups is not None:
        counts["n_groups"] = len(np.unique(outcomes.groups))
    value = np.mean([recall.value for recall in recalls])
    return Limit(float(value), float(np.mean(estimates)), counts | {"n_classes": n_classes})


def _roc_auc(outcomes: Outcomes, position: int, delta: float) -> Limit:
    assert outcomes.scores is not None
    actual = outcomes.labels == position
    n_samples, n_positives = len(actual), int(np.count_nonzero(actual))
    counts = {"n_samples": n_samples, "n_positives": n_positives}
    if n_positives in (0, n_samples):
        return Limit(0.0, None, counts)
    ranks = np.unique(outcomes.scores[:, position], return_inverse=True)[1]  # these are finite
    auc = float(roc_auc_score(actual, ranks))
    return Limit(
        bounds.roc_auc(n_positives, n_samples - n_positives, auc, delta=delta), auc, counts
    )


@dataclass(frozen=True)
class Metric:
    name: str
    limit: LimitRule
    #: Whether it is about one class, against all the others.
    has_class: bool = True
    #: Whether it changes with the shares of the classes, which a stratified split would then fix.
    needs_true_shares: bool = False
    #: Whether it takes all the other classes together, so that their relative sizes matter.
    pools_other_classes: bool = False
    allows_groups: bool = True
    needs_scores: bool = False

    def constant_baseline(self, outcomes: Outcomes, position: int | None) -> float | None:
        """The best estimate that a classifier gets by ignoring X."""
        labels = outcomes.labels
        if self.needs_scores:
            return 0.5
        # Always naming the class, or the commonest other one, is as good as any other constant.
        sizes = np.bincount(labels, group_weights(outcomes.groups), len(outcomes.classes))
        constants = {*np.argsort(sizes)[-2:].tolist(), position or 0}
        limits = [
            self.limit(replace(outcomes, predictions=np.full_like(labels, each)), position, 0.5)
            for each in constants
        ]
        estimates = [limit.estimate for limit in limits if limit.estimate is not None]
        return (min if self.name == ERROR else max)(estimates, default=None)


METRICS = {
    metric.name: metric
    for metric in (
        Metric(ERROR, _error, has_class=False, needs_true_shares=True),
        Metric(ACCURACY, _accuracy, has_class=False, needs_true_shares=True),
        Metric("recall", _rate(recall_trials)),
        Metric("specificity", _rate(specificity_trials), pools_other_classes=True),
        Metric("precision", _rate(precision_trials), needs_true_shares=True),
        Metric("npv", _rate(_npv_trials), needs_true_shares=True),
        Metric("f1", _f1, needs_true_shares=True, allows_groups=False),
        Metric("balanced_accuracy", _balanced_accuracy, has_class=False),
        Metric(
            "roc_auc", _roc_auc, pools_other_classes=True, allows_groups=False, needs_scores=True
        ),
    )
}
METRIC_RULE = rules.one_of(*METRICS)
LABEL_RULE = rules.NONE | rules.Rule("a class label", np.isscalar)


def check_groups_allowed(metric: Metric) -> None:
    if not metric.allows_groups:
        raise ValueError(
            f"metric={metric.name!r} cannot be certified for grouped samples, because it is no "
            "average over groups. Use 'recall', 'specificity', 'precision' or 'balanced_accuracy'."
        )


def find_class(metric: Metric, classes: list[Any], pos_label: Any) -> int | None:
    """The position of the class that a metric is about, or None if it is about them all."""
    if not metric.has_class:
        return None
    if pos_label is None:
        if len(classes) == 2 and metric.needs_scores:  # the area is the same for both classes
            return 1
        if not (set(classes) <= {0, 1} or set(classes) <= {-1, 1}):
            raise ValueError(
                f"metric={metric.name!r} is about one class. Set pos_label to one of {classes}."
            )
        pos_label = 1
    if pos_label not in classes:
        raise ValueError(f"pos_label={pos_label!r} is not a class. Choose from {classes}.")
    return classes.index(pos_label)


def group_weights(groups: Indices | None) -> Floats | None:
    """Weights for the samples with which every group counts the same."""
    return None if groups is None else 1 / np.bincount(groups)[groups]
