"""From the values of the binary problems' functions to classes and their probabilities."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, log_expit, softmax

from .._kernels import Gram, RowWeights
from .._multiclass import Scheme
from .._runtime.arrays import Data, Floats, Indices, Mask, take_rows
from .._solvers.bayes_point.calibration import as_columns
from .._solvers.perceptron import History, count_votes
from .._solvers.svm.classification import couple_pairs
from .model import FittedModel

# Counting votes holds a value, a tally and a result for each new sample and binary problem.
_FLOATS_PER_VOTE = 3
_UNCLEAR = -1


class Sigmoids(NamedTuple):
    """libsvm's A and B for each problem: P(first class) = 1 / (1 + exp(A·f + B)).

    Here f is positive for the first class. With two classes that is −``decision_function``.
    """

    A: Floats
    B: Floats


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedClassifier(FittedModel):
    """A function for each binary problem. Classes are numbered 0, 1, and so on."""

    scheme: Scheme
    #: The class of each support vector.
    support_labels: Indices
    #: Whether each class had a training sample of positive weight. No other is ever predicted.
    present: Mask
    #: Whether, of two classes, a value of exactly 0 goes to the second, as it does in SVC.
    zero_is_positive: bool = False
    sigmoids: Sigmoids | None = None

    def class_scores(self, values: Floats) -> Floats:
        """The decision function: a column for each class, or a vector for two classes."""
        return self.scheme.class_scores(values, self.present)

    def winners(self, values: Floats, break_ties: bool = False) -> Indices:
        """The predicted class of each sample."""
        if self.scheme.n_classes == 2 and self.zero_is_positive:
            return (values[:, 0] >= 0).astype(np.intp)
        return self.scheme.winners(values, self.present, break_ties)

    def predict(self, X: Data, cache_bytes: float, break_ties: bool = False) -> Indices:
        """The ``winners`` of the values at X. Only the close calls are computed in float64."""

        def winners(values: Floats) -> Indices:
            return self.winners(values, break_ties)

        def clear_winners(values: Floats, errors: Floats) -> Indices:
            found = winners(values.copy())
            is_clear = self.scheme.is_clear(values, errors, found) & np.isfinite(values).all(axis=1)
            return np.where(is_clear, found, _UNCLEAR)

        if not self._gains_by_float32(X):
            return np.asarray(self.evaluate(X, cache_bytes, winners))
        found = self.expansion.estimate(X, cache_bytes, clear_winners)
        if len(unclear := np.flatnonzero(found == _UNCLEAR)):
            found[unclear] = self.evaluate(X[unclear], cache_bytes, winners)
        return np.asarray(found)

    def scores_at(self, X: Data, labels: Indices, cache_bytes: float) -> Floats:
        """y·f(x) for samples of these classes, as a table of slots."""
        scores = np.zeros((len(labels), self.scheme.n_slots))
        for label in np.unique(labels).tolist():
            rows = np.flatnonzero(labels == label)
            own_problems = itemgetter(np.s_[:, self.scheme.problem_numbers(labels[rows[:1]])[0]])
            values = self.evaluate(take_rows(X, rows), cache_bytes, own_problems)
            scores[rows] = self.scheme.slot_signs(label) * values
        return scores

    def sigmoid_probabilities(self, values: Floats) -> Floats:
        """Class probabilities through the fitted sigmoids."""
        assert self.sigmoids is not None
        A, B = self.sigmoids
        if self.scheme.n_classes == 2:
            logits = B - A * values
            return expit(np.hstack([-logits, logits]))
        logits = -(A * values + B)
        if self.scheme.pairwise:
            return couple_pairs(expit(logits), self.scheme.pairs, self.scheme.n_classes)
        return softmax(log_expit(logits), axis=1)

    def softmax_probabilities(self, log_odds: Floats) -> Floats:
        """Class probabilities from values that are log odds already."""
        logits = np.where(self.present, as_columns(log_odds), -np.inf)
        probabilities = softmax(logits, axis=1)
        # Far from the data, logits can differ by less than a probability can show. The predicted
        # class must still have the largest.
        winners = logits.argmax(axis=1)
        tied = np.flatnonzero(probabilities.argmax(axis=1) != winners)
        probabilities[tied, winners[tied]] = np.nextafter(probabilities[tied].max(axis=1), 1)
        return probabilities

    def _gains_by_float32(self, X: Data) -> bool:
        return not self.sums_in_sample_order and self.expansion.gains_by_float32(X)

    def _weights(self, order: Indices | slice) -> RowWeights:
        if not self.scheme.pairwise:
            return super()._weights(order)
        problem_numbers = self.scheme.problem_numbers(self.support_labels[order])
        return RowWeights.of(self.dense_dual_coef.T[order], problem_numbers, self.scheme.n_problems)


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedVote(FittedClassifier):
    """The voted perceptron: each value is the mean sign of all the iterates."""

    histories: list[History]

    def evaluate(self, X: Data, cache_bytes: float, reduce: Callable[[Floats], Any]) -> Any:
        def vote(gram: Gram) -> Any:
            return reduce(count_votes(gram.with_constant(self.fit_intercept), None, self.voters))

        floats_per_sample = _FLOATS_PER_VOTE * len(self.histories)
        return self.expansion.basis.map_chunks(X, vote, cache_bytes, floats_per_sample)

    def _gains_by_float32(self, X: Data) -> bool:
        return False

    @cached_property
    def voters(self) -> list[History]:
        """The histories, with each sample numbered by its place among the support vectors."""
        return [history.among(self.support) for history in self.histories]
