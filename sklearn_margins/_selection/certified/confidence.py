"""How sure any classifier is of each of its predictions."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.feature_selection import RFE
from sklearn.multiclass import OneVsOneClassifier
from sklearn.svm import SVC, NuSVC
from sklearn.utils import get_tags, indexable

from ..._certificates.held_out.observe import class_scores, without_nan
from ..._certificates.subject import Subject
from ..._core.multiclass import Scheme
from ..._estimators.base import fit_of, traits_of
from ..._runtime.arrays import Data, Floats, count_rows, spans, take_rows
from ..._runtime.dask_collections import in_memory
from .rounding import LARGEST_SCORE

# Many classes make very many pairs, so only this many of their values are held at once.
_VALUES_AT_ONCE = 2**23


def confidences(estimator: Any, X: Data) -> Floats:
    """The margin of the best class over its closest rival or, failing that, its probability."""
    subject, X = Subject(estimator), in_memory(X, "A classifier that declines samples")
    scheme = Scheme(len(getattr(subject.model, "classes_", ())), "ovo")
    model, fit = subject.model, fit_of(subject.model)
    if isinstance(model, RFE):
        return confidences(model.estimator_, model.transform(subject.transform(X)))
    if scheme.pairwise and fit and fit.model is None and not get_tags(model).input_tags.pairwise:
        return confidences(model.estimator_, subject.transform(X))  # It is a CertifiedClassifier.
    if scheme.pairwise and (pair_values := _pair_values_of(model)):
        (X,) = indexable(subject.transform(X))
        chunks = spans(count_rows(X), _VALUES_AT_ONCE // scheme.n_problems + 1)
        samples = [X] if len(chunks) < 2 else (take_rows(X, chunk) for chunk in chunks)
        return np.concatenate([_lead_in_duels(pair_values(own), scheme) for own in samples])
    scores = class_scores(estimator, X)
    if not hasattr(estimator, "decision_function"):
        return scores.max(axis=1)
    scores = np.clip(scores.astype(np.float64), -LARGEST_SCORE, LARGEST_SCORE)
    second, best = np.partition(scores, -2, axis=1)[:, -2:].T
    # The two columns of two classes are f(x) and its negative.
    return (best - second) / 2 if scores.shape[1] == 2 else best - second


def _pair_values_of(model: Any) -> Callable[[Data], Floats] | None:
    """For one-vs-one, what gives a column for each pair of classes, positive for the first.

    Its ``decision_function`` counts votes, and nearly every sample has all of them for one class.
    """
    if isinstance(model, SVC | NuSVC):
        return copy.copy(model).set_params(decision_function_shape="ovo").decision_function
    if isinstance(model, OneVsOneClassifier) and model.pairwise_indices_ is None:
        return lambda X: np.column_stack(
            [class_scores(pair, X) @ [0.5, -0.5] for pair in model.estimators_]
        )
    return traits_of(model).pair_values


def _lead_in_duels(values: Floats, scheme: Scheme) -> Floats:
    """Add up the margins by which each class loses duels, and take the gap between the two least.

    That is usually the margin between the two best classes. The winner's closest duel would not
    do, since against a class with few samples the margin is about 1 everywhere.
    """
    values, duels = without_nan(values), scheme.problem_numbers(np.arange(scheme.n_classes))
    losses = [
        np.maximum(-scheme.slot_signs(label) * values[:, own], 0).sum(axis=1)
        for label, own in enumerate(duels)
    ]
    least, second = np.partition(losses, 1, axis=0)[:2]
    return np.asarray(second - least)
