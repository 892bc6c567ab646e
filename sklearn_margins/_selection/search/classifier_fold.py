"""A trial of ``MaxMarginSVCCV``: its values of C are fitted and scored together."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..._core.assembly import Assembly
from ..._core.data import read_training_set
from ..._core.evidence import Fit
from ..._core.model import FittedModel
from ..._core.setup import using_setup
from ..._estimators.svc import MaxMarginSVC
from ..._kernels import Gram, RowWeights
from ..._runtime.arrays import Data, Floats, Indices, spans
from ..._runtime.memory import MEGABYTE
from ..._runtime.notices import gathering_warnings
from ..._svm.classifier.solutions import Solutions
from ..._svm.classifier.train import Training, train
from ..._svm.options import SvcOptions
from ..._svm.solver import Accuracy
from ..scoring import ONLY_SCORE
from .trials import Outcome, Search, Trial, pass_on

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


class _NotCalibratedError(Exception):
    """Nothing public says whether a scorer needs probabilities, until it asks for them."""


class FoldModel(MaxMarginSVC):
    """What a scorer is given. It may already know its decision values on the held-out samples."""

    _held_out: _HeldOutValues | None = None

    def become(self, fit: Fit, held_out: _HeldOutValues | None) -> None:
        self._adopt(fit)
        self.C, self._held_out = np.ravel(self.C_)[0], held_out

    def predict_proba(self, X: Data) -> Floats:
        if not self._model.has_probabilities:
            raise _NotCalibratedError
        return super().predict_proba(X)

    def _winners(self, X: Data, break_ties: bool = False) -> Indices:
        if self._held_out is None or X is not self._held_out.X:
            return super()._winners(X, break_ties)
        return self._model.winners(self._held_out.values.copy(), break_ties)

    def _evaluate(self, X: Data, reduce: Callable[[Floats], Any]) -> Any:
        if self._held_out is None or X is not self._held_out.X:
            return super()._evaluate(X, reduce)
        return reduce(self._held_out.values.copy())


class ClassifierFold:
    """Fits and scores candidates along paths of C, each as long as the trial's cache allows."""

    def __init__(self, search: Search, trial: Trial) -> None:
        self.search, self.trial = search, trial
        self.model = FoldModel(**search.params | trial.params)
        self.options = options = SvcOptions.of(self.model)
        with using_setup(self.model, search.setup.among(trial.train)):
            data = read_training_set(self.model, options, *search.rows(trial.train, trial.train))
        self.data, assembly = data, Assembly.split(options, data, options.multi_class)
        kernel, self.scheme = (
            data.resolve(options.unresolved_kernel, options.gamma),
            assembly.scheme,
        )
        self.everyone, self.used = search.matrix(kernel), trial.train[data.rows]
        self.training = Training(
            assembly,
            replace(options, cache_size=search.cache_bytes / MEGABYTE),
            self.everyone.restrict(self.used, data.X),
        )
        self.X_test = search.rows(trial.test, trial.train)[0]
        self.scores_of = search.scoring_of(trial, self.X_test)
        if search.has_default_score and not search.score_params[ONLY_SCORE]:
            self.scores_of = self._accuracy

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

    def outcome(self) -> Outcome:
        Cs, search = self.trial.Cs, self.search
        try:
            paths = [self._score_path(Cs[path]) for path in spans(len(Cs), self.longest_path)]
        except _NotCalibratedError:
            calibrating = replace(search, params=search.params | {"probability": True})
            return ClassifierFold(calibrating, self.trial).outcome()
        return Outcome([scores for path in paths for scores in path], search.params["probability"])

    def last_model(self) -> FittedModel:
        training = replace(self.training, options=replace(self.training.options, probability=False))
        (solutions,) = training.solve(self.trial.Cs[-1:], accuracy=Accuracy.ESTIMATED)
        return training.finish(solutions, for_bounds=False).model

    def _score_path(self, Cs: list[float]) -> list[dict[str, float]]:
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
                fit, values = train(self.data, replace(self.options, C=C)), None
            else:
                fit = self.training.finish(solutions, for_bounds=self.search.checked)
        pass_on(notices)
        held_out = None
        if values is not None:
            held_out = _HeldOutValues(self.X_test, values.T + fit.model.intercepts)
        evidence = self.search.marked(fit.model.kernel, fit.evidence)
        self.model.become(fit._replace(evidence=evidence), held_out)
        return self.scores_of(self.model)

    def _accuracy(self, model: FoldModel) -> dict[str, float]:
        """scikit-learn's scorer takes as long to check its input as a small fit does."""
        is_right = model.predict(self.X_test) == self.search.y[self.trial.test]
        return {ONLY_SCORE: float(is_right.mean())}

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
        return self.scheme.problem_numbers(self.data.labels)


def _harmless_error(solutions: Solutions) -> float:
    return _HARMLESS_SHARE * float(solutions.figures["spread"].min())
