"""Estimate how the size of a regressor's residuals varies with x.

The logarithm of the size is a sum of broken lines: one in the prediction, and one in each of a few
features. That is continuous in x, so rounding cannot make an interval jump. Any estimate gives
valid intervals, and a poor one only makes them wider.
"""

from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from sklearn.linear_model import RidgeCV

from ..._runtime.arrays import Data, Floats, Indices, take_rows

#: With fewer residuals than this, the width is not estimated.
FEWEST_RESIDUALS = 50
_MOST_RESIDUALS, _MOST_FEATURES = 10_000, 20
# A sparse matrix with more features than this, as of a text, counts only through the prediction.
_MOST_SPARSE_FEATURES = 500
_KNOT_QUANTILES = (0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99)
# Knots lie on a grid whose step is at least this share of their range, and of their size. No line
# is then so steep that rounding matters, and no knot gives a sample's value away.
_SHARE_OF_RANGE, _SHARE_OF_SIZE = 0.005, 1e-4
# A residual near 0 would have a huge logarithm, so this share of a typical one is added to all.
_SHARE_OF_TYPICAL = 0.05
_OUTLYING_QUANTILE = 0.99
_N_SCORING_STEPS, _LARGEST_EXCESS = 2, np.log(4)
_PENALTIES = np.logspace(-1, 4, 11)
_PREDICTION = -1


class Width(NamedTuple):
    """A positive function of x. With no lines it is the constant 1."""

    #: For each line, the position of its feature in X, or -1 for the prediction.
    features: tuple[int, ...] = ()
    knots: tuple[Floats, ...] = ()
    heights: tuple[Floats, ...] = ()
    #: The names of a data frame's columns. A regressor may pick them by name, in any order.
    names: tuple[str, ...] = ()

    @classmethod
    def chosen(
        cls, X: Data, predictions: Floats, residuals: Floats, folds: Indices, coverage: float
    ) -> Self:
        """The estimate if cross-validation shows that it narrows the intervals, or a constant."""
        kept = slice(None, None, len(folds) // _MOST_RESIDUALS + 1)
        columns = tuple(getattr(X, "columns", ()))
        names = columns if all(isinstance(name, str) for name in columns) else ()
        table = np.column_stack([_numbers(take_rows(X, kept)), predictions[kept]])
        residuals, folds = residuals[kept], folds[kept]
        if len(np.unique(folds)) < 2 or not residuals.any():
            return cls()
        # A wild target should bend no line.
        sizes = np.minimum(residuals, np.quantile(residuals, _OUTLYING_QUANTILE, method="lower"))
        sizes += _SHARE_OF_TYPICAL * np.median(residuals[residuals > 0])
        widths = np.empty(len(sizes))
        for fold in np.unique(folds):
            width = cls._fitted(table[folds != fold], sizes[folds != fold])
            widths[folds == fold] = width.of_columns(table[folds == fold][:, list(width.features)])
        varying = widths.mean() * np.quantile(residuals / widths, coverage)
        if varying < np.quantile(residuals, coverage):
            return cls._fitted(table, sizes)._replace(names=names)
        return cls()

    @property
    def reads_features(self) -> bool:
        return any(feature != _PREDICTION for feature in self.features)

    def at(self, X: Data, predictions: Floats) -> Floats:
        in_X = [feature for feature in self.features if feature != _PREDICTION]
        if not in_X:
            return self.of_columns(predictions[:, None][:, : len(self.features)])
        if self.names and hasattr(X, "columns"):
            numbers = _numbers(X[[self.names[feature] for feature in in_X]])
        else:
            numbers = _numbers(X, in_X)
        return self.of_columns(np.column_stack([numbers, predictions])[:, : len(self.features)])

    def of_columns(self, columns: Floats) -> Floats:
        """From a column for each line. A missing value adds nothing."""
        logs = np.zeros(len(columns))
        for column, knots, heights in zip(columns.T, self.knots, self.heights, strict=True):
            logs += np.nan_to_num(np.interp(column, knots, heights))
        return np.exp(logs)

    @classmethod
    def _fitted(cls, table: Floats, sizes: Floats) -> Self:
        """The last column of the table is the prediction."""
        logs = np.log(sizes)
        knots = [_knots(column) for column in table.T]
        strengths = [_strength(c, own, logs) for c, own in zip(table.T, knots, strict=True)]
        strongest = np.sort(np.argsort(strengths)[-_MOST_FEATURES:]).tolist()
        used = [column for column in strongest if len(knots[column]) > 1]
        if not used or len(logs) < 2:
            return cls()
        # A ramp between each two knots, so that the penalty pulls a line towards being level.
        ramps = [_ramps(table[:, column], knots[column]) for column in used]
        means = [np.nanmean(own, axis=0) for own in ramps]
        centred = np.nan_to_num(np.hstack(ramps) - np.concatenate(means))
        rises = _gamma_regression(centred, logs)
        by_line = np.split(rises, np.cumsum([len(own) for own in means])[:-1])
        return cls(
            tuple(_PREDICTION if column == table.shape[1] - 1 else column for column in used),
            tuple(knots[column] for column in used),
            tuple(
                np.append(0, np.cumsum(own)) - own @ mean
                for own, mean in zip(by_line, means, strict=True)
            ),
        )


def _gamma_regression(X: Floats, logs: Floats) -> Floats:
    """The coefficients of a ridge model of the log of the mean size, by Fisher's scoring.

    Least squares on the logarithms is only the start, since the smallest sizes make that noisy.
    """
    ridge = RidgeCV(_PENALTIES).fit(X, logs)
    for _ in range(_N_SCORING_STEPS):
        fitted = ridge.predict(X)
        ridge.fit(X, fitted + np.expm1(np.minimum(logs - fitted, _LARGEST_EXCESS)))
    return np.asarray(ridge.coef_)


def _numbers(X: Data, features: list[int] | None = None) -> Floats:
    """The features of a table, with NaN for all that is no number. Other samples have none."""
    if sp.issparse(X):
        if features is None and X.shape[1] > _MOST_SPARSE_FEATURES:
            return np.empty((X.shape[0], 0))
        return X.toarray() if features is None else X.tocsr()[:, features].toarray()
    table = np.asarray(X, dtype=object if isinstance(X, list | tuple) else None)
    if table.ndim != 2:
        return np.empty((len(table), 0))
    table = table if features is None else table[:, features]
    if table.dtype.kind not in "biuf":
        with np.errstate(invalid="ignore"):
            table = np.frompyfunc(_as_number, 1, 1)(table)
    return table.astype(np.float64)


def _as_number(value: Any) -> float:
    """As scikit-learn reads it, so that a decimal or a string of digits is a number too."""
    try:
        return float(value)
    except (TypeError, ValueError):
        return np.nan


def _knots(column: Floats) -> Floats:
    finite = column[np.isfinite(column)]
    if not len(finite):
        return np.empty(0)
    quantiles = np.quantile(finite, _KNOT_QUANTILES)
    least_gap = max(_SHARE_OF_RANGE * np.ptp(quantiles), _SHARE_OF_SIZE * np.abs(quantiles).max())
    step = np.ldexp(1.0, np.frexp(least_gap)[1])
    return np.unique(np.round(quantiles / step)) * step


def _strength(column: Floats, knots: Floats, logs: Floats) -> float:
    """How much of the variance of the logarithms lies between the bins that the knots make."""
    bins = np.searchsorted(knots, column)
    sums, sizes = np.bincount(bins, logs - logs.mean()), np.bincount(bins)
    return float(np.sum(sums**2 / np.maximum(sizes, 1)))


def _ramps(column: Floats, knots: Floats) -> Floats:
    return np.clip((column[:, None] - knots[:-1]) / np.diff(knots), 0, 1)
