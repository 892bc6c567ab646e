"""A classifier's training samples, with their labels and weights."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_consistent_length

from .._fitted.signatures import row_signatures
from .._kernels import Kernel, resolve_gamma
from .._runtime.arrays import Data, Floats, Indices, Mask, count_rows, take_rows
from .options import ClassifierOptions
from .setup_samples import Setup, setup_of
from .validation import check_square, read_labels, read_samples

NO_WEIGHT = (
    "Invalid input - all samples have zero or negative weights. Sample weights must contain at "
    "least one non-zero number."
)


@dataclass(frozen=True)
class TrainingSet:
    """The samples of positive weight. The others are absent from everything but ``n_given``."""

    X: Data
    labels: Indices  #: positions in ``classes``
    classes: Any
    weights: Floats  #: sample weight × class weight
    sample_weight: Floats | None
    class_weight: Floats
    rows: Indices  #: where each sample was in the user's X
    n_given: int
    n_features: int  #: of the user's X; 0 if it was no table
    signatures: Floats  #: of the samples as given, so with all columns of a precomputed kernel
    setup: Setup

    @cached_property
    def is_setup(self) -> Mask:
        return np.isin(self.rows, self.setup.rows)

    @property
    def has_setup(self) -> bool:
        return bool(self.is_setup.any())

    def for_kernel(self) -> "TrainingSet":
        """The samples that may choose a kernel's gamma: the setup samples, or else all."""
        if not self.has_setup:
            return self
        own = np.flatnonzero(self.is_setup)
        return replace(
            self,
            X=take_rows(self.X, own),
            labels=self.labels[own],
            weights=self.weights[own],
            sample_weight=None if self.sample_weight is None else self.sample_weight[own],
            rows=self.rows[own],
            signatures=self.signatures[own],
            setup=Setup(),
        )

    def resolve(self, kernel: Kernel, gamma: float | str) -> Kernel:
        """The kernel with the number that ``gamma`` stands for on these samples."""
        if not kernel.uses_gamma:
            return kernel
        data = self.for_kernel() if gamma == "scale" else self
        return kernel._replace(gamma=resolve_gamma(gamma, data.X, data.sample_weight, kernel))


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
    kernel = options.unresolved_kernel
    if kernel.is_precomputed and kernel.normalize:
        raise ValueError(
            "normalize_kernel=True needs k(x, x) of each new point, which a precomputed matrix "
            "does not hold. Normalise the matrices yourself, or pass the kernel as a callable."
        )
    X = read_samples(estimator, X, kernel, reset)
    if kernel.is_precomputed:
        check_square(X)
    n_given = count_rows(X)
    y = read_labels(type(estimator).__name__, y)
    classes, labels = _encode_labels(y, stream_classes)
    if len(labels) != n_given:
        check_consistent_length(X, labels)
    sample_weight = read_weights(sample_weight, n_given)
    setup = setup_of(estimator)
    seen = setup.rows if len(setup.rows) else slice(None)
    seen_weight = None if sample_weight is None else sample_weight[seen]
    totals = np.bincount(labels[seen], seen_weight, len(classes)).astype(np.float64)
    class_weight = class_weights(options.class_weight, classes, totals)
    weights = class_weight[labels] * (1.0 if sample_weight is None else sample_weight)

    rows = np.flatnonzero(weights)
    if not len(rows):
        raise ValueError(NO_WEIGHT)
    signatures = row_signatures(X)[rows]
    if len(rows) < n_given:
        X = X[np.ix_(rows, rows)] if kernel.is_precomputed else take_rows(X, rows)
        labels, weights = labels[rows], weights[rows]
        sample_weight = None if sample_weight is None else sample_weight[rows]
        if stream_classes is None:
            check_classes_have_weight(len(classes), len(np.unique(labels)))
    return TrainingSet(
        X=X,
        labels=labels,
        classes=classes,
        weights=weights,
        sample_weight=sample_weight,
        class_weight=class_weight,
        rows=rows,
        n_given=n_given,
        n_features=getattr(estimator, "n_features_in_", 0),
        signatures=signatures,
        setup=setup,
    )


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


def read_weights(sample_weight: Any, n_rows: int) -> Floats | None:
    if sample_weight is None:
        return None
    weights = np.array(np.asarray(sample_weight), dtype=np.float64)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}, and X has {n_rows} rows. "
            "Pass one weight for each row."
        )
    if weights.max() > 0 or np.isnan(weights).any():
        _check_weights("sample_weight", weights)
        return weights
    return np.zeros(n_rows)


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
    _check_weights("class_weight", weights)
    return weights


def _check_weights(name: str, weights: Floats) -> None:
    if not (np.isfinite(weights).all() and weights.min() >= 0):
        raise ValueError(
            f"{name} holds a negative, NaN or infinite weight. Make each finite and at least 0."
        )
