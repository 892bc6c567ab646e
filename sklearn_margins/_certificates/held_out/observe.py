"""Run any classifier on held-out samples, and put what it does in the form that metrics read."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.multiclass import unique_labels

from ..._core.evidence import Caveat, Part
from ..._core.validation import read_targets
from ..._estimators.base import traits_of
from ..._runtime.arrays import Data, Floats, Indices, Mask
from ..._runtime.dask_collections import gather_rows, in_memory, is_collection, together_in_memory
from ...exceptions import BoundNotApplicableError
from ..certificate import ALARMS, CLASSIFIER, ERROR, INTERVALS, NOT_CHECKED
from ..outcomes import HoldOut, Outcomes
from ..parts import IN_TIME_ORDER
from ..subject import Subject
from .detectors import are_ordinary, find_alarms, normality
from .group_names import has_known_name
from .leaks import look_for_training_rows

_DETECTOR_CLASSES = (-1, 1)
_OWNER = "A bound from held-out samples"
NO_TUBE = (
    "This {} has no tube to bound. Wrap it in CertifiedRegressor, which gives any regressor an "
    "interval, or use SVR or NuSVR from sklearn_margins.svm, alone or in a Pipeline or a search."
)
_SEEN_IN_TRAINING = Caveat(
    "More of these samples are training samples than chance explains.",
    "Pass samples that played no part in fitting or choosing the model.",
)
_ASSUMED = "It assumes that these samples played no part in fitting or choosing the model."
GROUPS_ASSUMED = (
    f"{NOT_CHECKED}: that the groups are new. The model keeps no record of the groups that it was "
    "fitted on, and the bound is void if any of these are among them."
)
_GROUPS_SEEN = Caveat(
    "Some of these groups have the names of groups that the model was fitted on.",
    "Pass new groups only. If they are new and were numbered afresh, give them other numbers.",
)
_GROUPS_MISSING = Caveat(
    "The model was fitted on samples that come in groups, and these were given without theirs.",
    "Pass groups. A sample that is independent of all the others may have a group to itself.",
)


@dataclass(frozen=True, eq=False)
class HeldOutSamples(Part):
    """The one kind of evidence that the caller supplies, and not the model."""

    title = "held-out samples"
    absent = "it needs held-out samples"

    subject: Subject
    X: Data
    y: Any
    groups: Any = None

    def counts_misses(self, metric: Any) -> bool:
        """Whether the outcomes for this metric say which samples lie outside the model's region."""
        return self.subject.about != CLASSIFIER and is_error(metric)

    def outcomes(self, metric: Any, with_scores: bool) -> Outcomes:
        """They come with a check of the claim that the samples are held out."""
        check_metric_applies(self.subject, metric, self.y)
        return _observe(
            self.subject, self.X, self.y, self.groups, with_scores, self.counts_misses(metric)
        )


def _observe(
    subject: Subject, X: Data, y: Any, groups: Any, with_scores: bool, by_misses: bool
) -> Outcomes:
    X, y, groups = gather(subject, X, y, groups)
    names = groups
    if by_misses:
        misses = find_misses(subject, X, y)
        outcomes = encode_misses(misses, read_groups(groups, len(misses)))
    elif X is None or y is None:
        raise ValueError("This needs held-out samples. Pass both X and y.")
    else:
        answer = partial(_labels_and_scores, subject, with_scores)
        (predictions, scores), y, names = gather_rows(answer, X, y, names)
        groups = read_groups(names, len(y))
        is_detector = subject.about == ALARMS
        classes = _DETECTOR_CLASSES if is_detector else getattr(subject.estimator, "classes_", ())
        outcomes = encode(classes, y, predictions, scores, groups)
        if is_detector and len(outcomes.classes) > len(classes):
            raise ValueError("y must be 1 for an ordinary sample, and -1 for an outlier.")
    caveats, notes = check_of_samples(subject, X)
    if IN_TIME_ORDER in subject.caveats:
        caveats = (*caveats, IN_TIME_ORDER)
    outcomes = replace(outcomes, caveats=caveats, notes=notes)
    return with_check_of_groups(outcomes, subject, names)


def gather(subject: Subject, X: Data, *vectors: Any) -> tuple[Any, ...]:
    """Bring Dask collections into memory, unless the model reads X where it lies.

    In that case the vectors stay lazy too, for ``gather_rows`` to compute along with X.
    """
    reads_lazily = traits_of(subject.model).reads_lazily and not subject.steps
    if reads_lazily and is_collection(X):
        return X, *vectors
    return tuple(together_in_memory(_OWNER, X, *vectors))


def _labels_and_scores(subject: Subject, with_scores: bool, X: Data) -> tuple[Any, Floats | None]:
    estimator = subject.estimator
    if subject.about != ALARMS:
        return predict_labels(estimator, X), class_scores(estimator, X) if with_scores else None
    scores = np.outer(normality(estimator, X), _DETECTOR_CLASSES) if with_scores else None
    return np.where(find_alarms(subject, X), *_DETECTOR_CLASSES), scores


def predict_labels(estimator: Any, X: Data) -> Any:
    predictions = estimator.predict(X)
    if isinstance(estimator, BaseEstimator) and is_regressor(estimator) and (predictions % 1).any():
        raise BoundNotApplicableError(NO_TUBE.format(type(estimator).__name__))
    return predictions


def encode(
    classes: Any, y: Any, predictions: Any, scores: Floats | None, groups: Indices | None
) -> Outcomes:
    """``classes`` are those of the model, in the order of the columns of ``scores``."""
    y, predictions = column_or_1d(y), column_or_1d(predictions)
    check_consistent_length(y, predictions)
    if not len(y):
        raise ValueError("There are no held-out samples. Pass at least one.")
    # This refuses continuous targets, and a mixture of strings and numbers.
    present = unique_labels(y, predictions)
    names = list(dict.fromkeys([*np.asarray(classes).tolist(), *present.tolist()]))
    positions = np.array([names.index(label) for label in present.tolist()])
    return Outcomes(
        classes=names,
        labels=positions[np.searchsorted(present, y)],
        predictions=positions[np.searchsorted(present, predictions)],
        scores=scores,
        groups=groups,
    )


def encode_misses(misses: Mask, groups: Indices | None) -> Outcomes:
    """Every sample should have been inside the model's region, which is class 0."""
    return encode((0, 1), np.zeros(len(misses), np.int64), misses.astype(np.int64), None, groups)


def check_of_samples(subject: Subject, X: Data) -> tuple[tuple[Caveat, ...], tuple[str, ...]]:
    """Look for the model's training samples in X, and say what was found, as caveats and notes."""
    found, gap = look_for_training_rows(subject, X)
    unchecked = f"{NOT_CHECKED}: that the samples are held out. The model cannot tell, since {gap}."
    if found:
        return (_SEEN_IN_TRAINING,), (_ASSUMED,)
    return (), (_ASSUMED, unchecked) if gap else (_ASSUMED,)


def with_check_of_groups(outcomes: Outcomes, subject: Subject, names: Any) -> Outcomes:
    """Compare the ``names`` of the samples' groups with what the model knows of its own."""
    if names is None:
        caveats = (*outcomes.caveats, _GROUPS_MISSING) if subject.is_grouped else outcomes.caveats
        return replace(outcomes, caveats=caveats)
    hold_out = subject.evidence.get(HoldOut)
    if not (hold_out and len(known := hold_out.group_signatures)):
        return replace(outcomes, notes=(*outcomes.notes, GROUPS_ASSUMED))
    if not has_known_name(names, known):
        return outcomes
    return replace(outcomes, caveats=(*outcomes.caveats, _GROUPS_SEEN))


def read_groups(groups: Any, n_samples: int) -> Indices | None:
    """Each sample's group, numbered from 0 in the order of the groups' names."""
    if groups is None:
        return None
    names = np.asarray(groups)
    if names.shape not in ((n_samples,), (n_samples, 1)):
        raise ValueError(
            f"groups has shape {names.shape}, and there are {n_samples} samples. Pass one name "
            "or number for each sample."
        )
    try:
        # NaN and NaT are unequal to themselves. NumPy would turn a NaN among strings into a string.
        given = np.asarray(groups, dtype=object) if isinstance(groups, list) else names
        if (given != given).any():
            raise ValueError("A group is missing.")
        return np.unique(names.ravel(), return_inverse=True)[1]
    except (TypeError, ValueError) as error:
        raise ValueError(
            "groups has missing values, or mixes numbers and strings. Give every sample a group; "
            "one that is independent of all the others may have a group to itself."
        ) from error


def class_scores(estimator: Any, X: Data) -> Floats:
    """A column for each class, from ``decision_function`` if there is one, or ``predict_proba``."""
    if not (hasattr(estimator, "decision_function") or hasattr(estimator, "predict_proba")):
        raise ValueError(
            f"This {type(estimator).__name__} has neither decision_function nor predict_proba, so "
            "it cannot rank samples. Certify a metric of its labels, such as 'recall', without a "
            "target."
        )
    method = getattr(estimator, "decision_function", None) or estimator.predict_proba
    scores = np.asarray(in_memory(method(X), _OWNER))
    if scores.ndim == 1:
        scores = np.column_stack([-scores, scores])
    elif getattr(Subject(estimator).model, "decision_function_shape", None) == "ovo":
        raise ValueError("This needs a score for each class. Set decision_function_shape='ovr'.")
    return without_nan(scores)


def without_nan(scores: Floats) -> Floats:
    if np.isnan(scores).any():
        raise ValueError("The classifier's scores hold NaN. Check X for missing or huge values.")
    return scores


def find_misses(subject: Subject, X: Data, y: Any) -> Mask:
    """Which targets lie outside their intervals, or which samples raise an alarm."""
    if X is None or (y is None and subject.about in INTERVALS):
        raise ValueError("This needs held-out samples. Pass X and, for a regressor, y.")
    if subject.about in INTERVALS:
        lower, upper = subject.model.predict_interval(subject.transform(X)).T
        y = read_targets("A bound on an interval", y, len(lower))
        return (y < lower) | (y > upper)
    if not are_ordinary(y):
        raise ValueError(
            "A false alarm is one on an ordinary sample, and y says that these samples are "
            "outliers, or of several kinds. Pass only the ordinary ones as X, and leave y out, or "
            "ask for a metric such as 'recall' with pos_label=-1."
        )
    return find_alarms(subject, X)


def check_metric_applies(subject: Subject, metric: Any, y: Any) -> None:
    if is_error(metric):
        return
    if subject.about == ALARMS and y is None:
        raise BoundNotApplicableError(
            f"metric={metric!r} needs held-out samples of both kinds. Pass X and y, with 1 for an "
            "ordinary sample and -1 for an outlier, or leave metric out to bound the false alarms."
        )
    if subject.about in INTERVALS:
        raise BoundNotApplicableError(
            f"metric={metric!r} is for classifiers. Leave it out: for this "
            f"{type(subject.model).__name__}, the bound is on the share of samples that it misses."
        )


def is_error(metric: Any) -> bool:
    """Whether ``metric`` has its default. Under any other, a detector is a classifier."""
    return isinstance(metric, str) and metric == ERROR
