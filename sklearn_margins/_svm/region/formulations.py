"""The duals of support vector regression and of the one-class SVM, in the solver's units."""

import math
from typing import NamedTuple

import numpy as np

from ..._runtime.arrays import Floats
from ..solver.precision import EPS
from ..solver.problem import DualProblem

# ``tol`` is in the units of f, as in libsvm, while f has a size between 1 and these. Beyond that
# range it is relative to the nearer end, so that it neither swamps f nor asks for digits that f
# lacks. The second is for the targets off the median, if most of them are on it.
_LARGEST_TARGET, _LARGEST_RARE_TARGET, _LARGEST_DENSITY = 1e3, 1e6, 1e5
# However small C is, f is resolved no more finely than if it had this share of the targets' size.
_LEAST_REACH = 1e-6
# A mean distance above this multiple of the median is not believed.
_MEANS_PER_MEDIAN = 4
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
    #: What centring and shifting have rounded off the targets, at most.
    target_errors: Floats | float = 0.0


def epsilon_regression(
    y: Floats, upper_bounds: Floats, epsilon: float, typical_value: float
) -> Formulation:
    """One coefficient pulls f up to the tube's lower edge, and one down to its upper edge.

    ``typical_value`` is that of k(x, x).
    """
    centre, zeros = _median(y), np.zeros(len(y))
    with np.errstate(over="ignore"):
        reach = float(upper_bounds.sum() * typical_value)
        size, tol_unit = _measure_targets(np.abs(y - centre), reach, epsilon)
    unit = _power_of_two(size)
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
    errors = np.tile(EPS * (np.abs(values) + half_width), 2)
    return Formulation(problem, np.zeros(2 * len(y)), unit, centre, tol_unit / unit, 2, errors)


def nu_regression(y: Floats, upper_bounds: Floats, nu: float, typical_value: float) -> Formulation:
    """The tube has no width of its own. The solver's shift becomes its half-width."""
    mass, heaviest = nu * float(upper_bounds.sum()), upper_bounds.argmax()
    others = float(np.delete(upper_bounds, heaviest).sum())
    if upper_bounds[heaviest] > 2 * others > 0:
        # The sum is 0, so it can use no more than the others have. Any further mass would only
        # make its two coefficients grow and cancel, and take the digits of f with them.
        upper_bounds, mass = np.minimum(upper_bounds, 2 * others), min(mass, 3 * others)
    plain = epsilon_regression(y, upper_bounds, 0.0, typical_value)
    mass /= plain.unit
    # The two coefficients of a sample cancel, so f starts at 0.
    half = _fill_in_turn(plain.problem.upper[: len(y)], mass / 2)
    return plain._replace(
        problem=plain.problem._replace(mass=mass), start=np.concatenate([half, -half])
    )


def one_class(weights: Floats, nu: float, typical_value: float) -> Formulation:
    """As in libsvm, the weights are the upper bounds, and the sum is a share ν of theirs."""
    total = nu * float(weights.sum())
    size = total * typical_value
    unit = _power_of_two(size / min(max(size, 1.0), _LARGEST_DENSITY))
    # No coefficient can pass the total, and with a tiny ν the weights could be too large to use.
    bounds, zeros = np.minimum(weights, 2 * total) / unit, np.zeros(len(weights))
    problem = DualProblem(zeros, zeros, bounds, total / unit)
    return Formulation(problem, _fill_in_turn(bounds, total / unit), unit, 0.0, 1.0, n_copies=1)


def typical_size(diagonal: Floats) -> float:
    """Of k(x, x). An outlying sample does not move it."""
    return _median(np.abs(diagonal[diagonal != 0])) or 1.0


def _measure_targets(distances: Floats, reach: float, epsilon: float) -> tuple[float, float]:
    """The likely size of f, and the unit of ``tol``, from the targets' distances from their median.

    No f can get further from there than its ``reach``. A small mean distance makes ``tol`` finer,
    and only a large median makes it coarser. A mean far above the median may be due to a code for
    a missing value, so the finer ``tol`` of the median is taken, as far as float64 allows.
    """
    typical = _median(distances)
    reach = max(reach, _LEAST_REACH * typical)
    typical, rare = min(typical, reach), min(_median(distances[distances > 0]), reach)
    mean = float(np.minimum(distances, reach).mean())
    usual = min(mean, max(_MEANS_PER_MEDIAN * rare, _LEAST_REACH * mean))
    finer = min(max(usual, epsilon), 1.0) or 1.0
    tol_unit = finer * max(typical / _LARGEST_TARGET, rare / _LARGEST_RARE_TARGET, 1.0)
    return max(min(mean, rare), tol_unit), tol_unit


def _median(values: Floats) -> float:
    """The lower median, or 0 if there are no values."""
    middle = (len(values) - 1) // 2
    return float(np.partition(values, middle)[middle]) if len(values) else 0.0


def _power_of_two(size: float) -> float:
    """One that is near the size. Dividing by it rounds nothing."""
    return math.ldexp(0.5, math.frexp(size)[1])


def _fill_in_turn(capacities: Floats, amount: float) -> Floats:
    """Share out ``amount``, giving each entry all that it can take before the next gets any."""
    return np.minimum(np.maximum(amount - (capacities.cumsum() - capacities), 0.0), capacities)
