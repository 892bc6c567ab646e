"""Pick-to-learn: refit on the samples that the classifier gets wrong, and count them."""

from typing import Any, NamedTuple

import numpy as np

from ..._certificates.held_out.observe import check_of_samples
from ..._certificates.parts import holds_frozen_model
from ..._certificates.subject import Subject
from ..._core.evidence import Caveat
from ..._runtime.arrays import Floats, Indices, Mask
from ..learner import Refitter, SubsetFit


class Picks(NamedTuple):
    fit: SubsetFit
    n_pool: int
    n_picked: int
    n_rounds: int
    #: What shows that a frozen part has seen the pool, and what could not be checked.
    caveats: tuple[Caveat, ...] = ()
    notes: tuple[str, ...] = ()


def pick_to_learn(
    learner: Refitter, order: Indices, initial_share: float, margin: float, max_rounds: int
) -> Picks:
    """Every fit takes its samples in this ``order``, so none can tell where those left out were."""
    y = learner.y
    n_start = int(np.clip(round(initial_share * len(y)), 1, len(y) - 1))
    is_used, fit = np.arange(len(y)) < n_start, None
    for n_rounds in range(max_rounds + 1):
        used, rest = order[is_used], order[~is_used]
        if len(np.unique(y[used])) < 2:
            # Few classifiers take one class. Predict it, so that the others get picked.
            is_picked = np.asarray(y[rest] != y[used[0]])
        else:
            is_first, fit = fit is None, learner.fit(used)
            predictions = _predict(fit, rest)
            if is_first:
                _check_repeatable(learner.fit(used), rest, predictions)
            is_picked = np.asarray(predictions != y[rest])
            if margin and n_rounds < max_rounds and len(rest):
                is_picked |= _margins(fit, rest) <= margin
        if n_rounds == max_rounds or not is_picked.any():
            break
        is_used[~is_used] = is_picked
    assert fit is not None
    n_picked = int(is_used.sum() + is_picked.sum()) - n_start
    picks = Picks(fit, len(y) - n_start, n_picked, n_rounds)
    if not (holds_frozen_model(learner.template) and len(rest)):
        return picks
    caveats, notes = check_of_samples(Subject(fit.model), fit.samples(rest))
    return picks._replace(caveats=caveats, notes=notes)


def _predict(fit: SubsetFit, rows: Indices) -> Any:
    return np.ravel(fit.model.predict(fit.samples(rows))) if len(rows) else fit.learner.y[rows]


def _check_repeatable(twin: SubsetFit, rows: Indices, predictions: Any) -> None:
    if not np.array_equal(_predict(twin, rows), predictions):
        raise ValueError(
            f"Two fits of {type(twin.model).__name__} on the same samples predict differently, and "
            "pick-to-learn needs a deterministic classifier. Seed whatever is random in it."
        )


def _margins(fit: SubsetFit, rows: Indices) -> Floats:
    """By how much each sample's own class leads ``decision_function``."""
    scores = np.asarray(fit.model.decision_function(fit.samples(rows)))
    is_own: Mask = fit.learner.y[rows][:, None] == fit.model.classes_
    if scores.ndim == 1:
        return np.where(is_own[:, 1], scores, -scores)
    if scores.shape != is_own.shape:
        raise ValueError(
            "margin > 0 needs a decision_function with a column for each class. "
            "Set decision_function_shape='ovr', or use margin=0."
        )
    return np.where(is_own, scores, -np.inf).max(1) - np.where(is_own, -np.inf, scores).max(1)
