"""The sharp PAC-Bayes bound: Gaussian posteriors that are narrow where it prevents errors.

The theorem holds for all posteriors at once, so every choice in this file is free. A poor one can
loosen the bound, and cannot make it wrong.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize, special

from ... import bounds
from ..._runtime.arrays import Floats, Indices, spans
from ..._runtime.threads import checkpoint, parallel_map
from .known_samples import KnownSamples

# The posterior is narrowed along so many samples. On 1,500, twice as many gained 3% at most.
_MOST_ANCHORS = 512
# The factors t of the precisions τ. The best lay between 1 and 27, and grows with the sample size.
_STRENGTHS = 3.0 ** np.arange(-2, 9)
_LEAST_WEIGHT = 1e-4
# The kernel between the anchors and so many samples takes 8 MB.
_CHUNK = 2048
# The search for the scale looks at no more samples than this. The bound itself uses all.
_MOST_SEARCHED = 2000
# The trapezoidal rule for a mean over a standard Gaussian. With up to 1,000 rival classes, its
# error is below the allowance.
_STEP, _QUADRATURE_ALLOWANCE = 1 / 6, 1e-9
_NODES = _STEP * np.arange(-42, 43)
_NODE_WEIGHTS = _STEP * np.exp(-(_NODES**2) / 2) / math.sqrt(2 * math.pi)


class Shape(NamedTuple):
    """A posterior's covariance, as far as the bound needs it."""

    #: What it adds to the divergence from the prior, for each function.
    divergence: float
    #: The standard deviation of a drawn function at each sample, or NaN if that is not known.
    spreads: Floats


def shapes(
    known: KnownSamples | None, rows: Indices, margins: Floats, n_problems: int = 1
) -> Iterator[Shape]:
    """Ever narrower covariances (I + Σ τᵢ φᵢφᵢᵀ)⁻¹, starting from the prior's.

    τ is large for the samples nearest the boundary, which we call the anchors. ``n_problems`` is
    the number of calls that share the time.
    """
    yield Shape(0.0, np.ones(len(rows)))
    if known is None or not len(seen := np.flatnonzero(known.places[rows] >= 0)):
        return
    places, distances = known.places[rows[seen]], np.abs(margins[seen])
    nearest = np.argsort(distances, kind="stable")[: int(_MOST_ANCHORS / math.sqrt(n_problems)) + 1]
    width = np.quantile(np.abs(margins), 0.25) or 1.0
    roots = np.sqrt(np.exp(-((distances[nearest] / width) ** 2) / 2) + _LEAST_WEIGHT)
    anchors = places[nearest]

    # One eigendecomposition serves all the strengths.
    eigenvalues, vectors = linalg.eigh(known.gram.block(anchors, anchors) * np.outer(roots, roots))
    stretches = np.outer(_STRENGTHS, np.maximum(eigenvalues, 0.0))
    gains, directions = _STRENGTHS[:, None] / (1 + stretches), vectors.T * roots
    variances = np.full((len(_STRENGTHS), len(rows)), np.nan)
    for span in spans(len(seen), _CHUNK):
        checkpoint()
        products = directions @ known.gram.block(anchors, places[span])
        variances[:, seen[span]] = 1 - gains @ products**2
    for stretch, variance in zip(stretches, variances, strict=True):
        divergence = float(np.sum(np.log1p(stretch) - stretch / (1 + stretch))) / 2
        # No direction has less variance than this, so anything lower is rounding.
        least = 1 / (1 + stretch.max())
        yield Shape(max(divergence, 0.0), np.sqrt(np.maximum(variance, least)))


def least_bound(leads: Floats, candidates: Iterator[Shape], delta: float) -> float:
    """The bound at the best scale of the best shape. The shapes are tried until it rises.

    ``leads`` has a row for each sample. For a binary problem that holds its normalised margin. For
    several classes it holds the true class's lead over each rival, normalised in the same way.
    """
    m, n_rivals = leads.shape
    n_functions = 1 if n_rivals == 1 else n_rivals + 1
    step = -(-m // _MOST_SEARCHED)
    searched = np.argsort(leads.min(axis=1), kind="stable")[step // 2 :: step]

    def bound(scale: float, ratios: Floats, shape: Shape) -> float:
        divergence = scale**2 / 2 + n_functions * shape.divergence
        return bounds.pac_bayes_from_kl(m, gibbs_error(scale * ratios), divergence, delta=delta)

    trials: list[tuple[float, float, Shape]] = []
    for shape in candidates:
        # At the largest scale here, the divergence alone puts the bound above 1.
        found = optimize.minimize_scalar(
            bound,
            bounds=(0, 1.5 * math.sqrt(m)),
            args=(_ratios(leads[searched], shape.spreads[searched]), shape),
            options={"xatol": 0.02},
        )
        # The first shape is no guide, since it needs no allowance for unknown samples.
        if len(trials) > 1 and found.fun > trials[-1][0]:
            break
        trials.append((float(found.fun), float(found.x), shape))
    _, scale, shape = min(trials, key=lambda trial: trial[0])
    return bound(scale, _ratios(leads, shape.spreads), shape)


def _ratios(leads: Floats, spreads: Floats) -> Floats:
    """Leads in standard deviations. An unknown one, which is at most 1, is taken at its worst."""
    worst = np.where(leads >= 0, leads, -np.inf)
    return np.where(np.isnan(spreads)[:, None], worst, leads / spreads[:, None])


def gibbs_error(ratios: Floats) -> float:
    """The mean chance that a draw errs, given the leads of its mean in standard deviations."""
    if ratios.shape[1] == 1:
        return float(special.ndtr(-ratios).mean())

    def count_right(span: slice) -> float:
        # Given the noise on the true class's score, the rivals fall short of it independently.
        chances = np.ones((span.stop - span.start, len(_NODES)))
        for lead in ratios[span].T:
            chances *= special.ndtr(lead[:, None] + _NODES)
        return float((chances @ _NODE_WEIGHTS).sum())

    right = sum(parallel_map(count_right, spans(len(ratios), _CHUNK // 4))) / len(ratios)
    return min(1 - right + _QUADRATURE_ALLOWANCE, 1.0)
