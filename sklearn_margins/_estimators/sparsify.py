"""What ``sparsify`` returns for a ``weight_share``. Stored models name this module."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils.extmath import row_norms

from .._core.assembly import Assembly, BinaryFit
from .._core.data import read_training_set
from .._core.options import ClassifierOptions
from .._kernels import training_gram
from .._runtime.arrays import Data, Floats
from .kernel_machine import KernelClassifier

# What the other kernel classifiers take as parameters is fixed here.
_FIXED: dict[str, Any] = {
    "kernel": "linear",
    "degree": 1,
    "gamma": 0.0,
    "coef0": 0.0,
    "class_weight": None,
    "cache_size": 200,
    "random_state": None,
    "verbose": False,
}


class GivenLinearClassifier(KernelClassifier):
    """A linear classifier whose weights are given; ``fit`` only measures their margins.

    :func:`sparsify` returns one for ``weight_share``. It has the margin bounds, which hold for
    every w however it was chosen, and no others.

    Parameters
    ----------
    coef : {ndarray, sparse matrix} of shape (n_problems, n_features)
        The weights of each binary problem.
    intercept : ndarray of shape (n_problems,)
        The constant term of each.
    multi_class, normalize_kernel, fit_intercept : optional
        As in :class:`MaxMarginSVC`.
    """

    kernel, cache_size, n_jobs = _FIXED["kernel"], _FIXED["cache_size"], None

    def __init__(
        self,
        coef: Any,
        intercept: Floats,
        *,
        multi_class: str = "ovr",
        normalize_kernel: bool = False,
        fit_intercept: bool = True,
    ) -> None:
        self.coef = coef
        self.intercept = intercept
        self.multi_class = multi_class
        self.normalize_kernel = normalize_kernel
        self.fit_intercept = fit_intercept

    def fit(self, X: Data, y: Any) -> Self:
        options = ClassifierOptions.of(self, **_FIXED)
        data = read_training_set(self, options, X, y)
        assembly = Assembly.split(options, data, self.multi_class)
        kernel, problems = options.unresolved_kernel, assembly.problems
        constants = assembly.tabulate([BinaryFit.constant(problem) for problem in problems])
        model = assembly.model(kernel, constants)
        model = replace(model, coef=self.coef.copy(), intercepts=self.intercept.copy())

        values = model.evaluate(data.X, options.cache_bytes, lambda values: values)
        fits = [
            BinaryFit(np.zeros(len(rows)), intercept, signs * own[rows], norm)
            for (rows, signs, _), own, intercept, norm in zip(
                problems, values.T, model.intercepts, row_norms(self.coef), strict=True
            )
        ]
        gram = training_gram(kernel, data.X, 0)
        margins = assembly.margins(model, gram, assembly.tabulate(fits))
        self._adopt(assembly.fit(model, gram, [margins]))
        return self
