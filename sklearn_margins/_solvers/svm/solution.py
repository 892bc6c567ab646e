"""What a solve returns."""

import enum
from dataclasses import dataclass

from ..._runtime.arrays import Floats
from .problem import DualProblem


class Status(enum.Enum):
    """Why the solver stopped."""

    #: The violation is below tol, in float64.
    CONVERGED = enum.auto()
    #: The caller's limit on steps was reached.
    OUT_OF_STEPS = enum.auto()
    #: Rounding, or the solver's own limit on effort, allows no more.
    STALLED = enum.auto()
    #: The bounds were lowered, as they would leave f no correct digit, and a coefficient is on one.
    LOWERED_C = enum.auto()
    #: Some bounds are infinite, and the objective has no maximum that float64 can represent.
    UNBOUNDED = enum.auto()
    #: A classifier's ν is too small to leave a margin, so the problem for a large C was solved.
    NO_MARGIN = enum.auto()


@dataclass(frozen=True)
class DualSolution:
    #: The problem that was solved: the one given, but for bounds too large for float64.
    problem: DualProblem
    coefficients: Floats
    intercept: float
    #: The multiplier of the constraint on the mass, or 0 if there is none.
    shift: float
    #: targets − Ka. Entries too far from the intercept to matter may rest on float32 values.
    gradient: Floats
    #: As in ``DualState``. With the steps of all its problems, they limit the gradient's error.
    rounding_error: Floats
    path_length: float
    n_updates: int
    #: The weights of a linear model, which may be more exact than its coefficients.
    w: Floats | None
    violation: float
    n_steps: int
    status: Status
