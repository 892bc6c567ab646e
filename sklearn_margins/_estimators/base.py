"""What every estimator of this package shares, and the way to its fit for the layers above."""

import copyreg
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Self

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import metadata_routing

from .._core.evidence import Evidence, Fit, Provenance
from .._core.persistence import LateState, is_being_stored, whole_state
from .._core.storage import State, load, store
from .._migrations.format_2 import upgrade_record
from .._runtime.threads import thread_pool

#: Raise this when stored state changes, and add a method like ``_upgrade_format_2``.
FORMAT_VERSION = 3
_FORMAT_KEY = "_sklearn_margins_format"


class _NoAutomaticRequests:
    """Before scikit-learn 1.10, no estimator gets ``sample_weight`` without a request."""


#: A base that asks for ``sample_weight`` wherever SVC gets it unasked.
RequestsWeights: type = getattr(metadata_routing, "AutoRequestMixin", _NoAutomaticRequests)


class Traits(NamedTuple):
    """What the bounds must know of an estimator itself, beside the evidence of its fit."""

    #: The fitted estimator inside, if this one adds nothing to it.
    stand_in: Any = None
    #: Whether it is a search that fixes its candidates before it sees a score.
    is_preset_search: bool = False
    #: Whether its fit heeds ``using_setup``.
    takes_setup: bool = False
    #: Whether it predicts on a Dask collection where that lies.
    reads_lazily: bool = False
    #: For a fitted one-vs-one classifier: from X, a column for each pair, positive for its first.
    pair_values: Callable[[Any], Any] | None = None
    #: For a Pipeline that fits its steps to setup samples: whether those steps are still the ones
    #: that a model of this provenance was fitted after.
    check_setup: Callable[[Any, Provenance], bool] | None = None


class Estimator(BaseEstimator):
    """Predictions and bounds use ``_fitted`` alone. Public attributes only report it."""

    #: None before a fit, and in an estimator that has no evidence of its own.
    _fitted: Fit | None = None
    _traits = Traits()

    def __getstate__(self) -> State:
        state, strip = dict(super().__getstate__()), is_being_stored()
        if strip and _has_fitted_attributes(state):
            self._strip(state)
        if "_fitted" in state:
            with self._threads():  # Stripping makes any proof that was waiting.
                state["_fitted"] = store(state["_fitted"], strip)
        return state | {_FORMAT_KEY: FORMAT_VERSION}

    def __setstate__(self, state: State) -> None:
        state = dict(state)
        version = state.pop(_FORMAT_KEY, FORMAT_VERSION)
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was stored in format {version}, and this release of "
                f"sklearn-margins reads formats up to {FORMAT_VERSION}. Upgrade the package."
            )
        if _has_fitted_attributes(state):
            for upgrade in (self._upgrade_format_1, self._upgrade_format_2)[version - 1 :]:
                upgrade(state)
        if "_fitted" in state:
            state["_fitted"] = load(state["_fitted"])
        super().__setstate__(state)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        # With a __deepcopy__ here, FrozenEstimator would forward it, and its copy would thaw.
        return copyreg.__newobj__, (type(self),), LateState(self)  # type: ignore[attr-defined]

    def __copy__(self) -> Self:
        duplicate = object.__new__(type(self))
        duplicate.__setstate__(whole_state(self))
        return duplicate

    def _adopt(self, fit: Fit) -> None:
        """Become the fitted estimator."""
        self.__dict__.update(fit.attributes, _fitted=Fit(fit.model, fit.evidence))

    def _require_fit(self) -> Fit:
        if self._fitted is None:
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' with "
                "appropriate arguments before using this estimator."
            )
        return self._fitted

    def _threads(self) -> AbstractContextManager[None]:
        return thread_pool(getattr(self, "n_jobs", None))

    def _remember_rivals(self, n_rivals: int) -> None:
        """Note among how many candidates a search has chosen this fit."""
        if fit := self._fitted:
            self._adopt(fit._replace(evidence=fit.evidence.with_provenance(n_rivals=n_rivals)))

    def _strip(self, state: State) -> None:
        """Take out of a fitted state, beside ``_fitted``, whatever could give away samples."""

    def _upgrade_format_1(self, state: State) -> None:
        """Change a fitted state, in place, to what format 2 holds."""

    def _upgrade_format_2(self, state: State) -> None:
        """The same, from format 2 to format 3."""
        if "_record" in state:
            upgrade_record(state)


def _has_fitted_attributes(state: State) -> bool:
    return any(name.endswith("_") for name in state)


# Public methods would be promises to users, so other layers call these functions.


def fit_of(estimator: Any) -> Fit | None:
    return estimator._fitted if isinstance(estimator, Estimator) else None


def evidence_of(estimator: Estimator) -> Evidence:
    """That of one of our machines, or NotFittedError."""
    return estimator._require_fit().evidence


def model_of(estimator: Estimator) -> Any:
    return estimator._require_fit().model


def install_fit(estimator: Estimator, fit: Fit) -> None:
    """Give an estimator a fit that was made outside it."""
    estimator._adopt(fit)


def install_evidence(estimator: Estimator, evidence: Evidence) -> None:
    estimator._adopt(Fit(model_of(estimator), evidence))


def remember_rivals(estimator: Any, n_rivals: int) -> None:
    if isinstance(estimator, Estimator):
        estimator._remember_rivals(n_rivals)


def traits_of(estimator: Any) -> Traits:
    return estimator._traits if isinstance(estimator, Estimator) else Traits()


def threads_of(estimator: Any) -> AbstractContextManager[None]:
    """The thread pool for work that a fit leaves until a bound asks for it."""
    return estimator._threads() if isinstance(estimator, Estimator) else thread_pool(None)
