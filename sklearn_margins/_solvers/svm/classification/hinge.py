"""What a solved dual says about the classifier and its hinge loss."""

from dataclasses import dataclass

import numpy as np

from ...._runtime.arrays import Floats
from ...._runtime.compile import allocation_free, inner
from ..precision import EPS, Precision
from ..solution import DualSolution, Status


@dataclass(frozen=True)
class MarginSolution:
    """A binary support vector classifier, as seen from its training samples."""

    #: y·α for each sample.
    coefficients: Floats
    intercept: float
    #: y·f(x) for each sample.
    scores: Floats
    #: A limit on the error that the solver's updates have left in any of those.
    score_error: float
    #: ‖w‖², which is negative only for an indefinite kernel.
    squared_norm: float
    #: The weights, for a linear kernel.
    w: Floats | None
    #: ½‖w‖² + Σ Cᵢξᵢ.
    objective: float
    #: How far the objective may be above the optimum, with an allowance for rounding.
    duality_gap: float
    violation: float
    n_steps: int
    status: Status

    @classmethod
    def constant(cls, n_samples: int, sign: float) -> "MarginSolution":
        """The optimum when all the samples have one label."""
        return cls(
            coefficients=np.zeros(n_samples),
            intercept=sign,
            scores=np.ones(n_samples),
            score_error=0.0,
            squared_norm=0.0,
            w=None,
            objective=0.0,
            duality_gap=0.0,
            violation=0.0,
            n_steps=0,
            status=Status.CONVERGED,
        )


def describe(dual: DualSolution, upper_bounds: Floats, precision: Precision) -> MarginSolution:
    """``upper_bounds`` are the Cᵢ that the user asked for, which may be infinite."""
    signs, lower, upper, *_ = dual.problem
    a, w, scores = dual.coefficients, dual.w, np.empty(len(signs))
    errors = precision.evaluation_errors(a, w)
    squared_norm, loss, gap = measure_hinge(
        signs, a, dual.gradient, dual.intercept, upper_bounds, upper - lower, errors, scores
    )
    if w is not None:
        squared_norm, gap = float(w @ w), gap + _mismatch(a, w, precision)
    return MarginSolution(
        coefficients=a,
        intercept=dual.intercept,
        scores=scores,
        score_error=float(dual.rounding_error.max()) + precision.most_drift(dual),
        squared_norm=squared_norm,
        w=w,
        objective=0.5 * squared_norm + loss,
        duality_gap=max(gap, 0.0),
        violation=dual.violation,
        n_steps=dual.n_steps,
        status=dual.status,
    )


@allocation_free
def measure_hinge(
    signs: Floats,
    a: Floats,
    gradient: Floats,
    intercept: float,
    prices: Floats,
    limits: Floats,
    errors: Floats,
    scores: Floats,
) -> tuple[float, float, float]:
    """Write y·f(x) to ``scores``, and return ‖w‖², the loss Σ Cᵢξᵢ and the duality gap.

    ``prices`` are the Cᵢ, and ``limits`` the bounds that the solver used, which stand in for
    infinite ones. ``errors`` are those of computing f at each sample.
    """
    squared_norm = loss = gap = total = 0.0
    for t in range(len(a)):
        excess = signs[t] * (intercept - gradient[t])
        scores[t] = 1 + excess
        excess = scores[t] - 1
        squared_norm += a[t] * (signs[t] - gradient[t])
        total += a[t]
        if excess < 0:
            loss -= prices[t] * excess
        # The primal less the dual is a sum of terms that vanish at the optimum. Rounding may hide
        # part of ‖w‖², and slack that a large C magnifies.
        hidden_slack = max(errors[t] - max(excess, 0.0), 0.0)
        price = limits[t] if np.isinf(prices[t]) else prices[t]
        gap += abs(a[t]) * (excess + errors[t]) + price * hidden_slack
    return squared_norm, loss, gap + loss + abs(intercept * total)


@allocation_free
def spread_of(scores: Floats, signs: Floats, work: Floats) -> float:
    """By how much f varies over the samples, outliers aside. It is about 2 for a good fit.

    ``work`` is as long as the scores, and is overwritten.
    """
    n, n_positive, n_negative = len(scores), 0, 0
    for t in range(n):
        if signs[t] > 0:
            work[n_positive], n_positive = scores[t], n_positive + 1
        else:
            work[n - 1 - n_negative], n_negative = -scores[t], n_negative + 1
    between_classes = _median(work[:n_positive]) - _median(work[n_positive:])
    middle = _median(work)
    for t in range(n):
        work[t] = abs(work[t] - middle)
    return max(between_classes, _median(work))


@inner
def _median(values: Floats) -> float:
    """The upper median, by Hoare's selection in place. NumPy's takes Numba seconds to compile."""
    low, high, middle = 0, len(values) - 1, len(values) // 2
    while low < high:
        pivot, i, j = values[middle], low, high
        while i <= j:
            while values[i] < pivot:
                i += 1
            while values[j] > pivot:
                j -= 1
            if i <= j:
                values[i], values[j] = values[j], values[i]
                i, j = i + 1, j - 1
        low, high = i if j < middle else low, j if middle < i else high
    return values[middle]


def _mismatch(a: Floats, w: Floats, precision: Precision) -> float:
    """½‖Gᵀa − w‖² with its rounding, which a linear model adds to the duality gap."""
    features = precision.features
    assert features is not None
    error = np.abs(features.weighted_sum(a) - w)
    error += EPS * np.sqrt(a @ a) * features.column_sizes()
    return float(0.5 * error @ error)
