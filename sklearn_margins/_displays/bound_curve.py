"""Bounds beside cross-validated error, against a parameter or the number of samples."""

import math
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_random_state

from .. import _parameters as rules
from .._certificates import scorers
from .._certificates.certificate import (
    CLASSIFIER,
    DRAWS,
    ERROR,
    EXPECTATION,
    MOST_DRAWS,
    SOME_DRAWS,
    VOTE,
)
from .._certificates.theorems.theorem import made_vacuous
from .._runtime.arrays import Data, Floats, Mask
from .._selection import inputs
from .._selection.compare import compare_bounds
from .._selection.folds import Splits, read_folds
from ..exceptions import BoundNotApplicableError
from .base import Display, line_style, show_percent, use_log_x

_DEFAULT_BOUNDS = (
    scorers.bound_compression,
    scorers.bound_stable_compression,
    scorers.bound_pac_bayes,
    scorers.bound_test_set,
)
_REMARKS = {
    DRAWS: "on draws",
    MOST_DRAWS: "on most draws",
    SOME_DRAWS: "on some draws",
    VOTE: "of the posterior's vote",
    EXPECTATION: "in expectation",
}
_MARKERS = "s^DvP<>X"
# Above 100%, each bound with a vacuous value has a lane of this height.
_LANE = 0.05
# Values that span this ratio get a logarithmic axis.
_WIDE_RATIO = 30


class BoundCurveDisplay(Display):
    """Bounds beside cross-validated error, against a parameter or the number of training samples.

    Vacuous values, 1 and above, lie in a hatched strip. Values that are not rigorous have hollow
    markers, and the legend says so. They too are vacuous, unless their only caveat is a scaler. A
    curve has a gap where its bound does not apply.

    Each point is a mean over folds. It shows how tight a bound is, and certifies no model.

    Create it with :meth:`from_estimator`. Call the constructor only if you already have the numbers
    to draw. Its parameters are kept as attributes.

    Parameters
    ----------
    param_name : str
        The label of the horizontal axis.
    param_range : sequence of length n_values
        The values along it. Unless all are finite numbers, they are evenly spaced.
    cv_error : ndarray of shape (n_values,)
        The cross-validated error.
    bounds : dict of str to ndarray of shape (n_values,)
        Each bound's values, not clipped at 1, and NaN where it does not apply.
    rigorous : dict of str to ndarray of shape (n_values,)
        For each bound, whether each value is rigorous.
    about : dict of str to str, default=None
        Whose error each bounds, as in :class:`Certificate`. None means the classifier's.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes on which it was last drawn.
    figure_ : matplotlib Figure
        The figure that holds ``ax_``.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from sklearn_margins import BoundCurveDisplay, MaxMarginSVC
    >>> X, y = make_moons(300, noise=0.1, random_state=0)
    >>> display = BoundCurveDisplay.from_estimator(
    ...     MaxMarginSVC(gamma=2.0), X, y, param_name="C", param_range=[0.1, 1, 10]
    ... )
    >>> display.bounds["bound_stable_compression"] > display.cv_error
    array([ True,  True,  True])
    """

    def __init__(
        self,
        *,
        param_name: str,
        param_range: Sequence[Any],
        cv_error: Floats,
        bounds: Mapping[str, Floats],
        rigorous: Mapping[str, Mask],
        about: Mapping[str, str] | None = None,
    ) -> None:
        self.param_name = param_name
        self.param_range = param_range
        self.cv_error = cv_error
        self.bounds = bounds
        self.rigorous = rigorous
        self.about = about

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Data,
        y: Any,
        *,
        param_name: str | None = None,
        param_range: Any = None,
        train_sizes: Any = None,
        cv: Any = 5,
        bounds: Any = None,
        delta: float | None = None,
        sharp: bool | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        ax: Any = None,
        legend: bool = True,
    ) -> Self:
        """Run :func:`compare_bounds` at each value, on the same folds, and draw the results.

        Give either `param_name` and `param_range`, or `train_sizes`.

        Parameters
        ----------
        estimator : classifier
            The classifier. It is cloned for each fit, and a plain Pipeline is fitted as a
            :class:`BoundedPipeline`, as in :func:`compare_bounds`.
        X : array-like of shape (n_samples, ...)
            The samples, drawn independently, in any form that the classifier accepts.
        y : array-like of shape (n_samples,)
            Their labels.
        param_name : str, default=None
            The parameter to vary, as ``set_params`` names it.
        param_range : sequence, default=None
            Its values.
        train_sizes : sequence of int or float, default=None
            Numbers of samples to take at random from each training fold; floats are shares of the
            smallest fold. The test folds stay whole.
        cv : int, splitter or iterable of (train, test), default=5
            A number means that many shuffled, unstratified folds.
        bounds : bound scorer or list of them, default=None
            None means those that apply of ``bound_compression``, ``bound_stable_compression``,
            ``bound_pac_bayes`` and ``bound_test_set``.
        delta : float, default=None
            Each bound's chance of failing on a fold. None leaves the scorers' own, 0.05.
        sharp : bool, default=None
            Whether to use the sharp forms. None leaves the scorers' own, the classical ones.
        n_jobs : int, default=None
            The number of folds to fit at once.
        random_state : int, RandomState or None, default=0
            Controls the folds when `cv` is a number, and the samples taken for `train_sizes`.
        ax : matplotlib Axes, default=None
            The axes to draw on. None makes a new figure.
        legend : bool, default=True
            Whether to put a legend below the axes.

        Returns
        -------
        BoundCurveDisplay
        """
        cls._require_matplotlib()
        rules.check_value(cls.__name__, "estimator", estimator, inputs.CLASSIFIER)
        values = _read_values(param_name, param_range, train_sizes)
        wanted = scorers.read_scorers(cls.__name__, _DEFAULT_BOUNDS if bounds is None else bounds)
        if any(scorers.bound_of(each).metric != ERROR for each in wanted):
            raise ValueError(f"{cls.__name__} draws errors. For a score, use compare_bounds.")
        X, y = inputs.read_labelled_rows(cls.__name__, X, y)
        splits, caveats = read_folds(cv, X, y, random_state)
        if param_name is None:
            values, subsets = _subsample(splits, values, random_state)
            trials = [(estimator, subset) for subset in subsets]
        else:
            trials = [(clone(estimator).set_params(**{param_name: v}), splits) for v in values]

        tables = [
            compare_bounds(
                model, X, y, cv=own, bounds=wanted, delta=delta, sharp=sharp, n_jobs=n_jobs
            )
            for model, own in trials
        ]
        for table in tables if caveats else ():  # It got bare splits, and so lacks their caveats.
            values_found = np.where(table["rigorous"], table["value"], table["unproved_value"])
            table["value"] = np.array([made_vacuous(value) for value in values_found])
        curves = {repr(each): _column(tables, repr(each), "value", np.nan) for each in wanted}
        curves = {name: curve for name, curve in curves.items() if not np.isnan(curve).all()}
        if bounds is not None and (absent := [each for each in wanted if repr(each) not in curves]):
            raise BoundNotApplicableError(
                f"{absent[0]} does not apply to all the folds at any of these values. Leave it "
                "out, or call it on a fitted model to learn why."
            )
        return cls(
            param_name=param_name or "training samples",
            param_range=values,
            cv_error=np.array([table["cv_error"][0] for table in tables]),
            bounds=curves,
            rigorous={
                name: _column(tables, name, "rigorous", False) & (not caveats) for name in curves
            },
            about={
                repr(each): scorers.bound_of(each).about for each in wanted if repr(each) in curves
            },
        ).plot(ax, legend=legend)

    def plot(self, ax: Any = None, *, legend: bool = True) -> Self:
        """Draw the stored numbers.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            The axes to draw on. None makes a new figure.
        legend : bool, default=True
            Whether to put a legend below the axes.

        Returns
        -------
        self
        """
        ax = self._open(ax)
        positions = self._place_values()
        ax.plot(positions, self.cv_error, "o-", color="black", ms=4, label="cross-validated error")
        n_lanes = 0
        for number, (name, values) in enumerate(self.bounds.items()):
            vacuous = np.asarray(values) >= 1
            n_lanes += int(vacuous.any())
            heights = np.where(vacuous, 1 + _LANE * (n_lanes - 0.25), values)
            doubtful = ~np.asarray(self.rigorous[name], bool) & ~np.isnan(heights)
            marker = _MARKERS[number % len(_MARKERS)]
            style = line_style(number, solid=False) | {"marker": marker, "markersize": 5}
            fill = "white" if doubtful.any() else style["color"]
            label = self._label(name, doubtful, ~np.isnan(heights))
            ax.plot(positions, heights, markerfacecolor=fill, label=label, **style)
            if doubtful.any():
                ax.plot(positions[~doubtful], heights[~doubtful], **style | {"linestyle": ""})
        if n_lanes:
            top = 1 + _LANE * (n_lanes + 0.5)
            ax.axhspan(1, top, fc="none", ec="0.75", hatch="///", label="vacuous (100% or more)")
            ax.set(ylim=(None, top), yticks=np.linspace(0, 1, 6))
        ax.set(xlabel=self.param_name, ylabel="error")
        ax.set_ylim(bottom=-0.02 * ax.get_ylim()[1])
        show_percent(ax.yaxis)
        if legend:
            longest = max(map(len, ax.get_legend_handles_labels()[1]))
            self._add_legend(2 if longest <= 30 else 1)
        return self

    def _place_values(self) -> Floats:
        values = list(self.param_range)
        if all(_is_finite_number(value) for value in values):
            if 0 < _WIDE_RATIO * min(values) <= max(values):
                use_log_x(self.ax_)
            return np.array(values, dtype=np.float64)
        self.ax_.set_xticks(range(len(values)), [str(value) for value in values])
        return np.arange(len(values), dtype=np.float64)

    def _label(self, name: str, doubtful: Mask, shown: Mask) -> str:
        remarks = [_REMARKS.get((self.about or {}).get(name, CLASSIFIER))]
        if doubtful.any():
            remarks.append("not rigorous" if doubtful[shown].all() else "not rigorous where hollow")
        text = ", ".join(filter(None, remarks))
        return f"{name} ({text})" if text else name


def _is_finite_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _read_values(param_name: str | None, param_range: Any, train_sizes: Any) -> list[Any]:
    by_size = train_sizes is not None
    if (param_name is None, param_range is None) != (by_size, by_size):
        raise ValueError("Pass either param_name and param_range, or train_sizes.")
    values = train_sizes if by_size else param_range
    if isinstance(values, str) or not np.iterable(values) or not (values := list(values)):
        name = "train_sizes" if by_size else "param_range"
        raise ValueError(f"{name} must be a sequence of at least one value.")
    return values


def _subsample(
    splits: Splits, train_sizes: list[Any], random_state: Any
) -> tuple[list[int], list[Splits]]:
    """The sizes as ascending numbers of samples, and for each the folds cut down to it."""
    most = min(len(train) for train, _ in splits)
    allowed = rules.real(0, 1, "(]") | rules.Rule(
        f"a whole number of samples up to the smallest training fold's {most}",
        lambda size: isinstance(size, Integral) and 1 <= int(size) <= most,
    )
    for size in train_sizes:
        rules.check_value("BoundCurveDisplay", "train_sizes", size, allowed)
    sizes = sorted(
        {int(s) if isinstance(s, Integral) else math.ceil(s * most) for s in train_sizes}
    )
    random = check_random_state(random_state)
    shuffled = [(random.permutation(train), test) for train, test in splits]
    return sizes, [[(train[:size], test) for train, test in shuffled] for size in sizes]


def _column(tables: Sequence[Mapping[str, Any]], bound: str, column: str, absent: Any) -> Any:
    """One bound's entry from each table."""
    return np.array(
        [next(iter(table[column][table["bound"] == bound]), absent) for table in tables]
    )
