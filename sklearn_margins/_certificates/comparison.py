"""Bound one classifier's error less another's, on the same held-out samples."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier

from .. import bounds
from .._runtime.arrays import Data
from ..exceptions import BoundNotApplicableError
from .certificate import DIFFERENCE, ERROR, Certificate
from .held_out.observe import HeldOutSamples
from .subject import Subject

_OWNERS = "For this classifier: ", "For the other: ", "For both classifiers: "


def certify_difference(
    first: Subject, second: Subject, X: Data, y: Any, groups: Any, delta: float
) -> Certificate:
    for subject in first, second:
        _check_is_classifier(subject)
    own, other = (
        HeldOutSamples(each, X, y, groups).outcomes(ERROR, False) for each in (first, second)
    )
    errs, other_errs = own.labels != own.predictions, other.labels != other.predictions
    n_only_this, n_only_other = int(np.sum(errs & ~other_errs)), int(np.sum(other_errs & ~errs))
    facts: dict[str, Any] = {
        "n_samples": len(errs),
        "n_errors": int(errs.sum()),
        "n_other_errors": int(other_errs.sum()),
        "n_shared_errors": int(np.sum(errs & other_errs)),
    }
    differences = errs.astype(np.float64) - other_errs
    if own.groups is None:
        theorem = "paired test set"
        value = bounds.error_difference(len(errs), n_only_this, n_only_other, delta=delta)
    else:
        theorem = "paired test set of groups"
        differences = np.bincount(own.groups, differences) / np.bincount(own.groups)
        value = 2 * bounds.group_rate((differences + 1) / 2, delta=delta) - 1
        facts["n_groups"] = len(differences)

    caveats = [
        (owner + cause, remedy) for owner, (cause, remedy) in _owned(own.caveats, other.caveats)
    ]
    notes = [owner + note for owner, note in _owned(own.notes, other.notes)]
    bound = 1.0 if caveats else value
    return Certificate(
        bound=bound,
        unproved_value=value if caveats else None,
        theorem=theorem,
        delta=delta,
        about=DIFFERENCE,
        facts=facts | {"delta": delta},
        tried={theorem: bound},
        caveats=tuple(caveats),
        notes=tuple(notes),
        estimate=float(differences.mean()),
        grouped=own.groups is not None,
    )


def _check_is_classifier(subject: Subject) -> None:
    model = subject.model
    is_other_kind = isinstance(model, BaseEstimator) and not is_classifier(model)
    if is_other_kind or not hasattr(model, "predict"):
        raise BoundNotApplicableError(
            f"against compares the errors of two fitted classifiers, and this "
            f"{type(model).__name__} is none. Certify each model by itself."
        )


def _owned(first: tuple[Any, ...], second: tuple[Any, ...]) -> list[tuple[str, Any]]:
    """Each remark once, with the words that say which of the two classifiers it is about."""
    this, other, both = _OWNERS
    return [
        (other if remark not in first else both if remark in second else this, remark)
        for remark in dict.fromkeys((*first, *second))
    ]
