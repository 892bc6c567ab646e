"""The checked training samples that every machine is given, with their weights and labels."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils import check_consistent_length

from .._kernels import Kernel, fits_whole, share_of_delta, with_gamma
from .._runtime.arrays import Data, Floats, Indices, Mask, count_rows, take_rows
from .._runtime.dask_collections import together_in_memory
from .compression import count_learners
from .evidence import WEIGHTED, Caveat, Provenance
from .options import ClassifierOptions, Gamma, KernelOptions
from .setup import Setup, setup_of
from .signatures import row_signatures
from .validation import check_square, read_labels, read_samples, read_targets

_DEFINITE = "It assumes that your kernel is positive semi-definite, which no test can prove."
SYMMETRISED = Caveat(
    "The kernel was symmetrised for fitting, so it is not the one that new samples meet.",
    "Use a symmetric kernel function, or bound_test_set on held-out samples.",
)
NO_WEIGHT = (
    "Invalid input - all samples have zero or negative weights. Sample weights must contain at "
    "least one non-zero number."
)


@dataclass(frozen=True)
class WeightedSamples:
    """The samples of positive weight. The others are absent from everything but ``n_given``."""

    X: Data
    weights: Floats  #: sample weight, times any class weight
    sample_weight: Floats | None
    rows: Indices  #: where each sample was in the user's X
    n_given: int
    n_features: int  #: of the user's X; 0 if it was no table
    signatures: Floats  #: of the samples as given, so with all columns of a precomputed kernel
    setup: Setup
    targets: Floats | None  #: of a regression

    @classmethod
    def select(
        cls,
        estimator: BaseEstimator,
        kernel: Kernel,
        X: Data,
        weights: Floats,
        sample_weight: Floats | None,
        targets: Floats | None = None,
        **more_fields: Any,
    ) -> Self:
        """From all the samples that ``read_matrix`` has checked, those that have weight."""
        n_given, rows = count_rows(X), weights.nonzero()[0]
        if not len(rows):
            raise ValueError(NO_WEIGHT)
        signatures = row_signatures(X)[rows]
        if len(rows) < n_given:
            X = X[np.ix_(rows, rows)] if kernel.is_precomputed else take_rows(X, rows)
            weights = weights[rows]
            sample_weight = None if sample_weight is None else sample_weight[rows]
        return cls(
            X=X,
            weights=weights,
            sample_weight=sample_weight,
            rows=rows,
            n_given=n_given,
            n_features=getattr(estimator, "n_features_in_", 0),
            signatures=signatures,
            setup=setup_of(estimator),
            targets=None if targets is None else targets[rows],
            **more_fields,
        )

    @cached_property
    def is_setup(self) -> Mask:
        is_setup = np.zeros(self.n_given, bool)
        is_setup[self.setup.rows] = True
        return is_setup[self.rows]

    @property
    def has_setup(self) -> bool:
        return len(self.setup.rows) > 0 and bool(self.is_setup.any())

    @property
    def n_counted(self) -> int:
        """The number of samples that the bounds count."""
        return len(self.rows) - (int(np.count_nonzero(self.is_setup)) if self.has_setup else 0)

    def resolve(self, kernel: Kernel, gamma: Gamma) -> Kernel:
        """The kernel with the number that ``gamma`` stands for on the setup samples, or on all."""
        if not kernel.uses_gamma:
            return kernel
        X, weights = self.X, self.sample_weight
        if gamma == "scale" and self.has_setup:
            own = np.flatnonzero(self.is_setup)
            X, weights = take_rows(X, own), None if weights is None else weights[own]
        return with_gamma(kernel, gamma, X, weights)

    def shape_given(self, kernel: Kernel) -> tuple[int, ...]:
        """A precomputed matrix has lost the columns of the samples of weight 0, too."""
        shape = (self.n_given,) * 2 if kernel.is_precomputed else getattr(self.X, "shape", ())
        return (self.n_given, *shape[1:])

    def to_keep(
        self, kernel: Kernel, support: Indices, cache_bytes: float
    ) -> tuple[Data, Indices | None]:
        """The ``samples`` and the ``columns`` of a model with these support vectors."""
        if kernel.is_precomputed:
            return None, self.rows[support]
        if not kernel.is_callable:
            return self.X[support], None
        if fits_whole(self.X, cache_bytes):
            # Functions written for SVC may count on being given all the training samples.
            return copy.deepcopy(self.X), support
        return copy.deepcopy(take_rows(self.X, support)), None

    def provenance(self, kernel: Kernel, gamma: Gamma, asymmetry: float) -> Provenance:
        """What the bounds must know of these samples, and of the ``kernel`` that ``gamma`` gave."""
        caveats = list(self.setup.caveats)
        has_unequal_weights = self.sample_weight is not None and np.ptp(self.sample_weight) > 0
        if has_unequal_weights or len(self.rows) < self.n_given:
            caveats.append(WEIGHTED)
        if asymmetry:
            caveats.append(SYMMETRISED)
        is_read = kernel.uses_gamma and gamma in ("scale", "evidence") and not self.has_setup
        return Provenance(
            n_given=self.n_given,
            caveats=tuple(caveats),
            notes=(_DEFINITE,) if kernel.positive_definite is None else (),
            gamma_share=share_of_delta(kernel.gamma, self.n_features) if is_read else 1.0,
            signatures=self.signatures,
            setup_rows=self.setup.rows,
        )


def read_weighted_samples(
    estimator: BaseEstimator, options: KernelOptions, X: Data, y: Any, sample_weight: Any
) -> WeightedSamples:
    """Check the arguments of a regressor's ``fit``, or of one that has no y."""
    owner, kernel = type(estimator).__name__, options.unresolved_kernel
    X, y, sample_weight = together_in_memory(owner, X, y, sample_weight)
    X = read_matrix(estimator, kernel, X)
    sample_weight = read_weights(sample_weight, count_rows(X))
    weights = np.ones(count_rows(X)) if sample_weight is None else sample_weight
    targets = read_targets(owner, y, len(weights)) if is_regressor(estimator) else None
    return WeightedSamples.select(estimator, kernel, X, weights, sample_weight, targets)


def read_matrix(estimator: BaseEstimator, kernel: Kernel, X: Data, reset: bool = True) -> Data:
    """The X of ``fit``, checked. The estimator only records the features, as ``reset`` says."""
    if kernel.is_precomputed and kernel.normalize:
        raise ValueError(
            "normalize_kernel=True needs k(x, x) of each new point, which a precomputed matrix "
            "does not hold. Normalise the matrices yourself, or pass the kernel as a callable."
        )
    X = read_samples(estimator, X, kernel, reset)
    if kernel.is_precomputed:
        check_square(X)
    return X


def read_weights(sample_weight: Any, n_rows: int) -> Floats | None:
    if sample_weight is None:
        return None
    weights = np.array(np.asarray(sample_weight), dtype=np.float64)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}, and X has {n_rows} samples. "
            "Pass one weight for each sample."
        )
    if weights.max() > 0 or np.isnan(weights).any():
        check_weights("sample_weight", weights)
        return weights
    return np.zeros(n_rows)


def check_weights(name: str, weights: Floats) -> None:
    if not (np.isfinite(weights).all() and weights.min() >= 0):
        raise ValueError(
            f"{name} holds a negative, NaN or infinite weight. Make each finite and at least 0."
        )


@dataclass(frozen=True)
class TrainingSet(WeightedSamples):
    labels: Indices  #: positions in ``classes``
    classes: Any
    class_weight: Floats
    is_balanced: bool  #: whether ``class_weight`` comes from the sizes of the classes

    @property
    def n_learners(self) -> float:
        """Among how many learners the sizes of the classes choose, through the class weights."""
        return count_learners(self.n_counted, len(self.classes)) if self.is_balanced else 1.0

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
        classes = np.unique(y)
    else:
        classes = np.unique(classes)
        if len(unknown := np.setdiff1d(y, classes)):
            raise ValueError(f"y has labels {unknown} that are not among the classes {classes}.")
    check_classes_have_weight(len(classes), len(classes))
    return classes, classes.searchsorted(y)


def check_classes_have_weight(n_classes: int, n_with_weight: int) -> None:
    if n_classes < 2:
        raise ValueError(
            f"The number of classes has to be greater than one; got {n_classes} class. "
            "Pass samples of at least two classes."
        )
    if not n_with_weight:
        raise ValueError(NO_WEIGHT)
    if n_with_weight < 2:
        raise ValueError(
            "Invalid input - all samples with positive weights belong to the same class. "
            "Give weight to samples of at least two classes."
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
