"""Bounds from the margins of a single weight vector."""

from collections.abc import Callable

import numpy as np

from .. import bounds
from .._fitted.record import ProblemMargins, safe_ratio
from .gaussians import least_bound, shapes
from .subject import Subject
from .theorem import FOREIGN, NO_CLASS_MISSING, Finding, Request, Theorem, add_up
from .training_samples import KnownSamples, known_samples, training_samples

# Above this a dimension overflows a float, and is as good as infinite.
_LARGEST_DIMENSION = 10**200
# The sharp margin bound is the lower of two theorems, which share δ. The one that allows training
# errors gives larger values, which a small share changes less.
_SHARE_WITH_ERRORS = 0.1
_SOME_UNKNOWN = (
    "The model has not kept all its training samples. Pass them as X_train to tighten this bound."
)


def no_margins(subject: Subject) -> str | None:
    if not subject.has_record:
        return subject.fit_record.why_no_margins if subject.fit_record else FOREIGN
    if not subject.record.has_margins:
        return subject.record.why_no_margins
    if not all(len(problem.rows) for problem in subject.problems):
        return "one of its pairs of classes has no training row of positive weight outside a setup"
    return None


def no_positive_margin(subject: Subject) -> str | None:
    if obstacle := no_margins(subject):
        return obstacle
    if not all(least_margin(problem) > 0 for problem in subject.problems):
        return "it has no positive margin: some training row is not on its own side"
    return None


def least_margin(problem: ProblemMargins) -> float:
    return float(problem.normalized_margins().min())


def finite_dimension(subject: Subject) -> int | None:
    dimension = subject.record.dimension
    return dimension if dimension and dimension < _LARGEST_DIMENSION else None


def over_problems(request: Request, bound: Callable[[int, float], Finding]) -> Finding:
    """Combine ``bound(number, delta)`` over the binary problems.

    Where one-vs-rest errs, some problem errs. Where one-vs-one errs, the true class loses one of
    its own duels, so a pair's error counts in proportion to the chance of its two classes. Half
    of δ pays for upper limits on those chances.
    """
    record, problems = request.subject.record, request.subject.problems
    delta = request.delta / len(problems)
    if not record.model.scheme.pairwise:
        return add_up([bound(number, delta) for number in range(len(problems))])
    findings = [bound(number, delta / 2) for number in range(len(problems))]
    m = record.n_samples
    shares = [bounds.test_set(m, len(problem.rows), delta=delta / 2) for problem in problems]
    return add_up(findings, shares)


def _pac_bayes(request: Request) -> Finding:
    subject = request.subject
    if not request.options["sharp"]:
        return _pac_bayes_by_problem(request, None)
    scheme = subject.record.model.scheme
    with subject.threads():
        known = known_samples(subject, training_samples(subject, request.X_train))
        is_joint = scheme.n_problems > 1 and not scheme.pairwise
        finding = (_joint_pac_bayes if is_joint else _pac_bayes_by_problem)(request, known)
    has_all = known is not None and (known.places >= 0).all()
    return finding if has_all else finding._replace(notes=(*finding.notes, _SOME_UNKNOWN))


def _joint_pac_bayes(request: Request, known: KnownSamples | None) -> Finding:
    """One bound for all the functions of one-vs-rest, whose largest value names the class."""
    record, problems = request.subject.record, request.subject.problems
    rows = problems[0].rows
    is_own = record.labels[rows, None] == np.arange(len(problems))
    values = np.where(is_own, 1, -1) * np.column_stack([each.scores for each in problems])
    leads = values[is_own][:, None] - values[~is_own].reshape(len(rows), -1)
    # One norm serves all the functions. A norm for each would change which value is the largest.
    norm = np.linalg.norm([(each.weight_norm, each.intercept or 0.0) for each in problems])
    lengths = norm * np.sqrt(problems[0].diagonal + record.model.fit_intercept)
    leads = np.where(lengths[:, None] > 0, safe_ratio(leads, lengths[:, None]), 0.0)
    margins = leads.min(axis=1)
    value = least_bound(leads, shapes(known, rows, margins), request.delta)
    facts = {"n_samples": len(rows), "n_classes": len(problems)}
    return Finding(value, facts | {"mean_margin": float(margins.mean())}, (), (NO_CLASS_MISSING,))


def _pac_bayes_by_problem(request: Request, known: KnownSamples | None) -> Finding:
    problems, posterior = request.subject.problems, request.subject.record.bounded_posterior
    gaussians = posterior.gaussians if posterior and posterior.is_centred_on_model else None

    def bound(number: int, delta: float) -> Finding:
        margins = problems[number].normalized_margins()
        value = bounds.pac_bayes(margins, delta=delta)
        if known:
            candidates = shapes(known, problems[number].rows, margins, len(problems))
            value = min(value, least_bound(margins[:, None], candidates, delta))
        if gaussians:  # the theorem holds for all posteriors at once
            own = bounds.pac_bayes_from_kl(len(margins), *gaussians[number], delta=delta)
            value = min(value, own)
        return Finding(value, {"n_samples": len(margins), "mean_margin": float(margins.mean())})

    return over_problems(request, bound)


def _rademacher(request: Request) -> Finding:
    def bound(number: int, delta: float) -> Finding:
        margins = request.subject.problems[number].normalized_margins()
        facts = {"n_samples": len(margins), "mean_margin": float(margins.mean())}
        return Finding(bounds.rademacher(margins, delta=delta), facts)

    return over_problems(request, bound)


def _covering(request: Request) -> Finding:
    def bound(number: int, delta: float) -> Finding:
        problem = request.subject.problems[number]
        m, margin = len(problem.rows), least_margin(problem)
        # The classical form is never the lower one, so the samples may decide which is used.
        if margin > 0 and not request.options["sharp"]:
            value = bounds.covering(m, margin, delta=delta)
        else:
            value = bounds.soft_covering(problem.normalized_margins(), delta=delta)
        return Finding(value, {"n_samples": m, "normalized_margin": margin})

    return over_problems(request, bound)


def _no_cap(subject: Subject) -> str | None:
    if obstacle := no_margins(subject):
        return obstacle
    if finite_dimension(subject) is None and no_positive_margin(subject):
        return "it makes training errors, which need a feature space of finite dimension"
    return None


def _pac_bayes_margin(request: Request) -> Finding:
    dimension = finite_dimension(request.subject)

    def bound(number: int, delta: float) -> Finding:
        problem = request.subject.problems[number]
        m, margin = len(problem.rows), least_margin(problem)
        # Here too the classical form is never the lower one.
        if dimension and (request.options["sharp"] or margin <= 0):
            n, value = dimension, _sharp_cap_bound(problem, dimension, delta)
        else:
            # Capping N at m is harmless only in the classical form, which is then above 1.
            n = min(dimension or m, m)
            value = bounds.pac_bayes_margin(m, margin, n, delta=delta)
        return Finding(value, {"n_samples": m, "normalized_margin": margin, "n_dimensions": n})

    return over_problems(request, bound)


def _sharp_cap_bound(problem: ProblemMargins, dimension: int, delta: float) -> float:
    margins, share = problem.normalized_margins(), delta * _SHARE_WITH_ERRORS
    value = bounds.pac_bayes_soft_margin(margins, dimension, delta=share)
    if (least := float(margins.min())) <= 0:
        return value
    rest = delta - share
    return min(
        value, bounds.pac_bayes_margin(len(margins), least, dimension, delta=rest, sharp=True)
    )


PAC_BAYES = Theorem("PAC-Bayes", no_margins, _pac_bayes)
RADEMACHER = Theorem("Rademacher", no_margins, _rademacher)
COVERING = Theorem("covering numbers", no_margins, _covering)
PAC_BAYES_MARGIN = Theorem("PAC-Bayes margin", _no_cap, _pac_bayes_margin)
