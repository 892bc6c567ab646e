"""From training samples to a fitted regression or one-class SVM."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.extmath import row_norms

from ..._core.compression import OWN_KERNEL, Compression, Counts, with_longest
from ..._core.data import WeightedSamples
from ..._core.evidence import Evidence, Fit
from ..._core.kernel_checks import looks_definite, own_copy, warn_of_kernel
from ..._core.model import FittedModel
from ..._core.storage import fields_of, stored_as
from ..._kernels import Kernel
from ..._runtime.arrays import Floats
from ..._runtime.notices import warn
from ..._runtime.progress import Progress
from ...exceptions import NotSeparableError
from ..options import RegionOptions, UnitsWarning, convergence_message
from ..solver import DualSolution, KernelMatrix, Status, solve_one
from ..solver.solution import LinearWeights, as_coef
from .formulations import Formulation, epsilon_regression, nu_regression, one_class, typical_size
from .widening import PROOF_SKIPPED, Region, is_proof_too_dear, prove_region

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
# Steps times points, which take half a millisecond. A few steps on kernel rows that are at hand are
# cheaper than the refinement that the proof would otherwise need.
_POLISHING_WORK = 600_000


@stored_as("tube")
@dataclass(frozen=True, eq=False, kw_only=True)
class FittedTube(FittedModel):
    """The region is that of the targets within ``epsilon`` of f(x)."""

    epsilon: float


def train(
    data: WeightedSamples,
    options: RegionOptions,
    matrix: KernelMatrix | None = None,
    for_bounds: bool = True,
) -> Fit:
    """A regression if the data have targets, and otherwise the one-class SVM.

    A search brings the ``matrix`` that its fits share, and has no use for their proofs.
    """
    y = data.targets
    if matrix is None:
        kernel = data.resolve(options.unresolved_kernel, options.gamma)
        # For one class, the origin is what f separates from.
        matrix = KernelMatrix(kernel, data.X, options.cache_bytes, may_centre=y is not None)
    kernel, diagonal = matrix.kernel, matrix.diagonal()
    typical_value = typical_size(diagonal)
    formulation = _formulate(data, options, typical_value)
    solution, region, is_convex = _solve(matrix, formulation, options, typical_value, for_bounds)

    if y is None:
        region = region._replace(intercept=region.intercept + region.widening)
    model = _model(data, options, matrix, formulation, region)
    if y is not None:
        width = max(region.shift, 0.0) + region.widening
        model = FittedTube(
            **fields_of(model), epsilon=float(options.epsilon + width * formulation.unit)
        )

    asymmetry = matrix.known_grams.float64.asymmetry if matrix.known_grams else 0.0
    warn_of_kernel(kernel, asymmetry)
    if solution.status is not Status.CONVERGED:
        warn(
            convergence_message({solution.status}, solution.violation, options), ConvergenceWarning
        )
    if y is not None:
        _warn_of_units(y, options, typical_value, formulation, region)
    elif region.may_be_flat:
        warn(_FLAT)

    # With an indefinite kernel the problem is not convex, and no subset determines f.
    parts = (_compression(data, options, kernel, diagonal, region),) if is_convex else ()
    attributes = {
        "n_support_": np.array([len(model.support)], np.int32),
        "shape_fit_": data.shape_given(kernel),
        "n_iter_": solution.n_steps,
        "fit_status_": 0 if solution.status is Status.CONVERGED else 1,
    }
    return Fit(
        model, Evidence(data.provenance(kernel, options.gamma, asymmetry), parts), attributes
    )


def _formulate(data: WeightedSamples, options: RegionOptions, typical_value: float) -> Formulation:
    if data.targets is None:
        assert options.nu is not None
        return one_class(data.weights, float(options.nu), typical_value)
    with np.errstate(over="ignore"):
        bounds = float(options.C) * data.weights
    if options.nu is None:
        return epsilon_regression(data.targets, bounds, float(options.epsilon), typical_value)
    return nu_regression(data.targets, bounds, float(options.nu), typical_value)


def _solve(
    matrix: KernelMatrix,
    formulation: Formulation,
    options: RegionOptions,
    typical_value: float,
    for_bounds: bool,
) -> tuple[DualSolution, Region, bool]:
    """The solver's result, its region, which is proved if it can be, and whether it can."""
    tol, n_copies = float(options.tol) * formulation.tol_factor, formulation.n_copies
    settings = options.solver_settings._replace(tol=tol, polishing_work=_POLISHING_WORK)
    with Progress(options.title, 1, options.verbose) as progress:
        solution = solve_one(
            matrix,
            formulation.problem,
            settings,
            formulation.start,
            n_copies=n_copies,
            progress=progress,
        )
        if solution.status is Status.UNBOUNDED:
            raise NotSeparableError(
                "No function of this kernel keeps every target within epsilon, or only one that is "
                "lost in rounding. Use a finite C, which lets targets lie outside the tube."
            )
        rounding = _ROUNDING * np.abs(solution.coefficients).sum() * typical_value
        region = Region.unproved(solution, n_copies, rounding)
        is_convex = matrix.kernel.positive_definite
        if is_convex is None:
            is_convex = looks_definite(matrix.grams.float64, np.flatnonzero(region.coefficients))
        # A kernel of finite dimension may leave f flat, which only the proof notices.
        may_skip = solution.status is Status.CONVERGED and not matrix.kernel.dimension(1)
        # The proof also finds a linear model's w, which takes it back to the user's origin.
        is_wanted = for_bounds or matrix.kernel.is_linear
        if not is_wanted or (
            may_skip and is_proof_too_dear(formulation.problem, solution, options.tol)
        ):
            region = region._replace(why_unproved=PROOF_SKIPPED)
        elif is_convex:
            region = prove_region(formulation, solution, matrix) or region
        progress.report(0)
    return solution, region, is_convex


def _model(
    data: WeightedSamples,
    options: RegionOptions,
    matrix: KernelMatrix,
    formulation: Formulation,
    region: Region,
) -> FittedModel:
    """The solver's function, back in the user's units and from the user's origin."""
    kernel, X, unit = matrix.kernel, data.X, formulation.unit
    support = np.flatnonzero(region.coefficients)
    samples, columns = data.to_keep(kernel, support, options.cache_bytes)
    dual_coef, coef = unit * region.coefficients[None, support], None
    intercept = formulation.centre + unit * region.intercept
    if region.w is not None and (layout := matrix.layout):
        w = unit * region.w
        coef, intercept = (
            as_coef([LinearWeights.of(w)], X, layout),
            intercept - float(w @ layout.origin),
        )
    is_sparse = kernel.has_formula and sp.issparse(X)
    return FittedModel(
        kernel=own_copy(kernel),
        fit_intercept=True,
        support=data.rows[support].astype(np.int32),
        samples=samples,
        columns=columns,
        dual_coef=type(X)(dual_coef) if is_sparse else dual_coef,
        intercepts=np.array([intercept]),
        coef=coef,
    )


def _compression(
    data: WeightedSamples, options: RegionOptions, kernel: Kernel, diagonal: Floats, region: Region
) -> Compression:
    """The set is that of the samples on the region's edge or outside it."""
    is_kept = region.coefficients != 0 if region.is_kept is None else region.is_kept
    if not kernel.is_bounded:
        is_kept = with_longest(is_kept, row_norms(data.X) if kernel.has_formula else diagonal)
    counts = Counts(
        n_kept=int(np.count_nonzero(is_kept & ~data.is_setup)),
        caveats=(region.why_unproved,) if region.is_kept is None else (),
        members=data.rows[is_kept],
    )
    return Compression(
        n_samples=data.n_counted,
        known_counts=counts,
        depends_on_n_samples=options.nu is not None,
        counts_copies_as_weights=True,
        notes=() if kernel.has_formula else (OWN_KERNEL,),
    )


def _warn_of_units(
    y: Floats,
    options: RegionOptions,
    typical_value: float,
    formulation: Formulation,
    region: Region,
) -> None:
    """C and epsilon are in the units of y, and their defaults suit targets of about 1."""
    C, epsilon, spread = options.C, options.epsilon, formulation.unit
    if epsilon:
        # A few codes for a missing value would hide how small the other targets are.
        span = np.ptp(np.quantile(y, [_OUTLYING, 1 - _OUTLYING]))
        if 0 < np.ptp(y) <= 2 * epsilon or 0 < span <= epsilon:
            warn(
                f"Nearly all the targets lie within a span of {span:.3g}, so a tube with "
                f"epsilon={epsilon:g} holds them without learning from them. Lower epsilon, or "
                "scale the targets up.",
                UnitsWarning,
            )
            return
    sizes = np.abs(region.coefficients)
    is_met = (sizes > 0) & (sizes < formulation.problem.upper[: len(y)])
    is_large = spread < _SMALL_SPREAD and _LARGE_C * spread < C * typical_value < np.inf
    if is_large and is_met.mean() > _MANY_MET:
        warn(
            f"The targets spread over about {spread:.1g}, and C={C:g} is in their units. So large "
            f"a C makes the fit slow, and follows any noise. Use C={spread:.1g}, or scale the "
            "targets up.",
            UnitsWarning,
        )
