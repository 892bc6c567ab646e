"""An estimator's checked parameters, as the typed values that the code below it takes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._kernels import Kernel
from .._runtime.memory import as_bytes

#: An array becomes a tuple, which can be compared with a name.
Gamma = float | str | tuple[float, ...]


@dataclass(frozen=True, kw_only=True)
class KernelOptions:
    """But for the first, each field is the estimator's parameter of the same name."""

    #: What a progress bar calls the fit.
    title: str
    kernel: str | Callable[[Any, Any], Any]
    degree: int
    gamma: Gamma
    coef0: float
    normalize_kernel: bool
    fit_intercept: bool
    cache_size: float
    random_state: Any = None
    verbose: bool | int = False

    @classmethod
    def of(cls, estimator: Any, **fixed: Any) -> Self:
        """``fixed`` has the options that are no parameters of this estimator."""
        given = vars(estimator) | fixed | {"title": type(estimator).__name__}
        if not np.isscalar(given["gamma"]):
            given["gamma"] = tuple(np.asarray(given["gamma"], np.float64).tolist())
        return cls(**{name: given[name] for name in given.keys() & cls.__dataclass_fields__})

    @property
    def cache_bytes(self) -> float:
        return as_bytes(self.cache_size)

    @property
    def unresolved_kernel(self) -> Kernel:
        """The kernel with a gamma of 0, for which the training set supplies a number."""
        degree, coef0 = int(self.degree), float(self.coef0)
        return Kernel(self.kernel, 0.0, degree, coef0, bool(self.normalize_kernel))


@dataclass(frozen=True, kw_only=True)
class ClassifierOptions(KernelOptions):
    class_weight: dict[Any, float] | str | None
