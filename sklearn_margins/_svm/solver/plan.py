"""Cut a fit's problems into batches: a large problem alone, and small ones together."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ..._kernels.direct import direct_diagonal
from ..._runtime.arrays import Floats, Indices, spans
from ..._runtime.cluster import count_remote_tasks
from ..._runtime.memory import share_cache
from ..._runtime.progress import Progress
from ..._runtime.threads import parallel_map
from . import costs
from .matrix import KernelMatrix
from .rows import Blocks
from .settings import MOST_POLISHED_POINTS, Method, SolverSettings

# A small problem typically takes a step for each point, and uses this share of its kernel rows.
_TYPICAL_SHARE_OF_ROWS = 0.3
# A cache is ample if it holds half of a large problem's matrix in float32, or a small one's whole.
_BYTES_IF_LARGE, _BYTES_IF_SMALL = 2, 8
# A batch heeds Ctrl-C by itself, so more work than this needs no further tasks. Only its memory, at
# about 100 bytes an entry, limits its size.
_MOST_DIVIDED, _MOST_ENTRIES = 4.7e8, 2**16


class SampleSets(NamedTuple):
    """Which samples the problems have. Each has those of one set, followed by those of another."""

    #: The samples of the first set, then those of the second, and so on.
    samples: Indices
    sizes: Indices
    #: For each problem, the numbers of its two sets. The first is never the larger number.
    pairs: Indices

    @property
    def has_copies(self) -> bool:
        """Whether the problems have one set twice, as a regression's has."""
        return bool(self.pairs[0, 0] == self.pairs[0, 1])

    @classmethod
    def whole(cls, n_samples: int, n_problems: int = 1, n_copies: int = 1) -> Self:
        """Each problem has all the samples, once or twice."""
        pairs = np.zeros((n_problems, 2), np.int64)
        pairs[:, 1] = n_copies == 1
        return cls(np.arange(n_samples), np.array([n_samples, 0]), pairs)


class Batch(NamedTuple):
    #: The numbers of its problems, among those of the fit.
    numbers: Indices
    #: For each problem and each of its two sets: where that starts in ``samples``, and its size.
    runs: Indices
    #: For small problems, the groups that their first and their second sets are in.
    groups: tuple[int, int] | None = None


@dataclass(frozen=True)
class Plan:
    """What all the batches of a fit share."""

    matrix: KernelMatrix
    samples: Indices
    #: With each batch's share of the cache.
    settings: SolverSettings
    at_once: int
    n_problems: int
    has_copies: bool
    #: k(x, x) for each sample, as the small problems see it if there are any.
    diagonal: Floats
    #: The most points in a small problem, or 0 if there is none.
    largest_small: int
    #: The samples, if the small problems' rows are computed straight from them.
    features: Floats | None
    #: Otherwise they are copied from blocks. A group is a run of sets, as a slice of ``samples``.
    groups: list[slice]
    own_blocks: list[Floats]
    keeps_rows: bool
    progress: Progress

    @classmethod
    def make(
        cls,
        matrix: KernelMatrix,
        sets: SampleSets,
        settings: SolverSettings,
        progress: Progress,
        *,
        keeps_rows: bool = False,
        one_by_one: bool = False,
    ) -> tuple[Self, list[Batch]]:
        """``keeps_rows`` says that each problem will be solved several times, with other bounds.

        ``one_by_one`` gives each problem a batch of its own. No result depends on the batches.
        """
        runs = np.array([sets.sizes.cumsum() - sets.sizes, sets.sizes]).T.take(sets.pairs, axis=0)
        sizes = runs[:, 0, 1] + runs[:, 1, 1]
        limit = costs.largest_plain_problem(settings.cache_bytes, sets.has_copies)
        is_small = sizes <= (limit if settings.method is Method.AUTO else 0)
        largest = int(sizes[is_small].max(initial=0))

        features = matrix.features if largest else None
        groups, blocks = [slice(0, len(sets.samples))], []
        if largest and features is None:
            groups = _group_sets(sets.sizes, largest)
            if one_by_one or not _blocks_pay(matrix, groups, sizes, largest, settings.cache_bytes):
                is_small[:], largest = False, 0
            else:
                members = [sets.samples[group] for group in groups]
                blocks = parallel_map(matrix.grams.float64.symmetric_block, members)

        large = (~is_small).nonzero()[0]
        batches = [Batch(numbers, runs[numbers]) for numbers in large[:, None]]
        keeps_rows = keeps_rows and features is not None
        if largest:
            width = 0 if features is None else features.shape[1]
            n_rows = int(_TYPICAL_SHARE_OF_ROWS * largest)
            work = costs.small_problem(largest, largest, n_rows, width) * (1 + keeps_rows)
            most = (
                costs.KEPT_ROW_BYTES // (8 * largest**2) if keeps_rows else _MOST_ENTRIES // largest
            )
            for batch in _by_groups(is_small.nonzero()[0], runs, groups):
                batches += _divide(batch, work, 1 if one_by_one else int(most))

        gram = matrix.grams.float64 if len(large) or blocks else None
        if features is not None:
            diagonal = direct_diagonal(matrix.kernel, features)
        else:
            assert gram is not None
            diagonal = gram.diagonal()
        spare = settings.cache_bytes - (gram.n_bytes if gram else 0)
        ample = max(_BYTES_IF_LARGE * int(sizes.max()) ** 2, _BYTES_IF_SMALL * largest**2)
        share, at_once = share_cache(spare, ample, len(sizes))
        plan = cls(
            matrix=matrix,
            samples=sets.samples,
            settings=settings._replace(cache_bytes=share),
            at_once=at_once,
            n_problems=len(sizes),
            has_copies=sets.has_copies,
            diagonal=diagonal,
            largest_small=largest,
            features=features,
            groups=groups,
            own_blocks=blocks,
            keeps_rows=keeps_rows,
            progress=progress,
        )
        return plan, batches

    @property
    def most_polished(self) -> int:
        """The most points in a small problem that is solved to rounding."""
        return MOST_POLISHED_POINTS if self.n_problems <= costs.MOST_POLISHED_PROBLEMS else 0

    def blocks(self, groups: tuple[int, int]) -> Blocks:
        """The kernel values that the small problems between these two groups need."""
        first, second = (self.own_blocks[group] for group in groups)
        if groups[0] == groups[1]:
            return Blocks(first, first, first)
        rows, columns = (self.samples[self.groups[group]] for group in groups)
        return Blocks(first, self.matrix.grams.float64.block(rows, columns), second)


def _group_sets(sizes: Indices, largest: int) -> list[slice]:
    """A set that is too large for any small problem is in no group."""
    groups, first, position = [], 0, 0
    for size in sizes.tolist():
        if size > largest or (size and position - first + size > costs.GROUP_SIZE):
            groups.append(slice(first, position))
            first = position + (size if size > largest else 0)
        position += size
    return [group for group in (*groups, slice(first, position)) if group.stop > group.start]


def _blocks_pay(
    matrix: KernelMatrix, groups: list[slice], sizes: Indices, largest: int, cache_bytes: float
) -> bool:
    """Blocks hold every kernel value in float64, where the general solver needs some in float32.

    That pays if problems share the values, or if they are so few that it computes them all too.
    A lone problem with few support vectors would take up to three times as long with blocks.
    """
    lengths = [group.stop - group.start for group in groups]
    if len(groups) > 1 and 8 * sum(length**2 for length in lengths) > cache_bytes:
        return False
    if len(sizes) == 1:
        return sum(lengths) <= costs.SMALL_PROBLEM
    return not matrix.kernel.has_formula or costs.whole_blocks_pay(largest, matrix.grams.float64)


def _by_groups(numbers: Indices, runs: Indices, groups: list[slice]) -> list[Batch]:
    """A batch for each pair of groups."""
    if len(groups) == 1:
        return [Batch(numbers, runs.take(numbers, axis=0), (0, 0))]
    found = np.searchsorted([group.start for group in groups], runs[numbers, :, 0], "right") - 1
    keys = found[:, 0] * len(groups) + found[:, 1]
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    parts = zip(distinct.tolist(), np.split(numbers[order], starts[1:]), strict=True)
    return [Batch(own, runs[own], divmod(key, len(groups))) for key, own in parts]


def _divide(batch: Batch, work: float, most_problems: int) -> list[Batch]:
    """``work`` is about the cost of one problem. Later solves count for little, as they are
    mostly Python, which threads cannot share."""
    n_problems = len(batch.numbers)
    # The parts of a batch between two groups would each compute its block again.
    if n_problems == 1 or (batch.groups and batch.groups[0] != batch.groups[1]):
        return [batch]
    step = min(
        math.ceil(n_problems / count_remote_tasks(min(n_problems * work, _MOST_DIVIDED))),
        most_problems,
    )
    return [Batch(batch.numbers[s], batch.runs[s], batch.groups) for s in spans(n_problems, step)]
