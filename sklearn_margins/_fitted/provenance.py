"""How a model came about, as far as that bears on its guarantees."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from .._runtime.arrays import Data, Floats, Indices


class Caveat(NamedTuple):
    """A hypothesis that fails, as two sentences."""

    cause: str
    remedy: str


WEIGHTED = Caveat(
    "The rows have unequal or zero weights, and the bounds are about the unweighted error on "
    "independent draws.",
    "Fit without sample_weight, or use bound_test_set on held-out rows.",
)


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
    #: The share of δ that is left after paying for a gamma that was read from the counted samples.
    gamma_share: float = 1.0
    #: Whether the class weights were computed from the sizes of the classes.
    is_balanced: bool = False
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
