"""The duals of support vector regression and of the one-class SVM, in the solver's units."""

import math
from typing import NamedTuple

import numpy as np

from ..._runtime.arrays import Floats
from .problem import DualProblem, fill_in_turn

# ``tol`` is in the units of f, as in libsvm, while f has a size in these ranges. Beyond them it is
# relative to the nearer end, so that it neither swamps f nor asks for digits that f lacks.
_TARGET_SIZES, _DENSITY_SIZES = (1.0, 1e3), (1.0, 1e5)
# SMO ranks gradients in float32, which ends at 3e38.
_FARTHEST_TARGET = 1e30


class Formulation(NamedTuple):
    """The user's function is ``centre`` plus ``unit`` times the solver's."""

    problem: DualProblem
    #: Feasible coefficients, for which no search has been made.
    start: Floats
    unit: float
    centre: float
    #: The solver's tolerance for each unit of the user's.
    tol_factor: float
    #: The number of coefficients for each sample. The first of each sample's come first.
    n_copies: int


def epsilon_regression(y: Floats, upper_bounds: Floats, epsilon: float) -> Formulation:
    """One coefficient pulls f up to the tube's lower edge, and one down to its upper edge."""
    centre, size = _centre_and_size(y)
    unit, zeros = _power_of_two(size), np.zeros(len(y))
    with np.errstate(over="ignore"):
        values, bounds = (y - centre) / unit, upper_bounds / unit
    if not np.abs(values).max() < _FARTHEST_TARGET:
        raise ValueError(
            f"y holds {y[np.abs(values).argmax()]:g}, which is over {_FARTHEST_TARGET:g} times as "
            "far from the median as a typical target. If it stands for a missing value, drop it."
        )
    half_width = min(epsilon / unit, 2 * _FARTHEST_TARGET)
    problem = DualProblem(
        np.concatenate([values - half_width, values + half_width]),
        np.concatenate([zeros, -bounds]),
        np.concatenate([bounds, zeros]),
        total=0.0,
    )
    tol_factor = size / _clip(size, _TARGET_SIZES) / unit
    return Formulation(problem, np.zeros(2 * len(y)), unit, centre, tol_factor, n_copies=2)


def nu_regression(y: Floats, upper_bounds: Floats, nu: float) -> Formulation:
    """The tube has no width of its own. The solver's shift becomes its half-width."""
    plain = epsilon_regression(y, upper_bounds, 0.0)
    bounds = plain.problem.upper[: len(y)]
    mass = nu * float(bounds.sum())
    half = fill_in_turn(
        bounds, mass / 2
    )  # The two coefficients of a sample cancel, so f starts at 0.
    return plain._replace(
        problem=plain.problem._replace(mass=mass), start=np.concatenate([half, -half])
    )


def one_class(weights: Floats, nu: float, typical_value: float) -> Formulation:
    """As in libsvm, the weights are the upper bounds, and the sum is a share ν of theirs."""
    total = nu * float(weights.sum())
    size = total * (typical_value or 1.0)
    unit = _power_of_two(size / _clip(size, _DENSITY_SIZES))
    # No coefficient can pass the total, and with a tiny ν the weights could be too large to use.
    bounds, zeros = np.minimum(weights, 2 * total) / unit, np.zeros(len(weights))
    problem = DualProblem(zeros, zeros, bounds, total / unit)
    return Formulation(problem, fill_in_turn(bounds, total / unit), unit, 0.0, 1.0, n_copies=1)


def _centre_and_size(y: Floats) -> tuple[float, float]:
    """The median, and the median distance from it of the other targets. Outliers move neither."""
    centre = float(np.partition(y, len(y) // 2)[len(y) // 2])
    with np.errstate(over="ignore"):
        distances = np.abs(y[y != centre] - centre)
    if not len(distances):
        return centre, 1.0
    middle = (len(distances) - 1) // 2
    return centre, float(np.partition(distances, middle)[middle])


def _power_of_two(size: float) -> float:
    """One that is near the size. Dividing by it rounds nothing."""
    return math.ldexp(0.5, math.frexp(size)[1])


def _clip(value: float, limits: tuple[float, float]) -> float:
    return min(max(value, limits[0]), limits[1])
