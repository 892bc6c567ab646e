"""Training samples that are in this process's memory."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core.signatures import row_signatures
from .._runtime.arrays import Floats, Indices, spans
from .._runtime.cluster import distribute
from .blocks import Block, Census
from .cell_fit import CellJob, CellOutcome, fit_cell
from .tree import group_by_cell

# Signatures are taken in float64, so of about this many values at a time.
_VALUES_AT_ONCE = 2**21


@dataclass(frozen=True)
class InMemory:
    block: Block

    @property
    def n_rows(self) -> int:
        return len(self.block.y)

    def whole(self) -> Block:
        return self.block

    def censuses(self) -> list[Census]:
        return [self.block.census()]

    def draw(self, ranks: list[Indices], weightless_classes: Any) -> Block:
        return self.block.draw(ranks[0], weightless_classes)

    def fit_cells(
        self, job: CellJob, at_once: int, report: Callable[[int], None]
    ) -> list[CellOutcome]:
        cells = list(group_by_cell(*job.members(self.block)).items())
        return distribute(
            _fit_one, (job, self.block), cells, at_once, lambda place: report(cells[place][0])
        )

    def signatures(self, setup: Block) -> tuple[Floats, str]:
        """Those of every sample, and no reason why any should lack one."""
        X = self.block.X
        parts = spans(self.n_rows, _VALUES_AT_ONCE * self.n_rows // max(X.size, self.n_rows))
        return np.concatenate([row_signatures(X[part]) for part in parts]), ""


def _fit_one(shared: tuple[CellJob, Block], cell: tuple[int, Indices]) -> CellOutcome:
    (job, block), (number, rows) = shared, cell
    return fit_cell(job, number, block.take(rows))
