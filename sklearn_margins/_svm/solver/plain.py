"""Plain SMO in float64, on many small problems in one compiled call. Python would take longer.

It has no answer to a stall, or to rounding. It gives such a problem up, and the general solver then
takes over from where it stopped.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._kernels.direct import NO_FORMULA, DirectFormula, padded_width
from ..._runtime.arrays import FLOATS_PER_LINE, Floats, Indices, Mask, aligned, read_only
from ..._runtime.compile import allocation_free, inlined
from ..._runtime.threads import checkpoint
from . import costs
from .optimality import find_extremes, find_multipliers, find_shift
from .plan import Batch, Plan
from .precision import EPS, SAFETY
from .problem import DualProblems
from .rows import NO_BLOCKS, Blocks, LazyRows
from .settings import POLISH_STEPS_PER_POINT, POLISH_TOL, TOL_SHARE, Accuracy
from .smo import make_scratch, optimise_coordinates, optimise_pairs, optimise_sides, slot_of
from .solution import DualSolutions, Status

# A call returns to Python once it has done this many nanoseconds of work, for Ctrl-C.
_WORK_PER_CALL = 2e7
# Plain SMO gives a problem up unless rounding in f is below this share of tol, and of a target.
_ROUNDING_SHARE, _MOST_ROUNDING = 0.01, 1e-8
_CONVERGED, _OUT_OF_STEPS = Status.CONVERGED.value, Status.OUT_OF_STEPS.value
# Coefficients are far inside bounds that are this multiple of their mean.
_FAR_INSIDE = 10
_MOST_STEPS = 2**62
_NO_FEATURES = read_only(np.zeros((0, 0)))


class _Source(NamedTuple):
    """Where the rows of a batch come from."""

    #: The sample of each entry, and its k(x, x).
    samples: Indices
    diagonal: Floats
    #: The features, if rows are computed from them. Otherwise it has no columns.
    X: Floats
    formula: DirectFormula
    blocks: Blocks
    #: For each problem and each of its two sets: where that starts in its block, and its size.
    runs: Indices


class _Memory(NamedTuple):
    """Rows stay in K until a problem needs their room. It is then cleared, which starts an era."""

    K: Floats
    #: For each entry, the slot of its row. For each problem, the era in which those hold.
    slots: Indices
    eras: Indices
    #: Those of ``LazyRows``, and then the era.
    counters: Indices
    columns: Floats
    scratch: Floats


class _Limits(NamedTuple):
    #: The caller's limit on a problem's steps.
    max_steps: int
    #: After so many steps a problem is given up, or after the second if it has an infinite bound.
    stall_steps: int
    hard_margin_steps: int
    #: The most points in a problem that is polished to rounding, and the work for any other.
    most_polished: int
    polishing_work: int
    tol_share_inside: float
    is_checked: bool


class _State(NamedTuple):
    """One problem, as the optimisers take it."""

    K: Floats
    rows: LazyRows
    diagonal: Floats
    gradient: Floats
    a: Floats
    lower: Floats
    upper: Floats


class PlainSmo:
    """The loop for one batch. Its kernel rows serve every later call, as far as there is room."""

    def __init__(self, plan: Plan, batch: Batch, samples: Indices, diagonal: Floats) -> None:
        assert batch.groups is not None
        kernel, X, runs, largest = plan.matrix.kernel, plan.features, batch.runs, plan.largest_small
        if X is None:
            runs = runs - np.array([(plan.groups[group].start, 0) for group in batch.groups])
            origin = _NO_FEATURES, NO_FORMULA, plan.blocks(batch.groups)
        else:
            origin = read_only(X), DirectFormula.of(kernel), NO_BLOCKS
        self._source = _Source(samples, diagonal, *origin, runs)
        width, n_slots = (
            padded_width(origin[0].shape[1]),
            len(samples) if plan.keeps_rows else largest,
        )
        rows = _aligned_rows(width + n_slots, largest)
        self._memory = _Memory(
            K=rows[width:],
            slots=np.empty(len(samples), np.int64),
            eras=np.zeros(len(runs), np.int64),
            counters=np.array([0, 0, 1]),
            columns=rows[:width],
            scratch=make_scratch(largest),
        )
        self._plan = plan

    def run(
        self,
        problems: DualProblems,
        guess: Floats,
        tols: Floats,
        accuracy: Accuracy,
        only: Mask,
        solutions: DualSolutions,
    ) -> None:
        """Move the solutions to the feasible ``guess``, and improve them from there.

        A problem that is given up gets the mark ``is_general``, and any that has it is passed over.
        """
        # Numba leaves out the optimisers whose argument is None, which shortens compiling.
        fixed_intercept = 0.0 if problems.totals is None else None
        arguments = self._source, self._memory, problems[:4], fixed_intercept, problems.masses
        out = solutions.coefficients, solutions.gradient, solutions.evaluation_errors
        limits, number = self._limits(accuracy), 0
        while number < len(tols):
            checkpoint()
            number = _solve_some(
                *arguments, guess, tols, limits, only, out, solutions.figures, number
            )

    def _limits(self, accuracy: Accuracy) -> _Limits:
        plan, largest = self._plan, self._plan.largest_small
        stall_steps = costs.small_problem_steps(largest, plan.matrix.n_linear_features)
        polishes = accuracy is Accuracy.POLISHED
        return _Limits(
            max_steps=int(min(plan.settings.max_steps, _MOST_STEPS)),
            stall_steps=stall_steps,
            hard_margin_steps=min(stall_steps, costs.hard_margin_steps(largest)),
            most_polished=plan.most_polished if polishes else 0,
            polishing_work=plan.settings.polishing_work if polishes else 0,
            tol_share_inside=plan.settings.tol_share_inside if polishes else 1.0,
            is_checked=accuracy is not Accuracy.ESTIMATED,
        )


def _aligned_rows(n_rows: int, length: int) -> Floats:
    """An odd number of cache lines in a row keeps successive rows from evicting each other."""
    length = FLOATS_PER_LINE * (-(-length // FLOATS_PER_LINE) | 1)
    return aligned(n_rows * length).reshape(n_rows, length)


@allocation_free
def _solve_some(
    source: _Source,
    memory: _Memory,
    problems: tuple[Indices, Floats, Floats, Floats],
    fixed_intercept: float | None,
    masses: Floats | None,
    guess: Floats,
    tols: Floats,
    limits: _Limits,
    only: Mask,
    solutions: tuple[Floats, Floats, Floats],
    figures: Any,
    first: int,
) -> int:
    """Solve problems from the ``first`` on, for a while. Return the number of the next."""
    starts, targets, lower, upper = problems
    a, gradient, errors = solutions
    work = 0.0
    for number in range(first, len(tols)):
        out, own = figures[number], slice(starts[number], starts[number + 1])
        if work > _WORK_PER_CALL:
            return number
        if out.is_general or not only[number]:
            continue
        rows = _open(source, memory, number, own)
        state = _State(
            memory.K, rows, source.diagonal[own], gradient[own], a[own], lower[own], upper[own]
        )
        n_rows, n_steps = rows.counters[0], out.n_steps

        _move(state, guess[own], out)
        _descend(state, fixed_intercept, masses, tols[number], limits, memory.scratch, out)
        if limits.is_checked:
            _recompute_gradient(state, targets[own])
        _judge(state, fixed_intercept, masses, tols[number], limits, errors[own], out)

        n_points, width = len(state.a), len(memory.columns)
        work += costs.small_problem(
            n_points, out.n_steps - n_steps, rows.counters[0] - n_rows, width
        )
        if out.is_general and np.isinf(out.largest_bound):
            out.n_steps = n_steps  # There may be no optimum, and the coefficients have run away.
            for t in range(n_points):
                state.a[t] = 0.0
    return len(tols)


@inlined
def _open(source: _Source, memory: _Memory, number: int, own: slice) -> LazyRows:
    """The problem's rows, with room in K for all that it still lacks."""
    slots, counters, runs = memory.slots[own], memory.counters, source.runs[number]
    n_lacking = len(slots)
    for t in range(len(slots) if memory.eras[number] == counters[2] else 0):
        n_lacking -= slots[t] >= 0
    if counters[0] + n_lacking > len(memory.K):
        counters[0], counters[2] = 0, counters[2] + 1
    for t in range(len(slots) if memory.eras[number] != counters[2] else 0):
        slots[t] = -1
    memory.eras[number], counters[1] = counters[2], 0
    first_start, n_first, second_start = runs[0, 0], runs[0, 1], runs[1, 0]
    return LazyRows(
        slots,
        counters,
        source.X,
        source.samples[own],
        memory.columns,
        source.formula,
        source.blocks,
        first_start,
        second_start,
        n_first,
    )


@inlined
def _move(state: _State, guess: Floats, out: Any) -> None:
    largest = 0.0
    for t in range(len(guess)):
        largest = max(largest, state.upper[t], -state.lower[t])
        if guess[t] != state.a[t]:
            _subtract_row(state, t, guess[t] - state.a[t])
            state.a[t] = guess[t]
    out.largest_bound = largest


@inlined
def _descend(
    state: _State,
    fixed_intercept: float | None,
    masses: Floats | None,
    tol: float,
    limits: _Limits,
    scratch: Floats,
    out: Any,
) -> None:
    """Go to tol and then, if that was reached, further where that is cheap or will be asked for."""
    K, rows, diagonal, gradient, a, lower, upper = state
    goal, is_tiny = TOL_SHARE * tol, len(a) <= limits.most_polished
    most = limits.hard_margin_steps if np.isinf(out.largest_bound) else limits.stall_steps
    for _ in range(2):
        most = max(min(most, limits.max_steps - out.n_steps), 0)
        if masses is not None:
            steps = optimise_sides(
                K, rows, diagonal, gradient, a, lower, upper, goal, most, scratch
            )
        elif fixed_intercept is not None:
            steps = optimise_coordinates(
                K, rows, diagonal, gradient, a, lower, upper, goal, most, scratch
            )
        else:
            steps = optimise_pairs(
                K, rows, diagonal, gradient, a, lower, upper, goal, most, scratch
            )
        out.n_steps += steps
        if steps == most:
            break
        if is_tiny or limits.polishing_work:
            goal = POLISH_TOL
            most = POLISH_STEPS_PER_POINT * len(a) if is_tiny else limits.polishing_work // len(a)
        elif _is_far_inside(a, out.largest_bound):
            goal, most = limits.tol_share_inside * goal, most - steps
        else:
            break


@inlined
def _is_far_inside(a: Floats, largest_bound: float) -> bool:
    largest = total = n_used = 0.0
    for value in a:
        largest, total, n_used = max(largest, abs(value)), total + abs(value), n_used + (value != 0)
    return largest < largest_bound and _FAR_INSIDE * total < largest_bound * n_used


@inlined
def _judge(
    state: _State,
    fixed_intercept: float | None,
    masses: Floats | None,
    tol: float,
    limits: _Limits,
    errors: Floats,
    out: Any,
) -> None:
    """Fill in the figures, and give the problem up if it has stalled or rounding matters."""
    _, _, diagonal, gradient, a, lower, upper = state
    has_total, has_mass, shift = (
        np.bool_(fixed_intercept is None),
        np.bool_(masses is not None),
        0.0,
    )
    if masses is not None:
        shift = find_shift(gradient, a, lower, upper)
    top, bottom = find_extremes(gradient, a, lower, upper, has_total, shift)
    out.violation = top - bottom
    out.status = _CONVERGED if out.violation < tol else _OUT_OF_STEPS
    if has_total:
        out.intercept, out.shift = find_multipliers(gradient, a, lower, upper, has_mass)
    has_stalled = not out.violation < tol and out.n_steps < limits.max_steps
    error = _write_errors(a, diagonal, errors[: len(a) if limits.is_checked else 0])
    out.is_general = has_stalled or not error <= min(_ROUNDING_SHARE * tol, _MOST_ROUNDING)
    out.is_checked = limits.is_checked and not out.is_general


@inlined
def _subtract_row(state: _State, i: int, factor: float) -> None:
    K, gradient, slot = state.K, state.gradient, slot_of(state.K, state.rows, i)
    for t in range(len(gradient)):
        gradient[t] -= factor * K[slot, t]


@inlined
def _recompute_gradient(state: _State, targets: Floats) -> None:
    for t in range(len(targets)):
        state.gradient[t] = targets[t]
    for t in range(len(targets)):
        if state.a[t]:
            _subtract_row(state, t, state.a[t])


@inlined
def _write_errors(a: Floats, diagonal: Floats, errors: Floats) -> float:
    """The likely error of f at each point, as ``Precision`` has it. Return the largest."""
    sum_of_squares = longest = 0.0
    for t in range(len(a)):
        sum_of_squares += a[t] * a[t] * abs(diagonal[t])
        longest = max(longest, abs(diagonal[t]))
    for t in range(len(errors)):
        errors[t] = SAFETY * EPS * np.sqrt(sum_of_squares * abs(diagonal[t]))
    return SAFETY * EPS * np.sqrt(sum_of_squares * longest)
