"""Which of the steps before a model learn from the training samples."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.frozen import FrozenEstimator
from sklearn.kernel_approximation import PolynomialCountSketch, RBFSampler, SkewedChi2Sampler
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    PolynomialFeatures,
    RobustScaler,
    StandardScaler,
)
from sklearn.random_projection import GaussianRandomProjection, SparseRandomProjection
from sklearn.utils import get_tags

from .._core.evidence import Caveat
from .._estimators.feature_map import KernelFeatureMap

Steps = Sequence[tuple[str, Any]]
# Fitting these reads the shape of X and nothing else.
_SHAPE_ONLY = (
    GaussianRandomProjection,
    PolynomialCountSketch,
    PolynomialFeatures,
    SkewedChi2Sampler,
    SparseRandomProjection,
)
_SCALERS = (MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler)
_FITTED_STEP_REMEDY = (
    "Use make_bounded_pipeline in place of make_pipeline, or fit the step on other samples and "
    "wrap it in FrozenEstimator."
)


class ScalerCaveat(Caveat):
    """A scaler before a classifier. Its bound is not proved, but no false one is known.

    This is the one caveat that leaves a bound its value. False bounds on alarms are known.
    """


def caveats_of_steps(steps: Steps, before_classifier: bool) -> list[Caveat]:
    """One for each transformer that was fitted to the training samples."""
    return [
        (ScalerCaveat if type(step) in _SCALERS and before_classifier else Caveat)(
            f"The step {name!r} ({type(step).__name__}) is fitted to the training samples.",
            _FITTED_STEP_REMEDY,
        )
        for name, step in learning_leaves(steps)
    ]


def frozen_notes(parts: Iterable[tuple[str, Any]]) -> list[str]:
    return [
        f"It assumes that the frozen step {name!r} was fitted on other samples."
        for name, part in parts
        if isinstance(part, FrozenEstimator)
    ]


def learning_leaves(steps: Steps) -> list[tuple[str, Any]]:
    """The transformers among these steps whose ``fit`` learns from its samples."""
    return [
        (leaf_name, leaf)
        for name, step in steps
        for leaf_name, leaf in leaves_of(name, step)
        if not (isinstance(leaf, FrozenEstimator) or _ignores_rows(leaf))
    ]


def leaves_of(name: str, step: Any) -> Iterator[tuple[str, Any]]:
    """The transformers that a step is made of."""
    if step is None or isinstance(step, str):  # "passthrough" and "drop"
        return
    if isinstance(step, Pipeline):
        parts = step.steps
    elif isinstance(step, FeatureUnion):
        parts = step.transformer_list
    elif isinstance(step, ColumnTransformer) and _has_preset_columns(step):
        parts = [*step.transformers, ("remainder", step.remainder)]
    else:
        yield name, step
        return
    for part_name, part, *_ in parts:
        yield from leaves_of(f"{name}__{part_name}", part)


def _has_preset_columns(step: Any) -> bool:
    selectors = [columns for _, _, columns in step.transformers if callable(columns)]
    return all(isinstance(selector, make_column_selector) for selector in selectors)


def _ignores_rows(step: Any) -> bool:
    if type(step) in (RBFSampler, KernelFeatureMap):
        # A feature map that looked at the rows and stayed at the origin is the fixed map.
        return step.gamma != "scale" and not np.any(getattr(step, "center_", 0))
    if hasattr(step, "fit_resample") or not hasattr(step, "__sklearn_tags__"):
        return False
    return type(step) in _SHAPE_ONLY or not get_tags(step).requires_fit
