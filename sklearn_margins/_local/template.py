"""The estimator inside a ``LocalClassifier``, and what is settled once for all its cells."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import PredefinedSplit, check_cv

from .. import _parameters as rules
from .._estimators.bayes_point import BayesPointClassifier
from .._estimators.bayes_point_kernel import choose_kernel
from .._estimators.machine import check_machine_parameters
from .._estimators.options import BayesPointOptions, ClassifierOptions
from .._estimators.perceptron import KernelPerceptronClassifier
from .._estimators.svc import MaxMarginSVC
from .._estimators.training_set import read_training_set
from .._kernels import Kernel
from .._runtime.memory import MEGABYTE
from .._selection.svc_search import MaxMarginSVCCV, fixed_parameters, gamma_grid
from .blocks import Block

ESTIMATOR = rules.NONE | rules.instance_of(
    MaxMarginSVC | MaxMarginSVCCV | KernelPerceptronClassifier | BayesPointClassifier,
    "a MaxMarginSVC, MaxMarginSVCCV, KernelPerceptronClassifier or BayesPointClassifier (put any "
    "other step before the LocalClassifier, in a Pipeline)",
)
# The time for each sample grows with the size of a cell: in proportion for the SVM and the
# perceptron, and with its square for the Bayes point.
_CELL_SIZE, _BAYES_POINT_CELL_SIZE = 4000, 1000
# A cell's share of the cache holds a quarter of its kernel matrix in float32, and at least 16 MB.
# A search holds all its distances too, which must take less than half of its share.
_BYTES_PER_ENTRY, _BYTES_PER_ENTRY_OF_SEARCH, _LEAST_SHARE = 1, 12, 16 * MEGABYTE
_FEWEST_AT_ONCE = 2


def automatic_cell_size(estimator: Any) -> int:
    return _BAYES_POINT_CELL_SIZE if isinstance(estimator, BayesPointClassifier) else _CELL_SIZE


def plain_estimator(estimator: Any) -> Any:
    """The estimator itself or, for a search, one with the parameters that its candidates share."""
    if isinstance(estimator, MaxMarginSVCCV):
        return MaxMarginSVC(**fixed_parameters(estimator))
    return estimator


def check_estimator_can_be_local(estimator: Any) -> None:
    """This comes before any pass over the data, which may take hours."""
    check_machine_parameters(plain_estimator(estimator))
    if Kernel(estimator.kernel).is_precomputed:
        raise ValueError(
            "LocalClassifier cuts the space of features into cells, so it cannot take a "
            "precomputed kernel. Pass the features, and the kernel by name or as a callable."
        )
    if isinstance(estimator, MaxMarginSVCCV) and not estimator.refit:
        raise ValueError("LocalClassifier needs a model from each search. Remove refit=False.")


def check_estimator_can_be_cut(estimator: Any) -> None:
    """Refuse parameters that are about the whole training set."""
    if getattr(estimator, "slack_budget", None):
        raise ValueError(
            "slack_budget is a total over all the samples, and cannot be shared among cells. Use C."
        )
    cv = getattr(estimator, "cv", None)
    is_splitter = hasattr(cv, "split") and not isinstance(cv, PredefinedSplit)
    if not (cv is None or isinstance(cv, Integral) or is_splitter):
        raise ValueError(
            "Each cell needs folds of its own, so cv cannot be a list of splits. Pass a number of "
            "folds, or a splitter."
        )
    # A splitter that cannot split these samples would fail in every cell.
    next(check_cv(cv).split(np.zeros((_CELL_SIZE, 1)), np.arange(_CELL_SIZE) % 2))


def share_cache(estimator: Any, cell_size: float) -> tuple[float, int]:
    """Megabytes for each cell, and how many may be fitted at once, whatever the threads."""
    is_search = isinstance(estimator, MaxMarginSVCCV)
    ample = (_BYTES_PER_ENTRY_OF_SEARCH if is_search else _BYTES_PER_ENTRY) * cell_size**2
    at_once = max(int(estimator.cache_size / max(ample, _LEAST_SHARE) * MEGABYTE), _FEWEST_AT_ONCE)
    return estimator.cache_size / at_once, at_once


def make_template(estimator: Any, setup: Block, classes: Any, cache_size: float) -> Any:
    """The estimator for every cell, with gamma="scale" as the setup samples give it."""
    template = clone(estimator).set_params(cache_size=cache_size, verbose=False)
    is_bayes_point = isinstance(template, BayesPointClassifier)
    if is_bayes_point and template.solver == "auto" and not template.label_noise:
        template.set_params(solver="ep")  # With many classes, "auto" would leave no posterior.
    if not Kernel(template.kernel).uses_gamma:
        return template
    if not isinstance(template, MaxMarginSVCCV):
        if template.gamma in ("scale", "auto"):
            template.set_params(gamma=_resolve(template, template.gamma, setup, classes))
        return template
    gammas = gamma_grid(template.gammas, lambda: _resolve(template, "scale", setup, classes))
    return template.set_params(gammas=[_resolve(template, each, setup, classes) for each in gammas])


def _resolve(estimator: Any, gamma: float | str, setup: Block, classes: Any) -> float:
    if not isinstance(gamma, str):
        return gamma
    plain = clone(plain_estimator(estimator)).set_params(gamma=gamma, class_weight=None)
    options = ClassifierOptions.of(vars(plain))
    data = read_training_set(plain, options, *setup[:3], stream_classes=np.asarray(classes))
    if isinstance(plain, BayesPointClassifier):  # Its "scale" leaves out outlying samples.
        return choose_kernel(BayesPointOptions.of(vars(plain)), data, None, 1).gamma
    return data.resolve(options.unresolved_kernel, gamma).gamma
