"""Run the support vector solver on each binary problem of a training set."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._kernels import Layout
from .._multiclass import BinaryProblem
from .._runtime.arrays import Data, Floats, Indices
from .._runtime.progress import Progress
from .._solvers.svm import DualSolver, SolverSettings
from .._solvers.svm.classification import (
    MarginSolution,
    MarginSolver,
    cross_validate,
    fit_sigmoid,
    solve_for_budget,
    solve_for_nu,
)
from .._solvers.svm.costs import SMALL_PROBLEM
from .svm_training import Grams, reporter

# At these log odds, a probability rounds to 1 in float64.
_CERTAIN_LOG_ODDS = 40.0
# A few roundings, as a share of the terms of w·origin.
_SHIFT_ROUNDING = 1e-15
# A cache is ample if it holds half of a problem's kernel matrix in float32. However small it is,
# it is split in two, so that two threads have work.
_AMPLE_BYTES_PER_ENTRY, _LEAST_SHARES = 2, 2


class SvcOutcome(NamedTuple):
    """What the training of one binary problem returns."""

    solution: MarginSolution
    C: float
    #: The slope and the offset, if probabilities are wanted.
    sigmoid: tuple[float, float] | None
    #: The entries of a linear model's w that are not zero.
    columns: Indices
    w: Floats
    #: With a fitted sigmoid, f at each sample from the fold that left it out.
    held_out: Floats | None = None

    @classmethod
    def of(
        cls, solution: MarginSolution, C: float, sigmoid: tuple[float, float] | None = None
    ) -> "SvcOutcome":
        """A dense w for each pair of classes could be far larger than wide sparse data are."""
        w = np.zeros(0) if solution.w is None else solution.w
        columns = np.flatnonzero(w)
        return cls(replace(solution, w=None), C, sigmoid, columns, w[columns])


class SvcTask(NamedTuple):
    """One binary problem of a fit, as it is sent to a thread or a worker."""

    number: int
    problem: BinaryProblem
    #: The coefficients of an earlier fit, for a warm start.
    start: Floats | None
    #: The seed of the folds behind probabilities, or None if those are not wanted.
    seed: int | None
    #: What an error calls the problem. It is empty if there is no other.
    name: str


@dataclass(frozen=True)
class SvcJob:
    """What all the binary problems of a fit share."""

    grams: Grams
    #: The sample weights times the class weights.
    weights: Floats
    sample_weight: Floats | None
    C: float
    slack_budget: float | None
    nu: float | None
    fit_intercept: bool
    settings: SolverSettings
    progress: Progress = field(default_factory=Progress)
    verbose: bool = False

    def solver(self, number: int, problem: BinaryProblem) -> MarginSolver:
        report = reporter(self.progress, number, self.settings.tol)
        grams = self.grams.restrict(problem.rows)
        settings = replace(self.settings, report=report) if self.verbose else self.settings
        dual = DualSolver(grams.float64, grams.float32, settings)
        return MarginSolver(dual, problem.signs, self.fit_intercept)

    def upper_bounds(self, problem: BinaryProblem, C: float) -> Floats:
        with np.errstate(over="ignore"):
            return C * self.weights[problem.rows]


def train(job: SvcJob, task: SvcTask) -> SvcOutcome:
    problem, C = task.problem, job.C
    if problem.only_sign is not None:
        return constant_outcome(problem, C, with_sigmoid=task.seed is not None)
    solver = job.solver(task.number, problem)
    try:
        if job.nu is not None:
            solution, C = solve_for_nu(solver, job.weights[problem.rows], job.nu)
        elif job.slack_budget is None:
            solution = solver.solve(job.upper_bounds(problem, C), task.start)
        else:
            solution, C = solve_for_budget(solver, job.weights[problem.rows], job.slack_budget)
    except ValueError as error:
        if task.name:
            error.add_note(f"This is about {task.name}; other binary problems may differ.")
        raise
    if task.seed is None:
        return SvcOutcome.of(solution, C)
    solution, held_out = cross_validate(solver, solution, job.upper_bounds(problem, C), task.seed)
    counts = np.ones(len(job.weights)) if job.sample_weight is None else job.sample_weight
    fitted = problem.signs * solution.scores
    sigmoid = fit_sigmoid(held_out, fitted, problem.signs, counts[problem.rows])
    return SvcOutcome.of(solution, C, sigmoid)._replace(held_out=held_out)


def train_along(
    job: SvcJob, problem: BinaryProblem, Cs: Sequence[float], checked: bool
) -> list[SvcOutcome]:
    """One outcome for each of the rising ``Cs``, each solve starting from the last one.

    Unless they are to be ``checked`` in float64, solutions may rest on float32 kernel values.
    """
    if problem.only_sign is not None:
        return [constant_outcome(problem, C) for C in Cs]
    solver, outcomes, start = job.solver(0, problem), [], None
    for C, next_C in zip(Cs, [*Cs[1:], Cs[-1]], strict=True):
        upper_bounds = job.upper_bounds(problem, C)
        if checked or len(upper_bounds) <= SMALL_PROBLEM:
            solution = solver.solve(upper_bounds, start)
        else:
            solution = solver.estimate(upper_bounds, start, job.settings.tol)
        outcomes.append(SvcOutcome.of(solution, C))
        # Multipliers at their bounds tend to follow them up, and free ones tend to stay.
        a = solution.coefficients
        most_are_bounded = np.count_nonzero(np.abs(a) >= upper_bounds) > np.count_nonzero(a) / 2
        start = a * (next_C / C) if most_are_bounded and next_C < math.inf else None
    return outcomes


def constant_outcome(problem: BinaryProblem, C: float, with_sigmoid: bool = False) -> SvcOutcome:
    """For a problem in which only one label has any weight."""
    sign = problem.only_sign or 0.0
    sigmoid = (0.0, _CERTAIN_LOG_ODDS * sign) if with_sigmoid else None
    return SvcOutcome.of(MarginSolution.constant(len(problem.rows), sign), C, sigmoid)


def linear_weights(outcomes: Sequence[SvcOutcome], X: Data, layout: Layout) -> Any:
    """A row of w for each outcome; sparse if X is."""
    shape = len(outcomes), len(layout.origin)
    if sp.issparse(X):
        starts = np.cumsum([0, *(len(outcome.w) for outcome in outcomes)])
        values = np.concatenate([outcome.w for outcome in outcomes])
        columns = np.concatenate([outcome.columns for outcome in outcomes])
        # Only SciPy's matrix class narrows the indices to the 32 bits that most code expects.
        return type(X)(layout.columns.widen(sp.csr_matrix((values, columns, starts), shape=shape)))
    coef = np.zeros(shape)
    for row, outcome in zip(coef, outcomes, strict=True):
        row[outcome.columns] = outcome.w
    return coef


def cost_of_shifting(outcome: SvcOutcome, weights: Floats, origin: Floats) -> float:
    """The slack that rounding may add when a centred linear model is moved back."""
    if math.isinf(outcome.C):
        return 0.0
    error = _SHIFT_ROUNDING * float(np.abs(outcome.w) @ np.abs(origin[outcome.columns]))
    return outcome.C * error * float(weights[outcome.solution.scores < 1 + error].sum())


def share_cache(cache_bytes: float, problems: list[BinaryProblem]) -> tuple[float, int]:
    """Bytes for each problem, and how many may run at once.

    The solver's path depends on its cache, so the shares must not depend on the thread count.
    """
    ample = _AMPLE_BYTES_PER_ENTRY * max(len(problem.rows) for problem in problems) ** 2
    n_shares = int(min(max(cache_bytes // ample, _LEAST_SHARES), len(problems)))
    return cache_bytes / n_shares, n_shares
