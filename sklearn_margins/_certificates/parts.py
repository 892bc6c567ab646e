"""Look through an estimator's parameters, however deeply they are nested."""

import copy
from collections.abc import Iterator
from typing import Any, TypeVar

from sklearn.base import is_classifier, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import TimeSeriesSplit

from .._core.evidence import Caveat

Value = TypeVar("Value")

IN_TIME_ORDER = Caveat(
    "The model has a TimeSeriesSplit, so its samples have an order in time and are not independent "
    "draws.",
    "No bound here covers a time series. If the samples are independent after all, use KFold.",
)


def parts_of(value: Any) -> Iterator[Any]:
    """The value, and then all that its parameters, lists and grids hold."""
    yield value
    if hasattr(value, "get_params") and not isinstance(value, type):
        value = value.get_params(deep=False)
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from parts_of(item)


def time_order_caveats(estimator: Any) -> tuple[Caveat, ...]:
    is_ordered = any(isinstance(part, TimeSeriesSplit) for part in parts_of(estimator))
    return (IN_TIME_ORDER,) if is_ordered else ()


def holds_frozen_model(estimator: Any) -> bool:
    """Whether a part that does more than transform the samples was fitted beforehand."""
    frozen = (part for part in parts_of(estimator) if isinstance(part, FrozenEstimator))
    return any(
        is_classifier(part) or is_regressor(part) or not hasattr(part, "transform")
        for part in frozen
    )


def with_own_frozen_parts(value: Value) -> Value:
    """A clone shares its frozen parts with the caller, who could refit them unnoticed."""
    frozen = [part for part in parts_of(value) if isinstance(part, FrozenEstimator)]
    copies: dict[int, Any] = {}
    # A FrozenEstimator hands __deepcopy__ on to what it holds, and its copy would then be thawed.
    for part in reversed(frozen):
        copies[id(part)] = FrozenEstimator(copy.deepcopy(part.estimator, copies))
    return copy.deepcopy(value, copies) if frozen else value
