"""The form that every bound takes here: what it needs of a model, and what it finds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .._fitted.provenance import Caveat
from .._runtime.arrays import Data
from .certificate import CLASSIFIER, ERROR, Certificate
from .subject import ScalerCaveat, Subject

DELTA = 0.05
#: The largest value that a bound takes, in place of infinity. scikit-learn needs finite scores for
#: their mean and spread. Covering numbers often give millions, which should still rank models.
CEILING = 1e12
FOREIGN = "it is not one of this package's kernel classifiers"
NO_CLASS_MISSING = "It assumes that no class is missing from the training rows."


class Request(NamedTuple):
    """One use of a theorem. ``delta`` is its own share, with every choice already paid for."""

    subject: Subject
    #: Samples that are said to be held out, if any.
    X: Data
    y: Any
    groups: Any
    #: Samples that may be the training set. If they are, some bounds are tighter.
    X_train: Data
    delta: float
    options: Mapping[str, Any]

    @property
    def form(self) -> dict[str, Any]:
        """The keywords of a formula that has two forms."""
        return {"delta": self.delta, "sharp": self.options["sharp"]}


class Reading(NamedTuple):
    """What held-out samples showed. Each field is the ``Certificate``'s attribute of that name."""

    metric: str = ERROR
    pos_label: Any = None
    estimate: float | None = None
    baseline: float | None = None
    grouped: bool = False


class Finding(NamedTuple):
    #: What the formula gives. Users are shown ``limit``.
    value: float
    facts: dict[str, Any]
    caveats: tuple[Caveat, ...] = ()
    notes: tuple[str, ...] = ()
    reading: Reading = Reading()

    @property
    def is_void(self) -> bool:
        """Whether a hypothesis fails in such a way that the value may not be shown as a bound."""
        return not all(isinstance(caveat, ScalerCaveat) for caveat in self.caveats)

    @property
    def limit(self) -> float:
        """The value or, if that is void, a vacuous one that ranks models in the same order."""
        return made_vacuous(self.value, self.reading.metric) if self.is_void else self.value

    def with_caveats(self, *caveats: Caveat) -> "Finding":
        return self._replace(caveats=tuple(dict.fromkeys(self.caveats + caveats)))

    def certificate(
        self, theorem: str, delta: float | None, about: str, tried: dict[str, float | None]
    ) -> Certificate:
        return Certificate(
            bound=min(max(self.limit, 0.0), 1.0),
            unproved_value=min(self.value, 1.0) if self.caveats else None,
            theorem=theorem,
            delta=delta,
            about=about,
            facts=self.facts,
            tried=tried,
            caveats=tuple((cause, remedy) for cause, remedy in self.caveats),
            notes=self.notes,
            **self.reading._asdict(),
        )


def made_vacuous(value: float, metric: str = ERROR) -> float:
    return min(value + 1, CEILING) if metric == ERROR else value - 1


@dataclass(frozen=True)
class Theorem:
    title: str
    #: Why the theorem does not cover a model, as a clause, or None if it does. It is cheap.
    obstacle: Callable[[Subject], str | None]
    evaluate: Callable[[Request], Finding]
    about: str = CLASSIFIER
    #: Whether it rests on samples that the model never saw, so that how it was fitted is no matter.
    held_out: bool = False
    #: The options and their defaults.
    options: Mapping[str, Any] = field(default_factory=lambda: {"delta": DELTA, "sharp": False})
    #: The options that have no default.
    required: tuple[str, ...] = ()


def add_up(findings: Sequence[Finding], weights: Sequence[float] | None = None) -> Finding:
    """The bound on many classes from those on the binary problems; each fact becomes a list."""
    if len(findings) == 1:
        return findings[0]
    weights = weights or [1.0] * len(findings)
    return Finding(
        sum(weight * finding.value for weight, finding in zip(weights, findings, strict=True)),
        {"n_problems": len(findings)}
        | {name: [finding.facts[name] for finding in findings] for name in findings[0].facts},
        tuple(dict.fromkeys(caveat for finding in findings for caveat in finding.caveats)),
        (NO_CLASS_MISSING,),
    )
