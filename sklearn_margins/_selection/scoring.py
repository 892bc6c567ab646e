"""The scorers of a search, and the metadata that each of them is given."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.metrics import check_scoring, get_scorer, log_loss
from sklearn.utils.metadata_routing import get_routing_for_object

from .._runtime.arrays import Data
from .._runtime.notices import warn

#: The name of a search's only score.
ONLY_SCORE = "score"


def read_scoring(scoring: Any) -> dict[str, Any]:
    """The scorers by name."""
    if not names_several(scoring):
        scoring = {ONLY_SCORE: scoring}
    elif not isinstance(scoring, Mapping):
        scoring = {name: name for name in scoring}
    return {
        name: _named_scorer(each) if isinstance(each, str) else check_scoring(scoring=each)
        for name, each in scoring.items()
    }


def _named_scorer(name: str) -> Any:
    return _neg_log_loss if name == "neg_log_loss" else get_scorer(name)


def _neg_log_loss(model: Any, X: Data, y: Any, sample_weight: Any = None) -> float:
    """As scikit-learn's, which fails if a fold lacks a class, as those of rare classes do."""
    labels, own = np.union1d(model.classes_, np.ravel(y)), model.predict_proba(X)
    probabilities = np.zeros((len(own), len(labels)))
    probabilities[:, np.searchsorted(labels, model.classes_)] = own
    return -float(log_loss(y, probabilities, sample_weight=sample_weight, labels=labels))


def names_several(scoring: Any) -> bool:
    return isinstance(scoring, Mapping | list | tuple | set)


def routing_is_enabled() -> bool:
    return bool(get_config()["enable_metadata_routing"])


def weight_request(consumer: Any, method: str) -> Any:
    """True, False or an alias, as a method asks for ``sample_weight``; None if it has not said."""
    return getattr(get_routing_for_object(consumer), method).requests.get("sample_weight")


def stated_requests(scorer: Any) -> Any:
    """A scorer's requests for a router, in which silence on ``sample_weight`` is no error."""
    requests = get_routing_for_object(scorer)
    if weight_request(scorer, "score") is None:
        requests.score.add_request(param="sample_weight", alias=False)
    return requests


def weights_if_accepted(name: str, scorer: Any, weights: Any) -> dict[str, Any]:
    """The keyword that gives a scorer the weights, if there are any and it takes them."""
    if weights is None:
        return {}
    if _accepts_weights(scorer):
        return {"sample_weight": weights}
    if not routing_is_enabled():
        warn(
            f"The scoring {name}={scorer} does not support sample_weight, so the candidates are "
            "fitted with the weights and scored without them."
        )
    return {}


def apply_scorers(
    scorers: dict[str, Any], model: Any, X: Data, y: Any, params: dict[str, dict[str, Any]]
) -> dict[str, float]:
    """Each score by name. A lone scorer may return a dict of several."""
    scores = {name: scorer(model, X, y, **params[name]) for name, scorer in scorers.items()}
    if list(scores) == [ONLY_SCORE] and isinstance(scores[ONLY_SCORE], Mapping):
        scores = scores[ONLY_SCORE]
    return {name: float(score) for name, score in scores.items()}


def _accepts_weights(scorer: Any) -> bool:
    """``_accept_sample_weight`` is private, but it is what scikit-learn's searches ask."""
    if hasattr(scorer, "_accept_sample_weight"):
        return bool(scorer._accept_sample_weight())  # noqa: SLF001
    return "sample_weight" in inspect.signature(scorer).parameters
