"""Bounds from held-out data that are not one count of errors: groups, pairs, ranks and sizes."""

import bisect
import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from ._checks import check_count, check_real, check_vector, checked_log_delta
from ._inverses import binomial_inverse, kl_inverse, test_set
from ._numerics import upper_root

# The stakes of the betting bound are quantiles of the arcsine law, which lie closest together near
# 0 and 1. Small stakes suit many groups, and large ones suit groups whose rates barely vary.
_N_STAKES = 32
_STAKES = np.sin(np.pi / 2 * (np.arange(_N_STAKES) + 0.5) / _N_STAKES) ** 2
_MOST_SAMPLES = 10**12
# The sign of a difference rests on who errs where two classifiers disagree, so that gets most of δ.
_SHARE_FOR_SIGN = 0.8


def group_rate(rates: ArrayLike, *, delta: float = 0.05) -> float:
    """Bound the mean failure rate within a group, from the rates within held-out groups.

    The groups must be independent draws, and must have played no part in fitting or choosing the
    classifier. The samples within a group may depend on each other in any way.

    This is Waudby-Smith and Ramdas's betting bound. For rates Lᵢ, it is the least μ at which the
    mean, over a fixed grid of stakes c, of Πᵢ (1 - c + c (1 - Lᵢ) / (1 - μ)) reaches 1/δ.

    Parameters
    ----------
    rates : array-like of shape (n_groups,)
        For each group, the share of its samples on which the classifier fails, from 0 to 1.
    delta : float, default=0.05
        The probability that the bound fails, in (0, 1).

    Returns
    -------
    float
        An upper limit on the expected rate within a new group.

    Examples
    --------
    >>> from sklearn_margins import bounds
    >>> round(bounds.group_rate([0.0] * 80 + [0.5] * 20), 3)
    0.161
    """
    rates = check_vector("rates", rates)
    if rates.min() < 0 or rates.max() > 1:
        raise ValueError(f"rates must lie in [0, 1]; got {rates.min():g} to {rates.max():g}.")
    return _betting_limit(*np.unique(rates, return_counts=True), checked_log_delta(delta))


def error_difference(
    n_samples: int, n_only_first: int, n_only_second: int, *, delta: float = 0.05
) -> float:
    """Bound one classifier's true error less another's, from the same held-out samples.

    Let p be the chance that exactly one of the two errs, and θ the chance that it is then the
    first. The difference is p (2θ − 1). This takes Clopper and Pearson's upper limit on θ at 0.8 δ,
    and their limit on p at 0.2 δ, from whichever side makes the product larger. So the bound is
    negative just where McNemar's exact one-sided test favours the first at the level 0.8 δ.

    Parameters
    ----------
    n_samples : int
        The number of held-out samples. They played no part in fitting or choosing either.
    n_only_first, n_only_second : int
        On how many of them only the first classifier errs, and only the second.
    delta : float, default=0.05
        The probability that the bound fails, in (0, 1).

    Returns
    -------
    float
        An upper limit on the difference, from -1 to 1. Below 0, it proves the first the better.

    Examples
    --------
    >>> from sklearn_margins import bounds
    >>> round(bounds.error_difference(2000, 20, 50), 4)
    -0.0055
    """
    n = check_count("n_samples", n_samples, 1)
    first = check_count("n_only_first", n_only_first, 0, n)
    either = first + check_count("n_only_second", n_only_second, 0, n - first)
    for_sign, for_size = checked_log_delta(delta) + np.log([_SHARE_FOR_SIGN, 1 - _SHARE_FOR_SIGN])
    lead = 2 * binomial_inverse(either, first, log_delta=for_sign) - 1 if either else 1.0
    if lead >= 0:
        return lead * binomial_inverse(n, either, log_delta=for_size)
    return lead * (1 - binomial_inverse(n, n - either, log_delta=for_size))


def roc_auc(n_positives: int, n_negatives: int, auc: float, *, delta: float = 0.05) -> float:
    """Bound the area under the ROC curve from below, given its value on held-out samples.

    The true area is the probability that a new positive sample scores higher than a new negative
    one, with a tie counted as half. By Hoeffding's inequality for U-statistics it is at least
    1 - kl⁻¹(1 - auc, ln(1/δ) / n), where n is the size of the smaller class.

    Parameters
    ----------
    n_positives, n_negatives : int
        The numbers of held-out samples in the two classes, each at least 1.
    auc : float
        The area under the ROC curve of those samples.
    delta : float, default=0.05
        The probability that the bound fails, in (0, 1).

    Returns
    -------
    float
        A lower limit on the true area.

    Examples
    --------
    >>> from sklearn_margins import bounds
    >>> round(bounds.roc_auc(200, 5000, 0.95), 3)
    0.903
    """
    n = min(check_count("n_positives", n_positives, 1), check_count("n_negatives", n_negatives, 1))
    return 1 - kl_inverse(1 - check_real("auc", auc, 0, 1, "[]"), -checked_log_delta(delta) / n)


def samples_needed(
    target: float, n_errors: int = 0, *, delta: float = 0.05, grouped: bool = False
) -> int:
    """Find how many held-out samples it takes to certify that a rate is at least `target`.

    Only the samples that the rate is about count: those of the positive class for recall, the
    others for specificity, and those that are predicted as positive for precision.

    With no errors allowed the answer is ln δ / ln `target`, rounded up. That is a bare minimum: a
    threshold for recall then has to lie below every positive sample. Allow some errors to plan
    for a threshold that costs less specificity.

    Parameters
    ----------
    target : float
        The rate to be certified, in (0, 1).
    n_errors : int, default=0
        How many of the samples may be misclassified.
    delta : float, default=0.05
        The probability that the certificate is wrong, in (0, 1).
    grouped : bool, default=False
        Whether to count groups, as :func:`group_rate` does. `n_errors` is then the number of groups
        in which every sample is misclassified.

    Returns
    -------
    int
        The least number of samples, or of groups.

    Examples
    --------
    >>> from sklearn_margins import bounds
    >>> bounds.samples_needed(0.9), bounds.samples_needed(0.9, n_errors=5)
    (29, 103)
    """
    target, log_delta = check_real("target", target, 0, 1), checked_log_delta(delta)
    if not isinstance(grouped, bool | np.bool_):
        raise ValueError(f"grouped must be True or False; got {grouped!r}.")
    k = check_count("n_errors", n_errors, 0, _MOST_SAMPLES - 1)

    def is_enough(n: int) -> bool:
        if grouped:
            return 1 - _betting_limit(np.array([0, 1]), np.array([n - k, k]), log_delta) >= target
        return 1 - test_set(n, k, delta=delta) >= target

    n = bisect.bisect_left(range(_MOST_SAMPLES + 1), True, lo=k + 1, key=is_enough)
    if n > _MOST_SAMPLES:
        raise ValueError(f"target={target!r} needs over {_MOST_SAMPLES:g} samples. Lower it.")
    return n


def _betting_limit(rates: np.ndarray, counts: np.ndarray, log_delta: float) -> float:
    def excess(mean: float) -> float:
        gains = np.outer(_STAKES, (mean - rates) / (1 - mean))
        return float(logsumexp(np.log1p(gains) @ counts)) - math.log(_N_STAKES) + log_delta

    return upper_root(excess, float(np.average(rates, weights=counts)))
