"""Records as arrays and built-in types, so that pickles name none of this package's classes.

The keys are the names of the fields. To rename or add a field is therefore to change the stored
format: see ``_estimators/persistence.py``.
"""

from typing import Any

from .._kernels import Kernel
from .._multiclass import Scheme
from .._solvers.cell_tree import CellTree
from .._solvers.perceptron import History
from .bayes_record import BayesRecord
from .cells import Cell, CellsRecord, FittedCells
from .classifier import FittedClassifier, FittedVote, Sigmoids
from .model import FittedModel
from .perceptron_record import LastIterate, PerceptronRecord, RunSummary
from .posterior import FittedPosterior
from .provenance import Caveat, Provenance
from .record import CountedRecord, FitRecord, TrainingRecord, fields_of
from .region_record import BoundaryRecord, TubeRecord
from .svm_proof import Prices
from .svm_record import Counts, NuSvmRecord, Proved, SvmRecord

State = dict[str, Any]

_KINDS: dict[str, type[FitRecord]] = {
    "given": TrainingRecord,
    "svm": SvmRecord,
    "perceptron": PerceptronRecord,
    "bayes point": BayesRecord,
    "cells": CellsRecord,
    "nu svm": NuSvmRecord,
    "tube": TubeRecord,
    "boundary": BoundaryRecord,
}
_NAMES = {kind: name for name, kind in _KINDS.items()}


def store_record(record: FitRecord) -> State:
    state = fields_of(record)
    state["kind"] = _NAMES[type(record)]
    is_cut = isinstance(record, CellsRecord)
    state["model"] = _store_cells(state["model"]) if is_cut else _store_model(state["model"])
    state["provenance"] = fields_of(record.provenance)
    state["provenance"]["caveats"] = [tuple(caveat) for caveat in record.provenance.caveats]
    if isinstance(record, PerceptronRecord):
        epoch_length = max(record.n_samples + len(record.provenance.setup_rows), 1)
        state["histories"] = [history.pack(epoch_length) for history in record.histories]
        state["last_iterate"] = record.last_iterate._asdict()
        state["summary"] = record.summary and record.summary._asdict()
    if isinstance(record, BayesRecord):
        state["posterior"] = _store_posterior(record.posterior)
    if isinstance(record, SvmRecord):
        state |= _store_proof(record)
    if isinstance(record, CountedRecord):
        state["compression_caveats"] = [tuple(caveat) for caveat in record.compression_caveats]
    return state


def load_record(state: State) -> FitRecord:
    state = dict(state)
    kind = _KINDS[state.pop("kind")]
    state["model"] = (_load_cells if kind is CellsRecord else _load_model)(state["model"])
    caveats = _load_caveats(state["provenance"]["caveats"])
    state["provenance"] = Provenance(**state["provenance"] | {"caveats": caveats})
    if kind is PerceptronRecord:
        state["histories"] = [History.unpack(packed) for packed in state["histories"]]
        state["last_iterate"] = LastIterate(**state["last_iterate"])
        state["summary"] = state["summary"] and RunSummary(**state["summary"])
        if state["prediction"] == "voted":
            state["model"] = FittedVote(**fields_of(state["model"]), histories=state["histories"])
    if kind is BayesRecord:
        state["posterior"] = _load_posterior(state["posterior"], state["model"])
    if issubclass(kind, SvmRecord):
        state |= _load_proof(state)
    if issubclass(kind, CountedRecord):
        state["compression_caveats"] = _load_caveats(state["compression_caveats"])
    return kind(**state)


def _load_caveats(pairs: list[tuple[str, str]]) -> tuple[Caveat, ...]:
    return tuple(Caveat(*pair) for pair in pairs)


def _store_proof(record: SvmRecord) -> State:
    """Only a copy has a ``band`` or ``members``. A pickle's record has been stripped of them."""
    proof: Any = vars(record).get("proof") or record.known_proof
    if proof:
        caveats = [tuple(caveat) for caveat in proof.counts.caveats]
        proof = proof.counts._asdict() | {"caveats": caveats, "members": proof.members}
    return {"prices": record.prices._asdict(), "known_proof": proof}


def _load_proof(state: State) -> State:
    if proof := state["known_proof"]:
        counts = proof | {"caveats": _load_caveats(proof["caveats"])}
        members = counts.pop("members")
        proof = Proved(Counts(**counts), members)
    return {"prices": Prices(**state["prices"]), "known_proof": proof}


def _store_posterior(posterior: FittedPosterior | None) -> State | None:
    if posterior is None:
        return None
    return {name: value for name, value in fields_of(posterior).items() if name != "model"}


def _load_posterior(state: State | None, model: FittedClassifier) -> FittedPosterior | None:
    return FittedPosterior(model=model, **state) if state else None


def _store_cells(model: FittedCells) -> State:
    state = fields_of(model)
    state["tree"], state["scheme"] = model.tree._asdict(), fields_of(model.scheme)
    state["cells"] = [_store_cell(cell) for cell in model.cells]
    return state


def _load_cells(state: State) -> FittedCells:
    state = dict(state)
    state["tree"], state["scheme"] = CellTree(**state["tree"]), Scheme(**state["scheme"])
    state["cells"] = [_load_cell(cell) for cell in state["cells"]]
    return FittedCells(**state)


def _store_cell(cell: Cell) -> State:
    histories = cell.model.histories if isinstance(cell.model, FittedVote) else []
    return fields_of(cell) | {
        "model": cell.model and _store_model(cell.model),
        "posterior": _store_posterior(cell.posterior),
        "histories": [history.pack(cell.n_samples) for history in histories],
    }


def _load_cell(state: State) -> Cell:
    state = dict(state)
    model = state["model"] and _load_model(state["model"])
    if histories := [History.unpack(packed) for packed in state.pop("histories")]:
        model = FittedVote(**fields_of(model), histories=histories)
    state["model"], state["posterior"] = model, _load_posterior(state["posterior"], model)
    return Cell(**state)


def _store_model(model: FittedModel) -> State:
    state = fields_of(model)
    state.pop("histories", None)  # a vote's histories are stored once, with the record
    state["kernel"] = model.kernel._asdict()
    if isinstance(model, FittedClassifier):
        state["scheme"] = fields_of(model.scheme)
        state["sigmoids"] = model.sigmoids and model.sigmoids._asdict()
    return state


def _load_model(state: State) -> Any:
    state = dict(state)
    state["kernel"] = Kernel(**state["kernel"])
    if "scheme" not in state:
        return FittedModel(**state)
    state["scheme"] = Scheme(**state["scheme"])
    state["sigmoids"] = state["sigmoids"] and Sigmoids(**state["sigmoids"])
    return FittedClassifier(**state)
