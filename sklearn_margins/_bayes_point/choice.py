"""Which solver ``solver="auto"`` stands for. That depends on the data and the parameters alone."""

import math

import numpy as np

from .._core.data import TrainingSet
from .._core.multiclass import class_logits
from .._kernels import Gram, Kernel
from .._runtime.arrays import Floats, Indices
from .._runtime.progress import Progress
from .ensemble import noise_share, variance_share
from .ep.low_rank import factorise
from .options import BayesPointOptions
from .solvers import Centres, Observations

# EP takes the whole matrix while problems × samples³ is at most this, about a second a sweep.
_MOST_EP_WORK = 4000**3
# Beyond that, problems × samples × pivots² may be this much, which makes a sweep no slower.
_MOST_LOW_RANK_WORK = _MOST_EP_WORK // 6
_FEWEST_PIVOTS = 128
# Without the whole matrix, this many samples choose gamma and the solver, and test a user's kernel.
_SURVEY_SAMPLES = 1000
# A kernel is of low rank if so many pivots leave a typical sample this share of the noise that the
# perceptrons would need. The pivots then see all that the perceptrons could.
_SURVEY_PIVOTS, _LOW_RANK_RESIDUAL = 256, 0.1
# Pivots explain themselves, so the median residual needs this many samples for each of them.
_SAMPLES_PER_PIVOT = 3
# The trial of both solvers is judged on this many samples, and gives EP this many pivots.
_TRIAL_SAMPLES, _TRIAL_PIVOTS = 4000, 512
# In shares of the error of always naming the largest class: perceptrons that err more than the
# first have failed, and a lead below the second is not worth EP's work.
_FAILURE, _LEAST_LEAD = 3 / 4, 1 / 40


def choose_solver(options: BayesPointOptions, n_problems: int, n_samples: int) -> str:
    """The choice by size. ``suits_low_rank`` may yet overrule the perceptrons."""
    if options.label_noise:
        if options.solver not in ("auto", "gibbs"):
            raise ValueError(
                f"solver={options.solver!r} has no label_noise. Use solver='gibbs', or let noise "
                "account for the wrong labels."
            )
        return "gibbs"
    if options.solver != "auto":
        return str(options.solver)
    return "ep" if n_problems * n_samples**3 <= _MOST_EP_WORK else "perceptron"


def surveyed_samples(n_samples: int, whole: bool) -> Indices:
    return np.arange(n_samples) if whole else _shuffled(n_samples)[:_SURVEY_SAMPLES]


def most_pivots(kernel: Kernel, training: Observations, data: TrainingSet) -> int:
    most = max(math.isqrt(_MOST_LOW_RANK_WORK // training.signs.size), _FEWEST_PIVOTS)
    # The intercept is one more feature.
    return min(most, data.X.shape[1] + 1) if kernel.is_linear else most


def suits_low_rank(training: Observations, kernel: Kernel, gram: Gram, data: TrainingSet) -> bool:
    """Whether to go on with EP, on pivots, instead of turning to the perceptrons.

    A kernel with a few strong directions, as unscaled features give, is what the perceptrons
    cannot resolve, and what a few pivots describe well.
    """
    if training.options.solver != "auto" or training.noise == 0:
        return False
    survey = gram.restrict(training.surveyed)
    diagonal = survey.diagonal()
    if not (positive := diagonal > 0).any():
        return False
    max_rank = most_pivots(kernel, training, data)
    rank = min(_SURVEY_PIVOTS, max_rank, len(survey) // _SAMPLES_PER_PIVOT)
    residual = factorise(survey.block, diagonal, rank).residual
    if not residual.any():  # as with a linear kernel on few features: exact, and cheap
        return True

    missed = np.median(residual[positive] / diagonal[positive])
    noise = noise_share(survey, training.signs[:, training.surveyed], training.options.cache_bytes)
    if missed >= _LOW_RANK_RESIDUAL * noise:
        return False
    # On uncentred samples, that noise can exceed all that tells them apart.
    if variance_share(survey) < noise:
        return True
    return _wins_trial(training, kernel, gram, min(_TRIAL_PIVOTS, max_rank))


def _wins_trial(training: Observations, kernel: Kernel, gram: Gram, rank: int) -> bool:
    """Fit both solvers on some samples, and test on others. A tie goes to the perceptrons."""
    order = _shuffled(len(gram))[: _SURVEY_SAMPLES + _TRIAL_SAMPLES]
    seen, unseen = np.split(order, [min(_SURVEY_SAMPLES, len(order) // 2)])
    trial, trial_gram = training.restrict(seen), gram.restrict(seen)
    labels = training.labels[unseen]
    shares = training.weights[unseen] / training.weights[unseen].sum()

    def weighted_errors(found: Centres) -> Floats:
        coefficients = np.array([own.coefficients / own.deviation for own in found.centres])
        prior = training.with_intercept(gram, found.prior_scale)
        logits = class_logits(prior.combine(seen, coefficients.T, unseen).T)
        return shares * (logits.argmax(axis=1) != labels)

    perceptrons = trial.average_perceptrons(kernel, trial_gram, 0, Progress())
    their_errors = weighted_errors(perceptrons)
    guessing_error = 1 - np.bincount(labels, shares).max()
    if not perceptrons.centres[0].converged or their_errors.sum() >= _FAILURE * guessing_error:
        return True
    low_rank = trial.solve_at_low_rank(trial.dense_task(trial_gram), kernel, trial_gram, rank)
    leads = their_errors - weighted_errors(low_rank)
    standard_error = math.sqrt(leads @ leads)
    return bool(leads.sum() > max(_LEAST_LEAD * guessing_error, 2 * standard_error))


def _shuffled(n_samples: int) -> Indices:
    """The seed is fixed, so that the choice of solver does not depend on ``random_state``."""
    return np.random.default_rng(0).permutation(n_samples)
