"""Checks on the steps that a ``BoundedPipeline`` has fitted to its setup samples."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._fitted.record import FitRecord
from .._fitted.signatures import row_signatures
from .._runtime.arrays import Data, Floats, Indices

# A step in float32 may round a sample differently in another batch, or on another processor. These
# shares, of the spread of the signatures and of their own size, are well above that.
_SHARE_OF_SPREAD, _SHARE_OF_SIZE = 1e-4, 1e-6

Steps = Sequence[tuple[str, Any]]


class FitsOnSetup:
    """The mark of ``BoundedPipeline``. Its record is a ``Batch``, or None if it was not fitted."""


class Batch(NamedTuple):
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


def were_fitted_together(steps: Steps, probes: Batch | None, record: FitRecord) -> bool:
    """Whether the model knows its setup samples, and was trained on what these steps give."""
    provenance = record.provenance
    if not len(provenance.setup_rows):
        return False
    if probes is None:  # a slice, or a Pipeline that was put together from fitted parts
        return not steps
    # Samples of weight 0 have no signature. They void the bounds by a caveat of their own.
    lacks_signatures = len(provenance.signatures) != record.n_given
    return lacks_signatures or probes.is_reproduced(steps, provenance.signatures)
