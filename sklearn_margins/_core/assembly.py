"""From the function that a solver found for each binary problem, to a model and its margins."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from .._kernels import Gram, Kernel
from .._runtime.arrays import Data, Floats, Mask
from .._runtime.memory import require_memory
from .data import TrainingSet
from .evidence import Evidence, Fit, Part
from .kernel_checks import looks_definite, own_copy, warn_of_kernel
from .margins import Margins
from .model import FittedClassifier
from .multiclass import BinaryProblem, Scheme
from .options import ClassifierOptions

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


class Functions(NamedTuple):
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
            f"Fitting {scheme.n_classes} classes on {data.n_given} samples",
            "Check that y holds classes rather than measurements, or merge rare classes.",
        )
        return cls(options, data, scheme)

    @cached_property
    def problems(self) -> list[BinaryProblem]:
        return self.scheme.problems(self.data.labels)

    def tabulate(self, fits: Sequence[BinaryFit]) -> Functions:
        shape = len(self.data.rows), self.scheme.n_slots
        coefficients, scores = np.zeros(shape), np.zeros(shape)
        for (rows, _, slots), fit in zip(self.problems, fits, strict=True):
            coefficients[rows, slots], scores[rows, slots] = fit.coefficients, fit.scores
        intercepts = np.array([fit.intercept for fit in fits], dtype=np.float64)
        weight_norms = np.array([fit.weight_norm for fit in fits], dtype=np.float64)
        return Functions(coefficients, scores, intercepts, weight_norms)

    def model(
        self,
        kernel: Kernel,
        fits: Functions,
        *,
        by_class: bool = False,
        also_keep: Mask | bool = False,
        **particulars: Any,
    ) -> FittedClassifier:
        """Support vectors are in the order of the samples, or else grouped ``by_class``.

        ``also_keep`` marks samples that are to be support vectors even with coefficients of 0.
        ``particulars`` are further fields of the model.
        """
        data, coefficients = self.data, fits.coefficients
        support = np.flatnonzero(coefficients.any(axis=1) | also_keep)
        if by_class:
            support = support[data.labels[support].argsort(kind="stable")]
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
            **particulars,
        )

    def margins(
        self,
        model: FittedClassifier,
        gram: Gram | None,
        fits: Functions,
        diagonal: Floats | None = None,
        **particulars: Any,
    ) -> Margins:
        """``gram`` is the kernel's own, without constant or noise.

        ``diagonal`` is k(x, x), if that is not the gram's, as when a linear one was centred.
        A kernel with a formula needs no gram if that is given. ``particulars`` are further fields.
        """
        data = self.data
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
        return Margins(
            model=model,
            n_features=data.n_features,
            labels=labels,
            scores=scores,
            diagonal=whole_diagonal,
            weight_norms=weight_norms,
            setup_rows=data.setup.rows,
            cache_bytes=self.options.cache_bytes,
            **particulars,
        )

    def fit(
        self, model: FittedClassifier, gram: Gram | None, parts: Iterable[Part], **attributes: Any
    ) -> Fit:
        """``parts`` are the evidence: the margins, and whatever more the algorithm proves."""
        data, asymmetry = self.data, gram.asymmetry if gram else 0.0
        warn_of_kernel(model.kernel, asymmetry)
        provenance = replace(
            data.provenance(model.kernel, self.options.gamma, asymmetry),
            classes=data.classes,
            is_balanced=data.is_balanced,
            samples=self.small_training_set if self._could_use_samples(model) else None,
        )
        attributes |= {"classes_": data.classes.copy(), "class_weight_": data.class_weight.copy()}
        return Fit(model, Evidence(provenance, tuple(parts)), attributes)

    @cached_property
    def small_training_set(self) -> Data | None:
        """A copy of the samples, if they are few."""
        X = self.data.X
        return X.copy() if (X.nnz if sp.issparse(X) else X.size) <= _MOST_KEPT_VALUES else None

    def _could_use_samples(self, model: FittedClassifier) -> bool:
        """Not if the model has every sample anyway, or no bound could use them."""
        data = self.data
        return model.kernel.has_formula and len(model.support) < len(data.rows) == data.n_given
