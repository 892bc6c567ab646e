"""Bounds from the margins of a single weight vector."""

from collections.abc import Callable

import numpy as np

from ... import bounds
from ..._core.margins import Margins, ProblemMargins, safe_ratio
from .gaussians import least_bound, shapes
from .known_samples import KnownSamples, known_samples
from .theorem import NO_CLASS_MISSING, Finding, Request, Theorem, add_up

# The sharp margin bound is the lower of two theorems, which share δ. The one that allows training
# errors gives larger values, which a small share changes less.
_SHARE_WITH_ERRORS = 0.1
_SOME_UNKNOWN = (
    "The model has not kept all its training samples. Pass them as X_train to tighten this bound."
)


def if_no_positive_margin(margins: Margins) -> str | None:
    if not all(least_margin(problem) > 0 for problem in margins.problems()):
        return "it has no positive margin: some training sample is not on its own side"
    return None


def least_margin(problem: ProblemMargins) -> float:
    return float(problem.normalized_margins().min())


def over_problems(
    training: Margins, delta: float, bound: Callable[[ProblemMargins, float], Finding]
) -> Finding:
    """Combine ``bound(problem, delta)`` over the binary problems.

    Where one-vs-rest errs, some problem errs. Where one-vs-one errs, the true class loses one of
    its own duels, so a pair's error counts in proportion to the chance of its two classes. Half
    of δ pays for upper limits on those chances.
    """
    problems = training.problems()
    delta /= len(problems)
    if not training.model.is_pairwise:
        return add_up([bound(problem, delta) for problem in problems])
    findings, m = [bound(problem, delta / 2) for problem in problems], training.n_samples
    shares = [bounds.test_set(m, len(problem.rows), delta=delta / 2) for problem in problems]
    return add_up(findings, shares)


def _pac_bayes(training: Margins, request: Request) -> Finding:
    if not request.options["sharp"]:
        return _pac_bayes_by_problem(training, None, request.delta)
    known, scheme = known_samples(training, request.training_samples()), training.model.scheme
    is_joint = scheme.n_problems > 1 and not scheme.pairwise
    finding = (_joint_pac_bayes if is_joint else _pac_bayes_by_problem)(
        training, known, request.delta
    )
    has_all = known is not None and (known.places >= 0).all()
    return finding if has_all else finding._replace(notes=(*finding.notes, _SOME_UNKNOWN))


def _joint_pac_bayes(training: Margins, known: KnownSamples | None, delta: float) -> Finding:
    """One bound for all the functions of one-vs-rest, whose largest value names the class."""
    problems = training.problems()
    rows = problems[0].rows
    is_own = training.labels[rows, None] == np.arange(len(problems))
    values = np.where(is_own, 1, -1) * np.column_stack([each.scores for each in problems])
    leads = values[is_own][:, None] - values[~is_own].reshape(len(rows), -1)
    # One norm serves all the functions. A norm for each would change which value is the largest.
    norm = np.linalg.norm([(each.weight_norm, each.intercept or 0.0) for each in problems])
    lengths = norm * np.sqrt(problems[0].diagonal + training.model.fit_intercept)
    leads = np.where(lengths[:, None] > 0, safe_ratio(leads, lengths[:, None]), 0.0)
    margins = leads.min(axis=1)
    value = least_bound(leads, shapes(known, rows, margins), delta)
    facts = {"n_samples": len(rows), "n_classes": len(problems)}
    return Finding(value, facts | {"mean_margin": float(margins.mean())}, (), (NO_CLASS_MISSING,))


def _pac_bayes_by_problem(training: Margins, known: KnownSamples | None, delta: float) -> Finding:
    gaussians, n_problems = training.gaussians, training.model.scheme.n_problems

    def bound(problem: ProblemMargins, delta: float) -> Finding:
        margins = problem.normalized_margins()
        value = bounds.pac_bayes(margins, delta=delta)
        if known:
            candidates = shapes(known, problem.rows, margins, n_problems)
            value = min(value, least_bound(margins[:, None], candidates, delta))
        if gaussians:  # the theorem holds for all posteriors at once
            own = bounds.pac_bayes_from_kl(len(margins), *gaussians[problem.number], delta=delta)
            value = min(value, own)
        return Finding(value, {"n_samples": len(margins), "mean_margin": float(margins.mean())})

    return over_problems(training, delta, bound)


def _rademacher(training: Margins, request: Request) -> Finding:
    def bound(problem: ProblemMargins, delta: float) -> Finding:
        margins = problem.normalized_margins()
        facts = {"n_samples": len(margins), "mean_margin": float(margins.mean())}
        return Finding(bounds.rademacher(margins, delta=delta), facts)

    return over_problems(training, request.delta, bound)


def _covering(training: Margins, request: Request) -> Finding:
    def bound(problem: ProblemMargins, delta: float) -> Finding:
        m, margin = len(problem.rows), least_margin(problem)
        # The classical form is never the lower one, so the samples may decide which is used.
        if margin > 0 and not request.options["sharp"]:
            value = bounds.covering(m, margin, delta=delta)
        else:
            value = bounds.soft_covering(problem.normalized_margins(), delta=delta)
        return Finding(value, {"n_samples": m, "normalized_margin": margin})

    return over_problems(training, request.delta, bound)


def _if_no_cap(training: Margins) -> str | None:
    if training.dimension is None and if_no_positive_margin(training):
        return "it makes training errors, which need a feature space of finite dimension"
    return None


def _pac_bayes_margin(training: Margins, request: Request) -> Finding:
    dimension = training.dimension

    def bound(problem: ProblemMargins, delta: float) -> Finding:
        m, margin = len(problem.rows), least_margin(problem)
        # Here too the classical form is never the lower one.
        if dimension and (request.options["sharp"] or margin <= 0):
            n, value = dimension, _sharp_cap_bound(problem, dimension, delta)
        else:
            # Capping N at m is harmless only in the classical form, which is then above 1.
            n = min(dimension or m, m)
            value = bounds.pac_bayes_margin(m, margin, n, delta=delta)
        return Finding(value, {"n_samples": m, "normalized_margin": margin, "n_dimensions": n})

    return over_problems(training, request.delta, bound)


def _sharp_cap_bound(problem: ProblemMargins, dimension: int, delta: float) -> float:
    margins, share = problem.normalized_margins(), delta * _SHARE_WITH_ERRORS
    value = bounds.pac_bayes_soft_margin(margins, dimension, delta=share)
    if (least := float(margins.min())) <= 0:
        return value
    rest = delta - share
    return min(
        value, bounds.pac_bayes_margin(len(margins), least, dimension, delta=rest, sharp=True)
    )


PAC_BAYES = Theorem("PAC-Bayes", Margins, _pac_bayes)
RADEMACHER = Theorem("Rademacher", Margins, _rademacher)
COVERING = Theorem("covering numbers", Margins, _covering)
PAC_BAYES_MARGIN = Theorem("PAC-Bayes margin", Margins, _pac_bayes_margin, _if_no_cap)
