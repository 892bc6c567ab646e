"""What a classifier did on held-out samples. Every metric is computed from this."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._core.evidence import Caveat, Part
from .._runtime.arrays import Floats, Indices


@dataclass(frozen=True, eq=False, kw_only=True)
class Outcomes:
    #: The model's classes, followed by any other labels that occur.
    classes: list[Any]
    #: For each sample, the position in ``classes`` of its label, and of its prediction.
    labels: Indices
    predictions: Indices
    #: A column for each of the model's classes, higher where it is more likely. None if not needed.
    scores: Floats | None = None
    #: Each sample's group, numbered from 0. None if the samples are independent.
    groups: Indices | None = None
    #: What shows that the samples were not really held out, and what could not be checked.
    caveats: tuple[Caveat, ...] = ()
    notes: tuple[str, ...] = ()

    def stripped(self) -> Self:
        """With ranks for scores, sorted among the samples that have one label and group.

        An exact score tells its sample, and so do a sample's ranks in many columns. Every ROC
        curve stays as it is.
        """
        if self.scores is None:
            return self
        groups = np.zeros_like(self.labels) if self.groups is None else self.groups
        places, ranks = np.lexsort((groups, self.labels)), np.empty(self.scores.shape)
        for own, scores in zip(ranks.T, self.scores.T, strict=True):
            own[:] = np.unique(scores, return_inverse=True)[1]
            own[places] = own[np.lexsort((own, groups, self.labels))]
        return replace(self, scores=ranks)


@dataclass(frozen=True, eq=False)
class HoldOut(Part):
    """The samples that a certified estimator has held out of its own fit."""

    title = "hold-out"
    absent = "it has held no samples out"

    outcomes: Outcomes
    is_stratified: bool
    #: Whether they set the threshold, and so are no longer held out.
    has_threshold: bool
    #: A checksum of the name of each group that shaped the model.
    group_signatures: Indices
