"""Read a kernel classifier that was stored in format 1, whose state was a flat set of attributes.

This is the only file that knows those names.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from .._core.kernel_checks import has_large_terms
from .._core.signatures import LONGEST_DIRECTION
from .._core.storage import State
from .._kernels import Kernel
from .._perceptron.history import History
from .._perceptron.run import outlasts_smaller_limit
from .._runtime.memory import as_bytes
from .._svm.classifier.train import STARTED_ELSEWHERE


def upgrade_classifier(state: State) -> None:
    """Replace the flat attributes, in place, with the ``_record`` of format 2."""
    settings = state.pop("_settings")
    del state["_derived"]
    record: State = {
        "kind": "given",
        "classes": state["classes_"].copy(),
        "class_weight": state["class_weight_"].copy(),
        "n_features": state.get("n_features_in_", 0),
        "labels": state.pop("_labels"),
        "scores": state.pop("_scores"),
        "diagonal": state.pop("_diagonal"),
        "weight_norms": state.pop("_weight_norms"),
    }
    record["model"] = _model(state, settings, record["labels"])
    record["provenance"] = _provenance(state, record)
    if "_has_free" in state:
        _add_svm(state, record)
    elif "_histories" in state:
        _add_perceptron(state, settings, record)
    elif "_posterior_state" in state:
        _add_bayes_point(state, record)
    state["_record"] = record


def _model(state: State, settings: State, labels: Any) -> State:
    support, support_vectors = state.pop("support_"), state.pop("support_vectors_")
    samples, columns = state.pop("_points") or (support_vectors, None)
    # A stream's support vectors lie outside its last batch, which is all that ``labels`` covers.
    support_labels = state["_progress"]["labels"] if "_progress" in state else labels[support]
    return {
        "kernel": {
            name: settings[name] for name in ("function", "gamma", "degree", "coef0", "normalize")
        },
        "fit_intercept": bool(settings["fit_intercept"]),
        "support": support,
        "samples": samples,
        "columns": columns,
        "dual_coef": state.pop("dual_coef_"),
        "intercepts": state.pop("intercept_"),
        "coef": state.pop("_coef"),
        "scheme": {"n_classes": len(state["classes_"]), "strategy": settings["strategy"]},
        "support_labels": support_labels,
        "present": state.pop("_present"),
        "sigmoids": None,
    }


def _provenance(state: State, record: State) -> State:
    """Signatures then left out the columns of absent samples, and used a longer direction."""
    is_precomputed = Kernel(**record["model"]["kernel"]).is_precomputed
    lacked_columns = is_precomputed and record["labels"].min() < 0
    gap = ""
    if lacked_columns or record["n_features"] > LONGEST_DIRECTION:
        gap = "it was stored in a format that could not record them"
    caveats, signatures = state.pop("_caveats"), state.pop("_signatures")
    return {"caveats": caveats, "signatures": signatures, "signature_gap": gap}


def _add_svm(state: State, record: State) -> None:
    model = record["model"]
    del state["_has_free"], state["_room"]
    record.update(
        kind="svm",
        tol=state.pop("_tol"),
        converged=not state["fit_status_"],
        has_slack_budget=state.pop("_by_budget"),
    )
    dual_coef = model["dual_coef"]
    dual_coef = dual_coef.toarray() if sp.issparse(dual_coef) else dual_coef
    is_large = has_large_terms(dual_coef, record["diagonal"])
    model.update(zero_is_positive=True, sums_in_sample_order=is_large and model["coef"] is None)
    A, B = state.pop("probA_"), state.pop("probB_")
    if len(A):
        model["sigmoids"] = {"A": A, "B": B}
    if state.pop("_warm_started"):
        record["provenance"]["signature_gap"] = STARTED_ELSEWHERE


def _add_perceptron(state: State, settings: State, record: State) -> None:
    progress, evidence = state.pop("_progress"), state.pop("_evidence")
    n_samples = max(int(np.count_nonzero(record["labels"] >= 0)), 1)
    n_mistakes = np.array(state["n_mistakes_"], ndmin=1)
    record.update(
        kind="perceptron",
        prediction=settings["prediction"],
        noise=settings["noise"],
        max_support=settings["max_support"],
        cache_bytes=as_bytes(state["cache_size"]),
        histories=[History(*parts).pack()["packed"] for parts in state.pop("_histories")],
        n_mistakes=n_mistakes,
        converged=np.array(state["converged_"], ndmin=1),
        n_epochs=state["n_iter_"],
        last_iterate={
            "coefficients": progress["coefficients"],
            "squared_norms": progress["squared_norms"],
            "oldest_first": progress["ages"],
            "n_samples_seen": progress["n_rows"],
        },
        summary=None,
    )
    if evidence is None:
        gap = "it was stored in a format that recorded only the last batch"
        record["provenance"]["signature_gap"] = gap
        return
    record["summary"] = {
        "n_kept": evidence["size"],
        "n_other_errors": evidence["n_errors"],
        "is_sorted_by_class": evidence["grouped"],
        "is_limited_by_size": outlasts_smaller_limit(
            state["order"], state["max_iter"], n_samples, int(n_mistakes.max())
        ),
        "obeys_novikoff": evidence["novikoff"],
        "support_kernel": evidence["support_kernel"],
    }


def _add_bayes_point(state: State, record: State) -> None:
    old = state.pop("_posterior_state")
    record["kind"] = "bayes point"
    record["posterior"] = old and {
        "cache_bytes": as_bytes(state["cache_size"]),
        "solver": state["solver_"],
        "problem_numbers": old["numbers"],
        "weights": old["weights"],
        "prior_scale": old["unit"],
        "noises": old["noises"],
        "noise_was_chosen": old["noise_was_chosen"],
        "label_noise": old["label_noise"],
        "site_precisions": old["precisions"],
        "site_means": old["means"],
        "multipliers": old["forces"],
        "gaussians": old["gaussians"],
        "log_odds_factors": old["factors"],
        "log_odds_offsets": np.zeros(len(old["numbers"])),
        "matrix": old["matrix"],
    }
