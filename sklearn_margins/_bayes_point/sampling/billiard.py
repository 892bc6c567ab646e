"""The billiard: exact Hamiltonian Monte Carlo in version space.

Under the Gaussian prior the scores swing as g cos t + u sin t. A path starts with a fresh
velocity u, and is reflected at each wall gᵢ = 0 that it meets.
"""

import math

import numpy as np

from ..._runtime.arrays import Floats
from ..._runtime.compile import compiled
from ..._runtime.threads import checkpoint

# In a thin version space a quarter turn takes more bounces than this, and paths are shortened.
_BOUNCES_PER_PATH = 20_000
# After the warm-up, a path is refused if it takes this many times as many.
_BOUNCE_ALLOWANCE = 10
# A compiled call visits this many entries, some milliseconds' worth, so that Ctrl-C is heard.
_ENTRIES_PER_CALL = 2**24
# Rounding must not leave a score at 0, by which the next bounce divides.
_JUST_INSIDE = 1e-150


class Billiard:
    """Moves ``scores``, in place, by one path at a time."""

    n_velocities = 1
    n_warm_up = 20

    def __init__(self, covariance: Floats) -> None:
        self.covariance, self.duration = covariance, math.pi / 2

    def warm_up(self, scores: Floats, velocities: Floats) -> None:
        """Also sets the paths' duration, which must stay fixed once draws are kept."""
        left = self._follow(scores, velocities[0], math.pi / 2, _BOUNCES_PER_PATH)
        # A running mean of the time that the bounces last, with most weight on the latest path.
        self.duration = (self.duration + 3 * (math.pi / 2 - left)) / 4

    def move(self, scores: Floats, velocities: Floats) -> None:
        # The reverse of a path has as many bounces, so refusing long ones keeps detailed balance.
        end = scores.copy()
        most_bounces = _BOUNCE_ALLOWANCE * _BOUNCES_PER_PATH
        if not self._follow(end, velocities[0], self.duration, most_bounces):
            scores[:] = end

    def _follow(self, scores: Floats, velocity: Floats, time: float, n_bounces: int) -> float:
        at_once = max(_ENTRIES_PER_CALL // len(scores), 1)
        while time and n_bounces > 0:
            checkpoint()
            time = _bounce(self.covariance, scores, velocity, time, min(at_once, n_bounces))
            n_bounces -= at_once
        return time


@compiled
def _bounce(
    covariance: Floats, scores: Floats, velocity: Floats, time: float, n_bounces: int
) -> float:
    """Fly for ``time``, or until the last bounce allowed. Returns the time that is left."""
    for _ in range(n_bounces):
        # Wall i is met when cot t = −uᵢ/gᵢ, and the cotangent falls with t.
        wall, cotangent = 0, -np.inf
        for i in range(len(scores)):
            if -velocity[i] > cotangent * scores[i]:
                wall, cotangent = i, -velocity[i] / scores[i]
        flight = min(math.atan2(1.0, cotangent), time)
        time -= flight
        cos, sin = math.cos(flight), math.sin(flight)
        approach = cos * velocity[wall] - sin * scores[wall]
        impulse = -2 * approach / covariance[wall, wall] if time else 0.0
        normal = covariance[wall]
        for i in range(len(scores)):
            position, speed = scores[i], velocity[i]
            scores[i] = max(cos * position + sin * speed, _JUST_INSIDE)
            velocity[i] = cos * speed - sin * position + impulse * normal[i]
        if not time:
            break
    return time
