"""The warnings of a fit, which a larger fit around it may gather instead.

``warnings.catch_warnings`` cannot do that, since it is not safe on threads.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple


class Notice(NamedTuple):
    message: str
    category: type[Warning]


_GATHERED: ContextVar[list[Notice] | None] = ContextVar("notices", default=None)


def warn(message: str, category: type[Warning] = UserWarning, stacklevel: int = 1) -> None:
    """As ``warnings.warn``, except inside ``gathering_warnings``."""
    gathered = _GATHERED.get()
    if gathered is None:
        warnings.warn(message, category, stacklevel=stacklevel + 1)
    else:
        gathered.append(Notice(message, category))


@contextmanager
def gathering_warnings() -> Iterator[list[Notice]]:
    gathered: list[Notice] = []
    token = _GATHERED.set(gathered)
    try:
        yield gathered
    finally:
        _GATHERED.reset(token)
