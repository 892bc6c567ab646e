"""The evidence that a few of the training samples determine a model."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np

from .._runtime.arrays import Floats, Indices, Mask
from .evidence import Caveat, Part
from .storage import stored_as

#: There are at most so many learners. With more, the share of δ for each would underflow.
MOST_LEARNERS = 1e280
BALANCED = Caveat(
    "class_weight='balanced' is fitted to the training samples, and a bound in expectation has no "
    "delta with which to pay for that.",
    "Pass a dict fixed in advance.",
)
#: For a scheme that rests on a kernel's being positive semi-definite, if that is a user's kernel.
OWN_KERNEL = (
    "It assumes that your kernel is positive semi-definite, which was only spot-checked, and that "
    "its values are right to fourteen digits."
)


@stored_as("counts")
class Counts(NamedTuple):
    """Setup samples are always at hand for rebuilding a model, and are in none of these counts."""

    #: The samples from which the model can be rebuilt: the union over its binary problems.
    n_kept: int
    #: Its errors on the other training samples. A stable compression set holds these too.
    n_errors: int = 0
    #: A limit on the leave-one-out errors, if there is a lower one than the size of that set.
    n_left_out_errors: int | None = None
    caveats: tuple[Caveat, ...] = ()
    #: The share of δ that is left after any choice that the proof has made.
    delta_share: float = 1.0
    #: The positions in X of the stable set, setup samples included. A stored model has none.
    members: Indices | None = None

    def stripped(self) -> Self:
        return self._replace(members=None)


@stored_as("compression")
@dataclass(eq=False, kw_only=True)
class Compression(Part):
    """A compression scheme. A subclass may leave the counts to ``_prove``, which runs on demand."""

    title = "compression"
    absent = "it cannot be rebuilt from a few of its training samples"

    #: The training samples that the bounds count.
    n_samples: int
    known_counts: Counts | None
    #: Whether the model stays the same when samples outside the set are dropped.
    is_stable: bool = True
    #: Whether it is a learner of ours, which the classical theorem covers too.
    is_own_learner: bool = True
    #: Whether the number of samples is a parameter of the learner, as in the ν forms.
    depends_on_n_samples: bool = False
    #: Whether a weight of k gives the same set as k copies do.
    counts_copies_as_weights: bool = False
    #: Among how many learners, each fixed in advance, the sizes of the classes picked this one.
    n_learners: float = 1.0
    #: These void the bound on leaving one out, and no other.
    leave_one_out_caveats: tuple[Caveat, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def counts(self) -> Counts:
        if self.known_counts is None:
            self.known_counts = self._prove()
        return self.known_counts

    def reduced(self) -> tuple["Compression", Indices]:
        """The scheme of the fewest samples that still give the same set, and their positions."""
        members = self.counts.members
        assert members is not None
        counts = self.counts._replace(members=np.arange(len(members)))
        return replace(self, known_counts=counts), members

    def stripped(self) -> "Compression":
        return self.counted()

    def counted(self) -> "Compression":
        """The counts, without whatever a subclass keeps in order to prove them."""
        own: dict[str, Any] = {
            field.name: getattr(self, field.name) for field in fields(Compression)
        }
        own["known_counts"] = self.counts
        return Compression(**own)

    def _prove(self) -> Counts:
        raise NotImplementedError


def count_learners(n_samples: int, n_classes: int) -> float:
    """If the sizes of the classes steer a fit, each way to deal out the samples is a learner."""
    return float(min(math.comb(n_samples + n_classes - 1, n_classes - 1), MOST_LEARNERS))


def with_every_class(members: Any, labels: Indices) -> Mask:
    """A compression set with the first sample of each class that it lacks.

    Without an intercept a class may need no support vector, but a refit must know that it exists.
    """
    classes, firsts = np.unique(labels, return_index=True)
    members = members.copy()
    members[firsts[(classes >= 0) & ~np.isin(classes, labels[members])]] = True
    return members


def with_longest(members: Mask, diagonal: Floats, n_longest: int = 1) -> Mask:
    """A compression set with the longest samples, so that a longer one would change it.

    An error in w shows in f in proportion to a sample's length, which some kernels do not limit.
    """
    least = np.partition(diagonal, -n_longest)[-n_longest]
    near = np.flatnonzero(diagonal >= least)
    members = members.copy()
    members[near[np.lexsort((members[near], diagonal[near]))[-n_longest:]]] = True
    return members
