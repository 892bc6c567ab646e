"""How a model came about, as far as that bears on its guarantees."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from .._runtime.arrays import Data, Floats, Indices


class Caveat(NamedTuple):
    """A hypothesis that fails, as two sentences."""

    cause: str
    remedy: str


_FIXED_IN_ADVANCE = "Build the model with make_bounded_pipeline, or pass {} fixed in advance."
BALANCED = Caveat(
    "class_weight='balanced' is fitted to the training rows.", _FIXED_IN_ADVANCE.format("a dict")
)
WEIGHTED = Caveat(
    "The rows have unequal or zero weights, and the bounds are about the unweighted error on "
    "independent draws.",
    "Fit without sample_weight, or use bound_test_set on held-out rows.",
)


def fitted_gamma(gamma: float | str) -> Caveat:
    cause = f"gamma={gamma!r} fits the kernel to the training rows."
    return Caveat(cause, _FIXED_IN_ADVANCE.format("a number"))


@dataclass(frozen=True, eq=False, kw_only=True)
class Provenance:
    #: What voids every bound that uses the training samples.
    caveats: tuple[Caveat, ...]
    #: What those bounds assume, and code could not check.
    notes: tuple[str, ...] = ()
    #: Among how many candidates a search chose, if the model was made from that search's winner.
    n_candidates: int = 1
    #: Among how many candidates this very model was chosen, if one of our searches chose it.
    n_rivals: int = 1
    #: A number for each training sample, by which to recognise it among held-out ones.
    signatures: Floats
    #: Why samples that shaped the model may lack a signature, as a clause; empty if none do.
    signature_gap: str = ""
    #: The training samples themselves, if they are few. Some bounds read their kernel matrix.
    samples: Data = None
    #: The positions in X of the setup samples. They shaped the features, so no bound counts them.
    setup_rows: Indices = field(default_factory=lambda: np.empty(0, np.int64))
    #: Whether the model was stored, and so has lost its signatures and has only rounded margins.
    is_stripped: bool = False

    def stripped(self) -> Self:
        return replace(self, signatures=np.empty(0), samples=None, is_stripped=True)
