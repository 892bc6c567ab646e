"""The way into the solver, and the one place that chooses a method for a problem."""

import math
from functools import partial
from typing import Any

import numpy as np

from ..._runtime.arrays import Floats, Indices, Mask
from ..._runtime.compile import allocation_free
from ..._runtime.progress import Progress
from ..._runtime.threads import parallel_map
from .general import GeneralSolver
from .matrix import KernelMatrix
from .plain import PlainSmo
from .plan import Batch, Plan, SampleSets
from .problem import DualProblem, DualProblems
from .settings import TOL_SHARE, Accuracy, SolverSettings
from .solution import DualSolution, DualSolutions, LinearWeights, Status
from .state import DualState

# The violation at the start, between targets of +1 and −1.
_FIRST_VIOLATION = 2.0
# A problem shows at most this much progress until its batch has returned.
_NEARLY_DONE = 0.99


class Solver:
    """Solves dual problems on the samples of one batch, each call reusing the last one's rows.

    Problems are numbered within the batch, and an array of *entries* is laid out as theirs are.
    """

    def __init__(self, plan: Plan, batch: Batch) -> None:
        self.plan, self.numbers, self.tol = plan, batch.numbers, plan.settings.tol
        #: Each problem's number of points, and where its entries start.
        self.sizes = batch.runs[:, 0, 1] + batch.runs[:, 1, 1]
        self.starts = np.empty(len(self.sizes) + 1, np.int64)
        n_entries = self.sizes.sum()
        #: For each entry, its sample and its k(x, x).
        self.samples, self.diagonal = np.empty(n_entries, np.int64), np.empty(n_entries)
        _list_entries(
            batch.runs, plan.samples, plan.diagonal, self.starts, self.samples, self.diagonal
        )
        self._plain = batch.groups and PlainSmo(plan, batch, self.samples, self.diagonal)
        self._kept_general: tuple[Indices, GeneralSolver] | None = None

    def solve(
        self,
        problems: DualProblems,
        start: DualSolutions | None = None,
        *,
        guess: Floats | None = None,
        tol: Floats | float | None = None,
        accuracy: Accuracy = Accuracy.POLISHED,
        only: Mask | None = None,
    ) -> DualSolutions:
        """The optima, each with a violation below ``tol`` unless its status says otherwise.

        Small problems go to plain SMO. The general solver takes large ones, those that plain SMO
        gives up, and those whose ``start`` it has found itself.

        A ``start`` must be of problems with the same targets, and its steps go on counting. The
        search begins at a feasible point near the ``guess`` or, without one, near the start.
        Problems outside ``only`` stay as they are in the start.
        """
        solutions = DualSolutions.zero(problems) if start is None else start.copy()
        tols = np.full(len(self.sizes), self.tol if tol is None else tol, float)
        only = np.ones(len(tols), bool) if only is None else only
        if start and guess is None and accuracy is not Accuracy.ESTIMATED:
            only = only & ~(
                start.figures["is_checked"] & (start.figures["violation"] < TOL_SHARE * tols)
            )
            if not only.any():
                return solutions
        if self._plain:
            feasible = solutions.coefficients if guess is None else guess
            if start or guess is not None or problems.excludes_zero:
                feasible = problems.feasible_near(feasible, solutions.gradient)
            self._plain.run(problems, feasible, tols, accuracy, only, solutions)
            only = only & solutions.figures["is_general"]

        def solve_generally(number: int) -> None:
            entries, solver = self.general(number)
            problem, figures = problems.one(number, entries), solutions.figures[number]
            own_guess = None if guess is None else guess[entries]
            if start and start.figures["is_general"][number]:
                state = _read_state(solutions, number, entries, problem)
            else:
                state = DualState(problem)
                if self._plain:
                    state.n_steps, own_guess = figures["n_steps"], solutions.coefficients[entries]
            own_tol, polish = float(tols[number]), accuracy is Accuracy.POLISHED
            if accuracy is Accuracy.ESTIMATED:
                status = solver.estimate(state, own_guess, own_tol)
            elif figures["is_checked"] and guess is None:
                status = solver.resume(state, own_tol, polish)
            else:
                status = solver.solve(state, own_guess, own_tol, polish)
            figures["status"], figures["is_checked"] = status, accuracy is not Accuracy.ESTIMATED
            _write_state(solver, solutions, number, entries)

        if np.count_nonzero(only):
            # Each batch that runs has one share of the cache. One of all the problems has all.
            at_once = max(self.plan.at_once * len(tols) // self.plan.n_problems, 1)
            parallel_map(solve_generally, np.flatnonzero(only).tolist(), at_once)
        return solutions

    def general(self, number: int) -> tuple[Indices, GeneralSolver]:
        """A problem's entries in the order of its general solver's points, and that solver.

        The order is that of the samples. Set by set, large terms of one sign could pile up.
        """
        if self._kept_general:
            return self._kept_general
        entries, grams = np.arange(*self.starts[number : number + 2]), self.plan.matrix.grams
        if self.plan.has_copies:
            grams = grams.restrict(self.samples[entries[: len(entries) // 2]]).repeated(2)
        else:
            entries = entries[np.argsort(self.samples[entries], kind="stable")]
            grams = grams.restrict(self.samples[entries])
        settings, progress = self.plan.settings, self.plan.progress
        if progress.is_shown:
            report = partial(_report, progress, int(self.numbers[number]), self.tol)
            settings = settings._replace(report=report)
        found = entries, GeneralSolver(grams.float64, grams.float32, settings)
        if len(self.sizes) == 1:  # The caches of several would exceed the batch's share.
            self._kept_general = found
        return found

    def spread(self, values: Any) -> Any:
        """From a value for each problem to one for each entry."""
        return values.repeat(self.sizes)

    def reduce(self, function: np.ufunc, values: Any) -> Any:
        """From a value for each entry to one for each problem, such as their sum by ``np.add``."""
        return function.reduceat(values, self.starts[:-1])


def solve_one(
    matrix: KernelMatrix,
    problem: DualProblem,
    settings: SolverSettings,
    guess: Floats | None = None,
    *,
    n_copies: int = 1,
    progress: Progress | None = None,
) -> DualSolution:
    """A problem on all the samples. With two copies, the second copies follow all the first."""
    sets = SampleSets.whole(len(problem.targets) // n_copies, n_copies=n_copies)
    plan, (batch,) = Plan.make(matrix, sets, settings, progress or Progress())
    found = Solver(plan, batch).solve(problem.packed(), guess=guess)
    (figures,) = found.figures
    return DualSolution(
        coefficients=found.coefficients,
        gradient=found.gradient,
        rounding_error=found.rounding_error,
        w=found.weights[0].dense() if found.weights else None,
        intercept=float(figures["intercept"]),
        shift=float(figures["shift"]),
        violation=float(figures["violation"]),
        drift=float(figures["drift"]),
        n_steps=int(figures["n_steps"]),
        status=Status(figures["status"]),
    )


@allocation_free
def _list_entries(
    runs: Indices,
    order: Indices,
    by_sample: Floats,
    starts: Indices,
    samples: Indices,
    diagonal: Floats,
) -> None:
    entry = starts[0] = 0
    for number in range(len(runs)):
        for run in range(2):
            for t in range(runs[number, run, 0], runs[number, run, 0] + runs[number, run, 1]):
                samples[entry], diagonal[entry] = order[t], by_sample[order[t]]
                entry += 1
        starts[number + 1] = entry


def _read_state(
    solutions: DualSolutions, number: int, entries: Indices, problem: DualProblem
) -> DualState:
    state = DualState(problem, solutions.coefficients[entries], solutions.gradient[entries])
    figures, weights = solutions.figures[number], solutions.weights.get(number)
    state.rounding_error, state.path_length = (
        solutions.rounding_error[entries],
        figures["path_length"],
    )
    state.n_steps, state.n_earlier_steps = figures["n_steps"], figures["n_earlier_steps"]
    state.w = weights.dense() if weights else None
    return state


def _write_state(
    solver: GeneralSolver, solutions: DualSolutions, number: int, entries: Indices
) -> None:
    state, precision, figures = solver.state, solver.precision, solutions.figures[number]
    a, w = state.coefficients, state.w
    solutions.coefficients[entries], solutions.gradient[entries] = a, state.gradient
    solutions.rounding_error[entries] = state.rounding_error
    solutions.evaluation_errors[entries] = precision.evaluation_errors(a, w)
    figures["intercept"], figures["shift"] = state.multipliers()
    figures["violation"], figures["largest_bound"] = state.violation(), state.problem.limits.max()
    figures["drift"], figures["path_length"] = precision.most_drift(state), state.path_length
    figures["n_steps"], figures["is_general"] = state.n_steps, True
    if w is not None:
        solutions.weights[number] = LinearWeights.of(w, precision.mismatch(a, w))


def _report(progress: Progress, number: int, tol: float, violation: float) -> None:
    """Show the violation's way from its first value down to tol, on a log scale."""
    tol = min(tol, _FIRST_VIOLATION / 2)
    reached = min(max(violation, tol), _FIRST_VIOLATION)
    done = math.log(_FIRST_VIOLATION / reached) / math.log(_FIRST_VIOLATION / tol)
    progress.report(number, _NEARLY_DONE * done, gap=violation)
