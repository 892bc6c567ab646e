"""The one way in which warnings travel: any code calls ``warn``, wherever it runs.

A warning goes to the nearest ``gathering_warnings`` around it, and without one to the user. That is
how ``distribute`` brings it back from a thread or a worker. ``warnings.catch_warnings`` could not
do so, since it is not safe on threads.
"""

import inspect
import multiprocessing
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import takewhile
from threading import RLock
from types import FrameType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from joblib import Parallel

from ..exceptions import NotRigorousWarning


class Notice(NamedTuple):
    message: str
    category: type[Warning]


_PACKAGE = __name__.partition(".")[0]
_GATHERED: ContextVar[list[Notice] | None] = ContextVar("notices", default=None)
# The messages that each running loop over folds has given. An entry ends with its loop.
_GIVEN_BY_LOOP: WeakKeyDictionary[Any, set[str]] = WeakKeyDictionary()
_LOCK = RLock()


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """The warning points at the line that called into this package.

    A ``NotRigorousWarning`` is given once for a whole search or cross-validation. Python would drop
    the repeats itself, but scikit-learn resets its memory of them for every fold.
    """
    if (gathered := _GATHERED.get()) is not None:
        gathered.append(Notice(message, category))
        return
    n_own_frames = len(list(takewhile(_is_ours, _callers())))
    loop = _outermost_loop() if category is NotRigorousWarning else None
    with _LOCK:
        given = set() if loop is None else _GIVEN_BY_LOOP.setdefault(loop, set())
        if message not in given:
            warnings.warn(message, category, stacklevel=n_own_frames + 1)  # noqa: TID251
            # A warning that a filter turns into an error never gets here, so every fold fails.
            given.add(message)


@contextmanager
def gathering_warnings() -> Iterator[list[Notice]]:
    gathered: list[Notice] = []
    token = _GATHERED.set(gathered)
    try:
        yield gathered
    finally:
        _GATHERED.reset(token)


def _callers() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        yield frame


def _is_ours(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] == _PACKAGE


def _outermost_loop() -> Any:
    """The ``Parallel`` that runs the folds. A worker process cannot see it, and stands for it."""
    loop: Any = None
    for frame in _callers():
        if frame.f_globals.get("__name__") != Parallel.__module__:
            continue
        if isinstance(owner := frame.f_locals.get("self"), Parallel):
            loop = owner
        elif multiprocessing.parent_process():
            loop = multiprocessing.current_process()
    return loop
