"""What every form of the perceptron shares: what a mistake is, its record, and when to stop."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from .._runtime.arrays import Floats, Indices, spans
from .._runtime.compile import compiled
from .._runtime.memory import require_memory
from .._runtime.threads import checkpoint
from .history import ROUNDING, History

#: Multiplications after which a compiled loop returns, so that Ctrl-C is heard.
WORK_PER_CALL = 2**24
#: The columns of the log. A change that is no mistake has the time ``NOT_A_MISTAKE``.
TIME, ROW, PROBLEM = range(3)
NOT_A_MISTAKE = -1
# A time or a count beyond any run, with enough bits to spare for sums in int64.
_NEVER = 2**62
# An entry takes 32 bytes in the log, and as much again while the log is copied or sorted.
_BYTES_PER_ENTRY = 64
_FIRST_LOG_ENTRIES = 1024


class Policy(NamedTuple):
    """When to update and when to stop. The limits are preset, as the compression bounds need."""

    max_epochs: int
    max_mistakes: int | None = None  #: stop after the epoch in which a problem reaches this many
    target_margin: float = 0.0  #: a normalised margin no larger than this is a mistake
    worst_first: bool = False
    max_support: int | None = None  #: forget the oldest; needs cyclic order and no margin


class Start(NamedTuple):
    """An earlier function, over the first rows of the Gram, oldest first. They are not visited."""

    coefficients: Floats  #: problems × those rows
    squared_norms: Floats


class Run(NamedTuple):
    """The last iterate and the way to it."""

    coefficients: Floats  #: problems × rows
    squared_norms: Floats  #: ‖w‖² on the Gram as given; not kept up once a row is forgotten
    histories: list[History]
    converged: list[bool]
    n_epochs: int
    support: Indices  #: oldest first, if their number is limited
    values: Floats | None  #: f on the Gram as given, problems × rows, where it came for free


class State(NamedTuple):
    """The arrays and limits that compiled loops work on."""

    signs: Floats  #: problems × rows, with 0 for a row outside a problem
    step_sizes: Floats
    diagonal: Floats
    lengths: Floats  #: ‖φ(x)‖ for each row
    coefficients: Floats
    squared_norms: Floats
    thresholds: Floats  #: target margin × ‖w‖ for each problem
    n_mistakes: Indices
    last_mistakes: Indices  #: the time of each problem's last mistake
    log: Indices  #: every change to a coefficient, in order
    amounts: Floats  #: the size of each change
    n_logged: Indices  #: one number, in an array so that it can change
    target_margin: float
    n_old: int  #: how many of the first rows hold an earlier function, and are not visited
    max_time: int
    max_mistakes: int


class Learner:
    """A run in progress. Time counts the rows visited."""

    def __init__(
        self,
        diagonal: Floats,
        signs: Floats,
        step_sizes: Floats,
        policy: Policy,
        start: Start | None,
        report: Callable[[float, int], None],
    ) -> None:
        n_problems = len(signs)
        old, squared_norms = start or Start(np.zeros((n_problems, 0)), np.zeros(n_problems))
        self.policy, self.report, self.time = policy, report, 0
        self.n_visited = len(diagonal) - old.shape[1]
        coefficients = np.zeros(signs.shape)
        coefficients[:, : old.shape[1]] = old
        rows, problems = np.nonzero(old.T)
        self.state = State(
            signs=np.ascontiguousarray(signs, np.float64),
            step_sizes=np.array(step_sizes, np.float64),
            diagonal=diagonal,
            lengths=np.sqrt(np.abs(diagonal)),
            coefficients=coefficients,
            squared_norms=squared_norms.copy(),
            thresholds=policy.target_margin * np.sqrt(np.maximum(squared_norms, 0.0)),
            n_mistakes=np.zeros(n_problems, np.int64),
            last_mistakes=np.full(n_problems, -_NEVER, np.int64),
            log=np.column_stack([np.full(len(rows), NOT_A_MISTAKE), rows, problems]),
            amounts=old[problems, rows],
            n_logged=np.array([len(rows)], np.int64),
            target_margin=float(policy.target_margin),
            n_old=old.shape[1],
            max_time=min(int(policy.max_epochs) * self.n_visited, _NEVER),
            max_mistakes=policy.max_mistakes or _NEVER,
        )

    @property
    def n_logged(self) -> int:
        return int(self.state.n_logged[0])

    def blocks(self, width: int) -> Iterator[tuple[int, slice, int]]:
        """Go round until the run is over, giving each block's number, rows and time to leave it.

        An only block is never left, so that its epochs follow each other in compiled code.
        """
        parts, first = spans(self.n_visited, width), self.state.n_old
        while not is_over(self.state, self.time):
            for number, part in enumerate(parts):
                stop = self.time + part.stop - part.start if len(parts) > 1 else _NEVER
                yield number, slice(first + part.start, first + part.stop), stop

    def continues(self, stop: int) -> bool:
        """Whether there are rows to visit before the time ``stop``."""
        self.pause()
        return self.time < stop and not is_over(self.state, self.time)

    def pause(self) -> None:
        """Between compiled calls: obey Ctrl-C, show progress, and lengthen the log if need be."""
        checkpoint()
        state = self.state
        used = max(self.time / state.max_time, state.n_mistakes.max() / state.max_mistakes)
        self.report(used, int(state.n_mistakes.sum()))
        # One visit can log two changes for each problem: an update, and a forgotten row.
        if len(state.log) - self.n_logged < 2 * len(state.signs):
            n_entries = 2 * (len(state.log) + len(state.signs)) + _FIRST_LOG_ENTRIES
            remedy = "Lower max_iter, or add noise."
            require_memory(_BYTES_PER_ENTRY * n_entries, "The history of mistakes", remedy)
            log, amounts = np.empty((n_entries, 3), np.int64), np.empty(n_entries)
            log[: len(state.log)], amounts[: len(state.log)] = state.log, state.amounts
            self.state = state._replace(log=log, amounts=amounts)

    def finish_epochs(self, values: Floats | None = None, support: Indices | None = None) -> Run:
        """The result of a cyclic run, in which each problem ends with its first clean epoch."""
        last_mistakes, n_epochs = self.state.last_mistakes, self.time // self.n_visited
        if self.policy.max_support is not None:  # one problem's mistake can undo another's work
            last_mistakes = np.full_like(last_mistakes, last_mistakes.max())
        clean_epochs = np.maximum(last_mistakes // self.n_visited + 1, 0)
        n_steps = np.minimum(clean_epochs + 1, n_epochs) * self.n_visited
        return self.finish((clean_epochs < n_epochs).tolist(), n_steps, n_epochs, values, support)

    def finish(
        self,
        converged: list[bool],
        n_steps: Indices,
        n_epochs: int,
        values: Floats | None,
        support: Indices | None = None,
    ) -> Run:
        state, log = self.state, self.state.log[: self.n_logged]
        mistakes = np.flatnonzero(log[:, TIME] != NOT_A_MISTAKE)
        mistakes = mistakes[np.argsort(log[mistakes, PROBLEM], kind="stable")]
        histories = [
            History(log[own, TIME], log[own, ROW], state.amounts[own], int(length))
            for own, length in zip(
                np.split(mistakes, state.n_mistakes.cumsum()[:-1]), n_steps, strict=True
            )
        ]
        return Run(
            state.coefficients,
            state.squared_norms,
            histories,
            converged,
            n_epochs,
            np.flatnonzero(state.coefficients.any(axis=0)) if support is None else support,
            values if all(converged) else None,
        )


@compiled
def is_mistake(sign: float, value: float, threshold: float, largest_term: float) -> bool:
    """Rounding, which is relative to the largest term in ``value``, does not break a tie."""
    return sign != 0 and sign * value <= threshold + ROUNDING * largest_term


@compiled
def is_over(state: State, time: int) -> bool:
    """Whether a cyclic run ends here: after an epoch that was clean, or that reached a limit."""
    n_visited = len(state.step_sizes) - state.n_old
    if time == 0 or time % n_visited:
        return False
    clean = True
    for problem in range(len(state.last_mistakes)):
        if state.n_mistakes[problem] >= state.max_mistakes:
            return True
        clean &= state.last_mistakes[problem] < time - n_visited
    return clean or time >= state.max_time


@compiled
def learn(state: State, time: int, row: int, problem: int, value: float) -> float:
    """Record a mistake at which f was ``value``, and return the change to the coefficient."""
    amount = state.signs[problem, row] * state.step_sizes[row]
    change(state, time, row, problem, amount)
    state.n_mistakes[problem] += 1
    state.last_mistakes[problem] = time
    state.squared_norms[problem] += amount * (2 * value + amount * state.diagonal[row])
    state.thresholds[problem] = state.target_margin * np.sqrt(
        max(state.squared_norms[problem], 0.0)
    )
    return amount


@compiled
def change(state: State, time: int, row: int, problem: int, amount: float) -> None:
    """Add ``amount`` to a coefficient, and log it."""
    entry = state.n_logged[0]
    state.log[entry, TIME], state.log[entry, ROW], state.log[entry, PROBLEM] = time, row, problem
    state.amounts[entry] = amount
    state.n_logged[0] += 1
    state.coefficients[problem, row] += amount


#: The share of k(x, x) that ``noise="auto"`` stands for. Stored models hold only the word, and
#: their mistake bounds need the share that they were fitted with, so it must not change.
AUTO_SHARE = 0.1


def sample_noises(noise: float | str, diagonal: Floats) -> Floats:
    """Each sample's noise, from its k(x, x) without the intercept.

    It depends on no other sample, so it is part of a kernel fixed in advance, as the bounds need.
    """
    if not isinstance(noise, str):
        return np.full(len(diagonal), float(noise))
    # A sample at the origin of feature space needs noise too, or it could err in every epoch.
    return AUTO_SHARE * np.where(diagonal == 0, 1.0, np.abs(diagonal))
