"""Refine a tube or a one-class boundary, and find how much wider it must be for the bounds."""

import math
from typing import NamedTuple

import numpy as np

from ..._core.evidence import Caveat
from ..._kernels import Kernel, precise_gram
from ..._runtime.arrays import Floats, Mask
from ..proof import NOT_SOLVED, Evaluator, Iterate, may_move, prove
from ..solver import DualProblem, DualSolution, KernelMatrix, Status
from ..solver.precision import EPS
from ..solver.state import DualState
from .formulations import Formulation

# The bounds are not worth a region that is wider by more than this share of the size of f.
_MOST_WIDENING = 0.02
# An outlying cell can raise the limit on every kernel value's error above the first of these. If f
# is then in doubt by the second share of its size, refining or widening it would only spoil it.
_USUAL_KERNEL_ERROR, _MOST_DOUBT = 1e-11, 1e-4
# Rounding a sample to float32 moves f by less than this share of ‖w‖√k(x, x), as a rule.
_FLOAT32_ERROR = 8e-8
# Refining seldom moves f by more than this multiple of the violation, which counts as at least so.
_NEAR, _LEAST_VIOLATION = 100, 1e-4
# The proof is always made up to so many samples near the edge, where it is quick, and up to so many
# on the edge, where its bound can be tight.
_FEW_NEAR, _FEW_FREE = 1000, 500
# In kernel values, what the proof costs for each pair of samples near the edge, and a step of SMO.
_PROOF_PER_PAIR, _STEP = 10, 1000
#: A tol this fine asks for the proof, whatever that costs.
_TOL_FOR_PROOF = 1e-6
PROOF_SKIPPED = Caveat(
    "So many samples lie on the edge of the region that the proof would have taken far longer "
    "than the fit, and it was left out.",
    f"Fit with tol={_TOL_FOR_PROOF:g}, which always makes the proof, or with a smaller gamma.",
)


class Region(NamedTuple):
    """A solution in the solver's units. A linear one is centred on its layout's origin."""

    coefficients: Floats  #: one for each sample
    w: Floats | None
    intercept: float
    shift: float
    #: By how much each edge must move outwards, so that the region holds the exact one.
    widening: float
    #: The samples that the exact optimum may depend on. None if that could not be proved.
    is_kept: Mask | None
    #: Whether the exact w may have nothing in it but a constant.
    may_be_flat: bool = False
    why_unproved: Caveat = NOT_SOLVED

    @classmethod
    def unproved(cls, solution: DualSolution, n_copies: int, rounding: float) -> "Region":
        """It is only so much wider that the samples on its edge are inside."""
        coefficients = solution.coefficients.reshape(n_copies, -1).sum(axis=0)
        is_solved = solution.status is Status.CONVERGED
        widening = rounding + (max(solution.violation, 0.0) if is_solved else 0.0)
        return cls(coefficients, solution.w, solution.intercept, solution.shift, widening, None)


def is_proof_too_dear(problem: DualProblem, solution: DualSolution, tol: float) -> bool:
    """Leaving it out costs only the bound. The function still meets ``tol``."""
    state = DualState(problem, solution.coefficients, solution.gradient)
    if tol <= _TOL_FOR_PROOF or np.count_nonzero(state.free()) <= _FEW_FREE:
        return False
    n_near = np.count_nonzero(may_move(state))
    of_fit = len(problem.targets) * np.count_nonzero(state.coefficients) + _STEP * solution.n_steps
    return bool(n_near > _FEW_NEAR and _PROOF_PER_PAIR * n_near**2 > of_fit)


def prove_region(
    formulation: Formulation, solution: DualSolution, matrix: KernelMatrix
) -> Region | None:
    """None if the kernel's values are not known well enough to try."""
    problem, kernel, cache_bytes = formulation.problem, matrix.kernel, matrix.cache_bytes
    if kernel.is_linear or not kernel.has_formula:
        gram = matrix.grams.float64
    else:
        gram = precise_gram(kernel, matrix.X, cache_bytes)
    evaluator = Evaluator(gram, problem.targets, formulation.target_errors)
    level = solution.intercept if formulation.n_copies == 1 else solution.shift
    doubt = evaluator.evaluation_error(solution.coefficients) / max(abs(level), 1.0)
    is_inflated = kernel.is_distance_based and evaluator.kernel_error > _USUAL_KERNEL_ERROR
    if is_inflated and doubt > _MOST_DOUBT:
        return None
    start = _first_iterate(evaluator, problem, solution, kernel)
    may_refine = solution.status in (Status.CONVERGED, Status.STALLED)
    proof = prove(evaluator, problem, start, cache_bytes, may_refine)
    iterate, intercept, shift = proof.iterate, proof.intercept, proof.shift
    a, w, violation, distance = iterate.coefficients, iterate.w, proof.violation, proof.radius
    if w is not None and solution.w is not None and solution.violation < violation:
        # The solver's own w is better than any that its coefficients give.
        distance += float(np.linalg.norm(solution.w - w))
        a, w, violation = solution.coefficients, solution.w, max(solution.violation, 0.0)
        intercept, shift = solution.intercept, solution.shift

    offset = float(np.linalg.norm(matrix.layout.origin)) if matrix.layout else 0.0
    lengths = evaluator.lengths + 2 * offset
    # What predicting may get wrong at a sample of length 1, and in adding the intercept.
    error = evaluator.evaluation_error(a) if w is None else _error_of_product(w)
    constant = abs(formulation.centre) / formulation.unit + abs(intercept) + abs(shift)
    # With discrete features many samples lie on the edge, and they may come again in float32.
    norm = (
        math.sqrt(abs(a @ (problem.targets - iterate.gradient))) if w is None else np.linalg.norm(w)
    )
    in_float32 = _FLOAT32_ERROR * float(norm * lengths[a != 0].max(initial=0.0))
    rounding = 2 * EPS * constant + in_float32 + math.ulp(0.0)

    uncertainty = (distance + error) * lengths.max()
    widening = uncertainty + proof.shortfall(intercept, shift) + rounding
    is_kept: Mask | None = proof.is_kept
    size = max(abs(intercept), 1.0) if formulation.n_copies == 1 else max(shift, 1.0)
    if proof.is_kept.all() or not (uncertainty <= _MOST_WIDENING * size and widening < math.inf):
        is_kept = proof.is_kept if may_refine and proof.is_kept.all() else None
        widening = rounding + 2 * error * lengths[a != 0].max(initial=0.0)
        widening += 2 * violation if may_refine else 0.0

    # Σa is fixed, and so is its part in the constant coordinate of a polynomial kernel.
    may_be_flat = False
    if formulation.n_copies == 1 and kernel.dimension(1) and may_refine:
        constant = 0.0 if kernel.is_normalized else a.sum() ** 2 * kernel.of_products(0.0)
        squared_norm = float(-a @ iterate.gradient - constant)
        may_be_flat = squared_norm <= proof.radius**2 + 2 * float(a @ iterate.errors)
    return Region(evaluator.by_sample(a), w, intercept, shift, widening, is_kept, may_be_flat)


def _first_iterate(
    evaluator: Evaluator, problem: DualProblem, solution: DualSolution, kernel: Kernel
) -> Iterate:
    """The general solver's own gradient will do for the points that are far from their edge."""
    a = np.clip(solution.coefficients, problem.lower, problem.upper)
    is_same = np.array_equal(a, solution.coefficients)
    if not (solution.drift and is_same and kernel.is_distance_based):  # Plain SMO knows no drift.
        return evaluator.at(a)
    errors = solution.rounding_error + solution.drift * np.maximum(np.abs(problem.targets), 1.0)
    residuals = solution.gradient - solution.intercept - solution.shift * problem.sides
    is_near = np.abs(residuals) < 3 * errors + _NEAR * max(solution.violation, _LEAST_VIOLATION)
    if not all(is_near[problem.sides == side].any() for side in np.unique(problem.sides)):
        return evaluator.at(a)  # Distant points then decide where the edge lies.
    return evaluator.sharpened(Iterate(a, solution.gradient, errors), is_near)


def _error_of_product(w: Floats) -> float:
    return float((np.count_nonzero(w) + 4) * EPS * np.linalg.norm(w))
