"""An estimator whose whole fitted state is one record, and the way to it for other layers."""

from functools import cached_property
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from .._fitted.record import FitRecord
from .._fitted.storage import load_record, store_record
from .format_2 import upgrade_record
from .persistence import VersionedState
from .routing import RequestsWeights


class RecordHolder(VersionedState, RequestsWeights, BaseEstimator):
    """The record holds all that predictions and bounds use. Public attributes only report it."""

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if self._is_fitted:
            state["_record"] = store_record(state["_record"])
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self._is_fitted:
            self._record = load_record(vars(self)["_record"])

    def _strip(self, state: dict[str, Any]) -> None:
        if self._is_fitted:
            state["_record"] = self._record.stripped()

    def _upgrade_format_2(self, state: dict[str, Any]) -> None:
        upgrade_record(state)

    @cached_property
    def _record(self) -> Any:
        """``_adopt`` sets this, so the body runs only before a fit."""
        raise NotFittedError(
            f"This {type(self).__name__} instance is not fitted yet. Call 'fit' with "
            "appropriate arguments before using this estimator."
        )

    @property
    def _is_fitted(self) -> bool:
        return "_record" in vars(self)

    def _adopt(self, record: Any) -> None:
        """Become the fitted estimator that the record describes."""
        self._record = record


def record_of(estimator: Any) -> Any:
    """The record of one of our estimators, or NotFittedError. Other layers read nothing else."""
    return estimator._record  # noqa: SLF001  (a public name would be a promise to users)


def install_record(estimator: RecordHolder, record: FitRecord) -> None:
    """Give an estimator a record that was made, or amended, outside its ``fit``."""
    estimator._adopt(record)  # noqa: SLF001  (as above)
