"""``kernel="auto"``: climb to the best candidate, learn weights from it, and climb again."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._runtime.arrays import Floats, Indices
from .feature_weights import Gaps, slopes_in_trial
from .scoreboard import Candidate, Scoreboard
from .trials import Search
import os
from .grid import Axis

AUTO = "auto"
KERNELS = ("rbf", "laplacian")
_MOST_ROUNDS = int(os.environ.get("ROUNDS", 4))
STEP = float(os.environ.get("STEP", 4))
POWER = float(os.environ.get("POWER", 1))
_GAMMA_FACTORS = STEP ** np.arange(-5.0, 5)
_FIRST_SAMPLES, _SHARE_KEPT = 800, 1 / 3
_UNEVEN_SPREADS = 3


class Weighting(NamedTuple):
    kernel: str
    #: folds x features
    scales: Floats | None


class Setting(NamedTuple):
    weighting: int
    factor: float
    epsilon: float | None


class AdaptiveSearch:
    def __init__(self, search: Search, splits, Cs: Axis, epsilons: Axis | None, deciding):
        self.board = Scoreboard(search, splits, self.params_of)
        self.Cs, self.epsilons, self.deciding = Cs, epsilons, deciding
        self.factors = Axis.about([], 1.0, -5, 4)
        self.weightings: list[Weighting] = []
        self.gaps = [Gaps.of(search.X[train]) for train, _ in splits]
        self.n_folds = len(splits)

    def run(self):
        starts = []
        eps = self.epsilons and self.epsilons.start
        C = self.Cs.start
        leaders = []
        for kernel in KERNELS:
            leaders.append(self.climb([Candidate(Setting(self.add(kernel, None), 1.0, eps), C)]))
        if os.environ.get("ONE"):
            leaders = self.ranked(leaders, self.n_folds)[:1]
        for round in range(_MOST_ROUNDS):
            followers = []
            for leader in leaders:
                weighted = self.climb([self.reweighted(leader)])
                if self.ranked([leader, weighted], self.n_folds)[0] == weighted:
                    followers.append(weighted)
            if not followers:
                break
            leaders = self.ranked(followers, self.n_folds)[:1]

    def add(self, kernel, scales):
        self.weightings.append(Weighting(kernel, scales))
        return len(self.weightings) - 1

    def reweighted(self, candidate):
        trials = [
            self.board.trial(candidate.setting, fold, [candidate.C]) for fold in range(self.n_folds)
        ]
        found = np.array(self.board.run(slopes_in_trial, trials)) ** POWER
        number = self.add(
            self.weightings[candidate.setting.weighting].kernel,
            found / found.max(axis=1, keepdims=True),
        )
        return candidate._replace(setting=candidate.setting._replace(weighting=number))

    def params_of(self, setting, fold):
        kernel, scales = self.weightings[setting.weighting]
        gaps = self.gaps[fold or 0]
        if scales is None:
            gamma = float(gaps.gammas(kernel, np.ones(len(gaps.squared)))[0])
        else:
            gamma = gaps.gammas(kernel, scales.mean(axis=0) if fold is None else scales[fold])
        params = {"kernel": kernel, "gamma": setting.factor * gamma}
        return params if setting.epsilon is None else params | {"epsilon": setting.epsilon}

    def climb(self, centres):
        best = self.race([each for centre in centres for each in self.ring(centre)], [])
        while True:
            known = set(self.board.candidates)
            new = [each for each in self.ring(best) if each not in known]
            if not new or (winner := self.race(new, [best])) == best:
                return best
            best = winner

    def ring(self, centre):
        setting = centre.setting
        ring = [
            Candidate(setting._replace(factor=factor), C)
            for C, factor in itertools.product(
                self.Cs.around(centre.C), self.factors.around(setting.factor)
            )
        ]
        if self.epsilons:
            ring += [
                Candidate(setting._replace(epsilon=e), centre.C)
                for e in self.epsilons.around(setting.epsilon)
                if e != setting.epsilon
            ]
        return ring

    def race(self, new, held):
        n_first = int(
            np.clip(
                math.ceil(_FIRST_SAMPLES / len(self.board.splits[0][1])),
                1,
                max(self.n_folds // 2, 1),
            )
        )
        self.board.score(new, n_first)
        field = self.ranked(held + new, n_first)
        kept = field[: math.ceil(_SHARE_KEPT * len(field))]
        self.board.score(kept, self.n_folds)
        return self.ranked(list(dict.fromkeys(held + kept)), self.n_folds)[0]

    def ranked(self, candidates, n_folds):
        table = self.board.table(self.deciding or self.board.names[0], candidates)[:, :n_folds]
        means = table[:, ~np.isnan(table).all(axis=0)].sum(axis=1)
        return [candidates[place] for place in np.argsort(-means, kind="stable")]


def search_adaptively(search, splits, axes, refit):
    s = AdaptiveSearch(search, splits, axes.C, axes.epsilon, None)
    s.run()
    c = s.board.candidates
    return s.board.results(c, [{"C": e.C} | s.params_of(e.setting, None) for e in c])
