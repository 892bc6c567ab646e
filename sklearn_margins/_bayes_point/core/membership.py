"""Which samples belong in the core. One that is far on its own side would have almost no site."""

from typing import NamedTuple

import numpy as np

from ..._runtime.arrays import Floats, Indices, Mask
from ..ep.gaussian import Cavities
from ..ep.posterior import Posterior
from ..ep.sweeps import response, standard_scores

# The surest samples of each label stay out, as long as they have at most this share of its pull.
# Where noise makes up much of the variance, samples act together, and the share is so much less.
_OMITTED_PULL = 0.5
# Two members can make each other look sure, so members leave only within this part of that share.
_LEAVING_PART = 0.4
# Within so many deviations of the boundary a member always stays, and another sample always joins.
_ALWAYS_IN_DOUBT = (1.5, 0.7)
# The pull of a sample on the boundary. Counting more would let a few errors hold all of it.
_MOST_PULL = 0.8
#: So many samples of each label cost next to nothing, and steady the core.
LEAST_PER_LABEL = 64
# Each newcomer settles the doubts of others, so at most so many join for each member.
_MOST_JOINING = 1
# A core is complete if the squared pulls of those that would join are below this share of its own.
_MISSED_PULL = 0.03


class Doubts(NamedTuple):
    """Each array has an entry for each sample that has been seen."""

    is_member: Mask
    #: By how many deviations the sample is surer than it may be to belong in the core.
    excess: Floats
    is_wrong: Mask
    squared_pulls: Floats

    @classmethod
    def of(cls, posterior: Posterior, cavities: Cavities, is_member: Mask) -> "Doubts":
        z, spread = standard_scores(posterior, cavities)
        pulls, limits = response(posterior, z)[0], np.empty(len(z))
        counted = posterior.weights * np.minimum(pulls, _MOST_PULL)
        latent_share = np.average(
            (cavities.variance / spread**2)[is_member],
            weights=counted[is_member] + np.finfo(float).tiny,
        )
        omitted = _OMITTED_PULL * latent_share * np.array([_LEAVING_PART, 1.0])
        for sign in np.unique(posterior.signs):
            own = np.flatnonzero(posterior.signs == sign)
            surest_first = own[np.argsort(-z[own])]
            totals = np.cumsum(counted[surest_first])
            places = np.searchsorted(totals, omitted * totals[-1])
            places = np.minimum(places, max(len(own) - LEAST_PER_LABEL, 0))
            leaving, joining = np.maximum(z[surest_first[places]], _ALWAYS_IN_DOUBT)
            limits[own] = np.where(is_member[own], leaving, joining)
        return cls(is_member, z - limits, z <= 0, posterior.weights * pulls**2)

    def is_complete(self, allows_errors: bool) -> bool:
        joining, squares = self._joining, self.squared_pulls
        if not allows_errors and self.is_wrong[joining].any():
            return False
        return bool(squares[joining].sum() <= _MISSED_PULL * squares[self.is_member].sum())

    def next_core(self, may_leave: bool) -> Mask:
        is_chosen = self.is_member & ((self.excess <= 0) | (not may_leave))
        joining, most = self._joining, _MOST_JOINING * (self.is_member.sum() + LEAST_PER_LABEL)
        is_chosen[joining[np.argsort(self.excess[joining], kind="stable")[:most]]] = True
        return is_chosen

    @property
    def _joining(self) -> Indices:
        return np.flatnonzero((self.excess <= 0) & ~self.is_member)


def interleaved(signs: Floats) -> Indices:
    """The order in which samples are seen: a few of each label, and then both evenly, at random."""
    rng, places = np.random.default_rng(0), np.empty(len(signs))
    for sign in np.unique(signs):
        own = rng.permutation(np.flatnonzero(signs == sign))
        later = np.arange(len(own)) - LEAST_PER_LABEL // 2
        places[own] = np.where(later < 0, later, later / len(own))
    return np.argsort(places, kind="stable")
