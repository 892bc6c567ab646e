"""Checks on the steps that a ``BoundedPipeline`` has fitted to its setup samples."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator

from .._certificates.steps import Steps
from .._core.signatures import row_signatures
from .._runtime.arrays import Data, Floats, Indices

# A step in float32 may round a sample differently in another batch, or on another processor. These
# shares, of the spread of the signatures and of their own size, are well above that.
_SHARE_OF_SPREAD, _SHARE_OF_SIZE = 1e-4, 1e-6


class RawSamples(NamedTuple):
    """Some training samples, as they were before any step."""

    rows: Indices  #: their positions in X
    X: Data
    params: dict[str, dict[str, Any]]  #: the keywords of ``transform``, by the name of the step

    def transform(self, steps: Steps) -> Data:
        X = self.X
        for name, step in steps:
            if hasattr(step, "transform"):  # "passthrough" has none
                X = step.transform(X, **self.params.get(name, {}))
        return X

    def is_reproduced(self, steps: Steps, signatures: Floats) -> bool:
        """Whether the steps give these samples the ``signatures`` that all of X once got."""
        try:
            with np.errstate(all="ignore"):
                found = row_signatures(self.transform(steps))
            expected = signatures[self.rows]
        except (ValueError, LookupError):  # they need a larger batch, or are other steps altogether
            return False
        if found.shape != expected.shape:
            return False
        spread = np.median(np.abs(signatures - np.median(signatures)))
        return np.allclose(found, expected, _SHARE_OF_SIZE, _SHARE_OF_SPREAD * spread)


class Seal(NamedTuple):
    """A pickle may hold no sample to try the steps on, so they are tried before it is written.

    What they consist of is then noted on loading. A later fit would bind new objects.
    """

    parts: list[Any]
    model: Any

    @classmethod
    def of(cls, steps: Steps) -> Self:
        *head, (_, model) = steps
        return cls(list(_parts_of(head)), model)

    def is_intact(self, steps: Steps) -> bool:
        found = self.of(steps)
        return (
            found.model is self.model
            and len(found.parts) == len(self.parts)
            and all(
                new is old or (isinstance(new, str) and isinstance(old, str) and new == old)
                for new, old in zip(found.parts, self.parts, strict=True)
            )
        )


def _parts_of(value: Any) -> Iterator[Any]:
    if isinstance(value, BaseEstimator):
        yield value
        value = [part for name, part in vars(value).items() if not name.startswith("_")]
    if isinstance(value, list | tuple):
        for part in value:
            yield from _parts_of(part)
    else:
        yield repr(value) if np.isscalar(value) else value
