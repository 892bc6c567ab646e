"""The interior point method's linear algebra, on explicit features or on a kernel block.

Given a residual ρ of the gradient, and weights D ≥ 0 that span many orders of magnitude, each form
finds the Newton step with

    Δa = D(ρ − Δf − Δb)   and, if there is an intercept,   ΣΔa = the residual of the total.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg import cho_solve
from sklearn.utils.extmath import row_norms

from ...._runtime.arrays import Floats, Indices, spans
from ...._runtime.linalg import cholesky_with_jitter, rescaled
from ...._runtime.threads import checkpoint, parallel_map
from .. import costs

#: Δa, Δw and Δb.
NewtonStep = tuple[Floats, Floats, float]
#: From the residuals of the gradient, of w and of the total, to the step that removes them.
NewtonSolver = Callable[[Floats, Floats, float], NewtonStep]

# Shares of the diagonal, from none to √ε, that are added in turn until Cholesky succeeds.
_JITTERS = (0.0, 1e-15, 1e-13, 1e-11, 1e-8)
# QR replaces Cholesky if a pivot is below this share of its diagonal entry, as ten of its sixteen
# digits have then cancelled. QR is several times slower, so wider matrices get jitter instead.
_LEAST_PIVOT, _WIDEST_QR = 1e-10, 500
# About two roundings, as a share of the length of a sum's terms.
_SUM_ROUNDING = 5e-16
# The features are squared in chunks of 1 MB, but of enough rows for BLAS to be efficient. The
# squares that wait to be added may take 16 MB.
_CHUNK_FLOATS, _LEAST_CHUNK_ROWS, _WAITING_FLOATS = 2**17, 256, 2**21


class KernelForm:
    """f = Ka, at O(n³) an iteration. There is no w, so it is an empty vector throughout."""

    width = 0

    def __init__(self, K: Floats) -> None:
        self.K = K
        self.iteration_cost = costs.kernel_iteration(len(K))

    def values(self, a: Floats, w: Floats | None) -> Floats:
        return self.K @ a

    def w_residual(self, a: Floats, w: Floats) -> Floats:
        return w

    def factorise(self, weights: Floats, has_intercept: bool) -> NewtonSolver:
        """Factorise K + D⁻¹, or raise LinAlgError if it is indefinite."""
        used = np.flatnonzero(weights)
        # The matrix is scaled to a unit diagonal, so that one jitter suits all rows.
        scales = 1 / np.sqrt(self.K.diagonal()[used] + 1 / weights[used])
        added = scales**2 / weights[used]
        triangle = cholesky_with_jitter(
            lambda jitter: rescaled(self.K, scales, added + jitter, used), _JITTERS
        ).T

        def divide(right: Floats) -> Floats:
            result = np.zeros(len(weights))
            result[used] = scales * _divide(triangle, scales * right[used])
            return result

        a_per_b = divide(np.ones(len(weights))) if has_intercept and len(used) else None

        def solve(rho: Floats, w_residual: Floats, total_residual: float) -> NewtonStep:
            a = divide(rho)
            if a_per_b is None:
                return a, w_residual, 0.0
            b = (a.sum() - total_residual) / a_per_b.sum()
            return a - b * a_per_b, w_residual, b

        return solve


class FeatureForm:
    """f = Gw for n points with r features, at O(n·r²) an iteration.

    w is kept beside the coefficients: with a large C the sum Gᵀa cancels, and w is then
    the more exact of the two.
    """

    def __init__(self, G: Any) -> None:
        self.G, self.width = G, G.shape[1]
        self.iteration_cost = costs.feature_iteration(*G.shape)

    def values(self, a: Floats, w: Floats | None) -> Floats:
        return self.G @ (self.G.T @ a if w is None else w)

    def w_residual(self, a: Floats, w: Floats) -> Floats:
        """Gᵀa − w, less what is only rounding: chasing that would keep w from settling."""
        residual = self.G.T @ a - w
        rounding_error = _SUM_ROUNDING * np.sqrt(a @ a) * self._column_sizes
        return np.where(np.abs(residual) > rounding_error, residual, 0.0)

    def factorise(self, weights: Floats, has_intercept: bool) -> NewtonSolver:
        """Factorise I + GᵀDG. Each solve with it is refined once."""
        G, total_weight = self.G, weights.sum()
        moves_b = has_intercept and total_weight > 0
        # Centring on the weighted mean takes b out of the system.
        centre = G.T @ weights / total_weight if moves_b else np.zeros(self.width)
        triangle = self._triangle(weights, centre)

        def solve_once(rho: Floats, w_residual: Floats, total_residual: float) -> NewtonStep:
            level = (weights @ rho - total_residual) / total_weight if moves_b else 0.0
            w = _divide(triangle, w_residual + G.T @ (weights * (rho - level)))
            b = level - float(centre @ w)
            return weights * (rho - G @ w - b), w, b

        def solve(rho: Floats, w_residual: Floats, total_residual: float) -> NewtonStep:
            a, w, b = solve_once(rho, w_residual, total_residual)
            more_a, more_w, more_b = solve_once(
                np.zeros(len(rho)), w_residual - w + G.T @ a, total_residual - a.sum()
            )
            return a + more_a, w + more_w, b + more_b

        return solve

    @cached_property
    def _column_sizes(self) -> Floats:
        return np.sqrt(row_norms(self.G.T, squared=True) / self.G.shape[0])

    def _triangle(self, weights: Floats, centre: Floats) -> Floats:
        """R with RᵀR = I + GᵀDG: by Cholesky, or by QR where squaring loses too much."""
        width, used = self.width, np.flatnonzero(weights)
        chunk_rows = max(_CHUNK_FLOATS // (width + 1), _LEAST_CHUNK_ROWS)
        chunks = [used[span] for span in spans(len(used), chunk_rows)]

        def scaled(rows: Indices) -> Floats:
            block = self.G[rows]
            block = block.toarray() if sp.issparse(block) else block
            block -= centre
            block *= np.sqrt(weights[rows])[:, None]
            return block

        def square(rows: Indices) -> Floats:
            block = scaled(rows)
            return block.T @ block

        matrix = np.eye(width)
        for group in spans(len(chunks), max(_WAITING_FLOATS // (width + 1) ** 2, 2)):
            for part in parallel_map(square, chunks[group]):
                matrix += part
        diagonal, may_use_qr = matrix.diagonal(), width <= _WIDEST_QR
        with suppress(np.linalg.LinAlgError):
            triangle = cholesky_with_jitter(
                lambda jitter: matrix + np.diag(jitter * diagonal),
                [0.0] if may_use_qr else _JITTERS,
            ).T
            if not may_use_qr or (triangle.diagonal() ** 2 > _LEAST_PIVOT * diagonal).all():
                return triangle

        triangle = np.eye(width)
        for rows in chunks:
            checkpoint()
            triangle = np.asarray(np.linalg.qr(np.vstack([scaled(rows), triangle]), mode="r"))
        return triangle


Form = KernelForm | FeatureForm


def _divide(triangle: Floats, right: Floats) -> Floats:
    """(RᵀR)⁻¹ right, for an upper triangular R that may be empty."""
    return cho_solve((triangle, False), right, check_finite=False) if len(right) else right
