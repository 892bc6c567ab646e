"""Find the model inside Pipelines and searches, and what those do to its guarantees."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin, is_outlier_detector, is_regressor
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,
    HalvingRandomSearchCV,
    RandomizedSearchCV,
)
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object

from .._core.compression import Compression
from .._core.evidence import Caveat, Evidence, Provenance
from .._core.margins import Margins
from .._estimators.base import Estimator, fit_of, traits_of
from .._runtime.arrays import Data
from .certificate import ALARMS, CLASSIFIER, INTERVAL, TUBE
from .outcomes import HoldOut
from .parts import parts_of, time_order_caveats
from .steps import Steps, caveats_of_steps, frozen_notes, learning_leaves, leaves_of

# These fix their candidates before they see a score. A subclass might not.
_PRESET_SEARCHES = (GridSearchCV, RandomizedSearchCV, HalvingGridSearchCV, HalvingRandomSearchCV)
_RELABELLED = Caveat(
    "classes_ was changed after the fit, so predict does not give the labels that were learnt.",
    "Fit again on the labels that you want.",
)
_FITTED_APART = Caveat(
    "The classifier in this BoundedPipeline was not fitted directly after the steps that are now "
    "before it, so it cannot tell which samples they have learnt from.",
    "Fit the whole BoundedPipeline, with the classifier itself as its last step and any search "
    "around it, and change no step afterwards.",
)
_FOREIGN = "it is not one of this package's kernel classifiers"
#: By the title of a kind of evidence, why an estimator that is no machine of ours lacks it.
FOREIGN_GAPS = {Margins.title: _FOREIGN, Compression.title: _FOREIGN}
_FROZEN_MODEL = (
    "It assumes that the frozen classifier's training samples came through the same steps as new "
    "samples do."
)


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
        #: The check of the innermost ``BoundedPipeline``, and the number of steps before it.
        self._check_setup: Callable[[Steps, Provenance], bool] | None = None
        self._n_outer_steps = 0
        self._search_caveats: list[Caveat] = []
        #: Whether the model was fitted apart from the steps that now come before it.
        self.has_frozen_model = False
        self.model = self._unwrap(estimator)

    @property
    def evidence(self) -> Evidence:
        """The model's own. It is empty for a model that is not ours."""
        fit = fit_of(self.model)
        return fit.evidence if fit else Evidence(Provenance(), gaps=FOREIGN_GAPS)

    @property
    def provenance(self) -> Provenance:
        return self.evidence.provenance

    @cached_property
    def about(self) -> str:
        """What counts as an error of this model, as a certificate's ``about`` says it."""
        if isinstance(self.model, BaseEstimator) and is_outlier_detector(self.model):
            return ALARMS
        if fit_of(self.model) is None or not is_regressor(self.model):
            return CLASSIFIER
        return INTERVAL if self.evidence.get(HoldOut) else TUBE

    @property
    def n_setup(self) -> int:
        """The number of setup samples, which the bounds do not count."""
        return len(self.provenance.setup_rows)

    @cached_property
    def is_grouped(self) -> bool:
        """Whether the training samples are known to have come in groups."""
        hold_out = self.evidence.get(HoldOut)
        if hold_out and hold_out.outcomes.groups is not None:
            return True
        return any(_splits_by_group(getattr(search, "cv", None)) for search in self.searches)

    @cached_property
    def n_candidates(self) -> int:
        """How many models this one was chosen among."""
        n_rivals = self.provenance.n_rivals if self._counts_rivals else 1
        return max(self.n_searched, n_rivals) * self.provenance.n_candidates

    def share_of(self, delta: float) -> tuple[float, dict[str, Any]]:
        """What is left of δ for a bound from the training samples, and the facts that say why."""
        paid = {"n_candidates": self.n_candidates, "gamma_share": self.provenance.gamma_share}
        share = delta / self.n_candidates * self.provenance.gamma_share
        return share, {"delta": share} | {name: value for name, value in paid.items() if value != 1}

    @cached_property
    def had_bounded_candidates(self) -> bool:
        """Whether a search could have chosen a model with bounds from its training samples."""
        if self.searches and not _is_preset(self.searches[0]):
            return False
        if fit_of(self.model):
            return self.n_candidates > 1
        grids = [(search.get_params(), search.cv_results_["params"]) for search in self.searches]
        return self.n_candidates > 1 and any(map(_may_have_evidence, parts_of(grids)))

    @cached_property
    def caveats(self) -> tuple[Caveat, ...]:
        """What voids every bound that uses the training samples."""
        outer = self.steps if self._check_setup is None else self.steps[: self._n_outer_steps]
        fitted, own = caveats_of_steps(outer, self.about == CLASSIFIER), self.provenance.caveats
        needs_setup = self.n_setup or own or learning_leaves(self.steps[len(outer) :])
        if self._check_setup and needs_setup and not self.was_fitted_whole:
            fitted.append(_FITTED_APART)
        classes = self.provenance.classes
        if classes is not None and not np.array_equal(self.model.classes_, classes):
            own = (*own, _RELABELLED)
        ordered = time_order_caveats(self.estimator)
        return tuple(dict.fromkeys((*fitted, *self._search_caveats, *ordered, *own)))

    @property
    def has_only_setup_steps(self) -> bool:
        """Whether all steps are a ``BoundedPipeline``'s, which trains on their ``transform``."""
        return not self._n_outer_steps and self.was_fitted_whole

    @cached_property
    def was_fitted_whole(self) -> bool:
        """Whether a ``BoundedPipeline``'s steps are still those that the model was fitted after."""
        steps, check = self.steps[self._n_outer_steps :], self._check_setup
        return check is not None and self.n_setup > 0 and check(steps, self.provenance)

    @cached_property
    def notes(self) -> tuple[str, ...]:
        frozen = [_FROZEN_MODEL] if self.has_frozen_model else []
        return tuple(dict.fromkeys((*frozen, *frozen_notes(self.leaves), *self.provenance.notes)))

    def transform(self, X: Data) -> Data:
        """X as it reaches ``model``."""
        for _, step in self.steps:
            if hasattr(step, "transform"):  # resamplers have none, and act only in fit
                X = step.transform(X)
        return X

    @cached_property
    def leaves(self) -> list[tuple[str, Any]]:
        """The transformers before the model, by name, with unions and Pipelines taken apart."""
        return [leaf for name, step in self.steps for leaf in leaves_of(name, step)]

    def _unwrap(self, model: Any) -> Any:
        if isinstance(model, FrozenEstimator):
            self.has_frozen_model |= bool(self.steps)
            return self._unwrap(model.estimator)
        traits = traits_of(model)
        if traits.check_setup:
            self._check_setup, self._n_outer_steps = traits.check_setup, len(self.steps)
        if isinstance(model, Pipeline):
            self.steps += model.steps[:-1]
            return self._unwrap(model.steps[-1][1])
        if traits.stand_in is not None:
            return self._unwrap(traits.stand_in)
        if not hasattr(model, "best_estimator_"):
            return model
        self.searches.append(model)
        if _is_preset(model):
            self.n_searched *= len(model.cv_results_["params"])
        elif not isinstance(model, Estimator):  # One of ours has marked its winner itself.
            self._search_caveats.append(
                Caveat(
                    f"{type(model).__name__} may propose its candidates in the light of the "
                    "samples.",
                    "Search a grid fixed in advance, or wrap the search in CertifiedClassifier.",
                )
            )
        return self._unwrap(model.best_estimator_)


def _is_preset(search: Any) -> bool:
    return type(search) in _PRESET_SEARCHES or traits_of(search).is_preset_search


def _may_have_evidence(part: Any) -> bool:
    return isinstance(part, Estimator) and not isinstance(part, Pipeline | TransformerMixin)


def _splits_by_group(cv: Any) -> bool:
    return bool(get_routing_for_object(cv).consumes("split", ["groups"]))
