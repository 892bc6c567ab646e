"""From a training set and the parameters to the Bayes point of each binary problem.

The steps are in the modules beside this one: ``bayes_point_weights`` reads the weights,
``bayes_point_kernel`` chooses the kernel, ``bayes_point_choice`` chooses the solver,
``bayes_point_training`` runs it, and ``bayes_point_warnings`` tells the user what went badly.
"""

import math
from typing import NamedTuple

import numpy as np

from .._kernels import Gram, Kernel
from .._multiclass import BinaryProblem, Scheme
from .._runtime.arrays import Floats, Indices
from .._runtime.progress import Progress
from .._solvers.bayes_point.calibration import as_columns, log_odds_factor
from .._solvers.bayes_point.dense import Centre
from .bayes_point_choice import choose_solver, most_pivots, suits_low_rank, surveyed_samples
from .bayes_point_kernel import check_definite, choose_kernel, prior_gram
from .bayes_point_training import Centres, Training, draw_seed
from .bayes_point_warnings import (
    warn_if_noise_collapsed,
    warn_if_perceptrons_cannot_resolve,
    warn_if_rounding_hides_differences,
    warn_if_unconverged,
    warn_of_slow_mixing,
)
from .bayes_point_weights import Weights, read_weights
from .options import BayesPointOptions
from .training_set import TrainingSet

__all__ = ["BayesPointFit", "draw_seed", "fit_bayes_point", "warn_of_slow_mixing"]

# The prior deviation of the logarithm of the factor that gives log odds. EP knows how uncertain f
# is to within a factor of about two, and the perceptrons only guess it.
_CALIBRATION_DEVIATION_OF_EP, _CALIBRATION_DEVIATION_OF_PERCEPTRONS = 0.5, 1.5


class BayesPointFit(NamedTuple):
    """The lists and arrays have an entry for each problem in which both labels occur."""

    solver: str
    kernel: Kernel
    gram: Gram
    prior_scale: float  #: the scale of the intercept's variance and of the noise's grid
    centres: list[Centre]
    factors: Floats  #: from each centre's function to log odds
    offsets: Floats  #: what the class weights add to those log odds
    loo_error: float
    weights: Floats  #: how many times each sample was counted
    whole: bool  #: whether the whole matrix was used, so that there is a posterior


def fit_bayes_point(
    options: BayesPointOptions, data: TrainingSet, problems: list[BinaryProblem]
) -> BayesPointFit:
    """``problems`` are those in which both labels occur."""
    training, weights = _plan_training(options, data, problems)
    solver, labels, surveyed = training.solver, training.labels, training.surveyed
    whole = solver != "perceptron"
    at_once = training.count_dense_problems_at_once()

    seen = data.for_kernel()
    judge = _training_of_setup(options, seen) if data.has_setup else training
    kernel = choose_kernel(options, seen, judge, at_once)
    gram = prior_gram(kernel, data, options)
    if data.has_setup:
        training = training.with_scale_of(gram, np.flatnonzero(data.is_setup))
    if kernel.positive_definite is None:
        check_definite(gram.restrict(surveyed))
    if not whole and suits_low_rank(training, kernel, gram, data):
        solver = "ep"

    by_ep = solver != "perceptron"
    n_tasks = len(problems) if by_ep else options.n_perceptrons
    with Progress("Bayes point", n_tasks, options.verbose) as progress:
        if by_ep:
            task = training.dense_task(gram)._replace(progress=progress)
            warn_if_rounding_hides_differences(task)
            if whole:
                found = training.solve_whole(task, kernel, at_once)
            else:
                rank = most_pivots(kernel, training, data)
                found = training.solve_at_low_rank(task, kernel, gram, rank)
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
        wrong = as_columns(found.held_out * factors + weights.offsets).argmax(axis=1) != labels
        costs = data.class_weight[data.labels]
        loo_error = float(np.average(wrong, weights=weights.observations * costs))
    return BayesPointFit(
        solver=solver,
        kernel=kernel,
        gram=gram,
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
) -> tuple[Training, Weights]:
    signs = np.array([problem.signs for problem in problems])
    labels = np.unique(data.labels, return_inverse=True)[1]
    weights = read_weights(options, data, len(problems))
    solver = choose_solver(options, *signs.shape)
    surveyed = surveyed_samples(len(labels), whole=solver != "perceptron")
    training = Training(
        options,
        solver,
        labels,
        signs,
        weights.counts,
        weights.distinct,
        weights.originals,
        surveyed,
    )
    return training, weights


def _training_of_setup(options: BayesPointOptions, setup: TrainingSet) -> Training | None:
    """The setup samples as a problem of their own, if gamma needs it and it has two classes."""
    classes, labels = np.unique(setup.labels, return_inverse=True)
    if options.gamma != "evidence" or len(classes) < 2:
        return None
    return _plan_training(options, setup, Scheme(len(classes), "ovr").problems(labels))[0]


def _log_odds_factors(found: Centres, labels: Indices, weights: Floats, by_ep: bool) -> Floats:
    """Each problem's f is divided by its own uncertainty, and one factor is fitted to them all."""
    deviations = np.array([centre.deviation for centre in found.centres])
    factor = log_odds_factor(
        as_columns(found.held_out / deviations),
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
