"""The soft margin by budget: find the C at which the slack sums to a given amount."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq

from ..solver import DualSolutions
from ..solver.costs import explicit_features
from ..solver.precision import TINY
from ..solver.solution import Status
from .binary import BinaryProblems
from .hinge import Hinges

# C changes eightfold from one try to the next, until the root lies between two of them.
_LOG_GROWTH = math.log(8)
# C stays below this share of the stand-in for infinity. A kernel expansion then keeps f to about
# 10⁻⁷, and a linear model, whose w is solved for directly, can go further.
_HIGHEST_SHARE, _HIGHEST_LINEAR_SHARE = 1e-5, 1e-2
# The lowest ln C is this far below the highest, where w is zero to every digit.
_LOG_RANGE = 100
# The root search ends when the slack is within tol of the budget. These limits are a backstop.
_LOG_RESOLUTION, _MOST_ROOT_STEPS = 1e-12, 60
# A solve of more steps than this, plus so many for each sample, is too slow for a mere message.
_SLOW_STEPS, _SLOW_STEPS_PER_SAMPLE = 10_000, 20
# A message shows slack below this share of the largest as 0.
_NO_SLACK = 1e-6


def solve_for_budget(binary: BinaryProblems, budget: float) -> tuple[Hinges, float]:
    """The widest margin with Σ weightᵢ·slackᵢ ≤ budget, and its C. The batch has one problem.

    The sum falls continuously as C grows, from the value at w = 0 to the least that any
    function reaches, so a root search on ln C finds it. Each solve starts from the last.
    """
    search = _BudgetSearch(binary, budget)
    low, high = search.bracket()
    if search.try_at(low) > 0 > search.try_at(high):
        brentq(search.try_at, low, high, xtol=_LOG_RESOLUTION, maxiter=_MOST_ROOT_STEPS, disp=False)
    return search.best()


class _Trial(NamedTuple):
    slack: float
    hinges: Hinges

    @property
    def figures(self) -> Any:
        return self.hinges.duals.figures[0]


class _BudgetSearch:
    """The search is over ln(C times the largest weight), which is in range for any weights."""

    def __init__(self, binary: BinaryProblems, budget: float) -> None:
        self.binary, self.budget = binary, budget
        self.weights = weights = binary.weights
        self.precision = binary.solver.general(0)[1].precision
        self.last: DualSolutions | None = None
        self.trials: dict[float, _Trial] = {}
        self.largest_weight = float(weights.max())
        self.relative_weights = weights / self.largest_weight
        lighter_class = min(weights[binary.signs > 0].sum(), weights[binary.signs < 0].sum())
        #: The slack at w = 0, where the intercept sides with the heavier class.
        self.most_slack = 2 * lighter_class if binary.fit_intercept else weights.sum()
        self.is_linear = explicit_features(self.precision.gram) is not None
        share = _HIGHEST_LINEAR_SHARE if self.is_linear else _HIGHEST_SHARE
        self.highest = math.log(self.precision.stand_in_for_infinity() * share)

    def try_at(self, log_C: float) -> float:
        """Solve for this C, once. Return the slack less the budget, or 0 if it is near enough."""
        if log_C not in self.trials:
            hinges = self.binary.solve(math.exp(log_C) * self.relative_weights, self.last)
            slack = float(self.weights @ np.maximum(1 - hinges.scores, 0.0))
            self.trials[log_C], self.last = _Trial(slack, hinges), hinges.duals.restarted()
        unused = self.budget - self.trials[log_C].slack
        tolerance = self.binary.solver.tol * min(self.budget, self.most_slack - self.budget)
        return 0.0 if 0 <= unused <= tolerance else -unused

    def bracket(self) -> tuple[float, float]:
        """Find values of ln C on each side of the root, or raise ValueError if there is none."""
        typical_value = max(self.precision.diagonal.mean(), TINY)
        low = high = min(-math.log(typical_value * self.relative_weights.mean()), self.highest)
        # A budget that is too large fails in any case, but its message needs the least slack.
        is_too_large = self.budget >= self.most_slack
        while (self.try_at(high) > 0 or is_too_large) and high < self.highest:
            trial = self.trials[high]
            if trial.figures["status"] != Status.CONVERGED:
                break
            if is_too_large and (trial.slack == 0 or self._was_slow(trial)):
                break
            low, high = high, min(high + _LOG_GROWTH, self.highest)
        if self.try_at(high) > 0 or is_too_large:
            error = self._out_of_range(high, stopped_early=is_too_large and high < self.highest)
            raise self.binary.error_about(0, error)
        while self.try_at(low) < 0 and low > self.highest - _LOG_RANGE:
            low, high = low - _LOG_GROWTH, low
        return low, high

    def best(self) -> tuple[Hinges, float]:
        """The solution with the most slack within the budget, charged with all steps, and its C."""
        within = [log_C for log_C, trial in self.trials.items() if trial.slack <= self.budget]
        log_C = max(within, key=lambda log_C: self.trials[log_C].slack)
        best, trials = self.trials[log_C], self.trials.values()
        best.figures["n_steps"] = sum(trial.figures["n_steps"] for trial in trials)
        if any(trial.figures["status"] == Status.OUT_OF_STEPS for trial in trials):
            best.figures["status"] = Status.OUT_OF_STEPS
        return best.hinges, math.exp(log_C) / self.largest_weight

    def _was_slow(self, trial: _Trial) -> bool:
        limit = _SLOW_STEPS + _SLOW_STEPS_PER_SAMPLE * len(self.weights)
        return not self.is_linear and trial.figures["n_steps"] > limit

    def _out_of_range(self, log_C: float, stopped_early: bool) -> ValueError:
        least = min(trial.slack for trial in self.trials.values())
        least = least if least > _NO_SLACK * self.most_slack else 0
        # A search that stopped early knows a budget that works, but not the least.
        or_less = " or possibly less" if stopped_early and least else ""
        return ValueError(
            f"slack_budget={self.budget:g} is out of range. For these data and this kernel it must "
            f"be at least {least:.6g}{or_less}, the least slack found (with C up to "
            f"{math.exp(log_C) / self.largest_weight:.2g}), and below {self.most_slack:g}, at "
            "which no boundary is needed (w = 0). Or use a finite C with slack_budget=None: the "
            "bounds do not cover a budget read off these figures."
        )
