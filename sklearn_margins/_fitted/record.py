"""What a fit saw of its training samples. Estimators fill this in; bounds and displays read it."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from .._kernels import training_gram
from .._runtime.arrays import Data, Floats, Indices, Mask, count_rows, take_rows
from .classifier import FittedClassifier
from .model import FittedModel
from .posterior import FittedPosterior
from .provenance import Caveat, Provenance
from .rounded_margins import MOST_ROUNDED_OFF, round_margins

# A recorded score may come from float32 kernel values. This share of the largest is far above that.
_SAME_SCORE = 1e-2
# Where the terms of f cancel to nothing, this share of them is left by rounding.
_SHARE_OF_TERMS = 1e-14


@dataclass(frozen=True)
class ProblemMargins:
    """One binary problem's function f = ⟨w, φ(x)⟩ + b at its training samples, without noise."""

    rows: Indices  #: the samples' positions in the X given to ``fit``
    scores: Floats  #: y·f(x) for each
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


@dataclass(frozen=True)
class Compression:
    """The classifier can be rebuilt from ``size`` samples, the union over its binary problems.

    Setup samples are always at hand for that, and are in none of these counts.
    """

    size: int
    n_errors: int  #: the errors of ``predict`` on the other training samples
    stable_size: int | None  #: the size for stable compression; None if the learner is not stable
    caveats: tuple[Caveat, ...] = ()  #: these void the compression bounds only
    leave_one_out_caveats: tuple[Caveat, ...] = ()  #: these void that bound only
    #: Among how many learners, each fixed in advance, the samples have picked this one.
    n_learners: int = 1
    #: The share of δ that is left after any other choice that the proof has made.
    delta_share: float = 1.0


class PoolRecord(NamedTuple):
    """What pick-to-learn knows of its fit, whichever classifier it wrapped."""

    n_pool: int
    n_picked: int
    signatures: Floats
    #: What shows that a frozen part has seen the pool, and what could not be checked.
    caveats: tuple[Caveat, ...] = ()
    notes: tuple[str, ...] = ()
    #: Among how many candidates one of our searches chose it.
    n_rivals: int = 1
    #: Whether it was stored, and so has lost its signatures.
    is_stripped: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class FitRecord:
    """What any of our fitted models can tell the bounds that only count samples."""

    provenance: Provenance

    @property
    def n_given(self) -> int:
        """The number of samples given to ``fit``, those of weight 0 included."""
        raise NotImplementedError

    @property
    def n_samples(self) -> int:
        """The number of training samples that the bounds count."""
        raise NotImplementedError

    @property
    def why_no_margins(self) -> str:
        """A clause that explains why the bounds from margins do not apply, where they do not."""
        raise NotImplementedError

    @property
    def models(self) -> list[FittedModel]:
        """The fitted functions, which hold the support vectors."""
        raise NotImplementedError

    @property
    def compression(self) -> Compression | None:
        return None

    @property
    def depends_on_n_samples(self) -> bool:
        """Whether the number of samples is a parameter of the learner, as in the ν forms."""
        return False

    def leave_one_out_errors(self) -> int:
        """An upper bound on their number. It is asked only of a stable compression scheme."""
        assert self.compression is not None
        assert self.compression.stable_size is not None
        return self.compression.stable_size

    @property
    def awaits_samples(self) -> bool:
        """Whether it was stored, and the training samples would give it back something."""
        return self.provenance.is_stripped

    def stripped(self) -> Self:
        """What a pickle may hold: nothing that tells of a sample that predictions do not need."""
        return replace(self, provenance=self.provenance.stripped())

    def with_provenance(self, **changes: Any) -> Self:
        return replace(self, provenance=replace(self.provenance, **changes))

    def with_caveats(self, *caveats: Caveat) -> Self:
        """With these too among what voids every bound that uses the training samples."""
        return self.with_provenance(caveats=tuple(dict.fromkeys(self.provenance.caveats + caveats)))


@dataclass(frozen=True, eq=False, kw_only=True)
class CountedRecord(FitRecord):
    """A fit that has counted its compression set, and keeps no table of its samples."""

    n_rows: int  #: those of weight 0 included
    n_counted: int
    #: The size of the set. None unless the learner is stable.
    n_kept: int | None
    compression_caveats: tuple[Caveat, ...]

    @property
    def n_given(self) -> int:
        return self.n_rows

    @property
    def n_samples(self) -> int:
        return self.n_counted

    @property
    def compression(self) -> Compression | None:
        if (size := self.n_kept) is None:
            return None
        return Compression(size, 0, size, self.compression_caveats)


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainingRecord(FitRecord):
    """A fitted classifier, with its values at its training samples.

    That is enough for the bounds from margins. A subclass for each algorithm adds what that
    algorithm proves, by overriding the properties at the end.

    Arrays have an entry for each sample given to ``fit``, those of weight 0 included.
    """

    model: FittedClassifier
    classes: Any
    class_weight: Floats
    n_features: int  #: 0 if the samples were no table
    labels: Indices  #: positions in ``classes``, or −1 for a sample of weight 0
    scores: Floats  #: y·f(x), in a table with a slot for each problem that the sample is in
    diagonal: Floats  #: k(x, x)
    weight_norms: Floats  #: ‖w‖ for each problem; NaN if there is no w

    @property
    def n_given(self) -> int:
        return len(self.labels)

    @property
    def models(self) -> list[FittedModel]:
        return [self.model]

    @cached_property
    def is_counted(self) -> Mask:
        """The samples that the bounds count: those of positive weight, outside any setup."""
        is_setup = np.isin(np.arange(len(self.labels)), self.provenance.setup_rows)
        return (self.labels >= 0) & ~is_setup

    @property
    def n_samples(self) -> int:
        return int(np.count_nonzero(self.is_counted))

    @property
    def dimension(self) -> int | None:
        """The feature space's dimension, intercept included; None if infinite or unknown."""
        dimension = self.model.kernel.dimension(self.n_features)
        return dimension + 1 if dimension and self.model.fit_intercept else dimension

    @property
    def training_samples(self) -> Data | None:
        """All of them, in their order, if the fit has kept them."""
        model = self.model
        if model.kernel.has_formula and len(model.support) == len(self.labels):
            return take_rows(model.samples, np.argsort(model.support))
        return self.provenance.samples

    def gives_scores(self, samples: Data, cache_bytes: float, step: int = 1) -> bool:
        """Whether f has the recorded training scores at every ``step``-th of these samples."""
        if count_rows(samples) != len(self.labels):
            return False
        model, checked = self.model, np.flatnonzero(self.labels >= 0)[::step]
        labels, recorded = self.labels[checked], self.scores[checked]
        found = model.scores_at(take_rows(samples, checked), labels, cache_bytes)
        numbers, largest = model.scheme.problem_numbers(labels), np.zeros(model.scheme.n_problems)
        np.maximum.at(largest, numbers, np.abs(recorded))
        rounding = _SHARE_OF_TERMS * abs(model.dual_coef).sum() * np.abs(self.diagonal).max()
        allowed = _SAME_SCORE * largest[numbers] + rounding
        if not self.provenance.is_stripped:
            return bool((np.abs(found - recorded) <= allowed).all())
        ceilings = recorded + MOST_ROUNDED_OFF * np.abs(recorded) + allowed
        return bool((found >= recorded - allowed).all() and (found <= ceilings).any(axis=1).all())

    def stripped(self) -> Self:
        record = replace(super().stripped(), model=self.model.stripped())
        if self.provenance.is_stripped:
            return record
        rows, scores, diagonal = self._other_rows, self.scores.copy(), self.diagonal.copy()
        is_bounded = self.model.kernel.is_bounded
        scores[rows], diagonal[rows] = round_margins(scores[rows], diagonal[rows], is_bounded)
        return replace(record, scores=scores, diagonal=diagonal)

    def restored(self, samples: Data, cache_bytes: float) -> Self:
        """With the exact margins again, from the training samples in their order."""
        if not self.provenance.is_stripped:
            return self
        rows, scores, diagonal = self._other_rows, self.scores.copy(), self.diagonal.copy()
        scores[rows] = self.model.scores_at(
            take_rows(samples, rows), self.labels[rows], cache_bytes
        )
        diagonal[rows] = training_gram(self.model.kernel, samples, 0).diagonal()[rows]
        return replace(self, scores=scores, diagonal=diagonal)

    @property
    def _other_rows(self) -> Indices:
        """The samples of positive weight that are not support vectors."""
        return np.setdiff1d(np.flatnonzero(self.labels >= 0), self.model.support)

    def by_problem(self, table: Floats) -> Floats:
        """A table of slots as a column for each problem, with NaN for samples outside it."""
        return self.model.scheme.spread(table, self.labels)

    def margins(self, normalized: bool) -> Floats:
        """y f(x) / ‖w‖ or, if ``normalized``, y f(x) / (‖w‖ √k(x, x)), as a table of slots."""
        lengths = self.weight_norms[self.model.scheme.problem_numbers(self.labels)]
        if normalized:
            lengths = lengths * np.sqrt(np.maximum(self.diagonal, 0.0))[:, None]
        return safe_ratio(self.scores, lengths)

    def least_margins(self, normalized: bool) -> Floats:
        """The least of ``margins`` in each problem."""
        scheme = self.model.scheme
        used = self.labels >= 0
        least = np.full(scheme.n_problems, np.nan)
        problem_numbers = scheme.problem_numbers(self.labels[used])
        np.fmin.at(least, problem_numbers.ravel(), self.margins(normalized)[used].ravel())
        return least

    def problems(self, with_setup: bool = False) -> list[ProblemMargins]:
        """Each binary problem's margins. They mean something only if ``has_margins``.

        They are those of the samples that the bounds count, unless ``with_setup`` is true.
        """
        model = self.model
        problems = [
            ProblemMargins(
                problem.rows,
                self.scores[problem.rows, problem.slots],
                self.diagonal[problem.rows],
                float(norm),
                float(intercept) if model.fit_intercept else None,
            )
            for problem, norm, intercept in zip(
                model.scheme.problems(self.labels), self.weight_norms, model.intercepts, strict=True
            )
        ]
        if with_setup or not len(self.provenance.setup_rows):
            return problems
        return [problem.only(self.is_counted[problem.rows]) for problem in problems]

    @cached_property
    def has_margins(self) -> bool:
        return not np.isnan(self.weight_norms).any()

    # What the algorithm proves

    @property
    def why_no_margins(self) -> str:
        return "its kernel is not positive semi-definite"

    def compression_set(self) -> Indices:
        """The positions of a stable compression set. It is asked only of a scheme that has one."""
        raise NotImplementedError

    @property
    def has_mistake_bound(self) -> bool:
        """Whether Novikoff's theorem limits the learner's updates."""
        return False

    def novikoff_margins(self) -> Floats:
        """For each problem, a normalised margin Γ such that it took at most Γ⁻² updates."""
        raise NotImplementedError

    @property
    def bounded_posterior(self) -> FittedPosterior | None:
        """The posterior over classifiers, if there is one that the bounds on draws cover."""
        return None


def with_every_class(members: Any, labels: Indices) -> Mask:
    """A compression set with the first sample of each class that it lacks.

    Without an intercept a class may need no support vector, but a refit must know that it exists.
    """
    classes, firsts = np.unique(labels, return_index=True)
    members = members.copy()
    members[firsts[(classes >= 0) & ~np.isin(classes, labels[members])]] = True
    return members


def with_longest(members: Mask, diagonal: Floats, n_longest: int = 1) -> Mask:
    """A compression set with the longest samples, so that a longer one would change it.

    An error in w shows in f in proportion to a sample's length, which some kernels do not limit.
    """
    least = np.partition(diagonal, -n_longest)[-n_longest]
    near = np.flatnonzero(diagonal >= least)
    members = members.copy()
    members[near[np.lexsort((members[near], diagonal[near]))[-n_longest:]]] = True
    return members


def fields_of(value: Any) -> dict[str, Any]:
    """A dataclass's fields by name, not copied, from which to build a subclass or to store it."""
    return {field.name: getattr(value, field.name) for field in fields(value)}


def safe_ratio(scores: Floats, lengths: Floats | float) -> Floats:
    """scores / lengths, with 0/0 as no margin at all and x/0 as an infinite one."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where((scores == 0) & (lengths == 0), 0.0, scores / lengths)
