"""From a training set to a fitted Bayes point, with its posterior."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._core.assembly import Assembly, BinaryFit
from .._core.data import TrainingSet
from .._core.evidence import Fit, Part
from .._core.model import FittedClassifier
from .._core.multiclass import BinaryProblem, Scheme, class_logits, per_problem
from .._kernels import Gram, Kernel
from .._runtime.arrays import Floats, Indices, Mask
from .._runtime.progress import Progress
from .calibration import log_odds_factor
from .centre import Centre
from .choice import choose_solver, holds_whole_matrix, surveyed_samples
from .diagnostics import (
    warn_if_noise_collapsed,
    warn_if_perceptrons_cannot_resolve,
    warn_if_rounding_hides_differences,
    warn_if_unconverged,
    warn_of_slow_mixing,
)
from .latent import SparsePosterior
from .options import BayesPointOptions
from .posterior import FittedPosterior
from .prior import check_definite, choose_kernel, prior_gram
from .solvers import Centres, Observations, draw_seed
from .weights import Weights, read_weights

# The prior deviation of the logarithm of the factor that gives log odds. EP knows how uncertain f
# is to within a factor of about two, and the perceptrons only guess it.
_CALIBRATION_DEVIATION_OF_EP, _CALIBRATION_DEVIATION_OF_PERCEPTRONS = 0.5, 1.5


class _Solved(NamedTuple):
    """The lists and arrays have an entry for each problem in which both labels occur."""

    solver: str
    kernel: Kernel
    #: None if the kernel's formula tells all that it could, so that its copy of X is freed early.
    gram: Gram | None
    diagonal: Floats
    prior_scale: float  #: the scale of the intercept's variance and of the noise's grid
    centres: list[Centre]
    factors: Floats  #: from each centre's function to log odds
    offsets: Floats  #: what the class weights add to those log odds
    loo_error: float
    weights: Floats  #: how many times each sample was counted
    whole: bool  #: whether the whole matrix was used, so that there can be draws


def train(data: TrainingSet, options: BayesPointOptions) -> Fit:
    assembly = Assembly.split(options, data)
    numbers = [n for n, problem in enumerate(assembly.problems) if problem.only_sign is None]
    solved = _solve(options, data, [assembly.problems[number] for number in numbers])
    return _assemble(options, assembly, solved, numbers)


def _solve(options: BayesPointOptions, data: TrainingSet, problems: list[BinaryProblem]) -> _Solved:
    """``problems`` are those in which both labels occur."""
    training, weights = _plan_training(options, data, problems)
    solver, labels, surveyed = training.solver, training.labels, training.surveyed
    whole, by_ep = training.is_whole, solver != "perceptron"
    at_once = training.count_dense_problems_at_once()

    seen = data.for_kernel()
    judge = _training_of_setup(options, seen) if data.has_setup else training
    kernel = choose_kernel(options, seen, judge, at_once)
    gram = prior_gram(kernel, data, options)
    if data.has_setup:
        training = training.with_scale_of(gram, np.flatnonzero(data.is_setup))
    if kernel.positive_definite is None:
        check_definite(gram.restrict(surveyed))

    n_tasks = len(problems) if by_ep else options.n_perceptrons
    with Progress("Bayes point", n_tasks, options.verbose) as progress:
        if by_ep:
            at_once = at_once if whole else training.count_cores_at_once()
            task = training.task(kernel, gram)._replace(progress=progress)
            warn_if_rounding_hides_differences(task)
            found = training.find_centres(task, at_once)
            if weights.copies_are_evidence:
                warn_if_noise_collapsed(task, found.centres)
        else:
            warn_if_perceptrons_cannot_resolve(gram.restrict(surveyed))
            seed = draw_seed(options.random_state)
            found = training.average_perceptrons(kernel, gram, seed, progress)
    warn_if_unconverged(solver, found.centres, options)
    warn_of_slow_mixing([centre.effective_size for centre in found.centres], options.n_draws)

    # Copies are no further evidence against the factor's prior.
    evidence = weights.counts * min(weights.observations.sum() / weights.counts.sum(), 1.0)
    factors = _log_odds_factors(found, labels, evidence, by_ep)
    loo_error = math.nan
    if by_ep:
        wrong = class_logits(found.held_out * factors + weights.offsets).argmax(axis=1) != labels
        costs = data.class_weight[data.labels]
        loo_error = float(np.average(wrong, weights=weights.observations * costs))
    return _Solved(
        solver=solver,
        kernel=kernel,
        gram=None if kernel.has_formula and kernel.positive_definite else gram,
        diagonal=gram.diagonal(),
        prior_scale=found.prior_scale,
        centres=found.centres,
        factors=factors,
        offsets=weights.offsets,
        loo_error=loo_error,
        weights=weights.counts,
        whole=whole,
    )


def _plan_training(
    options: BayesPointOptions, data: TrainingSet, problems: list[BinaryProblem]
) -> tuple[Observations, Weights]:
    signs = np.array([problem.signs for problem in problems])
    labels = np.unique(data.labels, return_inverse=True)[1]
    weights = read_weights(options, data, len(problems))
    is_whole = holds_whole_matrix(options, *signs.shape)
    training = Observations(
        options=options,
        solver=choose_solver(options),
        labels=labels,
        signs=signs,
        weights=weights.counts,
        distinct=weights.distinct,
        originals=weights.originals,
        surveyed=surveyed_samples(len(labels), is_whole),
        is_whole=is_whole,
    )
    return training, weights


def _training_of_setup(options: BayesPointOptions, setup: TrainingSet) -> Observations | None:
    """The setup samples as a problem of their own, if gamma needs it and it has two classes."""
    classes, labels = np.unique(setup.labels, return_inverse=True)
    if options.gamma != "evidence" or len(classes) < 2:
        return None
    return _plan_training(options, setup, Scheme(len(classes), "ovr").problems(labels))[0]


def _log_odds_factors(found: Centres, labels: Indices, weights: Floats, by_ep: bool) -> Floats:
    """Each problem's f is divided by its own uncertainty, and one factor is fitted to them all."""
    deviations = np.array([centre.deviation for centre in found.centres])
    factor = log_odds_factor(
        class_logits(found.held_out / deviations),
        labels[found.held_out_samples],
        _representative_weights(found.held_out_samples, labels, weights),
        _CALIBRATION_DEVIATION_OF_EP if by_ep else _CALIBRATION_DEVIATION_OF_PERCEPTRONS,
    )
    return factor / deviations


def _representative_weights(samples: Indices, labels: Indices, weights: Floats) -> Floats:
    """Weights for these samples that give each class its share of the whole training set."""
    own_labels, own_weights = labels[samples], weights[samples]
    shares = np.bincount(labels, weights)[own_labels] / weights.sum()
    class_totals = np.bincount(own_labels, own_weights)[own_labels]
    return own_weights * (shares * own_weights.sum() / class_totals)


def _assemble(
    options: BayesPointOptions, assembly: Assembly, fit: _Solved, problem_numbers: list[int]
) -> Fit:
    """``fit`` covers the problems with these numbers. In each of the others, one label occurs."""
    fits = [BinaryFit.constant(problem) for problem in assembly.problems]
    intercept_variance = fit.prior_scale if options.fit_intercept else 0.0
    for number, centre, factor, offset in zip(
        problem_numbers, fit.centres, fit.factors, fit.offsets, strict=True
    ):
        signs = assembly.problems[number].signs
        fits[number] = _in_log_odds(centre, signs, intercept_variance, factor, offset)
    tables = assembly.tabulate(fits)
    whiteners = [centre.whitener for centre in fit.centres if centre.whitener]
    is_needed = np.full(len(fit.weights), fit.whole)
    for own, _ in whiteners:
        is_needed[own] = True
    model = assembly.model(fit.kernel, tables, also_keep=is_needed, gives_log_odds=True)
    margins = assembly.margins(model, fit.gram, tables, fit.diagonal)
    parts: tuple[Part, ...] = (margins,)
    if fit.whole:
        posterior = _posterior(options, assembly, model, fit, problem_numbers)
        parts = replace(margins, gaussians=posterior.centred_gaussians), posterior
    elif whiteners and not fit.kernel.is_precomputed:
        rows = assembly.data.rows
        pivots = [np.searchsorted(model.support, rows[own]) for own, _ in whiteners]
        shared = _latent_fields(options, model, fit, problem_numbers)
        parts += (SparsePosterior(**shared, pivots=pivots, whiteners=[w for _, w in whiteners]),)

    def for_all_problems(values: list[float]) -> Any:
        figures = np.full(model.scheme.n_problems, np.nan)  # for a class without samples
        figures[problem_numbers] = values
        return per_problem(figures)

    gaussians = [centre.approximation for centre in fit.centres]
    return assembly.fit(
        model,
        fit.gram,
        parts,
        solver_=fit.solver,
        loo_error_=fit.loo_error,
        n_iter_=max(centre.n_iter for centre in fit.centres),
        noise_=for_all_problems([centre.noise for centre in fit.centres]),
        effective_sample_size_=for_all_problems([centre.effective_size for centre in fit.centres]),
        log_evidence_=for_all_problems(
            [own.log_evidence if own else math.nan for own in gaussians]
        ),
    )


def _in_log_odds(
    centre: Centre, signs: Floats, intercept_variance: float, factor: float, offset: float
) -> BinaryFit:
    coefficients, scores = factor * centre.coefficients, factor * centre.scores
    intercept = float(intercept_variance * coefficients.sum())
    weight_norm = math.sqrt(max(float(coefficients @ (signs * scores - intercept)), 0.0))
    return BinaryFit(coefficients, intercept + offset, scores + signs * offset, weight_norm)


def _gross_errors(fit: _Solved) -> Mask | None:
    found = [centre.gross_errors for centre in fit.centres]
    if all(errors is None for errors in found):
        return None
    none = np.zeros(len(fit.weights), bool)
    return np.array([none if errors is None else errors for errors in found])


def _latent_fields(
    options: BayesPointOptions, model: FittedClassifier, fit: _Solved, problem_numbers: list[int]
) -> dict[str, Any]:
    return {
        "model": model,
        "cache_bytes": options.cache_bytes,
        "problem_numbers": problem_numbers,
        "prior_scale": fit.prior_scale,
        "noises": [centre.noise for centre in fit.centres],
        "label_noise": float(options.label_noise),
        "log_odds_factors": fit.factors,
    }


def _posterior(
    options: BayesPointOptions,
    assembly: Assembly,
    model: FittedClassifier,
    fit: _Solved,
    problem_numbers: list[int],
) -> FittedPosterior:
    gaussians = [centre.approximation for centre in fit.centres if centre.approximation]
    is_counted = ~assembly.data.is_setup
    n_counted = max(np.count_nonzero(is_counted), 1)  # weights of 0 may leave none
    errors = [float(gaussian.gibbs_errors[is_counted].sum() / n_counted) for gaussian in gaussians]
    return FittedPosterior(
        **_latent_fields(options, model, fit, problem_numbers),
        n_counted=assembly.data.n_counted,
        solver=fit.solver,
        weights=fit.weights.copy(),
        scale_is_from_setup=assembly.data.has_setup,
        noise_was_chosen=options.noise == "auto",
        gross_errors=_gross_errors(fit),
        site_precisions=np.array([gaussian.sites.precision for gaussian in gaussians]),
        site_means=np.array([gaussian.sites.mean for gaussian in gaussians]),
        multipliers=np.array([gaussian.multipliers for gaussian in gaussians]),
        gaussians=[(error, own.divergence) for error, own in zip(errors, gaussians, strict=True)],
        log_odds_offsets=fit.offsets,
        matrix=assembly.data.X.copy() if fit.kernel.is_precomputed else None,
    )
