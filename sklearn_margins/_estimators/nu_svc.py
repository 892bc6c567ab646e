"""The ν form of the support vector classifier."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
import sklearn.svm
from numpy.typing import ArrayLike

from .. import _parameters as rules
from .._core.data import read_training_set
from .._runtime.arrays import Data
from .._svm.classifier.train import train
from .._svm.options import NU, SvcOptions
from .support_vector_machine import SHARED_RULES, SupportVectorClassifier

# The options that are not parameters here. ν multiplies this C, in each binary problem.
_FIXED = {"C": 1.0, "slack_budget": None, "multi_class": "ovo", "fit_intercept": True}


class NuSVC(SupportVectorClassifier):
    """A support vector classifier that can take the place of :class:`sklearn.svm.NuSVC`.

    It is :class:`~sklearn_margins.MaxMarginSVC` with another knob. In place of the price ``C``, you
    say what share of the samples may fall short of the margin. Read more in :doc:`/guide/from-svc`.

    Parameters
    ----------
    nu : float in (0, 1], default=0.5
        In each pair of classes, at most this share of the samples falls short of the margin, and at
        least this share are support vectors. It cannot exceed twice the smaller class's share.
    kernel, degree, gamma, coef0, shrinking, probability, tol, cache_size : optional
        As in :class:`~sklearn_margins.MaxMarginSVC`.
    class_weight : dict or "balanced", default=None
        A weight for the samples of each class. The shares of ``nu`` are shares of the total weight,
        so with "balanced" every ``nu`` is feasible.
    verbose, max_iter, decision_function_shape, break_ties, random_state : optional
        As in :class:`~sklearn_margins.MaxMarginSVC`.
    normalize_kernel, n_jobs : optional
        As in :class:`~sklearn_margins.MaxMarginSVC`. scikit-learn's class lacks these two.

    Attributes
    ----------
    C_ : float or ndarray of shape (n_problems,)
        For each pair of classes, the ``C`` with which ``MaxMarginSVC`` gives the same function. All
        the attributes of that class are here too, and describe that same function.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from sklearn_margins import svm
    >>> X, y = make_moons(500, noise=0.2, random_state=0)
    >>> model = svm.NuSVC(nu=0.2).fit(X, y)
    >>> round(len(model.support_) / len(X), 1)
    0.2
    """

    _rules: ClassVar[dict[str, rules.Rule]] = SHARED_RULES | {"nu": NU}
    _sklearn_class = sklearn.svm.NuSVC

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: ArrayLike = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: dict[Any, float] | str | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: int | np.random.RandomState | None = None,
        normalize_kernel: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.nu = nu
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.normalize_kernel = normalize_kernel
        self.n_jobs = n_jobs

    def fit(self, X: Data, y: Any, sample_weight: Any = None) -> Self:
        """Fit the classifier to the training samples.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training samples. With ``kernel="precomputed"``, the square matrix of their kernel
            values. With a callable kernel, any sequence that the kernel accepts.
        y : array-like of shape (n_samples,)
            The class of each sample.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of k counts as k copies of the sample, and a weight of 0 leaves it out.

        Returns
        -------
        self
            The fitted estimator.
        """
        with self._fitting():
            options = SvcOptions.of(self, **_FIXED, nu=float(self.nu))
            self._adopt(train(read_training_set(self, options, X, y, sample_weight), options))
        return self
