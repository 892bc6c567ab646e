"""The kernel matrix of those training samples that are at hand, as the margin bounds see it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._core.margins import Margins
from ..._core.model import FittedModel
from ..._kernels import Gram, training_gram
from ..._runtime.arrays import Data, Floats, Indices, count_rows


@dataclass(frozen=True)
class UnitGram:
    """The kernel matrix as the margin bounds see it.

    The intercept is one more coordinate, and each sample is scaled to unit length.
    """

    gram: Gram

    @classmethod
    def of(cls, model: FittedModel, X: Data, cache_bytes: float = 0) -> "UnitGram":
        return cls(training_gram(model.kernel, X, cache_bytes).with_constant(model.fit_intercept))

    @cached_property
    def scales(self) -> Floats:
        """The factor for each sample. One that is zero in feature space stays zero."""
        return inverse_lengths(self.gram.diagonal())

    def block(self, rows: Indices, columns: Indices) -> Floats:
        block = self.gram.block(rows, columns).astype(np.float64, copy=False)
        block *= self.scales[rows, None]
        block *= self.scales[columns]
        return block


@dataclass(frozen=True)
class KnownSamples:
    """Some or all of the training samples."""

    gram: UnitGram
    #: For each sample given to ``fit``, its place in ``gram``, or −1 if it is not known.
    places: Indices


def inverse_lengths(squares: Floats) -> Floats:
    return 1 / np.sqrt(np.where(squares > 0, squares, np.inf))


def known_samples(margins: Margins, samples: Data | None) -> KnownSamples | None:
    """All the training samples if they are given, or else those that the model keeps, if any."""
    model, n_given = margins.model, len(margins.labels)
    rows: Indices = np.arange(n_given)
    if samples is None:
        samples = model.samples
        if samples is not None and model.columns is None:
            rows = model.support
        if samples is None or not len(rows) or count_rows(samples) != len(rows):
            return None
    places = np.full(n_given, -1)
    places[rows] = np.arange(len(rows))
    return KnownSamples(UnitGram.of(model, samples, margins.cache_bytes), places)
