"""Folds for showing bounds, and what in them voids a guarantee."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from scipy.stats import hypergeom
from sklearn.model_selection import KFold, check_cv

from .._certificates.held_out.leaks import FALSE_ALARM
from .._core.evidence import Caveat
from .._runtime.arrays import Data, Indices

Splits = list[tuple[Indices, Indices]]

_SHUFFLE = "Pass a number as cv, for shuffled, unstratified folds."


def read_folds(
    cv: Any, X: Data, y: Any, random_state: Any, groups: Indices | None = None
) -> tuple[Splits, list[Caveat]]:
    """The splits as positions, and their caveats.

    A number means shuffled, unstratified folds, of whole groups if there are any.
    """
    rows = np.arange(len(y))
    if cv is None or isinstance(cv, Integral):
        units = rows if groups is None else groups
        folds = KFold(5 if cv is None else cv, shuffle=True, random_state=random_state)
        tests = [np.isin(units, test) for _, test in folds.split(np.arange(units.max() + 1))]
        return [(rows[~is_test], rows[is_test]) for is_test in tests], []
    splitter = check_cv(cv)
    found = splitter.split(X, y) if groups is None else splitter.split(X, y, groups)
    splits = [(rows[train], rows[test]) for train, test in found]
    if not splits:
        raise ValueError("cv holds no split. Pass a number of folds, or a fresh iterable.")
    if groups is not None and any(np.isin(groups[b], groups[a]).any() for a, b in splits):
        raise ValueError(
            "cv puts samples of one group on both sides of a split, so none of its bounds would "
            "hold. Pass a number of folds, or a splitter such as GroupKFold."
        )
    return splits, list(_caveats(type(cv).__name__, splits, y, grouped=groups is not None))


def _caveats(name: str, splits: Splits, y: Any, grouped: bool) -> Iterator[Caveat]:
    if "Stratified" in name or "TimeSeries" in name or ("Group" in name and not grouped):
        yield Caveat(f"The samples of {name}'s folds are not independent draws.", _SHUFFLE)
    elif any(len(np.union1d(train, test)) < len(train) + len(test) for train, test in splits):
        yield Caveat("A split uses some sample twice.", _SHUFFLE)
    elif not grouped and _classes_are_uneven(splits, y):
        yield Caveat(
            "A split's two sides hold the classes in shares that chance does not explain.", _SHUFFLE
        )


def _classes_are_uneven(splits: Splits, y: Any) -> bool:
    """Fisher's exact test of each class in each split, as when sorted samples are not shuffled."""
    classes, labels = np.unique(y, return_inverse=True)
    level = FALSE_ALARM / (2 * len(splits) * len(classes))
    for train, test in splits:
        seen, held = (np.bincount(labels[side], minlength=len(classes)) for side in (train, test))
        law = hypergeom(len(train) + len(test), seen + held, len(test))
        if np.minimum(law.cdf(held), law.sf(held - 1)).min() < level:
            return True
    return False
