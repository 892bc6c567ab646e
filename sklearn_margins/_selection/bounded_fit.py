"""Fit a plain Pipeline as a bounded one, for the functions that do their own fitting."""

from contextlib import suppress
from typing import Any

from sklearn.base import clone
from sklearn.pipeline import Pipeline

from .._certificates.steps import learning_leaves
from .._estimators.base import traits_of
from .._runtime.arrays import Data
from .bounded_pipeline import BoundedPipeline

AS_BOUNDED = (
    "The Pipeline was fitted as a BoundedPipeline, so that its bounds hold: its transformers "
    "learnt from a random part of the samples, and its classifier from all of them."
)


def fit_for_bounds(estimator: Any, X: Data, y: Any) -> tuple[Any, tuple[str, ...]]:
    """A fitted clone, and a note if it has become a ``BoundedPipeline``."""
    if _gains_by_setup(estimator):
        # A step may fail in any way on so few samples. Any other fault recurs in the plain fit.
        with suppress(Exception):
            return BoundedPipeline(**clone(estimator).get_params(deep=False)).fit(X, y), (
                AS_BOUNDED,
            )
    return clone(estimator).fit(X, y), ()


def _gains_by_setup(estimator: Any) -> bool:
    """A subclass of Pipeline may fit its steps in a way of its own."""
    if type(estimator) is not Pipeline:
        return False
    *steps, (_, last) = estimator.steps
    return traits_of(last).takes_setup and bool(learning_leaves(steps))
