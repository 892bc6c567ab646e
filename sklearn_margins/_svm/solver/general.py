"""The general solver: float32 first, float64 where it matters, and interior points for a stall."""

import math

from ..._kernels import Gram
from ..._runtime.arrays import Floats
from . import costs
from .decomposition import Decomposition
from .interior_point.method import InteriorPoint
from .precision import FLOAT32_TOL, NEGLIGIBLE, Precision
from .problem import DualProblem
from .settings import (
    MOST_POLISHED_POINTS,
    POLISH_STEPS_PER_POINT,
    POLISH_TOL,
    TOL_SHARE,
    Method,
    SolverSettings,
)
from .solution import Status
from .state import DualState

# The limits at which the solver gives up. They only have to end a hopeless solve, so they are
# generous: the tests check that it gives up only where float64 runs out.
_MOST_FINAL_ATTEMPTS = 2
_MOST_IDLE_ROUNDS = 4
_MOST_ROUNDS_BELOW_RECORD = 20
_MOST_STEPS, _MOST_STEPS_PER_POINT = 3e7, 1000
# A round is idle if the objective gains less than this share of itself, a few hundred roundings.
_LEAST_GAIN = 1e-13
# The error floor is the likely rounding error of f. That is a cautious estimate, so it may be this
# multiple of tol without a warning.
_FLOOR_PER_TOL = 4
_FEW_STEPS = costs.Allowance(steps=20, cost=math.inf)


class GeneralSolver:
    """Solves dual problems on one Gram, each reusing the kernel rows of the last.

    Its three public methods improve a ``state``, leave the result in ``self.state``, and return why
    they stopped. ``float32_gram`` is ``gram.in_float32()``, or None. The caller makes it, as it
    holds a copy of the data that many solvers can share.
    """

    state: DualState

    def __init__(self, gram: Gram, float32_gram: Gram | None, settings: SolverSettings) -> None:
        self.gram, self.settings = gram, settings
        self.precision = Precision(gram)
        is_forced = settings.method is Method.INTERIOR_POINT
        self._allowance = _FEW_STEPS if is_forced else costs.smo_allowance(gram)
        self._float64 = Decomposition(gram, settings)
        self._float32: Decomposition | None = None
        if float32_gram is not None and len(gram) > costs.SMALL_PROBLEM:
            self._float32 = Decomposition(float32_gram, settings)

    def solve(self, state: DualState, guess: Floats | None, tol: float, polish: bool) -> Status:
        """The optimum, with a violation below ``tol`` in float64 unless its status says otherwise.

        The *violation* is the amount by which the optimality conditions fail. The phases run in
        this order:

        1. ``_start`` lowers bounds that are too large for float64, and moves to a feasible point
           near the ``guess`` or, without one, near the state.
        2. ``_descend_quickly`` does nearly all the work, by SMO on float32 kernel values. If SMO
           uses up its allowance before it gets there, it has *stalled*.
        3. ``_converge`` checks the result in float64, which is usually all that is left to do.
           While the check fails, it calls the interior point method if SMO has stalled, and then
           SMO in float64. It gives up when those no longer gain anything.
        4. ``_qualify`` withdraws a claim of convergence that rounding makes untrue.
        """
        asked = state.problem
        self._start(state, guess)
        self._descend_quickly(tol)
        stalled = self.state.violation() >= max(tol, FLOAT32_TOL)
        return self._qualify(self._converge(tol, stalled, polish), asked, tol)

    def estimate(self, state: DualState, guess: Floats | None, tol: float) -> Status:
        """A near optimum for cross-validation. It skips the check in float64 where that is safe."""
        self._start(state, guess)
        self._descend_quickly(tol)
        if self.precision.features:  # A linear model predicts with w, which this computes.
            self.state.recompute_gradient(self.gram)
        dtype = (self._float32 or self._float64).gram.dtype
        reached_tol = tol >= FLOAT32_TOL and self.state.violation() < tol
        if reached_tol and not self.precision.has_visible_error(self.state, dtype):
            return Status.CONVERGED
        return self._converge(tol, stalled=False, polish=True)

    def resume(self, state: DualState, tol: float, polish: bool) -> Status:
        """Take a checked solution to a finer ``tol``. Steps in float32 would undo that check."""
        asked = state.problem
        self._adopt(state)
        return self._qualify(self._converge(tol, stalled=False, polish=polish), asked, tol)

    def _adopt(self, state: DualState) -> None:
        self.state, largest = state, float(state.problem.limits.max())
        if not self.precision.can_represent(largest):
            state.problem = self.precision.narrow(state.problem)
        state.has_infinite_bounds = math.isinf(largest)

    def _start(self, state: DualState, guess: Floats | None) -> None:
        self._adopt(state)
        problem, guess = state.problem, state.coefficients if guess is None else guess
        if not (problem.total or problem.mass or state.coefficients.any() or guess.any()):
            return  # Zero is feasible, and the state is there.
        feasible = problem.feasible_near(guess, state.gradient)
        if state.w is not None:  # The gradient must be the coefficients' own before they move.
            state.recompute_gradient(self.gram)
        (self._float32 or self._float64).move(state, feasible)

    def _descend_quickly(self, tol: float) -> None:
        """Run SMO in float32, unless the problem is small or the kernel has no such values."""
        if self._float32:
            self._float32.descend(self.state, max(TOL_SHARE * tol, FLOAT32_TOL), self._allowance)
        else:
            self._float64.descend(self.state, tol, self._allowance)

    def _converge(self, tol: float, stalled: bool, polish: bool) -> Status:
        """Verify the state and improve it, in rounds, until there is a reason to stop.

        A round calls the interior point method if the last descent ``stalled``, and then descends
        in float64.
        The rounds end with a verdict (converged or unbounded), at the caller's limit on steps, or
        when they are hopeless, which restores the best state seen.
        """
        history, interior_point = _History(), InteriorPoint(self.gram, self.settings)
        self.precision.verify(self.state, tol)
        while (status := self._verdict(tol)) is None:
            if self.state.n_steps >= self.settings.max_steps:
                return Status.OUT_OF_STEPS
            history.keep_if_best(self.state)
            if self._is_hopeless(history, stalled):
                self.state = history.best_state(self.state.n_steps)
                return Status.STALLED
            objective_before = self.state.dual_objective()

            if stalled:
                self._run_interior_point(interior_point, history, tol)
                self.precision.verify(self.state, tol)
                if (status := self._verdict(tol)) is not None:
                    break
                history.keep_if_best(self.state)
                if self.state.w is not None:  # That w is not quite its coefficients'.
                    self.state.recompute_gradient(self.gram)

            self._float64.descend(self.state, tol, self._allowance)
            stalled = self.state.violation() >= tol
            history.record_round(objective_before, self.state.dual_objective())
            self.precision.verify(self.state, tol)

        if polish and status is Status.CONVERGED and len(self.gram) <= MOST_POLISHED_POINTS:
            self._polish(tol)
        return status

    def _verdict(self, tol: float) -> Status | None:
        """What a verified state proves about the problem, or None if it proves nothing yet."""
        if self.state.is_unbounded():
            return Status.UNBOUNDED
        return Status.CONVERGED if self.state.violation() < tol else None

    def _is_hopeless(self, history: "_History", stalled: bool) -> bool:
        """Whether the violation is only rounding, or every method has had its chance."""
        state = self.state
        return (
            (stalled and state.violation() < self.precision.error_floor(state))
            or history.n_final_attempts >= _MOST_FINAL_ATTEMPTS
            or history.n_idle_rounds >= _MOST_IDLE_ROUNDS
            or history.n_rounds_below_record >= _MOST_ROUNDS_BELOW_RECORD
            or state.n_steps > _MOST_STEPS + _MOST_STEPS_PER_POINT * len(self.gram)
        )

    def _run_interior_point(
        self, interior_point: InteriorPoint, history: "_History", tol: float
    ) -> None:
        """Run the interior point method, with the cache's memory. The more time SMO has used, the
        more it may use too.
        """
        spent = interior_point.spent
        for method in filter(None, (self._float64, self._float32)):
            spent += method.spent
            method.release_cache()
        allowance = costs.interior_point_allowance(spent, self.state.violation())
        attempt = interior_point.improve(self.state, tol, allowance)
        self.state = attempt.state
        if attempt.is_final:
            history.n_final_attempts += 1

    def _polish(self, tol: float) -> None:
        """Go on to the level of rounding."""
        if self.precision.drift(self.state) >= NEGLIGIBLE:
            return
        unpolished = self.state.copy()
        allowance = costs.Allowance(POLISH_STEPS_PER_POINT * len(self.gram), math.inf)
        self._float64.descend(self.state, POLISH_TOL, allowance)
        self.precision.verify(self.state, tol)
        if self._verdict(tol) is not Status.CONVERGED:
            self.state = unpolished

    def _qualify(self, status: Status, asked: DualProblem, tol: float) -> Status:
        """The status for the problem that was ``asked``, given that for the one that was solved."""
        if status in (Status.OUT_OF_STEPS, Status.UNBOUNDED):
            return status
        a, solved = self.state.coefficients, self.state.problem
        held_down = (a >= solved.upper) & (a < asked.upper)
        held_up = (a <= solved.lower) & (a > asked.lower)
        if (held_down | held_up).any():
            return Status.LOWERED_C
        if self.precision.error_floor(self.state) > _FLOOR_PER_TOL * max(tol, NEGLIGIBLE):
            return Status.STALLED  # The gradient may meet tol, but cannot be trusted that far.
        return status


class _History:
    """What the rounds of ``_converge`` have achieved, from which it knows when to give up."""

    def __init__(self) -> None:
        #: Runs of the interior point method that a larger allowance would not have improved.
        self.n_final_attempts = 0
        self.n_idle_rounds = 0
        #: Rounding can make rounds go in a circle, in which each seems to gain.
        self.n_rounds_below_record = 0
        self._record = -math.inf
        self._best: DualState | None = None
        self._least_objective = math.inf

    def keep_if_best(self, state: DualState) -> None:
        """Rank by the primal objective, since that is the quality of the fitted function."""
        objective = state.primal_objective()
        if self._best is None or objective < self._least_objective:
            self._best, self._least_objective = state.copy(), objective

    def best_state(self, n_steps: int) -> DualState:
        """The best state that was kept, charged with all the steps that were taken."""
        assert self._best is not None
        self._best.n_steps = n_steps
        return self._best

    def record_round(self, objective_before: float, objective_after: float) -> None:
        gained = objective_after > objective_before + _LEAST_GAIN * abs(objective_before)
        if not gained:
            self.n_idle_rounds += 1
        self.n_rounds_below_record += objective_after <= self._record
        self._record = max(self._record, objective_after)
