"""Score candidates on folds, each pair at most once, and make ``cv_results_`` of that."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..._runtime.arrays import Floats, Mask
from ..._runtime.cluster import distribute
from ..._runtime.memory import share_cache
from ..folds import Splits
from ..search_results import rank_scores, scored_folds
from .trials import Search, Trial, score_trial

Result = TypeVar("Result")
# A trial's cache is ample if it holds half of the kernel matrix in float32.
_AMPLE_BYTES_PER_ENTRY = 2


class Candidate(NamedTuple):
    #: What stands for its parameters other than C. Candidates that share it are fitted together.
    setting: Any
    C: float


class Results(NamedTuple):
    """A row for each candidate."""

    params: list[dict[str, Any]]
    #: For each score, a column for each fold. It is NaN where a candidate was not given a fold.
    scores: dict[str, Floats]
    #: Whether it was given all the folds.
    is_complete: Mask
    #: The parameters without which the best candidate could not be given the same scores.
    also_needed: dict[str, Any]

    def score_columns(self) -> dict[str, Any]:
        """Those of ``cv_results_``. A candidate that was dropped has no mean, and so ranks last."""
        columns: dict[str, Any] = {}
        for name, table in self.scores.items():
            columns |= {f"split{fold}_test_{name}": column for fold, column in enumerate(table.T)}
            scored = np.where(self.is_complete[:, None], scored_folds(name, table), np.nan)
            with np.errstate(invalid="ignore"):  # an infinite score has no spread
                means, columns[f"std_test_{name}"] = scored.mean(axis=1), scored.std(axis=1)
            columns[f"mean_test_{name}"] = means
            columns[f"rank_test_{name}"] = rank_scores(means)
        return columns


class Scoreboard:
    """``params_of(setting, fold)`` gives the parameters that a setting stands for in a fold."""

    def __init__(
        self,
        search: Search,
        splits: Splits,
        params_of: Callable[[Any, int], dict[str, Any]],
    ) -> None:
        self.search, self.splits, self._params_of = search, splits, params_of
        self._scores: dict[Candidate, dict[int, dict[str, float]]] = defaultdict(dict)
        self._also_needed: dict[str, Any] = {}

    @property
    def candidates(self) -> list[Candidate]:
        """In the order in which they were first scored."""
        return list(self._scores)

    @property
    def names(self) -> list[str]:
        """Those of the scores. A function's are known only once it has run."""
        return list(next(iter(self._scores[self.candidates[0]].values())))

    def trial(self, setting: Hashable, fold: int, Cs: Iterable[float]) -> Trial:
        return Trial(*self.splits[fold], self._params_of(setting, fold), sorted(set(Cs)))

    def score(
        self,
        candidates: Sequence[Candidate],
        n_folds: int,
        report: Callable[[int], None] = lambda trial: None,
    ) -> None:
        """Give each candidate those of the first folds that it has not had yet."""
        paths: dict[tuple[Hashable, int], list[float]] = defaultdict(list)
        for candidate in candidates:
            for fold in range(n_folds):
                if fold not in self._scores[candidate]:
                    paths[candidate.setting, fold].append(candidate.C)
        trials = [self.trial(*key, Cs) for key, Cs in paths.items()]
        outcomes = self.run(score_trial, trials, report)
        for (setting, fold), trial, outcome in zip(paths, trials, outcomes, strict=True):
            for C, scores in zip(trial.Cs, outcome.scores, strict=True):
                self._scores[Candidate(setting, C)][fold] = scores
        if any(outcome.needs_probabilities for outcome in outcomes):
            self._also_needed = {"probability": True}
            self.search = replace(self.search, params=self.search.params | self._also_needed)

    def run(
        self,
        work: Callable[[Search, Trial], Result],
        trials: list[Trial],
        report: Callable[[int], None] = lambda trial: None,
    ) -> list[Result]:
        """``work`` on each trial, with as many at once as the cache allows."""
        if not trials:
            return []
        ample = _AMPLE_BYTES_PER_ENTRY * len(self.search.y) ** 2
        cache_bytes, at_once = share_cache(self.search.cache_bytes, ample, len(trials))
        return distribute(
            work, replace(self.search, cache_bytes=cache_bytes), trials, at_once, report
        )

    def table(self, name: str, candidates: Sequence[Candidate]) -> Floats:
        """Candidates × folds, with NaN where a candidate was not given a fold."""
        table = np.full((len(candidates), len(self.splits)), np.nan)
        for row, candidate in zip(table, candidates, strict=True):
            for fold, scores in self._scores[candidate].items():
                row[fold] = scores[name]
        return table

    def results(self, candidates: Sequence[Candidate], params: list[dict[str, Any]]) -> Results:
        scores = {name: self.table(name, candidates) for name in self.names}
        is_complete = [len(self._scores[each]) == len(self.splits) for each in candidates]
        return Results(params, scores, np.array(is_complete), self._also_needed)
