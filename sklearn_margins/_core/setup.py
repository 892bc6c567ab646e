"""How ``BoundedPipeline`` tells the model at its end which samples are the setup samples.

They are no argument of ``fit``, because samples that a user had picked would void the bounds.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

import numpy as np

from .._runtime.arrays import Indices
from .evidence import Caveat


class Setup(NamedTuple):
    """The samples from which a fit may learn its kernel. No bound counts them."""

    rows: Indices = np.empty(0, np.int64)  #: their positions in X, rising
    caveats: tuple[Caveat, ...] = ()  #: what the steps before the model do to its bounds

    def among(self, rows: Indices) -> "Setup":
        """The setup of a fit on these samples of X alone."""
        return self._replace(rows=np.flatnonzero(np.isin(rows, self.rows)))


_CURRENT: ContextVar[tuple[object, Setup] | None] = ContextVar("setup", default=None)


@contextmanager
def using_setup(estimator: object, setup: Setup) -> Iterator[None]:
    """Give the setup to this estimator alone, since any that it calls may see other samples."""
    token = _CURRENT.set((estimator, setup))
    try:
        yield
    finally:
        _CURRENT.reset(token)


def setup_of(estimator: object) -> Setup:
    """It has no samples unless the estimator is being fitted inside ``using_setup``."""
    current = _CURRENT.get()
    return current[1] if current and current[0] is estimator else Setup()
