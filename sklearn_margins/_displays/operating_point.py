"""The ROC curve, with the point at which a classifier is certified to work."""

from typing import Any, Self

import numpy as np
from sklearn.metrics import roc_curve
from sklearn.utils.validation import check_is_fitted

from .._certificates.certificate import Certificate, format_confidence, format_limit
from .._certificates.held_out.metrics import group_weights
from .._certificates.outcomes import HoldOut
from .._certificates.subject import Subject
from .._runtime.arrays import Floats
from .base import ORANGE, Display, line_style, show_percent


class OperatingPointDisplay(Display):
    """The ROC curve of a :class:`CertifiedClassifier`, with its threshold and its guarantees.

    The curve and the dot on it are estimates from the held-out samples. The lines are the proven
    limits: the true operating point lies above the one for recall, and to the left of the one for
    specificity. A limit that is not rigorous is not drawn. Precision cannot be read from an ROC
    curve, so a target precision appears only in the legend.

    Create it with :meth:`from_estimator`. Call the constructor only if you already have the numbers
    to draw. Its parameters are kept as attributes.

    Parameters
    ----------
    fpr, tpr : ndarray of shape (n_thresholds,)
        The false positive rate, which is 1 - specificity, and the recall along the curve.
    point : tuple of two floats
        Those two rates at the certified threshold.
    certificates : sequence of Certificate
        The guarantees to show.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes on which it was last drawn.
    figure_ : matplotlib Figure
        The figure that holds ``ax_``.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sklearn_margins import CertifiedClassifier, OperatingPointDisplay
    >>> X, y = make_classification(2000, random_state=0)
    >>> model = CertifiedClassifier(GaussianNB(), metric="recall", target=0.9, random_state=0)
    >>> display = OperatingPointDisplay.from_estimator(model.fit(X, y))
    >>> display.point[1] > 0.9
    True
    """

    def __init__(
        self, *, fpr: Floats, tpr: Floats, point: tuple[float, float], certificates: Any
    ) -> None:
        self.fpr = fpr
        self.tpr = tpr
        self.point = point
        self.certificates = certificates

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None, legend: bool = True) -> Self:
        """Draw the curve of the samples that the classifier held out.

        With groups, each group has the same weight in the curve, as it has in the certificate.

        Parameters
        ----------
        estimator : fitted CertifiedClassifier
            It must have a ``target``.
        ax : matplotlib Axes, default=None
            The axes to draw on. None makes a new figure.
        legend : bool, default=True
            Whether to put a legend below the axes.

        Returns
        -------
        OperatingPointDisplay
        """
        cls._require_matplotlib()
        check_is_fitted(estimator)
        subject = Subject(estimator)
        hold_out = subject.evidence.get(HoldOut)
        is_own = subject.model is estimator and hasattr(estimator, "classes_")
        if not (is_own and hold_out and hold_out.has_threshold) or hasattr(estimator, "accepts"):
            raise ValueError(
                f"{cls.__name__} needs a CertifiedClassifier that was fitted with a target recall, "
                "specificity or precision, and with any Pipeline or search inside it. For other "
                "models, use RocCurveDisplay."
            )
        outcomes = hold_out.outcomes
        assert outcomes.scores is not None
        position = outcomes.classes.index(estimator.certificate_.pos_label)
        actual, predicted = outcomes.labels == position, outcomes.predictions == position
        if actual.all() or not actual.any():
            raise ValueError("The held-out samples are all of one class. Hold out more of them.")
        weights = np.ones(len(actual))
        if outcomes.groups is not None:
            for side in (actual, ~actual):
                weights[side] = group_weights(outcomes.groups[side])
        ranks = np.unique(outcomes.scores[:, position], return_inverse=True)[1]
        fpr, tpr, _ = roc_curve(actual, ranks, sample_weight=weights)
        x, y = (float(np.average(predicted[s], weights=weights[s])) for s in (~actual, actual))
        certificates = [estimator.certificate_, estimator.tradeoff_]
        return cls(fpr=fpr, tpr=tpr, point=(x, y), certificates=certificates).plot(
            ax, legend=legend
        )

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
        ax.plot(self.fpr, self.tpr, label="held-out samples (an estimate)", **line_style(0))
        ax.plot(*self.point, "o", color="black", label="the threshold", zorder=3)
        for certificate in self.certificates:
            if not certificate.rigorous:
                continue
            style = {"color": ORANGE, "label": _guarantee(certificate)}
            if certificate.metric == "recall":
                ax.axhline(certificate.bound, linestyle="--", **style)
            elif certificate.metric == "specificity":
                ax.axvline(1 - certificate.bound, linestyle=":", **style)
            else:
                ax.plot([], [], linestyle="", **style)
        ax.set(xlabel="false positive rate (1 − specificity)", ylabel="recall")
        show_percent(ax.xaxis)
        show_percent(ax.yaxis)
        if legend:
            self._add_legend(1)
        return self


def _guarantee(certificate: Certificate) -> str:
    assert certificate.delta is not None
    limit = format_limit(certificate.bound, certificate.metric)
    where = " within a group" if certificate.grouped else ""
    confidence = format_confidence(certificate.delta)
    return f"{certificate.metric}{where} ≥ {limit}, with confidence {confidence}"
