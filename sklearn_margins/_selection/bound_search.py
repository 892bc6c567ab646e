"""Choose among parameters by a bound, with one fit for each."""

import time
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import ParameterGrid
from sklearn.utils.parallel import Parallel, delayed

from .. import _parameters as rules
from .._certificates.bound import DELTA_RULE, Bound
from .._certificates.certificate import CLASSIFIER as ON_THE_CLASSIFIER
from .._certificates.certificate import ERROR, Certificate, from_inside, is_vacuous
from .._certificates.certify import certify_subject, check_no_other_delta, from_own_held_out_samples
from .._certificates.outcomes import HoldOut
from .._certificates.parts import with_own_frozen_parts
from .._certificates.questions import Questions
from .._certificates.scorers import BoundScorer, bound_of, bound_stable_compression, warn_of_caveats
from .._certificates.subject import Subject
from .._core.persistence import Whole, all_or_nothing
from .._estimators.base import Traits
from .._runtime.arrays import Data
from .._runtime.notices import warn
from ..exceptions import BoundNotApplicableError
from .bounded_fit import fit_for_bounds
from .inputs import CLASSIFIER, read_labelled_rows
from .search_results import mark_winner, parameter_columns, rank_scores
from .wrapper import CertifyingWrapper

_TRAINING_BOUND = rules.Rule(
    "a bound scorer that needs no held-out samples",
    lambda value: isinstance(value, BoundScorer) and not bound_of(value).theorem.held_out,
)


class _Trial(NamedTuple):
    model: Any = None
    bound: float = np.nan  #: as a scorer gives it, so vacuous if it is void
    value: float = np.nan  #: the formula's
    seconds: float = np.nan
    notes: tuple[str, ...] = ()
    error: Exception | None = None


class BoundSearch(CertifyingWrapper):
    """A grid search that chooses by a bound, not by cross-validation, and certifies its winner.

    Each candidate is fitted once, on all the samples. If there are G candidates, each is bounded
    with a failure probability of `delta` / G. All the bounds then hold together, so the winner's
    certificate stays valid although the winner was chosen by it.

    A plain Pipeline with steps that learn is fitted as a :class:`BoundedPipeline`, and a note in
    the certificate says so. If that fit fails, the plain one is fitted, and its bound is unproved.

    The fit warns if the bound is vacuous for every candidate, and raises
    ``BoundNotApplicableError`` if it applies to none.

    Parameters
    ----------
    estimator : classifier
        One of this package's classifiers, alone or at the end of a Pipeline.
    param_grid : dict or list of dicts
        The candidates, as for ``GridSearchCV``. Fix them before you look at the samples.
    bound : bound scorer, default=bound_stable_compression
        The bound to choose by. The default is the one whose choices come nearest to those of
        cross-validation. If it bounds the fitted classifier's error, it also gives the certificate.
        Otherwise the certificate comes from the theorems that :func:`certify` tries.
    delta : float, default=0.05
        The probability that the certificate is wrong.
    n_jobs : int, default=None
        The number of candidates to fit at once, as for ``GridSearchCV``.

    Attributes
    ----------
    certificate_ : Certificate
        The bound on the error of ``predict``.
    best_estimator_ : classifier
        The candidate with the smallest bound. Of several equal ones, it is the first.
    best_params_ : dict
        The parameters of that candidate.
    best_score_ : float
        Minus its bound, as the scorer gives it: one that is not proved is made vacuous.
    best_index_ : int
        Its position in ``cv_results_``.
    cv_results_ : dict
        The columns ``params``, ``param_<name>``, ``mean_test_score`` (minus the bound),
        ``rank_test_score`` and ``mean_fit_time``. They are named as in ``GridSearchCV``, although
        there are no folds. A candidate that fails to fit, or that the bound does not cover, scores
        NaN with a warning.
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    n_features_in_ : int
        The number of features, if the classifier inside records it.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of the features, if the classifier inside records them.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> from sklearn_margins import BoundSearch, MaxMarginSVC
    >>> X, y = make_circles(600, noise=0.05, factor=0.5, random_state=0)
    >>> search = BoundSearch(MaxMarginSVC(C=100, gamma=1.0), {"kernel": ["linear", "rbf"]})
    >>> search.fit(X, y).best_params_, search.certificate_.bound < 0.06
    ({'kernel': 'rbf'}, True)
    """

    _inner_name = "best_estimator_"
    _traits = Traits(is_preset_search=True)
    _rules: ClassVar[dict[str, rules.Rule]] = {
        "estimator": CLASSIFIER,
        "param_grid": rules.instance_of(dict | list, "a dict or a list of dicts"),
        "bound": _TRAINING_BOUND,
        "delta": DELTA_RULE,
        "n_jobs": rules.N_JOBS,
    }

    def __init__(
        self,
        estimator: Any,
        param_grid: Any,
        *,
        bound: Any = bound_stable_compression,
        delta: float = 0.05,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.bound = bound
        self.delta = delta
        self.n_jobs = n_jobs

    def fit(self, X: Data, y: Any) -> Self:
        """Fit every candidate, and keep the one with the least bound.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
            The samples, drawn independently, in any form that the classifier accepts.
        y : array-like of shape (n_samples,)
            Their labels.

        Returns
        -------
        self
        """
        rules.check_parameters(self, self._rules)
        X, y = read_labelled_rows(type(self).__name__, X, y)
        bound, grid = bound_of(self.bound), list(ParameterGrid(self.param_grid))
        check_no_other_delta([bound], self.delta)
        if not grid:
            raise ValueError("param_grid holds no candidate. Give at least one.")
        candidates = [clone(self.estimator).set_params(**clone(each, safe=False)) for each in grid]
        candidates = with_own_frozen_parts(candidates)
        bound = bound.with_known_options(delta=self.delta)
        trials: list[_Trial] = []
        best, best_index = _Trial(), 0
        for (trial,) in Parallel(n_jobs=self.n_jobs, return_as="generator")(
            delayed(_try)(Whole(candidate), X, y, bound, len(grid)) for candidate in candidates
        ):
            if trial.error is None and not trial.bound >= best.bound:
                best, best_index = trial, len(trials)
            trials.append(trial._replace(model=None))
        _report_failures(grid, trials)

        certificate = self._certify(Subject(best.model, len(grid)), X)
        certificate = replace(certificate, notes=(*certificate.notes, *best.notes))
        if is_vacuous(least := float(np.nanmin([trial.value for trial in trials]))):
            _warn_of_vacuous_choice(self.bound, least)
        if not is_vacuous(certificate.unproved_value or 0.0):
            warn_of_caveats("BoundSearch's certificate", certificate.caveats, certificate.vacuous)
        mark_winner(best.model, len(grid))
        with all_or_nothing(self):
            self._keep_inner(best.model)
            self.certificate_, self.cv_results_ = from_inside(certificate), _results(grid, trials)
            self.best_index_, self.best_params_ = best_index, grid[best_index]
            self.best_score_ = -best.bound
        return self

    def _certify(self, winner: Subject, X: Data) -> Certificate:
        bound, delta = bound_of(self.bound), float(self.delta)
        if winner.evidence.get(HoldOut):  # The test set bound is tighter, from the same counts.
            error = Questions.read(type(self).__name__, ERROR, None, grouped=False)
            return from_own_held_out_samples(winner, error, delta)
        if bound.about == ON_THE_CLASSIFIER:
            return certify_subject(winner, delta, [bound], X_train=X)
        return certify_subject(winner, delta)


def _try(candidate: Whole, X: Data, y: Any, bound: Bound, n_candidates: int) -> Whole:
    try:
        start = time.perf_counter()
        model, notes = fit_for_bounds(candidate.value, X, y)  # a clone, so that losers are freed
        seconds = time.perf_counter() - start
        finding = bound.find(Subject(model, n_candidates), X_train=X)
        return Whole(_Trial(model, finding.limit, finding.value, seconds, notes))
    except ValueError as error:
        return Whole(_Trial(error=error.with_traceback(None)))


def _report_failures(grid: list[dict[str, Any]], trials: list[_Trial]) -> None:
    failed = [(params, each.error) for params, each in zip(grid, trials, strict=True) if each.error]
    if len(failed) == len(grid):
        params, error = failed[0]
        if all(isinstance(each, BoundNotApplicableError) for _, each in failed):
            raise BoundNotApplicableError(
                f"The bound applies to no candidate. The first is {params}: {error}"
            )
        raise error
    if failed:
        params, error = failed[0]
        warn(
            f"{len(failed)} of {len(grid)} candidates score NaN. The first is {params}: {error}",
            FitFailedWarning,
        )


def _warn_of_vacuous_choice(scorer: BoundScorer, least: float) -> None:
    warn(
        f"{scorer} is vacuous for every candidate that it covers: its least value is {least:.3g}, "
        "and an error rate is never above 1. The winner may be a poor choice. To choose by "
        "cross-validation and still get a guarantee, wrap a GridSearchCV in CertifiedClassifier."
    )


def _results(grid: list[dict[str, Any]], trials: list[_Trial]) -> dict[str, Any]:
    scores = -np.array([trial.bound for trial in trials])
    return parameter_columns(grid) | {
        "mean_test_score": scores,
        "rank_test_score": rank_scores(scores),
        "mean_fit_time": np.array([trial.seconds for trial in trials]),
    }
