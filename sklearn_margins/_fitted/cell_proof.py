"""Each cell's part in the compression bounds, and their union."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._runtime.arrays import Indices
from .._runtime.cluster import distribute
from .provenance import WEIGHTED, Caveat
from .record import TrainingRecord
from .svm_record import NOT_SOLVED, SvmRecord

_MERGED = Caveat(
    "Repeated samples crowded a cell and were merged, so its perceptron depends on all of them.",
    "Use MaxMarginSVC in the cells, or certify on held-out samples.",
)


class CellProof(NamedTuple):
    """An SVM's proof waits until it is needed, as it does outside a cell."""

    #: Among all the samples, those of the cell's stable compression set, or that may be.
    positions: Indices
    caveats: tuple[Caveat, ...] = ()
    #: While the proof waits, the SVM's record, and the row in it of each of those samples.
    waiting: tuple[SvmRecord, Indices] | None = None

    @classmethod
    def of(
        cls, record: TrainingRecord, positions: Indices, originals: Indices
    ) -> "CellProof | None":
        """``originals`` are the samples' rows in the record. None if the learner is not stable."""
        # Merging makes weights that the user never gave. Real ones void the whole fit's bounds.
        caveats = [caveat for caveat in record.provenance.caveats if caveat != WEIGHTED]
        if isinstance(record, SvmRecord):
            if not record.has_margins:
                return None
            record, rows = record.only_for_proof()
            is_needed = np.isin(originals, rows)
            waiting = record, np.searchsorted(rows, originals[is_needed])
            return cls(positions[is_needed], tuple(caveats), waiting)
        compression = record.compression
        if compression is None or compression.stable_size is None:
            return None
        # A fit that depends on its number of samples is not stable in a cell, where that is random.
        caveats += [*compression.caveats, *compression.leave_one_out_caveats]
        if record.n_given < len(positions):
            caveats.append(_MERGED)
        return cls(positions[np.isin(originals, record.compression_set())], tuple(caveats))

    @property
    def kept(self) -> Indices:
        return _make(None, self).positions


def unite(
    proofs: Sequence[CellProof], setup_rows: Indices, at_once: int
) -> tuple[int, tuple[Caveat, ...]]:
    """The size of the union of the sets, without the setup samples, and all the caveats."""
    made = distribute(_make, None, proofs, at_once)
    kept = np.setdiff1d(np.concatenate([proof.positions for proof in made]), setup_rows)
    return len(kept), tuple(dict.fromkeys(caveat for proof in made for caveat in proof.caveats))


def _make(_: None, proof: CellProof) -> CellProof:
    if proof.waiting is None:
        return proof
    record, rows = proof.waiting
    counts, members = record.prove()
    assert members is not None
    # The cells' bound pays for no choice of how many long samples to keep.
    caveats = counts.caveats if counts.n_longest <= 1 else (NOT_SOLVED,)
    return CellProof(proof.positions[members[rows]], proof.caveats + caveats)
