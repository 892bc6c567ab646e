"""From the function that a solver found for each binary problem, to a model and its record."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from .._fitted.classifier import FittedClassifier
from .._fitted.record import TrainingRecord
from .._kernels import Gram, Kernel
from .._multiclass import BinaryProblem, Scheme
from .._runtime.arrays import Data, Floats
from .._runtime.memory import require_memory
from .kernel_checks import looks_definite, own_copy, warn_of_kernel
from .options import ClassifierOptions
from .training_set import TrainingSet

# A fit holds about eight floats for each sample in each of its problems, and some for each problem.
_BYTES_PER_SLOT = 64
_BYTES_PER_PROBLEM = 256
# A training set of up to so many values, which take a megabyte, is kept with the model. A scorer
# is handed only the test fold, and two of the bounds are much tighter with the training samples.
_MOST_KEPT_VALUES = 2**17


class BinaryFit(NamedTuple):
    """The function found for one binary problem, on the kernel alone, without noise."""

    coefficients: Floats  #: signed α, for each sample of the problem
    intercept: float
    scores: Floats  #: y·f(x), for each sample of the problem
    weight_norm: float  #: ‖w‖, without the intercept; NaN if the kernel shows itself indefinite

    @classmethod
    def constant(cls, problem: BinaryProblem) -> "BinaryFit":
        """For a problem in which only one label has any weight."""
        n = len(problem.rows)
        return cls(np.zeros(n), problem.only_sign or 0.0, np.ones(n), 0.0)


class Fits(NamedTuple):
    """The same for all the binary problems. The first two are tables of samples by slots."""

    coefficients: Floats
    scores: Floats
    intercepts: Floats
    weight_norms: Floats


@dataclass(frozen=True)
class Assembly:
    """A training set cut into binary problems, whose solutions it puts together again."""

    options: ClassifierOptions
    data: TrainingSet
    scheme: Scheme

    @classmethod
    def split(cls, options: ClassifierOptions, data: TrainingSet, strategy: str = "ovr") -> Self:
        """Raises if the results of all the problems would not fit in memory."""
        scheme = Scheme(len(data.classes), strategy)
        n_slots = data.n_given * scheme.n_slots
        require_memory(
            _BYTES_PER_SLOT * n_slots + _BYTES_PER_PROBLEM * scheme.n_problems,
            f"Fitting {scheme.n_classes} classes on {data.n_given} rows",
            "Check that y holds classes rather than measurements, or merge rare classes.",
        )
        return cls(options, data, scheme)

    @cached_property
    def problems(self) -> list[BinaryProblem]:
        return self.scheme.problems(self.data.labels)

    def tabulate(self, fits: Sequence[BinaryFit]) -> Fits:
        shape = len(self.data.rows), self.scheme.n_slots
        coefficients, scores = np.zeros(shape), np.zeros(shape)
        for (rows, _, slots), fit in zip(self.problems, fits, strict=True):
            coefficients[rows, slots], scores[rows, slots] = fit.coefficients, fit.scores
        intercepts = np.array([fit.intercept for fit in fits], dtype=np.float64)
        weight_norms = np.array([fit.weight_norm for fit in fits], dtype=np.float64)
        return Fits(coefficients, scores, intercepts, weight_norms)

    def model(
        self,
        kernel: Kernel,
        fits: Fits,
        *,
        by_class: bool = False,
        keep_all: bool = False,
    ) -> FittedClassifier:
        """Support vectors are in the order of the samples, or else grouped ``by_class``.

        ``keep_all`` makes every sample a support vector, even with coefficients of 0.
        """
        data, coefficients = self.data, fits.coefficients
        support = np.flatnonzero(coefficients.any(axis=1) | keep_all)
        if by_class:
            support = support[np.argsort(data.labels[support], kind="stable")]
        samples, columns = data.to_keep(kernel, support, self.options.cache_bytes)
        return FittedClassifier(
            kernel=own_copy(kernel),
            fit_intercept=bool(self.options.fit_intercept),
            support=data.rows[support].astype(np.int32),
            samples=samples,
            columns=columns,
            dual_coef=np.ascontiguousarray(coefficients[support].T),
            intercepts=fits.intercepts,
            scheme=self.scheme,
            support_labels=data.labels[support].astype(np.int32),
            present=np.bincount(data.labels, minlength=self.scheme.n_classes) > 0,
        )

    def record(
        self,
        model: FittedClassifier,
        gram: Gram | None,
        fits: Fits,
        diagonal: Floats | None = None,
    ) -> TrainingRecord:
        """``gram`` is the kernel's own, without constant or noise.

        ``diagonal`` is k(x, x), if that is not the gram's, as when a linear one was centred.
        A kernel with a formula needs no gram if that is given.
        """
        data, asymmetry = self.data, gram.asymmetry if gram else 0.0
        warn_of_kernel(model.kernel, asymmetry)
        scores = fits.scores
        if len(data.rows) < data.n_given:
            scores = np.zeros((data.n_given, self.scheme.n_slots))
            scores[data.rows] = fits.scores
        labels = np.full(data.n_given, -1, np.int32)
        labels[data.rows] = data.labels
        whole_diagonal = np.zeros(data.n_given)
        whole_diagonal[data.rows] = gram.diagonal() if gram and diagonal is None else diagonal

        is_definite = model.kernel.positive_definite
        if is_definite is None and gram:
            is_definite = looks_definite(gram, np.searchsorted(data.rows, model.support))
        weight_norms = fits.weight_norms if is_definite else np.full(len(fits.intercepts), np.nan)
        return TrainingRecord(
            model=model,
            classes=data.classes,
            class_weight=data.class_weight,
            n_features=data.n_features,
            labels=labels,
            scores=scores,
            diagonal=whole_diagonal,
            weight_norms=weight_norms,
            provenance=replace(
                data.provenance(model.kernel, self.options.gamma, asymmetry),
                is_balanced=data.is_balanced,
                samples=self._small_training_set(model),
            ),
        )

    def _small_training_set(self, model: FittedClassifier) -> Data | None:
        """None also where the model has every sample anyway, or no bound could use them."""
        X = self.data.X
        if not (model.kernel.has_formula and len(model.support) < X.shape[0] == self.data.n_given):
            return None
        n_values = X.nnz if sp.issparse(X) else X.size
        return X.copy() if n_values <= _MOST_KEPT_VALUES else None
