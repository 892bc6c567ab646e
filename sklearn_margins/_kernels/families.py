"""The table of kernels, and ``Kernel``, which is an entry of it with its numbers.

Only the export to scikit-learn also knows kernels by their names. docs/adding-a-kernel.md shows
how to add one.
"""

import enum
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._runtime.arrays import Data, Floats, Indices
from . import formulas, metrics

# A scaler fitted outside a Pipeline would void the bounds where no certificate can see it.
SCALING_REMEDY = "Scale the features, for example with StandardScaler in a Pipeline"
# StandardScaler squares the values, and so would overflow too.
RANGE_REMEDY = "Bring the features near 1, by a constant factor or with MaxAbsScaler in a Pipeline"
OVERFLOW_REMEDY = f"{RANGE_REMEDY}, or lower gamma or degree."


class Rounding(enum.Enum):
    """Which of the proofs in ``rounding`` limits the errors of a kernel's values."""

    POLYNOMIAL = enum.auto()
    GAUSSIAN = enum.auto()
    DISTANCE = enum.auto()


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
    #: Whether a distance grows with the square of the features' unit, and not in proportion.
    is_squared: bool = False


#: x·z.
PRODUCT = Argument()
#: −½‖x − z‖², computed as x·z − ½‖x‖² − ½‖z‖². That is as fast as a product, but keeps few digits
#: of a small distance. The RBF kernel does not need them. Other kernels take the next argument.
EXPANDED_DISTANCE = Argument(is_distance=True, allows_centring=True, is_squared=True)
#: ‖x − z‖.
EUCLIDEAN_DISTANCE = Argument(
    is_distance=True, allows_centring=True, metric=metrics.Euclidean, cost=1.5
)
#: Σ |xᵢ − zᵢ|.
MANHATTAN_DISTANCE = replace(EUCLIDEAN_DISTANCE, metric=metrics.Manhattan)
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
    #: What limits the errors of float32. Without it, only float64 is used.
    rounding: Rounding | None = None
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
    rounding=Rounding.POLYNOMIAL,
)
_LAPLACIAN = Family(
    argument=MANHATTAN_DISTANCE,
    formula=formulas.exponential,
    positive_definite=lambda kernel: True,
    rounding=Rounding.DISTANCE,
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
        rounding=Rounding.GAUSSIAN,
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


class Kernel(NamedTuple):
    """A kernel with ``gamma`` resolved to a number. Pickles store these fields by name."""

    function: str | Callable[[Any, Any], Any]
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0
    #: The user's ``normalize_kernel``. To know what the kernel does, ask ``is_normalized``.
    normalize: bool = False
    #: A gamma for each feature, if there are such. ``gamma`` is then the largest, and the kernel is
    #: the one with that gamma on the ``scaled`` samples.
    gammas: Floats | None = None

    @property
    def shown_gamma(self) -> Any:
        """A number, or a new array with one for each feature."""
        return self.gamma if self.gammas is None else self.gammas.copy()

    def feature_scales(self, features: Indices | slice = slice(None)) -> Floats:
        """The factors on these features that stand for their own gammas. None is above 1."""
        assert self.gammas is not None
        shares = self.gammas[features] / (self.gamma or 1.0)
        return np.sqrt(shares) if self.family.argument.is_squared else shares

    def scaled(self, X: Data) -> Data:
        """The samples whose distances the formula takes.

        This comes before any centring, so that a sample is always rounded in the same way.
        """
        if self.gammas is None:
            return X
        if not sp.issparse(X):
            return X * self.feature_scales()
        X = X.copy()
        X.data *= self.feature_scales(X.indices)
        X.eliminate_zeros()
        return X

    @property
    def name(self) -> str:
        """What messages call the kernel. Code decides by the properties below."""
        return self.function if isinstance(self.function, str) else "callable"

    @property
    def family(self) -> Family:
        return FAMILIES[self.function] if isinstance(self.function, str) else CALLABLE

    @property
    def is_precomputed(self) -> bool:
        """This may be asked of a parameter that has not been validated, as estimator tags do."""
        return isinstance(self.function, str) and FAMILIES.get(self.function) is PRECOMPUTED

    @property
    def is_callable(self) -> bool:
        return callable(self.function)

    @property
    def needs_non_negative_features(self) -> bool:
        """This too may be asked of a parameter that has not been validated."""
        return self.name in FAMILIES and not self.family.argument.allows_negative_features

    @property
    def has_formula(self) -> bool:
        """Whether this package computes the values, and not the user."""
        return self.family.argument is not NO_ARGUMENT

    @property
    def is_linear(self) -> bool:
        """Whether the features are the samples themselves, so that w exists.

        If the kernel also ``is_normalized``, they are the samples scaled to unit length.
        """
        return self.family.is_linear

    @property
    def is_normalized(self) -> bool:
        """Whether values are divided by √(k(x, x) k(z, z)), on request or by definition."""
        return self.normalize or self.family.is_normalized

    @property
    def is_distance_based(self) -> bool:
        """Whether it falls from k(x, x) = 1 towards 0 with a distance between the samples."""
        return self.family.argument.is_distance

    @property
    def is_bounded(self) -> bool:
        """Whether k(x, x) is known to be at most 1."""
        return self.is_distance_based or self.is_normalized

    @property
    def holds_constant(self) -> bool:
        """Whether its functions include a constant, or nearly do."""
        return self.is_distance_based or self.family.has_constant_feature(self)

    @property
    def uses_gamma(self) -> bool:
        return self.family.uses_gamma

    @property
    def positive_definite(self) -> bool | None:
        """Whether every Gram matrix is positive semi-definite; None if only the user knows."""
        return self.family.positive_definite(self)

    def dimension(self, n_features: int) -> int | None:
        """The dimension of the feature space, or None if it is infinite or unknown."""
        return self.family.dimension(self, n_features)

    def of_products(self, products: Any) -> Any:
        """k(x, z), before any normalisation, from x·z. For kernels of finite dimension only."""
        values = np.array(products, np.float64, order="C")
        self.apply_formula(values.reshape(-1))
        return values if values.ndim else float(values)

    def apply_formula(self, values: Floats) -> None:
        """Turn a vector of the formula's arguments into kernel values, in place."""
        self.family.formula(values, *self.parameters(values.dtype))

    def parameters(self, dtype: np.dtype) -> tuple[Any, Any, int]:
        """gamma, coef0 and degree, in the values' own type so that no loop widens to float64."""
        return dtype.type(self.gamma), dtype.type(self.coef0), int(self.degree)

    def check_samples(self, X: Data) -> None:
        """Refuse samples for which the kernel is not defined."""
        if not self.needs_non_negative_features:
            return
        least = (X.data if sp.issparse(X) else X).min(initial=0.0)
        if least < 0:
            raise ValueError(
                f"Negative values in data: the {self.name} kernel needs features of at least 0, "
                f"such as counts or histograms, and X holds {least:.3g}. Use another kernel, or "
                "MinMaxScaler(clip=True) in a Pipeline."
            )
