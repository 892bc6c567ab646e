"""What any set of randomly drawn classifiers can do: predict, be tested, and vote."""

import copy
import zlib
from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.utils import check_consistent_length, column_or_1d

from .._core.model import FittedClassifier
from .._core.signatures import row_signatures
from .._core.validation import read_samples
from .._runtime.arrays import Data, Floats, Indices
from .._runtime.dask_collections import together_in_memory
from .base import model_of

# Two independent streams of random numbers are tied to each X.
ORTHOGONAL_PARTS, _GIBBS_PICKS = 0, 1


class Draws(ABC):
    """A subclass makes the draws, sets the attributes below, and evaluates them in ``_values``."""

    classes: Any
    margins: Floats
    effective_sample_size: Any
    _model: Any  #: a copy of the fitted estimator
    _seed: tuple[int, ...]
    _n_draws: int  #: how many were made
    #: The positions of those that ``restrict`` has kept, or None for all.
    _kept: Indices | None = None

    def __len__(self) -> int:
        return self._n_draws if self._kept is None else len(self._kept)

    def restrict(self, mask: Any) -> Self:
        """Keep the draws that lie in some part of version space.

        Those that are kept are draws from that part, and ``predict_vote`` gives its vote. The
        bounds on draws from the whole posterior do not cover them.

        Parameters
        ----------
        mask : array-like of bool of shape (n_draws,)
            Whether each draw lies in the part, such as ``draws.margins > 0.01``.

        Returns
        -------
        PosteriorDraws or BallDraws
            Each predicts as it did before. ``effective_sample_size`` is scaled by the share kept.
        """
        mask = np.asarray(mask)
        if mask.dtype != bool or mask.shape != (len(self),):
            raise ValueError(
                f"mask must hold True or False for each of the {len(self)} draws, such as "
                f"draws.margins > 0.01. Got {mask.dtype} of shape {mask.shape} instead."
            )
        if not mask.any():
            raise ValueError("No draw lies in that part. Make more draws, or take a larger part.")
        part = copy.copy(self)
        vars(part).update(
            _kept=np.flatnonzero(mask) if self._kept is None else self._kept[mask],
            margins=self.margins[mask],
            effective_sample_size=self.effective_sample_size * float(mask.mean()),
        )
        return part

    def decision_function(self, X: Data) -> Floats:
        """Evaluate every draw, in the units of the estimator's ``decision_function``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            New samples. Full draws need memory for a few n_samples × n_samples matrices.

        Returns
        -------
        ndarray of shape (n_draws, n_samples) or (n_draws, n_samples, n_classes)
            With two classes, positive for ``classes[1]``.
        """
        values = self._kept_values(X)
        scores = self._classifier.class_scores(values.reshape(-1, values.shape[2]))
        return scores.reshape(*values.shape[:2], *scores.shape[1:])

    def predict(self, X: Data) -> Any:
        """Predict with every draw.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            New samples.

        Returns
        -------
        ndarray of shape (n_draws, n_samples)
            Members of ``classes``.
        """
        return self.classes.take(self._winners(X))

    def errors(self, X: Data, y: Any) -> Floats:
        """Test every draw. The mean of the result is the error of the Gibbs classifier.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Test samples.
        y : array-like of shape (n_samples,)
            Their labels.

        Returns
        -------
        ndarray of shape (n_draws,)
            The share of the samples that each draw gets wrong.
        """
        X, y = together_in_memory(type(self).__name__, X, y)
        check_consistent_length(X, y)
        return (self.predict(X) != column_or_1d(y)).mean(axis=1)

    def predict_gibbs(self, X: Data) -> Any:
        """The Gibbs classifier: each sample is labelled by a draw picked at random for it.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            New samples.

        Returns
        -------
        ndarray of shape (n_samples,)
            Members of ``classes``.
        """
        winners = self._winners(X)
        n_samples = winners.shape[1]
        picks = self._generator(self._read(X), _GIBBS_PICKS).integers(len(self), size=n_samples)
        return self.classes.take(winners[picks, np.arange(n_samples)])

    def predict_vote(self, X: Data) -> Any:
        """The Bayes classifier: each sample gets the label that most draws give it.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            New samples.

        Returns
        -------
        ndarray of shape (n_samples,)
            Members of ``classes``. Of equal counts, the first wins.
        """
        winners = self._winners(X)
        votes = [(winners == label).sum(axis=0) for label in range(len(self.classes))]
        return self.classes.take(np.argmax(votes, axis=0))

    @abstractmethod
    def _values(self, X: Data) -> Floats:
        """The functions of all the draws that were made, as draws × samples × problems."""

    def _kept_values(self, X: Data) -> Floats:
        # A full draw's random part depends on its position, so all are evaluated first.
        values = self._values(X)
        return values if self._kept is None else values[self._kept]

    @property
    def _classifier(self) -> FittedClassifier:
        return model_of(self._model)

    def _read(self, X: Data) -> Data:
        return read_samples(self._model, X, self._classifier.kernel, reset=False)

    def _generator(self, X: Data, stream: int) -> np.random.Generator:
        """The same for the same samples, and independent for other samples."""
        checksum = zlib.crc32(row_signatures(X).tobytes())
        return np.random.default_rng([*self._seed, stream, checksum])

    def _winners(self, X: Data) -> Indices:
        values = self._kept_values(X)
        winners = self._classifier.winners(values.reshape(-1, values.shape[2]))
        return winners.reshape(values.shape[:2])
