"""The distribution of the training samples' margins."""

from typing import Any, Self

import numpy as np

from .._core.margins import Margins
from .._estimators.kernel_machine import KernelClassifier
from .._runtime.arrays import Floats
from .base import Display, find_model, line_style, show_percent

_CURVE = "margins"


class MarginDistributionDisplay(Display):
    """The share of the training samples whose normalised margin is at most each value.

    The curve starts at the least margin Γ, and its height at 0 is the share of samples on the wrong
    side. Draw several models on one axes to compare them: each gets another line style.

    Create it with :meth:`from_estimator`. Call the constructor only if you already have the numbers
    to draw. Its parameters are kept as attributes.

    Parameters
    ----------
    margins : ndarray of shape (n_samples,)
        Each sample's normalised margin.
    name : str, default=None
        The curve's name in the legend.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes on which it was last drawn.
    figure_ : matplotlib Figure
        The figure that holds ``ax_``.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_margins import MarginDistributionDisplay, MaxMarginSVC
    >>> model = MaxMarginSVC().fit(*load_iris(return_X_y=True))
    >>> MarginDistributionDisplay.from_estimator(model).margins.shape
    (150,)
    """

    def __init__(self, *, margins: Floats, name: str | None = None) -> None:
        self.margins = margins
        self.name = name

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, name: str | None = None, ax: Any = None, legend: bool = True
    ) -> Self:
        """Draw a fitted classifier's ``margins_``; with many classes, the least of each sample's.

        Parameters
        ----------
        estimator : fitted classifier
            One of this package's classifiers, alone or in a Pipeline or a search.
        name : str, default=None
            The curve's name in the legend. None takes that of the classifier's class.
        ax : matplotlib Axes, default=None
            The axes to draw on. None makes a new figure.
        legend : bool, default=True
            Whether to put a legend below the axes.

        Returns
        -------
        MarginDistributionDisplay
        """
        cls._require_matplotlib()
        subject = find_model(cls, estimator, KernelClassifier)
        if not (margins := subject.evidence[Margins]).has_weights:
            raise ValueError(
                f"This model has no margins to draw: {margins.why_no_weights}. "
                "Fit one that has margins_."
            )
        table = subject.model.margins_
        least = np.fmin.reduce(table.reshape(len(table), -1), axis=1)
        name = name or type(subject.model).__name__
        return cls(margins=least[~np.isnan(least)], name=name).plot(ax, legend=legend)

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
        n_earlier = sum(line.get_gid() == _CURVE for line in ax.lines)
        if not n_earlier:
            ax.axvline(0, color="0.6", linewidth=0.8)
        least = f"least margin {np.min(self.margins):.3g}"
        label = f"{self.name} ({least})" if self.name else least
        ax.ecdf(self.margins, label=label, gid=_CURVE, **line_style(n_earlier))
        ax.set(xlabel="normalised margin", ylabel="training samples with at most this margin")
        show_percent(ax.yaxis)
        if legend:
            self._add_legend(1)
        return self
