"""Set samples aside, and fit on the others."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator

from ..._certificates.held_out.observe import GROUPS_ASSUMED, check_of_samples
from ..._certificates.outcomes import Outcomes
from ..._certificates.parts import holds_frozen_model, time_order_caveats
from ..._certificates.steps import frozen_notes
from ..._certificates.subject import Subject
from ..._runtime.arrays import Data, Floats, Indices, Mask
from ..learner import Refitter, SubsetFit
from .target import Target

#: A plan is made on cross-validated values, from so many folds. A frozen model cannot be refitted,
#: so one such fold of its held-out samples is spent instead.
N_PLANNING_FOLDS = 3


@dataclass(frozen=True, eq=False)
class Split:
    """Positions among the samples that were given to ``fit``."""

    learner: Refitter
    #: The group of every sample, numbered from 0.
    all_groups: Indices | None
    share: float
    training: Indices
    #: The held-out samples that a certificate counts.
    tested: Indices
    #: Those that a frozen model spends on a plan.
    spent: Indices = field(default_factory=lambda: np.empty(0, np.int64))

    @classmethod
    def draw(
        cls,
        learner: Refitter,
        groups: Indices | None,
        share: float,
        random: np.random.RandomState,
        strata: Indices | None = None,
    ) -> Self:
        """Groups stay whole, and all strata are split alike. A frozen model is given no sample."""
        n_samples = learner.n_samples
        if isinstance(learner.template, FrozenEstimator):
            return cls(learner, groups, 1.0, np.empty(0, np.int64), np.arange(n_samples))
        units = np.arange(n_samples) if groups is None else groups
        is_held_out = _choose_units(units, strata, share, random, groups is not None)[units]
        # The model gets its samples in a random order too, as it does under pick-to-learn.
        shuffled = random.permutation(n_samples)
        training = shuffled[~is_held_out[shuffled]]
        return cls(learner, groups, share, training, np.flatnonzero(is_held_out))

    @property
    def is_frozen(self) -> bool:
        return isinstance(self.learner.template, FrozenEstimator)

    @property
    def held_out(self) -> Indices:
        return np.union1d(self.tested, self.spent)

    @property
    def planning(self) -> Indices:
        """The samples that ``rehearse`` is about."""
        return self.spent if self.is_frozen else self.training

    @cached_property
    def fit(self) -> SubsetFit:
        if self.is_frozen:
            return SubsetFit(self.learner, self.learner.template, self.training)
        return self.learner.fit(self.training)

    @cached_property
    def X(self) -> Data:
        """The tested samples, in the form that the model takes."""
        return self.fit.samples(self.tested)

    def groups_of(self, rows: Indices) -> Indices | None:
        return None if self.all_groups is None else self.all_groups[rows]

    def with_planning(self, random: np.random.RandomState) -> Self:
        """With samples to make a plan on. Only a frozen model has none as it is."""
        if not self.is_frozen:
            return self
        units = self.tested if self.all_groups is None else self.all_groups
        n_units = units.max() + 1
        is_spent = (random.permutation(n_units) < n_units / N_PLANNING_FOLDS)[units]
        tested, spent = self.tested[~is_spent], self.tested[is_spent]
        return replace(self, share=1 - 1 / N_PLANNING_FOLDS, tested=tested, spent=spent)

    def check_enough(self, target: Target, counted: Mask | None = None, kind: str = "") -> None:
        """``counted`` marks all the samples of the ``kind`` that the target is about."""
        rows = self.tested if counted is None else self.tested[counted[self.tested]]
        target.check_enough(len(rows), self.groups_of(rows), self.share, self.is_frozen, kind)

    def rehearse(self, measure: Callable[[Any, Data, Any], Floats]) -> Floats:
        """``measure(model, X, y)`` of each planning sample, by a model that has not seen it."""
        rows, y = self.planning, self.learner.y
        if self.is_frozen:
            return measure(self.fit.model, self.fit.samples(rows), y[rows])
        folds, values = self.planning_folds(), []
        for fold in np.unique(folds):
            seen, unseen = rows[folds != fold], rows[folds == fold]
            fit = self.learner.fit(seen) if self._can_learn_from(seen) else self.fit
            values.append(measure(fit.model, fit.samples(unseen), y[unseen]))
        return np.concatenate(values)[np.argsort(np.argsort(folds, kind="stable"))]

    def planning_folds(self) -> Indices:
        """A fold for each planning sample. Groups, or else the samples of each class, are dealt."""
        rows = self.planning
        if self.all_groups is not None:
            places = np.unique(self.all_groups[rows], return_inverse=True)[1]
        elif is_classifier(self.learner.template):
            places = np.argsort(np.argsort(self.learner.y[rows], kind="stable"))
        else:
            places = np.arange(len(rows))
        return places % N_PLANNING_FOLDS

    def checked(self, outcomes: Outcomes) -> Outcomes:
        """With what can be said about the claim that the samples are held out."""
        template, model = self.learner.template, self.fit.model
        caveats, notes = outcomes.caveats, outcomes.notes
        subject = Subject(model)
        # A frozen model may have seen the held-out samples.
        if self.is_frozen or subject.has_frozen_model or holds_frozen_model(template):
            X = self.fit.samples(self.held_out) if len(self.spent) else self.X
            caveats, notes = check_of_samples(subject, X)
            notes += () if self.all_groups is None else (GROUPS_ASSUMED,)
        return replace(
            outcomes,
            caveats=(*caveats, *time_order_caveats(template)),
            notes=(*notes, *frozen_notes(model.get_params().items())),
        )

    def _can_learn_from(self, rows: Indices) -> bool:
        if is_classifier(self.learner.template):
            return len(np.unique(self.learner.y[rows])) > 1
        return len(rows) > 0


def _choose_units(
    units: Indices,
    strata: Indices | None,
    share: float,
    random: np.random.RandomState,
    are_groups: bool,
) -> Mask:
    """Whether each sample or group is held out."""
    n_units = units.max() + 1
    if n_units < 2:
        unit = "group" if are_groups else "sample"
        raise ValueError(f"There is only one {unit}, so none can be held out. Pass more {unit}s.")
    order = random.permutation(n_units)
    is_held_out = np.zeros(n_units, bool)
    for members in [order] if strata is None else (order[strata[order] == s] for s in set(strata)):
        is_held_out[members[: min(max(round(share * len(members)), 1), len(members) - 1)]] = True
    if not is_held_out.any():
        raise ValueError("No class has two samples, so none can be held out. Pass more samples.")
    return is_held_out
