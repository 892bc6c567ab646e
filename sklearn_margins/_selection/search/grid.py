"""The values that a search may give each parameter, and the search that tries them all."""

import itertools
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from ... import _parameters as rules
from ..._estimators.kernel_machine import GAMMA
from ..._runtime.arrays import Floats
from ..._runtime.progress import Progress
from ..._svm.options import PENALTY
from ..folds import Splits
from .scoreboard import Candidate, Results, Scoreboard
from .trials import Search

_USUAL_EPSILON = 0.1


class Axis(NamedTuple):
    """The values of one parameter."""

    #: Those of a grid, in the user's order.
    grid: list[Any]
    #: Those among which an adaptive search moves, rising, and the one that it starts from.
    ladder: list[float]
    start: float
    #: How many rungs it climbs at a time, until its last, fine step.
    stride: int

    @classmethod
    def given(cls, values: list[Any]) -> "Axis":
        ladder = sorted({float(value) for value in values})
        return cls(values, ladder, ladder[(len(ladder) - 1) // 2], stride=1)

    @classmethod
    def about(cls, grid: list[Any], start: float, lowest: int, highest: int) -> "Axis":
        """With a ladder of ``start`` times these powers of 2, and all those between."""
        return cls(grid, np.ldexp(start, np.arange(lowest, highest + 1)).tolist(), start, stride=2)

    def around(self, value: Any, is_fine: bool) -> list[float]:
        """The value and its neighbours on the ladder."""
        place, stride = self.ladder.index(value), 1 if is_fine else self.stride
        places = range(place - stride, place + stride + 1, stride)
        return [self.ladder[each] for each in places if each in range(len(self.ladder))]


class Axes(NamedTuple):
    C: Axis
    #: None for a classifier.
    epsilon: Axis | None = None
    #: Whether any of the values were read from the targets.
    are_scaled: bool = False


def C_axis(owner: str, Cs: Any, weight: float = 1.0, spread: float | None = None) -> Axis:
    """For samples of this mean ``weight`` and, in a regression, targets of this ``spread``."""
    # Large values are far slower for a regression than for a classifier, and seldom better.
    unit, top_of_grid, top_rung = (1.0, 3, 12) if spread is None else (spread, 2, 8)

    def spaced(n: int) -> Floats:
        return unit * (np.logspace(-1, top_of_grid, n) if n > 1 else np.ones(1))

    grid = _values(owner, "Cs", Cs, PENALTY, spaced)
    if not isinstance(Cs, Integral):
        return Axis.given(grid)
    return Axis.about(grid, unit / weight, -6, top_rung)


def epsilon_axis(owner: str, epsilons: Any, unit: float) -> Axis:
    usual = _USUAL_EPSILON * unit
    grid = _values(owner, "epsilons", epsilons, rules.NON_NEGATIVE, lambda n: _centred(usual, n))
    return Axis.about(grid, usual, -4, 3) if isinstance(epsilons, Integral) else Axis.given(grid)


def gamma_grid(owner: str, gammas: Any, scale: Callable[[], float]) -> list[Any]:
    """``scale`` gives the value of gamma="scale", and is called only if that is needed."""
    return _values(owner, "gammas", gammas, GAMMA, lambda n: _centred(scale(), n))


def search_grid(search: Search, splits: Splits, axes: Axes, gammas: list[Any]) -> Results:
    """Every candidate on every fold, in the order of ``GridSearchCV``."""
    others = {"epsilon": axes.epsilon.grid if axes.epsilon else [], "gamma": gammas}
    others = {name: values for name, values in others.items() if values}
    settings = [dict(zip(others, own, strict=True)) for own in itertools.product(*others.values())]
    pairs = list(itertools.product(axes.C.grid, range(len(settings))))
    candidates = [Candidate(setting, float(C)) for C, setting in pairs]
    board = Scoreboard(search, splits, lambda setting, fold: settings[setting])
    with Progress(search.title, len(settings) * len(splits), search.verbose) as progress:
        board.score(candidates, len(splits), progress.report)
    return board.results(candidates, [{"C": C} | settings[setting] for C, setting in pairs])


def _centred(middle: float, n: int) -> Floats:
    # Powers of 2 leave the bits of a gamma as they are, so the bounds can pay for each value.
    return np.ldexp(middle, np.arange(1 - n, n, 2))


def _values(
    owner: str, name: str, given: Any, rule: rules.Rule, spaced: Callable[[int], Floats]
) -> list[Any]:
    def is_sequence(value: Any) -> bool:
        return not isinstance(value, str) and (isinstance(value, Sequence) or np.ndim(value) > 0)

    sequence = rules.Rule(
        f"a non-empty sequence, each item {rule.description}",
        lambda value: is_sequence(value) and len(value) > 0 and all(map(rule.allows, value)),
    )
    rules.check_value(owner, name, given, rules.integer(1) | sequence)
    return list(spaced(int(given)).tolist() if isinstance(given, Integral) else given)
