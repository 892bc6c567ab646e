"""Grams of the training samples."""

import scipy.sparse as sp

from .._runtime.arrays import Data, count_rows
from .._runtime.memory import MEGABYTE, affordable, require_memory
from .costs import STORED_ENTRY
from .factory import Samples, make_source
from .families import EXPANDED_DISTANCE
from .formula_source import formula_source
from .gram import Gram
from .kernel import Kernel
from .points import Layout, Points

# Ten roundings, for each one that differences would make.
_LOST_DIGIT = 1e-15


def training_gram(
    kernel: Kernel,
    X: Data,
    cache_bytes: float,
    points: Points | None = None,
    covariance: bool = False,
) -> Gram:
    """The Gram of validated training samples.

    A callable is called once on all samples, as SVC does, while the matrix fits in the cache.
    ``points`` are the samples, if they have been arranged already. A measured matrix that is to
    serve as a ``covariance`` has its diagonal raised, if its errors have made it indefinite.
    """
    samples, call_once = Samples(kernel, X, points=points), fits_whole(X, cache_bytes)
    if call_once and kernel.is_callable:
        # Turning to blocks unasked would let the free memory decide what the function is given.
        n_bytes = 8 * count_rows(X) ** 2
        require_memory(
            n_bytes,
            f"Calling the kernel function on all {count_rows(X)} samples at once",
            f"Lower cache_size below {n_bytes // MEGABYTE}, to call it on blocks of them.",
        )
    return Gram(make_source(samples, samples, call_once, covariance))


def precise_gram(kernel: Kernel, X: Data, cache_bytes: float) -> Gram:
    """The same, with RBF values from differences if expanded distances would lose a digit more."""
    gram = training_gram(kernel, X, cache_bytes)
    if kernel.family.argument is not EXPANDED_DISTANCE or sp.issparse(X):
        return gram
    if gram.relative_error() < _LOST_DIGIT * (X.shape[1] + 16):
        return gram
    return training_gram(kernel, X, cache_bytes, Layout.for_differences(X).arrange(X))


def shared_points(kernel: Kernel, X: Data, cache_bytes: float) -> tuple[Points, int]:
    """Points for the Grams of many values of gamma, and the bytes of cache that they take.

    The formula's arguments do not depend on gamma. If they are expensive, and half the cache holds
    them all in float32, they are computed here, once.
    """
    side = Samples(kernel, X).side
    twin = formula_source(side, side).in_float32()
    n_bytes = 4 * side.size**2
    if twin is None or twin.cost <= STORED_ENTRY or n_bytes > affordable(cache_bytes / 2):
        return side.points, 0
    side.points.in_float32.stored_arguments = twin.all_arguments()
    return side.points, n_bytes


def fits_whole(X: Data, cache_bytes: float) -> bool:
    """Whether the cache holds the whole kernel matrix of these samples, in float64."""
    return 8 * count_rows(X) ** 2 <= cache_bytes
