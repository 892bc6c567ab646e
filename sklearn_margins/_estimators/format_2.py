"""Read a record that was stored in format 2, whose SVMs had not proved their compression sets."""

import numpy as np

from .._fitted.provenance import Caveat
from .._fitted.storage import State
from .._fitted.svm_proof import nu_masses
from .._multiclass import Scheme

_NOT_PROVED = Caveat(
    "This model was stored by a release that did not prove an SVM's compression set.",
    "Fit it again.",
)


def upgrade_record(state: State) -> None:
    """Change an estimator's ``_record``, in place."""
    record = state["_record"]
    if record["kind"] in ("svm", "nu svm"):
        for name in ("violations", "has_free_vector", "free_capacity"):
            record.pop(name, None)
        record.update(prices=_prices(state, record), band=None, known_proof=None)
    # Only an SVM wrote such notes, be it a tube, a boundary or a cell.
    if record.pop("compression_notes", None):
        record["compression_caveats"] = [tuple(_NOT_PROVED)]


def _prices(state: State, record: State) -> State:
    Cs = np.array(state["C_"], np.float64, ndmin=1)
    if record["kind"] == "svm":
        return {"Cs": Cs, "masses": None}
    scheme, labels = Scheme(**record["model"]["scheme"]), record["labels"]
    labels = labels[labels >= 0]
    weights = record["class_weight"][labels]
    return {"Cs": Cs, "masses": nu_masses(state["nu"], scheme, labels, weights)}
