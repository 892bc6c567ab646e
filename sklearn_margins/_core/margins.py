"""The evidence that a classifier's values at its training samples give."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from .._kernels import training_gram
from .._runtime.arrays import Data, Floats, Indices, Mask, count_rows, take_rows
from .evidence import Part
from .model import FittedClassifier
from .rounded_margins import MOST_ROUNDED_OFF, round_margins
from .storage import stored_as

# Above this a dimension overflows a float, and is as good as infinite.
_LARGEST_DIMENSION = 10**200
# A recorded score may come from float32 kernel values. This share of the largest is far above that.
_SAME_SCORE = 1e-2
# Where the terms of f cancel to nothing, this share of them is left by rounding.
_SHARE_OF_TERMS = 1e-14


@dataclass(frozen=True)
class ProblemMargins:
    """One binary problem's function f = ⟨w, φ(x)⟩ + b at its training samples, without noise."""

    number: int  #: in the model's scheme
    rows: Indices  #: the samples' positions in the X given to ``fit``
    scores: Floats  #: y·f(x) for each. A bound must count 0 as an error.
    diagonal: Floats  #: k(x, x) for each
    weight_norm: float  #: ‖w‖
    intercept: float | None  #: b, or None without ``fit_intercept``

    def only(self, kept: Mask) -> Self:
        return replace(
            self, rows=self.rows[kept], scores=self.scores[kept], diagonal=self.diagonal[kept]
        )

    def normalized_margins(self) -> Floats:
        """The margins as the bounds define them, with the intercept as one more coordinate."""
        norm = np.hypot(self.weight_norm, self.intercept or 0.0)
        intercept_coordinate = 0.0 if self.intercept is None else 1.0
        lengths = norm * np.sqrt(self.diagonal + intercept_coordinate)
        return np.clip(safe_ratio(self.scores, lengths), -1.0, 1.0)


@stored_as("margins")
@dataclass(frozen=True, eq=False, kw_only=True)
class Margins(Part):
    """A classifier's values at its training samples.

    Arrays have an entry for each sample given to ``fit``, those of weight 0 included.
    """

    title = "margins"
    absent = "it is not a classifier"

    model: FittedClassifier
    n_features: int  #: 0 if the samples were no table
    labels: Indices  #: positions among the classes, or −1 for a sample of weight 0
    scores: Floats  #: y·f(x), in a table with a slot for each problem that the sample is in
    diagonal: Floats  #: k(x, x)
    weight_norms: Floats  #: ‖w‖ for each problem; NaN if there is no w
    setup_rows: Indices
    cache_bytes: float
    #: Why there is no w, if there is none.
    why_no_weights: str = "its kernel is not positive semi-definite"
    #: If the learner aims at scores of 1, as the SVM does, how far below is still on the margin.
    hinge_tol: float | None = None
    #: For each problem, the error and the divergence of a Gaussian that is centred on its w.
    gaussians: list[tuple[float, float]] | None = None
    #: Whether the model was stored, and the margins of all but its support vectors were rounded.
    is_rounded: bool = False

    @cached_property
    def has_weights(self) -> bool:
        """Whether each problem has a w, without which scores are no margins."""
        return not np.isnan(self.weight_norms).any()

    @property
    def obstacle(self) -> str | None:
        if not self.has_weights:
            return self.why_no_weights
        scheme = self.model.scheme
        n_empty = scheme.n_classes - len(np.unique(self.labels[self.is_counted]))
        if n_empty >= (2 if scheme.pairwise else scheme.n_classes):
            return "one of its pairs of classes has no sample of positive weight outside a setup"
        return None

    @cached_property
    def is_counted(self) -> Mask:
        """The samples that the bounds count: those of positive weight, outside any setup."""
        is_counted = self.labels >= 0
        is_counted[self.setup_rows] = False
        return is_counted

    @property
    def n_samples(self) -> int:
        return int(np.count_nonzero(self.is_counted))

    @property
    def dimension(self) -> int | None:
        """The feature space's dimension, intercept included; None if infinite or unknown."""
        dimension = self.model.kernel.dimension(self.n_features)
        if not dimension or dimension >= _LARGEST_DIMENSION:
            return None
        return dimension + self.model.fit_intercept

    def gives_scores(self, samples: Data, step: int = 1) -> bool:
        """Whether f has the recorded training scores at every ``step``-th of these samples."""
        if count_rows(samples) != len(self.labels):
            return False
        model, checked = self.model, np.flatnonzero(self.labels >= 0)[::step]
        labels, recorded = self.labels[checked], self.scores[checked]
        found = model.scores_at(take_rows(samples, checked), labels, self.cache_bytes)
        numbers, largest = model.scheme.problem_numbers(labels), np.zeros(model.scheme.n_problems)
        np.maximum.at(largest, numbers, np.abs(recorded))
        rounding = _SHARE_OF_TERMS * abs(model.dual_coef).sum() * np.abs(self.diagonal).max()
        allowed = _SAME_SCORE * largest[numbers] + rounding
        if not self.is_rounded:
            return bool((np.abs(found - recorded) <= allowed).all())
        ceilings = recorded + MOST_ROUNDED_OFF * np.abs(recorded) + allowed
        return bool((found >= recorded - allowed).all() and (found <= ceilings).any(axis=1).all())

    def stripped(self) -> Self:
        if self.is_rounded:
            return self
        rows, scores, diagonal = self._other_rows, self.scores.copy(), self.diagonal.copy()
        is_bounded = self.model.kernel.is_bounded
        scores[rows], diagonal[rows] = round_margins(scores[rows], diagonal[rows], is_bounded)
        if self.hinge_tol is not None:  # A sample that is on the margin to within tol stays so.
            edge = math.nextafter(1 - self.hinge_tol, 1)
            scores = np.where(self.scores >= edge, np.maximum(scores, edge), scores)
        return replace(self, scores=scores, diagonal=diagonal, is_rounded=True)

    def restored(self, samples: Data) -> Self:
        if not self.is_rounded:
            return self
        rows, scores, diagonal = self._other_rows, self.scores.copy(), self.diagonal.copy()
        others = take_rows(samples, rows)
        scores[rows] = self.model.scores_at(others, self.labels[rows], self.cache_bytes)
        diagonal[rows] = training_gram(self.model.kernel, samples, 0).diagonal()[rows]
        return replace(self, scores=scores, diagonal=diagonal, is_rounded=False)

    @property
    def _other_rows(self) -> Indices:
        """The samples of positive weight that are not support vectors."""
        return np.setdiff1d(np.flatnonzero(self.labels >= 0), self.model.support)

    def by_problem(self, table: Floats) -> Floats:
        """A table of slots as a column for each problem, with NaN for samples outside it."""
        return self.model.scheme.spread(table, self.labels)

    def table(self, normalized: bool) -> Floats:
        """y f(x) / ‖w‖ or, if ``normalized``, y f(x) / (‖w‖ √k(x, x)), as a table of slots."""
        lengths = self.weight_norms[self.model.scheme.problem_numbers(self.labels)]
        if normalized:
            lengths = lengths * np.sqrt(np.maximum(self.diagonal, 0.0))[:, None]
        return safe_ratio(self.scores, lengths)

    def least(self, normalized: bool) -> Floats:
        """The least of ``table`` in each problem."""
        scheme = self.model.scheme
        used = self.labels >= 0
        least = np.full(scheme.n_problems, np.nan)
        problem_numbers = scheme.problem_numbers(self.labels[used])
        np.fmin.at(least, problem_numbers.ravel(), self.table(normalized)[used].ravel())
        return least

    def problems(self, with_setup: bool = False) -> list[ProblemMargins]:
        """Each binary problem's margins. They mean something only if ``has_weights``.

        They are those of the samples that the bounds count, unless ``with_setup`` is true.
        """
        model = self.model
        problems = [
            ProblemMargins(
                number,
                problem.rows,
                self.scores[problem.rows, problem.slots],
                self.diagonal[problem.rows],
                float(self.weight_norms[number]),
                float(model.intercepts[number]) if model.fit_intercept else None,
            )
            for number, problem in enumerate(model.scheme.problems(self.labels))
        ]
        if with_setup or not len(self.setup_rows):
            return problems
        return [problem.only(self.is_counted[problem.rows]) for problem in problems]


def safe_ratio(scores: Floats, lengths: Floats | float) -> Floats:
    """scores / lengths, with 0/0 as no margin at all and x/0 as an infinite one."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where((scores == 0) & (lengths == 0), 0.0, scores / lengths)
