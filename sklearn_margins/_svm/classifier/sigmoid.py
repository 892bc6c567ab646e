"""Probabilities from decision values: Platt's sigmoid for each binary problem."""

from functools import cache

import numpy as np
from scipy.optimize import brentq

from ..._runtime.arrays import Floats, Indices
from ..._runtime.compile import compiled, inlined, inner

# The sigmoid stands if the training samples bear out this share of its log odds. With a small C
# the full model's values are 5/4 of the folds', which is no reason to change it.
_LEAST_TRUST = 0.5
# Bisection finds the share that they do bear out, to a part in 10⁹.
_N_BISECTIONS = 30
# The log odds rise by at least this much over the range of f, so that probabilities rank samples as
# f does. That adds less than this to the log loss, and float64 still tells 10¹¹ levels apart.
_LEAST_RISE = 1e-4
# A narrower range of f counts as this wide, so that rounding in a constant f is not magnified.
_LEAST_RANGE = 1e-6
# Decision values that differ by less than this differ only by rounding.
_LEAST_SPREAD = 1e-12
# Newton's method ends when a step promises less than this gain in the mean loss. The limits on
# the number of steps and on their length are a backstop, and the ridge keeps a step finite.
_LEAST_GAIN, _MOST_NEWTON_STEPS, _SHORTEST_STEP, _RIDGE = 1e-9, 200, 1e-12, 1e-12
# The prior deviation of the logarithm of the sharpening factor. It keeps a few samples, to which
# the sigmoids were fitted already, from claiming certainty. The factor is sought up to the second.
_SHARPENING_DEVIATION, _MOST_SHARPENING = 0.25, 32.0
# The factor stops rising once a rise of its logarithm saves less log loss than this, per unit. A
# smaller gain may come only from the folds' fewer samples, or from the shortcut for the coupling.
_LEAST_SHARPENING_GAIN = 0.1
_SHARPENING_TOL = 1e-6


@compiled
def fit_sigmoids(
    starts: Indices, held_out: Floats, fitted: Floats, signs: Floats, weights: Floats, out: Floats
) -> None:
    """Write each problem's slope and offset to the two rows of ``out``."""
    for number in range(len(starts) - 1):
        own = slice(starts[number], starts[number + 1])
        sigmoid = _fit_sigmoid(held_out[own], fitted[own], signs[own], weights[own])
        out[0, number], out[1, number] = sigmoid


@inlined
def _fit_sigmoid(
    held_out: Floats, fitted: Floats, signs: Floats, weights: Floats
) -> tuple[float, float]:
    """Slope > 0 and offset with P(+1) = expit(slope·f + offset), on Platt's softened labels.

    The sigmoid is fitted to the ``held_out`` values of the folds' models, but will be applied to
    the full model, whose values at the same samples are ``fitted``. Where f is nearly flat, the
    models can differ by more than f varies, and a steep sigmoid would turn that difference into
    certainty. So it is drawn towards the classes' shares if it is too sure even of ``fitted``.

    Where the held-out values show no trend, or the wrong one, the best slope would be zero. A tiny
    one takes its place, which gives nearly the classes' shares and keeps the order of f.
    """
    n, positive, negative = len(signs), 0.0, 0.0
    low, high = np.inf, -np.inf
    for t in range(n):
        positive += weights[t] if signs[t] > 0 else 0.0
        negative += weights[t] if signs[t] < 0 else 0.0
        # The range includes the held-out values, as new samples may lie beyond the fitted ones.
        low, high = min(low, fitted[t], held_out[t]), max(high, fitted[t], held_out[t])
    # The softening counts samples. Weights that sum to 1, as boosting's do, are not one sample.
    unit = min((positive + negative) / n, 1.0)
    positive, negative = positive / unit, negative / unit
    of_positive, of_negative = (positive + 1) / (positive + 2), 1 / (negative + 2)
    targets, shares = np.empty(n), np.empty(n)
    for t in range(n):
        targets[t] = of_positive if signs[t] > 0 else of_negative
        shares[t] = weights[t] / unit / (positive + negative)
    for_positive = positive * of_positive + negative * of_negative
    for_negative = positive / (positive + 2) + negative * (1 - of_negative)
    prior = np.log(for_positive) - np.log(for_negative)

    slope, offset = _logistic_regression(held_out, targets, shares, prior)
    trust = _trust(slope, offset - prior, prior, fitted, signs, shares)
    least_slope = _LEAST_RISE / max(high - low, _LEAST_RANGE)
    if trust * slope < least_slope:
        return least_slope, prior - least_slope * (low + high) / 2
    return trust * slope, prior + trust * (offset - prior)


@inner
def _trust(
    slope: float, shift: float, prior: float, fitted: Floats, signs: Floats, shares: Floats
) -> float:
    """How much of the log odds ``slope``·f + ``shift`` to add to the ``prior`` ones.

    It is 1, unless that is far too sure of ``fitted``. The labels are not softened here. A model
    is surer of its own samples than of held-out ones, and to be sure and right is no fault.
    """
    low, high, trust = 0.0, _LEAST_TRUST, _LEAST_TRUST
    for _ in range(_N_BISECTIONS):
        derivative = 0.0  # of the loss, with respect to the trust
        for t in range(len(fitted)):
            log_ratio = slope * fitted[t] + shift
            p = 1 / (1 + np.exp(-prior - trust * log_ratio))
            derivative += shares[t] * log_ratio * (p - (signs[t] > 0))
        if derivative <= 0 and trust == _LEAST_TRUST:
            return 1.0
        low, high = (trust, high) if derivative < 0 else (low, trust)
        trust = (low + high) / 2
    return low


@inlined
def _logistic_regression(
    values: Floats, targets: Floats, shares: Floats, prior: float
) -> tuple[float, float]:
    """The slope, at least 0, and the offset, by Newton's method from the ``prior`` log odds."""
    centre, spread, x = 0.0, 0.0, np.empty(len(values))
    for value in values:
        centre += value / len(values)
    for value in values:
        spread = max(spread, abs(value - centre))
    if spread < _LEAST_SPREAD:
        return 0.0, prior
    for t in range(len(x)):
        x[t] = (values[t] - centre) / spread

    slope, offset = 0.0, prior
    loss, gain, slope_step, offset_step = _newton_step(x, targets, shares, slope, offset)
    for _ in range(_MOST_NEWTON_STEPS):
        if gain < _LEAST_GAIN or max(abs(slope_step), abs(offset_step)) < _SHORTEST_STEP:
            break
        trial = _newton_step(x, targets, shares, slope - slope_step, offset - offset_step)
        if trial[0] <= loss:
            slope, offset = slope - slope_step, offset - offset_step
            loss, gain, slope_step, offset_step = trial
        else:
            slope_step, offset_step = slope_step / 2, offset_step / 2
    if slope <= 0:  # The loss is convex, so the best slope that is allowed is zero.
        return 0.0, prior
    return slope / spread, offset - slope * centre / spread


@inner
def _newton_step(
    x: Floats, targets: Floats, shares: Floats, slope: float, offset: float
) -> tuple[float, float, float, float]:
    """The mean loss, the gain that Newton's step promises, and that step's two parts."""
    loss = by_slope = by_offset = mixed = 0.0
    slope_curvature = offset_curvature = _RIDGE
    for t in range(len(x)):
        logit = slope * x[t] + offset
        decay = np.exp(-abs(logit))
        p = (1.0 if logit > 0 else decay) / (1 + decay)
        loss += shares[t] * (max(logit, 0.0) - targets[t] * logit + np.log1p(decay))
        miss, curvature = shares[t] * (p - targets[t]), shares[t] * decay / (1 + decay) ** 2
        by_slope, by_offset = by_slope + miss * x[t], by_offset + miss
        slope_curvature += curvature * x[t] * x[t]
        mixed, offset_curvature = mixed + curvature * x[t], offset_curvature + curvature
    determinant = slope_curvature * offset_curvature - mixed * mixed
    slope_step = (offset_curvature * by_slope - mixed * by_offset) / determinant
    offset_step = (slope_curvature * by_offset - mixed * by_slope) / determinant
    return loss, by_slope * slope_step + by_offset * offset_step, slope_step, offset_step


def sharpening_factor(log_odds: Floats, weights: Floats) -> float:
    """The factor, at least 1, on all the pairs' log odds that best predicts the classes.

    Platt's softened labels leave a pair of small classes in some doubt however far apart they are,
    and a class's doubts about all its rivals add up. ``log_odds`` is samples × rivals: the held-out
    log odds of each sample's own class against each other class.

    That class's probability is taken as 1 / (1 + Σ odds against it). ``couple_pairs`` gives the
    same where the pairs agree with each other, but needs all the pairs, and a linear system.
    """
    least = log_odds.min(axis=1, keepdims=True).clip(max=0)  # keeps the odds from overflowing
    shifted, least_gain = least - log_odds, _LEAST_SHARPENING_GAIN * weights.sum()

    @cache
    def gradient(log_factor: float) -> float:
        factor = np.exp(log_factor)
        against = np.exp(factor * shifted)
        totals = np.exp(factor * least[:, 0]) + against.sum(axis=1)
        gains = np.einsum("ij,ij->i", against, log_odds) / totals
        gain = factor * (weights @ gains) - least_gain
        return float(log_factor / _SHARPENING_DEVIATION**2 - gain)

    if gradient(0.0) >= 0:
        return 1.0
    most = np.log(_MOST_SHARPENING)
    return (
        _MOST_SHARPENING
        if gradient(most) <= 0
        else float(np.exp(brentq(gradient, 0.0, most, xtol=_SHARPENING_TOL)))
    )
