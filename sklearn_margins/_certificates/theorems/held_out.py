"""The test set bound, for any metric."""

from typing import Any

from ..certificate import ERROR
from ..held_out.metrics import METRICS, Metric, check_groups_allowed, find_class
from ..held_out.observe import HeldOutSamples
from ..outcomes import Outcomes
from .theorem import DELTA, Finding, Reading, Request, Theorem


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


def _test_set(samples: HeldOutSamples, request: Request) -> Finding:
    metric = METRICS[request.options["metric"]]
    outcomes = samples.outcomes(metric.name, metric.needs_scores)
    finding = measure(metric, outcomes, request.options["pos_label"], request.delta)
    if samples.counts_misses(metric.name):
        return finding._replace(reading=finding.reading._replace(baseline=None))
    return finding


TEST_SET = Theorem(
    "test set",
    HeldOutSamples,
    _test_set,
    options={"delta": DELTA, "sharp": False, "metric": ERROR, "pos_label": None},
)
