"""The warnings of a Bayes point's fit."""

import math

from sklearn.exceptions import ConvergenceWarning

from .._kernels import Gram
from .._kernels.families import SCALING_REMEDY
from .._runtime.notices import warn
from .centre import Centre, Task
from .ensemble import variance_share
from .options import BayesPointOptions

# Below this share of k(x, x), the samples' variance in feature space is lost to rounding, or to
# the perceptrons, whose every step then swings f by more than the samples differ.
_LEAST_VARIANCE, _LEAST_VARIANCE_FOR_PERCEPTRONS = 1e-11, 5e-3
# With less noise than this share of that variance, the model allows next to no training error.
_COLLAPSED_NOISE = 2.0**-10
# A mean of fewer independent draws is rough, unless the user asked for so few that this share of
# them is fewer still.
_LEAST_EFFECTIVE_SIZE, _LEAST_EFFECTIVE_SHARE = 20, 0.1


def warn_if_rounding_hides_differences(task: Task) -> None:
    if task.feature_variance < _LEAST_VARIANCE * task.matrix.diagonal().min():
        warn(
            "The kernel has nearly the same value for all pairs of samples, so rounding hides "
            f"their differences. {SCALING_REMEDY}, or raise gamma."
        )


def warn_if_perceptrons_cannot_resolve(gram: Gram) -> None:
    if variance_share(gram) < _LEAST_VARIANCE_FOR_PERCEPTRONS:
        warn(
            "The kernel has nearly the same value for all pairs of samples, so the perceptrons may "
            f"do no better than chance. {SCALING_REMEDY}, raise gamma, or use solver='auto' with "
            "some noise."
        )


def warn_if_noise_collapsed(task: Task, centres: list[Centre]) -> None:
    """For a noise that was chosen with sample weights taken as numbers of observations."""
    if min(centre.noise for centre in centres) < _COLLAPSED_NOISE * task.feature_variance:
        warn(
            "noise='auto' found next to no noise, because most sample weights are whole numbers "
            "above 1, and a weight of k counts as k observations that all agree. If the weights "
            "express importance, divide them by their mean, or use class_weight. If they are "
            "counts, the fit is as it should be."
        )


def warn_if_unconverged(solver: str, centres: list[Centre], options: BayesPointOptions) -> None:
    if all(centre.converged for centre in centres):
        return
    if solver == "perceptron":
        message = (
            f"Not every perceptron converged in max_iter={options.max_iter} epochs. Raise "
            "max_iter, or use solver='ep'."
        )
    else:
        message = (
            f"Expectation propagation did not settle in max_iter={options.max_iter} sweeps, in "
            "spite of damping. Raise max_iter or tol."
        )
    if options.noise != "auto":
        message += " If the noise is too small for these data, use noise='auto'."
    warn(message, ConvergenceWarning)


def warn_of_slow_mixing(effective_sizes: list[float], n_draws: int) -> None:
    least = min(effective_sizes)
    if not math.isnan(least) and least < min(
        _LEAST_EFFECTIVE_SIZE, _LEAST_EFFECTIVE_SHARE * n_draws
    ):
        warn(
            f"The sampler's {n_draws} draws are worth about {least:.0f} independent ones. Raise "
            "n_draws, or use noise='auto' if a small noise makes version space thin.",
            ConvergenceWarning,
        )
