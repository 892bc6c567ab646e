"""Explicit features whose inner products are a kernel."""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import combinations_with_replacement
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray
from scipy.special import pdtr, xlogy
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.extmath import row_norms
from sklearn.utils.validation import check_is_fitted

from .. import _parameters as rules
from .._core.persistence import all_or_nothing
from .._core.validation import read_samples
from .._kernels import Kernel, resolve_gamma
from .._kernels.families import RANGE_REMEDY
from .._runtime.arrays import Data, Floats, spans
from .._runtime.memory import MEGABYTE, require_memory
from .._runtime.notices import warn
from .base import Estimator

# 171! is beyond float64.
_MAX_DEGREE = 170
_VALUES_PER_BATCH = 2**22
# The RBF kernel has k(x, x) = 1. A series that keeps less of it than this is another kernel.
_LEAST_KEPT_SHARE = 0.5


class KernelFeatureMap(TransformerMixin, Estimator):
    """The explicit features of the polynomial kernel, or of the RBF kernel's Taylor series.

    The output Φ has a column for each monomial of the inputs, weighted so that Φ Φᵀ is the kernel
    matrix. A linear model on Φ is therefore the kernel model. With n inputs there are
    C(n + degree, degree) columns, so it suits few inputs or a low degree.

    Parameters
    ----------
    kernel : {"rbf", "poly"}, default="rbf"
        "poly" gives (γ x·z + coef0)^degree exactly. "rbf" gives
        exp(-γ‖x‖²) exp(-γ‖z‖²) Σ (2γ x·z)ʲ / j! over j = 0, ..., degree. That is close to
        exp(-γ‖x - z‖²) where 2γ‖x‖² and 2γ‖z‖² are well below `degree`. Here x and z are measured
        from ``center_``, which leaves the RBF kernel as it is.
    degree : int, default=3
        The highest degree of a monomial, from 0 to 170.
    gamma : {"scale", "auto"} or float, default="scale"
        γ, as in :class:`~sklearn.svm.SVC`.
    coef0 : float, default=0.0
        The constant of "poly". It must not be negative, or the kernel has no real features. At 0
        only the monomials of the highest degree are kept, since the others have no weight.
    max_output_mb : float, default=1024
        The largest output allowed, in megabytes. ``fit`` refuses if one sample's output would be
        larger, and ``transform`` if its whole result would.

    Attributes
    ----------
    gamma_ : float
        The value of γ in use.
    center_ : ndarray of shape (n_features_in_,)
        The point that is subtracted from each sample. For "rbf" it is the mean of X, unless
        ``gamma`` is fixed and the origin keeps at least half of the kernel at a typical sample.
        It is then 0, as it always is for "poly".
    n_output_features_ : int
        The number of output columns.
    n_features_in_ : int
        The number of input columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of the input columns, if they are all strings.

    Examples
    --------
    >>> from sklearn_margins import KernelFeatureMap
    >>> feature_map = KernelFeatureMap(kernel="poly", degree=2, gamma=1, coef0=0.5)
    >>> a, b = feature_map.fit_transform([[3.0], [2.0]])
    >>> feature_map.get_feature_names_out().tolist()
    ['1', 'x0', 'x0^2']
    >>> a
    array([0.5, 3. , 9. ])
    >>> round(float(a @ b), 10), (3 * 2 + 0.5) ** 2
    (42.25, 42.25)
    """

    _rules: ClassVar[dict[str, rules.Rule]] = {
        "kernel": rules.one_of("rbf", "poly"),
        "degree": rules.Rule(
            f"an integer from 0 to {_MAX_DEGREE}",
            lambda degree: rules.integer(0).allows(degree) and degree <= _MAX_DEGREE,
        ),
        "gamma": rules.one_of("scale", "auto") | rules.NON_NEGATIVE,
        "coef0": rules.real(),
        "max_output_mb": rules.POSITIVE,
    }
    #: None stands for the origin.
    _mean: Floats | None = None

    def __init__(
        self,
        *,
        kernel: str = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        max_output_mb: float = 1024,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.max_output_mb = max_output_mb

    def fit(self, X: Data, y: Any = None) -> Self:
        """Settle γ, the centre and the weight of each monomial.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples. The features depend on them only through ``gamma_`` and ``center_``.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted transformer.
        """
        rules.check_parameters(self, self._rules)
        kernel = Kernel(self.kernel, coef0=self.coef0)
        if not kernel.positive_definite:
            raise ValueError(
                "A polynomial kernel with a negative coef0 has no real features. "
                f"Use coef0 >= 0 instead of {self.coef0!r}."
            )
        with all_or_nothing(self):
            X = read_samples(self, X, kernel, reset=True)
            self._is_rbf, self._degree = kernel.is_distance_based, int(self.degree)
            self._check_output_size(1, self._n_monomials)
            self.gamma_ = resolve_gamma(self.gamma, X, None, kernel)
            homogeneous = not self._is_rbf and self.coef0 == 0
            self._lowest_degree = self._degree if homogeneous else 0
            self._weights = self._monomial_weights()
            self.n_output_features_ = len(self._weights)
            self._mean = self._choose_mean(X) if self._is_rbf else None
        return self

    @property
    def center_(self) -> Floats:
        return np.zeros(self.n_features_in_) if self._mean is None else self._mean.copy()

    def transform(self, X: Data) -> Floats:
        """Map samples to the kernel's feature space.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples, n_output_features_)
            The features, dense and in float64.
        """
        check_is_fitted(self)
        X = read_samples(self, X, Kernel(self.kernel), reset=False)
        self._check_output_size(X.shape[0], self.n_output_features_)
        features = np.empty((X.shape[0], self.n_output_features_))
        for batch, rows in self._batches(X):
            features[batch] = self._map_rows(rows)
        return features

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[np.object_]:
        """Name each output column after its monomial, such as ``"x0^2 x1"``.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The names of the input columns. None means those seen in ``fit``, or x0, x1, ...

        Returns
        -------
        ndarray of shape (n_output_features_,)
            The names, which leave out ``center_``, the weights and the factor exp(-γ‖x‖²).
        """
        inputs = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        # PolynomialFeatures's own names need a table of n_output_features × n_features powers.
        names = [
            " ".join(
                str(inputs[i]) if power == 1 else f"{inputs[i]}^{power}"
                for i, power in Counter(factors).items()
            )
            or "1"
            for degree in range(self._lowest_degree, self._degree + 1)
            for factors in combinations_with_replacement(range(len(inputs)), degree)
        ]
        return np.array(names, dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def _n_monomials(self) -> int:
        return math.comb(self.n_features_in_ + self._degree, self._degree)

    def _choose_mean(self, X: Data) -> Floats | None:
        """The mean of X, or None to expand about the origin. Warns if neither will do.

        With a fixed gamma the origin is kept where it will do, since a map that has learnt nothing
        leaves the bounds rigorous.
        """
        if self.gamma != "scale" and self._kept_share(X, 0.0) >= _LEAST_KEPT_SHARE:
            return None
        with np.errstate(over="ignore", invalid="ignore"):
            mean = np.ravel(X.mean(axis=0))
        kept = self._kept_share(X, mean)
        if kept < _LEAST_KEPT_SHARE:
            warn(
                f"The series of degree {self._degree} keeps only {kept:.0%} of the RBF kernel at a "
                "typical sample, since the samples lie too far apart. Raise degree, or lower gamma."
            )
        return mean

    def _kept_share(self, X: Data, centre: Floats | float) -> float:
        """The features of x have the squared length P(Poisson(2γ‖x − centre‖²) ≤ degree)."""
        with np.errstate(over="ignore", invalid="ignore"):
            squares = [row_norms(rows - centre, squared=True) for _, rows in self._batches(X)]
            return float(pdtr(self._degree, 2 * self.gamma_ * np.median(np.concatenate(squares))))

    def _batches(self, X: Data) -> Iterator[tuple[slice, Floats]]:
        """Dense runs of rows, whose monomials take little memory."""
        for batch in spans(X.shape[0], _VALUES_PER_BATCH // max(self._n_monomials, X.shape[1])):
            yield batch, X[batch].toarray() if sp.issparse(X) else X[batch]

    def _check_output_size(self, n_rows: int, n_columns: int) -> None:
        n_bytes = 8 * n_rows * n_columns
        columns = f"{n_columns:,}" if n_columns < 10**15 else f"10^{math.log10(n_columns):.0f}"
        what = f"An output of {n_rows:,} × {columns} values"
        remedy = "Lower degree, or use fewer features or samples."
        if n_bytes > self.max_output_mb * MEGABYTE:
            raise ValueError(
                f"{what} is larger than max_output_mb={self.max_output_mb:g}. "
                f"{remedy} If there is memory for it, raise max_output_mb."
            )
        require_memory(n_bytes, what, remedy)

    def _monomial_weights(self) -> Floats:
        """Weigh the monomials uᵃ of u = √γ x, or of u = √(2γ) x for the RBF kernel.

        Both kernels are series Σ cⱼ (u·v)ʲ / j!, and (u·v)ʲ / j! = Σ uᵃ vᵃ / a! over |a| = j.
        """
        blocks = _inverse_root_factorials(self.n_features_in_, self._degree)
        if not self._is_rbf:
            for j, block in enumerate(blocks):
                log_c = math.log(math.perm(self._degree, j)) + xlogy(self._degree - j, self.coef0)
                with np.errstate(over="ignore"):  # transform reports it
                    block *= np.exp(log_c / 2)
        return np.concatenate(blocks[self._lowest_degree :])

    def _map_rows(self, X: Floats) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            factor = math.sqrt(2 * self.gamma_ if self._is_rbf else self.gamma_)
            scaled = (X - self.center_) * factor
            if self._is_rbf:
                envelope = np.exp(-np.square(scaled).sum(axis=1) / 2)
                # Where the envelope underflows, so do the features; the powers could overflow.
                scaled[envelope == 0] = 0
            _require_finite(scaled)
            expand = PolynomialFeatures(self._degree).set_output(transform="default")
            features = expand.fit_transform(scaled)[:, -self.n_output_features_ :]
            features *= self._weights
            if self._is_rbf:
                features *= envelope[:, None]
        _require_finite(features)
        return features


def _require_finite(values: Floats) -> None:
    if not np.isfinite(values).all():
        raise ValueError(
            f"The kernel's features overflow float64. {RANGE_REMEDY}, or lower gamma, coef0 or "
            "degree."
        )


def _inverse_root_factorials(n_features: int, max_degree: int) -> list[Floats]:
    """Return, for each degree, 1/√(a₁! ⋯ aₙ!) for the monomials xᵃ in PolynomialFeatures's order.

    In that order, the monomials whose first variable is i are xᵢ times those of one degree less
    whose first variable is i or later.
    """
    blocks: list[Floats] = [np.ones(1)]
    first_power = np.zeros(1, dtype=np.uint8)
    starts = np.zeros(n_features + 1, dtype=np.intp)  # where each first variable's monomials begin
    for _ in range(max_degree):
        lower, lower_power, lower_starts = blocks[-1], first_power, starts
        starts = np.concatenate([[0], np.cumsum(len(lower) - lower_starts[:-1])])
        block, first_power = np.empty(starts[-1]), np.ones(starts[-1], dtype=np.uint8)
        for i in range(n_features):
            block[starts[i] : starts[i + 1]] = lower[lower_starts[i] :]
            powers = lower_power[lower_starts[i] : lower_starts[i + 1]] + 1
            raised = slice(starts[i], starts[i] + len(powers))
            first_power[raised] = powers
            block[raised] /= np.sqrt(powers, dtype=np.float64)
        blocks.append(block)
    return blocks
