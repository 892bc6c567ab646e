"""The kernel Gibbs sampler: exact draws along great circles of classifiers.

With u drawn from the prior, and so isotropic in feature space, the classifiers g cos t + u sin t
make a great circle. The walls cut it into arcs of constant training error, and t is drawn from
the likelihood on those. Turning the pair (g, u) together leaves their joint prior as it was, so
the step is exact, and the turned u is a prior draw that can serve again.
"""

import math

import numpy as np

from ..._runtime.arrays import Floats
from ..._runtime.compile import compiled

# Entries that the steps between two draws may visit: some milliseconds' worth.
_ENTRIES_INSIDE, _ENTRIES_ACROSS = 2**22, 2**16
_FEWEST_STEPS = 32
# A velocity costs a product with the prior's factor, so each serves many steps. Too few of them
# would keep the walk in a small subspace.
_STEPS_PER_VELOCITY, _FEWEST_VELOCITIES, _MOST_VELOCITIES = 32, 8, 128
# Rounding must not leave a score at 0, by which the next step divides.
_JUST_INSIDE = 1e-150
# An arc whose log likelihood is this far below the best has no mass that float64 could add.
_NEGLIGIBLE_COST = 50


class GibbsSampler:
    """Moves ``scores`` in place. ``penalties`` are the log odds against each label's flip."""

    n_warm_up = 50

    def __init__(self, n_walls: int, penalties: Floats | None, rng: np.random.Generator) -> None:
        self.penalties, self.rng = penalties, rng
        # A step turns by about 1/m, so a random walk needs about m² to get anywhere.
        entries = _ENTRIES_INSIDE if penalties is None else _ENTRIES_ACROSS
        self.n_steps = max(min(n_walls**2 // 4, entries // n_walls), _FEWEST_STEPS)
        wanted = self.n_steps // _STEPS_PER_VELOCITY
        self.n_velocities = min(max(wanted, _FEWEST_VELOCITIES), _MOST_VELOCITIES)

    def move(self, scores: Floats, velocities: Floats) -> None:
        if self.penalties is None:
            _walk_inside(scores, velocities, self.rng.random(self.n_steps))
        else:
            _walk_across(scores, velocities, self.rng.random(self.n_steps), self.penalties)

    warm_up = move


@compiled
def _turn(scores: Floats, velocity: Floats, angle: float, least: float) -> None:
    cos, sin = math.cos(angle), math.sin(angle)
    for i in range(len(scores)):
        position, speed = scores[i], velocity[i]
        scores[i] = max(cos * position + sin * speed, least)
        velocity[i] = cos * speed - sin * position


@compiled
def _walk_inside(scores: Floats, velocities: Floats, uniforms: Floats) -> None:
    """Without flips only the arc between the nearest walls on either side has any mass."""
    for step in range(len(uniforms)):
        velocity = velocities[step % len(velocities)]
        least, most = np.inf, -np.inf
        for i in range(len(scores)):
            rate = velocity[i] / scores[i]
            least, most = min(least, rate), max(most, rate)
        ahead, behind = math.atan2(1.0, -least), math.atan2(1.0, most)
        _turn(scores, velocity, uniforms[step] * (ahead + behind) - behind, _JUST_INSIDE)


@compiled
def _walk_across(scores: Floats, velocities: Floats, uniforms: Floats, penalties: Floats) -> None:
    """With flips every arc has mass: its length times the likelihood of its training errors."""
    n = len(scores)
    crossings, edges = np.empty(n), np.zeros(2 * n + 2)
    costs, masses = np.zeros(2 * n + 1), np.empty(2 * n + 1)
    for step in range(len(uniforms)):
        velocity = velocities[step % len(velocities)]
        # Each score changes sign once in (0, π), and back again half a turn later.
        for i in range(n):
            crossings[i] = math.pi / 2 + math.atan(velocity[i] / scores[i])
        order = np.argsort(crossings)
        for arc in range(2 * n):
            sample, second = order[arc % n], arc >= n
            edges[arc + 1] = crossings[sample] + math.pi * second
            goes_wrong = (scores[sample] > 0) != second
            costs[arc + 1] = costs[arc] + (penalties[sample] if goes_wrong else -penalties[sample])
        edges[-1] = 2 * math.pi

        # Weigh the arcs, relative to the best one that has any length.
        total, lowest = 0.0, np.inf
        for arc in range(2 * n + 1):
            if edges[arc + 1] > edges[arc]:
                lowest = min(lowest, costs[arc])
        for arc in range(2 * n + 1):
            excess = costs[arc] - lowest
            masses[arc] = math.exp(-excess) if 0 <= excess < _NEGLIGIBLE_COST else 0.0
            total += masses[arc] * (edges[arc + 1] - edges[arc])

        # Draw the angle by inverting its distribution function.
        remaining, angle = uniforms[step] * total, 0.0
        for arc in range(2 * n + 1):
            mass = masses[arc] * (edges[arc + 1] - edges[arc])
            if remaining < mass:
                angle = edges[arc] + remaining / masses[arc]
                break
            remaining -= mass
        _turn(scores, velocity, angle, -np.inf)
