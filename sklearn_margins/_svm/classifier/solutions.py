"""Solve all the binary problems of a training set, batch by batch, for one C or a path of them."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from ..._core.assembly import Assembly
from ..._core.multiclass import Scheme
from ..._runtime.arrays import Floats, Indices
from ..._runtime.cluster import distribute
from ..._runtime.compile import allocation_free
from ..._runtime.progress import Progress
from ..options import SvcOptions
from ..solver import Accuracy, KernelMatrix, Plan, SampleSets, Solver
from ..solver.plan import Batch
from ..solver.solution import LinearWeights, opaque
from .binary import TOL_BEFORE_STRETCH, BinaryProblems
from .budget import solve_for_budget
from .folds import cross_validate, shuffled_ranks
from .hinge import Hinges, spreads_of
from .nu import solve_for_nu
from .sigmoid import fit_sigmoids

# At these log odds, a probability rounds to 1 in float64.
_CERTAIN_LOG_ODDS = 40.0
_SEED_LIMIT = 2**31 - 1
_FIGURES = np.dtype(
    [
        *((name, float) for name in ("C", "intercept", "squared_norm", "objective", "duality_gap")),
        ("violation", float),
        # A limit on the error that the solver's updates have left in any score.
        ("score_error", float),
        # How much f varies, if that was asked for.
        ("spread", float),
        # The sigmoid, if probabilities are wanted.
        ("slope", float),
        ("offset", float),
        ("n_steps", np.int64),
        ("status", np.int8),
    ]
)


class Solutions(NamedTuple):
    """The first three arrays are tables of samples by slots or, for a batch, its entries."""

    coefficients: Floats
    scores: Floats
    #: For probabilities, f from the fold that left the sample out. Otherwise it is empty.
    held_out: Floats
    #: A row of ``_FIGURES`` for each problem.
    figures: Any
    #: By the number of the problem, any w that is known more exactly than from the coefficients.
    weights: dict[int, LinearWeights]

    @property
    def have_converged(self) -> bool:
        return not np.count_nonzero(self.figures["status"])


@dataclass(frozen=True)
class _Job:
    """What all the batches share."""

    plan: Plan
    scheme: Scheme
    classes: Any
    #: The scheme's number for each of the plan's problems.
    numbers: Indices
    #: These have an entry for each sample. ``counts`` are the sample weights alone.
    labels: Indices
    weights: Floats
    counts: Floats
    ranks: Indices | None
    #: The coefficients of an earlier fit, as a table.
    guess: Floats | None
    Cs: Sequence[float]
    nu: float | None
    slack_budget: float | None
    fit_intercept: bool
    accuracy: Accuracy
    with_spreads: bool


def solve_all(
    assembly: Assembly,
    options: SvcOptions,
    matrix: KernelMatrix,
    Cs: Sequence[float],
    *,
    guess: Floats | None = None,
    accuracy: Accuracy = Accuracy.POLISHED,
    with_spreads: bool = False,
) -> list[Solutions]:
    """One result for each of the rising ``Cs``, or a single one if ν or a budget finds C."""
    data, scheme, ranks = assembly.data, assembly.scheme, None
    if options.wants_probabilities:
        seed = check_random_state(options.random_state).randint(_SEED_LIMIT)
        ranks = shuffled_ranks(data.labels, int(seed))
    sizes = np.bincount(data.labels, minlength=scheme.n_classes)
    only_signs = scheme.only_signs(sizes)
    numbers = np.isnan(only_signs).nonzero()[0]
    if scheme.pairwise:
        sets = SampleSets(
            data.labels.argsort(kind="stable"), sizes, scheme.pairs.take(numbers, axis=0)
        )
    else:
        sets = SampleSets.whole(len(data.labels), len(numbers))

    with Progress(options.title, len(numbers), options.verbose) as progress:
        plan, batches = Plan.make(
            matrix,
            sets,
            options.solver_settings._replace(tol_share_inside=TOL_BEFORE_STRETCH),
            progress,
            keeps_rows=len(Cs) > 1 or options.nu is not None or ranks is not None,
            one_by_one=bool(options.slack_budget),
        )
        job = _Job(
            plan=plan,
            scheme=scheme,
            classes=data.classes,
            numbers=numbers,
            labels=data.labels,
            weights=data.weights,
            counts=np.ones(len(data.labels)) if data.sample_weight is None else data.sample_weight,
            ranks=ranks,
            guess=guess,
            Cs=[math.inf] if options.slack_budget == 0 else Cs,
            nu=options.nu,
            slack_budget=options.slack_budget,
            fit_intercept=bool(options.fit_intercept),
            accuracy=accuracy,
            with_spreads=with_spreads,
        )
        results = distribute(
            _solve_batch,
            job,
            batches,
            plan.at_once,
            lambda n: progress.report_all(batches[n].numbers),
        )
        path = [_constant_solutions(job, only_signs, C) for C in job.Cs]
        for batch in reversed(batches):  # Each result is freed as soon as it is copied.
            _enter(path, numbers[batch.numbers], *results.pop())
        if progress.is_shown:
            progress.report(0, gap=path[-1].figures["violation"].max())
    return path


def _solve_batch(job: _Job, batch: Batch) -> tuple[Indices, list[Solutions]]:
    """The position of each entry in the flattened tables, and the solutions for each C."""
    solver, scheme, numbers = Solver(job.plan, batch), job.scheme, job.numbers[batch.numbers]
    signs, weights = np.empty((2, len(solver.samples)))
    positions = np.empty(len(signs), np.int64)
    problems = solver.starts, solver.samples, scheme.describe(numbers), scheme.n_slots
    _label_entries(*problems, job.labels, job.weights, signs, weights, positions)
    binary = BinaryProblems(
        solver, signs, weights, job.fit_intercept, lambda n: scheme.name(numbers[n], job.classes)
    )
    optima: Iterable[tuple[Hinges, Floats | float]]
    if job.nu is not None:
        optima = [solve_for_nu(binary, job.nu)]
    elif job.slack_budget:
        optima = [solve_for_budget(binary, job.slack_budget)]
    else:
        guess = None if job.guess is None else job.guess.ravel()[positions]
        optima = _along_path(binary, job.Cs, guess, job.accuracy)
    return positions, [_describe(job, binary, hinges, C) for hinges, C in optima]


@allocation_free
def _label_entries(
    starts: Indices,
    samples: Indices,
    problems: Indices,
    n_slots: int,
    labels: Indices,
    sample_weights: Floats,
    signs: Floats,
    weights: Floats,
    positions: Indices,
) -> None:
    """Fill the last three arrays. ``problems`` come from ``Scheme.describe``."""
    for number in range(len(starts) - 1):
        for t in range(starts[number], starts[number + 1]):
            is_positive = labels[samples[t]] == problems[0, number]
            signs[t], weights[t] = 1.0 if is_positive else -1.0, sample_weights[samples[t]]
            positions[t] = samples[t] * n_slots + problems[1 if is_positive else 2, number]


def _along_path(
    binary: BinaryProblems, Cs: Sequence[float], guess: Floats | None, accuracy: Accuracy
) -> Iterator[tuple[Hinges, float]]:
    """Each solve starts from the last one."""
    solver, hinges = (
        binary.solver,
        binary.solve(binary.bounds_for(Cs[0]), None, accuracy, guess=guess),
    )
    yield hinges, Cs[0]
    for last_C, C in pairwise(Cs):
        start, bounds = hinges.duals.restarted(), binary.bounds_for(C)
        if math.inf > C:
            # Multipliers at their bounds tend to follow them up, and free ones tend to stay.
            is_bounded = np.abs(start.coefficients) >= hinges.upper_bounds
            is_free = (start.coefficients != 0) & ~is_bounded
            follows = solver.reduce(np.add, 1.0 * is_bounded - is_free) > 0
            start = start.stretched(np.where(follows, C / last_C, 1.0), binary.signs)
            is_bounded &= solver.spread(follows)  # Rounding must not lift these off their bounds.
            start.coefficients[is_bounded] = (binary.signs * bounds)[is_bounded]
        hinges = binary.solve(bounds, start, accuracy)
        yield hinges, C


def _describe(job: _Job, binary: BinaryProblems, hinges: Hinges, C: Floats | float) -> Solutions:
    solver, signs = binary.solver, binary.signs
    figures = np.zeros(len(solver.sizes), _FIGURES)
    held_out: Floats = np.zeros(0)
    if job.ranks is not None:
        hinges, held_out = cross_validate(binary, hinges, job.ranks[solver.samples])
        sigmoids, counts = np.empty((2, len(figures))), job.counts[solver.samples]
        fit_sigmoids(solver.starts, held_out, signs * hinges.scores, signs, counts, sigmoids)
        figures["slope"], figures["offset"] = sigmoids
    if job.with_spreads:
        figures["spread"] = spreads_of(hinges, signs)
    duals = hinges.duals
    for name in ("intercept", "violation", "n_steps", "status"):
        figures[name] = duals.figures[name]
    figures["C"], figures["squared_norm"] = C, hinges.squared_norms
    figures["objective"] = hinges.squared_norms / 2 + hinges.losses
    figures["duality_gap"] = hinges.duality_gaps
    if duals.figures["is_general"].any():
        figures["score_error"] = duals.figures["drift"] + solver.reduce(
            np.maximum, duals.rounding_error
        )
    return Solutions(duals.coefficients, hinges.scores, held_out, figures, duals.weights)


def _constant_solutions(job: _Job, only_signs: Floats, C: float) -> Solutions:
    """The optima of the problems in which only one label has any weight. The others are blank."""
    shape = len(job.labels), job.scheme.n_slots
    figures = np.zeros(len(only_signs), _FIGURES)
    figures["C"], figures["intercept"] = C, only_signs
    figures["offset"], figures["spread"] = _CERTAIN_LOG_ODDS * only_signs, np.inf
    held_out = np.zeros(0 if job.ranks is None else shape)
    return Solutions(np.zeros(shape), np.ones(shape), held_out, figures, {})


def _enter(
    path: list[Solutions], numbers: Indices, positions: Indices, parts: list[Solutions]
) -> None:
    for whole, part in zip(path, parts, strict=True):
        for table, entries in zip(whole[:3], part[:3], strict=True):
            if len(entries):
                table.ravel()[positions] = entries
        opaque(whole.figures)[numbers] = opaque(part.figures)
        whole.weights.update({int(numbers[number]): w for number, w in part.weights.items()})
