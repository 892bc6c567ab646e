"""From a training set to a fitted support vector machine."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_random_state
from sklearn.utils.extmath import row_norms

from .._fitted.classifier import FittedClassifier, Sigmoids
from .._fitted.provenance import Caveat
from .._fitted.record import TrainingRecord, fields_of
from .._fitted.svm_band import MOST_VALUES, Band
from .._fitted.svm_proof import Prices, nu_masses
from .._fitted.svm_record import NuSvmRecord, SvmRecord
from .._kernels import Gram, Kernel, Layout
from .._kernels.direct import direct_error
from .._multiclass import BinaryProblem
from .._runtime.arrays import Floats, Indices
from .._runtime.cluster import distribute
from .._runtime.progress import Progress
from .._solvers.svm import Status
from .._solvers.svm.classification import sharpening_factor
from .._solvers.svm.classification.batch import BatchResult
from .._solvers.svm.classification.small import FIGURES
from .._solvers.svm.precision import EPS
from ..exceptions import NotSeparableError
from .assembly import Assembly, Fits
from .kernel_checks import has_large_terms
from .options import SvcOptions
from .svc_batches import Batches, run_batch
from .svc_training import (
    SvcJob,
    SvcOutcome,
    SvcTask,
    cost_of_shifting,
    linear_weights,
    share_cache,
    train,
)
from .svm_training import NEARLY_DONE, Grams, complaint, solver_settings
from .training_set import TrainingSet

STARTED_ELSEWHERE = "it started from an earlier fit, whose rows it does not know"
_WARM_STARTED = Caveat("The fit started from an earlier one.", "Fit with warm_start=False.")
# A squared norm that is further below zero than this shows that the kernel is indefinite.
_NEGATIVE_BY_ROUNDING = -1e-9
# A linear fit is repeated if ‖w‖·‖x‖ is above the first of these, and tol times it the second.
_USUAL_SIZE, _MOST_ERROR = 100, 0.1
_AIMED_ERROR, _FINEST_TOL = 1e-3, 1e-9
_SEED_LIMIT = 2**31 - 1


class SvcFit(NamedTuple):
    """The record, and the figures for each binary problem that only attributes report."""

    record: SvmRecord
    n_steps: Indices
    objectives: Floats
    duality_gaps: Floats
    #: The text of the ``ConvergenceWarning`` that the fit calls for, if any.
    warning: str | None


class SvcSolutions:
    """The solutions of all the binary problems, as they come in from batches or one by one."""

    def __init__(self, assembly: Assembly) -> None:
        self.assembly = assembly
        shape = len(assembly.data.rows), assembly.scheme.n_slots
        self.coefficients, self.scores = np.zeros(shape), np.zeros(shape)
        #: For probabilities, f from the fold that left the sample out.
        self.held_out = np.zeros(shape)
        self.figures = np.zeros(assembly.scheme.n_problems, FIGURES)
        #: What the general solver returned, by the number of the problem.
        self.outcomes: dict[int, SvcOutcome] = {}

    def add_batch(self, numbers: Indices, result: BatchResult) -> None:
        self.coefficients.ravel()[result.positions] = result.coefficients
        self.scores.ravel()[result.positions] = result.scores
        if len(result.held_out):
            self.held_out.ravel()[result.positions] = result.held_out
        self.figures[numbers] = result.figures

    def forget_unsolved(self) -> None:
        is_unsolved = ~self.figures["is_solved"]
        self.figures["n_steps"][is_unsolved] = 0
        numbers = self.assembly.scheme.problem_numbers(self.assembly.data.labels)
        self.coefficients[is_unsolved[numbers]] = 0.0

    def add(self, number: int, problem: BinaryProblem, outcome: SvcOutcome) -> None:
        solution, (rows, _, slots) = outcome.solution, problem
        self.outcomes[number] = outcome
        self.coefficients[rows, slots], self.scores[rows, slots] = (
            solution.coefficients,
            solution.scores,
        )
        if outcome.held_out is not None:
            self.held_out[rows, slots] = outcome.held_out
        own = self.figures[number]
        for name in ("intercept", "squared_norm", "objective", "duality_gap", "violation"):
            own[name] = getattr(solution, name)
        own["slope"], own["offset"] = outcome.sigmoid or (0.0, 0.0)
        own["n_steps"] += solution.n_steps
        own["is_solved"] = solution.status is Status.CONVERGED


def fit_svc(
    options: SvcOptions, data: TrainingSet, earlier: FittedClassifier | None, title: str
) -> SvcFit:
    """Solve every binary problem, starting from an ``earlier`` fit on as many samples, if given."""
    fit = _fit_unproved(options, data, earlier, title)
    if tol := _finer_tol(options, fit):
        with suppress(NotSeparableError):
            finer = _fit_unproved(replace(options, tol=tol), data, earlier, title)
            fit = fit if finer.warning else finer
    # A user's matrix is too large to keep, and a user's function should be called only when asked.
    if fit.record.model.kernel.has_formula:
        return fit
    return fit._replace(record=replace(fit.record, band=None, known_proof=fit.record.prove()))


def _finer_tol(options: SvcOptions, fit: SvcFit) -> float | None:
    """The tol that a linear fit needs for its proof, if its features are far from unit scale.

    An error of tol·‖w‖ in w shows in proportion to a sample's length, which a year makes 2,000.
    """
    record = fit.record
    if (
        not record.model.kernel.is_linear
        or fit.warning
        or options.max_iter != -1
        or options.slack_budget
    ):
        return None
    size = record.weight_norms.max() * math.sqrt(np.median(record.diagonal[record.labels >= 0]))
    if not (size > _USUAL_SIZE and options.tol * size > _MOST_ERROR):
        return None
    tol = max(_AIMED_ERROR / size, _FINEST_TOL)
    return tol if tol < options.tol else None


def _fit_unproved(
    options: SvcOptions, data: TrainingSet, earlier: FittedClassifier | None, title: str
) -> SvcFit:
    """Small problems go to the compiled solver in batches.

    The general solver takes the large ones, and any that a batch has given up.
    """
    assembly = Assembly.split(options, data, options.multi_class)
    kernel = data.resolve(options.unresolved_kernel, options.gamma)
    solutions, seed = SvcSolutions(assembly), None
    if options.wants_probabilities:
        seed = int(check_random_state(options.random_state).randint(_SEED_LIMIT))
    is_warm = earlier is not None and earlier.scheme == assembly.scheme
    batches = None if is_warm else Batches.plan(options, assembly, kernel, seed)

    with Progress(title, assembly.scheme.n_problems, options.verbose) as progress:
        if batches:
            _solve_batches(batches, solutions, progress)
            if solutions.figures["is_solved"].all():
                gram, diagonal = batches.job.gram, batches.job.samples.diagonal
                return assemble_svc(options, solutions, kernel, gram, diagonal)
            # A limit on the steps counts from the start, and a margin may have run away.
            if options.max_iter != -1 or math.isinf(options.C) or options.nu:
                solutions.forget_unsolved()
        starts = (
            _coefficient_table(earlier, data) if earlier and is_warm else solutions.coefficients
        )
        grams = Grams.build(kernel, data.X, options.fit_intercept, options.cache_bytes)
        _solve_others(options, grams, solutions, starts, seed, progress)

    fit = assemble_svc(options, solutions, kernel, grams.float64, layout=grams.layout)
    if not is_warm:
        return fit
    record = fit.record.with_caveats(_WARM_STARTED).with_provenance(signature_gap=STARTED_ELSEWHERE)
    return fit._replace(record=record)


def _solve_batches(batches: Batches, solutions: SvcSolutions, progress: Progress) -> None:
    def report(position: int) -> None:
        progress.report_all(batches.tasks[position].numbers, NEARLY_DONE)

    results = distribute(run_batch, batches.job, batches.tasks, batches.at_once, report)
    for task in reversed(batches.tasks):  # Each result is freed as soon as it is copied.
        solutions.add_batch(task.numbers, results.pop())
    solved = np.flatnonzero(solutions.figures["is_solved"])
    progress.report_all(solved, gap=solutions.figures["violation"].max())


def _solve_others(
    options: SvcOptions,
    grams: Grams,
    solutions: SvcSolutions,
    starts: Floats,
    seed: int | None,
    progress: Progress,
) -> None:
    """Run the general solver on the problems that are not solved yet."""
    scheme, data = solutions.assembly.scheme, solutions.assembly.data
    tasks = []
    for number in np.flatnonzero(~solutions.figures["is_solved"]).tolist():
        problem = scheme.problem(number, data.labels)
        start = starts[problem.rows, problem.slots]
        own_seed = None if seed is None else seed + number
        name = scheme.name(number, data.classes)
        tasks.append(SvcTask(number, problem, start if start.any() else None, own_seed, name))
    spare_bytes = options.cache_bytes - grams.float64.n_bytes
    cache_bytes, at_once = share_cache(spare_bytes, [task.problem for task in tasks])
    job = replace(make_job(options, data, grams, cache_bytes), progress=progress)
    outcomes = distribute(
        train, job, tasks, at_once, lambda place: progress.report(tasks[place].number)
    )
    for task, outcome in zip(tasks, outcomes, strict=True):
        solutions.add(task.number, task.problem, outcome)


def make_job(options: SvcOptions, data: TrainingSet, grams: Grams, cache_bytes: float) -> SvcJob:
    return SvcJob(
        grams,
        data.weights,
        data.sample_weight,
        float(options.C),
        options.slack_budget,
        options.nu,
        bool(options.fit_intercept),
        solver_settings(options, cache_bytes),
        verbose=bool(options.verbose),
    )


def assemble_svc(
    options: SvcOptions,
    solutions: SvcSolutions,
    kernel: Kernel,
    gram: Gram | None,
    diagonal: Floats | None = None,
    layout: Layout | None = None,
) -> SvcFit:
    """Give the ``diagonal`` if there is no gram, and the ``layout`` of a linear general solver."""
    assembly, figures, outcomes = solutions.assembly, solutions.figures, solutions.outcomes
    if layout is not None and layout.origin.any():
        diagonal = row_norms(assembly.data.X, squared=True)
    elif diagonal is None:
        assert gram is not None
        diagonal = gram.diagonal()

    squared_norms = figures["squared_norm"]
    weight_norms = np.sqrt(np.maximum(squared_norms, 0.0))
    if not kernel.positive_definite:
        weight_norms[~(squared_norms > _NEGATIVE_BY_ROUNDING)] = np.nan
    fits = Fits(solutions.coefficients, solutions.scores, figures["intercept"].copy(), weight_norms)
    model = assembly.model(kernel, fits, by_class=True)
    gaps = figures["duality_gap"].copy()
    if layout is not None:
        model = _with_linear_weights(model, solutions, layout, gaps)
    is_sparse = sp.issparse(model.support_vectors)
    model = replace(
        model,
        dual_coef=type(model.samples)(model.dual_coef) if is_sparse else model.dual_coef,
        sums_in_sample_order=not kernel.is_linear and has_large_terms(model.dual_coef, diagonal),
        zero_is_positive=True,
        sigmoids=_sigmoids(solutions) if options.wants_probabilities else None,
    )
    Cs = figures["C"].copy() if options.nu else np.full(len(figures), float(options.C))
    for number, outcome in outcomes.items():
        Cs[number] = outcome.C
    data, margins = assembly.data, assembly.record(model, gram, fits, diagonal)
    masses = nu_masses(options.nu, model.scheme, data.labels, data.weights) if options.nu else None
    record = (NuSvmRecord if options.nu else SvmRecord)(
        **fields_of(margins),
        tol=float(options.tol),
        converged=bool(figures["is_solved"].all()),
        has_slack_budget=bool(options.slack_budget),  # A budget of 0 is a hard margin.
        prices=Prices(Cs, masses),
        band=_band(margins, solutions, gram, options),
    )
    warning = complaint([outcome.solution for outcome in outcomes.values()], options)
    return SvcFit(record, figures["n_steps"], figures["objective"], gaps, warning)


def _band(
    record: TrainingRecord, solutions: SvcSolutions, gram: Gram | None, options: SvcOptions
) -> Band:
    data, kernel = solutions.assembly.data, record.model.kernel
    # First the errors of computing f afresh, and then those of the general solver's updates.
    share = gram.relative_error() if gram else direct_error(kernel, data.n_features)
    largest = (gram.diagonal() if gram else record.diagonal).max()
    terms = 1 + np.abs(record.model.dense_dual_coef).sum() * largest
    errors = np.full(len(solutions.figures), (share + (len(data.rows) + 4) * EPS) * terms)
    for number, outcome in solutions.outcomes.items():
        errors[number] += outcome.solution.score_error
    band = Band(
        rows=data.rows,
        weights=data.weights,
        samples=data.X,
        score_errors=errors,
        cache_bytes=options.cache_bytes,
    ).narrowed(record, options.tol, MOST_VALUES)
    # Under a user's kernel the proof does not wait, so there is no need for a copy.
    if band.clearance or not kernel.has_formula:
        return band
    kept = record.provenance.samples
    return replace(band, samples=data.X.copy() if kept is None else kept)


def _with_linear_weights(
    model: FittedClassifier, solutions: SvcSolutions, layout: Layout, gaps: Floats
) -> FittedClassifier:
    """Take w from the general solver, which knows it more exactly than the coefficients give it.

    It worked on centred samples. Moving back changes the intercepts, and adds to the ``gaps``.
    """
    data, outcomes = solutions.assembly.data, solutions.outcomes
    numbers = list(outcomes)
    coef = linear_weights(list(outcomes.values()), data.X, layout)
    intercepts = model.intercepts.copy()
    if layout.origin.any():
        intercepts[numbers] -= layout.columns.narrow(coef) @ layout.origin
        for number, outcome in outcomes.items():
            weights = data.weights[model.scheme.problem(number, data.labels).rows]
            gaps[number] += cost_of_shifting(outcome, weights, layout.origin)
    if len(numbers) < len(intercepts):  # The others come from batches.
        both = [model.expansion.coef, coef]
        rows = np.arange(len(intercepts))
        rows[numbers] = len(intercepts) + np.arange(len(numbers))
        coef = (type(coef)(sp.vstack(both)) if sp.issparse(coef) else np.vstack(both))[rows]
    return replace(model, coef=coef, intercepts=intercepts)


def _coefficient_table(model: FittedClassifier, data: TrainingSet) -> Floats:
    """An earlier model's coefficients, for each of these samples and each slot."""
    table = np.zeros((data.n_given, model.scheme.n_slots))
    table[model.support] = model.dense_dual_coef.T
    return table[data.rows]


def _sigmoids(solutions: SvcSolutions) -> Sigmoids:
    """The fitted slopes and offsets, with libsvm's signs."""
    scheme, figures = solutions.assembly.scheme, solutions.figures
    factor = _sharpening(solutions) if scheme.pairwise else 1.0
    slopes, offsets = factor * figures["slope"], factor * figures["offset"]
    return Sigmoids(A=-slopes, B=offsets if scheme.n_classes == 2 else -offsets)


def _sharpening(solutions: SvcSolutions) -> float:
    """The one factor on all the pairs' sigmoids, from the samples that the folds held out."""
    scheme, data, figures = solutions.assembly.scheme, solutions.assembly.data, solutions.figures
    numbers = scheme.problem_numbers(data.labels)
    log_odds = figures["slope"][numbers] * solutions.held_out + figures["offset"][numbers]
    log_odds[np.arange(scheme.n_slots) < data.labels[:, None]] *= -1  # the pair's second class
    # No fold is without the only sample of a class, and few are without every copy of a sample.
    _, places, n_copies = np.unique(data.signatures, return_inverse=True, return_counts=True)
    was_unseen = (np.bincount(data.labels)[data.labels] > 1) & (n_copies[places] == 1)
    weights = np.ones(len(data.rows)) if data.sample_weight is None else data.sample_weight
    return sharpening_factor(log_odds, was_unseen * weights / weights.mean())
