"""Many small binary problems in one compiled call, since Python would take longer than they do."""

from typing import Any, NamedTuple

import numpy as np

from ...._kernels.direct import DirectFormula, padded_width, transpose_into
from ...._kernels.lazy_rows import Blocks, LazyRows
from ...._runtime.arrays import Floats, Indices
from ...._runtime.compile import allocation_free
from ...._runtime.threads import checkpoint
from .. import costs
from ..smo import make_scratch
from .cross_validation import FINENESS
from .small import (
    FIGURES,
    N_WORK_VECTORS,
    Calibration,
    Goal,
    SmallProblem,
    calibrate_small,
    is_nearly_flat,
    solve_small,
)

# A call returns to Python once it has done this many nanoseconds of work, for Ctrl-C.
_WORK_PER_CALL = 2e7


class Samples(NamedTuple):
    """What a batch needs to know of each training sample."""

    labels: Indices
    upper_bounds: Floats
    diagonal: Floats
    #: The features, if kernel rows are to be computed from them. Otherwise it has no columns.
    X: Floats


class Batch(NamedTuple):
    """Each problem's samples are a run of ``first``, followed by a run of ``second``."""

    first: Indices
    second: Indices
    #: For each problem and each of its two runs: the start, the length, and the samples' slot.
    runs: Indices
    #: For each problem, the label of its positive samples.
    positives: Indices
    n_slots: int


class BatchResult(NamedTuple):
    """The first four arrays list the samples of all the problems, one problem after another."""

    #: Positions in the flattened table of samples by slots.
    positions: Indices
    coefficients: Floats
    scores: Floats
    #: f from the fold that left the sample out. It is empty if probabilities are not wanted.
    held_out: Floats
    figures: Any


class _Memory(NamedTuple):
    """Room for the largest problem, which each uses in turn."""

    #: Only the lines for rows that get made are ever touched.
    K: Floats
    columns: Floats
    integers: Indices
    floats: Floats
    scratch: Floats
    work: Floats


def solve_batch(
    batch: Batch,
    samples: Samples,
    formula: DirectFormula,
    blocks: Blocks,
    fit_intercept: bool,
    nu: float | None,
    goal: Goal,
    calibration: Calibration | None,
) -> BatchResult:
    sizes = batch.runs[:, 0, 1] + batch.runs[:, 1, 1]
    ends, largest = sizes.cumsum(), int(sizes.max())
    n_entries, n_problems = ends[-1], len(sizes)
    result = BatchResult(
        np.empty(n_entries, np.int64),
        np.zeros(n_entries),
        np.zeros(n_entries),
        np.zeros(0 if calibration is None else n_entries),
        np.zeros(n_problems, FIGURES),
    )
    memory = _Memory(
        K=np.empty((largest, largest)),
        columns=np.empty((padded_width(samples.X.shape[1]), largest)),
        integers=np.empty((2, largest + 1), np.int64),
        floats=np.empty((3, largest)),
        scratch=make_scratch(largest),
        work=np.empty((N_WORK_VECTORS, largest)),
    )
    fixed_intercept = None if fit_intercept else 0.0
    arguments = batch, samples, formula, blocks, fixed_intercept, nu, goal, calibration
    number = 0
    while number < n_problems:
        checkpoint()
        number = _solve_some(*arguments, memory, ends, result, number)
    return result


@allocation_free
def _solve_some(
    batch: Batch,
    samples: Samples,
    formula: DirectFormula,
    blocks: Blocks,
    fixed_intercept: float | None,
    nu: float | None,
    goal: Goal,
    calibration: Calibration | None,
    memory: _Memory,
    ends: Indices,
    result: BatchResult,
    number: int,
) -> int:
    """Solve problems from ``number`` on, for a while. Return the number of the next."""
    work, width = 0.0, len(memory.columns)
    while number < len(ends) and work < _WORK_PER_CALL:
        runs, out = batch.runs[number], result.figures[number]
        n_first, n = runs[0, 1], runs[0, 1] + runs[1, 1]
        start, stop = ends[number] - n, ends[number]
        members, lines = memory.integers[0, :n], memory.integers[1, : n + 1]
        floats = memory.floats
        signs, upper_bounds, diagonal = floats[0, :n], floats[1, :n], floats[2, :n]
        n_positive = 0
        for t in range(n):
            if t < n_first:
                sample, slot = batch.first[runs[0, 0] + t], runs[0, 2]
            else:
                sample, slot = batch.second[runs[1, 0] + t - n_first], runs[1, 2]
            is_positive = samples.labels[sample] == batch.positives[number]
            members[t], lines[t], signs[t] = sample, -1, 1.0 if is_positive else -1.0
            upper_bounds[t], diagonal[t] = samples.upper_bounds[sample], samples.diagonal[sample]
            result.positions[start + t] = sample * batch.n_slots + slot
            n_positive += is_positive
        lines[n] = 0

        if 0 < n_positive < n:
            columns = memory.columns
            if width:
                transpose_into(samples.X, members, columns)
            rows = LazyRows(lines, columns, formula, blocks, runs[0, 0], runs[1, 0], n_first)
            problem = SmallProblem(
                memory.K, rows, diagonal, signs, upper_bounds, memory.scratch, memory.work
            )
            a, scores = result.coefficients[start:stop], result.scores[start:stop]
            for tol in (goal.tol, FINENESS * goal.tol):
                own_goal = Goal(tol, goal.max_steps, goal.most_polished)
                solve_small(problem, fixed_intercept, nu, own_goal, a, scores, out)
                if calibration is None or not is_nearly_flat(problem, scores, goal.tol):
                    break
            if nu is not None:
                out.C = upper_bounds[0] / samples.upper_bounds[members[0]]
            if calibration is not None and out.is_solved:
                held_out = result.held_out[start:stop]
                calibrate_small(
                    problem, fixed_intercept, goal, a, scores, calibration, members, held_out, out
                )
        work += costs.small_problem(n, out.n_steps, lines[n], width, calibration is not None)
        number += 1
    return number
