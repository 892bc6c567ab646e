"""How uncertain a fitted Bayes point is of f at new samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import log_ndtr

from .._core.evidence import Part
from .._core.model import FittedClassifier
from .._core.storage import stored_as
from .._kernels import Gram, Samples, map_chunks
from .._runtime.arrays import Data, Floats, Indices, count_rows, take_rows
from .._runtime.linalg import column_squares, multiply
from .matrix import whole_matrix

# A new sample's kernel values, their whitened copy, and one more while that is made.
_COPIES_FOR_VARIANCE = 3
# It stands in for a variance of zero, so that a value of zero gives 0 and not NaN.
_LEAST_VARIANCE = 1e-200


@dataclass(frozen=True, eq=False, kw_only=True)
class LatentGaussian(Part):
    """EP's Gaussian over f. Lists and arrays have an entry for each of ``problem_numbers``."""

    title = "variances"
    absent = "it has no posterior"

    model: FittedClassifier
    cache_bytes: float
    problem_numbers: list[int]  #: the binary problems in which both labels occur
    prior_scale: float  #: the scale of the intercept's variance and of the noise's grid
    noises: list[float]
    label_noise: float
    log_odds_factors: Floats  #: what turns f, in the prior's units, into log odds

    @property
    def whitenings(self) -> Sequence[tuple[Indices | slice, Floats]]:
        """Some support vectors and a W: the variance at x is k(x, x) − ‖W k(those, x)‖²."""
        raise NotImplementedError

    @property
    def intercept_variance(self) -> float:
        return self.prior_scale if self.model.fit_intercept else 0.0

    @cached_property
    def basis(self) -> Samples:
        model = self.model
        if not model.kernel.is_callable:
            return model.expansion.basis
        # The diagonal at new samples takes calls without the training samples.
        if model.columns is None or len(model.columns) == count_rows(model.samples):
            return Samples(model.kernel, model.samples)
        return Samples(model.kernel, take_rows(model.samples, model.columns))

    def variances(self, X: Data, with_noise: bool) -> Floats:
        """The variance of the log odds under EP's Gaussian: a column for each binary problem."""
        whitenings = self.whitenings

        def of_chunk(gram: Gram) -> Floats:
            gram = gram.with_constant(self.intercept_variance)
            cross = whole_matrix(gram)
            explained = [column_squares(multiply(own, cross[rows])) for rows, own in whitenings]
            return np.maximum(gram.diagonal() - np.array(explained), 0.0).T

        floats_per_sample = _COPIES_FOR_VARIANCE * len(self.model.support)
        latent = map_chunks(self.basis, X, of_chunk, self.cache_bytes, floats_per_sample)
        if with_noise:
            latent += self.noises
        variances = np.zeros((len(latent), self.model.scheme.n_problems))
        variances[:, self.problem_numbers] = latent * self.log_odds_factors**2
        return variances

    def probabilities(self, X: Data) -> Floats:
        """Class probabilities from the share of EP's Gaussian that votes for each label."""
        variances = np.maximum(self.variances(X, with_noise=True), _LEAST_VARIANCE)
        z = self.model.evaluate(X, self.cache_bytes, lambda values: values) / np.sqrt(variances)
        logs = log_ndtr(np.array([z, -z]))
        if flip := self.label_noise:
            logs = np.log(flip + (1 - 2 * flip) * np.exp(logs))
        return self.model.probabilities(logs[0] - logs[1])


@stored_as("sparse posterior")
@dataclass(frozen=True, eq=False, kw_only=True)
class SparsePosterior(LatentGaussian):
    """What is kept without the whole matrix. It has no samples but the model's own."""

    pivots: Sequence[Indices]  #: their positions among the support vectors
    whiteners: list[Floats]

    @property
    def whitenings(self) -> Sequence[tuple[Indices | slice, Floats]]:
        return list(zip(self.pivots, self.whiteners, strict=True))
