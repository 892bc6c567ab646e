"""The risk that a user has asked for, and the certificate that it is reached."""

import math
from dataclasses import replace
from decimal import ROUND_CEILING, Context, Decimal
from typing import Any, NamedTuple

import numpy as np

from ... import bounds
from ..._certificates.certificate import CLASSIFIER, ERROR, Certificate
from ..._certificates.held_out.metrics import METRICS
from ..._certificates.outcomes import Outcomes
from ..._certificates.questions import held_out_certificate
from ..._certificates.theorems.held_out import measure
from ..._runtime.arrays import Indices

ON_ITS_OWN = (
    "It holds with this confidence on its own, as the target does. The chance that either of the "
    "two fails is up to twice delta."
)
_THREE_DIGITS_UP = Context(prec=3, rounding=ROUND_CEILING)


class Target(NamedTuple):
    #: What it is a target for, as a message starts with it: "A recall".
    title: str
    value: float
    delta: float
    #: Whether the value is a rate of failures, to stay below, and not one of successes.
    is_error: bool = False
    #: The parameter that sets it.
    setting: str = "the target"

    @property
    def rate(self) -> float:
        """The rate of success to be proved."""
        return 1 - self.value if self.is_error else self.value

    @property
    def remedy(self) -> str:
        return f"raise {self.setting}" if self.is_error else f"lower {self.setting}"

    def eased_to(self, rate: float) -> "Target":
        """The target of the same kind that is just easier than this rate, as a short number."""
        failures = _THREE_DIGITS_UP.plus(Decimal(1 - rate))
        return self._replace(value=float(failures if self.is_error else 1 - failures))

    def samples_needed(self, grouped: bool, n_errors: int = 0) -> int:
        return bounds.samples_needed(self.rate, n_errors, delta=self.delta, grouped=grouped)

    def check_enough(
        self, n_samples: int, groups: Indices | None, share: float, is_frozen: bool, kind: str = ""
    ) -> None:
        """Refuse before any fit if even a perfect model could not be certified.

        The samples are those of this ``kind`` that will be tested, which are a ``share`` of all.
        """
        n_units = count_units(n_samples, groups)
        needed = self.samples_needed(groups is not None)
        if n_units >= needed:
            return
        units = f"{kind} samples".lstrip()
        if groups is not None:
            units = f"groups with a {kind} sample" if kind else "groups"
        in_all = f"That is about {math.ceil(needed / share)} in all. " if share < 1 else ""
        has_none_to_spare = is_frozen or n_units / share <= needed
        more = "Collect more," if has_none_to_spare else "Collect more, raise holdout_share,"
        raise ValueError(
            f"{self} at delta={self.delta:g} needs at least {needed} held-out {units}, and there "
            f"are {n_units}. {in_all}{more} or {self.remedy}."
        )

    def certificate(
        self, outcomes: Outcomes, metric: str = ERROR, label: Any = None, about: str = CLASSIFIER
    ) -> Certificate:
        """The tests prove the target and no more, whatever limit the counts would give alone."""
        # 1 - 0.9 is below 0.1 in binary, and a bound should be the number that was asked for.
        opposite = float(1 - Decimal(str(self.value)))
        value = self.value if self.is_error == (metric == ERROR) else opposite
        reached = measure(METRICS[metric], outcomes, label, self.delta)._replace(value=value)
        certificate = held_out_certificate(reached, self.delta)
        baseline = certificate.baseline if about == CLASSIFIER else None
        return replace(
            certificate, theorem="threshold by ordered tests", about=about, baseline=baseline
        )

    def __str__(self) -> str:
        return f"{self.title} of {self.value:.12g}"


def count_units(n_samples: int, groups: Indices | None) -> int:
    """The number of independent draws: that of the groups, or else of the samples."""
    return n_samples if groups is None else len(np.unique(groups))
