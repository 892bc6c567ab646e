"""From a training set to a fitted support vector classifier."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.extmath import row_norms

from ..._core.assembly import Assembly, Functions
from ..._core.data import TrainingSet
from ..._core.evidence import Caveat, Fit, Part
from ..._core.kernel_checks import has_large_terms
from ..._core.model import FittedClassifier, Sigmoids
from ..._core.multiclass import per_problem
from ..._runtime.arrays import Floats
from ..._runtime.notices import warn
from ...exceptions import NotSeparableError
from ..options import SvcOptions, convergence_message
from ..solver import KernelMatrix
from .compression import SvmCompression
from .linear import from_users_origin
from .nu import check_feasible
from .sigmoid import sharpening_factor
from .solutions import Solutions, solve_all

STARTED_ELSEWHERE = "it started from an earlier fit, whose samples it does not know"
_WARM_STARTED = Caveat("The fit started from an earlier one.", "Fit with warm_start=False.")
# A squared norm that is further below zero than this shows that the kernel is indefinite.
_NEGATIVE_BY_ROUNDING = -1e-9
# A linear fit is repeated if ‖w‖·‖x‖ is above the first of these, and tol times it the second.
_USUAL_SIZE, _MOST_ERROR = 100, 0.1
_AIMED_ERROR, _FINEST_TOL = 1e-3, 1e-9


def train(data: TrainingSet, options: SvcOptions, earlier: FittedClassifier | None = None) -> Fit:
    """It starts from the model of an ``earlier`` fit on as many samples, if that is given."""
    if options.nu is not None:
        check_feasible(options.nu, data)
    kernel = data.resolve(options.unresolved_kernel, options.gamma)
    matrix = KernelMatrix(kernel, data.X, options.cache_bytes, bool(options.fit_intercept))
    training = Training(Assembly.split(options, data, options.multi_class), options, matrix)
    if earlier is None or earlier.scheme != training.assembly.scheme:
        return training.finish(training.solve([float(options.C)])[0])

    guess = np.zeros((data.n_given, earlier.scheme.n_slots))
    guess[earlier.support] = earlier.dense_dual_coef.T
    fit = training.finish(training.solve([float(options.C)], guess=guess[data.rows])[0])
    evidence = fit.evidence.with_caveats(_WARM_STARTED)
    return fit._replace(evidence=evidence.with_provenance(signature_gap=STARTED_ELSEWHERE))


@dataclass(frozen=True)
class Training:
    """The two halves of ``train``. A search looks at a path of solutions between them."""

    assembly: Assembly
    options: SvcOptions
    matrix: KernelMatrix

    def solve(self, Cs: Sequence[float], **settings: Any) -> list[Solutions]:
        """See ``solve_all``."""
        return solve_all(self.assembly, self.options, self.matrix, Cs, **settings)

    def finish(self, solutions: Solutions, for_bounds: bool = True) -> Fit:
        """The model and its evidence. That has a compression only if it is ``for_bounds``."""
        options, figures = self.options, solutions.figures
        if not solutions.have_converged:
            statuses, worst = set(figures["status"].tolist()), figures["violation"].max()
            warn(convergence_message(statuses, worst, options), ConvergenceWarning)
        elif for_bounds and (tol := self._finer_tol(solutions)):
            finer = replace(self, options=replace(options, tol=tol))
            with suppress(NotSeparableError):
                (better,) = finer.solve([1.0 if options.nu else figures["C"][0]])
                if better.have_converged:
                    return finer.assemble(better, for_bounds)
        return self.assemble(solutions, for_bounds)

    def _finer_tol(self, solutions: Solutions) -> float | None:
        """The tol that a linear fit needs for its proof, if its features are far from unit scale.

        An error of tol·‖w‖ in w shows in proportion to a sample's length, which a year makes 2,000.
        """
        options = self.options
        if not self.matrix.kernel.is_linear or options.max_iter != -1 or options.slack_budget:
            return None
        squared_norm = max(solutions.figures["squared_norm"].max(), 0.0)
        if squared_norm * self._diagonal.max() <= _USUAL_SIZE**2:  # This spares the median.
            return None
        size = math.sqrt(squared_norm * np.median(self._diagonal))
        if not (size > _USUAL_SIZE and options.tol * size > _MOST_ERROR):
            return None
        tol = max(_AIMED_ERROR / size, _FINEST_TOL)
        return tol if tol < options.tol else None

    @cached_property
    def _diagonal(self) -> Floats:
        """k(x, x) of the samples as they were given, even if the solver saw them centred."""
        if self.matrix.is_centred:
            return row_norms(self.assembly.data.X, squared=True)
        return self.matrix.diagonal()

    def assemble(self, solutions: Solutions, for_bounds: bool) -> Fit:
        """The fit of these very solutions."""
        assembly, kernel, figures = self.assembly, self.matrix.kernel, solutions.figures
        weight_norms = np.sqrt(np.maximum(figures["squared_norm"], 0.0))
        if not kernel.positive_definite:
            weight_norms[~(figures["squared_norm"] > _NEGATIVE_BY_ROUNDING)] = np.nan
        intercepts, gaps = figures["intercept"].copy(), figures["duality_gap"].copy()
        functions = Functions(solutions.coefficients, solutions.scores, intercepts, weight_norms)

        model = assembly.model(
            kernel,
            functions,
            by_class=True,
            sums_in_sample_order=not kernel.is_linear
            and has_large_terms(solutions.coefficients, self._diagonal),
            zero_is_positive=True,
            sigmoids=_sigmoids(assembly, solutions) if self.options.wants_probabilities else None,
        )
        if layout := self.matrix.layout:
            model, added = from_users_origin(
                model, assembly.data, layout, solutions, self._diagonal
            )
            gaps += added
        if sp.issparse(model.support_vectors):
            model = replace(model, dual_coef=type(model.samples)(model.dual_coef))
        gram = self.matrix.known_grams and self.matrix.known_grams.float64
        margins = assembly.margins(
            model, gram, functions, self._diagonal, hinge_tol=float(self.options.tol)
        )
        parts: list[Part] = [margins]
        # With an indefinite kernel the problem is not convex, and no subset determines the result.
        if for_bounds and margins.has_weights:
            parts.append(SvmCompression.of(assembly, self.options, margins, figures, gram))
        class_sizes = np.bincount(model.support_labels, minlength=model.scheme.n_classes)
        return assembly.fit(
            model,
            gram,
            parts,
            n_support_=class_sizes.astype(np.int32),
            shape_fit_=assembly.data.shape_given(kernel),
            n_iter_=np.minimum(figures["n_steps"], np.iinfo(np.int32).max).astype(np.int32),
            fit_status_=0 if solutions.have_converged else 1,
            weight_norm_=per_problem(margins.weight_norms),
            objective_=per_problem(figures["objective"]),
            duality_gap_=per_problem(gaps),
            C_=per_problem(figures["C"]),
        )


def _sigmoids(assembly: Assembly, solutions: Solutions) -> Sigmoids:
    """The fitted slopes and offsets, with libsvm's signs."""
    scheme, figures = assembly.scheme, solutions.figures
    factor = _sharpening(assembly, solutions) if scheme.pairwise else 1.0
    slopes, offsets = factor * figures["slope"], factor * figures["offset"]
    return Sigmoids(A=-slopes, B=offsets if scheme.n_classes == 2 else -offsets)


def _sharpening(assembly: Assembly, solutions: Solutions) -> float:
    """The one factor on all the pairs' sigmoids, from the samples that the folds held out."""
    scheme, data, figures = assembly.scheme, assembly.data, solutions.figures
    numbers = scheme.problem_numbers(data.labels)
    log_odds = figures["slope"][numbers] * solutions.held_out + figures["offset"][numbers]
    log_odds[np.arange(scheme.n_slots) < data.labels[:, None]] *= -1  # the pair's second class
    # No fold is without the only sample of a class, and few are without every copy of a sample.
    _, places, n_copies = np.unique(data.signatures, return_inverse=True, return_counts=True)
    was_unseen = (np.bincount(data.labels)[data.labels] > 1) & (n_copies[places] == 1)
    weights = np.ones(len(data.rows)) if data.sample_weight is None else data.sample_weight
    return sharpening_factor(log_odds, was_unseen * weights / weights.mean())
