"""Read an estimator that was stored in format 2, which had one flat ``_record`` of a ``kind``.

Its SVMs had not proved their compression sets. This is the only file that knows those names.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .._core.compression import OWN_KERNEL, count_learners
from .._core.evidence import Caveat
from .._core.multiclass import Scheme
from .._core.storage import KIND, State, load
from .._kernels import Kernel
from .._perceptron.stream import STREAMED
from .._perceptron.train import LIMITED_BY_SIZE, SORTED, VOTED
from .._runtime.arrays import Indices
from .._runtime.memory import as_bytes
from .._svm.classifier.verdict import nu_masses

_NOT_PROVED = Caveat(
    "This model was stored by a release that did not prove an SVM's compression set.",
    "Fit it again.",
)
_CELLS = "it has a function for each cell, and so no single w"
_UNSTABLE_CELLS = f"{_CELLS}, and a few of a cell's samples do not determine that function"
# What format 2 left out of a provenance if it was stored early in that format's life.
_PROVENANCE: State = {"samples": None, "setup_rows": np.empty(0, np.int64)}


def upgrade_record(state: State) -> None:
    """Replace an estimator's ``_record``, in place, with the ``_fitted`` that ``store`` gives."""
    record = state.pop("_record")
    kind, provenance, gaps = record["kind"], _PROVENANCE | record["provenance"], {}
    if kind == "cells":
        model, parts = _cells(record["model"]), _counted(record)
        gaps = {"margins": _CELLS if parts else _UNSTABLE_CELLS}
    elif kind in ("tube", "boundary"):
        model = _model(record["model"])
        if kind == "tube":
            model |= _as("tube", epsilon=record["epsilon"])
        parts = _counted(record, depends_on_n_samples=record["is_nu_form"], notes=_notes(model))
    else:
        model, parts = _classifier(state, record, provenance["setup_rows"])
    provenance |= {
        "n_given": record["n_rows"] if "n_rows" in record else len(record["labels"]),
        "classes": record.get("classes"),
        "caveats": _caveats(provenance["caveats"]),
    }
    evidence = _as("evidence", provenance=_as("provenance", **provenance), parts=parts, gaps=gaps)
    state["_fitted"] = _as("fit", model=model, evidence=evidence)


def _as(kind: str, /, **fields: Any) -> State:
    return fields | {KIND: kind}


def _caveats(pairs: Iterable[tuple[str, str]]) -> tuple[State, ...]:
    return tuple(_as("caveat", cause=cause, remedy=remedy) for cause, remedy in pairs)


def _model(old: State, gives_log_odds: bool = False, voters: Sequence[State] = ()) -> State:
    model = old | _as("model", kernel=_as("kernel", **old["kernel"]))
    if "scheme" not in old:
        return model
    model |= _as(
        "classifier",
        scheme=_as("scheme", **old["scheme"]),
        sigmoids=old["sigmoids"] and _as("sigmoids", **old["sigmoids"]),
        gives_log_odds=gives_log_odds,
    )
    return model | _as("vote", histories=voters) if voters else model


def _histories(old: State) -> list[State]:
    return [_as("history", packed=packed) for packed in old.get("histories", ())]


def _notes(model: State) -> tuple[str, ...]:
    return () if Kernel(model["kernel"]["function"]).has_formula else (OWN_KERNEL,)


def _counted(record: State, **more: Any) -> tuple[State, ...]:
    if record["n_kept"] is None:
        return ()
    # Only an SVM wrote notes, be it a tube, a boundary or a cell.
    caveats = [_NOT_PROVED] if record.get("compression_notes") else record["compression_caveats"]
    counts = _as("counts", n_kept=record["n_kept"], caveats=_caveats(caveats))
    return (_as("compression", n_samples=record["n_counted"], known_counts=counts, **more),)


def _cells(old: State) -> State:
    cells = []
    for cell in old["cells"]:
        model = cell["model"] and _model(cell["model"], old["gives_log_odds"], _histories(cell))
        n_samples, posterior = cell["n_samples"], cell["posterior"]
        posterior = posterior and _as("posterior", model=model, n_counted=n_samples, **posterior)
        cells.append(
            _as(
                "cell", labels=cell["labels"], n_samples=n_samples, model=model, posterior=posterior
            )
        )
    tree, scheme = _as("cell tree", **old["tree"]), _as("scheme", **old["scheme"])
    return old | _as("cells", tree=tree, scheme=scheme, cells=cells)


def _classifier(
    state: State, record: State, setup_rows: Indices
) -> tuple[State, tuple[State, ...]]:
    kind, histories = record["kind"], _histories(record)
    voters = histories if record.get("prediction") == "voted" else ()
    model = _model(record["model"], kind == "bayes point", voters)
    names = "n_features", "labels", "scores", "diagonal", "weight_norms"
    margins = _as(
        "margins",
        model=model,
        setup_rows=setup_rows,
        cache_bytes=as_bytes(state.get("cache_size", 200)),
        **{name: record[name] for name in names},
    )
    n_counted = len(np.setdiff1d(np.flatnonzero(record["labels"] >= 0), setup_rows))
    if kind == "perceptron":
        return model, _perceptron_parts(record, margins, histories, n_counted)
    if kind in ("svm", "nu svm"):
        return model, _svm_parts(state, record, margins, n_counted)
    if not record.get("posterior"):
        return model, (margins,)
    posterior = _as("posterior", model=model, n_counted=n_counted, **record["posterior"])
    margins["gaussians"] = load(posterior).centred_gaussians
    return model, (margins, posterior)


def _perceptron_parts(
    record: State, margins: State, histories: list[State], n_counted: int
) -> tuple[State, ...]:
    mistakes = _as(
        "mistakes",
        margins=margins,
        compression=None,
        histories=histories,
        last_iterate=_as("last iterate", **record["last_iterate"]),
        **{name: record[name] for name in ("prediction", "noise", "max_support", "n_mistakes")},
    )
    if (summary := record["summary"]) is None:
        margins.update(why_no_weights=STREAMED, diagonal=np.full(len(record["labels"]), np.nan))
        return margins, mistakes
    if record["prediction"] == "voted":
        margins["why_no_weights"] = VOTED
    counts = _as(
        "counts",
        n_kept=summary["n_kept"],
        n_errors=summary["n_other_errors"],
        caveats=_caveats([SORTED] if summary["is_sorted_by_class"] else []),
    )
    compression = _as(
        "compression",
        n_samples=n_counted,
        known_counts=counts,
        is_stable=record["prediction"] == "last",
        leave_one_out_caveats=_caveats([LIMITED_BY_SIZE] if summary["is_limited_by_size"] else []),
    )
    mistakes["compression"] = compression
    mistakes |= {name: summary[name] for name in ("obeys_novikoff", "support_kernel")}
    return margins, compression, mistakes


def _svm_parts(state: State, record: State, margins: State, n_counted: int) -> tuple[State, ...]:
    margins["hinge_tol"] = record["tol"]
    if np.isnan(record["weight_norms"]).any():
        return (margins,)
    class_weight, masses, n_learners = record["class_weight"], None, 1.0
    if record["kind"] == "nu svm":
        scheme, labels = Scheme(**record["model"]["scheme"]), record["labels"]
        used = labels[labels >= 0]
        masses = nu_masses(state["nu"], scheme, used, class_weight[used])
        if scheme.n_classes > 2 or np.ptp(class_weight):
            n_learners = count_learners(len(labels), scheme.n_classes)
    compression = _as(
        "svm compression",
        n_samples=n_counted,
        known_counts=None,
        depends_on_n_samples=masses is not None,
        n_learners=n_learners,
        notes=_notes(margins["model"]),
        margins=margins,
        prices=_as("prices", Cs=np.array(state["C_"], np.float64, ndmin=1), masses=masses),
        class_weight=class_weight,
        has_slack_budget=record["has_slack_budget"],
    )
    return margins, compression
