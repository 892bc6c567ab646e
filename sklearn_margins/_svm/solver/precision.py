"""What rounding does to the gradient, and the check of a solution in float64."""

import math

import numpy as np

from ..._kernels import Gram
from ..._runtime.arrays import Floats, Indices
from .costs import explicit_features
from .problem import DualProblem
from .state import DualState

EPS = float(np.finfo(np.float64).eps)
#: A floor for sizes that are divided by. It is far enough from underflow to be squared.
TINY = 1e-100
#: A share of a target that nobody will miss.
NEGLIGIBLE = 1e-10
#: The finest violation that is asked of float32, whose values have about seven digits.
FLOAT32_TOL = 1e-4

# Past this |aᵢ|·k(xᵢ, xᵢ), a hundred roundings in Σ aᵢk(xᵢ, x) are as large as a target. The limit
# is set for a typical point, and a point with a far larger k(x, x) may exceed it tenfold.
_LARGEST_TERM = 1e14
_LARGEST_OUTLYING_TERM = 10 * _LARGEST_TERM
# When w is solved for directly, the terms need only keep clear of overflow.
_LARGEST_LINEAR_TERM = 1e100
#: Errors add up like a random walk, and are taken at this multiple of its likely length.
SAFETY = 4
# The gradient is computed afresh once its updates may have moved it by this share of tol.
_DRIFT_SHARE = 0.1
# An unchecked gradient will not do if its likely error is above this share of a target.
_VISIBLE_ERROR = 1e-3
# Points within this multiple of tol of a violation get their gradient in float64 too.
_NEAR_VIOLATION = 20
_FLOAT32 = np.dtype(np.float32)


class Precision:
    """The limits that rounding sets to problems on one float64 Gram."""

    def __init__(self, gram: Gram) -> None:
        self.gram, self.features = gram, gram.features()
        self.diagonal = np.abs(gram.diagonal())
        self._largest_value = float(self.diagonal.max())

    def verify(self, state: DualState, tol: float) -> None:
        """Recompute in float64 each entry of the gradient whose error could hide a violation."""
        if state.w is None:
            # A linear model needs its w in any case, and that gives the whole gradient cheaply.
            has_drifted = state.path_length and self.drift(state) > _DRIFT_SHARE * tol
            # The margin bounds read f at every point, also where no violation could hide.
            is_spoilt = state.rounding_error.any() and self.has_visible_error(state, _FLOAT32)
            if self.features or has_drifted or is_spoilt:
                state.recompute_gradient(self.gram)
        # New values move the extremes, which can bring more points into question.
        while state.rounding_error.any() and len(points := _points_in_question(state, tol)):
            state.recompute_gradient(self.gram, points)

    def drift(self, state: DualState) -> float:
        """About how far updates in float64 may have taken the gradient from its true value."""
        size = max(state.path_length, np.abs(state.coefficients).sum())
        return float(EPS * size * self._largest_value)

    def most_drift(self, state: DualState) -> float:
        """A proven limit on the same, and on computing it afresh, for targets of at most 1."""
        n_terms = state.n_earlier_steps + state.n_steps + 2 * len(self.diagonal)
        size = (state.path_length + np.abs(state.coefficients).sum()) * self._largest_value
        return float((self.gram.relative_error() + n_terms * EPS) * (1 + size))

    def mismatch(self, coefficients: Floats, w: Floats) -> float:
        """½‖Gᵀa − w‖² with its rounding, which a linear model adds to the duality gap."""
        assert self.features is not None
        error = np.abs(self.features.weighted_sum(coefficients) - w)
        error += EPS * np.sqrt(coefficients @ coefficients) * self.features.column_sizes()
        return float(0.5 * error @ error)

    def evaluation_errors(self, coefficients: Floats, w: Floats | None) -> Floats:
        """The likely error of computing f afresh at each point, in float64."""
        if w is not None and self.features:
            size = 1 + np.abs(w) @ self.features.column_sizes()
            return np.full(len(coefficients), SAFETY * EPS * size)
        return SAFETY * EPS * np.sqrt((coefficients**2 @ self.diagonal) * self.diagonal)

    def error_floor(self, state: DualState) -> float:
        """The largest such error at a free coefficient. A smaller violation means nothing."""
        errors = self.evaluation_errors(state.coefficients, state.w)
        return float(errors[state.free()].max(initial=0.0))

    def has_visible_error(self, state: DualState, dtype: np.dtype) -> bool:
        """Whether kernel values of this type are likely to have spoilt an unchecked gradient."""
        a = state.coefficients
        return bool(np.finfo(dtype).eps * np.sqrt(a @ a) * self._largest_value > _VISIBLE_ERROR)

    def can_represent(self, limit: float) -> bool:
        """Whether f keeps some correct digits, whichever coefficients have this magnitude."""
        return limit * self._largest_value < _LARGEST_TERM

    def narrow(self, problem: DualProblem) -> DualProblem:
        """The problem with its bounds lowered to what float64 can work with."""
        largest = float(problem.limits.max())
        if math.isinf(largest):
            return problem.limited(self.stand_in_for_infinity())
        if explicit_features(self.gram):
            limit = _LARGEST_LINEAR_TERM / max(self._largest_value, TINY)
            return problem.scaled(min(1.0, limit / largest))
        problem = problem.scaled(min(1.0, self.stand_in_for_infinity() / largest))
        return problem.limited(_LARGEST_OUTLYING_TERM / np.maximum(self.diagonal, TINY))

    def stand_in_for_infinity(self) -> float:
        """The largest bound on a coefficient that float64 can tell from no bound at all."""
        if features := explicit_features(self.gram):
            # Each weight has its own digits, so the smallest feature can still separate points.
            G = features.matrix()
            sizes = np.asarray((G * G).mean(axis=0)).ravel()
            return _LARGEST_TERM / max(sizes[sizes > 0].min(initial=sizes.max()), TINY)
        sizes = self.diagonal[self.diagonal > 0]
        median = np.partition(sizes, len(sizes) // 2)[len(sizes) // 2] if len(sizes) else 1.0
        return _LARGEST_TERM / max(median, TINY)


def _points_in_question(state: DualState, tol: float) -> Indices:
    """Of the points with a float32 error, the support vectors and those that could become one."""
    targets, lower, upper, *_ = state.problem
    gradient, error = state.levelled_gradient(), state.rounding_error
    top, bottom = state.extremes()
    threshold = min(top - bottom, 0) - _NEAR_VIOLATION * tol
    # A point that is left out violates nothing, but its gradient gives its held-out value. So it
    # is checked as if its coefficient could follow its target.
    left_out = lower == upper
    may_rise, may_fall = np.where(left_out, (targets > 0, targets < 0), (upper > 0, lower < 0))
    near = may_rise & (gradient - bottom + error >= threshold)
    near |= may_fall & (top - gradient + error >= threshold)
    return np.flatnonzero((near | (state.coefficients != 0)) & (error > 0))
