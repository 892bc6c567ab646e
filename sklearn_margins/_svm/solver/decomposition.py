"""The working-set method: solve for a few violators, update the whole gradient, and repeat."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._kernels import Gram, RowCache, RowWeights
from ..._runtime.arrays import Floats, Indices, Mask
from ..._runtime.threads import checkpoint
from . import costs
from .optimality import find_shift
from .settings import TOL_SHARE, SolverSettings
from .smo import make_scratch, optimiser_for
from .state import DualState
from .working_set import select_working_set

# So many steps on the largest block cost about 50 ms, after which Ctrl-C must get its turn.
_STEPS_BETWEEN_CHECKS = 50_000
_NO_POINTS: Indices = np.zeros(0, np.int64)


class _ShrunkGroup(NamedTuple):
    """Points that were set aside together, whose gradient has not been updated since."""

    points: Indices
    #: All the coefficients as they were at that time.
    coefficients: Floats


class _ActiveSet:
    """The points that have not been set aside, with their values copied side by side."""

    def __init__(
        self, gram: Gram, state: DualState, points: Indices, cache: RowCache | None
    ) -> None:
        self.gram, self.points, self.cache = gram, points, cache
        self.coefficients, self.gradient = state.coefficients[points], state.gradient[points]
        self.lower, self.upper = state.problem.lower[points], state.problem.upper[points]
        self.has_intercept = state.problem.total is not None
        self.path_lengths = np.zeros(len(points))
        # For a fixed mass, ``select`` takes a shift out of the gradient. This is their sum.
        self._sides = None if state.problem.mass is None else state.problem.sides[points]
        self.shift = 0.0
        # The rest is what ``select`` last found.
        self.working_set = _NO_POINTS
        self.top, self.bottom = math.inf, -math.inf
        self.n_violators = self.n_free = 0

    def select(self, size: int) -> None:
        """Choose the next working set, and find the extremes of the gradient on the way."""
        if self._sides is not None:
            self.take_out(find_shift(self.gradient, self.coefficients, self.lower, self.upper))
        self.working_set, self.top, self.bottom, self.n_violators, self.n_free = select_working_set(
            self.gradient,
            self.coefficients,
            self.lower,
            self.upper,
            self.working_set,
            size,
            self.has_intercept,
        )

    def violators(self) -> Mask:
        """Which points are in some pair that violates the optimality conditions."""
        may_rise, may_fall = self.coefficients < self.upper, self.coefficients > self.lower
        gradient = self.gradient
        return (may_rise & (gradient >= self.bottom)) | (may_fall & (gradient <= self.top))

    def write_back(self, state: DualState, path_lengths: Floats) -> None:
        state.coefficients[self.points] = self.coefficients
        shifts = 0.0 if self._sides is None else self.shift * self._sides
        state.gradient[self.points] = self.gradient + shifts
        path_lengths[self.points] += self.path_lengths

    def take_out(self, shift: float) -> None:
        if self._sides is not None:
            self.gradient -= shift * self._sides
            self.shift += shift


class Decomposition:
    """The method on one Gram, of either precision. Its cached rows serve every later call."""

    def __init__(self, gram: Gram, settings: SolverSettings) -> None:
        self.gram, self.settings = gram, settings
        #: The cost of all calls so far.
        self.spent = 0.0
        self._is_small = len(gram) <= costs.SMALL_PROBLEM
        self._is_linear = gram.features() is not None
        self._caches_rows = costs.is_worth_caching(gram, self._is_linear)
        self._cache: RowCache | None = None
        # The values of ``state.n_steps`` and ``spent`` at which the current descent must end.
        self._step_limit = self._cost_limit = math.inf

    def descend(self, state: DualState, tol: float, allowance: costs.Allowance) -> None:
        """Improve the state until its violation is below ``tol``, or the allowance is used up."""
        self._step_limit = min(state.n_steps + allowance.steps, self.settings.max_steps)
        self._cost_limit = self.spent + allowance.cost
        path_lengths = np.zeros(len(self.gram))
        # Points that were set aside may have become violators, so all are looked at again.
        while groups := self._descend_and_shrink(state, tol, path_lengths):
            for group in groups:
                self._catch_up(state, group)
        state.record_moves(self.gram, path_lengths)

    def move(self, state: DualState, coefficients: Floats) -> None:
        """Jump to other coefficients."""
        change = coefficients - state.coefficients
        moved = np.flatnonzero(change)
        if len(moved):
            state.gradient -= (self._open_cache() or self.gram).combine(moved, change[moved])
            state.coefficients = coefficients
            state.record_moves(self.gram, np.abs(change))

    def release_cache(self) -> None:
        if self._cache is not None:
            self._cache.release()
        self._cache = None

    def _open_cache(self) -> RowCache | None:
        """Make the cache of the whole problem's rows, if one is wanted and there is none."""
        if self._caches_rows and self._cache is None:
            self._cache = RowCache(self.gram, self.settings.cache_bytes)
        return self._cache

    def _descend_and_shrink(
        self, state: DualState, tol: float, path_lengths: Floats
    ) -> list[_ShrunkGroup]:
        """Solve working sets among ever fewer points. Return those whose gradient is now stale."""
        active = _ActiveSet(self.gram, state, np.arange(len(self.gram)), self._open_cache())
        groups: list[_ShrunkGroup] = []
        first_step = state.n_steps
        while state.n_steps < self._step_limit and self.spent < self._cost_limit:
            checkpoint()
            size = costs.working_set_size(len(active.points), active.n_free)
            active.select(size)
            violation = active.top - active.bottom
            if self.settings.report:
                self.settings.report(violation)
            if not violation >= tol:  # This also ends a descent whose gradient has overflowed.
                break
            if not self._is_one_working_set(active, size) and self._should_shrink(active):
                keep = active.violators()
                active.write_back(state, path_lengths)
                groups.append(_ShrunkGroup(active.points[~keep], state.coefficients.copy()))
                active = self._shrink(state, active, keep)
            should_go_on = self._solve_working_set(state, active, tol, size)
            if not should_go_on:
                break
        active.write_back(state, path_lengths)
        return groups if state.n_steps > first_step else []

    def _catch_up(self, state: DualState, group: _ShrunkGroup) -> None:
        change = state.coefficients - group.coefficients
        moved = np.flatnonzero(change)
        if self._cache:
            state.gradient[group.points] -= self._cache.combine(moved, change[moved])[group.points]
        else:
            state.gradient[group.points] -= self.gram.combine(moved, change[moved], group.points)

    def _is_one_working_set(self, active: _ActiveSet, size: int) -> bool:
        """Whether the active points are so few that they are best solved for all at once."""
        return self._is_small or len(active.points) <= min(2 * size, costs.LARGEST_WORKING_SET)

    def _should_shrink(self, active: _ActiveSet) -> bool:
        copies_rows = active.cache and not active.cache.overflowed
        share = costs.SHRINK_CACHED_BELOW if copies_rows else costs.SHRINK_BELOW
        return self.settings.shrinking and active.n_violators < share * len(active.points)

    def _shrink(self, state: DualState, wider: _ActiveSet, keep: Mask) -> _ActiveSet:
        """Set aside all points but ``keep``."""
        points, cache = wider.points[keep], None
        gram, cache_bytes = self.gram.restrict(points), self.settings.cache_bytes
        if wider.cache:
            # The whole problem's rows stay if memory allows, since catching up needs them.
            caches = {wider.cache, self._cache or wider.cache}
            spare = cache_bytes - sum(each.bytes_used for each in caches)
            if spare > costs.SPARE_CACHE * cache_bytes:
                cache = RowCache(gram, spare)
                cache.inherit(wider.cache, np.flatnonzero(keep))
            else:
                wider.cache.release()
                self.release_cache()
                cache = RowCache(gram, cache_bytes)
        narrower = _ActiveSet(gram, state, points, cache)
        narrower.take_out(wider.shift)
        new_places = np.cumsum(keep) - 1
        narrower.working_set = new_places[wider.working_set[keep[wider.working_set]]]
        narrower.top, narrower.bottom, narrower.n_free = wider.top, wider.bottom, wider.n_free
        return narrower

    def _solve_working_set(
        self, state: DualState, active: _ActiveSet, tol: float, size: int
    ) -> bool:
        """Run SMO on the working set, and update the gradient. Say whether to go on."""
        n_active, cache = len(active.points), active.cache
        takes_all = self._is_one_working_set(active, size)
        chosen: Indices
        if takes_all:
            chosen, goal, max_steps = np.arange(n_active), TOL_SHARE * tol, _STEPS_BETWEEN_CHECKS
        else:
            chosen, max_steps = active.working_set, costs.INNER_STEPS_PER_POINT * size
            goal = max(TOL_SHARE * tol, costs.INNER_TOL * (active.top - active.bottom))
        if self._is_small:
            block = self._whole_matrix
        else:
            block = cache.block(chosen) if cache else active.gram.block(chosen, chosen)
        change = self._run_smo(state, active, chosen, block, goal, max_steps)

        places = np.flatnonzero(change)
        moved, change = chosen[places], change[places]
        active.path_lengths[moved] += np.abs(change)
        sizes = n_active, len(chosen), len(moved)
        if takes_all:
            RowWeights.of(-change).add_to(active.gradient[None], 0, block, places)
            self.spent += costs.uncached_working_set(self.gram.cost, *sizes, needs_rows=False)
        elif cache:
            n_known = cache.n_computed
            active.gradient -= cache.combine(moved, change)
            n_new_rows = cache.n_computed - n_known
            self.spent += costs.cached_working_set(self.gram.cost, *sizes, n_new_rows)
        else:
            active.gradient -= active.gram.combine(moved, change)
            needs_rows = not self._is_linear
            self.spent += costs.uncached_working_set(self.gram.cost, *sizes, needs_rows)

        if state.has_infinite_bounds:
            # A coefficient at the stand-in for infinity may prove that there is no optimum.
            limits = np.maximum(active.upper[chosen], -active.lower[chosen])
            if (np.abs(active.coefficients[chosen]) >= limits).any():
                return False
        return len(moved) > 0

    def _run_smo(
        self,
        state: DualState,
        active: _ActiveSet,
        chosen: Indices,
        block: Floats,
        goal: float,
        max_steps: int,
    ) -> Floats:
        """Move the chosen coefficients, whose kernel matrix is ``block``. Return their changes."""
        # Only differences of the gradient matter to a pair, and float32 keeps them best near zero.
        level = 0.5 * (active.top + active.bottom) if active.has_intercept else 0.0
        gradient = (active.gradient[chosen] - level).astype(block.dtype)
        step_cost = costs.smo_step(block[0].nbytes)
        affordable_steps = 1 + (self._cost_limit - self.spent) / step_cost
        limit = int(min(max_steps, self._step_limit - state.n_steps, affordable_steps))

        a, lower, upper = active.coefficients[chosen], active.lower[chosen], active.upper[chosen]
        n_steps = optimiser_for(state.problem)(
            block,
            None,
            block.diagonal().copy(),
            gradient,
            a,
            lower,
            upper,
            goal,
            limit,
            make_scratch(len(a)),
        )
        state.n_steps += n_steps
        self.spent += n_steps * step_cost
        change = a - active.coefficients[chosen]
        active.coefficients[chosen] = a
        return change

    @cached_property
    def _whole_matrix(self) -> Floats:
        return self.gram.block()
