"""Bounds from the number of training samples that a model depends on."""

from collections.abc import Callable

import numpy as np

from ... import bounds
from ..._core.compression import MOST_LEARNERS, Compression
from ..._perceptron.evidence import Mistakes
from ..certificate import EXPECTATION
from .theorem import NO_CLASS_MISSING, Finding, Request, Theorem

# The inverse square of a smaller margin could overflow, and the bound is vacuous long before.
_LEAST_MARGIN = 1e-100


def _for_each_learner(
    scheme: Compression, delta: float, formula: Callable[[float], float], **facts: float
) -> Finding:
    """``formula`` of a learner's share of δ. If the shares would underflow, nothing is proved."""
    counts, n_learners, notes = scheme.counts, scheme.n_learners, scheme.notes
    if n_learners >= MOST_LEARNERS:
        return Finding(1.0, facts, counts.caveats, notes)
    if n_learners > 1:
        facts["n_class_size_choices"], notes = n_learners, (NO_CLASS_MISSING, *notes)
    return Finding(formula(delta * counts.delta_share / n_learners), facts, counts.caveats, notes)


def _compression(scheme: Compression, request: Request) -> Finding:
    m, d, k = scheme.n_samples, scheme.counts.n_kept, scheme.counts.n_errors

    def formula(delta: float) -> float:
        return bounds.compression(m, d, k, delta=delta, sharp=request.options["sharp"])

    return _for_each_learner(scheme, request.delta, formula, n_samples=m, n_kept=d, n_errors=k)


def _stable_compression(scheme: Compression, request: Request) -> Finding:
    m, d = scheme.n_samples, scheme.counts.n_kept + scheme.counts.n_errors

    def formula(delta: float) -> float:
        return bounds.stable_compression(m, d, delta=delta)

    return _for_each_learner(scheme, request.delta, formula, n_samples=m, n_kept=d)


def _margin_sparsity(mistakes: Mistakes, request: Request) -> Finding:
    assert mistakes.compression is not None
    m, counts = mistakes.compression.n_samples, mistakes.compression.counts
    # The union of the problems' compression sets has at most Σ Γ⁻² samples: so has this one margin.
    margin = float(np.sum(np.fmax(mistakes.novikoff_margins(), _LEAST_MARGIN) ** -2.0) ** -0.5)
    # A class that caused no update is kept in the set too, and the count must cover that.
    margin = min(margin, max(counts.n_kept, 1) ** -0.5)
    value = bounds.margin_sparsity(m, margin, **request.form)
    return Finding(value, {"n_samples": m, "normalized_margin": margin}, counts.caveats)


def _leave_one_out(scheme: Compression, request: Request) -> Finding:
    m, counts = scheme.n_samples, scheme.counts
    d = counts.n_kept + counts.n_errors
    if request.options["sharp"] and counts.n_left_out_errors is not None:
        d = counts.n_left_out_errors
    caveats = counts.caveats + scheme.leave_one_out_caveats
    return Finding(bounds.leave_one_out(m, d), {"n_samples": m, "n_kept": d}, caveats, scheme.notes)


def _if_not_own(scheme: Compression) -> str | None:
    return None if scheme.is_own_learner else "it is not one of this package's kernel classifiers"


def _if_unstable(scheme: Compression) -> str | None:
    return (
        None
        if scheme.is_stable
        else "it changes when samples outside its compression set are dropped"
    )


def _if_none_can_be_left_out(scheme: Compression) -> str | None:
    if scheme.depends_on_n_samples:
        return "nu is a share of the samples, so a fit on one sample fewer solves another problem"
    return _if_unstable(scheme)


COMPRESSION = Theorem("compression", Compression, _compression, _if_not_own)
STABLE_COMPRESSION = Theorem("stable compression", Compression, _stable_compression, _if_unstable)
MARGIN_SPARSITY = Theorem("margin gives sparsity", Mistakes, _margin_sparsity)
LEAVE_ONE_OUT = Theorem(
    "leave-one-out",
    Compression,
    _leave_one_out,
    _if_none_can_be_left_out,
    about=EXPECTATION,
    options={"sharp": False},
)
