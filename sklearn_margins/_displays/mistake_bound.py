"""The perceptron's mistakes against Novikoff's bound."""

from typing import Any, Self

import numpy as np

from .._estimators.base import threads_of
from .._estimators.perceptron import KernelPerceptronClassifier
from .._perceptron.evidence import Mistakes
from .._runtime.arrays import Indices
from ..exceptions import BoundNotApplicableError
from .base import Display, find_model, line_style, use_log_x


class MistakeBoundDisplay(Display):
    """A perceptron's running count of mistakes, under the limit Γ⁻² of Novikoff's theorem.

    Create it with :meth:`from_estimator`. Call the constructor only if you already have the numbers
    to draw. Its parameters are kept as attributes.

    Parameters
    ----------
    mistake_steps : ndarray of shape (n_mistakes,)
        For each mistake, how many visits to samples came before it, in ascending order.
    bound : float
        The most mistakes that the theorem allows.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes on which it was last drawn.
    figure_ : matplotlib Figure
        The figure that holds ``ax_``.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from sklearn_margins import KernelPerceptronClassifier, MistakeBoundDisplay
    >>> X, y = make_moons(100, noise=0.1, random_state=0)
    >>> model = KernelPerceptronClassifier(gamma=2.0, random_state=0).fit(X, y)
    >>> display = MistakeBoundDisplay.from_estimator(model)
    >>> len(display.mistake_steps) <= display.bound
    True
    """

    def __init__(self, *, mistake_steps: Indices, bound: float) -> None:
        self.mistake_steps = mistake_steps
        self.bound = bound

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None, legend: bool = True) -> Self:
        """Draw a fitted perceptron's history.

        Γ is the one that ``bound_margin_sparsity`` uses: the widest normalised margin on the
        samples that caused updates, with the intercept and the noise as coordinates. With many
        classes, the mistakes and the bounds are added up over the binary problems.

        Parameters
        ----------
        estimator : fitted KernelPerceptronClassifier
            Alone or in a Pipeline or a search. Novikoff's theorem must cover it.
        ax : matplotlib Axes, default=None
            The axes to draw on. None makes a new figure.
        legend : bool, default=True
            Whether to put a legend below the axes.

        Returns
        -------
        MistakeBoundDisplay
        """
        cls._require_matplotlib()
        subject = find_model(cls, estimator, KernelPerceptronClassifier)
        if subject.evidence.obstacle(Mistakes):
            raise BoundNotApplicableError(
                "Novikoff's bound is known only for a perceptron that converged in fit, with a "
                "positive semi-definite kernel, prediction='last', normalize_updates=True, and no "
                "margin, max_support or weights. If the classes overlap, add noise."
            )
        steps = np.sort(np.hstack(subject.model.mistake_steps_))
        with threads_of(subject.model):
            bound = float(np.sum(subject.evidence[Mistakes].novikoff_margins() ** -2.0))
        return cls(mistake_steps=steps, bound=bound).plot(ax, legend=legend)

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
        visits = np.asarray(self.mistake_steps) + 1
        total = len(visits)
        # The count stays level after the last mistake.
        ax.step(
            np.append(visits, 2 * visits.max(initial=1)),
            np.append(np.arange(1, total + 1), total),
            where="post",
            label=f"mistakes ({total} in all)",
            **line_style(0),
        )
        ax.axhline(self.bound, label=f"Novikoff's bound ({self.bound:.1f})", **line_style(1))
        use_log_x(ax)
        ax.set_ylim(0, 1.08 * max(self.bound, total))
        ax.set(xlabel="samples visited", ylabel="mistakes so far")
        if legend:
            self._add_legend()
        return self
