"""When SMO stalls: hand the problem, or its hard part, to the interior point method."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...._kernels import Gram
from ...._runtime.arrays import Indices
from ...._runtime.memory import affordable
from .. import costs
from ..problem import DualProblem
from ..settings import SolverSettings
from ..state import DualState
from .factor import factorise
from .mehrotra import Proposal, approach_optimum
from .newton import FeatureForm, Form, KernelForm

# The method may use this much memory however small the cache is: a block of 1,024 points, twice.
_LEAST_BYTES = 2**24
# Besides its factor, the method holds about this many square matrices of the factor's width.
_SQUARE_MATRICES = 4
# Sizes are tried in steps of 5%, which is finer than the cost model.
_SIZE_STEP = 0.95
# The method aims at this share of tol, so that tol still holds when the gradient is recomputed.
_TOL_SHARE = 0.25
# Once the violation is below a hundredth of a target, it either falls fast or has met rounding.
# So the method stops when more than this many iterations in a row bring no better proposal.
_NEARLY_OPTIMAL, _PATIENCE = 0.01, 6
# As shares of Σ|a|: how far Σa may be from the total, which is rounding, and how large ‖Gᵀa − w‖²
# may be, which adds to the duality gap.
_SUM_ERROR, _W_ERROR = 1e-12, 1e-7


class Attempt(NamedTuple):
    """The result of one run of the method."""

    #: A better state, or else the one given.
    state: DualState
    #: Whether a larger allowance would not help: the method had all the points, or it ran and
    #: gained nothing. Either way, what is left is due to rounding.
    is_final: bool


class InteriorPoint:
    def __init__(self, gram: Gram, settings: SolverSettings) -> None:
        self.gram, self.settings = gram, settings
        #: The cost of all calls so far.
        self.spent = 0.0
        self._insufficient_rank = 0

    def improve(self, state: DualState, tol: float, allowance: float) -> Attempt:
        """Run the interior point method in the first of three forms that the allowance pays for.

        1. On all points, with a linear kernel's own features. This is always paid for.
        2. On all points, with features from a factorisation, if the kernel matrix has low rank.
        3. On the kernel matrix of the hardest points, with the other coefficients held.
        """
        movable = np.flatnonzero(state.problem.limits > 0)
        gram, n = self.gram.restrict(movable), len(movable)
        if features := costs.explicit_features(gram):
            return self._attempt(state, movable, FeatureForm(features.matrix()), tol, has_all=True)

        n_floats = affordable(max(self.settings.cache_bytes, _LEAST_BYTES)) / 8
        per_iteration = allowance / costs.TYPICAL_ITERATIONS

        def affords_rank(rank: int) -> bool:
            fits = rank * (n + _SQUARE_MATRICES * rank) < n_floats
            return fits and costs.feature_iteration(n, rank) < per_iteration

        # Above half of full rank, the kernel matrix itself is the cheaper form.
        rank = _largest(min(n // 2, costs.MOST_FEATURES), affords_rank)
        if rank > costs.RANK_GROWTH * self._insufficient_rank:
            if (factor := factorise(gram, rank)) is not None:
                return self._attempt(state, movable, FeatureForm(factor), tol, has_all=True)
            self._insufficient_rank = rank

        fits_memory = min(n, int(math.sqrt(n_floats / 2)))  # A block is held with its factor.
        size = _largest(fits_memory, lambda size: costs.kernel_iteration(size) < per_iteration)
        if size < fits_memory and size < costs.BLOCK_PER_FREE_POINT * state.free().sum():
            return Attempt(state, is_final=False)  # A later call will have a larger allowance.
        points = _hardest_points(state, movable, size)
        form = KernelForm(self.gram.block(points, points))
        return self._attempt(state, points, form, tol, has_all=size == n)

    def _attempt(
        self, state: DualState, points: Indices, form: Form, tol: float, has_all: bool
    ) -> Attempt:
        """Optimise the coefficients of ``points``, with the others held."""
        features = costs.explicit_features(self.gram)
        problem = self._subproblem(state, points)
        max_steps = self.settings.max_steps - state.n_steps
        with np.errstate(all="ignore"):  # The last iterations may overflow, and are then dropped.
            best, n_steps = self._best_proposal(problem, form, tol, max_steps, bool(features))
        state.n_steps += n_steps
        self.spent += n_steps * form.iteration_cost

        if best is not None:
            new = state.copy()
            new.coefficients[points] = best.coefficients
            new.recompute_gradient(self.gram)
            if features:  # The method's own w is more exact than Gᵀa, whose terms cancel.
                new.w, new.gradient = best.w, state.problem.targets - features.project(best.w)
            if new.dual_objective() > state.dual_objective() or new.violation() < state.violation():
                return Attempt(new, is_final=has_all)
        return Attempt(state, is_final=has_all or n_steps > 0)

    def _subproblem(self, state: DualState, points: Indices) -> DualProblem:
        """The problem for ``points``, in which the other coefficients are part of the targets."""
        targets, lower, upper, total, mass = state.problem
        others = state.coefficients.copy()
        others[points] = 0.0
        held = np.flatnonzero(others)
        return DualProblem(
            targets[points] - self.gram.combine(held, others[held], points),
            lower[points],
            upper[points],
            None if total is None else total - others.sum(),
            None if mass is None else mass - np.abs(others).sum(),
        )

    def _best_proposal(
        self, problem: DualProblem, form: Form, tol: float, max_steps: float, use_w: bool
    ) -> tuple[Proposal | None, int]:
        """The proposal of least violation, and the number of iterations that were run.

        Violations as large as a target say little, so among those the objective decides.
        """
        trial = DualState(problem)
        best, least_violation, best_objective = None, math.inf, -math.inf
        n_steps = best_step = 0
        for proposal in approach_optimum(problem, form):
            n_steps += 1
            if proposal is not None and _is_consistent(problem, form, proposal, use_w):
                a, w = proposal.coefficients, proposal.w if use_w else None
                trial.coefficients, trial.gradient = a, problem.targets - form.values(a, w)
                violation, objective = min(trial.violation(), 1.0), trial.dual_objective()
                if (violation, -objective) < (least_violation, -best_objective):
                    best, best_step = proposal, n_steps
                    least_violation, best_objective = violation, objective
                if self.settings.report:
                    self.settings.report(trial.violation())
            is_stuck = least_violation < _NEARLY_OPTIMAL and n_steps - best_step > _PATIENCE
            if least_violation < _TOL_SHARE * tol or is_stuck or n_steps >= max_steps:
                break
        return best, n_steps


def _hardest_points(state: DualState, movable: Indices, size: int) -> Indices:
    """The free points, and then those that the gradient pulls hardest off their bounds."""
    top, bottom = state.extremes()
    free, gradient = state.free(), state.levelled_gradient()
    if state.problem.total is None:
        intercept = 0.0
    else:
        intercept = float(np.median(gradient[free])) if free.any() else 0.5 * (top + bottom)
    residuals = gradient - intercept
    priority = np.where(state.coefficients < state.problem.upper, residuals, -residuals)
    priority[free] = np.abs(residuals[free]) + (top - bottom)
    return np.sort(movable[np.argsort(-priority[movable], kind="stable")[:size]])


def _largest(limit: int, is_affordable: Callable[[int], bool]) -> int:
    """About the largest size, up to ``limit``, that is affordable."""
    while limit > 1 and not is_affordable(limit):
        limit = int(_SIZE_STEP * limit)
    return limit


def _is_consistent(problem: DualProblem, form: Form, proposal: Proposal, use_w: bool) -> bool:
    """Whether the sums and, if it is to be used, w are what they should be."""
    a, size = proposal.coefficients, np.abs(proposal.coefficients).sum()
    if problem.total is not None and not abs(a.sum() - problem.total) <= _SUM_ERROR * size:
        return False
    if problem.mass is not None and not abs(size - problem.mass) <= _SUM_ERROR * size:
        return False
    error = form.w_residual(a, proposal.w) if use_w else np.zeros(0)
    return bool(error @ error <= _W_ERROR * size)
