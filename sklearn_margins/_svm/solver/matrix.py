"""The training samples' kernel matrix, in each form that one of the solver's methods takes."""

from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from ..._kernels import Gram, Kernel, Layout, Points, training_gram
from ..._kernels.direct import direct_diagonal, is_direct
from ..._runtime.arrays import Data, Floats, Indices, count_rows, read_only
from . import costs


class Grams(NamedTuple):
    float64: Gram
    #: None if the kernel has no such values, or the samples are too few to need them.
    float32: Gram | None = None

    def restrict(self, rows: Indices) -> "Grams":
        float32 = None if self.float32 is None else self.float32.restrict(rows)
        return Grams(self.float64.restrict(rows), float32)

    def repeated(self, n_copies: int) -> "Grams":
        float32 = None if self.float32 is None else self.float32.repeated(n_copies)
        return Grams(self.float64.repeated(n_copies), float32)


class KernelMatrix:
    """Each form is made when it is first needed, and then serves all the problems of a fit.

    Every form of a linear kernel is centred if ``may_centre``. An intercept absorbs that shift, and
    far from the origin x·z keeps no digits of the rest. ``points`` are X, if already arranged.
    """

    def __init__(
        self,
        kernel: Kernel,
        X: Data,
        cache_bytes: float = 0,
        may_centre: bool = False,
        points: Points | None = None,
    ) -> None:
        self.kernel, self.X, self.cache_bytes = kernel, X, cache_bytes
        self.is_centred = may_centre and kernel.is_linear and not kernel.is_normalized
        self._points = points
        self.n_linear_features: int | None = X.shape[1] if kernel.is_linear else None
        #: None as long as all kernel values have come straight from the features.
        self.known_grams: Grams | None = None

    @classmethod
    def of(cls, gram: Gram) -> Self:
        """For a caller that has a Gram, and no samples."""
        matrix = cls(Kernel("precomputed"), None)
        matrix.known_grams = Grams(gram)
        return matrix

    def restrict(self, rows: Indices, X: Data) -> "KernelMatrix":
        """The matrix of these samples, which are X. It shares this one's Grams."""
        matrix = KernelMatrix(self.kernel, X, may_centre=self.is_centred)
        matrix.known_grams, matrix.layout = self.grams.restrict(rows), self.layout
        return matrix

    @cached_property
    def layout(self) -> Layout | None:
        """For a linear kernel, the features that w is over, and the point they are centred on."""
        return Layout.choose(self.X, self.is_centred) if self.kernel.is_linear else None

    @property
    def grams(self) -> Grams:
        if self.known_grams is None:
            points = self.layout.arrange(self.X) if self.layout else self._points
            gram = training_gram(self.kernel, self.X, self.cache_bytes, points)
            float32 = gram.in_float32() if len(gram) > costs.SMALL_PROBLEM else None
            self.known_grams = Grams(gram, float32)
        return self.known_grams

    @cached_property
    def features(self) -> Floats | None:
        """The samples, if compiled code can compute rows from them. Sparse ones become dense."""
        if not self.kernel.has_formula or self.X.shape[1] > costs.MOST_DIRECT_FEATURES:
            return None
        X = self.layout.columns.narrow(self.X) if self.layout else self.kernel.scaled(self.X)
        X = X.toarray() if sp.issparse(X) else X
        if self.layout and self.is_centred:
            with np.errstate(over="ignore"):  # ``is_direct`` then refuses them.
                X = X - self.layout.origin
        return read_only(X) if is_direct(self.kernel, X) else None

    def diagonal(self) -> Floats:
        """k(x, x), from the features if the samples are so few that no Gram may be needed."""
        is_few = "features" in vars(self) or count_rows(self.X) <= costs.LARGEST_BATCHED
        if self.known_grams is None and is_few and self.features is not None:
            return direct_diagonal(self.kernel, self.features)
        return self.grams.float64.diagonal()

    def __getstate__(self) -> dict[str, Any]:
        """A worker that gets the Grams has no need of X, which may be as large."""
        return vars(self) if self.known_grams is None else vars(self) | {"X": None}
