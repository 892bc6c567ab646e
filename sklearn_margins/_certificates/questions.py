"""Certificates for the metrics that a user asks for, from held-out samples alone."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .. import _parameters as rules
from .certificate import ACCURACY, CLASSIFIER, ERROR, Certificate, as_accuracy
from .held_out.metrics import (
    LABEL_RULE,
    METRIC_RULE,
    METRICS,
    Metric,
    check_groups_allowed,
    find_class,
)
from .outcomes import Outcomes
from .report import Report
from .theorems.held_out import TEST_SET, measure
from .theorems.theorem import Finding


@dataclass(frozen=True)
class Questions:
    """The arguments ``metric`` and ``pos_label``, each as a list."""

    metrics: list[Metric]
    labels: list[Any]
    #: Whether either was given as a list, so that the answer is a report.
    is_report: bool

    @classmethod
    def read(cls, owner: str, metric: Any, pos_label: Any, grouped: bool) -> Self:
        names = _as_list(owner, "metric", metric, METRIC_RULE)
        labels = _as_list(owner, "pos_label", pos_label, LABEL_RULE)
        metrics = [METRICS[name] for name in names]
        if pos_label is not None and not any(metric.has_class for metric in metrics):
            raise ValueError(
                f"pos_label has no meaning for metric={metric!r}, which is about all the classes. "
                "Leave it out, or ask for a metric such as 'recall'."
            )
        for each in metrics if grouped else ():
            check_groups_allowed(each)
        return cls(metrics, labels, _is_list(metric) or _is_list(pos_label))

    @property
    def is_plain_error(self) -> bool:
        """Whether any bound on the error answers it, once ``restate`` has put it in its terms."""
        return not self.is_report and self.metrics[0].name in (ERROR, ACCURACY)

    def restate(self, certificate: Certificate) -> Certificate:
        return as_accuracy(certificate) if self.metrics[0].name == ACCURACY else certificate

    @property
    def needs_scores(self) -> bool:
        return any(metric.needs_scores for metric in self.metrics)

    def allows_stratifying(self, n_classes: int) -> bool:
        """With more than two classes, those that a metric pools must keep their true shares."""
        return not any(
            metric.needs_true_shares or (n_classes > 2 and metric.pools_other_classes)
            for metric in self.metrics
        )

    def lines(self, classes: list[Any]) -> list[tuple[Metric, Any]]:
        """Each metric with each class that it is asked of. Raises if there is no such class."""
        lines = [
            (metric, label)
            for metric in self.metrics
            for label in (self.labels if metric.has_class else [None])
        ]
        for metric, label in lines:
            find_class(metric, classes, label)
        return lines

    def answer(self, outcomes: Outcomes, delta: float, n_candidates: int = 1) -> Any:
        """A certificate or a report. δ is shared among its lines, and among any candidates."""
        lines = self.lines(outcomes.classes)
        share = delta / len(lines) / n_candidates
        findings = [measure(metric, outcomes, label, share) for metric, label in lines]
        searched = {"n_candidates": n_candidates} if n_candidates > 1 else {}
        certificates = tuple(
            held_out_certificate(each._replace(facts=each.facts | searched), delta)
            for each in findings
        )
        return Report(certificates) if self.is_report else certificates[0]


def held_out_certificate(finding: Finding, delta: float) -> Certificate:
    theorem = "test set of groups" if finding.reading.grouped else TEST_SET.title
    return finding.certificate(theorem, delta, CLASSIFIER, {"bound_test_set": finding.limit})


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or np.ndim(value) == 1


def _as_list(owner: str, name: str, value: Any, rule: rules.Rule) -> list[Any]:
    several = rules.Rule(
        "a non-empty list of those",
        lambda values: _is_list(values) and len(values) > 0 and all(map(rule.allows, values)),
    )
    rules.check_value(owner, name, value, rule | several)
    return list(dict.fromkeys(value)) if _is_list(value) else [value]
