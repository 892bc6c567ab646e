"""From training samples to a fitted regression or one-class SVM."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.utils.extmath import row_norms

from .._fitted.model import FittedModel
from .._fitted.record import with_longest
from .._fitted.region_record import BoundaryRecord, RegionRecord, TubeRecord
from .._fitted.svm_record import NOT_SOLVED
from .._kernels import Layout
from .._runtime.arrays import Floats
from .._runtime.progress import Progress
from .._solvers.svm import DualSolution, Status, formulations
from .._solvers.svm.formulations import Formulation
from ..exceptions import NotSeparableError
from .kernel_checks import looks_definite, own_copy, warn_of_kernel
from .options import SvmOptions
from .region_proof import Region, prove_region
from .region_training import RegionTrainer
from .svm_training import complaint
from .weighted_samples import WeightedSamples

# Under an indefinite kernel, this share of the size of f's terms stands for its rounding.
_ROUNDING = 1e-11
# C is out of proportion if the targets spread over less than the first of these, if it is the
# second multiple of that, and if f bends to meet the third share of the targets exactly.
_SMALL_SPREAD, _LARGE_C, _MANY_MET = 0.01, 1000, 0.1
# This share of the targets, at each end, may be outliers.
_OUTLYING = 0.02
_FLAT = (
    "No function of this kernel parts the samples from the origin, so f is constant and nothing is "
    "an outlier. That is usual for a linear or polynomial kernel on centred features. Use "
    "kernel='rbf'."
)


class RegionFit(NamedTuple):
    """The record, and what only attributes and warnings report."""

    record: RegionRecord
    shape: tuple[int, ...]
    n_steps: int
    #: The text of the ``ConvergenceWarning`` that the fit calls for, if any.
    warning: str | None
    #: The same for a warning that the optimum itself is of no use.
    advice: str | None


class RegionFitter:
    """Each public method is a whole fit. ``title`` is for the progress bar."""

    def __init__(self, options: SvmOptions, data: WeightedSamples, title: str) -> None:
        self.options, self.data, self.title = options, data, title
        self.kernel = data.resolve(options.unresolved_kernel, options.gamma)

    def epsilon_regression(self, y: Floats, C: float, epsilon: float) -> RegionFit:
        trainer, bounds = self._trainer(may_centre=True), self._upper_bounds(C)
        formulation = formulations.epsilon_regression(y, bounds, epsilon, trainer.typical_value)
        solution, region = self._solve(trainer, formulation)
        fields = self._fields(trainer, formulation, region)
        half_width = float(epsilon + region.widening * formulation.unit)
        record = TubeRecord(**fields, is_nu_form=False, epsilon=half_width)
        advice = _advice_on_epsilon(y, epsilon) or _advice_on_C(y, C, trainer, formulation, region)
        return self._finish(record, solution, advice)

    def nu_regression(self, y: Floats, C: float, nu: float) -> RegionFit:
        trainer, bounds = self._trainer(may_centre=True), self._upper_bounds(C)
        formulation = formulations.nu_regression(y, bounds, nu, trainer.typical_value)
        solution, region = self._solve(trainer, formulation)
        fields = self._fields(trainer, formulation, region)
        half_width = float(max(region.shift, 0.0) + region.widening) * formulation.unit
        record = TubeRecord(**fields, is_nu_form=True, epsilon=half_width)
        advice = _advice_on_C(y, C, trainer, formulation, region)
        return self._finish(record, solution, advice)

    def one_class(self, nu: float) -> RegionFit:
        trainer = self._trainer(may_centre=False)  # Here the origin is what f separates from.
        formulation = formulations.one_class(self.data.weights, nu, trainer.typical_value)
        solution, region = self._solve(trainer, formulation)
        raised = region._replace(intercept=region.intercept + region.widening)
        record = BoundaryRecord(**self._fields(trainer, formulation, raised), is_nu_form=True)
        return self._finish(record, solution, _FLAT if region.may_be_flat else None)

    def _upper_bounds(self, C: float) -> Floats:
        with np.errstate(over="ignore"):
            return C * self.data.weights

    def _trainer(self, may_centre: bool) -> RegionTrainer:
        return RegionTrainer(self.options, self.kernel, self.data.X, may_centre)

    def _solve(
        self, trainer: RegionTrainer, formulation: Formulation
    ) -> tuple[DualSolution, Region]:
        with Progress(self.title, 1, self.options.verbose) as progress:
            solution = trainer.solve(formulation, progress)
            if solution.status is Status.UNBOUNDED:
                raise NotSeparableError(
                    "No function of this kernel keeps every target within epsilon, or only one "
                    "that is lost in rounding. Use a finite C, which lets targets lie outside the "
                    "tube."
                )
            rounding = _ROUNDING * np.abs(solution.coefficients).sum() * trainer.typical_value
            region = Region.unproved(solution, formulation.n_copies, rounding)
            if self._is_convex(trainer, region):
                region = prove_region(formulation, solution, trainer)
            progress.report(0)
        return solution, region

    def _is_convex(self, trainer: RegionTrainer, region: Region) -> bool:
        if self.kernel.positive_definite is None and trainer.gram:
            return looks_definite(trainer.gram, np.flatnonzero(region.coefficients))
        return bool(self.kernel.positive_definite)

    def _fields(
        self, trainer: RegionTrainer, formulation: Formulation, region: Region
    ) -> dict[str, Any]:
        """Those that all three kinds of record have."""
        data, asymmetry = self.data, trainer.gram.asymmetry if trainer.gram else 0.0
        warn_of_kernel(self.kernel, asymmetry)
        is_kept = region.coefficients != 0 if region.is_kept is None else region.is_kept
        if not self.kernel.is_bounded:
            diagonal = row_norms(data.X) if self.kernel.has_formula else trainer.diagonal
            is_kept = with_longest(is_kept, diagonal)
        is_counted = ~data.is_setup
        n_kept = int(np.count_nonzero(is_kept & is_counted))
        return {
            "model": self._model(trainer, formulation, region),
            "n_rows": data.n_given,
            "n_counted": int(np.count_nonzero(is_counted)),
            # With an indefinite kernel the problem is not convex, and no subset determines f.
            "n_kept": n_kept if self._is_convex(trainer, region) else None,
            "compression_caveats": (NOT_SOLVED,) if region.is_kept is None else (),
            "provenance": data.provenance(self.kernel, self.options.gamma, asymmetry),
        }

    def _model(
        self, trainer: RegionTrainer, formulation: Formulation, region: Region
    ) -> FittedModel:
        """The solver's function, back in the user's units and from the user's origin."""
        kernel, X, unit = self.kernel, self.data.X, formulation.unit
        support = np.flatnonzero(region.coefficients)
        samples, columns = self.data.to_keep(kernel, support, self.options.cache_bytes)
        dual_coef, coef = unit * region.coefficients[None, support], None
        intercept = formulation.centre + unit * region.intercept
        if (layout := trainer.layout) is not None:
            assert region.w is not None
            w = unit * region.w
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

    def _finish(
        self, record: RegionRecord, solution: DualSolution, advice: str | None
    ) -> RegionFit:
        warning, shape = complaint([solution], self.options), self.data.shape_given(self.kernel)
        return RegionFit(record, shape, solution.n_steps, warning, advice)


def _advice_on_epsilon(y: Floats, epsilon: float) -> str | None:
    """C and epsilon are in the units of y, and their defaults suit targets of about 1."""
    # A few codes for a missing value would hide how small the other targets are.
    span = np.ptp(np.quantile(y, [_OUTLYING, 1 - _OUTLYING]))
    if not (0 < np.ptp(y) <= 2 * epsilon or 0 < span <= epsilon):
        return None
    return (
        f"Nearly all the targets lie within a span of {span:.3g}, so a tube with "
        f"epsilon={epsilon:g} holds them without learning from them. Lower epsilon, or scale the "
        "targets up."
    )


def _advice_on_C(
    y: Floats, C: float, trainer: RegionTrainer, formulation: Formulation, region: Region
) -> str | None:
    sizes, spread = np.abs(region.coefficients), formulation.unit
    is_met = (sizes > 0) & (sizes < formulation.problem.upper[: len(y)])
    is_large = spread < _SMALL_SPREAD and _LARGE_C * spread < C * trainer.typical_value < np.inf
    if is_large and is_met.mean() > _MANY_MET:
        return (
            f"The targets spread over about {spread:.1g}, and C={C:g} is in their units. So large "
            f"a C makes the fit slow, and follows any noise. Use C={spread:.1g}, or scale the "
            "targets up."
        )
    return None


def _as_coef(w: Floats, X: Any, layout: Layout) -> Any:
    return type(X)(layout.columns.widen(sp.csr_matrix(w[None]))) if sp.issparse(X) else w[None]
