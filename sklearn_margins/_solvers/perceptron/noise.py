"""What the perceptron adds to the diagonal of the kernel matrix."""

import numpy as np

from ..._runtime.arrays import Floats

#: The share of k(x, x) that ``noise="auto"`` stands for. Stored models hold only the word, and
#: their mistake bounds need the share that they were fitted with, so it must not change.
AUTO_SHARE = 0.1


def sample_noises(noise: float | str, diagonal: Floats) -> Floats:
    """Each sample's noise, from its k(x, x) without the intercept.

    It depends on no other sample, so it is part of a kernel fixed in advance, as the bounds need.
    """
    if not isinstance(noise, str):
        return np.full(len(diagonal), float(noise))
    # A sample at the origin of feature space needs noise too, or it could err in every epoch.
    return AUTO_SHARE * np.where(diagonal == 0, 1.0, np.abs(diagonal))
