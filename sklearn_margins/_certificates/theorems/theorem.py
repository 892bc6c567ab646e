"""The form that every bound takes here: what it needs of a model, and what it finds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple

from ..._core.evidence import Caveat, Evidence, SomePart
from ..._runtime.arrays import Data
from ..certificate import CLASSIFIER, ERROR, Certificate
from ..held_out.observe import HeldOutSamples
from ..steps import ScalerCaveat

DELTA = 0.05
#: The largest value that a bound takes, in place of infinity. scikit-learn needs finite scores for
#: their mean and spread. Covering numbers often give millions, which should still rank models.
CEILING = 1e12
NO_CLASS_MISSING = "It assumes that no class is missing from the training samples."


class Request(NamedTuple):
    """One use of a theorem. ``delta`` is its own share, with every choice already paid for."""

    delta: float
    options: Mapping[str, Any]
    #: The training set as the kernel met it, if the model has kept it or the caller gives it.
    training_samples: Callable[[], Data | None]
    #: Any samples that the caller gives, as they reach the model.
    given_samples: Callable[[], Data | None]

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
class Theorem(Generic[SomePart]):
    title: str
    #: The one kind of evidence that it is given.
    needs: type[SomePart]
    evaluate: Callable[[SomePart, Request], Finding]
    #: Why it does not cover this evidence after all, as a clause, or None if it does. It is cheap.
    obstacle: Callable[[SomePart], str | None] = lambda evidence: None
    about: str = CLASSIFIER
    #: The options and their defaults.
    options: Mapping[str, Any] = field(default_factory=lambda: {"delta": DELTA, "sharp": False})
    #: The options that have no default.
    required: tuple[str, ...] = ()

    @property
    def held_out(self) -> bool:
        """Whether it rests on samples that the model never saw, so that its fit is no matter."""
        return self.needs is HeldOutSamples

    def why_not(self, evidence: Evidence) -> str | None:
        """Why it does not cover a model with this evidence, as a clause, or None if it does."""
        if self.held_out:
            return None
        return evidence.obstacle(self.needs) or self.obstacle(evidence[self.needs])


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
