"""From a solver's coefficients to a set of samples that holds all that the optimum depends on."""

import math
from dataclasses import dataclass

import numpy as np

from ..._core.evidence import Caveat
from ..._runtime.arrays import Mask
from ..solver.precision import EPS
from ..solver.problem import DualProblem
from .iterates import Evaluator, Iterate
from .levels import Levels, groups_of
from .radius import Gap
from .refine import refine, state_at

# If f is known to within this, a finer solution is not worth its time.
_NEEDS_NO_REFINING = 1e-5
# Nor is a factorisation within the first of these, or the second if it is of few coefficients.
_NEEDS_NO_CORRECTION, _NEEDS_NO_CHEAP_CORRECTION, _FEW = 1e-4, 1e-6, 256
NOT_SOLVED = Caveat(
    "The fitted function could not be proved to lie near the exact optimum, which the theorem is "
    "about.",
    "Remove max_iter, lower tol or C, or scale the features in a BoundedPipeline.",
)


@dataclass(frozen=True)
class Proof:
    #: The solution that the proof is about, which is the given one or a finer one.
    iterate: Iterate
    intercept: float
    shift: float
    violation: float
    #: The exact w is within this of the iterate's. The second may be larger: it is from the gap.
    radius: float
    plain_radius: float
    #: For the coefficients that may be positive, and for those that may be negative.
    levels: dict[float, Levels]
    #: For each sample, whether it may lie on or beyond its edge at some optimum.
    is_kept: Mask

    def shortfall(self, intercept: float, shift: float = 0.0) -> float:
        """How far a function's edges may lie inside those of every optimum, if its w were exact."""
        return max(0.0, *self._by_side(intercept, shift, "bottom_at_most", "top_at_least", 1))

    def excess(self, intercept: float, shift: float = 0.0) -> float:
        """How far a function's edges may lie outside those of some optimum, if its w were exact."""
        return max(0.0, *self._by_side(intercept, shift, "bottom_at_least", "top_at_most", -1))

    def _by_side(
        self, intercept: float, shift: float, bottom: str, top: str, sign: int
    ) -> list[float]:
        return [
            sign * (side * (getattr(levels, bottom if side > 0 else top) - intercept) - shift)
            for side, levels in self.levels.items()
        ]


def prove(
    evaluator: Evaluator,
    problem: DualProblem,
    start: Iterate,
    cache_bytes: float,
    may_refine: bool = True,
) -> Proof:
    """The kernel must be positive semi-definite, and each interval must end at zero."""
    iterate, state = start, state_at(problem, start)
    if may_refine and _needs_refining(state.violation(), problem, start):
        iterate, state = refine(evaluator, problem, start, cache_bytes)
    intercept, shift = state.multipliers()
    groups = groups_of(problem, iterate.coefficients)
    radius = plain_radius = math.inf
    if all(group.is_feasible for group in groups) and np.isfinite(iterate.errors).all():
        gap = Gap(evaluator, problem, iterate, groups, intercept, shift)
        radius = plain_radius = gap.plain_radius()
        enough = _NEEDS_NO_CHEAP_CORRECTION if len(gap.free) <= _FEW else _NEEDS_NO_CORRECTION
        if not radius * evaluator.lengths.max() <= enough:
            radius = min(radius, gap.corrected_radius())

    sides, levels = problem.sides, {}
    is_idle = np.zeros(len(sides), bool)
    if radius < math.inf:
        errors = iterate.errors + radius * evaluator.lengths
        found = [group.levels(iterate.gradient, errors) for group in groups]
        levels = {1.0: found[0], -1.0: found[-1]}
        errors += EPS * (np.abs(iterate.gradient) + errors)
        is_idle = np.where(
            sides > 0,
            iterate.gradient + errors < found[0].bottom_at_least,
            iterate.gradient - errors > found[-1].top_at_most,
        )
        in_doubt = np.flatnonzero(~is_idle & (iterate.coefficients == 0))
        is_idle[in_doubt] = gap.idle_beside_free(in_doubt, radius)
    return Proof(
        iterate=iterate,
        intercept=intercept,
        shift=shift,
        violation=max(state.violation(), 0.0),
        radius=radius,
        plain_radius=plain_radius,
        levels={side: found for side, found in levels.items() if (sides == side).any()},
        is_kept=evaluator.by_sample(1.0 * ~is_idle) > 0,
    )


def _needs_refining(violation: float, problem: DualProblem, iterate: Iterate) -> bool:
    """This is about the most that one coefficient adds to the duality gap."""
    gap = (max(violation, 0.0) + iterate.errors.max()) * problem.limits.max()
    return not gap <= _NEEDS_NO_REFINING**2
