"""The one factor that turns the values of f into log odds."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax

from .._runtime.arrays import Floats, Indices
from .ep.sweeps import Approximation
from .outliers import capping_factors

#: In place of the original of a sample whose copies are all separate observations.
OBSERVED = -1
# Φ(z) is close to the logistic function of 1.7 z.
_PROBIT_SLOPE = 1.7
# An error costs in proportion to |f|, so a value three times the others' is already outlying.
_OUTLYING_RATIO = 3.0**2
# The factor is sought within e to this power of the probit's, which is over five prior deviations.
_LOG_RANGE = 8.0


def held_out_scores(
    fit: Approximation, weights: Floats, originals: Indices | None, prior_variances: Floats
) -> Floats:
    """The mean of each sample's score if it had not been observed.

    A copy that stayed in would give the label away, so all that share an original go together.
    """
    if originals is None:
        return fit.cavities.mean

    def of_other_copies(values: Floats) -> Floats:
        groups = originals - OBSERVED
        return np.asarray(np.bincount(groups, values)[groups] - values)

    (mean, variance), precisions = fit.without_sample, weights * fit.sites.precision
    others = of_other_copies(precisions)
    pull = of_other_copies(precisions * fit.sites.mean) - others * mean
    # Dividing out the others' sites widens the cavity, though never beyond the prior.
    with np.errstate(divide="ignore", invalid="ignore"):
        widened = np.fmin(variance / np.maximum(1 - others * variance, 0), prior_variances)
    return np.where(originals == OBSERVED, fit.cavities.mean, mean - widened * pull)


def log_odds_factor(
    held_out: Floats, labels: Indices, weights: Floats, prior_deviation: float
) -> float:
    """The t > 0 for which softmax(t · held_out) best predicts the labels.

    ``held_out`` has a column for each class, in standard deviations, from fits that did not
    see the sample. The model itself implies a factor, which prevails where the samples say little:
    ``prior_deviation`` is the standard deviation of ln t about that.
    """
    # One outlying sample on the wrong side would otherwise flatten the probabilities of all.
    caps = np.sqrt(capping_factors((held_out**2).sum(axis=1), weights, _OUTLYING_RATIO))
    held_out, weights = held_out * caps[:, None], weights * caps
    of_true_class = held_out[np.arange(len(labels)), labels]

    def gradient(log_ratio: float) -> float:
        factor = _PROBIT_SLOPE * np.exp(log_ratio)
        expected = (softmax(factor * held_out, axis=1) * held_out).sum(axis=1)
        return factor * (weights @ (expected - of_true_class)) + log_ratio / prior_deviation**2

    if gradient(-_LOG_RANGE) >= 0 or gradient(_LOG_RANGE) <= 0:
        return _PROBIT_SLOPE
    return float(_PROBIT_SLOPE * np.exp(brentq(gradient, -_LOG_RANGE, _LOG_RANGE, xtol=1e-12)))
