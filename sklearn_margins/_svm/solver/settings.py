"""What the caller asks of the solver, whatever the problem."""

import enum
import math
from collections.abc import Callable
from typing import NamedTuple

#: Inner loops aim at this share of tol, so that tol still holds after a more exact recomputation.
TOL_SHARE = 0.9
#: Polishing takes microseconds up to this many points. It aims for a few hundred roundings.
MOST_POLISHED_POINTS, POLISH_TOL, POLISH_STEPS_PER_POINT = 128, 1e-13, 100


class Method(enum.Enum):
    """All of these reach the same optimum. Tests and benchmarks use the last two."""

    #: Whichever the costs favour.
    AUTO = enum.auto()
    #: The general solver, however small the problem is.
    GENERAL = enum.auto()
    #: The same, with only a few steps of SMO before it turns to the interior point method.
    INTERIOR_POINT = enum.auto()


class Accuracy(enum.IntEnum):
    #: A near optimum, as for cross-validation. It may rest on float32 kernel values.
    ESTIMATED = 0
    #: The violation is below tol, in float64.
    CHECKED = 1
    #: A tiny problem then goes on to the level of rounding, so that worked examples are exact.
    POLISHED = 2


class SolverSettings(NamedTuple):
    #: The largest violation of the optimality (KKT) conditions that a solution may have.
    tol: float
    cache_bytes: float
    shrinking: bool = True
    #: A step is one move of SMO, or one iteration of the interior point method.
    max_steps: float = math.inf
    method: Method = Method.AUTO
    #: Plain SMO may also polish a problem that is not tiny, for this many steps times points.
    polishing_work: int = 0
    #: Where every coefficient stays far inside its bounds, plain SMO goes on to this share of tol.
    #: That saves computing the kernel rows again, if the caller would ask for it next.
    tol_share_inside: float = 1.0
    #: It is told the violation as the general solver goes on.
    report: Callable[[float], None] | None = None
