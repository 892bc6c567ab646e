"""Each cell's part in the compression bounds, and their union."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._core.compression import Compression, Counts
from .._core.evidence import WEIGHTED, Caveat, Evidence
from .._core.storage import stored_as
from .._runtime.arrays import Indices
from .._runtime.cluster import distribute
from .._svm.proof import NOT_SOLVED

_MERGED = Caveat(
    "Repeated samples crowded a cell and were merged, so its perceptron depends on all of them.",
    "Use MaxMarginSVC in the cells, or certify on held-out samples.",
)
# The cells' bound pays for no choice of a cell's proof, which leaves it less than this share of δ.
_LEAST_SHARE = 0.5


class CellProof(NamedTuple):
    """A proof that waits until it is needed does so in a cell too."""

    #: Among all the samples, those that may be in the cell's stable compression set.
    positions: Indices
    caveats: tuple[Caveat, ...] = ()
    #: The cell's scheme, and the place in it of each of those samples. None if they all are.
    scheme: tuple[Compression, Indices] | None = None

    @classmethod
    def of(cls, evidence: Evidence, positions: Indices, originals: Indices) -> "CellProof | None":
        """``originals`` are the samples' rows in the cell's fit. None if that is not stable."""
        compression = evidence.get(Compression)
        if compression is None or not compression.is_stable:
            return None
        # Merging makes weights that the user never gave. Real ones void the whole fit's bounds.
        caveats = [caveat for caveat in evidence.provenance.caveats if caveat != WEIGHTED]
        # A fit that depends on its number of samples is not stable in a cell, where that is random.
        caveats += compression.leave_one_out_caveats
        was_merged = evidence.provenance.n_given < len(positions)
        if was_merged and not compression.counts_copies_as_weights:
            caveats.append(_MERGED)
        reduced, rows = compression.reduced()
        is_needed = np.isin(originals, rows)
        scheme = reduced, np.searchsorted(rows, originals[is_needed])
        return cls(positions[is_needed], tuple(caveats), scheme)

    def made(self) -> "CellProof":
        """With the samples of the set alone."""
        if self.scheme is None:
            return self
        compression, places = self.scheme
        counts = compression.counts
        assert counts.members is not None
        caveats = counts.caveats if counts.delta_share > _LEAST_SHARE else (NOT_SOLVED,)
        return CellProof(self.positions[np.isin(places, counts.members)], self.caveats + caveats)


@stored_as("compression of cells")
@dataclass(eq=False, kw_only=True)
class CellsCompression(Compression):
    """The union of the cells' sets, without the setup samples."""

    proofs: tuple[CellProof, ...]
    setup_rows: Indices
    at_once: int

    def _prove(self) -> Counts:
        made = distribute(_make, None, self.proofs, self.at_once)
        kept = np.setdiff1d(np.concatenate([proof.positions for proof in made]), self.setup_rows)
        caveats = dict.fromkeys(caveat for proof in made for caveat in proof.caveats)
        return Counts(len(kept), caveats=tuple(caveats))


def _make(_: None, proof: CellProof) -> CellProof:
    return proof.made()
