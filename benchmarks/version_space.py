"""Test classifiers that are drawn at random from version space, on MNIST's digits 1 and 2.

Version space is the set of classifiers that make no training error. The experiment compares their
test errors with those of the SVM and the Bayes point, with their own margins, and with the
egalitarian bound. It writes two figures to docs/images. The results are in
docs/measurements/accuracy.md and docs/measurements/bounds.md.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from sklearn_margins import BayesPointClassifier, MaxMarginSVC, bounds
from sklearn_margins._bayes_point.posterior import FittedPosterior
from sklearn_margins._estimators.base import evidence_of

from ._data import Split, load, parser
from ._report import print_header, print_row

N_TRAIN, N_TEST, N_DRAWS = 118, 453, 1000
DEGREES, BOX_DEGREE = (1, 3, 5), 5
ETAS = (2, 10, 100)
SPACES = {"span": "draws in the span of the data", "full": "draws in the full space"}
STYLES = {
    "SVM": {"color": "tab:red", "linestyle": "--"},
    "normalised SVM": {"color": "tab:blue", "linestyle": ":", "linewidth": 2.2},
    "Bayes point": {"color": "black", "linestyle": "-"},
}


class Outcome(NamedTuple):
    """Errors are on the test rows, in %."""

    marks: dict[str, float]
    errors: dict[str, Any]  #: of the draws in each space
    votes: dict[str, float]
    margins: Any
    svm_margin: float
    log_mass: float
    effective_size: float


def ones_and_twos(folder: Path | None) -> Split:
    data, rng = load("mnist", folder), np.random.default_rng(0)
    train = rng.choice(np.flatnonzero(np.isin(data.y, (1, 2))), N_TRAIN, replace=False)
    test = rng.choice(np.flatnonzero(np.isin(data.y_test, (1, 2))), N_TEST, replace=False)
    return Split(data.X[train], data.y[train], data.X_test[test], data.y_test[test])


def explore(data: Split, degree: int) -> Outcome:
    kernel = {"kernel": "poly", "degree": degree, "gamma": 1, "coef0": 1, "fit_intercept": False}
    # Normalising the kernel moves the SVM, and leaves version space as it is.
    bayes_point = BayesPointClassifier(
        noise=0, solver="gibbs", normalize_kernel=True, random_state=0, **kernel
    )
    models = {
        "SVM": MaxMarginSVC(C=np.inf, **kernel),
        "normalised SVM": MaxMarginSVC(C=np.inf, normalize_kernel=True, **kernel),
        "Bayes point": bayes_point,
    }
    marks = {
        title: 100 * (1 - model.fit(data.X, data.y).score(data.X_test, data.y_test))
        for title, model in models.items()
    }
    # With one seed, the two spaces share their span parts.
    draws = {
        space: bayes_point.sample_posterior(N_DRAWS, space=space, random_state=1)
        for space in SPACES
    }
    return Outcome(
        marks,
        {space: 100 * own.errors(data.X_test, data.y_test) for space, own in draws.items()},
        {
            space: 100 * np.mean(own.predict_vote(data.X_test) != data.y_test)
            for space, own in draws.items()
        },
        draws["span"].margins,
        models["normalised SVM"].normalized_margin_,
        evidence_of(bayes_point)[FittedPosterior].log_evidence()[0],
        draws["span"].effective_sample_size,
    )


def print_errors(outcomes: dict[int, Outcome]) -> None:
    print_header("Test error %", *(f"p = {degree}" for degree in outcomes))
    rows = {title: [o.marks[title] for o in outcomes.values()] for title in STYLES}
    for space in SPACES:
        rows[f"{space} draws, mean"] = [o.errors[space].mean() for o in outcomes.values()]
        rows[f"{space} draws, vote"] = [o.votes[space] for o in outcomes.values()]
    rows["span draws no worse than the SVM, %"] = [
        100 * np.mean(o.errors["span"] <= o.marks["SVM"] + 1e-9) for o in outcomes.values()
    ]
    rows["ln P(V)"] = [o.log_mass for o in outcomes.values()]
    rows["effective sample size"] = [round(o.effective_size) for o in outcomes.values()]
    for title, cells in rows.items():
        print_row([title, *cells])


def print_coverage(outcomes: dict[int, Outcome]) -> None:
    """The share of the full draws whose test error is within each egalitarian bound."""
    print_header("p", "η", "promised %", "classical %", "covered %", "sharp %", "covered %")
    for degree, outcome in outcomes.items():
        for eta in ETAS:
            cells: list[Any] = [degree, eta, 100 - 100 // eta]
            for sharp in (False, True):
                bound = 100 * bounds.egalitarian(N_TRAIN, outcome.log_mass, eta, sharp=sharp)
                cells += [f"{bound:.1f}", f"{100 * np.mean(outcome.errors['full'] <= bound):.1f}"]
            print_row(cells)


def plot_histograms(outcomes: dict[int, Outcome]) -> Figure:
    figure = Figure(figsize=(9, 7), layout="constrained")
    grid, step = figure.subplots(len(outcomes), len(SPACES), sharex="col"), 100 / N_TEST
    for row, (degree, outcome) in zip(grid, outcomes.items(), strict=True):
        for axes, (space, title) in zip(row, SPACES.items(), strict=True):
            largest = max(other.errors[space].max() for other in outcomes.values())
            width = step * np.ceil(largest / step / 60)  # whole numbers of test rows
            bins = np.arange(0, largest + 2 * width, width) - step / 2
            axes.hist(outcome.errors[space], bins, color="0.75", edgecolor="white", linewidth=0.3)
            for name, style in STYLES.items():
                axes.axvline(outcome.marks[name], label=name, **style)
            axes.set(title=f"p = {degree}: {title}", ylabel="draws")
    for axes in grid[-1]:
        axes.set_xlabel("test error (%)")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def plot_boxes(outcome: Outcome) -> Figure:
    """Equal intervals of margin; each box is as wide as its share of the draws."""
    figure = Figure(figsize=(9, 4.2), layout="constrained")
    edges = np.histogram_bin_edges(outcome.margins, 10)
    places = np.digitize(outcome.margins, edges[1:-1])
    used, counts = np.unique(places, return_counts=True)
    for axes, (space, title) in zip(figure.subplots(1, len(SPACES)), SPACES.items(), strict=True):
        axes.boxplot(
            [outcome.errors[space][places == place] for place in used],
            positions=(edges[used] + edges[used + 1]) / 2,
            widths=0.9 * np.ptp(edges) / 10 * counts / counts.max(),
            manage_ticks=False,
            medianprops={"color": "black"},
            flierprops={"markersize": 2},
        )
        for name, style in STYLES.items():
            axes.axhline(outcome.marks[name], label=name, **style)
        axes.set(title=f"p = {BOX_DEGREE}: {title}", ylabel="test error (%)", ylim=(0, None))
        axes.locator_params(axis="x", nbins=5)
        axes.set_xlabel(f"normalised margin (the normalised SVM's is {outcome.svm_margin:.2f})")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--figures", type=Path, default=Path("docs/images"), metavar="FOLDER")
    options = arguments.parse_args()
    data = ones_and_twos(options.data)
    outcomes = {degree: explore(data, degree) for degree in DEGREES}
    print_errors(outcomes)
    print_coverage(outcomes)
    options.figures.mkdir(parents=True, exist_ok=True)
    plot_histograms(outcomes).savefig(options.figures / "version-space-errors.png", dpi=90)
    plot_boxes(outcomes[BOX_DEGREE]).savefig(options.figures / "version-space-margins.png", dpi=90)


if __name__ == "__main__":
    main()
