"""A user's estimator, to be fitted on subsets of one training set."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from .._certificates.parts import with_own_frozen_parts
from .._runtime.arrays import Data, Indices, count_rows, take_rows
from .inputs import take
from .scoring import routing_is_enabled

SEED_LIMIT = 2**31 - 1


@dataclass(frozen=True)
class Refitter:
    #: The name of the wrapper, for messages.
    owner: str
    template: Any
    X: Data
    #: None for a detector.
    y: Any
    is_precomputed: bool
    #: The keywords of the estimator's ``fit``, for all the samples.
    fit_params: dict[str, Any] = field(default_factory=dict)

    @property
    def n_samples(self) -> int:
        return count_rows(self.X)

    def fit(self, rows: Indices) -> "SubsetFit":
        """Fit a clone on these samples, in this order."""
        params = cut_params(self.fit_params, rows, self.n_samples)
        X = take(self.X, rows, rows if self.is_precomputed else None)
        y = None if self.y is None else self.y[rows]
        try:
            return SubsetFit(self, clone(self.template).fit(X, y, **params), rows)
        except ValueError as error:
            error.add_note(f"{self.owner} gave it {len(rows)} of the {self.n_samples} samples.")
            raise


@dataclass(frozen=True)
class SubsetFit:
    learner: Refitter
    model: Any
    rows: Indices

    def samples(self, rows: Indices) -> Data:
        """Some of the training set, in the form that this model takes."""
        is_cut = self.learner.is_precomputed and not isinstance(self.model, FrozenEstimator)
        return take(self.learner.X, rows, self.rows if is_cut else None)


def cut_params(params: dict[str, Any], rows: Indices, n_samples: int) -> dict[str, Any]:
    """As in scikit-learn, a value with an entry for each sample is cut, and no other is."""

    def cut(value: Any) -> Any:
        array = np.asarray(value)
        if array.shape[:1] != (n_samples,):
            return value
        return take_rows(value if hasattr(value, "__getitem__") else array, rows)

    return {name: cut(value) for name, value in params.items()}


def route_to_fit(estimator: Any, params: dict[str, Any]) -> dict[str, Any]:
    """The keywords under which ``fit`` takes these. ``groups`` is left out if it has no use there.

    Without metadata routing, a keyword that names no step of a Pipeline goes to its last step.
    """
    if routing_is_enabled():
        wanted = get_routing_for_object(estimator).consumes("fit", list(params))
        return {name: params[name] for name in wanted}
    prefix, last = "", estimator
    while isinstance(last, Pipeline):
        prefix, last = f"{prefix}{last.steps[-1][0]}__", last.steps[-1][1]
    # scikit-learn's searches take groups without naming them in their signature.
    is_search = all(hasattr(last, name) for name in ("estimator", "cv", "refit"))
    takes_groups = is_search or has_fit_parameter(last, "groups")
    return {
        name if "__" in name else prefix + name: value
        for name, value in params.items()
        if name != "groups" or takes_groups
    }


def seeded_clone(estimator: Any, random: np.random.RandomState) -> Any:
    """A clone whose fit is repeatable, and which shares nothing with the caller."""
    template = with_own_frozen_parts(clone(estimator))
    _seed(template, np.random.RandomState(int(random.randint(SEED_LIMIT))))
    return template


def _seed(value: Any, random: np.random.RandomState) -> None:
    """Seed a clone's estimators and splitters, those in a parameter grid too."""
    if isinstance(value, FrozenEstimator | type):  # these are never fitted again
        return
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            _seed(item, random)
        return
    is_estimator = hasattr(value, "get_params")
    parameters = value.get_params(deep=False) if is_estimator else {}
    _seed(parameters, random)
    if is_estimator and parameters.get("random_state", 0) is None:
        value.set_params(random_state=int(random.randint(SEED_LIMIT)))
    elif hasattr(value, "get_n_splits") and getattr(value, "random_state", 0) is None:
        value.random_state = int(random.randint(SEED_LIMIT))
