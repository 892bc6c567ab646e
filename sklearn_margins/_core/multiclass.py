"""Many classes as binary problems: one-vs-rest and one-vs-one, once for all estimators."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._runtime.arrays import Floats, Indices, Mask
from .._runtime.compile import compiled
from .._runtime.memory import require_memory
from .storage import stored_as

# No pair is taken to be surer than this, as in libsvm, so that the coupling has one solution.
LEAST_PAIR_PROBABILITY = 1e-7
# A class gets at least this share of the likeliest one's probability, as rounding may give it less
# than none.
LEAST_CLASS_SHARE = 1e-16


class BinaryProblem(NamedTuple):
    """The training samples that a problem has, their labels as ±1, and their slots in a table."""

    rows: Indices  #: positions in the training set
    signs: Floats
    slots: Indices

    @property
    def only_sign(self) -> float | None:
        """The label that all samples have (0 if there are none), or None if both occur."""
        total = self.signs.sum()
        return float(np.sign(total)) if abs(total) == len(self.signs) else None


@stored_as("scheme")
@dataclass(frozen=True)
class Scheme:
    """How classes 0, 1, … become problems.

    Two classes are one problem, with class 1 positive. One-vs-one takes pairs in SVC's
    order, with the first class positive. Results for each sample go in a *table*, which has a
    *slot* for each problem that the sample is in. With four classes there are six pairs, but
    each sample is in only three of them, so its row of the table has three slots. That is SVC's
    layout of ``dual_coef_``.
    """

    n_classes: int
    strategy: str = "ovr"

    @property
    def pairwise(self) -> bool:
        """Whether it is one-vs-one. With two classes the strategies are the same."""
        return self.strategy == "ovo" and self.n_classes > 2

    @cached_property
    def pairs(self) -> Indices:
        classes = np.arange(self.n_classes)
        return np.array(np.nonzero(classes[:, None] < classes)).T

    @property
    def n_problems(self) -> int:
        return self.n_classes * (self.n_classes - 1) // 2 if self.pairwise else self.n_slots

    @property
    def n_slots(self) -> int:
        return self.n_classes - 1 if self.pairwise or self.n_classes == 2 else self.n_classes

    def problems(self, labels: Indices) -> list[BinaryProblem]:
        return [self.problem(number, labels) for number in range(self.n_problems)]

    def problem(self, number: int, labels: Indices) -> BinaryProblem:
        """Samples labelled −1 are in no problem."""
        if self.pairwise:
            first, second = self.pairs[number]
            rows = np.flatnonzero((labels == first) | (labels == second))
            positive = labels[rows] == first
            slots = np.where(positive, second - 1, first)
        else:
            rows = np.flatnonzero(labels >= 0)
            positive = labels[rows] == (1 if self.n_classes == 2 else number)
            slots = np.full(len(rows), number)
        return BinaryProblem(rows, 2.0 * positive - 1.0, slots)

    def describe(self, numbers: Indices) -> Indices:
        """For each problem: its positive class, that class's slot, and the others' slot."""
        if not self.pairwise:
            return np.array([numbers + (self.n_classes == 2), numbers, numbers])
        first, second = self.pairs.take(numbers, axis=0).T
        return np.array([first, second - 1, first])

    def only_signs(self, class_sizes: Indices) -> Floats:
        """For each problem, the label that all its samples have, or NaN if both occur."""
        if class_sizes.all():
            return np.full(self.n_problems, np.nan)
        if self.pairwise:
            positive, negative = class_sizes[self.pairs].T
        else:
            positive = class_sizes[-self.n_problems :]
            negative = class_sizes.sum() - positive
        return np.where(positive * negative > 0, np.nan, np.sign(positive - negative))

    def name(self, number: int, classes: Any) -> str:
        """A problem in words, for messages. The only problem of two classes needs none."""
        if self.pairwise:
            first, second = classes[self.pairs[number]]
            return f"class {first!s} against {second!s}"
        return "" if self.n_classes == 2 else f"class {classes[number]!s} against the rest"

    def pair_numbers(self, first: Indices, second: Indices) -> Indices:
        """The problem of each pair of classes. The pairs of each earlier first class precede it."""
        return first * (2 * self.n_classes - first - 3) // 2 + second - 1

    def problem_numbers(self, labels: Indices) -> Indices:
        """The table of the problem that each slot stands for."""
        slots = np.arange(self.n_slots)
        if not self.pairwise:
            return np.broadcast_to(slots, (len(labels), self.n_slots))
        own = np.arange(self.n_classes)[:, None]
        other = slots + (slots >= own)  # the slots list the other classes in order
        return self.pair_numbers(np.minimum(own, other), np.maximum(own, other))[labels]

    def slot_signs(self, label: int) -> Floats:
        """A class's label of ±1 in each of its problems."""
        slots = np.arange(self.n_slots)
        if self.n_classes == 2:
            return np.array([2.0 * label - 1.0])
        return 2.0 * (slots >= label if self.pairwise else slots == label) - 1.0

    def spread(self, table: Floats, labels: Indices) -> Floats:
        """A column for each problem, with NaN for samples outside it; a vector for two classes."""
        purpose = f"A table of {len(table)} rows by {self.n_problems} binary problems"
        require_memory(8 * len(table) * self.n_problems, purpose, "Use multi_class='ovr'.")
        columns = np.full((len(table), self.n_problems), np.nan)
        np.put_along_axis(columns, self.problem_numbers(labels), table, axis=1)
        columns[labels < 0] = np.nan
        return columns[:, 0] if self.n_classes == 2 else columns

    def class_scores(self, values: Floats, present: Mask) -> Floats:
        """From a column for each problem to one for each class; a vector for two classes.

        Pairs vote, and their summed values, squeezed into (−⅓, ⅓), order equal counts as
        SVC's do. Also as in SVC, a value of exactly 0 counts for the first class here, and
        for the second in ``winners``. A class that is not ``present`` never comes first.
        """
        if self.n_classes == 2:
            return values[:, 0]
        if self.pairwise:
            votes, sums = _tally(values.T, self.n_classes, True)
            return votes + sums / (3 * (np.abs(sums) + 1))
        if not present.all():
            values[:, ~present] = values[:, present].min(axis=1, keepdims=True) - 1
        return values

    def winners(self, values: Floats, present: Mask, break_ties: bool = False) -> Indices:
        """The class for each sample. Without ``break_ties``, the first of equal counts wins."""
        if self.n_classes == 2:
            return (values[:, 0] > 0).astype(np.intp)
        if self.pairwise and not break_ties:
            return _tally(values.T, self.n_classes, False)[0].argmax(axis=1)
        return self.class_scores(values, present).argmax(axis=1)

    def is_clear(self, values: Floats, errors: Floats, winners: Indices) -> Mask:
        """Whether each sample's winner stays the same if its values move by up to their errors."""
        if self.n_classes == 2:
            return np.abs(values[:, 0]) > errors[:, 0]
        samples = np.arange(len(values))
        if not self.pairwise:
            rivals = values + errors
            rivals[samples, winners] = -np.inf
            return (values - errors)[samples, winners] > rivals.max(axis=1)
        # A class that wins all its duels has the most votes, whatever the other duels do.
        duels = samples[:, None], self.problem_numbers(winners)
        is_first = np.arange(self.n_slots) >= winners[:, None]
        return np.asarray((np.where(is_first, 1, -1) * values[duels] > errors[duels]).all(axis=1))


def _tally(by_pair: Floats, n_classes: int, first_wins_ties: bool) -> tuple[Floats, Floats]:
    """For each sample and class, its votes and the sum of its values, from pairs × samples."""
    votes, sums = np.zeros((2, n_classes, by_pair.shape[1]))
    _add_pairs(np.ascontiguousarray(by_pair), first_wins_ties, votes, sums)
    return votes.T, sums.T


@compiled
def _add_pairs(by_pair: Floats, first_wins_ties: bool, votes: Floats, sums: Floats) -> None:
    pair = 0
    for first in range(len(votes)):
        for second in range(first + 1, len(votes)):
            for sample in range(by_pair.shape[1]):
                value = by_pair[pair, sample]
                win = 1.0 if (value > 0) | (first_wins_ties & (value == 0)) else 0.0
                votes[first, sample] += win
                votes[second, sample] += 1 - win
                sums[first, sample] += value
                sums[second, sample] -= value
            pair += 1


def couple_pairs(wins: Floats, pairs: Indices, n_classes: int) -> Floats:
    """Class probabilities p from each pair's P(first | either): Wu, Lin and Weng's coupling.

    They minimise Σ (rⱼᵢpᵢ − rᵢⱼpⱼ)² with Σp = 1, which is one linear system for each sample.
    """
    wins = np.clip(wins, LEAST_PAIR_PROBABILITY, 1 - LEAST_PAIR_PROBABILITY)
    beats = np.zeros((len(wins), n_classes, n_classes))
    beats[:, pairs[:, 0], pairs[:, 1]], beats[:, pairs[:, 1], pairs[:, 0]] = wins, 1 - wins
    # Adding 1 everywhere keeps the minimiser's direction, and makes the matrix definite.
    form = 1 - beats * beats.transpose(0, 2, 1)
    form[:, range(n_classes), range(n_classes)] += (beats * beats).sum(axis=1)
    p = np.linalg.solve(form, np.ones((len(wins), n_classes, 1)))[:, :, 0]
    p = np.maximum(p, LEAST_CLASS_SHARE * p.max(axis=1, keepdims=True))
    return p / p.sum(axis=1, keepdims=True)


def class_logits(values: Floats) -> Floats:
    """Logits with a column for each class, from ones with a column for each problem."""
    return np.hstack([np.zeros_like(values), values]) if values.shape[1] == 1 else values


def per_problem(values: Any) -> Any:
    """A number if there is one binary problem, as with two classes, and otherwise an array."""
    values = np.array(values)
    return values[0].item() if len(values) == 1 else values
