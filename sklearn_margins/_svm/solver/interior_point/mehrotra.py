"""Mehrotra's predictor-corrector method: a few dozen iterations, whatever the conditioning.

Each bound has a *distance*, from the coefficient to it, and a *slack*, by which the gradient
presses on it. At the optimum one of the two is zero. The method keeps both positive, and takes
Newton steps that bring all their products down together. The products sum to the duality gap.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ...._runtime.arrays import Floats
from ...._runtime.threads import checkpoint
from ..problem import DualProblem
from .newton import Form

# Five times the usual number of iterations.
_MAX_ITERATIONS = 150
# The method is stuck after this many iterations that do not halve the gap.
_PATIENCE = 10
# A step goes at most this share of the way to the nearest bound, as is usual.
_TO_BOUNDARY = 0.995
# Gaps over Σ|a|, which puts them in the units of f. Below the first it is clear which bounds the
# coefficients are heading for. Below the second, float64 has nothing more to give.
_CLEAR_GAP, _LEAST_GAP = 1e-5, 1e-24
# The linear system of a proposal is solved once, and then refined twice.
_PROPOSAL_SOLVES = 3


class Proposal(NamedTuple):
    """An iterate whose coefficients have been put on the bounds that they are heading for."""

    coefficients: Floats
    w: Floats


class _Iterate(NamedTuple):
    """An iterate or a step. Row 0 of an array is for the near bounds, and row 1 for the far."""

    distances: Floats
    slacks: Floats
    w: Floats
    b: float
    shift: float


class _Residuals(NamedTuple):
    """By how much an iterate misses the linear conditions for an optimum."""

    gradient: Floats
    w: Floats
    total: float
    mass: float


#: From the residuals to the changes in a, w, b and the shift that remove them.
_Solver = Callable[[_Residuals], tuple[Floats, Floats, float, float]]


def approach_optimum(problem: DualProblem, form: Form) -> Iterator[Proposal | None]:
    """Yield after each iteration: a proposal once the bounds are clear, and None before."""
    method = _Method(problem, form)
    iterate = method.start()
    gaps: list[float] = []
    for _ in range(_MAX_ITERATIONS):
        checkpoint()
        gaps.append((iterate.distances * iterate.slacks).sum())
        relative_gap = gaps[-1] / iterate.distances[0].sum()
        weights = 1 / (iterate.slacks / iterate.distances).sum(axis=0)
        try:
            predictor, step = method.predict_and_correct(iterate, weights)
            yield method.propose(iterate, predictor, weights) if relative_gap < _CLEAR_GAP else None
        except np.linalg.LinAlgError:  # The kernel is indefinite, or rounding has made it so.
            return
        is_stuck = len(gaps) > _PATIENCE and gaps[-1] > gaps[-_PATIENCE] / 2
        is_done = relative_gap < (_CLEAR_GAP if is_stuck else _LEAST_GAP)
        if is_done or not np.isfinite(step.distances).all():
            return
        iterate = _advance(iterate, step, _TO_BOUNDARY)


class _Method:
    """The steps for one problem, whose intervals must be finite and have some width.

    A coefficient is held as its distance from the *near* bound, the one closer to zero. The far
    bound may be 10¹⁰⁰, and a distance from that would keep none of the coefficient's digits.
    """

    def __init__(self, problem: DualProblem, form: Form) -> None:
        self.problem, self.form = problem, form
        rises = problem.upper >= -problem.lower
        self.near = np.where(rises, problem.lower, problem.upper)
        self.far = np.where(rises, problem.upper, problem.lower)
        self.directions = np.where(rises, 1.0, -1.0)
        self.widths = problem.upper - problem.lower
        self.has_intercept = problem.total is not None

    def start(self) -> _Iterate:
        """The middle of the box, with slacks that are larger than a typical target."""
        slacks = np.full((2, len(self.widths)), 1.0 + np.abs(self.problem.targets).mean())
        return _Iterate(
            np.tile(self.widths / 2, (2, 1)), slacks, np.zeros(self.form.width), 0.0, 0.0
        )

    def predict_and_correct(self, iterate: _Iterate, weights: Floats) -> tuple[_Iterate, _Iterate]:
        """The step that aims at products of zero, and the one to take, which learns from it."""
        solve = self._factorise(weights)
        residuals, products = self._residuals(iterate), iterate.distances * iterate.slacks
        predictor = self._newton_step(solve, iterate, residuals, -products)
        reached = _advance(iterate, predictor, 1.0)
        # Mehrotra's rule: the less the predictor gains, the more the step keeps to the centre.
        centring = ((reached.distances * reached.slacks).sum() / products.sum()) ** 3
        wanted = centring * products.mean() - products - predictor.distances * predictor.slacks
        return predictor, self._newton_step(solve, iterate, residuals, wanted)

    def propose(self, iterate: _Iterate, predictor: _Iterate, weights: Floats) -> Proposal:
        """Close the distances that fall faster than their slacks, and solve for the others."""
        closing = predictor.distances / iterate.distances < predictor.slacks / iterate.slacks
        in_near_half = iterate.distances[0] < iterate.distances[1]
        at_near, at_far = closing[0] & in_near_half, closing[1] & ~in_near_half
        distances = np.where(at_near, 0.0, np.where(at_far, self.widths, iterate.distances[0]))
        solve = self._factorise(np.where(at_near | at_far, 0.0, weights))
        w, b, shift, no_slacks = iterate.w, iterate.b, iterate.shift, np.zeros_like(iterate.slacks)
        for _ in range(_PROPOSAL_SOLVES):
            residuals = self._residuals(_Iterate(distances[None], no_slacks, w, b, shift))
            a_step, w_step, b_step, shift_step = solve(residuals)
            distances = distances + self.directions * a_step
            w, b, shift = w + w_step, b + b_step, shift + shift_step
        inside = self.near + self.directions * np.maximum(distances, 0.0)
        return Proposal(np.where(distances >= self.widths, self.far, inside), w)

    def _factorise(self, weights: Floats) -> _Solver:
        """The form's solver, bordered by the constraint on the mass if there is one."""
        solve = self.form.factorise(weights, self.has_intercept)
        # While only one side may move, the total fixes the mass too.
        if self.problem.mass is None or len(np.unique(self.directions[weights > 0])) < 2:
            return lambda residuals: (*solve(residuals.gradient, residuals.w, residuals.total), 0.0)
        a_unit, w_unit, b_unit = solve(self.directions, np.zeros(self.form.width), 0.0)

        def solve_with_mass(residuals: _Residuals) -> tuple[Floats, Floats, float, float]:
            a, w, b = solve(residuals.gradient, residuals.w, residuals.total)
            shift = float((self.directions @ a - residuals.mass) / (self.directions @ a_unit))
            return a - shift * a_unit, w - shift * w_unit, b - shift * b_unit, shift

        return solve_with_mass

    def _residuals(self, iterate: _Iterate) -> _Residuals:
        a = self.near + self.directions * iterate.distances[0]
        targets, _, _, total, mass = self.problem
        gradient = targets - self.form.values(a, iterate.w) - iterate.b
        gradient += self.directions * (iterate.slacks[0] - iterate.slacks[1] - iterate.shift)
        return _Residuals(
            gradient,
            self.form.w_residual(a, iterate.w),
            0.0 if total is None else total - a.sum(),
            0.0 if mass is None else mass - self.directions @ a,
        )

    def _newton_step(
        self, solve: _Solver, iterate: _Iterate, residuals: _Residuals, wanted: Floats
    ) -> _Iterate:
        """The step that removes the residuals, and changes the products by ``wanted``."""
        slacks = wanted / iterate.distances
        gradient = residuals.gradient + self.directions * (slacks[0] - slacks[1])
        a, w, b, shift = solve(residuals._replace(gradient=gradient))
        distances = np.stack([self.directions * a, -self.directions * a])
        slacks -= iterate.slacks * distances / iterate.distances
        return _Iterate(distances, slacks, w, b, shift)


def _advance(iterate: _Iterate, step: _Iterate, share: float) -> _Iterate:
    """Take the step, or as much of it as uses up ``share`` of some distance or slack."""
    fall = -min((step.distances / iterate.distances).min(), (step.slacks / iterate.slacks).min())
    length = share / max(fall, share)
    return _Iterate(
        iterate.distances + length * step.distances,
        iterate.slacks + length * step.slacks,
        iterate.w + length * step.w,
        iterate.b + length * step.b,
        iterate.shift + length * step.shift,
    )
