"""Hold samples out, fit on the others, and certify a metric or set a threshold."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import StratifiedKFold

from .. import bounds
from .._certificates.certificate import Certificate
from .._certificates.held_out.metrics import METRICS, find_class
from .._certificates.held_out.observe import GROUPS_ASSUMED, check_of_samples, class_scores, encode
from .._certificates.outcomes import Outcomes
from .._certificates.parts import holds_frozen_classifier, time_order_caveats
from .._certificates.questions import Questions, held_out_certificate
from .._certificates.steps import frozen_notes
from .._certificates.subject import Subject
from .._certificates.theorems.held_out import measure
from .._core.evidence import Caveat
from .._runtime.arrays import Floats, Indices
from .learner import Refitter, SubsetFit
from .threshold import ScoreRounding, plan_thresholds, threshold_for_precision, threshold_for_rate

#: The metrics that can have a target, each with the one that pays for it.
OPPOSITES = {"recall": "specificity", "specificity": "recall", "precision": "recall"}
# The thresholds for a target precision are planned on cross-validated scores, from so many folds. A
# frozen classifier cannot be refitted, so one such fold of its held-out samples is spent instead.
_N_PLANNING_FOLDS = 3
_CHOSE_THRESHOLD = Caveat(
    "The samples that it is measured on helped to set the threshold.",
    "Quote it as an estimate, or call certify with new held-out samples.",
)
_ON_ITS_OWN = (
    "It holds with this confidence on its own, as the target does. The chance that either of the "
    "two fails is up to twice delta."
)


class Threshold(NamedTuple):
    """The class at ``position`` is predicted where its score is above ``value``."""

    position: int
    value: float

    def predict(self, scores: Floats) -> Indices:
        is_above = scores[:, self.position].astype(np.float64) > self.value
        return np.where(is_above, self.position, 1 - self.position)


class HoldOutFit(NamedTuple):
    fit: SubsetFit
    held_out: Indices
    is_stratified: bool
    outcomes: Outcomes
    certificate: Any
    threshold: Threshold | None = None
    tradeoff: Certificate | None = None


def hold_out(
    learner: Refitter,
    groups: Indices | None,
    questions: Questions,
    target: float | None,
    share: float,
    delta: float,
    random: np.random.RandomState,
) -> HoldOutFit:
    """A frozen classifier is fitted already, so all the samples are held out from it."""
    y, is_frozen = learner.y, isinstance(learner.template, FrozenEstimator)
    names, labels = np.unique(y, return_inverse=True)
    classes = np.asarray(learner.template.classes_ if is_frozen else names).tolist()
    (metric, pos_label), *_ = questions.lines(classes)
    is_stratified = not is_frozen and groups is None and questions.allows_stratifying(len(classes))
    training: Indices
    held_out: Indices
    if is_frozen:
        training, held_out = np.split(np.arange(len(y)), [0])
    else:
        training, held_out = _split(
            labels if is_stratified else None, groups, len(y), share, random
        )
        if len(np.unique(labels[training])) < 2:
            raise ValueError(
                "The samples that were not held out are all of one class. Pass more samples of the "
                "rare class, or use method='pick_to_learn', which learns from every hard sample."
            )
    held_groups = None if groups is None else groups[held_out]
    if target is not None:
        position = find_class(metric, classes, pos_label)
        assert position is not None
        is_positive = y[held_out] == classes[position]
        _check_enough(
            metric.name, is_positive, held_groups, target, delta, 1 if is_frozen else share
        )

    fit = SubsetFit(learner, learner.template, training) if is_frozen else learner.fit(training)
    X, model = fit.samples(held_out), fit.model
    scores = class_scores(model, X) if questions.needs_scores or target is not None else None
    outcomes = encode(
        getattr(model, "classes_", ()), y[held_out], model.predict(X), scores, held_groups
    )
    if holds_frozen_classifier(learner.template):  # It may have seen the held-out samples.
        caveats, notes = check_of_samples(Subject(model), X)
        outcomes = replace(outcomes, caveats=caveats, notes=notes)
        if groups is not None:
            outcomes = replace(outcomes, notes=(*outcomes.notes, GROUPS_ASSUMED))
    outcomes = replace(
        outcomes,
        caveats=(*outcomes.caveats, *time_order_caveats(learner.template)),
        notes=(*outcomes.notes, *frozen_notes(model.get_params().items())),
    )
    if not is_frozen:
        outcomes = replace(outcomes, classes=list(dict.fromkeys([*outcomes.classes, *classes])))
    if target is None:
        return HoldOutFit(fit, held_out, is_stratified, outcomes, questions.answer(outcomes, delta))

    assert position is not None
    if metric.name == "precision":
        outcomes, threshold = _for_precision(fit, outcomes, position, target, delta, random)
    else:
        threshold = _for_recall_or_specificity(
            metric.name, model, outcomes, position, target, delta
        )
    assert outcomes.scores is not None
    outcomes = replace(outcomes, predictions=threshold.predict(outcomes.scores))
    certificates = _certify_target(metric.name, outcomes, classes[position], target, delta)
    return HoldOutFit(
        fit, held_out, is_stratified, outcomes, certificates[0], threshold, certificates[1]
    )


def _split(
    strata: Indices | None,
    groups: Indices | None,
    n_samples: int,
    share: float,
    random: np.random.RandomState,
) -> tuple[Indices, Indices]:
    """The training and held-out positions. Groups stay whole, and all strata are split alike."""
    units = np.arange(n_samples) if groups is None else groups
    n_units = units.max() + 1
    if n_units < 2:
        raise ValueError("There is only one group, so none can be held out. Pass more groups.")
    order = random.permutation(n_units)
    is_held_out = np.zeros(n_units, bool)
    for members in [order] if strata is None else (order[strata[order] == s] for s in set(strata)):
        is_held_out[members[: min(max(round(share * len(members)), 1), len(members) - 1)]] = True
    if not is_held_out.any():
        raise ValueError("No class has two samples, so none can be held out. Pass more samples.")
    # The classifier gets its samples in a random order too, as it does under pick-to-learn.
    shuffled = random.permutation(n_samples)
    return shuffled[~is_held_out[units[shuffled]]], np.flatnonzero(is_held_out[units])


def _check_enough(
    metric: str, is_positive: Any, groups: Indices | None, target: float, delta: float, share: float
) -> None:
    """Refuse before any fit if even a perfect classifier could not be certified."""
    counted = ~is_positive if metric == "specificity" else is_positive
    n_counted = np.count_nonzero(counted) if groups is None else len(np.unique(groups[counted]))
    needed = bounds.samples_needed(target, delta=delta, grouped=groups is not None)
    if n_counted >= needed:
        return
    kind = "negative" if metric == "specificity" else "positive"
    units = f"{kind} samples" if groups is None else f"groups with a {kind} sample"
    remedy = "Collect more"
    if share < 1:
        remedy = (
            f"That is about {math.ceil(needed / share)} in all. Collect more, raise holdout_share"
        )
    raise ValueError(
        f"A {metric} of {target:g} at delta={delta:g} needs at least {needed} held-out {units}, "
        f"and there are {n_counted}. {remedy}, or lower the target."
    )


def _for_recall_or_specificity(
    metric: str, model: Any, outcomes: Outcomes, position: int, target: float, delta: float
) -> Threshold:
    assert outcomes.scores is not None
    scores = outcomes.scores[:, position]
    # Specificity is the recall of the other class, with the scores reversed.
    sign = 1 if metric == "recall" else -1
    counted = (outcomes.labels == position) == (metric == "recall")
    groups = None if outcomes.groups is None else outcomes.groups[counted]
    # The other class has no say, not even in the rounding, so that it can certify the trade-off.
    own = sign * scores[counted]
    value = threshold_for_rate(own, groups, ScoreRounding.of(model, own), target, delta)
    return Threshold(position, sign * value)


def _for_precision(
    fit: SubsetFit,
    outcomes: Outcomes,
    position: int,
    target: float,
    delta: float,
    random: np.random.RandomState,
) -> tuple[Outcomes, Threshold]:
    """The threshold, and the outcomes that were not spent on planning."""
    assert outcomes.scores is not None
    scores, labels = outcomes.scores, outcomes.labels
    if isinstance(fit.model, FrozenEstimator):
        plans = random.permutation(len(labels)) < len(labels) / _N_PLANNING_FOLDS
        planning_scores, planning_actual = scores[plans, position], labels[plans] == position
        scores, labels = scores[~plans], labels[~plans]
        outcomes = replace(outcomes, scores=scores, labels=labels)
    else:
        planning_scores = _cross_validated_scores(fit)[:, position]
        planning_actual = fit.learner.y[fit.rows] == outcomes.classes[position]
    rounding = ScoreRounding.of(fit.model, planning_scores)
    planned = plan_thresholds(
        planning_scores, planning_actual, rounding, len(labels), target, delta
    )
    value = threshold_for_precision(
        scores[:, position], labels == position, planned, rounding, target, delta
    )
    return outcomes, Threshold(position, value)


def _cross_validated_scores(fit: SubsetFit) -> Floats:
    """A model's scores on its own training samples are too good to plan with."""
    learner, scores = fit.learner, np.zeros((len(fit.rows), 2))
    for seen, unseen in StratifiedKFold(_N_PLANNING_FOLDS).split(fit.rows, learner.y[fit.rows]):
        fold = learner.fit(fit.rows[seen])
        scores[unseen] = class_scores(fold.model, fold.samples(fit.rows[unseen]))
    return scores


def _certify_target(
    metric: str, outcomes: Outcomes, label: Any, target: float, delta: float
) -> tuple[Certificate, Certificate]:
    """The certificates for the target, and for the opposite metric."""
    # The tests prove the target and no more, whatever limit these counts would give by themselves.
    reached = measure(METRICS[metric], outcomes, label, delta)._replace(value=target)
    cost = measure(METRICS[OPPOSITES[metric]], outcomes, label, delta)
    # One class's independent samples set a threshold without the other class. A group has both.
    if metric == "precision" or outcomes.groups is not None:
        cost = cost._replace(caveats=(*cost.caveats, _CHOSE_THRESHOLD))
    else:
        cost = cost._replace(notes=(*cost.notes, _ON_ITS_OWN))
    certificate = replace(
        held_out_certificate(reached, delta), theorem="threshold by ordered tests"
    )
    return certificate, held_out_certificate(cost, delta)
