"""Cut a fit's binary problems into batches for the compiled solver, if they are small."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from .._kernels import Gram, Kernel, training_gram
from .._kernels.direct import NO_FORMULA, DirectFormula, direct_diagonal
from .._kernels.lazy_rows import NO_BLOCKS, Blocks
from .._multiclass import Scheme
from .._runtime.arrays import Floats, Indices, read_only, spans
from .._runtime.cluster import count_remote_tasks
from .._runtime.threads import parallel_map
from .._solvers.svm import costs
from .._solvers.svm.classification.batch import (
    Batch,
    BatchResult,
    Samples,
    solve_batch,
)
from .._solvers.svm.classification.cross_validation import deal_folds
from .._solvers.svm.classification.small import Calibration, Goal
from .._solvers.svm.solver import MOST_POLISHED_POINTS
from .assembly import Assembly
from .options import SvcOptions
from .svm_training import direct_features
from .training_set import TrainingSet

_NO_FEATURES = read_only(np.zeros((0, 0)))
# A problem typically takes a step for each point, and uses this share of its kernel rows.
_TYPICAL_SHARE_OF_ROWS = 0.3
# Sharing rows between values of C saves the general solver at most this factor of its arithmetic.
_OVERHEAD_FACTOR = 4
# The first stands in for C=inf. If the objective is below the second, no coefficient came near it.
_HARD_MARGIN_BOUND, _LARGEST_HARD_OBJECTIVE = 1e30, 1e20
# At least two batches may run at once within the cache, each with a matrix of float64 values.
_LEAST_AT_ONCE, _BYTES_PER_ENTRY = 2, 8


class _Group(NamedTuple):
    """A run of classes, and their samples, class by class."""

    classes: range
    members: Indices


class BatchTask(NamedTuple):
    #: The problems' numbers in the scheme.
    numbers: Indices
    batch: Batch
    #: The groups of classes that the batch's two sets of samples are.
    groups: tuple[int, int]


@dataclass(frozen=True)
class BatchJob:
    """What all the batches of a fit share."""

    kernel: Kernel
    samples: Samples
    #: None if the rows are computed from the features.
    gram: Gram | None
    #: The kernel matrix within each group of classes, if there is a gram.
    own_blocks: list[Floats]
    fit_intercept: bool
    nu: float | None
    is_hard_margin: bool
    goal: Goal
    calibration: Calibration | None


def run_batch(job: BatchJob, task: BatchTask) -> BatchResult:
    if job.gram is None:
        formula, blocks = DirectFormula.of(job.kernel), NO_BLOCKS
    else:
        first, second = (job.own_blocks[group] for group in task.groups)
        is_within = task.groups[0] == task.groups[1]
        cross = first if is_within else job.gram.block(task.batch.first, task.batch.second)
        formula, blocks = NO_FORMULA, Blocks(first, cross, second)
    result = solve_batch(
        task.batch,
        job.samples,
        formula,
        blocks,
        job.fit_intercept,
        job.nu,
        job.goal,
        job.calibration,
    )
    if job.is_hard_margin:
        result.figures["is_solved"] &= result.figures["objective"] < _LARGEST_HARD_OBJECTIVE
    return result


@dataclass(frozen=True)
class Batches:
    """The small binary problems of a fit, as tasks for ``run_batch``."""

    job: BatchJob
    tasks: list[BatchTask]
    #: How many batches may run at once.
    at_once: int

    @classmethod
    def plan(
        cls, options: SvcOptions, assembly: Assembly, kernel: Kernel, seed: int | None
    ) -> Self | None:
        """None if the problems are better left to the general solver. ``seed`` draws the folds."""
        data, scheme = assembly.data, assembly.scheme
        sizes = np.bincount(data.labels, minlength=scheme.n_classes)
        largest = _largest_batched(options, scheme, sizes)
        with np.errstate(over="ignore"):
            upper_bounds = float(options.C) * data.weights
        if math.isinf(options.C):
            upper_bounds[:] = _HARD_MARGIN_BOUND
        if not largest or not (0 < upper_bounds.min() <= upper_bounds.max() < math.inf):
            return None

        features = direct_features(kernel, data.X)
        is_lazy, X = (False, _NO_FEATURES) if features is None else (True, features)
        in_groups = scheme.pairwise and not is_lazy
        classes = _group_classes(sizes, largest) if in_groups else [range(scheme.n_classes)]
        groups = _with_members(classes, data.labels, sizes)
        if is_lazy:
            gram, own_blocks = None, []
            diagonal = direct_diagonal(kernel, X)
        elif _blocks_pay(scheme, largest, groups, options.cache_bytes):
            gram = training_gram(kernel, data.X, options.cache_bytes)
            if kernel.has_formula and not costs.whole_blocks_pay(largest, gram):
                return None
            own_blocks = parallel_map(lambda own: gram.block(own.members, own.members), groups)
            diagonal = gram.diagonal()
        else:
            return None

        job = BatchJob(
            kernel,
            Samples(data.labels, upper_bounds, diagonal, X),
            gram,
            own_blocks,
            bool(options.fit_intercept),
            options.nu,
            math.isinf(options.C),
            _goal(options, assembly, kernel, largest),
            None if seed is None else _calibration(data, seed),
        )
        n_rows = int(_TYPICAL_SHARE_OF_ROWS * largest)
        work = costs.small_problem(largest, largest, n_rows, X.shape[1], seed is not None)
        if scheme.pairwise:
            tasks = list(_pair_tasks(scheme, groups, sizes, largest, work))
        else:
            tasks = list(_divide(_task_of_all_samples(scheme, groups[0].members), work))
        at_once = int(options.cache_bytes // (_BYTES_PER_ENTRY * largest**2))
        return cls(job, tasks, max(at_once, _LEAST_AT_ONCE))


def is_mostly_overhead(options: SvcOptions, assembly: Assembly) -> bool:
    """Whether the general solver would spend longer in Python than a batch takes in all."""
    scheme, sizes = assembly.scheme, np.bincount(assembly.data.labels)
    largest = int(np.sort(sizes)[-2:].sum() if scheme.pairwise else sizes.sum())
    n_rows, width = int(_TYPICAL_SHARE_OF_ROWS * largest), assembly.data.n_features
    work = costs.small_problem(largest, largest, n_rows, width, False)
    return largest <= _size_limit(options) and work < _OVERHEAD_FACTOR * costs.GENERAL_PROBLEM


def _size_limit(options: SvcOptions) -> int:
    """The most samples that a problem in a batch may have."""
    has_budget = options.slack_budget is not None
    return 0 if has_budget else costs.largest_plain_problem(options.cache_bytes)


def _largest_batched(options: SvcOptions, scheme: Scheme, class_sizes: Indices) -> int:
    """The size of the largest problem that is within the limit, or 0 if none is."""
    sizes = class_sizes[scheme.pairs].sum(axis=1) if scheme.pairwise else class_sizes.sum()[None]
    return int(sizes[sizes <= _size_limit(options)].max(initial=0))


def _blocks_pay(scheme: Scheme, largest: int, groups: list[_Group], cache_bytes: float) -> bool:
    """Blocks hold every kernel value in float64, where the general solver needs some in float32.

    That pays if problems share the values, or if they are so few that it computes them all too.
    """
    n_bytes = _BYTES_PER_ENTRY * sum(len(group.members) ** 2 for group in groups)
    fits_cache = len(groups) == 1 or n_bytes <= cache_bytes
    return fits_cache and (scheme.n_problems > 1 or largest <= costs.SMALL_PROBLEM)


def _group_classes(sizes: Indices, largest: int) -> list[range]:
    """Runs of classes. A class that is too large for any problem of a batch is in none."""
    groups, first, total = [], 0, 0
    for label, size in enumerate(sizes.tolist()):
        if size > largest or (total and total + size > costs.GROUP_SIZE):
            groups.append(range(first, label))
            first, total = label + (size > largest), 0
        if size <= largest:
            total += size
    return [group for group in (*groups, range(first, len(sizes))) if group]


def _with_members(groups: list[range], labels: Indices, sizes: Indices) -> list[_Group]:
    order, ends = np.argsort(labels, kind="stable"), sizes.cumsum()
    return [_Group(own, order[ends[own[0]] - sizes[own[0]] : ends[own[-1]]]) for own in groups]


def _goal(options: SvcOptions, assembly: Assembly, kernel: Kernel, largest: int) -> Goal:
    n_explicit_features = assembly.data.n_features if kernel.is_linear else None
    max_steps = costs.small_problem_steps(largest, n_explicit_features)
    if math.isinf(options.C):
        max_steps = min(max_steps, costs.hard_margin_steps(largest))
    if options.max_iter != -1:
        max_steps = min(max_steps, options.max_iter)
    is_polished = assembly.scheme.n_problems <= costs.MOST_POLISHED_PROBLEMS
    return Goal(float(options.tol), int(max_steps), MOST_POLISHED_POINTS if is_polished else 0)


def _calibration(data: TrainingSet, seed: int) -> Calibration:
    counts = np.ones(len(data.labels)) if data.sample_weight is None else data.sample_weight
    return Calibration(deal_folds(data.labels, seed), counts)


def _task_of_all_samples(scheme: Scheme, order: Indices) -> BatchTask:
    """The one problem of two classes, or those of one-vs-rest."""
    numbers = np.arange(scheme.n_problems)
    runs = np.zeros((len(numbers), 2, 3), np.int64)
    runs[:, 0, 1], runs[:, 0, 2] = len(order), numbers
    positives = numbers + 1 if scheme.n_classes == 2 else numbers
    return BatchTask(numbers, Batch(order, order, runs, positives, scheme.n_slots), (0, 0))


def _pair_tasks(
    scheme: Scheme, groups: list[_Group], sizes: Indices, largest: int, work: float
) -> Iterator[BatchTask]:
    """The pairs of at most ``largest`` samples, by the groups of their two classes."""
    starts = sizes.cumsum() - sizes
    for i, (left, left_members) in enumerate(groups):
        for j, (right, right_members) in enumerate(groups[i:], i):
            first, second = np.array(left)[:, None], np.array(right)
            first, second = np.nonzero((first < second) & (sizes[first] + sizes[second] <= largest))
            if not len(first):
                continue
            first, second = first + left[0], second + right[0]
            runs = np.array(
                [
                    [starts[first] - starts[left[0]], sizes[first], second - 1],
                    [starts[second] - starts[right[0]], sizes[second], first],
                ]
            )
            runs = runs.transpose(2, 0, 1).copy()
            batch = Batch(left_members, right_members, runs, first, scheme.n_slots)
            task = BatchTask(scheme.pair_numbers(first, second), batch, (i, j))
            # The parts of a task between two groups would each compute its block again.
            yield from _divide(task, work) if i == j else [task]


def _divide(task: BatchTask, work: float) -> Iterator[BatchTask]:
    """``work`` is the cost of one problem. No result depends on how the problems are divided."""
    n_problems, batch = len(task.numbers), task.batch
    for span in spans(n_problems, math.ceil(n_problems / count_remote_tasks(n_problems * work))):
        part = batch._replace(runs=batch.runs[span], positives=batch.positives[span])
        yield BatchTask(task.numbers[span], part, task.groups)
