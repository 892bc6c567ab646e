"""The table of kernels. Only the export to scikit-learn also knows kernels by their names.

docs/adding-a-kernel.md shows how to add one.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from .._runtime.arrays import Floats
from . import formulas, metrics, rounding

if TYPE_CHECKING:
    from .kernel import Kernel
    from .side import Side


@dataclass(frozen=True, eq=False)
class Argument:
    """The one number that is computed from two samples, and handed to a kernel's formula."""

    #: Whether it is a distance. The formula must then fall from 1 at distance 0 towards 0.
    is_distance: bool = False
    #: Whether it stays the same when all samples are shifted, so that they may be centred.
    allows_centring: bool = False
    allows_negative_features: bool = True
    #: How it is summed from differences, or None if it is computed from x·z.
    metric: type[metrics.Metric] | None = None
    #: The time that one feature takes, as a multiple of its time in x·z.
    cost: float = 1.0


#: x·z.
PRODUCT = Argument()
#: −½‖x − z‖², computed as x·z − ½‖x‖² − ½‖z‖². That is as fast as a product, but keeps few digits
#: of a small distance. The RBF kernel does not need them. Other kernels take the next argument.
EXPANDED_DISTANCE = Argument(is_distance=True, allows_centring=True)
#: ‖x − z‖.
EUCLIDEAN_DISTANCE = replace(EXPANDED_DISTANCE, metric=metrics.Euclidean, cost=1.5)
#: Σ |xᵢ − zᵢ|.
MANHATTAN_DISTANCE = replace(EXPANDED_DISTANCE, metric=metrics.Manhattan, cost=1.5)
#: Σ (xᵢ − zᵢ)² / (xᵢ + zᵢ).
CHI_SQUARED_DISTANCE = Argument(
    is_distance=True, allows_negative_features=False, metric=metrics.ChiSquared, cost=3.5
)
#: None at all, because the user supplies the kernel's values.
NO_ARGUMENT = Argument()


def _at_most_one(kernel: "Kernel", squared_norms: Floats) -> Floats:
    return np.ones(len(squared_norms))


def _polynomial_ceiling(kernel: "Kernel", squared_norms: Floats) -> Floats:
    """This holds for any polynomial in γ x·z + coef0 that has no negative coefficient."""
    return kernel._replace(coef0=abs(kernel.coef0)).of_products(squared_norms)


def _poly_dimension(kernel: "Kernel", n_features: int) -> int | None:
    """The monomials of exactly the kernel's degree, and with a constant the lower ones too."""
    if kernel.coef0 < 0:
        return None
    return math.comb(n_features + kernel.degree - (kernel.coef0 == 0), kernel.degree)


def _poly_sum_dimension(kernel: "Kernel", n_features: int) -> int | None:
    """The monomials of degree 1 up to the kernel's degree, and with a constant that of degree 0."""
    if kernel.coef0 < 0:
        return None
    return math.comb(n_features + kernel.degree, kernel.degree) - (kernel.coef0 == 0)


@dataclass(frozen=True, kw_only=True)
class Family:
    """The kernels of one name, for all values of gamma, degree and coef0.

    The bounds rest on ``positive_definite`` and ``dimension``, so each must be a proven fact.
    """

    argument: Argument
    #: A compiled function that turns an array of arguments into kernel values, in place.
    formula: formulas.Formula
    #: Whether every kernel matrix is positive semi-definite, or None if only the user knows.
    positive_definite: Callable[["Kernel"], bool | None]
    #: The dimension of the feature space, given n_features, or None if it is infinite or unknown.
    dimension: Callable[["Kernel", int], int | None] = lambda kernel, n_features: None
    #: Whether the feature space has a constant coordinate. Kernels of a distance need not say.
    has_constant_feature: Callable[["Kernel"], bool] = lambda kernel: False
    uses_gamma: bool = True
    #: Whether the formula leaves x·z as it is.
    is_linear: bool = False
    #: Whether the formula's values are normalised even without ``normalize_kernel``.
    is_normalized: bool = False
    #: The range: from each ‖x‖², a number c(x) such that |k(x, z)| ≤ √(c(x) c(z)).
    ceiling: Callable[["Kernel", Floats], Floats] = _at_most_one
    #: A bound on the errors of float32, from ``rounding``. Without one, only float64 is used.
    rounding: Callable[["Side"], tuple[Floats, Floats]] | None = None
    #: The time that the formula takes, as a multiple of the RBF formula's.
    cost: float = 1.0


_LINEAR = Family(
    argument=PRODUCT,
    formula=formulas.identity,
    positive_definite=lambda kernel: True,
    dimension=lambda kernel, n_features: n_features,
    uses_gamma=False,
    is_linear=True,
    ceiling=lambda kernel, squared_norms: squared_norms,
)
_POLY = Family(
    argument=PRODUCT,
    formula=formulas.power,
    positive_definite=lambda kernel: kernel.coef0 >= 0,
    dimension=_poly_dimension,
    has_constant_feature=lambda kernel: kernel.coef0 > 0,
    ceiling=_polynomial_ceiling,
    rounding=rounding.of_polynomial,
)
_LAPLACIAN = Family(
    argument=MANHATTAN_DISTANCE,
    formula=formulas.exponential,
    positive_definite=lambda kernel: True,
    rounding=rounding.of_distance,
)
_MATERN = replace(_LAPLACIAN, argument=EUCLIDEAN_DISTANCE, cost=1.5)

#: The kernels whose values the user supplies, as a matrix or through a function.
PRECOMPUTED = Family(
    argument=NO_ARGUMENT,
    formula=formulas.identity,
    positive_definite=lambda kernel: None,
    uses_gamma=False,
)
CALLABLE = replace(PRECOMPUTED)

FAMILIES: dict[str, Family] = {
    "linear": _LINEAR,
    "cosine": replace(_LINEAR, is_normalized=True),
    "poly": _POLY,
    "poly_sum": replace(_POLY, formula=formulas.sum_of_powers, dimension=_poly_sum_dimension),
    "rbf": Family(
        argument=EXPANDED_DISTANCE,
        formula=formulas.gaussian,
        positive_definite=lambda kernel: True,
        rounding=rounding.of_gaussian,
    ),
    "laplacian": _LAPLACIAN,
    "chi2": replace(_LAPLACIAN, argument=CHI_SQUARED_DISTANCE),
    "matern12": _MATERN,
    "matern32": replace(_MATERN, formula=formulas.matern32),
    "matern52": replace(_MATERN, formula=formulas.matern52),
    "sigmoid": Family(
        argument=PRODUCT, formula=formulas.tanh, positive_definite=lambda kernel: False
    ),
    "precomputed": PRECOMPUTED,
}


def kernel_names() -> tuple[str, ...]:
    """The strings that an estimator's ``kernel`` may be. Call it each time that they are needed."""
    return tuple(FAMILIES)
