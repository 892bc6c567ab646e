"""The dual perceptron, which keeps f at every row and computes kernel rows only for mistakes.

A *window* of rows is always up to date, so that a compiled loop can run through it. The
other rows fall behind, and catch up in one product for all problems when their turn comes.
A row that errs therefore costs one kernel row in that epoch, however many problems it fails.

An exact tie is a mistake, and rounding must not decide otherwise. So each value comes with the
size of its largest term. Catching up only gives a limit on that size, which is measured exactly
in the rare case that the limit leaves the decision open.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._kernels import Gram, RowWeights
from .._kernels.panels import KeptPanels, row_from_panels
from .._kernels.row_cache import ABSENT, RowRing, reserve_one
from .._runtime.arrays import Floats, Indices, spans
from .._runtime.compile import compiled, inner
from .._runtime.memory import affordable
from .._runtime.threads import checkpoint
from .learner import (
    NOT_A_MISTAKE,
    PROBLEM,
    ROW,
    WORK_PER_CALL,
    Learner,
    Run,
    State,
    change,
    is_mistake,
    is_over,
    learn,
)

# The least width of a window. Catching up is then a product of matrices that repays its Python,
# which takes more columns if a kernel value costs less than so many nanoseconds.
_BLOCK, _CHEAP_BLOCK, _CHEAP_ENTRY = 1024, 2048, 8.0
# A pass over some points costs as much as this many kernel rows, so rows come in batches.
_ROWS_PER_PASS = 32
_FEWEST_ROWS, _MOST_ROWS = 16, 96
# A batch takes at most half the slots, and must hold both a mistake and the row that it displaces.
_FEWEST_SLOTS = 4
# After each so many epochs, look whether the mistakes have settled on a few rows.
_EPOCHS_BETWEEN_LOOKS = 12
# Near ties come in runs, so the terms of this many rows are measured together.
_MEASURED_ROWS = 64
# In multiplications: the time to test a row in one problem, and to record a mistake.
_TEST_WORK, _MISTAKE_WORK = 4, 64
# What the compiled loops return in place of a row.
_NO_ROW, _CONVERGED, _NEAR_TIE = -1, -2, -3


class _Window(NamedTuple):
    """f at every row, and a tile of kernel rows against the rows from ``first`` on."""

    values: Floats  #: problems × rows
    largest_terms: Floats  #: each value's largest term, of those that were measured
    unmeasured: Floats  #: for each row, a limit on the terms that came only as a sum
    noises: Floats  #: what each row adds to its own value, beside its entry in the tile
    #: These four are a ``RowRing``'s. A row's slot is its line in the tile, or ``ABSENT``.
    tile: Floats
    slots: Indices
    row_in: Indices
    n_stored: Indices
    first: int
    width: int


class _SupportQueue(NamedTuple):
    """The support vectors in the order of their arrival. Without a limit, it has no places."""

    rows: Indices
    head: Indices  #: one number: the next place to fill

    @classmethod
    def of(cls, n_places: int, n_old: int) -> "_SupportQueue":
        """The first ``n_old`` rows are support vectors already."""
        queue = cls(np.full(n_places, _NO_ROW, np.int64), np.zeros(1, np.int64))
        if n_places:
            queue.rows[:n_old], queue.head[0] = np.arange(n_old), n_old % n_places
        return queue

    def oldest_first(self) -> Indices:
        rows = np.roll(self.rows, -self.head[0])
        return rows[rows != _NO_ROW]


class _MovingWindow:
    """Moves the window, and keeps the kernel rows that the compiled loops ask for."""

    def __init__(self, gram: Gram, learner: Learner, cache_bytes: float) -> None:
        n_problems = len(learner.state.signs)
        self.gram, self.n_bytes = (
            gram.with_noise(0),
            affordable(min(cache_bytes, 8 * len(gram) ** 2)),
        )
        self.values, largest_terms = np.zeros((2, n_problems, len(gram)))
        self.seen = np.zeros(len(gram), np.int64)  #: how much of the log each row has been given
        self.ring, self.panels = RowRing(len(gram), 0, 0), self.gram.kept_panels()
        unmeasured, noises = np.zeros((2, len(gram)))
        noises += 0.0 if gram.noise is None else gram.noise
        self.values += noises * learner.state.coefficients
        self.window = _Window(self.values, largest_terms, unmeasured, noises, *self._ring, 0, 0)

    @property
    def _ring(self) -> tuple[Floats, Indices, Indices, Indices]:
        return self.ring.rows, self.ring.slot_of, self.ring.point_in, self.ring.n_stored

    def capacity(self, width: int) -> int:
        """How many kernel rows are kept against windows of this width.

        If dear rows do not all fit, few would last until their next epoch, so few are kept.
        """
        fitting, n_rows = self.n_bytes // (8 * width), len(self.gram)
        keeps_many = fitting >= n_rows or self.gram.cost < _CHEAP_ENTRY
        return max(min(fitting, n_rows if keeps_many else 2 * width), _FEWEST_SLOTS)

    def block_width(self, n_visited: int) -> int:
        """That of equal blocks, so narrow that each row can be kept against its own block."""
        if self.panels and 2 * self.capacity(n_visited) >= len(self.gram):
            return n_visited  # Seldom do more rows err, and one that has made way is soon made.
        least = _CHEAP_BLOCK if self.gram.cost < _CHEAP_ENTRY else _BLOCK
        n_blocks = -(-n_visited // max(self.n_bytes // (8 * len(self.gram)), least))
        return -(-n_visited // n_blocks)

    def move(self, rows: slice, learner: Learner) -> None:
        """Put the window on ``rows``, and give them the changes that they have missed."""
        width = rows.stop - rows.start
        if width > self.ring.rows.shape[1]:
            self.ring = RowRing(len(self.gram), self.capacity(width), width)
        elif learner.policy.max_support:  # Otherwise a row is only needed against its own block.
            self.ring.clear()
        self.window = _Window(*self.window[:4], *self._ring, rows.start, width)
        # Each run of rows that have seen equally much of the log catches up in one product.
        seen = self.seen[rows]
        edges = [rows.start, *(rows.start + 1 + (seen[1:] != seen[:-1]).nonzero()[0]), rows.stop]
        for low, high in pairwise(edges):
            self._catch_up(low, high, learner.state, slice(self.seen[low], learner.n_logged))

    def _catch_up(self, low: int, high: int, state: State, entries: slice) -> None:
        log, amounts = state.log[entries], state.amounts[entries]
        if len(log):
            is_first = np.ones(len(log) + 1, bool)
            is_first[1:-1] = log[1:, ROW] != log[:-1, ROW]
            starts = is_first.nonzero()[0]
            weights = RowWeights(starts, log[:, PROBLEM].copy(), amounts, len(self.values))
            missed = self.gram.combine(log[starts[:-1], ROW], weights, np.arange(low, high))
            self.values[:, low:high] += missed
            longest = np.abs(amounts * state.lengths[log[:, ROW]]).max()
            limits = self.window.unmeasured[low:high]
            np.maximum(limits, longest * state.lengths[low:high], out=limits)

    def measure_terms(self, rows: slice, learner: Learner) -> None:
        """Find the largest terms of these rows, so that a tie does not depend on the blocks."""
        state, logged = learner.state, slice(learner.n_logged)
        changed, places = np.unique(state.log[logged, ROW], return_inverse=True)
        largest = np.zeros((len(self.values), len(changed)))
        np.maximum.at(largest, (state.log[logged, PROBLEM], places), np.abs(state.amounts[logged]))
        for part in spans(len(changed), _BLOCK):
            checkpoint()
            tile = np.abs(self.gram.block(changed[part], np.arange(rows.start, rows.stop)))
            known = self.window.largest_terms[:, rows]
            for terms, amounts in zip(known, largest[:, part], strict=True):
                np.maximum(terms, (amounts[:, None] * tile).max(axis=0), out=terms)
        self.window.unmeasured[rows] = 0

    def distances_to_mistake(self, state: State, problems: slice, rows: slice) -> Floats:
        """How far each row is from a mistake; infinite if its kernel row is at hand."""
        signs, lengths = state.signs[problems, rows], state.lengths[rows]
        with np.errstate(all="ignore"):
            distances = signs * self.window.values[problems, rows] / lengths
            distances -= state.thresholds[problems, None]
            distances = np.where(signs == 0, np.inf, distances).min(axis=0)
        return np.where(self.window.slots[rows] == ABSENT, distances, np.inf)

    def next_mistakes(self, state: State, rows: slice) -> Indices:
        """Guess the next mistakes in ``rows``: those that err now, and as many that nearly do."""
        distances = self.distances_to_mistake(state, slice(None), rows)
        wrong = np.flatnonzero(distances <= 0)
        count = min(max(2 * len(wrong), _FEWEST_ROWS), _MOST_ROWS, self.ring.capacity // 2)
        if 2 * len(wrong) > count:
            distances = distances[: max(wrong[count // 2], count)]
        return rows.start + _least(distances, count)

    def fetch(self, rows: Indices) -> None:
        """Compute as many as half the ring holds, from the first, in place of the oldest."""
        window, ring = self.window, self.ring
        columns = np.arange(window.first, window.first + window.width)
        rows = np.array(list(dict.fromkeys(rows.tolist())), np.int64)
        rows = rows[ring.slot_of[rows] == ABSENT][: ring.capacity // 2]
        while len(rows):
            rows = rows[ring.compute(self.gram, rows, columns) :]


def _least(values: Floats, count: int) -> Indices:
    """The positions of the ``count`` least values, least first."""
    positions = np.argpartition(values, min(count, len(values) - 1))[:count]
    return positions[np.argsort(values[positions], kind="stable")]


def run_in_blocks(gram: Gram, learner: Learner, cache_bytes: float) -> Run:
    """Cyclic order. The window is all rows whenever the kernel rows in use fit in the cache."""
    n_visited, limit = learner.n_visited, learner.policy.max_support
    queue = _SupportQueue.of(min(limit or 0, len(gram)), learner.state.n_old)
    moving = _MovingWindow(gram, learner, cache_bytes)
    recurring: Indices = np.zeros(0, np.int64)
    if (width := moving.block_width(n_visited)) < n_visited:
        recurring = _go_round_blocks(learner, moving, queue, width)
    for _, rows, stop in learner.blocks(n_visited):
        moving.move(rows, learner)
        moving.fetch(recurring)
        # Guesses would push the recurring rows out of a tile that cannot hold all rows.
        _visit(learner, moving, queue, stop, guess=not len(recurring))
    return learner.finish_epochs(moving.values, queue.oldest_first() if limit else None)


def _go_round_blocks(
    learner: Learner, moving: _MovingWindow, queue: _SupportQueue, width: int
) -> Indices:
    """Until the run ends, or settles on a few rows that are worth keeping whole: return those."""
    marks, capacity = [], moving.capacity(learner.n_visited)
    for number, rows, stop in learner.blocks(width):
        if number == 0 and learner.time % (_EPOCHS_BETWEEN_LOOKS * learner.n_visited) == 0:
            marks.append(learner.n_logged)
            if len(marks) > 2:
                erred = learner.state.log[:, ROW]
                earlier, later = (erred[low:high] for low, high in pairwise(marks[-3:]))
                recurring, n_new = np.unique(later), len(np.setdiff1d(later, earlier))
                # Whole rows cost a pass for each new one; blocks, a pass an epoch and each row.
                whole_cost = _ROWS_PER_PASS * n_new
                block_cost = _ROWS_PER_PASS * _EPOCHS_BETWEEN_LOOKS + len(later)
                if 2 * len(recurring) <= capacity and whole_cost <= block_cost:
                    return recurring
        moving.move(rows, learner)
        _visit(learner, moving, queue, stop, guess=True)
    return np.zeros(0, np.int64)


def _visit(
    learner: Learner, moving: _MovingWindow, queue: _SupportQueue, stop: int, guess: bool
) -> None:
    """Run through the window, computing the kernel rows that the compiled loop asks for."""
    rows = slice(moving.window.first, moving.window.first + moving.window.width)
    while learner.continues(stop):
        learner.time, wanted = _scan(
            learner.state, moving.window, moving.panels, queue, learner.time, stop
        )
        here = learner.state.n_old + learner.time % learner.n_visited
        if wanted == _NEAR_TIE:
            moving.measure_terms(slice(here, min(here + _MEASURED_ROWS, rows.stop)), learner)
        elif wanted != _NO_ROW:
            batch = [np.array([wanted])]
            if len(queue.rows):
                batch.append(queue.oldest_first()[:_FEWEST_ROWS])
            if guess:
                batch.append(moving.next_mistakes(learner.state, slice(here, rows.stop)))
            moving.fetch(np.concatenate(batch))
    moving.seen[rows] = learner.n_logged


def run_worst_first(gram: Gram, learner: Learner, cache_bytes: float) -> Run:
    """Each step takes the row of least normalised margin; an epoch is a step for each row.

    The window is all rows. The problems take turns, and so share each batch of kernel rows.
    """
    state, n_rows = learner.state, len(gram)
    moving, everything = _MovingWindow(gram, learner, cache_bytes), slice(0, n_rows)
    moving.move(everything, learner)
    scales = 1 / np.where(state.lengths > 0, state.lengths, 1.0)
    limit = min(state.max_time, state.max_mistakes)
    converged, running = [False] * len(state.signs), list(range(len(state.signs)))
    while running:
        wanted = {}
        for problem in list(running):
            learner.pause()
            row = _update_worst(learner.state, moving.window, moving.panels, scales, problem, limit)
            converged[problem] = row == _CONVERGED
            if converged[problem] or (row != _NO_ROW and state.n_mistakes[problem] == limit):
                running.remove(problem)
            elif row != _NO_ROW:
                wanted[problem] = row
        learner.time = int(state.n_mistakes.max())
        if wanted:
            # An update reorders the rows, so only the very worst are worth computing ahead.
            share = max(_FEWEST_ROWS // len(wanted), 2)
            likely = []
            for problem in wanted:
                own = slice(problem, problem + 1)
                likely.append(_least(moving.distances_to_mistake(state, own, everything), share))
            moving.fetch(np.concatenate([list(wanted.values()), *likely]))
    # As in cyclic order, a converged function lives through one clean pass.
    n_steps = state.n_mistakes + n_rows * np.array(converged)
    return learner.finish(converged, n_steps, -(-learner.time // n_rows), moving.values)


@compiled
def _scan(
    state: State,
    window: _Window,
    panels: KeptPanels | None,
    queue: _SupportQueue,
    time: int,
    stop: int,
) -> tuple[int, int]:
    """Visit rows of the window. Return the time reached, and any row whose kernel row is needed.

    ``_NEAR_TIE`` in place of a row asks for the terms of the next one to be measured.
    """
    signs, thresholds, lengths = state.signs, state.thresholds, state.lengths
    values, largest_terms = window.values, window.largest_terms
    n_problems, n_rows = signs.shape
    row, work = state.n_old + time % (n_rows - state.n_old), 0
    failed = np.empty(n_problems, np.bool_)
    while time < stop and work < WORK_PER_CALL:
        if state.n_logged[0] + 2 * n_problems > len(state.log):
            break
        # Test the row in every problem before anything changes, so that the visit can start over.
        errs, unmeasured = False, window.unmeasured[row]
        for problem in range(n_problems):
            value, threshold = values[problem, row], thresholds[problem] * lengths[row]
            sign = signs[problem, row]
            failed[problem] = is_mistake(sign, value, threshold, largest_terms[problem, row])
            errs |= failed[problem]
            if is_mistake(sign, value, threshold, unmeasured) and not failed[problem]:
                return time, _NEAR_TIE
        if errs:
            joins = len(queue.rows) > 0 and not _is_support(state, row)
            needed = row
            if joins and window.slots[row] != ABSENT:
                needed = queue.rows[queue.head[0]]
            if needed != _NO_ROW and window.slots[needed] == ABSENT:
                if panels is None:
                    return time, needed
                work += _make_row(window, panels, needed)
                continue  # That may have pushed out the other row, so the visit starts over.
            for problem in range(n_problems):
                if failed[problem]:
                    amount = learn(state, time, row, problem, values[problem, row])
                    _add_to_window(window, row, problem, amount)
                    work += window.width + _MISTAKE_WORK
            if joins:
                work += _replace_oldest(state, window, queue, row)
        time, row, work = time + 1, row + 1, work + _TEST_WORK * n_problems
        if row == n_rows:
            row = state.n_old
            if is_over(state, time):
                break
    return time, _NO_ROW


@compiled
def _update_worst(
    state: State,
    window: _Window,
    panels: KeptPanels | None,
    scales: Floats,
    problem: int,
    limit: int,
) -> int:
    """Update on the worst row until one is not at hand or not allowed, and return that row."""
    signs, lengths = state.signs[problem], state.lengths
    values, largest_terms = window.values[problem], window.largest_terms[problem]
    most_steps = WORK_PER_CALL // (_TEST_WORK * len(signs)) + 1
    for _ in range(min(most_steps, len(state.log) - state.n_logged[0])):
        worst, least, threshold = _CONVERGED, np.inf, state.thresholds[problem]
        for row in range(len(signs)):
            margin = signs[row] * values[row] * scales[row]
            if margin < least and is_mistake(
                signs[row], values[row], threshold * lengths[row], largest_terms[row]
            ):
                worst, least = row, margin
        time = state.n_mistakes[problem]
        if worst == _CONVERGED or time == limit:
            return worst
        if window.slots[worst] == ABSENT:
            if panels is None:
                return worst
            _make_row(window, panels, worst)
        _add_to_window(window, worst, problem, learn(state, time, worst, problem, values[worst]))
    return _NO_ROW


@inner
def _make_row(window: _Window, panels: KeptPanels, row: int) -> int:
    """Put a kernel row in the tile, and return the work done."""
    slot = reserve_one(window.slots, window.row_in, window.n_stored, row)
    row_from_panels(panels, row, window.first, window.tile[slot][: window.width])
    return window.width * (len(panels.slots) + _MISTAKE_WORK) // _TEST_WORK


@compiled
def _add_to_window(window: _Window, row: int, problem: int, amount: float) -> None:
    """Add ``amount`` of a kernel row to the values in the window."""
    values, largest_terms = window.values, window.largest_terms
    tile, line = window.tile, window.slots[row]
    values[problem, row] += amount * window.noises[row]
    for column in range(np.uint64(window.width)):
        term, place = amount * tile[line, column], np.uint64(window.first) + column
        values[problem, place] += term
        largest_term = largest_terms[problem, place]
        largest_terms[problem, place] = abs(term) if abs(term) > largest_term else largest_term


@compiled
def _is_support(state: State, row: int) -> bool:
    found = False
    for problem in range(len(state.signs)):
        found |= state.coefficients[problem, row] != 0
    return found


@compiled
def _replace_oldest(state: State, window: _Window, queue: _SupportQueue, row: int) -> int:
    """Give ``row`` the next place in the queue, forget its holder, and return the work done."""
    oldest, work = queue.rows[queue.head[0]], 0
    queue.rows[queue.head[0]] = row
    queue.head[0] = (queue.head[0] + 1) % len(queue.rows)
    if oldest != _NO_ROW:
        for problem in range(len(state.signs)):
            amount = -state.coefficients[problem, oldest]
            if amount != 0:
                change(state, NOT_A_MISTAKE, oldest, problem, amount)
                _add_to_window(window, oldest, problem, amount)
                work += window.width
    return work
