"""The one place that chooses where a kernel's values come from, for fitting and for predicting."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._runtime.arrays import Data, Floats, count_rows
from .._runtime.memory import MEGABYTE, affordable, require_memory
from .costs import STORED_ENTRY
from .families import EXPANDED_DISTANCE, Kernel
from .formula_source import formula_source
from .gram import Gram
from .points import Layout, Points
from .samples import LARGEST_VALUE, Samples
from .source import CallableSource, MatrixSource, NormalizedSource, Source, call_kernel, unit_scales
from .symmetry import lift_eigenvalues, measure_asymmetry, symmetric_function, symmetric_matrix


def make_source(
    rows: Samples, columns: Samples, call_once: bool, covariance: bool = False
) -> Source:
    """The kernel between two sets of samples. For training they are the same object.

    A user's function is called on all the samples together if ``call_once``, and else on tiles.
    ``covariance`` is explained in ``training_gram``.
    """
    kernel, function, is_training = rows.kernel, rows.kernel.function, rows is columns
    source: Source
    if kernel.has_formula:
        source = formula_source(rows, columns)
    elif callable(function) and not call_once:
        source = CallableSource(function, rows.X, columns.X)
        if is_training:
            source = _checked_function(source, function)
    else:
        matrix = call_kernel(function, columns.X, rows.X) if callable(function) else columns.X
        if is_training:
            source = _checked_matrix(matrix, covariance)
            # A precomputed matrix is the user's own, and takes nothing from the cache.
            source.n_bytes = matrix.nbytes if callable(function) else 0
        else:
            source = MatrixSource(np.ascontiguousarray(matrix[:, rows.chosen].T))

    if not kernel.is_normalized or kernel.is_distance_based:  # The latter has k(x, x) = 1 already.
        return source
    if is_training:
        scales = unit_scales(source.diagonal())
        return NormalizedSource(source, scales, scales)
    return NormalizedSource(source, normalizing_scales(rows), normalizing_scales(columns))


def normalizing_scales(samples: Samples) -> Floats:
    """The factors that give the samples a length of 1 in feature space."""
    function = samples.kernel.function
    if not callable(function):
        return unit_scales(samples.diagonal)
    if samples.given_diagonal is None:
        samples.given_diagonal = CallableSource(function, samples.X, samples.X).diagonal()
    return unit_scales(
        samples.given_diagonal[slice(None) if samples.chosen is None else samples.chosen]
    )


def gram_between(basis: Samples, X: Data) -> Gram:
    """The Gram with the basis as rows, and new samples as columns."""
    new = Samples(basis.kernel, X, layout=basis.layout if basis.kernel.has_formula else None)
    return Gram(make_source(basis, new, call_once=basis.chosen is not None))


def _checked_matrix(matrix: Floats, covariance: bool) -> MatrixSource:
    asymmetry = _check_given_values(matrix)
    source = MatrixSource(symmetric_matrix(matrix) if asymmetry else matrix)
    source.asymmetry = asymmetry
    if asymmetry and covariance:
        lift_eigenvalues(source.matrix, asymmetry)
    return source


def _checked_function(source: CallableSource, function: Callable[[Any, Any], Any]) -> Source:
    """The function's values are checked on one tile of evenly spaced samples."""
    some = np.arange(0, source.shape[0], source.shape[0] // source.width + 1)
    if asymmetry := _check_given_values(source.tile(some, some)):
        source = CallableSource(symmetric_function(function), source.left, source.right)
        source.asymmetry = asymmetry
    return source


def _check_given_values(matrix: Floats) -> float:
    """Refuse overflow and gross asymmetry, and return the asymmetry that is to be removed."""
    if np.abs(matrix.diagonal()).max() > LARGEST_VALUE:
        raise ValueError(
            f"The kernel overflows: it has values above {LARGEST_VALUE:g}. Divide it by a constant."
        )
    return measure_asymmetry(matrix)


# Ten roundings, for each one that differences would make.
_LOST_DIGIT = 1e-15
# Among so few values, differences take less time than finding out whether they are needed.
_FEW_VALUES = 10_000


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
    if kernel.has_formula:  # The Gram may be sent to a worker, which needs only the points.
        samples = Samples(kernel, None, points=samples.points)
    return Gram(make_source(samples, samples, call_once, covariance))


def precise_gram(kernel: Kernel, X: Data, cache_bytes: float) -> Gram:
    """The same, with RBF values from differences if expanded distances would lose a digit more."""
    if kernel.family.argument is not EXPANDED_DISTANCE or sp.issparse(X):
        return training_gram(kernel, X, cache_bytes)
    if X.size > _FEW_VALUES:
        gram = training_gram(kernel, X, cache_bytes)
        if gram.relative_error() < _LOST_DIGIT * (X.shape[1] + 16):
            return gram
    return training_gram(
        kernel, X, cache_bytes, Layout.for_differences(X).arrange(kernel.scaled(X))
    )


def shared_points(kernel: Kernel, X: Data, cache_bytes: float) -> tuple[Points, int]:
    """Points for the Grams of many values of gamma, and the bytes of cache that they take.

    The formula's arguments do not depend on gamma. If they are expensive, and half the cache holds
    them all in float32, they are computed here, once. On two classes of 784 features, that saves a
    third of a search's time.
    """
    samples = Samples(kernel, X)
    twin = formula_source(samples, samples).in_float32()
    n_bytes = 4 * len(samples) ** 2
    if twin is None or twin.cost <= STORED_ENTRY or n_bytes > affordable(cache_bytes / 2):
        return samples.points, 0
    samples.points.in_float32.stored_arguments = twin.all_arguments()
    return samples.points, n_bytes


def fits_whole(X: Data, cache_bytes: float) -> bool:
    """Whether the cache holds the whole kernel matrix of these samples, in float64."""
    return 8 * count_rows(X) ** 2 <= cache_bytes
