"""From training samples to a fitted regression or one-class SVM."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._fitted.model import FittedModel
from .._fitted.region_record import BoundaryRecord, RegionRecord, TubeRecord
from .._fitted.svm_record import exactness_caveats, exactness_notes
from .._kernels import Layout
from .._runtime.arrays import Floats, Indices
from .._runtime.progress import Progress
from .._solvers.svm import Status, formulations
from .._solvers.svm.formulations import Formulation
from ..exceptions import NotSeparableError
from .kernel_checks import looks_definite, own_copy, warn_of_kernel
from .options import SvmOptions
from .region_training import RegionOutcome, RegionTrainer
from .svm_training import complaint
from .weighted_samples import WeightedSamples

# Samples on a one-class boundary have f = 0, and rounding would decide whether they are alarms. So
# f is raised by this share of the size of its terms, or by this share of tol if that is less.
_LIFT, _LIFT_PER_TOL = 1e-11, 1e-3


class RegionFit(NamedTuple):
    """The record, and what only attributes and warnings report."""

    record: RegionRecord
    shape: tuple[int, ...]
    n_steps: int
    #: The text of the ``ConvergenceWarning`` that the fit calls for, if any.
    warning: str | None


class RegionFitter:
    """Each public method is a whole fit. ``title`` is for the progress bar."""

    def __init__(self, options: SvmOptions, data: WeightedSamples, title: str) -> None:
        self.options, self.data, self.title = options, data, title
        self.kernel = data.resolve(options.unresolved_kernel, options.gamma)

    def epsilon_regression(self, y: Floats, C: float, epsilon: float) -> RegionFit:
        trainer, bounds = self._trainer(may_centre=True), self._upper_bounds(C)
        formulation = formulations.epsilon_regression(y, bounds, epsilon, trainer.typical_value)
        fields, outcome = self._solve(trainer, formulation)
        return self._finish(TubeRecord(**fields, is_nu_form=False, epsilon=epsilon), outcome)

    def nu_regression(self, y: Floats, C: float, nu: float) -> RegionFit:
        trainer, bounds = self._trainer(may_centre=True), self._upper_bounds(C)
        formulation = formulations.nu_regression(y, bounds, nu, trainer.typical_value)
        fields, outcome = self._solve(trainer, formulation)
        epsilon = max(float(outcome.solution.shift) * formulation.unit, 0.0)
        return self._finish(TubeRecord(**fields, is_nu_form=True, epsilon=epsilon), outcome)

    def one_class(self, nu: float) -> RegionFit:
        trainer = self._trainer(may_centre=False)  # Here the origin is what f separates from.
        typical_value = trainer.typical_value
        formulation = formulations.one_class(self.data.weights, nu, typical_value)
        fields, outcome = self._solve(trainer, formulation)
        model, terms = fields.pop("model"), nu * self.data.weights.sum() * typical_value
        lift = min(_LIFT * terms, _LIFT_PER_TOL * self.options.tol * formulation.unit)
        model = replace(model, intercepts=model.intercepts + lift)
        return self._finish(BoundaryRecord(**fields, model=model, is_nu_form=True), outcome)

    def _upper_bounds(self, C: float) -> Floats:
        with np.errstate(over="ignore"):
            return C * self.data.weights

    def _trainer(self, may_centre: bool) -> RegionTrainer:
        return RegionTrainer(self.options, self.kernel, self.data.X, may_centre)

    def _solve(
        self, trainer: RegionTrainer, formulation: Formulation
    ) -> tuple[dict[str, Any], RegionOutcome]:
        """The outcome, and the fields that all three kinds of record have."""
        with Progress(self.title, 1, self.options.verbose) as progress:
            outcome = trainer.solve(formulation, progress)
            progress.report(0)
        solution, data, gram = outcome.solution, self.data, trainer.gram
        if solution.status is Status.UNBOUNDED:
            raise NotSeparableError(
                "No function of this kernel keeps every target within epsilon, or only one that is "
                "lost in rounding. Use a finite C, which lets targets lie outside the tube."
            )
        coefficients = solution.coefficients.reshape(formulation.n_copies, -1).sum(axis=0)
        support = np.flatnonzero(coefficients)
        model = self._model(trainer, formulation, outcome, coefficients, support)

        asymmetry = gram.asymmetry if gram else 0.0
        warn_of_kernel(self.kernel, asymmetry)
        is_definite = self.kernel.positive_definite
        if is_definite is None and gram:
            is_definite = looks_definite(gram, support)
        is_counted, tol = ~data.is_setup, float(self.options.tol)
        n_kept = int(np.count_nonzero(outcome.matters & is_counted))
        fields = {
            "model": model,
            "n_rows": data.n_given,
            "n_counted": int(np.count_nonzero(is_counted)),
            # With an indefinite kernel the problem is not convex, and no subset determines f.
            "n_kept": n_kept if is_definite else None,
            "compression_caveats": exactness_caveats(tol, solution.status is Status.CONVERGED),
            "compression_notes": exactness_notes(tol, n_kept, int(is_counted[support].sum())),
            "provenance": data.provenance(self.kernel, self.options.gamma, asymmetry),
        }
        return fields, outcome

    def _model(
        self,
        trainer: RegionTrainer,
        formulation: Formulation,
        outcome: RegionOutcome,
        coefficients: Floats,
        support: Indices,
    ) -> FittedModel:
        """The solver's function, back in the user's units and from the user's origin."""
        solution, kernel, X, unit = outcome.solution, self.kernel, self.data.X, formulation.unit
        samples, columns = self.data.to_keep(kernel, support, self.options.cache_bytes)
        dual_coef, coef = unit * coefficients[None, support], None
        intercept = formulation.centre + unit * solution.intercept
        if (layout := trainer.layout) is not None:
            features = trainer.gram.features() if trainer.gram else None
            assert features is not None
            w = unit * (features.weighted_sum(coefficients) if solution.w is None else solution.w)
            coef, intercept = _as_coef(w, X, layout), intercept - float(w @ layout.origin)
        is_sparse = kernel.has_formula and sp.issparse(X)
        return FittedModel(
            kernel=own_copy(kernel),
            fit_intercept=True,
            support=self.data.rows[support].astype(np.int32),
            samples=samples,
            columns=columns,
            dual_coef=type(X)(dual_coef) if is_sparse else dual_coef,
            intercepts=np.array([intercept]),
            coef=coef,
        )

    def _finish(self, record: RegionRecord, outcome: RegionOutcome) -> RegionFit:
        solution, shape = outcome.solution, self.data.shape_given(self.kernel)
        return RegionFit(record, shape, solution.n_steps, complaint([solution], self.options))


def _as_coef(w: Floats, X: Any, layout: Layout) -> Any:
    return type(X)(layout.columns.widen(sp.csr_matrix(w[None]))) if sp.issparse(X) else w[None]
