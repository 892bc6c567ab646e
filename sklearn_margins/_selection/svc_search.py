"""Choose C and gamma by cross-validation, sharing the work that a grid search repeats."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.model_selection import check_cv
from sklearn.utils import column_or_1d
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .. import _parameters as rules
from .._certificates.parts import time_order_caveats
from .._core.data import TrainingSet, read_training_set, read_weights
from .._core.evidence import Caveat
from .._core.persistence import all_or_nothing
from .._core.setup import using_setup
from .._core.validation import read_samples
from .._estimators.base import Traits, evidence_of, install_evidence
from .._estimators.svc import SVC_RULES, MaxMarginSVC
from .._kernels import Kernel, shared_points
from .._runtime.arrays import Data, Floats
from .._runtime.cluster import distribute
from .._runtime.dask_collections import together_in_memory
from .._runtime.memory import as_bytes, share_cache
from .._runtime.progress import Progress
from .._runtime.threads import thread_pool
from .._svm.options import SvcOptions
from .._svm.solver import KernelMatrix
from .grid import C_grid, gamma_grid
from .scoring import (
    ONLY_SCORE,
    apply_scorers,
    names_several,
    read_scoring,
    routing_is_enabled,
    stated_requests,
    weight_request,
    weights_if_accepted,
)
from .search_results import mark_winner, parameter_columns, rank_scores, scored_folds
from .svc_folds import Search, Trial, score_trial
from .wrapper import Wrapper

_SEARCH_ONLY = ("Cs", "gammas", "cv", "scoring", "refit")
_SCORER = "scorer_"  # before a scorer's name in the router, where "splitter" is taken
# A trial's cache is ample if it holds half of the kernel matrix in float32.
_AMPLE_BYTES_PER_ENTRY = 2
_GROUPED = Caveat(
    "The training samples come in groups, so they are not independent draws.",
    "Hold out whole groups, and pass them to certify as X, y and groups.",
)


class MaxMarginSVCCV(Wrapper):
    """:class:`MaxMarginSVC` with ``C`` and ``gamma`` chosen by cross-validation.

    It gives the scores that ``GridSearchCV`` would, to within the solver's tolerance, in much less
    time. It computes the distances between the samples once, for all folds and all values of gamma,
    and starts each fit from the solution for the last value of C. Read more in :doc:`/guide/svm`.

    Parameters
    ----------
    Cs : int or sequence of float, default=5
        The values of C to try. An integer means that many values, spaced evenly on a log scale from
        0.1 to 1000.
    gammas : int or sequence of float or str, default=5
        The values of gamma to try. An integer means that many values, each 4 times the last,
        centred on the value of ``gamma="scale"``. It is ignored for a kernel that has no gamma.
    cv : int, splitter or iterable of splits, default=5
        The folds, as in ``GridSearchCV``. An integer means that many stratified folds.
    scoring : str, callable, list or dict, default=None
        The score to choose by, and that ``score`` returns, as in ``GridSearchCV``. None means
        accuracy. The ``bound_*`` scorers can be used. Scores of probabilities cannot, because the
        candidates are not calibrated.
    refit : bool, str or callable, default=True
        Whether to fit the best candidate on all the samples. With several scores, give the name of
        the one that decides. A callable takes ``cv_results_`` and returns the index of the best
        candidate.
    kernel, degree, coef0, normalize_kernel, fit_intercept, multi_class : optional
        As in :class:`MaxMarginSVC`.
    class_weight, tol, max_iter, shrinking, probability, random_state : optional
        As in :class:`MaxMarginSVC`.
    decision_function_shape, break_ties, n_jobs : optional
        As in :class:`MaxMarginSVC`.
    cache_size : float, default=1000
        The memory for distances and kernel values, in megabytes, shared by all threads. The
        distances are kept only if half of it holds them, at four bytes for each pair of samples.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    cv_results_ : dict of ndarray
        The columns of parameters and of test scores that ``GridSearchCV`` has, with the candidates
        in the same order.
    best_params_ : dict
        The best candidate's ``C`` and, if the kernel has one, its ``gamma``.
    best_score_ : float
        The mean score of that candidate.
    best_index_ : int
        Its position in ``cv_results_``.
    best_estimator_ : MaxMarginSVC
        That candidate, fitted on all the samples.
    n_splits_ : int
        The number of folds.
    n_iter_ : ndarray
        The ``n_iter_`` of ``best_estimator_``.
    classes_ : ndarray of shape (n_classes,)
        The class labels.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn_margins import MaxMarginSVCCV
    >>> X, y = load_digits(return_X_y=True)
    >>> search = MaxMarginSVCCV(Cs=[0.1, 10], gammas=[1e-3, 1e-1], cv=3).fit(X, y)
    >>> search.best_params_
    {'C': 10, 'gamma': 0.001}
    """

    _inner_name = "best_estimator_"
    _traits = Traits(is_preset_search=True, takes_setup=True)
    # The splitter asks for groups, if it needs them.
    __metadata_request__fit: ClassVar[dict[str, Any]] = {"groups": False}

    def __init__(
        self,
        *,
        Cs: int | Sequence[float] = 5,
        gammas: int | Sequence[float | str] = 5,
        cv: Any = 5,
        scoring: Any = None,
        refit: bool | str | Callable[[dict[str, Any]], int] = True,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        normalize_kernel: bool = False,
        fit_intercept: bool = True,
        multi_class: str = "ovo",
        class_weight: dict[Any, float] | str | None = None,
        tol: float = 1e-3,
        max_iter: int = -1,
        shrinking: bool = True,
        probability: bool = False,
        random_state: int | np.random.RandomState | None = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        n_jobs: int | None = None,
        cache_size: float = 1000,
        verbose: bool | int = False,
    ) -> None:
        self.Cs = Cs
        self.gammas = gammas
        self.cv = cv
        self.scoring = scoring
        self.refit = refit
        self.kernel = kernel
        self.degree = degree
        self.coef0 = coef0
        self.normalize_kernel = normalize_kernel
        self.fit_intercept = fit_intercept
        self.multi_class = multi_class
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.shrinking = shrinking
        self.probability = probability
        self.random_state = random_state
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.n_jobs = n_jobs
        self.cache_size = cache_size
        self.verbose = verbose

    def fit(
        self, X: Data, y: Any, sample_weight: Any = None, groups: Any = None, **params: Any
    ) -> Self:
        """Score every candidate on every fold, then refit the best.

        Parameters
        ----------
        X, y, sample_weight : array-like
            As in :meth:`MaxMarginSVC.fit`. Weights also go to the scorers that take them.
        groups : array-like of shape (n_samples,), default=None
            For a splitter that keeps groups together.
        **params : dict
            With metadata routing enabled, whatever else the splitter or a scorer requests.

        Returns
        -------
        self
        """
        fixed = fixed_parameters(self)
        rules.check_parameters(self, {name: SVC_RULES[name] for name in fixed})
        scorers = read_scoring(self.scoring)
        if not callable(self.scoring):  # a function's scores are known only once it has run
            self._check_refit(list(scorers), names_several(self.scoring))
        X, y, sample_weight, groups, params = together_in_memory(
            type(self).__name__, X, y, sample_weight, groups, params
        )
        split_params, score_params = self._route("fit", sample_weight, groups=groups, **params)
        if routing_is_enabled() and self._own_request("fit") is False:
            sample_weight = None
        with all_or_nothing(self), thread_pool(self.n_jobs):
            options = SvcOptions.of(MaxMarginSVC(**fixed))
            data = read_training_set(self, options, X, y, sample_weight)
            kernel = options.unresolved_kernel
            Cs, gammas = self._grid(data, kernel)
            rows, labels = read_samples(self, X, kernel, reset=True), column_or_1d(y)
            cv = check_cv(self.cv, labels, classifier=True)
            splits = list(cv.split(rows, labels, **split_params))
            if not splits:
                raise ValueError("cv gave no splits. Pass a splitter, or a list that is not empty.")
            is_fitted_grid = isinstance(self.gammas, Integral) and gammas != [None]
            caveats = list(time_order_caveats(cv))
            if groups is not None:
                caveats.append(_GROUPED)
            shared, cache_bytes = self._share_kernel(data.resolve(kernel, gammas[0]), rows)
            search = Search(
                X=rows,
                y=labels,
                sample_weight=read_weights(sample_weight, data.n_given),
                params=fixed | {"probability": False, "verbose": False},
                Cs=sorted({float(C) for C in Cs}),
                scorers=scorers,
                score_params=score_params,
                checked=not (self.scoring is None or isinstance(self.scoring, str)),
                setup=data.setup,
                caveats=tuple(caveats),
                has_read_gammas=is_fitted_grid and not data.has_setup,
                shared=shared,
                cache_bytes=cache_bytes,
            )
            scores = self._score_grid(search, Cs, gammas, splits)

            self.classes_, self.n_splits_ = data.classes, len(splits)
            for stale in [name for name in vars(self) if name.startswith("best_")]:
                delattr(self, stale)
            self._record_results(Cs, gammas, scores)
            if self.refit:
                best = MaxMarginSVC(**fixed, **self.best_params_)
                with using_setup(best, data.setup):
                    best.fit(X, y, sample_weight)
                install_evidence(best, search.marked(best.gamma_, evidence_of(best)))
                mark_winner(best, len(Cs) * len(gammas))
                self.best_estimator_, self.n_iter_ = best, best.n_iter_
        return self

    @available_if(lambda self: self._offers("score"))
    def score(self, X: Data, y: Any, sample_weight: Any = None, **params: Any) -> float:
        """Score ``best_estimator_`` by the score that chose it, as ``GridSearchCV`` does."""
        check_is_fitted(self, "best_estimator_")
        best, scorers = self.best_estimator_, read_scoring(self.scoring)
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

    def get_metadata_routing(self) -> MetadataRouter:
        """Say which metadata the search takes itself, and which go to its splitter and scorers.

        Returns
        -------
        MetadataRouter
        """
        own, scorers = super().get_metadata_routing(), read_scoring(self.scoring)
        if self.scoring is None:  # the search's own request for score stands for the scorer's
            scorers = {ONLY_SCORE: own}
        requests = {_SCORER + name: stated_requests(each) for name, each in scorers.items()}
        if all(weight_request(each, "score") is not None for each in scorers.values()):
            own = get_routing_for_object(own)
            own.score.add_request(param="sample_weight", alias=False)  # the scorers decide
        to_split = MethodMapping().add(caller="fit", callee="split")
        to_score = MethodMapping().add(caller="fit", callee="score")
        return (
            MetadataRouter(owner=type(self).__name__)
            .add_self_request(own)
            .add(splitter=self.cv, method_mapping=to_split)
            .add(method_mapping=to_score.add(caller="score", callee="score"), **requests)
        )

    def __sklearn_tags__(self) -> Any:
        return MaxMarginSVC(kernel=self.kernel).__sklearn_tags__()

    def _offers(self, method: str) -> bool:
        if not self.refit:
            raise AttributeError(f"{method} is not available when refit=False")
        return hasattr(MaxMarginSVC(probability=self.probability), method)

    def _own_request(self, method: str) -> Any:
        return weight_request(super().get_metadata_routing(), method)

    def _route(
        self, method: str, sample_weight: Any, **params: Any
    ) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
        """The splitter's keywords, and each scorer's.

        A scorer that has not said whether it wants weights gets those that the search uses.
        """
        scorers = read_scoring(self.scoring)
        if not routing_is_enabled():
            if unknown := sorted(set(params) - {"groups"}):
                raise ValueError(
                    f"Passing {unknown} to {method} needs "
                    "sklearn.set_config(enable_metadata_routing=True)."
                )
            return params, {
                name: weights_if_accepted(name, scorer, sample_weight)
                for name, scorer in scorers.items()
            }
        given = params | {"sample_weight": sample_weight}
        routed = process_routing(self, method, **{k: v for k, v in given.items() if v is not None})
        score_params = {}
        for name, scorer in scorers.items():
            request = (
                self._own_request("score")
                if self.scoring is None
                else weight_request(scorer, "score")
            )
            score_params[name] = dict(routed[_SCORER + name]["score"])
            if request is None and self._own_request(method) is not False:
                score_params[name] |= weights_if_accepted(name, scorer, sample_weight)
        return dict(routed["splitter"]["split"]) if method == "fit" else {}, score_params

    def _check_refit(self, names: list[str], several: bool) -> None:
        named = rules.one_of(*names) | rules.Rule("False", lambda value: value is False)
        rule = (named if several else rules.BOOLEAN) | rules.CALLABLE
        rules.check_value("MaxMarginSVCCV", "refit", self.refit, rule)

    def _grid(self, data: TrainingSet, kernel: Kernel) -> tuple[list[Any], list[Any]]:
        """The gammas are ``[None]`` for a kernel that has none."""
        Cs = C_grid(self.Cs)
        if not kernel.uses_gamma:
            return Cs, [None]

        return Cs, gamma_grid(self.gammas, lambda: data.resolve(kernel, "scale").gamma)

    def _share_kernel(self, kernel: Kernel, X: Data) -> tuple[Any, float]:
        """What the matrices of all trials are made from, and the bytes of cache that it leaves."""
        cache_bytes = as_bytes(self.cache_size)
        if kernel.uses_gamma:
            points, taken = shared_points(kernel, X, cache_bytes)
            return points, cache_bytes - taken
        matrix = KernelMatrix(kernel, X, cache_bytes, bool(self.fit_intercept))
        return matrix, cache_bytes - matrix.grams.float64.n_bytes

    def _score_grid(
        self, search: Search, Cs: list[Any], gammas: list[Any], splits: list[Any]
    ) -> dict[str, Floats]:
        """For each score, a candidates × folds array."""
        everyone = np.arange(len(search.y))
        splits = [(everyone[train], everyone[test]) for train, test in splits]
        trials = [
            Trial(train, test, "auto" if gamma is None else gamma)
            for gamma in gammas
            for train, test in splits
        ]
        ample = _AMPLE_BYTES_PER_ENTRY * len(everyone) ** 2
        cache_bytes, at_once = share_cache(search.cache_bytes, ample, len(trials))
        search = replace(search, cache_bytes=cache_bytes)
        with Progress(type(self).__name__, len(trials), self.verbose) as progress:
            by_trial = distribute(score_trial, search, trials, at_once, progress.report)
        places = [search.Cs.index(float(C)) for C in Cs]
        return {
            name: np.reshape(
                [[scores[place][name] for scores in by_trial] for place in places],
                (-1, len(splits)),
            )
            for name in by_trial[0][0]
        }

    def _record_results(self, Cs: list[Any], gammas: list[Any], scores: dict[str, Floats]) -> None:
        several = names_several(self.scoring) or list(scores) != [ONLY_SCORE]
        self._check_refit(list(scores), several)
        grid = [{"C": C} if g is None else {"C": C, "gamma": g} for C in Cs for g in gammas]
        results = parameter_columns(grid)
        for name, table in scores.items():
            results |= {f"split{fold}_test_{name}": column for fold, column in enumerate(table.T)}
            scored = scored_folds(name, table)
            with np.errstate(invalid="ignore"):  # an infinite score has no spread
                means, results[f"std_test_{name}"] = scored.mean(axis=1), scored.std(axis=1)
            results[f"mean_test_{name}"] = means
            results[f"rank_test_{name}"] = rank_scores(means)
        self.cv_results_ = results
        if callable(self.refit):
            self.best_index_ = self.refit(results)
            index = rules.Rule("the index of a candidate", lambda index: index in range(len(grid)))
            rules.check_value("MaxMarginSVCCV", "refit(cv_results_)", self.best_index_, index)
        elif self.refit or not several:
            deciding = self.refit if several else ONLY_SCORE
            self.best_index_ = int(results[f"rank_test_{deciding}"].argmin())
            self.best_score_ = float(results[f"mean_test_{deciding}"][self.best_index_])
            if np.isnan(self.best_score_):
                raise ValueError(
                    f"Every candidate's mean_test_{deciding} is NaN, so none is the best. Use "
                    "a cv whose every test fold has all the classes, or scoring='accuracy'."
                )
        else:
            return
        self.best_params_ = grid[self.best_index_]


def fixed_parameters(search: MaxMarginSVCCV) -> dict[str, Any]:
    """The parameters that all the candidates share."""
    return {k: v for k, v in search.get_params(deep=False).items() if k not in _SEARCH_ONLY}
