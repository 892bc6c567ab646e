"""What the displays share: matplotlib on demand, one look, and the model inside a Pipeline."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from .._certificates.subject import Subject
from .._estimators.kernel_machine import KernelClassifier

# Colours that the colour-blind can tell apart. None is the only sign of anything.
BLUE, ORANGE = "#0072B2", "#D55E00"
_COLORS = (BLUE, ORANGE, "#009E73", "#CC79A7", "#E69F00")
_DASHES = ("-", "--", "-.", ":")
# In font sizes: room for the tick labels and the axis label.
_LEGEND_DROP = 4.2


class Display:
    """A subclass's ``plot`` starts with ``_open`` and ends with ``_add_legend``."""

    @classmethod
    def _require_matplotlib(cls) -> None:
        try:
            import matplotlib  # noqa: F401
        except ImportError as error:
            raise ImportError(
                f"{cls.__name__} needs matplotlib, which is not installed. "
                "Run: pip install 'sklearn-margins[plot]'"
            ) from error

    def _open(self, ax: Any, projection: str | None = None) -> Any:
        if ax is None:
            self._require_matplotlib()
            import matplotlib.pyplot as plt

            ax = plt.subplots(layout="constrained", subplot_kw={"projection": projection})[1]
        elif projection and ax.name != projection:
            raise ValueError(
                f"This plot needs axes from figure.add_subplot(projection={projection!r}). Pass "
                "such axes, or ax=None."
            )
        self.ax_, self.figure_ = ax, ax.figure
        return ax

    def _add_legend(self, n_columns: int = 2) -> None:
        """Below the axes, where it can hide no data."""
        self.ax_.legend(
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            borderaxespad=_LEGEND_DROP,
            ncols=n_columns,
            fontsize="small",
            frameon=False,
            handlelength=2.8,
        )


def line_style(number: int, *, solid: bool = True) -> dict[str, Any]:
    dashes = _DASHES if solid else _DASHES[1:]
    return {"color": _COLORS[number % len(_COLORS)], "linestyle": dashes[number % len(dashes)]}


def use_log_x(ax: Any) -> None:
    """With plain numbers, and no labels on the minor ticks, where they collide."""
    ax.set_xscale("log")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter("")


def show_percent(axis: Any) -> None:
    axis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")


def find_model(owner: type, estimator: Any, kind: type[KernelClassifier]) -> Subject:
    """Look inside Pipelines and searches for a fitted model of this kind."""
    subject = Subject(estimator)
    if not isinstance(subject.model, kind):
        wanted = "kernel classifier of this package" if kind is KernelClassifier else kind.__name__
        raise ValueError(
            f"{owner.__name__} needs a fitted {wanted}, alone or in a Pipeline or a fitted "
            f"search. Got {type(subject.model).__name__} instead."
        )
    check_is_fitted(subject.model)
    return subject
