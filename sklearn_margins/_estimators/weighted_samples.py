"""The training samples of any kernel machine, with their weights."""

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from .._fitted.provenance import WEIGHTED, Provenance
from .._fitted.signatures import row_signatures
from .._kernels import Kernel, fits_whole, resolve_gamma, share_of_delta
from .._runtime.arrays import Data, Floats, Indices, Mask, count_rows, take_rows
from .kernel_checks import SYMMETRISED
from .setup_samples import Setup, setup_of
from .validation import check_square, read_samples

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

    @classmethod
    def select(
        cls,
        estimator: BaseEstimator,
        kernel: Kernel,
        X: Data,
        weights: Floats,
        sample_weight: Floats | None,
        **more_fields: Any,
    ) -> Self:
        """From all the samples that ``read_matrix`` has checked, those that have weight."""
        n_given, rows = count_rows(X), np.flatnonzero(weights)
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
            **more_fields,
        )

    @cached_property
    def is_setup(self) -> Mask:
        is_setup = np.zeros(self.n_given, bool)
        is_setup[self.setup.rows] = True
        return is_setup[self.rows]

    @property
    def has_setup(self) -> bool:
        return bool(self.is_setup.any())

    def resolve(self, kernel: Kernel, gamma: float | str) -> Kernel:
        """The kernel with the number that ``gamma`` stands for on the setup samples, or on all."""
        if not kernel.uses_gamma:
            return kernel
        X, weights = self.X, self.sample_weight
        if gamma == "scale" and self.has_setup:
            own = np.flatnonzero(self.is_setup)
            X, weights = take_rows(X, own), None if weights is None else weights[own]
        return kernel._replace(gamma=resolve_gamma(gamma, X, weights, kernel))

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

    def provenance(self, kernel: Kernel, gamma: float | str, asymmetry: float) -> Provenance:
        """What the bounds must know of these samples, and of the ``kernel`` that ``gamma`` gave."""
        caveats = list(self.setup.caveats)
        has_unequal_weights = self.sample_weight is not None and np.ptp(self.sample_weight) > 0
        if has_unequal_weights or len(self.rows) < self.n_given:
            caveats.append(WEIGHTED)
        if asymmetry:
            caveats.append(SYMMETRISED)
        is_read = kernel.uses_gamma and gamma in ("scale", "evidence") and not self.has_setup
        return Provenance(
            caveats=tuple(caveats),
            gamma_share=share_of_delta(kernel.gamma, self.n_features) if is_read else 1.0,
            signatures=self.signatures,
            setup_rows=self.setup.rows,
        )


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
            f"sample_weight has shape {weights.shape}, and X has {n_rows} rows. "
            "Pass one weight for each row."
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
