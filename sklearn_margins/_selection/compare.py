"""Cross-validated error beside every bound that applies."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags
from sklearn.utils.parallel import Parallel, delayed

from .. import _parameters as rules
from .._certificates.bound import Bound, find_together, refusal_of_groups
from .._certificates.certificate import ERROR, format_limit, is_vacuous
from .._certificates.held_out.metrics import group_weights
from .._certificates.held_out.observe import read_groups
from .._certificates.scorers import ALL_BOUNDS, bound_of, bound_test_set, read_scorers
from .._certificates.subject import Subject
from .._certificates.table import Table
from .._certificates.theorems.theorem import Finding
from .._core.evidence import Caveat
from .._core.persistence import Whole
from .._runtime.arrays import Data, Indices
from .._runtime.dask_collections import together_in_memory
from .bounded_fit import fit_for_bounds
from .bounded_pipeline import BoundedPipeline
from .folds import read_folds
from .inputs import CLASSIFIER, read_labelled_rows, read_square, take
from .learner import route_to_fit

_COLUMNS = {
    "estimator": object,
    "cv_error": float,
    "bound": object,
    "value": float,
    "about": object,
    "rigorous": bool,
    "caveats": object,
    "unproved_value": float,
    "notes": object,
}
_TITLES, _SIDES = ("estimator", "cv_error", "bound", "value", "about", "rigorous"), "<><><<"
_TERMINAL_WIDTH = 100
_NONE_APPLIES = (
    "No bound asked for applies to it on every fold. Call one on a fitted model to learn why."
)


class _Fold(NamedTuple):
    error: float
    findings: dict[Bound, Finding]
    notes: tuple[str, ...]  #: on how the classifier was fitted


class BoundTable(dict[str, Any]):
    """What :func:`compare_bounds` returns: a dict that maps each column's name to an array.

    It prints as a table, in a terminal and in a notebook, and ``pandas.DataFrame`` accepts it.
    Footnotes give any caveats and notes, and say if no bound applies to a classifier, or all are
    vacuous.
    """

    def __repr__(self) -> str:
        return self._table().to_text(_TERMINAL_WIDTH)

    def _repr_html_(self) -> str:
        return self._table().to_html()

    def _table(self) -> Table:
        causes = list(dict.fromkeys(filter(None, self["caveats"])))
        metrics = self.get("metric", [ERROR] * len(self["value"]))
        lines, previous = [], None
        all_vacuous = dict.fromkeys(self["estimator"], True)
        for name, error, bound, value, about, _, caveats, metric in zip(
            *(self[column] for column in _TITLES), self["caveats"], metrics, strict=True
        ):
            start = ("", "") if name == previous else (name, f"{error:.2%}")
            verdict = f"no [{causes.index(caveats) + 1}]" if caveats else "yes"
            lines.append((*start, bound, _show(value, metric), about, verdict))
            previous = name
            all_vacuous[name] &= is_vacuous(value, metric)
        footnotes = [f"[{number}] {text}" for number, text in enumerate(causes, 1)]
        notes = dict(zip(self["estimator"], self.get("notes", ()), strict=False))
        footnotes += [f"{name}: {note}" for name, note in notes.items() if note]
        if names := [name for name in all_vacuous if all_vacuous[name]]:
            footnotes.append(f"Every bound that applies is vacuous for {', '.join(names)}.")
        return Table(_TITLES, lines, _SIDES, footnotes=footnotes)


def _show(value: float, metric: str) -> str:
    if np.isnan(value):
        return "-"
    if is_vacuous(value, metric):
        return "vacuous"
    return format_limit(value, metric) if metric == ERROR else f"≥ {format_limit(value, metric)}"


def compare_bounds(
    estimators: Any,
    X: Data,
    y: Any,
    *,
    groups: Any = None,
    cv: Any = 5,
    bounds: Any = None,
    delta: float | None = None,
    sharp: bool | None = None,
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> BoundTable:
    """Make a table of each classifier's cross-validated error beside every bound that applies.

    Each figure is a mean over the folds, and each fold's bound is about that fold's model. So the
    table shows how tight the bounds are, but it certifies no model. For that, use :func:`certify`.

    If a bound from the training samples is asked for, a plain Pipeline with steps that learn is
    fitted as a :class:`BoundedPipeline`, and a footnote says so. If that fit fails, the plain one
    is fitted, and its bounds are unproved.

    Parameters
    ----------
    estimators : classifier, or list or dict of classifiers
        The classifiers to compare. They are cloned before they are fitted. The keys of a dict name
        them in the table.
    X : array-like of shape (n_samples, ...)
        The samples, in any form that the classifiers accept. They must have been drawn
        independently from one distribution.
    y : array-like of shape (n_samples,)
        The class of each sample.
    groups : array-like of shape (n_samples,), default=None
        The group of each sample, if samples of one group are not independent. The folds then keep
        groups whole, and only ``bound_test_set`` applies. It and ``cv_error`` are then about the
        rate within a group.
    cv : int, splitter or iterable of (train, test), default=5
        A number means that many shuffled folds. They are not stratified, because the samples of a
        stratified fold are not independent draws. If another splitter is seen to break
        independence, the bounds are void.
    bounds : bound scorer or list of them, default=None
        The bounds to show. None means all but ``bound_cummerbund``, which needs options. A bound is
        shown for a classifier if it applies on every fold. If none does, the classifier keeps one
        row, with "none" as its bound and NaN as its value.
    delta : float, default=None
        The probability that a bound fails on one fold. None keeps each scorer's own, which is 0.05
        by default.
    sharp : bool, default=None
        Whether to use the tighter form of each theorem. None keeps each scorer's own choice, which
        is the classical form by default.
    n_jobs : int, default=None
        The number of folds to fit at once.
    random_state : int, RandomState or None, default=0
        Controls the shuffle when `cv` is a number.

    Returns
    -------
    BoundTable
        A row for each classifier and bound. The columns are ``estimator``, ``cv_error``, ``bound``
        (the scorer's name), ``value`` (which may be above 1), ``about`` (as in
        :class:`Certificate`), ``rigorous``, ``caveats``, ``unproved_value`` and ``notes``. If a
        hypothesis fails on any fold, ``value`` is made vacuous as a scorer's is, and
        ``unproved_value``, which is otherwise NaN, has the formula's. If some bound is on a score,
        a ``metric`` column says which.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sklearn_margins import compare_bounds
    >>> X, y = make_blobs(500, centers=[[-5], [5]], random_state=0)
    >>> compare_bounds(GaussianNB(), X, y)
    estimator   cv_error  bound           value  about       rigorous
    GaussianNB     0.00%  bound_test_set  2.96%  classifier  yes
    """
    named = _name(estimators)
    if bounds is None:
        bounds = [scorer for scorer in ALL_BOUNDS if not bound_of(scorer).missing_options]
        bounds = bounds if groups is None else [bound_test_set]
    labelled = {
        repr(scorer): bound_of(scorer).with_known_options(delta=delta, sharp=sharp)
        for scorer in read_scorers("compare_bounds", bounds)
    }
    X, y, groups = together_in_memory("compare_bounds", X, y, groups)
    X, y = read_labelled_rows("compare_bounds", X, y)
    groups = read_groups(groups, len(y))
    for label, bound in labelled.items():
        if groups is not None and not bound.theorem.held_out:
            raise refusal_of_groups(label)
    splits, caveats = read_folds(cv, X, y, random_state, groups)
    folds = Parallel(n_jobs=n_jobs)(
        delayed(_score_fold)(Whole(estimator), X, y, groups, train, test, list(labelled.values()))
        for estimator in named.values()
        for train, test in splits
    )
    rows = [
        row
        for i, name in enumerate(named)
        for row in _rows(name, folds[i * len(splits) : (i + 1) * len(splits)], labelled, caveats)
    ]
    table = BoundTable(
        (column, np.array([row[i] for row in rows], dtype=kind))
        for i, (column, kind) in enumerate(_COLUMNS.items())
    )
    if any(bound.metric != ERROR for bound in labelled.values()):
        metrics = {label: bound.metric for label, bound in labelled.items()}
        table["metric"] = np.array([metrics.get(label, ERROR) for label in table["bound"]], object)
    return table


def _name(estimators: Any) -> dict[str, Any]:
    if isinstance(estimators, Mapping):
        named = {str(name): estimator for name, estimator in estimators.items()}
    else:
        listed = estimators if isinstance(estimators, list | tuple) else [estimators]
        seen: Counter[str] = Counter()
        named = {}
        for estimator in listed:
            is_bounded = isinstance(estimator, BoundedPipeline)
            kind = type(estimator.steps[-1][1] if is_bounded else estimator).__name__
            seen[kind] += 1
            named[kind if seen[kind] == 1 else f"{kind}-{seen[kind]}"] = estimator
    for estimator in named.values() or [estimators]:
        rules.check_value("compare_bounds", "estimators", estimator, CLASSIFIER)
    return named


def _score_fold(
    carried: Whole,
    X: Data,
    y: Any,
    groups: Indices | None,
    train: Indices,
    test: Indices,
    bounds: list[Bound],
) -> _Fold:
    estimator, columns = carried.value, None
    if get_tags(estimator).input_tags.pairwise:
        X, columns = read_square(X), train
    X_train = take(X, train, columns)
    notes: tuple[str, ...] = ()
    if all(bound.theorem.held_out for bound in bounds):
        params = {} if groups is None else route_to_fit(estimator, {"groups": groups[train]})
        model = clone(estimator).fit(X_train, y[train], **params)
    else:
        model, notes = fit_for_bounds(estimator, X_train, y[train])
    subject = Subject(model)
    X_test, test_groups = take(X, test, columns), None if groups is None else groups[test]
    usable = [bound for bound in bounds if bound.applies(subject)]
    findings = find_together(usable, subject, X_test, y[test], test_groups, X_train)
    is_wrong = np.ravel(model.predict(X_test)) != y[test]
    return _Fold(float(np.average(is_wrong, weights=group_weights(test_groups))), findings, notes)


def _rows(
    name: str, folds: list[_Fold], bounds: dict[str, Bound], of_folds: list[Caveat]
) -> Iterator[tuple[Any, ...]]:
    error = np.mean([fold.error for fold in folds])
    notes = " ".join(dict.fromkeys(note for fold in folds for note in fold.notes))
    shown = [label for label in bounds if all(bounds[label] in fold.findings for fold in folds)]
    if not shown:
        yield name, error, "none", np.nan, "", False, _NONE_APPLIES, np.nan, notes
    for label in shown:
        findings = [fold.findings[bounds[label]] for fold in folds]
        value = float(np.mean([found.value for found in findings]))
        mean = Finding(value, {}, reading=findings[0].reading).with_caveats(
            *of_folds, *(caveat for found in findings for caveat in found.caveats)
        )
        text = " ".join(" ".join(caveat) for caveat in mean.caveats)
        unproved = value if text else np.nan
        yield name, error, label, mean.limit, bounds[label].about, not text, text, unproved, notes
