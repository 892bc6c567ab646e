"""What a support vector classifier keeps in memory, to prove its compression set later."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from ..._core.margins import Margins
from ..._runtime.arrays import Data, Floats, Indices

#: However few the support vectors are, a band may hold so many values beside them (8 MB).
MOST_VALUES = 2**20
# A fit seldom lies further from the optimum than this multiple of its tol.
_NEAR = 100


class Clearance(NamedTuple):
    """How far beyond the margin the samples outside a band lie, for each binary problem."""

    least: Floats  #: a lower limit on y·f(x) − 1
    least_relative: Floats  #: on that divided by √k(x, x)


@dataclass(frozen=True, eq=False, kw_only=True)
class Band:
    """The training samples that a proof needs: the support vectors, and those nearest to them."""

    #: Their positions in the X given to ``fit``, and their weights.
    rows: Indices
    weights: Floats
    #: Without a ``clearance``, all the samples. With one, those that follow the support vectors.
    samples: Data
    clearance: Clearance | None = None
    #: A limit on the errors of the recorded scores: for all problems, or for each.
    score_errors: Floats | float = np.inf

    def narrowed(self, margins: Margins, most_values: int) -> Self:
        """Without the samples furthest from the margin, or itself if it is small enough.

        It keeps those that are near, and at least as many others as there are support vectors.
        """
        X, model, rows = self.samples, margins.model, self.rows
        if self.clearance or not model.kernel.has_formula:
            return self
        n_values = X.nnz if sp.issparse(X) else X.size
        size = len(model.support) + max(
            len(model.support), most_values * len(rows) // (n_values or 1)
        )
        if size >= len(rows):
            return self
        numbers = model.scheme.problem_numbers(margins.labels[rows])
        errors = np.broadcast_to(self.score_errors, model.scheme.n_problems)
        excesses = margins.scores[rows] - errors[numbers] - 1
        size = max(
            size, int(np.count_nonzero(excesses.min(axis=1) < _NEAR * (margins.hinge_tol or 0.0)))
        )
        if size >= len(rows):
            return self

        with np.errstate(divide="ignore", invalid="ignore"):
            relative = excesses / np.sqrt(margins.diagonal[rows])[:, None]
        support, nearness = np.searchsorted(rows, model.support), relative.min(axis=1)
        nearness[support] = -np.inf
        is_other = np.zeros(len(rows), bool)
        is_other[np.argpartition(nearness, size)[:size]] = True
        is_outside = ~is_other
        is_outside[support] = is_other[support] = False

        least = np.full((2, model.scheme.n_problems), np.inf)
        for own, table in zip(least, (excesses, relative), strict=True):
            np.minimum.at(own, numbers[is_outside].ravel(), table[is_outside].ravel())
        others = np.flatnonzero(is_other)
        places = np.concatenate([support, others])
        return replace(
            self,
            rows=rows[places],
            weights=self.weights[places],
            samples=X[others],
            clearance=Clearance(*least),
        )
