"""Fitted state: all or nothing, with a format number, and stored without the training samples."""

import copy
import copyreg
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, Self

from joblib import wrap_non_picklable_objects

#: Raise this when stored state changes, and add a method like ``_upgrade_format_2``.
FORMAT_VERSION = 3
_KEY = "_sklearn_margins_format"
_keeps_everything = ContextVar("keeps_everything", default=False)


class VersionedState:
    """Pickles an estimator with the format number. It comes before ``BaseEstimator`` as a base.

    A pickle lacks what ``_strip`` takes out. A copy, shallow or deep, has everything.
    """

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())  # type: ignore[call-overload]
        if _is_fitted(state) and not _keeps_everything.get():
            self._strip(state)
        return state | {_KEY: FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop(_KEY, FORMAT_VERSION)
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was stored in format {version}, and this release of "
                f"sklearn-margins reads formats up to {FORMAT_VERSION}. Upgrade the package."
            )
        if _is_fitted(state):
            for upgrade in (self._upgrade_format_1, self._upgrade_format_2)[version - 1 :]:
                upgrade(state)
        super().__setstate__(state)  # type: ignore[misc]

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        # With a __deepcopy__ here, FrozenEstimator would forward it, and its copy would thaw.
        return copyreg.__newobj__, (type(self),), _LateState(self)  # type: ignore[attr-defined]

    def __copy__(self) -> Self:
        duplicate = object.__new__(type(self))
        duplicate.__setstate__(_whole_state(self))
        return duplicate

    def _strip(self, state: dict[str, Any]) -> None:
        """Take out of a fitted state what could give away samples that predictions do not need."""

    def _upgrade_format_1(self, state: dict[str, Any]) -> None:
        """Change a fitted state, in place, to what format 2 holds."""

    def _upgrade_format_2(self, state: dict[str, Any]) -> None:
        """The same, from format 2 to format 3."""


class _LateState:
    """It becomes an estimator's state once it is known whether that is pickled or copied."""

    def __init__(self, estimator: VersionedState) -> None:
        self.estimator = estimator

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self.estimator.__getstate__(),)

    def __deepcopy__(self, memo: dict[int, Any]) -> dict[str, Any]:
        return copy.deepcopy(_whole_state(self.estimator), memo)


class Whole(NamedTuple):
    """Carries estimators to or from another process of the same job, with nothing stripped."""

    value: Any

    def __reduce__(self) -> tuple[Any, ...]:
        with _keeping_everything():
            load, arguments = wrap_non_picklable_objects([self.value], False).__reduce__()
        return _load_whole, (load, arguments)


def _load_whole(load: Any, arguments: tuple[Any, ...]) -> Whole:
    return Whole(*load(*arguments))


def _is_fitted(state: dict[str, Any]) -> bool:
    return any(name.endswith("_") for name in state)


def _whole_state(estimator: VersionedState) -> dict[str, Any]:
    with _keeping_everything():
        return estimator.__getstate__()


@contextmanager
def _keeping_everything() -> Iterator[None]:
    token = _keeps_everything.set(True)
    try:
        yield
    finally:
        _keeps_everything.reset(token)


@contextmanager
def all_or_nothing(estimator: object) -> Iterator[None]:
    """Put the attributes back if the body fails. It must rebind them, not change them in place."""
    before = dict(vars(estimator))
    try:
        yield
    except BaseException:
        vars(estimator).clear()
        vars(estimator).update(before)
        raise
