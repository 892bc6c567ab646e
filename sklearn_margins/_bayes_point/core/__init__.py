"""EP at a fraction of the cost, on the *core*: the samples whose labels are in some doubt.

    rounds       find the core on a random few samples, then on more and more, and move the noise
    membership   which samples belong in it
    prior        the kernel among them: by pivots, and refined if those miss much

On many samples this is the solver. On fewer, it gives the sweeps on the exact matrix their start.
"""

from .prior import Prior, most_pivots
from .rounds import Core, CoreFit

__all__ = ["Core", "CoreFit", "Prior", "most_pivots"]
