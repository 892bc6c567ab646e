"""Which kernel, with which numbers, and what other layers may ask about it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._runtime.arrays import Data, Floats
from .families import CALLABLE, FAMILIES, NO_ARGUMENT, PRECOMPUTED, Family

# A scaler fitted outside a Pipeline would void the bounds where no certificate can see it.
SCALING_REMEDY = "Scale the features, for example with StandardScaler in a Pipeline"
# StandardScaler squares the values, and so would overflow too.
RANGE_REMEDY = "Bring the features near 1, by a constant factor or with MaxAbsScaler in a Pipeline"
OVERFLOW_REMEDY = f"{RANGE_REMEDY}, or lower gamma or degree."


class Kernel(NamedTuple):
    """A kernel with ``gamma`` resolved to a number. Pickles store these five fields by name."""

    function: str | Callable[[Any, Any], Any]
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0
    #: The user's ``normalize_kernel``. To know what the kernel does, ask ``is_normalized``.
    normalize: bool = False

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
