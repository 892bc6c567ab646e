"""An estimator's checked parameters, as the typed values that the code below it takes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from .._kernels import Kernel
from .._runtime.memory import as_bytes

#: What ``SVC().get_params()`` gives for ``probability`` since scikit-learn 1.9. It means False.
PROBABILITY_UNSET = "deprecated"


def wants_probabilities(probability: bool | str) -> bool:
    return bool(probability) and probability != PROBABILITY_UNSET


@dataclass(frozen=True)
class KernelOptions:
    """Each field is the estimator's parameter of the same name."""

    kernel: str | Callable[[Any, Any], Any]
    degree: int
    gamma: float | str
    coef0: float
    normalize_kernel: bool
    fit_intercept: bool
    cache_size: float
    random_state: Any
    verbose: bool | int

    @classmethod
    def of(cls, parameters: Mapping[str, Any]) -> Self:
        names = (field.name for field in fields(cls))
        return cls(**{name: parameters[name] for name in names if name in parameters})

    @property
    def cache_bytes(self) -> float:
        return as_bytes(self.cache_size)

    @property
    def unresolved_kernel(self) -> Kernel:
        """The kernel with a gamma of 0, for which the training set supplies a number."""
        degree, coef0 = int(self.degree), float(self.coef0)
        return Kernel(self.kernel, 0.0, degree, coef0, bool(self.normalize_kernel))


@dataclass(frozen=True)
class ClassifierOptions(KernelOptions):
    class_weight: dict[Any, float] | str | None


@dataclass(frozen=True)
class SvmOptions(KernelOptions):
    tol: float
    max_iter: int
    shrinking: bool


@dataclass(frozen=True)
class SvcOptions(SvmOptions, ClassifierOptions):
    C: float
    slack_budget: float | None
    multi_class: str
    probability: bool | str
    #: If it is given, it sets a factor on C for each binary problem.
    nu: float | None = None

    @property
    def wants_probabilities(self) -> bool:
        return wants_probabilities(self.probability)


@dataclass(frozen=True)
class PerceptronOptions(ClassifierOptions):
    noise: float | str
    learning_rate: float
    normalize_updates: bool
    target_margin: float
    prediction: str
    order: str
    shuffle: bool
    max_iter: int | str
    max_support: int | None


@dataclass(frozen=True)
class BayesPointOptions(ClassifierOptions):
    noise: float | str
    label_noise: float
    solver: str
    tol: float
    max_iter: int
    n_draws: int
    n_chains: int
    n_perceptrons: int
