"""Bounds from the number of training samples that a model depends on."""

import math
from collections.abc import Callable

import numpy as np

from .. import bounds
from .._fitted.provenance import Caveat
from .._fitted.record import Compression, FitRecord, PoolRecord
from .._fitted.region_record import RegionRecord
from .._fitted.svm_record import SvmRecord
from .certificate import EXPECTATION
from .subject import Subject
from .theorem import FOREIGN, NO_CLASS_MISSING, Finding, Request, Theorem

# The inverse square of a smaller margin could overflow, and the bound is vacuous long before.
_LEAST_MARGIN = 1e-100
_MOST_LEARNERS = 1e280
_CHOSEN = Caveat(
    "The model was chosen among several on these rows, and a bound in expectation has no delta "
    "with which to pay for that.",
    "Use it to choose, and bound_stable_compression or certify to report.",
)
_READ_GAMMA = Caveat(
    "gamma was read from the training rows, and a bound in expectation has no delta with which to "
    "pay for that.",
    "Build the model with make_bounded_pipeline, or pass a number fixed in advance.",
)
_BALANCED = Caveat(
    "class_weight='balanced' is fitted to the training rows, and a bound in expectation has no "
    "delta with which to pay for that.",
    "Pass a dict fixed in advance.",
)
_OWN_KERNEL = (
    "It assumes that your kernel is positive semi-definite, which was only spot-checked, and that "
    "its values are right to fourteen digits."
)
_POOL = "The rows counted are those of pick-to-learn's pool."
_HELD_OUT = "The rows counted are those that were held out, and the errors among them are kept."
_SETUP_STAYS = "Only the other samples are left out in turn, and never a setup sample."


def _pool_of(subject: Subject) -> PoolRecord | None:
    """Hold-out is pick-to-learn with no round: the held-out samples are the pool."""
    if (record := subject.hold_out) is None:
        return subject.pool
    outcomes = record.outcomes
    if record.is_stratified or record.has_threshold or outcomes.groups is not None:
        return None
    n_errors = int(np.count_nonzero(outcomes.labels != outcomes.predictions))
    n_pool = len(outcomes.labels)
    return PoolRecord(n_pool, n_errors, record.signatures, outcomes.caveats, outcomes.notes)


def _no_compression(subject: Subject) -> str | None:
    if not subject.fit_record:
        return FOREIGN
    if subject.fit_record.compression is None:
        return "it cannot be rebuilt from a few of its training rows"
    return None


def _no_stable_compression(subject: Subject) -> str | None:
    if _pool_of(subject):
        return None
    if subject.hold_out:
        return "its held-out samples were stratified or grouped, or have set its threshold"
    if obstacle := _no_compression(subject):
        return obstacle
    if _scheme_of(subject).stable_size is None:
        return "it changes when rows outside its compression set are dropped"
    return None


def _no_leave_one_out(subject: Subject) -> str | None:
    if subject.fit_record and subject.fit_record.depends_on_n_samples:
        return "nu is a share of the rows, so a fit on one row fewer solves another problem"
    return _no_stable_compression(subject)


def _no_mistake_bound(subject: Subject) -> str | None:
    if not (subject.has_record and subject.record.has_mistake_bound):
        return "it is not the last iterate of a normalised perceptron that converged"
    return _no_compression(subject)


def _record_of(subject: Subject) -> FitRecord:
    assert subject.fit_record is not None
    return subject.fit_record


def _scheme_of(subject: Subject) -> Compression:
    compression = _record_of(subject).compression
    assert compression is not None
    return compression


def _finding(subject: Subject, value: float, **facts: float) -> Finding:
    if pool := _pool_of(subject):
        own_notes = (note for note in pool.notes if note not in subject.notes)
        return Finding(
            value, facts, pool.caveats, (_POOL if subject.pool else _HELD_OUT, *own_notes)
        )
    compression = _scheme_of(subject)
    notes = [NO_CLASS_MISSING] if "n_class_size_choices" in facts else []
    if not all(model.kernel.has_formula for model in _record_of(subject).models) and isinstance(
        subject.fit_record, SvmRecord | RegionRecord
    ):
        notes.append(_OWN_KERNEL)
    return Finding(value, facts, compression.caveats, tuple(notes))


def _stable_counts(subject: Subject) -> tuple[int, int]:
    if pool := _pool_of(subject):
        return pool.n_pool, pool.n_picked
    size = _scheme_of(subject).stable_size
    assert size is not None
    return _record_of(subject).n_samples, int(size)


def _count_learners(subject: Subject) -> int:
    """Among how many learners, each fixed in advance, the sizes of the classes picked this one."""
    if subject.fit_record is None:
        return 1
    n_learners, record = _scheme_of(subject).n_learners, subject.fit_record
    if not record.provenance.is_balanced:
        return n_learners
    # The sizes that decide the weights also decide a ν form's sums, so they are paid for once.
    n_classes = len(subject.model.classes_)
    return max(n_learners, math.comb(record.n_samples + n_classes - 1, n_classes - 1))


def _for_each_learner(
    request: Request, formula: Callable[[float], float], **facts: float
) -> Finding:
    """``formula`` of a learner's share of δ. If the shares would underflow, nothing is proved."""
    n_learners = _count_learners(request.subject)
    if n_learners >= _MOST_LEARNERS:
        return _finding(request.subject, 1.0, **facts)
    if n_learners > 1:
        facts["n_class_size_choices"] = float(n_learners)
    share = _scheme_of(request.subject).delta_share if request.subject.fit_record else 1.0
    return _finding(request.subject, formula(request.delta * share / n_learners), **facts)


def _compression(request: Request) -> Finding:
    subject, compression = request.subject, _scheme_of(request.subject)
    m, d, k = _record_of(subject).n_samples, int(compression.size), int(compression.n_errors)

    def formula(delta: float) -> float:
        return bounds.compression(m, d, k, delta=delta, sharp=request.options["sharp"])

    return _for_each_learner(request, formula, n_samples=m, n_kept=d, n_errors=k)


def _stable_compression(request: Request) -> Finding:
    m, d = _stable_counts(request.subject)

    def formula(delta: float) -> float:
        return bounds.stable_compression(m, d, delta=delta)

    return _for_each_learner(request, formula, n_samples=m, n_kept=d)


def _margin_sparsity(request: Request) -> Finding:
    subject, m = request.subject, request.subject.record.n_samples
    with subject.threads():
        margins = subject.record.novikoff_margins()
    # The union of the problems' compression sets has at most Σ Γ⁻² samples: so has this one margin.
    margin = float(np.sum(np.fmax(margins, _LEAST_MARGIN) ** -2.0) ** -0.5)
    # A class that caused no update is kept in the set too, and the count must cover that.
    margin = min(margin, max(_scheme_of(subject).size, 1) ** -0.5)
    value = bounds.margin_sparsity(m, margin, **request.form)
    return _finding(subject, value, n_samples=m, normalized_margin=margin)


def _leave_one_out(request: Request) -> Finding:
    subject = request.subject
    m, d = _stable_counts(subject)
    if request.options["sharp"] and subject.fit_record:
        d = _record_of(subject).leave_one_out_errors()
    finding = _finding(subject, bounds.leave_one_out(m, d), n_samples=m, n_kept=d)
    caveats = list(finding.caveats)
    if subject.n_candidates > 1:
        caveats.append(_CHOSEN)
    if subject.gamma_share < 1:
        caveats.append(_READ_GAMMA)
    if record := subject.fit_record:
        caveats += _scheme_of(subject).leave_one_out_caveats
        if record.provenance.is_balanced:
            caveats.append(_BALANCED)
    notes = (*finding.notes, _SETUP_STAYS) if subject.n_setup else finding.notes
    return finding._replace(caveats=tuple(caveats), notes=notes)


COMPRESSION = Theorem("compression", _no_compression, _compression)
STABLE_COMPRESSION = Theorem("stable compression", _no_stable_compression, _stable_compression)
MARGIN_SPARSITY = Theorem("margin gives sparsity", _no_mistake_bound, _margin_sparsity)
LEAVE_ONE_OUT = Theorem(
    "leave-one-out", _no_leave_one_out, _leave_one_out, EXPECTATION, options={"sharp": False}
)
