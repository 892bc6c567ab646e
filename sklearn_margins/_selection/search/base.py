"""The fit of a search, from its arguments to its attributes."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils import column_or_1d
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ... import _parameters as rules
from ..._certificates.parts import time_order_caveats
from ..._core.data import WeightedSamples, read_weights
from ..._core.evidence import Caveat
from ..._core.options import KernelOptions
from ..._core.persistence import all_or_nothing
from ..._core.setup import using_setup
from ..._core.validation import read_samples
from ..._estimators.base import Traits, evidence_of, install_evidence, model_of
from ..._estimators.kernel_machine import MACHINE_RULES, check_machine_parameters
from ..._kernels import Kernel, shared_points
from ..._runtime.arrays import Data
from ..._runtime.dask_collections import together_in_memory
from ..._runtime.memory import as_bytes
from ..._runtime.notices import gathering_warnings, warn
from ..._runtime.threads import thread_pool
from ..._svm.options import UnitsWarning
from ..._svm.solver import KernelMatrix
from ..folds import Splits
from ..scoring import ONLY_SCORE, apply_scorers, names_several, routing_is_enabled
from ..search_results import mark_winner, parameter_columns
from .adaptive import AUTO, KERNELS, search_adaptively
from .feature_weights import importances
from .grid import Axes, gamma_grid, search_grid
from .routing import RoutesToScorers
from .scoreboard import Results
from .trials import Search

_SEARCH_ONLY = ("Cs", "gammas", "epsilons", "cv", "scoring", "refit")
_KERNEL = rules.one_of(AUTO) | MACHINE_RULES["kernel"]
_GROUPED = Caveat(
    "The training samples come in groups, so they are not independent draws.",
    "Hold out whole groups, and pass them to certify as X, y and groups.",
)
_ADAPTIVE = Caveat(
    "kernel='auto' learns the candidates, and the weights of the features, from the training "
    "samples.",
    "Pass held-out samples to certify, or wrap the search in CertifiedClassifier or "
    "CertifiedRegressor.",
)
_SCALED = Caveat(
    "C or epsilon was set by the spread of the training targets.",
    "Give Cs and epsilons as lists that are fixed in advance, pass held-out samples to certify, or "
    "wrap the search in CertifiedRegressor.",
)


class KernelSearch(RoutesToScorers):
    """A subclass names its machine, reads its targets, and says which values of C suit them."""

    _inner_name = "best_estimator_"
    _machine: ClassVar[Any]
    #: The class that does its trials.
    _fold: ClassVar[Any]
    #: Whether the last fit's candidates were fixed in advance, or can be paid for as if they were.
    _is_preset = True

    def fit(
        self, X: Data, y: Any, sample_weight: Any = None, groups: Any = None, **params: Any
    ) -> Self:
        """Score the candidates on the folds, then refit the best.

        Parameters
        ----------
        X, y, sample_weight : array-like
            As for ``best_estimator_``. Weights also go to the scorers that take them.
        groups : array-like of shape (n_samples,), default=None
            For a splitter that keeps groups together.
        **params : dict
            With metadata routing enabled, whatever else the splitter or a scorer requests.

        Returns
        -------
        self
        """
        rules.check_value(type(self).__name__, "kernel", self.kernel, _KERNEL)
        machine = shared_machine(self)
        check_machine_parameters(machine, type(self).__name__)
        if not callable(self.scoring):  # a function's scores are known only once it has run
            self._check_refit(list(self._scorers), names_several(self.scoring))
        X, y, sample_weight, groups, params = together_in_memory(
            type(self).__name__, X, y, sample_weight, groups, params
        )
        split_params, score_params = self._route("fit", sample_weight, groups=groups, **params)
        if routing_is_enabled() and self._own_request("fit") is False:
            sample_weight = None
        with all_or_nothing(self), thread_pool(self.n_jobs):
            for stale in [name for name in vars(self) if name.endswith("_")]:
                delattr(self, stale)
            data, axes = self._read(machine, X, y, sample_weight)
            kernel = KernelOptions.of(machine, fit_intercept=True).unresolved_kernel
            rows, targets = read_samples(self, X, kernel, reset=True), column_or_1d(y)
            cv = self._splitter(targets)
            splits = _read_splits(cv.split(rows, targets, **split_params), len(targets))
            gammas = self._gammas(data, kernel)
            chosen = (_ADAPTIVE,) if self.kernel == AUTO else (_SCALED,) * axes.are_scaled
            caveats = (*time_order_caveats(cv), *(_GROUPED,) * (groups is not None), *chosen)
            has_read_gammas = (
                bool(gammas) and isinstance(self.gammas, Integral) and not data.has_setup
            )
            shared, cache_bytes = self._share_kernel(data, kernel, rows, gammas)
            search = Search(
                title=type(self).__name__,
                verbose=self.verbose,
                fold=self._fold,
                X=rows,
                y=targets,
                sample_weight=read_weights(sample_weight, data.n_given),
                params=self._params_in_folds(machine.get_params()),
                scorers=self._scorers,
                has_default_score=self.scoring is None,
                score_params=score_params,
                checked=not (self.scoring is None or isinstance(self.scoring, str)),
                setup=data.setup,
                caveats=caveats,
                has_read_gammas=has_read_gammas,
                shared=shared,
                cache_bytes=cache_bytes,
            )
            if self.kernel == AUTO:
                results = search_adaptively(search, splits, axes, self.refit)
            else:
                results = search_grid(search, splits, axes, gammas)
            self.n_splits_, self._is_preset = len(splits), not chosen
            self._record_results(results)
            if self.refit:
                self._refit(machine.set_params(**results.also_needed), search, X, y, sample_weight)
            if self.refit and self.kernel == AUTO:
                self.feature_importances_ = importances(
                    model_of(self.best_estimator_), data.X, as_bytes(self.cache_size)
                )
        return self

    @available_if(lambda self: self._offers("score"))
    def score(self, X: Data, y: Any, sample_weight: Any = None, **params: Any) -> float:
        """Score ``best_estimator_`` by the score that chose it, as ``GridSearchCV`` does."""
        check_is_fitted(self, "best_estimator_")
        best, scorers = self.best_estimator_, self._scorers
        if self.refit in scorers:
            scorers = {str(self.refit): scorers[str(self.refit)]}
        X, y, sample_weight, params = together_in_memory(
            type(self).__name__, X, y, sample_weight, params
        )
        _, score_params = self._route("score", sample_weight, **params)
        scores = apply_scorers(scorers, best, X, y, score_params)
        if len(scores) > 1 and callable(self.refit):
            raise ValueError("With several scores, score needs refit to name the one that decides.")
        return scores[str(self.refit)] if len(scores) > 1 else scores.popitem()[1]

    def __sklearn_tags__(self) -> Any:
        return self._machine(kernel=self.kernel).__sklearn_tags__()

    @property
    def _traits(self) -> Traits:  # type: ignore[override]
        return Traits(is_preset_search=self._is_preset, takes_setup=True)

    def _read(self, machine: Any, X: Data, y: Any, weights: Any) -> tuple[WeightedSamples, Axes]:
        """The checked samples, and the values of C and of any epsilon to try on them."""
        raise NotImplementedError

    def _params_in_folds(self, params: dict[str, Any]) -> dict[str, Any]:
        return params | {"verbose": False}

    def _offers(self, method: str) -> bool:
        if not self.refit:
            raise AttributeError(f"{method} is not available when refit=False")
        return hasattr(vars(self).get(self._inner_name) or shared_machine(self), method)

    def _check_refit(self, names: list[str], several: bool) -> None:
        named = rules.one_of(*names) | rules.Rule("False", lambda value: value is False)
        rule = (named if several else rules.BOOLEAN) | rules.CALLABLE
        rules.check_value(type(self).__name__, "refit", self.refit, rule)

    def _splitter(self, y: Any) -> Any:
        cv = check_cv(self.cv, y, classifier=is_classifier(self))
        if self.kernel == AUTO and (self.cv is None or isinstance(self.cv, Integral)):
            # Candidates are dropped after one fold, which in a sorted table is unlike the others.
            return type(cv)(cv.n_splits, shuffle=True, random_state=0)
        return cv

    def _gammas(self, data: WeightedSamples, kernel: Kernel) -> list[Any]:
        """Those of a grid. There are none for a kernel without a gamma, or with kernel="auto"."""
        if self.kernel == AUTO and not rules.integer(1).allows(self.gammas):
            raise ValueError(
                "With kernel='auto' the search finds gamma itself, since a value means something "
                "else for each kernel. Leave gammas out, or name a kernel."
            )
        if self.kernel == AUTO or not kernel.uses_gamma:
            return []
        owner = type(self).__name__
        return gamma_grid(owner, self.gammas, lambda: data.resolve(kernel, "scale").gamma)

    def _share_kernel(
        self, data: WeightedSamples, kernel: Kernel, X: Data, gammas: list[Any]
    ) -> tuple[Any, float]:
        """What the matrices of all trials are made from, and the bytes of cache that it leaves."""
        cache_bytes = as_bytes(self.cache_size)
        if self.kernel == AUTO or not all(map(np.isscalar, gammas)):
            return None, cache_bytes
        if kernel.uses_gamma:
            points, taken = shared_points(data.resolve(kernel, gammas[0]), X, cache_bytes)
            return points, cache_bytes - taken
        matrix = KernelMatrix(kernel, X, cache_bytes, bool(getattr(self, "fit_intercept", True)))
        return matrix, cache_bytes - matrix.grams.float64.n_bytes

    def _record_results(self, results: Results) -> None:
        several = names_several(self.scoring) or list(results.scores) != [ONLY_SCORE]
        self._check_refit(list(results.scores), several)
        grid = results.params
        self.cv_results_ = columns = parameter_columns(grid) | results.score_columns()
        if callable(self.refit):
            self.best_index_ = self.refit(columns)
            index = rules.Rule("the index of a candidate", lambda index: index in range(len(grid)))
            rules.check_value(type(self).__name__, "refit(cv_results_)", self.best_index_, index)
        elif self.refit or not several:
            deciding = self.refit if several else ONLY_SCORE
            self.best_index_ = int(columns[f"rank_test_{deciding}"].argmin())
            self.best_score_ = float(columns[f"mean_test_{deciding}"][self.best_index_])
            if np.isnan(self.best_score_):
                raise ValueError(
                    f"Every candidate's mean_test_{deciding} is NaN, so none is the best. Use "
                    "a cv whose every test fold has all the classes, or scoring='accuracy'. For a "
                    "regression, R² needs at least two samples in each."
                )
        else:
            return
        self.best_params_ = grid[self.best_index_]

    def _refit(self, best: Any, search: Search, X: Data, y: Any, sample_weight: Any) -> None:
        best.set_params(**self.best_params_)
        with using_setup(best, search.setup), gathering_warnings() as notices:
            best.fit(X, y, sample_weight)
        for notice in notices:
            if self._is_preset or notice.category is not UnitsWarning:  # The search has set those.
                warn(*notice)
        install_evidence(best, search.marked(model_of(best).kernel, evidence_of(best)))
        if self._is_preset:
            mark_winner(best, len(self.cv_results_["params"]))
        self.best_estimator_, self.n_iter_ = best, best.n_iter_


def shared_machine(search: KernelSearch) -> Any:
    """An unfitted machine with the parameters that all the candidates share."""
    params = {k: v for k, v in search.get_params(deep=False).items() if k not in _SEARCH_ONLY}
    if search.kernel == AUTO:
        params["kernel"] = KERNELS[0]
    return search._machine(**params)  # noqa: SLF001  (a method would be public)


def axes_on(search: KernelSearch, X: Data, y: Any, weights: Any) -> Axes:
    """The values of C and of any epsilon that it would try on these samples."""
    return clone(search)._read(shared_machine(search), X, y, weights)[1]  # noqa: SLF001


def _read_splits(splits: Any, n_samples: int) -> Splits:
    everyone = np.arange(n_samples)
    if not (splits := [(everyone[train], everyone[test]) for train, test in splits]):
        raise ValueError("cv gave no splits. Pass a splitter, or a list that is not empty.")
    return splits
