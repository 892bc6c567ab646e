"""The test errors of classifiers drawn from version space."""

import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from .. import _parameters as rules
from .._certificates.scorers import neg_error
from .._estimators.bayes_point import BayesPointClassifier
from .._runtime.arrays import Data, Floats
from .._runtime.dask_collections import together_in_memory
from .base import Display, find_model, line_style, show_percent

_KIND = rules.one_of("errors", "margins")
_BAYES_POINT = "Bayes point"
_MOST_BARS, _N_BOXES = 40, 10


class VersionSpaceDisplay(Display):
    """The test errors of classifiers drawn from the posterior, beside those of fitted ones.

    ``kind="errors"`` is their histogram. ``kind="margins"`` groups the draws by normalised margin
    into ten equal intervals, with a box plot for each, as wide as its count.

    Create it with :meth:`from_estimator`. Call the constructor only if you already have the numbers
    to draw. Its parameters are kept as attributes.

    Parameters
    ----------
    errors : ndarray of shape (n_draws,)
        Each draw's test error.
    margins : ndarray of shape (n_draws,)
        Each draw's normalised margin.
    reference_errors : dict of str to float
        The test errors to mark, by name.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes on which it was last drawn.
    figure_ : matplotlib Figure
        The figure that holds ``ax_``.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from sklearn_margins import BayesPointClassifier, MaxMarginSVC, VersionSpaceDisplay
    >>> X, y = make_moons(200, noise=0.1, random_state=0)
    >>> model = BayesPointClassifier(gamma=2.0, noise=0).fit(X[:20], y[:20])
    >>> svm = MaxMarginSVC(gamma=2.0, C=float("inf")).fit(X[:20], y[:20])
    >>> display = VersionSpaceDisplay.from_estimator(
    ...     model, X[20:], y[20:], references={"SVM": svm}, n_draws=200, random_state=0
    ... )
    >>> list(display.plot(kind="margins").reference_errors)
    ['Bayes point', 'SVM']
    """

    def __init__(
        self, *, errors: Floats, margins: Floats, reference_errors: Mapping[str, float]
    ) -> None:
        self.errors = errors
        self.margins = margins
        self.reference_errors = reference_errors

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Data,
        y: Any,
        *,
        references: Mapping[str, Any] | None = None,
        n_draws: int = 1000,
        space: str = "full",
        random_state: Any = None,
        kind: str = "errors",
        ax: Any = None,
        legend: bool = True,
    ) -> Self:
        """Draw classifiers from a Bayes point's posterior, and test them.

        With many classes, a draw's margin is the least over the binary problems.

        Parameters
        ----------
        estimator : fitted BayesPointClassifier
            Alone or in a Pipeline or a search. With ``noise=0`` its posterior is version space.
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Test samples.
        y : array-like of shape (n_samples,)
            Their labels.
        references : dict of str to fitted classifier, default=None
            Other classifiers to mark beside the Bayes point, such as ``{"SVM": svm}``.
        n_draws : int, default=1000
            The number of classifiers to draw.
        space : {"full", "span"}, default="full"
            As in :meth:`BayesPointClassifier.sample_posterior`.
        random_state : int or RandomState, default=None
            Pass an integer to get the same draws each time.
        kind : {"errors", "margins"}, default="errors"
            Whether to draw a histogram of the errors, or the errors against the margin.
        ax : matplotlib Axes, default=None
            The axes to draw on. None makes a new figure.
        legend : bool, default=True
            Whether to put a legend below the axes.

        Returns
        -------
        VersionSpaceDisplay
        """
        cls._require_matplotlib()
        rules.check_value(cls.__name__, "kind", kind, _KIND)
        named = rules.NONE | rules.instance_of(Mapping, "a dict of fitted classifiers by name")
        rules.check_value(cls.__name__, "references", references, named)
        subject = find_model(cls, estimator, BayesPointClassifier)
        models = {_BAYES_POINT: estimator, **(references or {})}
        X, y = together_in_memory(cls.__name__, X, y)
        reference_errors = {name: abs(neg_error(model, X, y)) for name, model in models.items()}
        draws = subject.model.sample_posterior(n_draws, space=space, random_state=random_state)
        return cls(
            errors=draws.errors(subject.transform(X), y),
            margins=np.fmin.reduce(draws.margins.reshape(n_draws, -1), axis=1),
            reference_errors=reference_errors,
        ).plot(ax, kind=kind, legend=legend)

    def plot(self, ax: Any = None, *, kind: str = "errors", legend: bool = True) -> Self:
        """Draw the stored numbers.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            The axes to draw on. None makes a new figure.
        kind : {"errors", "margins"}, default="errors"
            Whether to draw a histogram of the errors, or the errors against the margin.
        legend : bool, default=True
            Whether to put a legend below the axes.

        Returns
        -------
        self
        """
        rules.check_value(type(self).__name__, "kind", kind, _KIND)
        ax = self._open(ax)
        if kind == "errors":
            self._draw_histogram()
        else:
            self._draw_boxes()
        mark = ax.axvline if kind == "errors" else ax.axhline
        for number, (name, error) in enumerate(self.reference_errors.items()):
            mark(error, label=f"{name} ({error:.1%})", linewidth=1.8, **line_style(number))
        if legend:
            self._add_legend()
        return self

    def _draw_histogram(self) -> None:
        label = f"draws (mean {np.mean(self.errors):.1%})"
        self.ax_.hist(self.errors, _bar_edges(self.errors), fc="0.8", ec="0.5", lw=0.4, label=label)
        self.ax_.set(xlabel="test error", ylabel="draws")
        show_percent(self.ax_.xaxis)

    def _draw_boxes(self) -> None:
        edges = np.histogram_bin_edges(self.margins, _N_BOXES)
        intervals = np.digitize(self.margins, edges[1:-1])
        used, counts = np.unique(intervals, return_counts=True)
        parts = self.ax_.boxplot(
            [np.asarray(self.errors)[intervals == interval] for interval in used],
            positions=(edges[used] + edges[used + 1]) / 2,
            widths=0.9 * (edges[1] - edges[0]) * counts / counts.max(),
            manage_ticks=False,
            patch_artist=True,
            boxprops={"facecolor": "0.8"},
            # The cap keeps a box of one draw visible.
            medianprops={"color": "black", "linewidth": 1.5, "solid_capstyle": "projecting"},
            flierprops={"markersize": 2},
        )
        parts["boxes"][0].set_label("draws (width: how many)")
        self.ax_.set(xlim=edges[[0, -1]], xlabel="normalised margin", ylabel="test error")
        self.ax_.locator_params(axis="x", nbins=6)
        show_percent(self.ax_.yaxis)


def _bar_edges(errors: Floats) -> Floats:
    """Errors come in steps of one test sample. Bars that held unequally many would mislead."""
    levels = np.unique(errors)
    step = np.diff(levels).min() if len(levels) > 1 else 0.01
    n_steps = round(np.ptp(levels) / step) + 1
    per_bar = math.ceil(n_steps / _MOST_BARS)
    return levels[0] + step * (per_bar * np.arange(math.ceil(n_steps / per_bar) + 1) - 0.5)
