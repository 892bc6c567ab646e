"""Run the solver on the dual of a regression or a one-class SVM."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._fitted.svm_record import length_factors, may_be_nearest
from .._kernels import Gram, Kernel, Layout
from .._kernels.direct import NO_FORMULA, DirectFormula, as_columns, direct_diagonal
from .._kernels.lazy_rows import NO_BLOCKS, Blocks, LazyRows
from .._runtime.arrays import Data, Floats, Mask, count_rows
from .._runtime.progress import Progress
from .._solvers.svm import DualSolution, DualSolver, Status, costs
from .._solvers.svm.few_points import solve_few_points
from .._solvers.svm.formulations import Formulation, typical_size
from .._solvers.svm.precision import ERROR_PER_VIOLATION
from .options import SvmOptions
from .svm_training import Grams, direct_features, reporter, solver_settings

# The bounds also count samples that are merely near the edge. While those are more than this share
# of all that count, the solve goes on to a finer tol, which makes them fewer.
_MOST_NEAR = 0.05
_FINER_TOLS = (1e-1, 1e-2, 1e-3, 1e-4)
# It stops doing so once the steps pass this multiple of the first solve's, and the second number.
_STEPS_MULTIPLE, _FEW_STEPS = 5, 100_000
_NO_COLUMNS = np.zeros((0, 0))


class RegionOutcome(NamedTuple):
    solution: DualSolution
    #: For each sample, whether the exact optimum may depend on it.
    matters: Mask
    #: How many of those a finer solve would probably clear.
    n_near: int


class RegionTrainer:
    """The kernel of one training set, in whichever form its size calls for."""

    def __init__(self, options: SvmOptions, kernel: Kernel, X: Data, may_centre: bool) -> None:
        self.options, self.kernel, self.X, self.may_centre = options, kernel, X, may_centre
        self._grams: Grams | None = None
        is_few = count_rows(X) <= costs.LARGEST_BATCHED
        self._features = direct_features(kernel, X) if is_few else None

    @property
    def gram(self) -> Gram | None:
        """None if all kernel values so far have come straight from the features."""
        return self._grams.float64 if self._grams else None

    @property
    def layout(self) -> Layout | None:
        """For a linear kernel, the features that the solver saw."""
        return self._grams.layout if self._grams else None

    @cached_property
    def diagonal(self) -> Floats:
        """k(x, x) as plain SMO sees it."""
        if self._features is not None:
            return direct_diagonal(self.kernel, self._features)
        return self._build_grams().float64.diagonal()

    @cached_property
    def typical_value(self) -> float:
        return typical_size(self.diagonal)

    def solve(self, formulation: Formulation, progress: Progress) -> RegionOutcome:
        """Plain SMO takes a small problem first. The general solver takes any that is left."""
        tol = float(self.options.tol) * formulation.tol_factor
        outcome = _first_sharp(self._by_plain_smo(formulation, tol))
        outcome = outcome or _first_sharp(self._by_general_solver(formulation, tol, progress))
        assert outcome is not None
        return outcome

    def _by_plain_smo(self, formulation: Formulation, tol: float) -> Iterator[RegionOutcome]:
        """Ever finer solutions, for as long as it succeeds."""
        problem, start = formulation.problem, formulation.start
        limit, n_steps = costs.few_points_steps(len(start), self.kernel.is_linear), 0
        if self.options.max_iter != -1:
            limit = min(limit, int(self.options.max_iter))
        diagonal = np.concatenate([self.diagonal] * formulation.n_copies)
        for share in _FINER_TOLS:
            if (rows := self._lazy_rows(formulation)) is None:
                return
            found = solve_few_points(problem, start, rows, diagonal, share * tol, limit - n_steps)
            if found is None:
                return
            start, n_steps = found.coefficients, n_steps + found.n_steps
            yield self._outcome(formulation, replace(found, n_steps=n_steps), share * tol)

    def _by_general_solver(
        self, formulation: Formulation, tol: float, progress: Progress
    ) -> Iterator[RegionOutcome]:
        """The solution to ``tol``, whatever its status, and then ever finer ones that converge."""
        solver = self._general_solver(formulation, tol, progress)
        solution = solver.solve(formulation.problem, formulation.start)
        yield self._outcome(formulation, solution, tol)
        most_steps = max(_STEPS_MULTIPLE * solution.n_steps, _FEW_STEPS)
        for share in _FINER_TOLS:
            if solution.status is not Status.CONVERGED or solution.n_steps > most_steps:
                return
            solution = solver.solve(solver.state.problem, tol=share * tol)
            if solution.status is Status.CONVERGED:
                yield self._outcome(formulation, solution, share * tol)

    def _build_grams(self) -> Grams:
        if self._grams is None:
            cache_bytes = self.options.cache_bytes
            self._grams = Grams.build(self.kernel, self.X, self.may_centre, cache_bytes)
        return self._grams

    def _lazy_rows(self, formulation: Formulation) -> LazyRows | None:
        """None unless the problem is small."""
        n_samples, n_points = count_rows(self.X), len(formulation.start)
        # Beyond the usual size, it pays only if no kernel value is computed twice or in vain.
        is_lean = self._features is not None and formulation.n_copies == 1
        is_few = n_points <= costs.largest_plain_problem(self.options.cache_bytes)
        if not (is_few and (is_lean or n_samples <= costs.SMALL_PROBLEM)):
            return None
        lines = np.full(n_points + 1, -1)
        lines[-1] = 0
        if self._features is not None:
            columns = np.hstack([as_columns(self._features)] * formulation.n_copies)
            return LazyRows(
                lines, columns, DirectFormula.of(self.kernel), NO_BLOCKS, 0, 0, n_points
            )
        K = self._build_grams().float64.block()
        return LazyRows(lines, _NO_COLUMNS, NO_FORMULA, Blocks(K, K, K), 0, 0, n_samples)

    def _general_solver(
        self, formulation: Formulation, tol: float, progress: Progress
    ) -> DualSolver:
        grams = self._build_grams()
        settings = solver_settings(self.options, self.options.cache_bytes - grams.float64.n_bytes)
        report = reporter(progress, 0, tol) if self.options.verbose else None
        if formulation.n_copies > 1:
            grams = grams.repeated(formulation.n_copies)
        return DualSolver(grams.float64, grams.float32, replace(settings, tol=tol, report=report))

    def _outcome(
        self, formulation: Formulation, solution: DualSolution, tol: float
    ) -> RegionOutcome:
        """The samples outside the edge, on it, or so near that the exact optimum's might be."""
        n_copies, sides = formulation.n_copies, solution.problem.sides
        is_support = solution.coefficients != 0
        depths = sides * (solution.intercept - solution.gradient) + solution.shift
        # The solver's f is centred, and the user's is rounded to the size of the targets.
        rounding = np.spacing(abs(formulation.centre)) / formulation.unit
        diagonal = self.gram.diagonal() if self.gram else self.diagonal
        allowances = max(ERROR_PER_VIOLATION * solution.violation, tol) * length_factors(
            np.concatenate([diagonal] * n_copies), is_support.nonzero()[0]
        )
        matters = is_support | (depths <= allowances + 2 * rounding)
        if not solution.has_free:  # Each edge then lies midway to the nearest sample inside.
            for side in 1, -1:
                matters |= may_be_nearest(depths, allowances, ~is_support & (sides == side))
        # Copies of a support vector are on the edge, however fine the solve.
        is_near = ~is_support & (depths > solution.violation) & (depths <= allowances)
        matters = matters.reshape(n_copies, -1).any(axis=0)
        return RegionOutcome(solution, matters, int(np.count_nonzero(is_near)))


def _first_sharp(outcomes: Iterator[RegionOutcome]) -> RegionOutcome | None:
    """The first with few samples near its edge, or else the last."""
    outcome = None
    for outcome in outcomes:
        if outcome.n_near <= _MOST_NEAR * np.count_nonzero(outcome.matters):
            break
    return outcome
