"""The fits whose one function marks out a region, in which new samples are expected to fall."""

from dataclasses import dataclass, replace
from typing import Self

from .model import FittedModel
from .record import CountedRecord


@dataclass(frozen=True, eq=False, kw_only=True)
class RegionRecord(CountedRecord):
    """Its compression set is the samples on the region's edge or outside it."""

    model: FittedModel
    is_nu_form: bool

    @property
    def models(self) -> list[FittedModel]:
        return [self.model]

    def stripped(self) -> Self:
        return replace(super().stripped(), model=self.model.stripped())

    @property
    def why_no_margins(self) -> str:
        return "it is not a classifier"

    @property
    def depends_on_n_samples(self) -> bool:
        return self.is_nu_form


@dataclass(frozen=True, eq=False, kw_only=True)
class TubeRecord(RegionRecord):
    """The region is that of the targets within ``epsilon`` of f(x)."""

    epsilon: float


@dataclass(frozen=True, eq=False, kw_only=True)
class BoundaryRecord(RegionRecord):
    """The region is that of the samples with f(x) > 0."""
