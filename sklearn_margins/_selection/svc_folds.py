"""One fold and one gamma of ``MaxMarginSVCCV``: its values of C are fitted and scored together."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._estimators.assembly import Assembly
from .._estimators.options import SvcOptions
from .._estimators.setup_samples import Setup, using_setup
from .._estimators.svc import MaxMarginSVC
from .._estimators.svc_batches import is_mostly_overhead
from .._estimators.svc_fit import SvcFit, SvcSolutions, assemble_svc, fit_svc, make_job
from .._estimators.svc_training import SvcOutcome, share_cache, train_along
from .._estimators.svm_training import Grams
from .._estimators.training_set import TrainingSet, read_training_set
from .._fitted.provenance import Caveat
from .._fitted.svm_record import SvmRecord
from .._kernels import Gram, Kernel, Points, RowWeights, share_of_delta
from .._multiclass import BinaryProblem
from .._runtime.arrays import Data, Floats, Indices, spans, take_rows
from .._runtime.threads import parallel_map
from .._solvers.svm.classification import spread_of
from .learner import cut_params
from .scoring import apply_scorers

# A shortcut may move decision values by this share of their spread. Any more could reorder them.
_HARMLESS_SHARE = 0.03
# The floats that a candidate holds for each training sample in each of its binary problems: its
# coefficient and its score, and its entry and that entry's output in the table of all candidates.
_FLOATS_PER_SLOT = 4
# Scoring makes about this many copies of one candidate's held-out values.
_COPIES_WHILE_SCORING = 4


class _HeldOutValues(NamedTuple):
    X: Data
    values: Floats  #: samples × problems


class FoldModel(MaxMarginSVC):
    """What a scorer is given. It may already know its decision values on the held-out samples."""

    _held_out: _HeldOutValues | None = None

    def become(self, fit: SvcFit, data: TrainingSet, held_out: _HeldOutValues | None) -> None:
        self._adopt_fit(fit, data)
        self.C, self._held_out = fit.record.prices.Cs[0], held_out

    def predict_proba(self, X: Data) -> Floats:
        raise ValueError(
            "MaxMarginSVCCV cannot score probabilities, since its candidates are not calibrated. "
            "Use a score of labels or decision values, such as 'accuracy' or 'roc_auc', or "
            "GridSearchCV(MaxMarginSVC(probability=True), ...)."
        )

    def _winners(self, X: Data, break_ties: bool = False) -> Indices:
        if self._held_out is None or X is not self._held_out.X:
            return super()._winners(X, break_ties)
        return self._model.winners(self._held_out.values.copy(), break_ties)

    def _evaluate(self, X: Data, reduce: Callable[[Floats], Any]) -> Any:
        if self._held_out is None or X is not self._held_out.X:
            return super()._evaluate(X, reduce)
        return reduce(self._held_out.values.copy())


class Cell(NamedTuple):
    train: Indices
    test: Indices
    gamma: float | str


@dataclass(frozen=True)
class Search:
    """What all the cells share."""

    X: Data
    y: Any
    sample_weight: Floats | None
    params: dict[str, Any]
    Cs: list[float]  #: rising
    scorers: dict[str, Any]
    score_params: dict[str, dict[str, Any]]  #: each scorer's keywords, for all the samples
    checked: bool  #: whether a scorer may look at more than predictions
    caveats: tuple[Caveat, ...]  #: what the folds say of the samples
    #: Whether the gammas were read from samples that the bounds count.
    has_read_gammas: bool
    #: The Grams over all samples or, if they depend on gamma, the points to make them from.
    shared: Grams | Points
    cache_bytes: float
    setup: Setup

    def grams(self, kernel: Kernel) -> Grams:
        if isinstance(self.shared, Grams):
            return self.shared
        return Grams.build(kernel, self.X, self.params["fit_intercept"], 0, self.shared)

    def rows(self, rows: Indices, train: Indices) -> tuple[Data, Any, Floats | None]:
        is_precomputed = Kernel(self.params["kernel"]).is_precomputed
        X = self.X[np.ix_(rows, train)] if is_precomputed else take_rows(self.X, rows)
        return X, self.y[rows], None if self.sample_weight is None else self.sample_weight[rows]

    def marked(self, record: SvmRecord) -> SvmRecord:
        """A candidate's record, with what the search does to its bounds."""
        if self.has_read_gammas:
            share = share_of_delta(record.model.kernel.gamma, record.n_features)
            record = record.with_provenance(gamma_share=share)
        return record.with_caveats(*self.caveats)

    def score_params_of(self, rows: Indices) -> dict[str, dict[str, Any]]:
        return {
            name: cut_params(params, rows, len(self.y))
            for name, params in self.score_params.items()
        }


def score_cell(search: Search, cell: Cell) -> tuple[list[dict[str, float]], set[str]]:
    """The scores for each C, and the warnings that the fits call for."""
    fold = _Fold(search, cell)
    scores = [
        score
        for batch in spans(len(search.Cs), fold.batch_size)
        for score in fold.score(search.Cs[batch])
    ]
    return scores, fold.complaints


class _Fold:
    """Fits and scores candidates in batches, each as large as the cell's cache allows."""

    def __init__(self, search: Search, cell: Cell) -> None:
        self.search, self.cell = search, cell
        self.model = FoldModel(gamma=cell.gamma, **search.params)
        self.options = options = SvcOptions.of(vars(self.model))
        with using_setup(self.model, search.setup.among(cell.train)):
            data = read_training_set(self.model, options, *search.rows(cell.train, cell.train))
        self.assembly = Assembly.split(options, data, options.multi_class)
        self.scheme, self.problems = self.assembly.scheme, self.assembly.problems
        self.kernel = data.resolve(options.unresolved_kernel, cell.gamma)
        self.everyone, self.used = search.grams(self.kernel), cell.train[data.rows]
        cache_bytes, self.at_once = share_cache(search.cache_bytes, self.problems)
        self.job = make_job(options, data, self.everyone.restrict(self.used), cache_bytes)
        self.X_test, self.y_test, _ = search.rows(cell.test, cell.train)
        self.score_params = search.score_params_of(cell.test)
        self.complaints: set[str] = set()
        self.is_small = self.kernel.has_formula and is_mostly_overhead(options, self.assembly)

        # A linear model's w is cheaper, and more exact, than its expansion. With many classes
        # the held-out values may be too many to hold, and a model then predicts in chunks.
        value_bytes = 8 * len(cell.test) * len(self.problems)
        spare_bytes = search.cache_bytes - _COPIES_WHILE_SCORING * value_bytes
        self.shares_values = not self.kernel.is_linear and value_bytes <= spare_bytes
        each = 8 * _FLOATS_PER_SLOT * len(self.used) * self.scheme.n_slots
        self.batch_size = int(
            spare_bytes // (each + value_bytes)
            if self.shares_values
            else search.cache_bytes // each
        )

    def score(self, Cs: list[float]) -> list[dict[str, float]]:
        # Where a limit stops a fit depends on where it started, so a path of fits will not do.
        if self.options.max_iter != -1 or self.is_small:
            return [self._score_fit(self._plain_fit(C), None) for C in Cs]
        paths = parallel_map(
            lambda problem: train_along(self.job, problem, Cs, self.search.checked),
            self.problems,
            self.at_once,
        )
        candidates = [list(outcomes) for outcomes in zip(*paths, strict=True)]
        values = self._held_out_values(candidates) if self.shares_values else [None] * len(Cs)
        return [self._score_outcomes(*each) for each in zip(candidates, values, strict=True)]

    def _score_outcomes(
        self, outcomes: list[SvcOutcome], values: Floats | None
    ) -> dict[str, float]:
        solutions, grams = SvcSolutions(self.assembly), self.job.grams
        for number, (problem, outcome) in enumerate(zip(self.problems, outcomes, strict=True)):
            solutions.add(number, problem, outcome)
        fit = assemble_svc(self.options, solutions, self.kernel, grams.float64, layout=grams.layout)
        # Where f is so flat that tol leaves it open, the solver's path decides. Only a plain fit
        # then gives the model that GridSearchCV would score.
        if not fit.warning and self.options.tol > _HARMLESS_SHARE * self._least_spread(outcomes):
            return self._score_fit(self._plain_fit(fit.record.prices.Cs[0]), None)
        return self._score_fit(fit, values)

    def _plain_fit(self, C: float) -> SvcFit:
        return fit_svc(replace(self.options, C=C), self.assembly.data, None, MaxMarginSVC.__name__)

    def _score_fit(self, fit: SvcFit, values: Floats | None) -> dict[str, float]:
        """``values`` are problems × held-out samples, without the intercepts, if they are known."""
        if fit.warning:
            self.complaints.add(fit.warning)
        record, held_out = self.search.marked(fit.record), None
        if values is not None:
            held_out = _HeldOutValues(self.X_test, values.T + record.model.intercepts)
        self.model.become(fit._replace(record=record), self.assembly.data, held_out)
        scorers = self.search.scorers
        return apply_scorers(scorers, self.model, self.X_test, self.y_test, self.score_params)

    def _least_spread(self, outcomes: list[SvcOutcome]) -> float:
        return min(
            (
                spread_of(outcome.solution.scores, problem.signs, np.empty(len(problem.rows)))
                for problem, outcome in zip(self.problems, outcomes, strict=True)
                if problem.only_sign is None
            ),
            default=np.inf,
        )

    def _held_out_values(self, candidates: list[list[SvcOutcome]]) -> list[Any]:
        """Problems × held-out samples for each candidate, from one pass for each precision."""
        float64, float32, _ = self.everyone
        grams = [float32 if self._float32_will_do(each) else float64 for each in candidates]
        values: list[Any] = [None] * len(candidates)
        for gram in (float32, float64):
            if gram and (places := [place for place, own in enumerate(grams) if own is gram]):
                found = self._combine(gram, [candidates[place] for place in places])
                for place, own in zip(places, found, strict=True):
                    values[place] = own
        return values

    def _float32_will_do(self, outcomes: list[SvcOutcome]) -> bool:
        """The errors of a sum's terms are independent, so they add in squares."""
        if self.search.checked or self.everyone.float32 is None:
            return False
        by_row, by_column = self.everyone.float32.rounding()
        by_row = by_row[self.used]
        largest = max(
            np.linalg.norm(outcome.solution.coefficients * by_row[problem.rows])
            for problem, outcome in zip(self.problems, outcomes, strict=True)
        )
        error = largest * by_column[self.cell.test].max()
        return bool(error <= _HARMLESS_SHARE * self._least_spread(outcomes))

    def _combine(self, gram: Gram, candidates: list[list[SvcOutcome]]) -> Floats:
        table, outputs = _coefficient_table(
            len(self.used), self.scheme.n_slots, self.problems, candidates
        )
        support, n_problems = np.flatnonzero(table.any(axis=1)), len(self.problems)
        weights = RowWeights.of(table[support], outputs[support], len(candidates) * n_problems)
        values = gram.combine(self.used[support], weights, self.cell.test)
        return values.reshape(len(candidates), n_problems, -1)


def _coefficient_table(
    n_rows: int, n_slots: int, problems: list[BinaryProblem], candidates: list[list[SvcOutcome]]
) -> tuple[Floats, Indices]:
    """Each sample's coefficients for every candidate, and the output that each is for."""
    shape = (n_rows, len(candidates), n_slots)
    table, outputs = np.zeros(shape), np.zeros(shape, np.int64)
    for position, outcomes in enumerate(candidates):
        for number, (problem, outcome) in enumerate(zip(problems, outcomes, strict=True)):
            table[problem.rows, position, problem.slots] = outcome.solution.coefficients
            outputs[problem.rows, position, problem.slots] = position * len(problems) + number
    return table.reshape(n_rows, -1), outputs.reshape(n_rows, -1)
