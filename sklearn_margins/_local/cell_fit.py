"""The fit of one cell, on a thread or on a worker."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from .._estimators.record_holder import record_of
from .._fitted.bayes_record import BayesRecord
from .._fitted.cell_proof import CellProof
from .._fitted.cells import Cell, as_float64
from .._fitted.record import TrainingRecord
from .._fitted.signatures import exact_digest
from .._runtime.arrays import Floats, Indices
from .._runtime.notices import Notice, gathering_warnings
from .._selection.learner import SEED_LIMIT
from .._selection.svc_search import C_grid, MaxMarginSVCCV
from .._solvers.cell_tree import CellTree
from .blocks import Block
from .template import plain_estimator

_DEFAULT_FOLDS = 5


@dataclass(frozen=True)
class CellJob:
    """What the fits of all the cells share."""

    tree: CellTree
    template: Any
    classes: Any
    class_weight: Floats
    #: No cut can part equal samples. In a cell of more than this many, they are merged.
    crowded: float
    seed: int

    def members(self, block: Block) -> tuple[Indices, Indices]:
        """Pairs of a sample of the block and a cell that learns from it."""
        samples, cells = self.tree.members(block.X)
        has_weight = block.has_weight(self.classes[self.class_weight == 0])
        if has_weight.all():
            return samples, cells
        return samples[has_weight[samples]], cells[has_weight[samples]]


class CellOutcome(NamedTuple):
    number: int
    cell: Cell
    #: None if the cell's learner is not a stable compression scheme.
    proof: CellProof | None
    #: What a search chose.
    params: dict[str, Any]
    notices: list[Notice]


def fit_cell(job: CellJob, number: int, block: Block) -> CellOutcome:
    """The block has the cell's samples, in the order in which they were given to ``fit``."""
    block = block._replace(X=as_float64(block.X))
    labels = np.searchsorted(job.classes, block.y)
    seen, counts = np.unique(labels, return_counts=True)
    if len(seen) == 1:
        cell = Cell(labels=seen, n_samples=len(labels), model=None, posterior=None)
        return CellOutcome(number, cell, CellProof(block.positions[:1]), {}, [])

    training = block
    originals: Indices = np.arange(len(labels))
    if len(labels) > job.crowded:
        training, originals = _merge_repeats(block, labels)
        counts = np.unique(training.y, return_counts=True)[1]
    estimator, params = _estimator_for(job, number, training.y, seen, counts)
    with gathering_warnings() as notices:
        try:
            estimator.fit(training.X, training.y, training.weights)
        except ValueError as error:
            error.add_note(f"This is about one cell of {len(labels)} samples; others may differ.")
            raise

    record = record_of(getattr(estimator, "best_estimator_", estimator))
    proof = CellProof.of(record, block.positions, originals)
    params = getattr(estimator, "best_params_", params)
    return CellOutcome(number, cell_of(record, seen, len(labels)), proof, params, notices)


def cell_of(record: TrainingRecord, labels: Indices, n_samples: int) -> Cell:
    """Only what predicts is kept, since a record's tables grow with the samples."""
    posterior = record.posterior if isinstance(record, BayesRecord) else None
    return Cell(labels=labels, n_samples=n_samples, model=record.model, posterior=posterior)


def _merge_repeats(block: Block, labels: Indices) -> tuple[Block, Indices]:
    """The distinct samples, with weights that count their copies, and each sample's among them."""
    places: dict[tuple[bytes, int], int] = {}
    originals = np.array(
        [
            places.setdefault((exact_digest(block.X, sample), label), len(places))
            for sample, label in enumerate(labels.tolist())
        ]
    )
    if len(places) == len(labels):
        return block, originals
    firsts = np.unique(originals, return_index=True)[1]
    weights = np.bincount(originals, block.weights).astype(np.float64)
    return block.take(firsts)._replace(weights=weights), originals


def _estimator_for(
    job: CellJob, number: int, y: Any, seen: Indices, counts: Indices
) -> tuple[Any, dict[str, Any]]:
    """The unfitted estimator and, if it stands in for a search, the parameters that it got."""
    seed = (job.seed + number) % SEED_LIMIT
    estimator = clone(job.template).set_params(random_state=seed)
    if estimator.class_weight is not None:
        weights = dict(zip(job.classes[seen], job.class_weight[seen], strict=True))
        estimator.set_params(class_weight=weights)
    if not isinstance(estimator, MaxMarginSVCCV):
        return estimator, {}

    if folds := _usable_folds(estimator.cv, y, counts, seed):
        return estimator.set_params(cv=folds), {}
    params = {"C": _middle(C_grid(estimator.Cs))}
    if not isinstance(estimator.gammas, Integral):  # It is one only if the kernel has no gamma.
        params["gamma"] = _middle(estimator.gammas)
    return plain_estimator(estimator).set_params(**params), params


def _usable_folds(cv: Any, y: Any, counts: Indices, seed: int) -> list[tuple[Indices, Indices]]:
    """There are none if the cell has too few samples of a second class to choose by."""
    cv = _DEFAULT_FOLDS if cv is None else cv
    n_folds = int(cv) if isinstance(cv, Integral) else cv.get_n_splits(y)
    if np.sort(counts)[-2] < n_folds:
        return []
    if isinstance(cv, Integral):
        return _stratified_folds(y, n_folds, seed)
    try:
        with gathering_warnings():  # They are of the rare classes that most cells have.
            folds = list(cv.split(np.zeros((len(y), 1)), y))
    except ValueError:  # It has split other samples before the fit, so this too is a rare class.
        return []
    return [(train, test) for train, test in folds if len(np.unique(y[train])) > 1]


def _middle(values: Any) -> float:
    return sorted(values)[len(values) // 2]


def _stratified_folds(y: Any, n_folds: int, seed: int) -> list[tuple[Indices, Indices]]:
    """``StratifiedKFold`` warns of a class with few samples, and most cells have one."""
    order = np.random.default_rng(seed).permutation(len(y))
    folds = np.empty(len(y), np.int64)
    folds[order[np.argsort(y[order], kind="stable")]] = np.arange(len(y)) % n_folds
    return [(np.flatnonzero(folds != n), np.flatnonzero(folds == n)) for n in range(n_folds)]
