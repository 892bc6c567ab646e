"""One fold and one gamma of ``MaxMarginSVCCV``: its values of C are fitted and scored together."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._core.assembly import Assembly
from .._core.data import read_training_set
from .._core.evidence import Caveat, Evidence, Fit
from .._core.setup import Setup, using_setup
from .._estimators.svc import MaxMarginSVC
from .._kernels import Gram, Kernel, Points, RowWeights, share_of_delta
from .._runtime.arrays import Data, Floats, Indices, spans, take_rows
from .._runtime.memory import MEGABYTE
from .._runtime.notices import gathering_warnings, warn
from .._svm.classifier.solutions import Solutions
from .._svm.classifier.train import Training, train
from .._svm.options import SvcOptions
from .._svm.solver import Accuracy, KernelMatrix
from .learner import cut_params
from .scoring import apply_scorers

# A shortcut may move decision values by this share of their spread. Any more could reorder them.
_HARMLESS_SHARE = 0.03
# The floats that a candidate holds for each training sample in each of its binary problems: its
# coefficient and its score, and its entry and that entry's output in the table of all candidates.
_FLOATS_PER_SLOT = 4
# Scoring makes about this many copies of one candidate's held-out values.
_COPIES_WHILE_SCORING = 4


class _HeldOutValues(NamedTuple):
    X: Data
    values: Floats  #: samples × problems


class FoldModel(MaxMarginSVC):
    """What a scorer is given. It may already know its decision values on the held-out samples."""

    _held_out: _HeldOutValues | None = None

    def become(self, fit: Fit, held_out: _HeldOutValues | None) -> None:
        self._adopt(fit)
        self.C, self._held_out = np.ravel(self.C_)[0], held_out

    def predict_proba(self, X: Data) -> Floats:
        raise ValueError(
            "MaxMarginSVCCV cannot score probabilities, since its candidates are not calibrated. "
            "Use a score of labels or decision values, such as 'accuracy' or 'roc_auc', or "
            "GridSearchCV(MaxMarginSVC(probability=True), ...)."
        )

    def _winners(self, X: Data, break_ties: bool = False) -> Indices:
        if self._held_out is None or X is not self._held_out.X:
            return super()._winners(X, break_ties)
        return self._model.winners(self._held_out.values.copy(), break_ties)

    def _evaluate(self, X: Data, reduce: Callable[[Floats], Any]) -> Any:
        if self._held_out is None or X is not self._held_out.X:
            return super()._evaluate(X, reduce)
        return reduce(self._held_out.values.copy())


class Trial(NamedTuple):
    """One fold with one gamma."""

    train: Indices
    test: Indices
    gamma: float | str


@dataclass(frozen=True)
class Search:
    """What all the trials share."""

    X: Data
    y: Any
    sample_weight: Floats | None
    params: dict[str, Any]
    Cs: list[float]  #: rising
    scorers: dict[str, Any]
    score_params: dict[str, dict[str, Any]]  #: each scorer's keywords, for all the samples
    checked: bool  #: whether a scorer may look at more than predictions
    caveats: tuple[Caveat, ...]  #: what the folds say of the samples
    #: Whether the gammas were read from samples that the bounds count.
    has_read_gammas: bool
    #: The matrix of all the samples or, if that depends on gamma, the points to make it from.
    shared: KernelMatrix | Points
    cache_bytes: float
    setup: Setup

    def matrix(self, kernel: Kernel) -> KernelMatrix:
        if isinstance(self.shared, KernelMatrix):
            return self.shared
        return KernelMatrix(kernel, self.X, points=self.shared)

    def rows(self, rows: Indices, train: Indices) -> tuple[Data, Any, Floats | None]:
        is_precomputed = Kernel(self.params["kernel"]).is_precomputed
        X = self.X[np.ix_(rows, train)] if is_precomputed else take_rows(self.X, rows)
        return X, self.y[rows], None if self.sample_weight is None else self.sample_weight[rows]

    def marked(self, gamma: float, evidence: Evidence) -> Evidence:
        """A candidate's evidence, with what the search does to its bounds."""
        if self.has_read_gammas:
            evidence = evidence.with_provenance(gamma_share=share_of_delta(gamma, self.X.shape[1]))
        return evidence.with_caveats(*self.caveats)

    def score_params_of(self, rows: Indices) -> dict[str, dict[str, Any]]:
        return {
            name: cut_params(params, rows, len(self.y))
            for name, params in self.score_params.items()
        }


def score_trial(search: Search, trial: Trial) -> list[dict[str, float]]:
    """The scores for each C."""
    fold = _Fold(search, trial)
    paths = spans(len(search.Cs), fold.longest_path)
    return [score for path in paths for score in fold.score(search.Cs[path])]


class _Fold:
    """Fits and scores candidates along paths of C, each as long as the trial's cache allows."""

    def __init__(self, search: Search, trial: Trial) -> None:
        self.search, self.trial = search, trial
        self.model = FoldModel(gamma=trial.gamma, **search.params)
        self.options = options = SvcOptions.of(self.model)
        with using_setup(self.model, search.setup.among(trial.train)):
            data = read_training_set(self.model, options, *search.rows(trial.train, trial.train))
        assembly = Assembly.split(options, data, options.multi_class)
        kernel, self.scheme = data.resolve(options.unresolved_kernel, trial.gamma), assembly.scheme
        self.everyone, self.used = search.matrix(kernel), trial.train[data.rows]
        self.training = Training(
            assembly,
            replace(options, cache_size=search.cache_bytes / MEGABYTE),
            self.everyone.restrict(self.used, data.X),
        )
        self.X_test, self.y_test, _ = search.rows(trial.test, trial.train)
        self.score_params = search.score_params_of(trial.test)

        # A linear model's w is cheaper, and more exact, than its expansion. With many classes
        # the held-out values may be too many to hold, and a model then predicts in chunks.
        value_bytes = 8 * len(trial.test) * self.scheme.n_problems
        spare_bytes = search.cache_bytes - _COPIES_WHILE_SCORING * value_bytes
        self.shares_values = not kernel.is_linear and value_bytes <= spare_bytes
        each = 8 * _FLOATS_PER_SLOT * len(self.used) * self.scheme.n_slots
        self.longest_path = int(
            spare_bytes // (each + value_bytes)
            if self.shares_values
            else search.cache_bytes // each
        )

    def score(self, Cs: list[float]) -> list[dict[str, float]]:
        # Where a limit stops a fit depends on where it started, so a path of fits will not do.
        if self.options.max_iter != -1:
            return [self._score(C, None, None) for C in Cs]
        accuracy = Accuracy.POLISHED if self.search.checked else Accuracy.ESTIMATED
        path = self.training.solve(Cs, accuracy=accuracy, with_spreads=True)
        values = self._held_out_values(path) if self.shares_values else [None] * len(Cs)
        return [self._score(*each) for each in zip(Cs, path, values, strict=True)]

    def _score(
        self, C: float, solutions: Solutions | None, values: Floats | None
    ) -> dict[str, float]:
        """``values`` are problems × held-out samples, without the intercepts, if they are known."""
        with gathering_warnings() as notices:
            if solutions is None or self._depends_on_path(solutions):
                fit, values = train(self.training.assembly.data, replace(self.options, C=C)), None
            else:
                fit = self.training.finish(solutions, for_bounds=self.search.checked)
        for message, category in notices:
            warn(
                f"In the search: {message}" if category is ConvergenceWarning else message, category
            )
        held_out = None
        if values is not None:
            held_out = _HeldOutValues(self.X_test, values.T + fit.model.intercepts)
        evidence = self.search.marked(fit.model.kernel.gamma, fit.evidence)
        self.model.become(fit._replace(evidence=evidence), held_out)
        scorers = self.search.scorers
        return apply_scorers(scorers, self.model, self.X_test, self.y_test, self.score_params)

    def _depends_on_path(self, solutions: Solutions) -> bool:
        """If f is so flat that tol leaves it open, only a plain fit matches ``GridSearchCV``."""
        return solutions.have_converged and self.options.tol > _harmless_error(solutions)

    def _held_out_values(self, path: list[Solutions]) -> list[Any]:
        """Problems × held-out samples for each candidate, from one pass for each precision."""
        float64, float32 = self.everyone.grams
        grams = [float32 if self._float32_will_do(each) else float64 for each in path]
        values: list[Any] = [None] * len(path)
        for gram in (float32, float64):
            if gram and (chosen := [index for index, own in enumerate(grams) if own is gram]):
                found = self._combine(gram, [path[index] for index in chosen])
                for index, own in zip(chosen, found, strict=True):
                    values[index] = own
        return values

    def _float32_will_do(self, solutions: Solutions) -> bool:
        """It saves a tenth of a search. The errors of a sum's terms add in squares."""
        float32 = self.everyone.grams.float32
        if self.search.checked or float32 is None:
            return False
        by_row, by_column = float32.rounding()
        squares = np.square(solutions.coefficients * by_row[self.used, None])
        largest = math.sqrt(np.bincount(self._numbers.ravel(), squares.ravel()).max())
        return bool(largest * by_column[self.trial.test].max() <= _harmless_error(solutions))

    def _combine(self, gram: Gram, path: list[Solutions]) -> Floats:
        n_problems, table = self.scheme.n_problems, np.hstack([each.coefficients for each in path])
        support = np.flatnonzero(table.any(axis=1))
        outputs = np.hstack([self._numbers[support] + n * n_problems for n in range(len(path))])
        weights = RowWeights.of(table[support], outputs, len(path) * n_problems)
        values = gram.combine(self.used[support], weights, self.trial.test)
        return values.reshape(len(path), n_problems, -1)

    @cached_property
    def _numbers(self) -> Indices:
        """The problem that each slot of the tables stands for."""
        return self.scheme.problem_numbers(self.training.assembly.data.labels)


def _harmless_error(solutions: Solutions) -> float:
    return _HARMLESS_SHARE * float(solutions.figures["spread"].min())
