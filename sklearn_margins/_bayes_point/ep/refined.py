"""A kernel matrix that its pivots describe too poorly, and that is too large to factorise.

The means of EP then come from the true kernel, by conjugate gradients. The pivots only precondition
those, and give the variances, on which the classifier depends far less.
"""

import numpy as np

from ..._kernels import SymmetricProduct
from ..._runtime.arrays import Floats
from .low_rank import Factor, LowRank

# Conjugate gradients stop once the squared error is about this share of ‖w‖², or after so many.
_SQUARED_ERROR, _MOST_ITERATIONS = 0.003, 20
# The probe stops once it has the number of determined directions to this share.
_PROBE_ERROR = 0.02
# The variances are divided by at most so much, and that factor is found in so many steps.
_MOST_CORRECTION, _CORRECTION_STEPS = 10.0, 6


class Refined:
    """Stands in for the matrix during a few sweeps. Each solve goes on from the last."""

    def __init__(self, low_rank: LowRank, product: SymmetricProduct, start: Floats) -> None:
        self.low_rank, self._product = low_rank, product
        #: The α for which f has the mean Kα, and that mean.
        self.coefficients, self.values = start, product(start)
        self._first: tuple[Floats, Floats, Factor] | None = None

    def diagonal(self) -> Floats:
        return self.low_rank.diagonal()

    def __matmul__(self, vector: Floats) -> Floats:
        return self._product(vector)

    def condition(self, precisions: Floats, targets: Floats) -> tuple[Floats, Factor]:
        """Observe f = ``targets``. The cavities keep the variances of the first call."""
        if self._first is None:
            self._first = precisions, *self._find_variances(precisions)
        first_precisions, variances, factor = self._first
        self.coefficients, self.values = self._solve(
            factor, precisions, targets, self.coefficients, self.values, _SQUARED_ERROR
        )
        growths = 1 + precisions * variances
        change = np.log(growths / (1 + first_precisions * variances)).sum() / 2
        # Each cavity is read from α, so what the solve has left over must be put into that.
        left_over = precisions * (targets - self.values) - self.coefficients
        as_if_solved = self.coefficients + left_over / growths
        return as_if_solved, Factor(None, 1 / growths, factor.half_log_determinant + float(change))

    def _find_variances(self, precisions: Floats) -> tuple[Floats, Factor]:
        """The cavities' variances, and the factor of low rank.

        Samples share some of what the pivots miss, so the variances of low rank are too large. One
        random probe measures the true trace of B⁻¹, and all are scaled to agree with that.
        """
        factor = self.low_rank.factor(precisions)
        assert factor.solve is not None
        probe = np.random.default_rng(0).choice([-1.0, 1.0], len(precisions)) / np.sqrt(precisions)
        zeros, odds = np.zeros(len(probe)), 1 / factor.inverse_diagonal - 1
        solved, _ = self._solve(factor, precisions, probe, zeros, zeros, _PROBE_ERROR)
        determined = (1 - factor.inverse_diagonal).sum() - probe @ (solved - factor.solve(probe))
        share = 1.0
        for _ in range(_CORRECTION_STEPS):
            share *= determined / (share * odds / (1 + share * odds)).sum()
            share = min(max(share, 1 / _MOST_CORRECTION), 1.0)
        # To second order, ln det B is too large by half of what this scaling takes from it.
        excess = np.log((1 + odds) / (1 + share * odds)).sum() / 4
        corrected = factor._replace(half_log_determinant=factor.half_log_determinant - excess)
        return share * odds / precisions, corrected

    def _solve(
        self,
        factor: Factor,
        precisions: Floats,
        targets: Floats,
        coefficients: Floats,
        values: Floats,
        error_share: float,
    ) -> tuple[Floats, Floats]:
        """α and Kα for (K + diag(1 / precisions)) α = targets, from these as a start."""
        assert factor.solve is not None
        residual = targets - values - coefficients / precisions
        direction = factor.solve(residual)
        size = residual @ direction
        goal = error_share * (1 - factor.inverse_diagonal).sum()  # That sum is about ‖w‖².
        for iteration in range(_MOST_ITERATIONS):
            if iteration and not size > goal:
                break
            moved = self._product(direction)
            change = moved + direction / precisions
            if not (curvature := direction @ change) > 0:  # only by rounding
                break
            step = size / curvature
            coefficients, values = coefficients + step * direction, values + step * moved
            residual = residual - step * change
            preconditioned = factor.solve(residual)
            last_size, size = size, residual @ preconditioned
            direction = preconditioned + size / last_size * direction
        return coefficients, values
