"""Run the solver on the dual of a regression or a one-class SVM."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from .._kernels import Gram, Kernel, Layout, precise_gram
from .._kernels.direct import NO_FORMULA, DirectFormula, as_columns, direct_diagonal
from .._kernels.lazy_rows import NO_BLOCKS, Blocks, LazyRows
from .._runtime.arrays import Data, Floats, count_rows
from .._runtime.progress import Progress
from .._solvers.svm import DualSolution, DualSolver, costs
from .._solvers.svm.few_points import solve_few_points
from .._solvers.svm.formulations import Formulation, typical_size
from .options import SvmOptions
from .svm_training import Grams, direct_features, reporter, solver_settings

# Plain SMO's steps are cheap, so it goes on to this share of tol.
_PLAIN_TOL_SHARE = 0.1
_NO_COLUMNS = np.zeros((0, 0))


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

    def solve(self, formulation: Formulation, progress: Progress) -> DualSolution:
        """Plain SMO takes a small problem first. The general solver takes any that is left."""
        tol = float(self.options.tol) * formulation.tol_factor
        if solution := self._by_plain_smo(formulation, _PLAIN_TOL_SHARE * tol):
            return solution
        solver = self._general_solver(formulation, tol, progress)
        return solver.solve(formulation.problem, formulation.start)

    def gram_for_proof(self) -> Gram:
        """A linear kernel gets its ``layout`` by this, if it had none."""
        if self.kernel.is_linear or not self.kernel.has_formula:
            return self._build_grams().float64
        return precise_gram(self.kernel, self.X, self.options.cache_bytes)

    def _by_plain_smo(self, formulation: Formulation, tol: float) -> DualSolution | None:
        if (rows := self._lazy_rows(formulation)) is None:
            return None
        limit = costs.few_points_steps(len(formulation.start), self.kernel.is_linear)
        if self.options.max_iter != -1:
            limit = min(limit, int(self.options.max_iter))
        diagonal = np.concatenate([self.diagonal] * formulation.n_copies)
        return solve_few_points(formulation.problem, formulation.start, rows, diagonal, tol, limit)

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
