"""The values of C and gamma that a search tries."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np

from .. import _parameters as rules
from .._estimators.kernel_machine import GAMMA
from .._runtime.arrays import Floats
from .._svm.options import PENALTY


def C_grid(Cs: Any) -> list[Any]:
    return _values("Cs", Cs, PENALTY, lambda n: np.logspace(-1, 3, n) if n > 1 else np.ones(1))


def gamma_grid(gammas: Any, scale: Callable[[], float]) -> list[Any]:
    """``scale`` gives the value of gamma="scale", and is called only if that is needed."""
    # Powers of 2 leave the bits of gamma as they are, so the bounds can pay for each value.
    return _values("gammas", gammas, GAMMA, lambda n: np.ldexp(scale(), np.arange(1 - n, n, 2)))


def _values(name: str, given: Any, rule: rules.Rule, spaced: Callable[[int], Floats]) -> list[Any]:
    sequence = rules.Rule(
        f"a non-empty sequence, each item {rule.description}",
        lambda value: np.ndim(value) == 1 and len(value) > 0 and all(map(rule.allows, value)),
    )
    rules.check_value("MaxMarginSVCCV", name, given, rules.integer(1) | sequence)
    return list(spaced(int(given)).tolist() if isinstance(given, Integral) else given)
