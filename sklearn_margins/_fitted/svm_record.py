"""The samples that determine a support vector classifier, for the compression bounds."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from .._runtime.arrays import Data, Indices, Mask
from .._runtime.threads import thread_pool
from .provenance import Caveat
from .record import Compression, TrainingRecord, with_every_class, with_longest
from .svm_band import Band
from .svm_proof import Prices, prove_classifier

NOT_PROVED = Caveat(
    "This model was stored before its compression set was proved.",
    "Pass its training samples to certify as X_train, or fit it again.",
)
NOT_SOLVED = Caveat(
    "The fitted function could not be proved to lie near the exact optimum, which the theorem is "
    "about.",
    "Remove max_iter, lower tol or C, or scale the features in a BoundedPipeline.",
)
_BY_BUDGET = Caveat(
    "slack_budget lets the samples choose C, and the compression set is proved only for a fixed C.",
    "Give C instead, or use a margin bound such as bound_pac_bayes.",
)
# Each takes some milliseconds to prove. A model with more is stored unproved, unless it was asked.
_MOST_PROBLEMS_FOR_STORING = 2000
# One longest sample is kept as a rule. If the fit is too rough for it, a power of two are, up to
# the first share of the samples. Each of at most 50 such counts takes the second share of δ.
_MOST_LONGEST, _RARE_SHARE = 0.1, 1e-8


class Counts(NamedTuple):
    """What is left of a proof in a stored model. They leave out any setup samples."""

    n_kept: int
    n_left_out_errors: int
    caveats: tuple[Caveat, ...]
    #: How many of the longest samples are kept, for a kernel that is not bounded.
    n_longest: int = 0


class Proved(NamedTuple):
    counts: Counts
    #: Which samples are kept. A stored model does not know.
    members: Mask | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class SvmRecord(TrainingRecord):
    """The proof takes about as long as the fit, so it waits until it is first needed."""

    tol: float
    converged: bool
    has_slack_budget: bool
    prices: Prices
    #: What the proof needs, until it has been made. A stored model may have neither.
    band: Band | None = None
    known_proof: Proved | None = None

    @cached_property
    def proof(self) -> Proved:
        return self.prove()

    @property
    def awaits_samples(self) -> bool:
        return super().awaits_samples or not (self.band or self.known_proof)

    def only_for_proof(self) -> tuple[Self, Indices]:
        """A record of the fewest samples that still give the same set, and their positions."""
        if self.band is None:
            return self, np.arange(self.n_given)
        band, labels = self.band.narrowed(self, self.tol, 0), self.labels
        is_needed = np.zeros(len(labels), bool)
        is_needed[band.rows] = True
        rows = np.flatnonzero(with_every_class(with_longest(is_needed, self.diagonal), labels))
        record = replace(
            self,
            model=replace(self.model, support=np.searchsorted(rows, self.model.support)),
            labels=labels[rows],
            scores=np.empty((len(rows), 0)),
            diagonal=self.diagonal[rows],
            provenance=self.provenance.stripped(),
            band=replace(band, rows=np.searchsorted(rows, band.rows)),
        )
        return record, rows

    def stripped(self) -> Self:
        is_made = "proof" in vars(self) or self.known_proof
        is_quick = self.band and not self._has_many_problems
        proof = Proved(self.proof.counts) if is_made or is_quick else None
        if proof and NOT_PROVED in proof.counts.caveats:
            proof = None
        record = super().stripped()
        # A sample that is on the margin to within tol stays so.
        edge = math.nextafter(1 - self.tol, 1)
        scores = np.where(self.scores >= edge, np.maximum(record.scores, edge), record.scores)
        return replace(record, scores=scores, band=None, known_proof=proof)

    def restored(self, samples: Data, cache_bytes: float) -> Self:
        record = super().restored(samples, cache_bytes)
        if self.band or self.known_proof or self.labels.min() < 0:
            return record
        weights, rows = self.class_weight[self.labels], np.arange(len(self.labels))
        return replace(
            record, band=Band(rows=rows, weights=weights, samples=samples, cache_bytes=cache_bytes)
        )

    @property
    def compression(self) -> Compression | None:
        # With an indefinite kernel the problem is not convex, and no subset determines the result.
        if not self.has_margins:
            return None
        size, _, caveats, n_longest = self.proof.counts
        share = {0: 1.0, 1: 1 - 50 * _RARE_SHARE}.get(n_longest, _RARE_SHARE)
        return Compression(size, 0, size, caveats, delta_share=share)

    def compression_set(self) -> Indices:
        """The positions of all the samples that the exact optimum may depend on."""
        assert self.proof.members is not None
        return np.flatnonzero(self.proof.members)

    def leave_one_out_errors(self) -> int:
        return self.proof.counts.n_left_out_errors

    @property
    def _has_many_problems(self) -> bool:
        return self.model.scheme.n_problems > _MOST_PROBLEMS_FOR_STORING

    def prove(self) -> Proved:
        """As ``proof``, whose lock makes the threads of other models wait under Python 3.11."""
        if self.known_proof:
            return self.known_proof
        model, labels = self.model, self.labels
        is_kept = np.zeros(len(labels), bool)
        is_kept[model.support] = True
        may_err, n_longest = is_kept, 0 if model.kernel.is_bounded else 1
        caveats: tuple[Caveat, ...] = (_BY_BUDGET if self.has_slack_budget else NOT_PROVED,)
        # Many classes can make every sample a support vector, and then nothing is left to gain.
        has_all = not (self.band and self.band.clearance) and is_kept[self.is_counted].all()
        is_needless = has_all and self._has_many_problems
        if self.band and self.has_margins and not (self.has_slack_budget or is_needless):
            with thread_pool(self.band.n_threads):
                verdict = prove_classifier(model, labels, self.diagonal, self.band, self.prices)
            caveats = (NOT_SOLVED,)
            if (n_needed := self._longest_needed(verdict.reach)) is not None:
                is_kept, may_err, caveats = verdict.is_kept, verdict.may_err, ()
                n_longest = n_needed
        if has_all:  # The bound is 1, which needs no proof.
            caveats = ()
        if n_longest:
            is_kept = with_longest(is_kept, np.where(labels >= 0, self.diagonal, -1), n_longest)
        is_kept = with_every_class(is_kept, labels)
        # A class's only sample is always an error when it is left out.
        may_err = may_err | (np.bincount(labels + 1)[labels + 1] == 1)
        n_kept, n_errors = (int((each & self.is_counted).sum()) for each in (is_kept, may_err))
        return Proved(Counts(n_kept, n_errors, caveats, n_longest), is_kept)

    def _longest_needed(self, reach: float) -> int | None:
        """So many that the last is within reach, or None if the proof reaches too few samples."""
        if self.model.kernel.is_bounded:
            return 0 if reach >= 1 else None
        n_beyond = int(np.count_nonzero(np.sqrt(self.diagonal[self.labels >= 0]) >= reach))
        return 2 ** n_beyond.bit_length() if n_beyond <= _MOST_LONGEST * self.n_samples else None


@dataclass(frozen=True, eq=False, kw_only=True)
class NuSvmRecord(SvmRecord):
    """The learner that is stable is the one for which each problem's Σα is a constant."""

    @property
    def depends_on_n_samples(self) -> bool:
        return True

    @cached_property
    def compression(self) -> Compression | None:
        compression, n_classes = super().compression, len(self.classes)
        if compression is None or (n_classes == 2 and not np.ptp(self.class_weight)):
            return compression
        # Here Σα depends on the classes' sizes, so each way to deal out the samples is a learner.
        return replace(
            compression, n_learners=math.comb(self.n_given + n_classes - 1, self.n_given)
        )
