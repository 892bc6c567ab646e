"""Distances that are summed from differences, one feature at a time.

No term is negative, so the sum keeps its digits however close two samples are. Each metric is a
tuple class of its own, because Numba compiles a function once for each class that it is given.
A metric's terms are written for ``simd.Reals``, which turns their arithmetic into machine code.
"""

from typing import Any, NamedTuple

import numpy as np

from .._runtime.arrays import Floats, Indices, read_only, spans
from .._runtime.compile import compiled, intrinsic
from .._runtime.numba_internals import tuple_class
from .._runtime.threads import parallel_map
from .costs import NUMBERS_PER_TASK
from .simd import Reals

#: Skipping the zeros of x makes a sum start from z's distance to the origin, and correct that
#: downwards. A sum that ends below this share of its start has lost two digits, and is redone.
CLOSE_SHARE = 1 / 64

#: Samples in compressed form: where each starts, the feature of each value, and the values.
Entries = tuple[Indices, Indices, Floats]


class Manhattan(NamedTuple):
    #: Whether the samples leave out their zeros, instead of storing a value for every feature.
    skips_zeros: bool = False
    #: Whether the distance is the square root of the sum.
    takes_root: bool = False

    @staticmethod
    def term(x: Reals, z: Reals) -> Reals:
        return abs(x - z)

    @staticmethod
    def term_at_zero(z: Reals) -> Reals:
        return abs(z)


class Euclidean(NamedTuple):
    skips_zeros: bool = False
    takes_root: bool = True

    @staticmethod
    def term(x: Reals, z: Reals) -> Reals:
        return (x - z) * (x - z)

    @staticmethod
    def term_at_zero(z: Reals) -> Reals:
        return z * z


class ChiSquared(NamedTuple):
    skips_zeros: bool = False
    takes_root: bool = False

    @staticmethod
    def term(x: Reals, z: Reals) -> Reals:
        # Dividing first prevents overflow. A feature that is zero in both samples adds nothing.
        return (x - z) * ((x - z) / (x + z).at_least_tiny())

    @staticmethod
    def term_at_zero(z: Reals) -> Reals:
        return z


class GaussianExponent(NamedTuple):
    """−½‖x − z‖², for the RBF kernel on samples that no centring brings near the origin.

    Its terms are negative, so it cannot skip zeros.
    """

    skips_zeros: bool = False
    takes_root: bool = False

    @staticmethod
    def term(x: Reals, z: Reals) -> Reals:
        return (x - z) * (z - x).halved()

    @staticmethod
    def term_at_zero(z: Reals) -> Reals:
        return GaussianExponent.term(z - z, z)


Metric = Manhattan | Euclidean | ChiSquared | GaussianExponent


@intrinsic
def _term(typing_context: Any, metric: Any, x: Any, z: Any) -> Any:
    """The metric's term for two numbers of one type."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return tuple_class(metric).term(*(Reals(builder, each) for each in arguments[1:])).value

    return x(metric, x, x), generate


def sums_from_constant(
    metric: Metric, starts: Indices, values: Floats, n_features: int, constant: float
) -> Floats:
    """The sum of the terms between each sample and the point whose features are all ``constant``.

    Features that a sample does not store count as zeros.
    """
    sums, values = np.empty(len(starts) - 1), read_only(values)

    def fill(span: slice) -> None:
        own_starts = starts[span.start : span.stop + 1]
        _sum_from_constant(metric, own_starts, values, n_features, constant, sums[span])

    parallel_map(fill, spans(len(sums), NUMBERS_PER_TASK * len(sums) // (len(values) + 1)))
    return sums


@compiled
def _sum_from_constant(
    metric: Metric, starts: Indices, values: Floats, n_features: int, constant: float, sums: Floats
) -> None:
    for sample in range(len(sums)):
        n_zeros = n_features - (starts[sample + 1] - starts[sample])
        total = n_zeros * _term(metric, 0.0, constant) if n_zeros else 0.0
        for k in range(starts[sample], starts[sample + 1]):
            total += _term(metric, np.float64(values[k]), constant)
        sums[sample] = total


@compiled
def _sum_of_pair(metric: Metric, left: Entries, row: int, right: Entries, column: int) -> float:
    """Walk along two samples together. Each must list its features in rising order."""
    left_starts, left_features, left_values = left
    right_starts, right_features, right_values = right
    i, i_stop = left_starts[row], left_starts[row + 1]
    j, j_stop = right_starts[column], right_starts[column + 1]
    total = 0.0
    while i < i_stop or j < j_stop:
        takes_left = j == j_stop or (i < i_stop and left_features[i] <= right_features[j])
        takes_right = i == i_stop or (j < j_stop and right_features[j] <= left_features[i])
        x = np.float64(left_values[i]) if takes_left else 0.0
        z = np.float64(right_values[j]) if takes_right else 0.0
        total += _term(metric, x, z)
        i, j = i + takes_left, j + takes_right
    return total


@compiled
def distances_to_one(
    metric: Metric, left: Entries, rows: Indices, right: Entries, column: int, out: Floats
) -> None:
    """The distances from the samples ``rows`` on the left to one sample on the right."""
    for line in range(len(rows)):
        total = _sum_of_pair(metric, left, rows[line], right, column)
        out[line] = np.sqrt(total) if metric.takes_root else total


@compiled
def finish_distances(
    metric: Metric,
    sums: Floats,
    left: Entries,
    rows: Indices,
    right: Entries,
    columns: Indices,
    starting_sums: Floats,
) -> None:
    """Turn a rows × columns batch of ``sums`` from a panel into distances, in place."""
    share = sums.dtype.type(CLOSE_SHARE)
    for line in range(len(rows) if metric.skips_zeros else 0):
        # Close pairs are rare, and counting them first is a loop that vectorises.
        n_close = 0
        for lane in range(len(columns)):
            n_close += sums[line, lane] < share * starting_sums[lane]
        for lane in range(len(columns) if n_close else 0):
            if sums[line, lane] < share * starting_sums[lane]:
                sums[line, lane] = _sum_of_pair(metric, left, rows[line], right, columns[lane])
    for line in range(len(rows) if metric.takes_root else 0):
        for lane in range(sums.shape[1]):
            sums[line, lane] = np.sqrt(sums[line, lane])
