"""What our two searches leave behind: ``cv_results_``, and a winner that knows of its search."""

from numbers import Real
from typing import Any

import numpy as np
from scipy.stats import rankdata

from .._certificates.subject import Subject
from .._estimators.base import remember_rivals
from .._runtime.arrays import Floats, Indices
from .._runtime.notices import warn


def parameter_columns(grid: list[dict[str, Any]]) -> dict[str, Any]:
    """As in ``GridSearchCV``: ``params``, and a column for each name, masked where it is unset."""
    columns: dict[str, Any] = {"params": grid}
    for name in dict.fromkeys(name for candidate in grid for name in candidate):
        values = {place: each[name] for place, each in enumerate(grid) if name in each}
        is_numeric = all(isinstance(value, Real) for value in values.values())
        dtype = np.array(list(values.values())).dtype if is_numeric else object
        column = columns[f"param_{name}"] = np.ma.masked_all(len(grid), dtype)
        for place, value in values.items():
            column[place] = value
    return columns


def scored_folds(name: str, scores: Floats) -> Floats:
    """Candidates × folds, without the folds that score NaN for all, if there are any others."""
    is_blank = np.isnan(scores).all(axis=0)
    if is_blank.all() or not is_blank.any():
        return scores
    warn(
        f"Every candidate scores NaN on {is_blank.sum()} of {scores.shape[1]} folds, so "
        f"mean_test_{name} leaves those out. If they lack a rare class, or are tiny, use fewer "
        "folds."
    )
    return scores[:, ~is_blank]


def rank_scores(scores: Floats) -> Indices:
    """The best has rank 1, equal scores share a rank, and NaN comes after all others."""
    ranks = rankdata(-scores, method="min", nan_policy="omit")
    return np.where(np.isnan(ranks), np.count_nonzero(~np.isnan(ranks)) + 1, ranks).astype(np.int32)


def mark_winner(winner: Any, n_candidates: int) -> None:
    """Tell one of our classifiers of its rivals, for when ``certify`` is given it alone."""
    subject = Subject(winner, n_candidates)
    remember_rivals(subject.model, subject.n_searched)
