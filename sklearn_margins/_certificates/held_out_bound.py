"""The test set bound, for any metric."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import zero_one_loss

from .._fitted.outcomes import Outcomes
from .._runtime.arrays import Data, count_rows
from .._runtime.dask_collections import gather_rows
from ..exceptions import BoundNotApplicableError
from .certificate import ALARMS, ERROR, TUBE
from .metrics import METRICS, Metric, check_groups_allowed, find_class
from .misses import find_misses
from .observe import gather, observe, predict_labels
from .subject import Subject
from .theorem import DELTA, Finding, Reading, Request, Theorem


def error_rate(estimator: Any, X: Data, y: Any) -> float:
    n_errors, n_samples = count_errors(Subject(estimator), X, y)
    return n_errors / n_samples


def count_errors(subject: Subject, X: Data, y: Any) -> tuple[int, int]:
    """The number of errors on these samples, and the number of samples."""
    X, y = gather(subject, X, y)
    if subject.region:
        misses = find_misses(subject, X, y)
        return int(np.count_nonzero(misses)), len(misses)
    if X is None or y is None:
        raise ValueError("This needs held-out rows. Pass both X and y.")
    predictions, y = gather_rows(partial(predict_labels, subject.estimator), X, y)
    return int(zero_one_loss(y, predictions, normalize=False)), count_rows(y)


def shows_errors(subject: Subject, X: Data, y: Any) -> bool:
    """Whether errors can be counted. Among samples of several kinds, an alarm need not be false."""
    if subject.about == ALARMS:
        return X is not None and (y is None or len(np.unique(np.asarray(y))) == 1)
    return X is not None and y is not None


def check_metric_applies(subject: Subject, metric: Any, y: Any) -> None:
    if is_error(metric):
        return
    if subject.about == ALARMS and y is None:
        raise BoundNotApplicableError(
            f"metric={metric!r} needs held-out samples of both kinds. Pass X and y, with 1 for an "
            "ordinary sample and -1 for an outlier, or leave metric out to bound the false alarms."
        )
    if subject.about == TUBE:
        raise BoundNotApplicableError(
            f"metric={metric!r} is for classifiers. Leave it out: for this "
            f"{type(subject.model).__name__}, the bound is on the share of samples that it misses."
        )


def is_error(metric: Any) -> bool:
    """Whether ``metric`` has its default. Under any other, a detector is a classifier."""
    return isinstance(metric, str) and metric == ERROR


def measure(metric: Metric, outcomes: Outcomes, pos_label: Any, delta: float) -> Finding:
    if outcomes.groups is not None:
        check_groups_allowed(metric)
    position = find_class(metric, outcomes.classes, pos_label)
    n_scored = 0 if outcomes.scores is None else outcomes.scores.shape[1]
    if metric.needs_scores and position not in range(n_scored):
        raise ValueError(f"The model has no score for pos_label={pos_label!r}. Name a known class.")
    limit = metric.limit(outcomes, position, delta)
    reading = Reading(
        metric=metric.name,
        pos_label=None if position is None else outcomes.classes[position],
        estimate=limit.estimate,
        baseline=metric.constant_baseline(outcomes, position),
        grouped=outcomes.groups is not None,
    )
    facts = limit.counts | {"delta": delta}
    return Finding(limit.value, facts, outcomes.caveats, outcomes.notes, reading)


def _test_set(request: Request) -> Finding:
    metric = METRICS[request.options["metric"]]
    check_metric_applies(request.subject, metric.name, request.y)
    by_misses = bool(request.subject.region) and metric.name == ERROR
    outcomes = observe(
        request.subject, request.X, request.y, request.groups, metric.needs_scores, by_misses
    )
    finding = measure(metric, outcomes, request.options["pos_label"], request.delta)
    if by_misses:
        return finding._replace(reading=finding.reading._replace(baseline=None))
    return finding


TEST_SET = Theorem(
    "test set",
    lambda subject: None,
    _test_set,
    held_out=True,
    options={"delta": DELTA, "sharp": False, "metric": ERROR, "pos_label": None},
)
