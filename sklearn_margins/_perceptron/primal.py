"""Rosenblatt's form for the linear kernel: keep w itself, and need no kernel values."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .._kernels import Features, Gram
from .._runtime.arrays import Floats, Indices
from .._runtime.compile import compiled
from .._runtime.memory import require_memory
from .learner import WORK_PER_CALL, Learner, Run, State, is_mistake, is_over, learn

# Rows are converted to CSR in blocks of this many entries, a few megabytes.
_BLOCK_ENTRIES = 2**19
# Beside its products, a visit to a row takes about as long as this many multiplications.
_VISIT_WORK = 32


class _Planes(NamedTuple):
    """Each problem's function, with what the Gram adds to the inner product."""

    weights: Floats
    intercepts: Floats
    longest_steps: Floats  #: each bounds the terms of f on a unit vector
    constant: float
    noise: Floats


def run_primal(gram: Gram, features: Features, learner: Learner, cache_bytes: float) -> Run:
    """``features`` are those of ``gram`` without its constant and noise."""
    coefficients, n_features = learner.state.coefficients, features.width
    require_memory(8 * len(coefficients) * n_features, "coef_", "Use fewer features or classes.")
    planes = _Planes(
        np.array([features.weighted_sum(old) for old in coefficients]),
        gram.constant * coefficients.sum(axis=1),
        (np.abs(coefficients) * learner.state.lengths).max(axis=1),
        gram.constant,
        np.zeros(len(gram)) if gram.noise is None else gram.noise,
    )
    kept: dict[int, tuple[Indices, Indices, Floats]] = {}
    width = _BLOCK_ENTRIES // int(features.mean_length + 1) + 1
    for number, rows, stop in learner.blocks(width):
        block = kept.get(number)
        if block is None:
            block = _as_csr(features, rows)
            cache_bytes -= sum(part.nbytes for part in block)
            if cache_bytes >= 0:
                kept[number] = block
        while learner.continues(stop):
            learner.time = _scan(learner.state, planes, *block, rows.start, learner.time, stop)
    return learner.finish_epochs()


def _as_csr(features: Features, rows: slice) -> tuple[Indices, Indices, Floats]:
    matrix = sp.csr_array(features.restrict(rows).matrix())
    return matrix.indptr.astype(np.uint64), matrix.indices.astype(np.uint32), matrix.data


@compiled
def _scan(
    state: State,
    planes: _Planes,
    starts: Indices,
    features: Indices,
    entries: Floats,
    first: int,
    time: int,
    stop: int,
) -> int:
    """Visit rows of a CSR block that begins at row ``first``, and return the time reached."""
    signs, thresholds, lengths, weights = (
        state.signs,
        state.thresholds,
        state.lengths,
        planes.weights,
    )
    n_problems, n_rows = signs.shape
    row, work = state.n_old + time % (n_rows - state.n_old), 0
    while time < stop and work < WORK_PER_CALL and state.n_logged[0] + n_problems <= len(state.log):
        low, high = starts[row - first], starts[row - first + 1]
        for problem in range(n_problems):
            value = planes.noise[row] * state.coefficients[problem, row]
            for k in range(low, high):
                value += weights[problem, features[k]] * entries[k]
            value += planes.intercepts[problem]
            threshold = thresholds[problem] * lengths[row]
            largest_term = planes.longest_steps[problem] * lengths[row]
            if is_mistake(signs[problem, row], value, threshold, largest_term):
                amount = learn(state, time, row, problem, value)
                for k in range(low, high):
                    weights[problem, features[k]] += amount * entries[k]
                planes.intercepts[problem] += amount * planes.constant
                step = abs(amount) * lengths[row]
                planes.longest_steps[problem] = max(planes.longest_steps[problem], step)
        work += n_problems * (int(high - low) + _VISIT_WORK)
        time, row = time + 1, row + 1
        if row == n_rows:
            row = state.n_old
            if is_over(state, time):
                break
    return time
