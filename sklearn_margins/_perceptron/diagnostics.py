"""The warnings of a perceptron's fit."""

import numpy as np

from .._core.data import TrainingSet
from .._core.margins import Margins
from .._core.model import FittedClassifier
from .._kernels.families import SCALING_REMEDY
from .._runtime.arrays import Floats
from .._runtime.notices import warn
from .run import PerceptronOptions

# The noise hides features if their mean square is this many times the variance of a typical one.
# It matters if the model makes more than this share of the errors of naming the largest class.
_UNSCALED_RATIO, _POOR_FIT = 10, 0.25


def explain_stop(options: PerceptronOptions, margins: Margins, n_epochs: int) -> str:
    can_average = options.prediction == "last" and not options.max_support
    aside = " Short of convergence, prediction='averaged' is the more accurate."
    return (
        f"The perceptron still made mistakes in epoch {n_epochs}, the last that "
        f"max_iter={options.max_iter!r} allows. {_remedy(options, margins)}"
        f"{aside if can_average else ''}"
    )


def _remedy(options: PerceptronOptions, margins: Margins) -> str:
    if margins.model.kernel.positive_definite is False:
        return "With an indefinite kernel it may never converge: use another, such as 'rbf'."
    remedies = []
    if options.max_support:
        remedies.append(f"max_support={options.max_support} may be too few: raise it.")
    if options.target_margin:
        remedies.append(f"target_margin={options.target_margin} may be out of reach: lower it.")
    if not options.noise:
        remedies.append("If the classes overlap, use noise='auto'.")
    if remedies:
        return " ".join([*remedies, "Otherwise raise max_iter, or standardise the features."])
    typical = np.median(np.abs(margins.diagonal[margins.labels >= 0]))
    enough = max(typical + 1, 0 if isinstance(options.noise, str) else 10 * options.noise)
    return (
        "With noise it converges in the end: raise max_iter. It needs fewer epochs with "
        f"noise={enough:.2g}, or on standardised features."
    )


def warn_if_noise_hides_features(
    data: TrainingSet, model: FittedClassifier, values: Floats
) -> None:
    """A k(x, x) that grows with x is set by the largest features, and so is its share as noise."""
    if model.kernel.is_distance_based:
        return
    error = np.average(model.winners(values) != data.labels, weights=data.weights)
    of_constant = 1 - np.bincount(data.labels, data.weights).max() / data.weights.sum()
    if model.kernel.has_formula and isinstance(data.X, np.ndarray):
        is_suspect = error > _POOR_FIT * of_constant and _look_unscaled(data.X)
    else:  # Nothing shows the scale of these features, so only a useless fit is reported.
        is_suspect = error >= of_constant > 0
    if is_suspect:
        warn(
            f"The perceptron converged, but gets {error:.0%} of its training samples wrong. "
            "noise='auto' follows the largest features and their distance from 0, and may hide "
            f"the others. {SCALING_REMEDY}."
        )


def _look_unscaled(X: Floats) -> bool:
    variances, varies = X.var(axis=0), np.ptp(X, axis=0) > 0
    mean_square = (variances + X.mean(axis=0) ** 2).mean()
    return bool(varies.any() and mean_square > _UNSCALED_RATIO * np.median(variances[varies]))
