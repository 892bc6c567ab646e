"""Fitted functions of the form f(x) = Σ αᵢ k(xᵢ, x) + b."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from .._kernels import Basis, Expansion, Kernel, RowWeights
from .._runtime.arrays import Data, Floats, Indices, take_rows

# A function in float32 may round a value differently in a smaller matrix.
_SAME_VALUE = 1e-5


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedModel:
    """One or more functions over the same support vectors."""

    kernel: Kernel
    fit_intercept: bool
    #: The positions of the support vectors among the training samples.
    support: Indices
    #: The samples that new ones are compared with; None for a precomputed kernel.
    samples: Data
    #: Where the support vectors are among ``samples``, or among the columns of a precomputed
    #: matrix. None if ``samples`` holds the support vectors and nothing else.
    columns: Indices | None
    #: A column for each support vector. It is sparse after an SVM's fit on sparse samples.
    dual_coef: Any
    intercepts: Floats
    #: A linear model's w, if the solver knew it more exactly than the coefficients give it.
    coef: Any = None
    #: Whether to sum the terms in the order of the training samples, as the solver did. Grouped by
    #: class, large terms of one sign would pile up before they cancel.
    sums_in_sample_order: bool = False

    def evaluate(self, X: Data, cache_bytes: float, reduce: Callable[[Floats], Any]) -> Any:
        """Apply ``reduce`` to the samples × functions matrix of values, a chunk at a time."""
        return self.expansion.evaluate(X, cache_bytes, reduce)

    def stripped(self) -> Self:
        """With the support vectors alone, unless a user's kernel needs the other samples too."""
        if self.samples is None or self.columns is None or not len(self.columns):
            return self
        vectors = take_rows(self.samples, self.columns)
        probe = take_rows(vectors, slice(1))
        try:
            among_all = Basis(self.kernel, self.samples, self.columns).against(probe).block()
            needs_all = not np.allclose(
                Basis(self.kernel, vectors).against(probe).block(), among_all, _SAME_VALUE, 0
            )
        except Exception:  # A function that counts on all the samples may fail in any way.
            needs_all = True
        return self if needs_all else replace(self, samples=vectors, columns=None)

    @property
    def support_vectors(self) -> Data:
        """As in SVC, this is empty for a precomputed or callable kernel."""
        has_none = self.kernel.is_precomputed or self.kernel.is_callable
        return np.empty((0, 0)) if has_none else self.samples

    @property
    def dense_dual_coef(self) -> Floats:
        return self.dual_coef.toarray() if sp.issparse(self.dual_coef) else self.dual_coef

    @cached_property
    def expansion(self) -> Expansion:
        order: Indices | slice = slice(None)
        samples, columns = self.samples, self.columns
        if self.sums_in_sample_order:
            order = np.argsort(self.support)
            if columns is None:
                samples = take_rows(samples, order)
            else:
                columns = columns[order]
        basis = Basis(self.kernel, samples, columns)
        return Expansion(basis, self._weights(order), self.intercepts, self.coef)

    def _weights(self, order: Indices | slice) -> RowWeights:
        """What each support vector, taken in this order, adds to each function."""
        return RowWeights.of(self.dense_dual_coef.T[order])
