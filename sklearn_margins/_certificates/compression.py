"""Bounds from the number of training samples that a model depends on."""

import numpy as np

from .. import bounds
from .._fitted.provenance import Caveat
from .._fitted.record import Compression, FitRecord
from .certificate import EXPECTATION
from .subject import Subject
from .theorem import FOREIGN, Finding, Request, Theorem

# The inverse square of a smaller margin could overflow, and the bound is vacuous long before.
_LEAST_MARGIN = 1e-100
_MOST_LEARNERS = 1e280
_CHOSEN = Caveat(
    "The model was chosen among several on these rows, and a bound in expectation has no delta "
    "with which to pay for that.",
    "Use it to choose, and bound_stable_compression or certify to report.",
)
_SETUP_STAYS = "Only the other samples are left out in turn, and never a setup sample."


def _no_compression(subject: Subject) -> str | None:
    if not subject.fit_record:
        return FOREIGN
    if subject.fit_record.compression is None:
        return "it cannot be rebuilt from a few of its training rows"
    return None


def _no_stable_compression(subject: Subject) -> str | None:
    if subject.pool:
        return None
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
    if subject.pool:
        return Finding(value, facts, (), ("The rows counted are those of pick-to-learn's pool.",))
    compression = _scheme_of(subject)
    if 1 < compression.n_learners < _MOST_LEARNERS:
        facts["n_class_size_choices"] = float(compression.n_learners)
    return Finding(value, facts, compression.caveats)


def _stable_counts(subject: Subject) -> tuple[int, int]:
    if subject.pool:
        return subject.pool.n_pool, subject.pool.n_picked
    size = _scheme_of(subject).stable_size
    assert size is not None
    return _record_of(subject).n_samples, int(size)


def _delta_for_each_learner(request: Request) -> float:
    """It is 0 if the learners are so many that their shares underflow, and nothing is proved."""
    if request.subject.pool:
        return request.delta
    scheme = _scheme_of(request.subject)
    delta = request.delta * scheme.delta_share
    return delta / scheme.n_learners if scheme.n_learners < _MOST_LEARNERS else 0.0


def _compression(request: Request) -> Finding:
    subject, compression = request.subject, _scheme_of(request.subject)
    m, d, k = _record_of(subject).n_samples, int(compression.size), int(compression.n_errors)
    delta = _delta_for_each_learner(request)
    value = (
        bounds.compression(m, d, k, delta=delta, sharp=request.options["sharp"]) if delta else 1.0
    )
    return _finding(subject, value, n_samples=m, n_kept=d, n_errors=k)


def _stable_compression(request: Request) -> Finding:
    m, d = _stable_counts(request.subject)
    delta = _delta_for_each_learner(request)
    value = bounds.stable_compression(m, d, delta=delta) if delta else 1.0
    return _finding(request.subject, value, n_samples=m, n_kept=d)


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
    if request.options["sharp"] and not subject.pool:
        d = _record_of(subject).leave_one_out_errors()
    finding = _finding(subject, bounds.leave_one_out(m, d), n_samples=m, n_kept=d)
    caveats = list(finding.caveats)
    if subject.n_candidates > 1:
        caveats.append(_CHOSEN)
    if not subject.pool:
        caveats += _scheme_of(subject).leave_one_out_caveats
    notes = (*finding.notes, _SETUP_STAYS) if subject.n_setup else finding.notes
    return finding._replace(caveats=tuple(caveats), notes=notes)


COMPRESSION = Theorem("compression", _no_compression, _compression)
STABLE_COMPRESSION = Theorem("stable compression", _no_stable_compression, _stable_compression)
MARGIN_SPARSITY = Theorem("margin gives sparsity", _no_mistake_bound, _margin_sparsity)
LEAVE_ONE_OUT = Theorem(
    "leave-one-out", _no_leave_one_out, _leave_one_out, EXPECTATION, options={"sharp": False}
)
