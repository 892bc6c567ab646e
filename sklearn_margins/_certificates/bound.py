"""A theorem with values for its options. Scorers, ``certify`` and the searches all apply these."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.stats import binom
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .. import _parameters as rules
from .._core.evidence import Caveat
from .._estimators.base import threads_of
from .._runtime.arrays import Data
from ..exceptions import BoundNotApplicableError, InvalidParameterError
from .certificate import ALARMS, CLASSIFIER, ERROR, MOST_DRAWS, SOME_DRAWS
from .held_out.errors import count_errors, shows_errors
from .held_out.leaks import FALSE_ALARM
from .held_out.metrics import LABEL_RULE, METRIC_RULE
from .held_out.observe import HeldOutSamples
from .subject import Subject
from .theorems import THEOREMS
from .theorems.theorem import CEILING, DELTA, Finding, Request, Theorem
from .training_samples import training_samples

_CHOSEN = Caveat(
    "The model was chosen among several on these samples, and a bound in expectation has no delta "
    "with which to pay for that.",
    "Use it to choose, and bound_stable_compression or certify to report.",
)
_READ_GAMMA = Caveat(
    "gamma was read from the training samples, and a bound in expectation has no delta with which "
    "to pay for that.",
    "Build the model with make_bounded_pipeline, or pass a number fixed in advance.",
)
_SETUP_STAYS = "Only the other samples are left out in turn, and never a setup sample."
_REFUTED = Caveat(
    "The model errs on the held-out samples far more often than a bound from its training samples "
    "allows, so those were not independent draws from the same distribution, or something outside "
    "the model was fitted to them.",
    "Look for groups, drift or a leak, and use bound_test_set on held-out samples.",
)


def _is_direction(value: Any) -> bool:
    try:
        vector = np.asarray(value)
    except ValueError:
        return False
    is_vector = vector.ndim == 1 and vector.dtype.kind in "iuf"
    return bool(is_vector and np.isfinite(vector).all() and len(vector))


DELTA_RULE = rules.real(0, 1)
# Each option's rule, and the conversion that makes it hashable.
_OPTIONS: dict[str, tuple[rules.Rule, Any]] = {
    "delta": (DELTA_RULE, float),
    "sharp": (rules.BOOLEAN, bool),
    "metric": (METRIC_RULE, str),
    "pos_label": (LABEL_RULE, lambda label: np.asarray(label).item()),
    "eta": (rules.real(1), float),
    "half_angle": (rules.real(0, math.pi / 2, "(]"), float),
    "pole": (
        rules.Rule("a vector of finite numbers", _is_direction),
        lambda vector: tuple(map(float, vector)),
    ),
}


@dataclass(frozen=True, repr=False)
class Bound:
    name: str
    #: The options that differ from the theorem's defaults.
    changed: tuple[tuple[str, Any], ...] = ()

    @property
    def theorem(self) -> Theorem[Any]:
        return THEOREMS[self.name]

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.theorem.options) | dict(self.changed)

    @property
    def missing_options(self) -> list[str]:
        return [name for name in self.theorem.required if self.options[name] is None]

    @property
    def metric(self) -> str:
        return str(self.options.get("metric", ERROR))

    @property
    def about(self) -> str:
        """Whose error it bounds. A share 1 − 1/η of the draws is most of them only from η = 2."""
        about = self.theorem.about
        return SOME_DRAWS if about == MOST_DRAWS and self.options["eta"] < 2 else about

    def with_options(self, **options: Any) -> Self:
        defaults, values = self.theorem.options, self.options
        for name, value in options.items():
            if name not in defaults:
                raise InvalidParameterError(
                    f"{self.name} has no option {name!r}. Its options are: {', '.join(defaults)}."
                )
            rule, convert = _OPTIONS[name]
            rules.check_value(self.name, name, value, rule)
            values[name] = convert(value)
        changed = ((name, value) for name, value in values.items() if value != defaults[name])
        return type(self)(self.name, tuple(changed))

    def with_known_options(self, **options: Any) -> Self:
        """Set those of the options that this theorem has and that are not None."""
        given = {name: value for name, value in options.items() if value is not None}
        return self.with_options(**{name: given[name] for name in self.options if name in given})

    def applies(self, subject: Subject) -> bool:
        if subject.is_grouped and not self.theorem.held_out:
            return False
        return self.theorem.why_not(subject.evidence) is None

    def find(
        self,
        subject: Subject,
        X: Data = None,
        y: Any = None,
        groups: Any = None,
        X_train: Data = None,
    ) -> Finding:
        """The bound, with every choice paid for out of δ, and every caveat."""
        return find_together([self], subject, X, y, groups, X_train)[self]

    def untested(self, subject: Subject, X: Data, y: Any, groups: Any, X_train: Data) -> Finding:
        """The same, before the held-out samples have had the chance to refute it."""
        theorem, options = self.theorem, self.options
        if (groups is not None or subject.is_grouped) and not theorem.held_out:
            raise refusal_of_groups(self.name)
        if obstacle := theorem.why_not(subject.evidence):
            raise not_applicable(subject, f"{self.name} does not apply", obstacle)
        if missing := self.missing_options:
            raise BoundNotApplicableError(
                f"{self.name} needs {' and '.join(missing)}. Give them to its with_options."
            )
        given = X_train if X is None else X
        request = Request(
            options.get("delta", DELTA),
            options,
            training_samples=lambda: training_samples(subject, X_train),
            given_samples=lambda: None if given is None else subject.transform(given),
        )
        if theorem.held_out:
            return theorem.evaluate(HeldOutSamples(subject, X, y, groups), request)
        delta, paid = subject.share_of(request.delta)
        with threads_of(subject.model):
            finding = theorem.evaluate(
                subject.evidence[theorem.needs], request._replace(delta=delta)
            )
        facts, caveats = finding.facts | paid, subject.caveats + finding.caveats
        notes = tuple(dict.fromkeys(subject.notes + finding.notes))
        if subject.n_setup:
            facts["n_setup"] = subject.n_setup
        if "delta" not in options:  # A bound in expectation has nothing to pay for choices with.
            del facts["delta"]
            caveats += (_CHOSEN,) if subject.n_candidates > 1 else ()
            caveats += (_READ_GAMMA,) if subject.provenance.gamma_share < 1 else ()
            notes += (_SETUP_STAYS,) if subject.n_setup else ()
        return Finding(min(float(finding.value), CEILING), facts, caveats, notes)

    def __repr__(self) -> str:
        """The expression that gives its scorer."""
        changed = ", ".join(f"{name}={value!r}" for name, value in self.changed)
        return f"{self.name}.with_options({changed})" if changed else self.name


def find_together(
    bounds: Iterable[Bound], subject: Subject, X: Data, y: Any, groups: Any, X_train: Data
) -> dict[Bound, Finding]:
    """Several bounds on one model, tested against any held-out samples.

    The bounds from the training samples share their hypotheses, so one that is refuted voids them
    all. That only ever raises a bound, and so costs no δ.
    """
    findings = {bound: bound.untested(subject, X, y, groups, X_train) for bound in bounds}
    from_training = [bound for bound in findings if not bound.theorem.held_out]
    claims = [findings[bound].limit for bound in from_training if bound.about == CLASSIFIER]
    least = min(claims, default=1.0)
    if least >= 1 or not shows_errors(subject, X, y):
        return findings
    tested = [
        (found.facts["n_errors"], found.facts["n_samples"])
        for bound, found in findings.items()
        if bound.theorem.held_out and bound.metric == ERROR
    ]
    n_errors, n_samples = tested[0] if tested else count_errors(subject, X, y)
    if binom.sf(n_errors - 1, n_samples, least) >= FALSE_ALARM:
        return findings
    return findings | {bound: findings[bound].with_caveats(_REFUTED) for bound in from_training}


def refusal_of_groups(what: str) -> BoundNotApplicableError:
    return BoundNotApplicableError(
        f"{what} needs independent training samples, and samples that come in groups are not. "
        "Hold out whole groups: pass them to certify or bound_test_set as X, y and groups, or use "
        "CertifiedClassifier(model).fit(X, y, groups=groups), with any search inside it."
    )


def not_applicable(subject: Subject, what: str, obstacle: str) -> BoundNotApplicableError:
    """The error that names the scorers that do apply. An unfitted model gets its own instead."""
    if isinstance(subject.model, BaseEstimator):
        check_is_fitted(subject.model)
    if getattr(subject.model, "refit", True) is False:
        obstacle = "it keeps no model, having refit=False"
    others = ", ".join(name for name in THEOREMS if Bound(name).applies(subject))
    message = f"{what} to this {type(subject.model).__name__}: {obstacle}. These do: {others}."
    if subject.about == CLASSIFIER:
        message += " CertifiedClassifier certifies any classifier without held-out samples."
    if subject.about == ALARMS:
        message += " CertifiedDetector certifies any detector without held-out samples."
    return BoundNotApplicableError(message)
