"""The one holder of samples: as they were given, and with all that a kernel derives from them."""

from functools import cached_property
from typing import Any

import numpy as np

from .._runtime.arrays import Data, Floats, Indices, count_rows
from .families import EXPANDED_DISTANCE, OVERFLOW_REMEDY, Kernel
from .metrics import GaussianExponent, Metric, sums_from_constant
from .points import REMOTE, CompressedPoints, Layout, Points

#: Sums of squares of kernel values must stay finite too.
LARGEST_VALUE = 1e150
# Sums of a few squared norms must stay finite.
_LARGEST_SQUARED_NORM = 1e300


class Samples:
    """The rows, or the columns, of a kernel matrix. What is derived from them is computed once.

    Of a user's kernel, only the samples ``chosen`` count, if that is given. They are among X, or
    among the columns of a precomputed matrix. New samples take the ``layout`` of those that they
    are to be compared with. If X has been arranged already, ``points`` saves doing so again.
    """

    def __init__(
        self,
        kernel: Kernel,
        X: Data,
        chosen: Indices | None = None,
        *,
        layout: Layout | None = None,
        points: Points | None = None,
    ) -> None:
        self.kernel, self.X, self.chosen = kernel, X, chosen
        self._layout, self._points = layout, points
        #: k(x, x) from a user's function, once that has been asked for it.
        self.given_diagonal: Floats | None = None

    def __len__(self) -> int:
        return count_rows(self.X) if self.chosen is None else len(self.chosen)

    # The rest is for kernels that have a formula.

    @cached_property
    def scaled(self) -> Data:
        return self.kernel.scaled(self.X)

    @cached_property
    def layout(self) -> Layout:
        return self._layout or Layout.for_kernel(self.kernel, self.scaled)

    @cached_property
    def points(self) -> Points:
        """The samples as the formula's loops take them. It raises if the kernel would overflow."""
        if self.X is not None:
            self.kernel.check_samples(self.X)
        points = self.layout.arrange(self.scaled) if self._points is None else self._points
        largest = points.squared_norms.max(initial=0.0, keepdims=True)
        if not (largest < _LARGEST_SQUARED_NORM and self.ceilings(largest) <= LARGEST_VALUE):
            raise ValueError(
                f"The {self.kernel.name} kernel overflows: X holds values too large for it. "
                + OVERFLOW_REMEDY
            )
        return points

    @property
    def dtype(self) -> np.dtype:
        return self.points.values.dtype

    @cached_property
    def largest_squared_norm(self) -> float:
        return float(self.points.squared_norms.max(initial=0.0))

    @property
    def largest_value(self) -> float:
        return float(self.ceilings(np.array([self.largest_squared_norm]))[0])

    @cached_property
    def longest_row(self) -> int:
        """The most values that a point stores."""
        return int(self.points.row_lengths.max(initial=0))

    @property
    def mean_length(self) -> float:
        return self.points.values.size / max(len(self.points), 1)

    @cached_property
    def metric(self) -> Metric | None:
        """How distances are summed from differences. None if the formula starts from products."""
        argument, points = self.kernel.family.argument, self.points
        if not isinstance(points, CompressedPoints):
            return None
        if argument.metric:
            return argument.metric(points.skips_zeros)
        is_exact = argument is EXPANDED_DISTANCE and not points.skips_zeros
        return GaussianExponent() if is_exact else None  # See ``Layout.for_kernel``.

    @property
    def expands_distances(self) -> bool:
        return self.kernel.family.argument is EXPANDED_DISTANCE and self.metric is None

    @cached_property
    def offsets(self) -> Floats:
        """What each point adds to its products: −½‖x‖² for an expanded distance, and else zero."""
        return (self.points.squared_norms * (-0.5 * self.expands_distances)).astype(self.dtype)

    def ceilings(self, squared_norms: Floats) -> Floats:
        """Values whose geometric mean, for two points, is at least |k(x, z)|."""
        return self.kernel.family.ceiling(self.kernel, squared_norms)

    def are_remote(self, squared_norms: Any) -> Any:
        """Whether points are too far from the origin for their expanded distances to be trusted."""
        return self.kernel.gamma * squared_norms > REMOTE

    @cached_property
    def diagonal(self) -> Floats:
        """k(x, x) for each point, in float64."""
        is_distance = self.kernel.is_distance_based
        values = np.zeros(len(self.points)) if is_distance else self.points.squared_norms.copy()
        self.kernel.apply_formula(values)
        return values

    @cached_property
    def sums_from_origin(self) -> Floats:
        """The sum of the metric's terms between each point and the origin."""
        points = self.points
        assert self.metric is not None
        assert isinstance(points, CompressedPoints)
        return sums_from_constant(self.metric, points.starts, points.values, points.n_features, 0.0)

    @property
    def distances_from_origin(self) -> Floats:
        takes_root = self.metric is not None and self.metric.takes_root
        return np.sqrt(self.sums_from_origin) if takes_root else self.sums_from_origin

    @cached_property
    def in_float32(self) -> "Samples":
        """The same points. Ask ``rounding.allows_float32`` first."""
        return Samples(self.kernel, None, points=self.points.in_float32)
