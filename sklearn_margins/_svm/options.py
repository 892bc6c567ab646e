"""The parameters of the five support vector machines, and the warnings that are about them."""

import math
from collections.abc import Collection
from dataclasses import dataclass

from .. import _parameters as rules
from .._core.options import ClassifierOptions, KernelOptions
from .solver import SolverSettings, Status

PENALTY = rules.real(0, math.inf, "(]")
NU = rules.real(0, 1, "(]")
SOLVER_RULES = {"shrinking": rules.BOOLEAN, "tol": rules.POSITIVE, "max_iter": rules.integer(-1)}
#: What ``SVC().get_params()`` gives for ``probability`` since scikit-learn 1.9. It means False.
PROBABILITY_UNSET = "deprecated"


class UnitsWarning(UserWarning):
    """C or epsilon looks out of proportion to the targets."""


def wants_probabilities(probability: bool | str) -> bool:
    return bool(probability) and probability != PROBABILITY_UNSET


@dataclass(frozen=True, kw_only=True)
class SvmOptions(KernelOptions):
    tol: float
    max_iter: int
    shrinking: bool

    @property
    def solver_settings(self) -> SolverSettings:
        max_steps = math.inf if self.max_iter == -1 else self.max_iter
        return SolverSettings(float(self.tol), self.cache_bytes, self.shrinking, max_steps)


@dataclass(frozen=True, kw_only=True)
class SvcOptions(SvmOptions, ClassifierOptions):
    C: float
    slack_budget: float | None
    multi_class: str
    probability: bool | str
    #: If it is given, it sets a factor on C for each binary problem.
    nu: float | None = None

    @property
    def wants_probabilities(self) -> bool:
        return wants_probabilities(self.probability)


@dataclass(frozen=True, kw_only=True)
class RegionOptions(SvmOptions):
    """Those of a regression, or of the one-class SVM. Each has only some of them."""

    C: float = 1.0
    epsilon: float = 0.0
    nu: float | None = None


def convergence_message(statuses: Collection[int], violation: float, options: SvmOptions) -> str:
    """Why some problem did not converge. ``violation`` is the largest."""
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
    return (
        f"The solver could not reach tol={options.tol:g} for certain (violation {violation:.2g}): "
        f"the problem is too ill-conditioned for float64. Raise tol or lower C. {advice}"
    )
