"""Descriptors for fitted attributes that are copies, and for methods that a model may lack."""

from collections.abc import Callable
from typing import Any

from sklearn.utils.metaestimators import available_if

from .._runtime.notices import warn

#: The key, among an estimator's attributes, of the copies that it has handed out.
COPIES = "_copies"


class fitted_copy(property):
    """A property that gives a copy of part of the fitted model, so that an edit never acts.

    The copy is made once for each fit, since support vectors can be large.
    """

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, estimator: Any, owner: type | None = None) -> Any:
        if estimator is None:
            return self
        if self.name not in vars(estimator).get(COPIES, {}):
            value = super().__get__(estimator, owner).copy()
            vars(estimator).setdefault(COPIES, {})[self.name] = value
        return vars(estimator)[COPIES][self.name]

    def __set__(self, estimator: Any, value: Any) -> None:
        vars(estimator).get(COPIES, {}).pop(self.name, None)  # "+=" has changed the copy
        warn(
            f"Setting {self.name} has no effect: a fitted {type(estimator).__name__} cannot be "
            "edited. To move the decision threshold, use FixedThresholdClassifier."
        )


class UnavailableError(AttributeError, ValueError):
    """It makes ``hasattr`` false, and is caught by code that expects the call to be refused."""


class available_unless:
    """scikit-learn's ``available_if``, with an error that says why the method is not there.

    ``obstacle(estimator)`` gives the reason, as the rest of a sentence about the method, or None.
    """

    def __init__(self, obstacle: Callable[[Any], str | None]) -> None:
        self.obstacle = obstacle

    def __call__(self, method: Callable[..., Any]) -> Any:
        self.name = method.__name__
        self.descriptor = available_if(lambda estimator: not self.obstacle(estimator))(method)
        return self

    def __get__(self, estimator: Any, owner: type | None = None) -> Any:
        try:
            return self.descriptor.__get__(estimator, owner)
        except AttributeError:
            raise UnavailableError(f"{self.name} {self.obstacle(estimator)}") from None
