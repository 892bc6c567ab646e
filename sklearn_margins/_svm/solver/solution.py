"""What a solve returns."""

import enum
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from ..._kernels import Layout
from ..._runtime.arrays import Data, Floats, Indices, Mask
from .problem import DualProblems


class Status(enum.IntEnum):
    """Why the solver stopped."""

    #: The violation is below tol, in float64. It is 0, so any other status is true.
    CONVERGED = 0
    #: The caller's limit on steps was reached.
    OUT_OF_STEPS = enum.auto()
    #: Rounding, or the solver's own limit on effort, allows no more.
    STALLED = enum.auto()
    #: The bounds were lowered, as they would leave f no correct digit, and a coefficient is on one.
    LOWERED_C = enum.auto()
    #: Some bounds are infinite, and the objective has no maximum that float64 can represent.
    UNBOUNDED = enum.auto()
    #: A classifier's ν is too small to leave a margin, so the problem for a large C was solved.
    NO_MARGIN = enum.auto()


#: The numbers that describe the solution of one problem.
FIGURES = np.dtype(
    [
        ("intercept", float),
        # The multiplier of the constraint on the mass, or 0 if there is none.
        ("shift", float),
        ("violation", float),
        # The largest bound that was used, which may stand in for an infinite one.
        ("largest_bound", float),
        # A proven limit on what the general solver's updates in float64 have done to the gradient.
        ("drift", float),
        # These three are as in ``DualState``.
        ("path_length", float),
        ("n_steps", np.int64),
        ("n_earlier_steps", np.int64),
        ("status", np.int8),
        # Whether the general solver found it, and whether it was checked in float64.
        ("is_general", bool),
        ("is_checked", bool),
    ],
    align=True,
)


class LinearWeights(NamedTuple):
    """A linear model's w, which may be more exact than its coefficients, without its zeros.

    A dense w for each pair of classes could be far larger than wide sparse data are.
    """

    columns: Indices
    values: Floats
    width: int
    #: ½‖Gᵀa − w‖², which adds to the duality gap.
    mismatch: float

    @classmethod
    def of(cls, w: Floats, mismatch: float = 0.0) -> Self:
        columns = np.flatnonzero(w)
        return cls(columns, w[columns], len(w), mismatch)

    def dense(self) -> Floats:
        w = np.zeros(self.width)
        w[self.columns] = self.values
        return w


def as_coef(weights: Sequence[LinearWeights], X: Data, layout: Layout) -> Any:
    """A row for each w, over the features of X. It is sparse if X is."""
    if not sp.issparse(X):
        return np.array([w.dense() for w in weights])
    starts = np.cumsum([0, *(len(w.values) for w in weights)])
    values = np.concatenate([w.values for w in weights])
    columns = np.concatenate([w.columns for w in weights])
    # Only SciPy's matrix class narrows the indices to the 32 bits that most code expects.
    narrow = sp.csr_matrix((values, columns, starts), shape=(len(weights), len(layout.origin)))
    return type(X)(layout.columns.widen(narrow))


class DualSolutions(NamedTuple):
    """The solutions of ``DualProblems``, laid out as those are."""

    starts: Indices
    coefficients: Floats
    #: targets − Ka. Entries too far from the intercept to matter may rest on float32 values.
    gradient: Floats
    #: A bound on what those have done to each entry.
    rounding_error: Floats
    #: The likely error of computing f afresh at each point, if the solution was checked.
    evaluation_errors: Floats
    figures: Any
    #: By the number of the problem, if the kernel is linear and the general solver found them.
    weights: dict[int, LinearWeights]

    @classmethod
    def zero(cls, problems: DualProblems) -> Self:
        a, rounding_error, errors = np.zeros((3, len(problems.targets)))
        figures = np.zeros(len(problems.starts) - 1, FIGURES)
        return cls(problems.starts, a, problems.targets.copy(), rounding_error, errors, figures, {})

    @property
    def have_converged(self) -> Mask:
        return np.logical_not(self.figures["status"])

    def copy(self) -> Self:
        a, gradient, rounding_error, errors = np.array(self[1:5])
        figures, weights = _copy(self.figures), self.weights.copy()
        return type(self)(self.starts, a, gradient, rounding_error, errors, figures, weights)

    def restarted(self) -> Self:
        """As the start for other problems, which count their own steps."""
        figures = _copy(self.figures)
        figures["n_earlier_steps"] += figures["n_steps"]
        figures["n_steps"] = figures["is_checked"] = 0
        return self._replace(figures=figures)

    def stretched(self, factors: Floats, targets: Floats) -> Self:
        """With each function multiplied by a positive factor, which needs no kernel values."""
        each, figures = np.repeat(factors, self.starts[1:] - self.starts[:-1]), _copy(self.figures)
        for name in ("intercept", "violation", "path_length"):
            figures[name] *= factors
        figures["drift"] *= np.maximum(factors, 1.0)
        figures["is_checked"] &= factors == 1
        weights = {
            number: w._replace(
                values=factors[number] * w.values, mismatch=factors[number] ** 2 * w.mismatch
            )
            for number, w in self.weights.items()
        }
        return type(self)(
            self.starts,
            each * self.coefficients,
            np.where(each == 1, self.gradient, targets - each * (targets - self.gradient)),
            each * self.rounding_error,
            each * self.evaluation_errors,
            figures,
            weights,
        )

    def replaced(self, which: Mask, others: "DualSolutions") -> Self:
        """With the ``others`` in the place of these problems' solutions."""
        each, mixed = np.repeat(which, self.starts[1:] - self.starts[:-1]), self.copy()
        for own, other in zip(mixed[1:5], others[1:5], strict=True):
            own[each] = other[each]
        mixed.figures[which] = others.figures[which]
        weights = {number: w for number, w in self.weights.items() if not which[number]}
        weights |= {number: w for number, w in others.weights.items() if which[number]}
        return mixed._replace(weights=weights)


class DualSolution(NamedTuple):
    """The solution of a single ``DualProblem``. Each field is explained above."""

    coefficients: Floats
    gradient: Floats
    rounding_error: Floats
    w: Floats | None
    intercept: float
    shift: float
    violation: float
    drift: float
    n_steps: int
    status: Status


def opaque(records: Any) -> Any:
    """A view of a structured array that NumPy copies whole. Field by field is slow."""
    return records.view((np.void, records.itemsize))


def _copy(figures: Any) -> Any:
    return opaque(figures).copy().view(FIGURES)
