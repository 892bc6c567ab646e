"""What each kind of estimator needs in order to be fitted in many cells."""

import math
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import PredefinedSplit, check_cv

from .. import _parameters as rules
from .._bayes_point.options import BayesPointOptions
from .._bayes_point.prior import choose_kernel
from .._core.data import TrainingSet, read_training_set
from .._core.options import ClassifierOptions
from .._estimators.bayes_point import BayesPointClassifier
from .._estimators.kernel_machine import check_machine_parameters
from .._estimators.perceptron import KernelPerceptronClassifier
from .._estimators.svc import MaxMarginSVC
from .._kernels import Kernel
from .._runtime.arrays import Indices
from .._runtime.memory import MEGABYTE, as_bytes, share_cache
from .._runtime.notices import gathering_warnings
from .._selection.grid import C_grid, gamma_grid
from .._selection.svc_search import MaxMarginSVCCV, fixed_parameters
from .._svm.classifier.folds import shuffled_ranks
from .blocks import Block

_DEFAULT_FOLDS = 5
# However small a cell is, its share of the cache is not ample below this.
_LEAST_SHARE = 16 * MEGABYTE


class Template:
    """For an estimator that fits one model with one gamma, as the SVM and the perceptron do."""

    #: The time for each sample grows in proportion to the size of a cell.
    cell_size = 4000
    #: A cell's share of the cache holds a quarter of its kernel matrix in float32.
    bytes_per_entry = 1
    #: Whether a few of a cell's samples can determine its model.
    may_be_stable = True
    gives_log_odds = False

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def plain(self) -> Any:
        """The kernel machine itself."""
        return self.estimator

    def check(self) -> None:
        """This comes before any pass over the data, which may take hours."""
        check_machine_parameters(self.plain())
        if Kernel(self.estimator.kernel).is_precomputed:
            raise ValueError(
                "LocalClassifier cuts the space of features into cells, so it cannot take a "
                "precomputed kernel. Pass the features, and the kernel by name or as a callable."
            )

    def check_can_be_cut(self) -> None:
        """Refuse parameters that are about the whole training set."""
        if getattr(self.estimator, "slack_budget", None):
            raise ValueError(
                "slack_budget is a total over all the samples, and cannot be shared among cells. "
                "Use C."
            )

    def cache_share(self, cell_size: float) -> tuple[float, int]:
        """Megabytes for each cell, and how many may be fitted at once."""
        ample = max(self.bytes_per_entry * cell_size**2, _LEAST_SHARE)
        share, at_once = share_cache(as_bytes(self.estimator.cache_size), ample, math.inf)
        return share / MEGABYTE, at_once

    def for_cells(self, setup: Block, classes: Any, cache_size: float) -> Self:
        """With gamma="scale" as the setup samples give it."""
        estimator = clone(self.estimator).set_params(cache_size=cache_size, verbose=False)
        if Kernel(estimator.kernel).uses_gamma:
            estimator.set_params(**self._fixed_gamma(setup, classes))
        return type(self)(estimator)

    def for_one_cell(self, y: Any, seed: int) -> tuple[Any, dict[str, Any]]:
        """An unfitted estimator and, if it stands in for a search, the parameters that it got."""
        return clone(self.estimator).set_params(random_state=seed), {}

    @property
    def shared_gamma(self) -> float | None:
        """None if each cell chooses its own."""
        if not Kernel(self.estimator.kernel).uses_gamma:
            return 0.0
        gamma = getattr(self.estimator, "gamma", None)
        return float(gamma) if isinstance(gamma, Real) else None

    def _fixed_gamma(self, setup: Block, classes: Any) -> dict[str, Any]:
        return {"gamma": self._resolve(self.estimator.gamma, setup, classes)}

    def _resolve(self, gamma: Any, setup: Block, classes: Any) -> Any:
        if gamma not in ("scale", "auto"):
            return gamma
        plain = clone(self.plain()).set_params(gamma=gamma, class_weight=None)
        options = ClassifierOptions.of(plain)
        data = read_training_set(plain, options, *setup[:3], stream_classes=np.asarray(classes))
        return self._kernel(plain, data).gamma

    def _kernel(self, plain: Any, data: TrainingSet) -> Kernel:
        return data.resolve(ClassifierOptions.of(plain).unresolved_kernel, plain.gamma)


class _BayesPointTemplate(Template):
    #: The time for each sample grows with the square of the size of a cell.
    cell_size = 1000
    may_be_stable = False
    gives_log_odds = True

    def for_cells(self, setup: Block, classes: Any, cache_size: float) -> Self:
        template = super().for_cells(setup, classes, cache_size)
        if self.estimator.solver == "auto" and not self.estimator.label_noise:
            # With many classes, "auto" would take cores, whose matrices every cell must store.
            template.estimator.set_params(solver="ep")
        return template

    def _kernel(self, plain: Any, data: TrainingSet) -> Kernel:
        """Its "scale" leaves out outlying samples."""
        return choose_kernel(BayesPointOptions.of(plain), data, None, 1)


class _SearchTemplate(Template):
    #: A search holds all its distances too, which must take less than half of its share.
    bytes_per_entry = 12
    #: It reads all of a cell's samples, although its winner does not.
    may_be_stable = False

    def plain(self) -> Any:
        """One with the parameters that all the candidates share."""
        return MaxMarginSVC(**fixed_parameters(self.estimator))

    def check(self) -> None:
        super().check()
        if not self.estimator.refit:
            raise ValueError("LocalClassifier needs a model from each search. Remove refit=False.")

    def check_can_be_cut(self) -> None:
        cv = self.estimator.cv
        is_splitter = hasattr(cv, "split") and not isinstance(cv, PredefinedSplit)
        if not (cv is None or isinstance(cv, Integral) or is_splitter):
            raise ValueError(
                "Each cell needs folds of its own, so cv cannot be a list of splits. Pass a number "
                "of folds, or a splitter."
            )
        # A splitter that cannot split these samples would fail in every cell.
        next(check_cv(cv).split(np.zeros((self.cell_size, 1)), np.arange(self.cell_size) % 2))

    def for_one_cell(self, y: Any, seed: int) -> tuple[Any, dict[str, Any]]:
        search, _ = super().for_one_cell(y, seed)
        if folds := _usable_folds(search.cv, y, seed):
            return search.set_params(cv=folds), {}
        params = {"C": _middle(C_grid(search.Cs))}
        if not isinstance(search.gammas, Integral):  # It is one only if the kernel has no gamma.
            params["gamma"] = _middle(search.gammas)
        return self.plain().set_params(random_state=seed, **params), params

    def _fixed_gamma(self, setup: Block, classes: Any) -> dict[str, Any]:
        gammas = gamma_grid(self.estimator.gammas, lambda: self._resolve("scale", setup, classes))
        return {"gammas": [self._resolve(gamma, setup, classes) for gamma in gammas]}


_TEMPLATES: dict[type, type[Template]] = {
    MaxMarginSVC: Template,
    KernelPerceptronClassifier: Template,
    BayesPointClassifier: _BayesPointTemplate,
    MaxMarginSVCCV: _SearchTemplate,
}
ESTIMATOR = rules.NONE | rules.instance_of(
    tuple(_TEMPLATES),
    "a MaxMarginSVC, MaxMarginSVCCV, KernelPerceptronClassifier or BayesPointClassifier (put any "
    "other step before the LocalClassifier, in a Pipeline)",
)


def template_of(estimator: Any) -> Template:
    return next(_TEMPLATES[kind] for kind in type(estimator).__mro__ if kind in _TEMPLATES)(
        estimator
    )


def _usable_folds(cv: Any, y: Any, seed: int) -> list[tuple[Indices, Indices]]:
    """There are none if the cell has too few samples of a second class to choose by."""
    cv = _DEFAULT_FOLDS if cv is None else cv
    n_folds = int(cv) if isinstance(cv, Integral) else cv.get_n_splits(y)
    if np.sort(np.unique(y, return_counts=True)[1])[-2] < n_folds:
        return []
    if isinstance(cv, Integral):
        return _stratified_folds(y, n_folds, seed)
    try:
        with gathering_warnings():  # They are of the rare classes that most cells have.
            folds = list(cv.split(np.zeros((len(y), 1)), y))
    except ValueError:  # It has split other samples before the fit, so this too is a rare class.
        return []
    return [(train, test) for train, test in folds if len(np.unique(y[train])) > 1]


def _middle(values: Any) -> float:
    return sorted(values)[len(values) // 2]


def _stratified_folds(y: Any, n_folds: int, seed: int) -> list[tuple[Indices, Indices]]:
    """``StratifiedKFold`` warns of a class with few samples, and most cells have one."""
    folds = shuffled_ranks(y, seed) % n_folds
    return [(np.flatnonzero(folds != n), np.flatnonzero(folds == n)) for n in range(n_folds)]
