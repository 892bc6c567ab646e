"""Uniform draws from the largest ball around a classifier that lies in version space."""

import math

import numpy as np
from scipy.linalg import eigh

from ..._core.margins import Margins
from ..._kernels import Gram
from ..._runtime.arrays import Floats
from ..._runtime.threads import checkpoint
from ..matrix import whole_matrix

# An eigenvalue below this share of the largest is taken for rounding, and not for a dimension.
_LEAST_EIGENVALUE_SHARE = 1e-12
# An exponential that falls this slowly is uniform, and its formula never divides by zero.
_LEAST_RATE = 1e-12


def ball_radii(training: Margins) -> Floats:
    if not training.has_weights:
        raise ValueError(f"This classifier has no ball, since {training.why_no_weights}.")
    margins = [problem.normalized_margins() for problem in training.problems(with_setup=True)]
    if not all(len(own) and own.min() > 0 for own in margins):
        raise ValueError(
            "This classifier is not in version space: it has no positive margin in some binary "
            "problem. Fit one that makes no training error, such as MaxMarginSVC(C=np.inf), "
            "or a perceptron with noise=0."
        )
    return np.arcsin([own.min() for own in margins])


def span_coordinates(gram: Gram) -> tuple[Floats, Floats]:
    """The samples' coordinates on orthogonal unit axes of their span, and the eigenvalues."""
    eigenvalues, vectors = eigh(whole_matrix(gram))
    kept = eigenvalues > _LEAST_EIGENVALUE_SHARE * eigenvalues[-1]
    return vectors[:, kept] * np.sqrt(eigenvalues[kept]), eigenvalues[kept]


def draw_from_cap(
    centre: Floats, radius: float, n_draws: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Uniform draws within an angle of ``centre``, as shares of it and steps at right angles."""
    if len(centre) == 1:  # on a line there is no other direction to tilt towards
        return np.ones(n_draws), np.zeros((n_draws, 1))
    angles, length = _draw_angles(len(centre), radius, n_draws, rng), np.linalg.norm(centre)
    steps = rng.standard_normal((n_draws, len(centre)))
    steps -= np.outer(steps @ centre, centre / length**2)
    steps *= (length * np.sin(angles) / np.linalg.norm(steps, axis=1))[:, None]
    return np.cos(angles), steps


def _draw_angles(dimension: int, radius: float, n_draws: int, rng: np.random.Generator) -> Floats:
    """Angles up to ``radius``, with a density in proportion to sin^(dimension − 2).

    Inverting the distribution function would underflow. But the density's logarithm is concave, so
    its tangent at the rim gives an exponential envelope from which to reject.
    """
    power = dimension - 2
    rate = max(power / math.tan(radius), _LEAST_RATE)
    angles = np.empty(0)
    while len(angles) < n_draws:
        checkpoint()
        depths = -np.log1p(rng.random(n_draws) * math.expm1(-rate * radius)) / rate
        log_ratios = power * np.log(np.sin(radius - depths) / math.sin(radius)) + rate * depths
        angles = np.append(angles, radius - depths[rng.random(n_draws) < np.exp(log_ratios)])
    return angles[:n_draws]
