"""What all the support vector machines do around the solver."""

import math
from collections.abc import Callable, Collection
from typing import NamedTuple, Protocol

import scipy.sparse as sp

from .. import _parameters as rules
from .._kernels import Gram, Kernel, Layout, Points, training_gram
from .._kernels.direct import is_direct
from .._runtime.arrays import Data, Floats, Indices, read_only
from .._runtime.progress import Progress
from .._solvers.svm import SolverSettings, Status
from .._solvers.svm.costs import MOST_DIRECT_FEATURES, SMALL_PROBLEM
from .options import SvmOptions

PENALTY = rules.real(0, math.inf, "(]")
NU = rules.real(0, 1, "(]")
SOLVER_RULES = {"shrinking": rules.BOOLEAN, "tol": rules.POSITIVE, "max_iter": rules.integer(-1)}
# The violation at the start, between targets of +1 and −1.
_FIRST_VIOLATION = 2.0
# A problem shows at most this much progress until it has returned.
NEARLY_DONE = 0.99


class Grams(NamedTuple):
    """The training samples' kernel matrix in both precisions, made once for all problems."""

    float64: Gram
    #: None if the kernel has no such values, or the samples are too few to need them.
    float32: Gram | None
    #: For a linear kernel, the features that w is over, and the point that they were centred on.
    layout: Layout | None

    @classmethod
    def build(
        cls,
        kernel: Kernel,
        X: Data,
        fit_intercept: bool,
        cache_bytes: float,
        points: Points | None = None,
    ) -> "Grams":
        # The intercept absorbs a shift, and far from the origin x·z keeps no digits of the rest.
        centre = fit_intercept and not kernel.is_normalized
        layout = Layout.choose(X, centre) if kernel.is_linear else None
        gram = training_gram(kernel, X, cache_bytes, layout.arrange(X) if layout else points)
        return cls(gram, gram.in_float32() if len(gram) > SMALL_PROBLEM else None, layout)

    def restrict(self, rows: Indices) -> "Grams":
        float32 = None if self.float32 is None else self.float32.restrict(rows)
        return Grams(self.float64.restrict(rows), float32, self.layout)

    def repeated(self, n_copies: int) -> "Grams":
        float32 = None if self.float32 is None else self.float32.repeated(n_copies)
        return Grams(self.float64.repeated(n_copies), float32, self.layout)


def direct_features(kernel: Kernel, X: Data) -> Floats | None:
    """The samples, if compiled code can compute rows from them. Narrow sparse ones become dense."""
    if not kernel.has_formula or X.shape[1] > MOST_DIRECT_FEATURES:
        return None
    X = X.toarray() if sp.issparse(X) else X
    return read_only(X) if is_direct(kernel, X) else None


def solver_settings(options: SvmOptions, cache_bytes: float) -> SolverSettings:
    max_steps = math.inf if options.max_iter == -1 else options.max_iter
    return SolverSettings(float(options.tol), cache_bytes, options.shrinking, max_steps)


def reporter(progress: Progress, task: int, tol: float) -> Callable[[float], None]:
    """Shows the violation's way from its first value down to tol, on a log scale."""
    tol = min(tol, _FIRST_VIOLATION / 2)

    def report(violation: float) -> None:
        reached = min(max(violation, tol), _FIRST_VIOLATION)
        done = math.log(_FIRST_VIOLATION / reached) / math.log(_FIRST_VIOLATION / tol)
        progress.report(task, NEARLY_DONE * done, gap=violation)

    return report


class _Solved(Protocol):
    @property
    def status(self) -> Status: ...

    @property
    def violation(self) -> float: ...


def complaint(solutions: Collection[_Solved], options: SvmOptions) -> str | None:
    """The warning that these solutions call for, if any."""
    statuses = {solution.status for solution in solutions}
    advice = "Consider pre-processing your data with StandardScaler or MinMaxScaler in a Pipeline."
    if Status.OUT_OF_STEPS in statuses:
        return f"Solver terminated early (max_iter={options.max_iter}). Raise max_iter. {advice}"
    if Status.NO_MARGIN in statuses:
        return (
            "nu is too small for these samples and this kernel: it leaves no margin between two "
            "classes, or one too thin to find. The model is an SVC with the large C in C_. Raise "
            "nu, which must at least exceed the share of training errors."
        )
    if Status.LOWERED_C in statuses:
        return (
            "C is too large for kernel values of this size: float64 would keep no digit of "
            f"the decision function, so a smaller C was used. Lower C or gamma. {advice}"
        )
    if Status.STALLED in statuses:
        worst = max(solution.violation for solution in solutions)
        return (
            f"The solver could not reach tol={options.tol:g} for certain (violation {worst:.2g}): "
            f"the problem is too ill-conditioned for float64. Raise tol or lower C. {advice}"
        )
    return None
