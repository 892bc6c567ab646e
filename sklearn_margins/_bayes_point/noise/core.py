"""Rough EP at a fraction of the cost, on the *core*: the samples whose labels are in some doubt.

A sample that the others place far on its own side has almost no site. On clean data that is most
of them, and a sweep without them costs far less, as its work grows with the cube of the samples.
The result only guides the search for the noise and starts the real EP, which has all the samples.
"""

from typing import NamedTuple

import numpy as np

from ..._runtime.arrays import Floats, Indices, Mask
from ..._runtime.linalg import column_squares, invert_lower, multiply
from ..ep.gaussian import Cavities, Sites, site_factor
from ..ep.posterior import Posterior
from ..ep.sweeps import Approximation, first_sites, log_likelihoods, propagate

# The first core has up to so many samples of each label.
_FIRST_PER_LABEL = 48
# A sample is in doubt if its label costs this much log likelihood: 2 deviations from the boundary.
_DOUBT = 0.023
# The core grows by at most the first share of itself at a time, since each new sample settles the
# doubts of many others. It is complete when it would grow by less than the second.
_MOST_GROWTH, _LEAST_GROWTH = 0.6, 0.1
# A core of more than this share of the samples saves too little.
_LARGEST_SHARE = 0.6
# The evidence is stationary in the sites, so rough ones give it well.
_ROUGH_TOL = 0.05


class Rough(NamedTuple):
    sites: Sites
    cavity_variances: Floats
    log_evidence: float


class Core:
    """One problem's core. It is kept from one noise to the next, and only ever grows."""

    def __init__(self, posterior: Posterior) -> None:
        self._members: Mask = np.full(len(posterior.signs), not posterior.is_large_and_plain)
        for sign in (1, -1):
            own = np.flatnonzero(posterior.signs == sign)
            self._members[own[:: len(own) // _FIRST_PER_LABEL + 1]] = True

    @property
    def is_everyone(self) -> bool:
        return bool(self._members.mean() > _LARGEST_SHARE)

    def propagate(self, posterior: Posterior, max_sweeps: int, start: Sites | None = None) -> Rough:
        while not self.is_everyone:
            inside, outside = np.flatnonzero(self._members), np.flatnonzero(~self._members)
            part = posterior.with_weights(posterior.weights * self._members)
            own_start = start and Sites(start.precision[inside], start.mean[inside])
            fit = propagate(part, _ROUGH_TOL, max_sweeps, own_start)
            cavities = _cavities_of_all(posterior, part, fit, inside, outside)
            start = first_sites(posterior, cavities)
            start.precision[inside], start.mean[inside] = fit.sites

            doubts = -(posterior.weights * log_likelihoods(posterior, cavities))[outside]
            n_doubtful = np.count_nonzero(doubts > _DOUBT * min(posterior.weights.max(), 1.0))
            if n_doubtful < _LEAST_GROWTH * len(inside):
                return Rough(start, cavities.variance, fit.log_evidence - float(doubts.sum()))
            n_added = min(n_doubtful, int(_MOST_GROWTH * len(inside)) + 1)
            self._members[outside[np.argsort(-doubts, kind="stable")[:n_added]]] = True
        fit = propagate(posterior, _ROUGH_TOL, max_sweeps, start)
        return Rough(fit.sites, fit.cavities.variance, fit.log_evidence)


def _cavities_of_all(
    posterior: Posterior, part: Posterior, fit: Approximation, inside: Indices, outside: Indices
) -> Cavities:
    """A sample outside the core has no site, so its cavity is what the core predicts for it."""
    between = posterior.whole[inside].take(outside, axis=1)
    lower, roots = site_factor(part, fit.sites.precision)
    explained = column_squares(multiply(invert_lower(lower) * roots, between))
    mean, variance = np.empty((2, len(posterior.signs)))
    mean[inside], variance[inside] = fit.cavities
    mean[outside] = posterior.signs[outside] * ((part.signs * fit.multipliers) @ between)
    variance[outside] = np.maximum(posterior.whole.diagonal()[outside] - explained, 0.0)
    return Cavities(mean, variance)
