"""A classifier's training samples, with their labels and weights."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_consistent_length

from .._runtime.arrays import Data, Floats, Indices, count_rows, take_rows
from .._runtime.dask_collections import together_in_memory
from .options import ClassifierOptions
from .setup_samples import Setup
from .validation import read_labels
from .weighted_samples import NO_WEIGHT, WeightedSamples, check_weights, read_matrix, read_weights


@dataclass(frozen=True)
class TrainingSet(WeightedSamples):
    labels: Indices  #: positions in ``classes``
    classes: Any
    class_weight: Floats
    is_balanced: bool  #: whether ``class_weight`` comes from the sizes of the classes

    def for_kernel(self) -> "TrainingSet":
        """The samples that may choose a kernel's gamma: the setup samples, or else all."""
        if not self.has_setup:
            return self
        own = np.flatnonzero(self.is_setup)
        labels, class_weight = self.labels[own], self.class_weight
        sample_weight = None if self.sample_weight is None else self.sample_weight[own]
        if self.is_balanced:  # The other samples' labels must have no say in the kernel.
            totals = _class_totals(labels, sample_weight, len(self.classes))
            class_weight = class_weights("balanced", self.classes, totals)
        return replace(
            self,
            X=take_rows(self.X, own),
            labels=labels,
            class_weight=class_weight,
            weights=class_weight[labels] * (1.0 if sample_weight is None else sample_weight),
            sample_weight=sample_weight,
            rows=self.rows[own],
            signatures=self.signatures[own],
            setup=Setup(),
        )


def read_training_set(
    estimator: BaseEstimator,
    options: ClassifierOptions,
    X: Data,
    y: Any,
    sample_weight: Any = None,
    *,
    stream_classes: Any = None,
    reset: bool = True,
) -> TrainingSet:
    """Check the arguments of ``fit``. The estimator only records the features, as ``reset`` says.

    A stream's classes are fixed in advance, and need not all occur in a batch.
    """
    X, y, sample_weight = together_in_memory(type(estimator).__name__, X, y, sample_weight)
    kernel = options.unresolved_kernel
    X = read_matrix(estimator, kernel, X, reset)
    n_given = count_rows(X)
    y = read_labels(type(estimator).__name__, y)
    classes, labels = _encode_labels(y, stream_classes)
    if len(labels) != n_given:
        check_consistent_length(X, labels)
    sample_weight = read_weights(sample_weight, n_given)
    totals = _class_totals(labels, sample_weight, len(classes))
    class_weight = class_weights(options.class_weight, classes, totals)
    weights = class_weight[labels] * (1.0 if sample_weight is None else sample_weight)

    has_weight = weights > 0
    if stream_classes is None and not has_weight.all():
        check_classes_have_weight(len(classes), len(np.unique(labels[has_weight])))
    return TrainingSet.select(
        estimator,
        kernel,
        X,
        weights,
        sample_weight,
        labels=labels[has_weight],
        classes=classes,
        class_weight=class_weight,
        is_balanced=options.class_weight == "balanced",
    )


def _class_totals(labels: Indices, sample_weight: Floats | None, n_classes: int) -> Floats:
    return np.bincount(labels, sample_weight, n_classes).astype(np.float64)


def _encode_labels(y: Any, classes: Any) -> tuple[Any, Indices]:
    if classes is None:
        classes, labels = np.unique(y, return_inverse=True)
    else:
        classes = np.unique(classes)
        if len(unknown := np.setdiff1d(y, classes)):
            raise ValueError(f"y has labels {unknown} that are not among the classes {classes}.")
        labels = np.searchsorted(classes, y)
    check_classes_have_weight(len(classes), len(classes))
    return classes, labels


def check_classes_have_weight(n_classes: int, n_with_weight: int) -> None:
    if n_classes < 2:
        raise ValueError(
            f"The number of classes has to be greater than one; got {n_classes} class. "
            "Pass rows of at least two classes."
        )
    if not n_with_weight:
        raise ValueError(NO_WEIGHT)
    if n_with_weight < 2:
        raise ValueError(
            "Invalid input - all samples with positive weights belong to the same class. "
            "Give weight to rows of at least two classes."
        )


def class_weights(class_weight: Any, classes: Any, totals: Floats) -> Floats:
    """The parameter as a weight for each class. ``totals`` are their sums of sample weights."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str):
        share = totals.sum() / max(np.count_nonzero(totals), 1)
        return np.divide(share, totals, out=np.ones(len(classes)), where=totals > 0)
    # A key also stands for the label that spells it, so 1 is a key for the label "1".
    known = {str(key): weight for key, weight in class_weight.items()} | class_weight
    missing = classes[[label not in known for label in classes]].tolist()
    if missing and len(classes) - len(missing) < len(class_weight):
        raise ValueError(
            f"The classes, {missing}, are not in class_weight, which has keys that are no class. "
            "Use the labels of y as its keys."
        )
    weights = np.array([known.get(label, 1.0) for label in classes], dtype=np.float64)
    check_weights("class_weight", weights)
    return weights
