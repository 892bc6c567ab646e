"""How an estimator's state is copied, sent to another process, and put back after a failure.

A pickle is stripped of what could give away training samples. A copy, shallow or deep, is not.
"""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from joblib import wrap_non_picklable_objects

_keeps_everything = ContextVar("keeps_everything", default=False)


def is_being_stored() -> bool:
    """Whether the state that ``__getstate__`` is asked for will be a user's pickle."""
    return not _keeps_everything.get()


class LateState:
    """It becomes an estimator's state once it is known whether that is pickled or copied."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self.estimator.__getstate__(),)

    def __deepcopy__(self, memo: dict[int, Any]) -> dict[str, Any]:
        return copy.deepcopy(whole_state(self.estimator), memo)


class Whole(NamedTuple):
    """Carries estimators to or from another process of the same job, with nothing stripped."""

    value: Any

    def __reduce__(self) -> tuple[Any, ...]:
        with _keeping_everything():
            load, arguments = wrap_non_picklable_objects([self.value], False).__reduce__()
        return _load_whole, (load, arguments)


def _load_whole(load: Any, arguments: tuple[Any, ...]) -> Whole:
    return Whole(*load(*arguments))


def whole_state(estimator: Any) -> dict[str, Any]:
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
