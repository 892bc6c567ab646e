"""Find the classifier inside Pipelines and searches, and what those do to its guarantees."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.frozen import FrozenEstimator
from sklearn.kernel_approximation import PolynomialCountSketch, RBFSampler, SkewedChi2Sampler
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,
    HalvingRandomSearchCV,
    RandomizedSearchCV,
)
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
from sklearn.utils.metadata_routing import get_routing_for_object

from .._estimators.classifier import KernelClassifier
from .._estimators.feature_map import KernelFeatureMap
from .._estimators.record_holder import RecordHolder, record_of
from .._fitted.outcomes import HoldOutRecord
from .._fitted.provenance import Caveat
from .._fitted.record import FitRecord, PoolRecord, ProblemMargins, TrainingRecord
from .._fitted.region_record import RegionRecord, TubeRecord
from .._runtime.arrays import Data, Indices
from .._runtime.threads import thread_pool
from .certificate import ALARMS, CLASSIFIER, TUBE
from .parts import parts_of, time_order_caveats
from .setup_steps import FitsOnSetup, Steps, were_fitted_together

# Fitting these reads the shape of X and nothing else.
_SHAPE_ONLY = (
    GaussianRandomProjection,
    PolynomialCountSketch,
    PolynomialFeatures,
    SkewedChi2Sampler,
    SparseRandomProjection,
)
_SCALERS = (MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler)
# These fix their candidates before they see a score. A subclass might not.
_PRESET_SEARCHES = (GridSearchCV, RandomizedSearchCV, HalvingGridSearchCV, HalvingRandomSearchCV)
_RELABELLED = Caveat(
    "classes_ was changed after the fit, so predict does not give the labels that were learnt.",
    "Fit again on the labels that you want.",
)
_FITTED_STEP_REMEDY = (
    "Use make_bounded_pipeline in place of make_pipeline, or fit the step on other rows and wrap "
    "it in FrozenEstimator."
)
_FITTED_APART = Caveat(
    "The classifier in this BoundedPipeline was not fitted directly after the steps that are now "
    "before it, so it cannot tell which samples they have learnt from.",
    "Fit the whole BoundedPipeline, with the classifier itself as its last step and any search "
    "around it, and change no step afterwards.",
)
_FROZEN_MODEL = (
    "It assumes that the frozen classifier's training rows came through the same steps as new "
    "rows do."
)


class ScalerCaveat(Caveat):
    """A scaler before a classifier. Its bound is not proved, but no false one is known.

    This is the one caveat that leaves a bound its value. False bounds on alarms are known.
    """


class PresetSearch:
    """The mark of a search of ours. It fixes its candidates before it sees a score."""


class CutsIntoCells:
    """The mark of ``LocalClassifier``. With one cell it has an ``estimator_``, and is no more."""


class SelfCertifying:
    """The mark of ``CertifiedClassifier``. It has a ``PoolRecord`` or a ``HoldOutRecord``."""


class Subject:
    """A fitted estimator as the bounds see it.

    A search refits one of G candidates on all the samples. If the candidates were fixed in advance,
    each one's bound holds at δ/G, all at once, so it does not matter how the folds chose.

    ``n_candidates`` is the size of a search that is still going on around the estimator. With
    ``counts_rivals``, the winner of one of our searches pays for it even when it is given alone.
    """

    def __init__(self, estimator: Any, n_candidates: int = 1, counts_rivals: bool = True) -> None:
        self.estimator, self._counts_rivals = estimator, counts_rivals
        #: The product of the sizes of the searches around the model.
        self.n_searched = n_candidates
        #: Those searches, outermost first.
        self.searches: list[Any] = []
        self.steps: list[tuple[str, Any]] = []
        #: The innermost ``BoundedPipeline``, if any, and the number of steps that come before it.
        self._bounded: Any = None
        self._n_outer_steps = 0
        self._search_caveats: list[Caveat] = []
        #: Whether the model was fitted apart from the steps that now come before it.
        self.has_frozen_model = False
        self.model = self._unwrap(estimator)

    @property
    def fit_record(self) -> FitRecord | None:
        """What the model knows of its fit, if it is one of ours and no mere wrapper."""
        return record_of(self.model) if isinstance(self.model, RecordHolder) else None

    @property
    def has_record(self) -> bool:
        """Whether the model is one of our kernel classifiers."""
        return isinstance(self.model, KernelClassifier)

    @property
    def record(self) -> TrainingRecord:
        """That classifier's record, which adds its margins. Ask ``has_record`` first."""
        return record_of(self.model)

    @property
    def region(self) -> RegionRecord | None:
        """The record of one of our regressors or one-class SVMs."""
        return self.fit_record if isinstance(self.fit_record, RegionRecord) else None

    @property
    def about(self) -> str:
        """What counts as an error of this model, as a certificate's ``about`` says it."""
        if self.region is None:
            return CLASSIFIER
        return TUBE if isinstance(self.region, TubeRecord) else ALARMS

    @property
    def setup_rows(self) -> Indices:
        """The positions in X of the setup samples, which the bounds do not count."""
        return self.fit_record.provenance.setup_rows if self.fit_record else np.empty(0, np.int64)

    @property
    def n_setup(self) -> int:
        return len(self.setup_rows)

    @property
    def pool(self) -> PoolRecord | None:
        """What the model knows of its fit, if that was by pick-to-learn."""
        return self._wrapper_record if isinstance(self._wrapper_record, PoolRecord) else None

    @property
    def hold_out(self) -> HoldOutRecord | None:
        """What the model knows of its fit, if it held samples out."""
        return self._wrapper_record if isinstance(self._wrapper_record, HoldOutRecord) else None

    @cached_property
    def _wrapper_record(self) -> PoolRecord | HoldOutRecord | None:
        return record_of(self.model) if isinstance(self.model, SelfCertifying) else None

    @cached_property
    def is_grouped(self) -> bool:
        """Whether the training samples are known to have come in groups."""
        if self.hold_out and self.hold_out.outcomes.groups is not None:
            return True
        return any(_splits_by_group(getattr(search, "cv", None)) for search in self.searches)

    @cached_property
    def problems(self) -> list[ProblemMargins]:
        return self.record.problems()

    @cached_property
    def n_candidates(self) -> int:
        """How many models this one was chosen among."""
        provenance = self.fit_record.provenance if self.fit_record else None
        own = provenance or self._wrapper_record
        n_rivals = own.n_rivals if own and self._counts_rivals else 1
        return max(self.n_searched, n_rivals) * (provenance.n_candidates if provenance else 1)

    @property
    def gamma_share(self) -> float:
        """The share of δ that is left after paying for a gamma that was read from the samples."""
        return self.fit_record.provenance.gamma_share if self.fit_record else 1.0

    def share_of(self, delta: float) -> tuple[float, dict[str, Any]]:
        """What is left of δ for a bound from the training samples, and the facts that say why."""
        paid = {"n_candidates": self.n_candidates, "gamma_share": self.gamma_share}
        share = delta / self.n_candidates * self.gamma_share
        return share, {"delta": share} | {name: value for name, value in paid.items() if value != 1}

    @cached_property
    def had_bounded_candidates(self) -> bool:
        """Whether a search could have chosen a model with bounds from its training samples."""
        if self.searches and not _is_preset(self.searches[0]):
            return False
        if self.fit_record or self._wrapper_record:
            return self.n_candidates > 1
        grids = [(search.get_params(), search.cv_results_["params"]) for search in self.searches]
        ours = RecordHolder | PresetSearch | SelfCertifying
        return self.n_candidates > 1 and any(isinstance(part, ours) for part in parts_of(grids))

    @cached_property
    def caveats(self) -> tuple[Caveat, ...]:
        """What voids every bound that uses the training samples."""
        outer = self.steps if self._bounded is None else self.steps[: self._n_outer_steps]
        fitted = [
            (ScalerCaveat if type(step) in _SCALERS and not self.region else Caveat)(
                f"The step {name!r} ({type(step).__name__}) is fitted to the training rows.",
                _FITTED_STEP_REMEDY,
            )
            for name, step in learning_leaves(outer)
        ]
        own = self.fit_record.provenance.caveats if self.fit_record else ()
        needs_setup = self.n_setup or own or learning_leaves(self.steps[len(outer) :])
        if self._bounded is not None and needs_setup and not self.was_fitted_whole:
            fitted.append(_FITTED_APART)
        classes = getattr(self.fit_record, "classes", None)
        if classes is not None and not np.array_equal(self.model.classes_, classes):
            own = (*own, _RELABELLED)
        ordered = time_order_caveats(self.estimator)
        return tuple(dict.fromkeys((*fitted, *self._search_caveats, *ordered, *own)))

    @property
    def has_only_setup_steps(self) -> bool:
        """Whether all steps are a ``BoundedPipeline``'s, which trains on their ``transform``."""
        return self._bounded is not None and not self._n_outer_steps and self.was_fitted_whole

    @cached_property
    def was_fitted_whole(self) -> bool:
        """Whether a ``BoundedPipeline``'s steps are still those that the model was fitted after."""
        steps, record = self.steps[self._n_outer_steps :], self.fit_record
        return record is not None and were_fitted_together(self._bounded, steps, record)

    @cached_property
    def notes(self) -> tuple[str, ...]:
        inner = self.model.estimator_.get_params().items() if self._wrapper_record else ()
        frozen = frozen_notes([*self.leaves, *inner])
        own = self.fit_record.provenance.notes if self.fit_record else ()
        if self.has_frozen_model:
            frozen.insert(0, _FROZEN_MODEL)
        return tuple(dict.fromkeys((*frozen, *own)))

    def threads(self) -> AbstractContextManager[None]:
        """The thread pool for work that a record leaves until a bound asks for it."""
        return thread_pool(self.model.n_jobs)

    def transform(self, X: Data) -> Data:
        """X as it reaches ``model``."""
        for _, step in self.steps:
            if hasattr(step, "transform"):  # resamplers have none, and act only in fit
                X = step.transform(X)
        return X

    @cached_property
    def leaves(self) -> list[tuple[str, Any]]:
        """The transformers before the model, by name, with unions and Pipelines taken apart."""
        return [leaf for name, step in self.steps for leaf in _leaves(name, step)]

    def _unwrap(self, model: Any) -> Any:
        if isinstance(model, FrozenEstimator):
            self.has_frozen_model |= bool(self.steps)
            return self._unwrap(model.estimator)
        if isinstance(model, FitsOnSetup):
            self._bounded, self._n_outer_steps = model, len(self.steps)
        if isinstance(model, Pipeline):
            self.steps += model.steps[:-1]
            return self._unwrap(model.steps[-1][1])
        if isinstance(model, CutsIntoCells) and hasattr(model, "estimator_"):
            return self._unwrap(model.estimator_)
        if not hasattr(model, "best_estimator_"):
            return model
        self.searches.append(model)
        if _is_preset(model):
            self.n_searched *= len(model.cv_results_["params"])
        else:
            self._search_caveats.append(
                Caveat(
                    f"{type(model).__name__} may propose its candidates in the light of the rows.",
                    "Search a grid fixed in advance, or wrap the search in CertifiedClassifier.",
                )
            )
        return self._unwrap(model.best_estimator_)


def frozen_notes(parts: Iterable[tuple[str, Any]]) -> list[str]:
    return [
        f"It assumes that the frozen step {name!r} was fitted on other rows."
        for name, part in parts
        if isinstance(part, FrozenEstimator)
    ]


def _is_preset(search: Any) -> bool:
    return type(search) in _PRESET_SEARCHES or isinstance(search, PresetSearch)


def _splits_by_group(cv: Any) -> bool:
    return bool(get_routing_for_object(cv).consumes("split", ["groups"]))


def learning_leaves(steps: Steps) -> list[tuple[str, Any]]:
    """The transformers among these steps whose ``fit`` learns from its samples."""
    return [
        (leaf_name, leaf)
        for name, step in steps
        for leaf_name, leaf in _leaves(name, step)
        if not (isinstance(leaf, FrozenEstimator) or _ignores_rows(leaf))
    ]


def _leaves(name: str, step: Any) -> Iterator[tuple[str, Any]]:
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
        yield from _leaves(f"{name}__{part_name}", part)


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
