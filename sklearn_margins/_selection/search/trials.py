"""The unit of a search's work, which runs on a thread or on a worker."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ..._core.evidence import Caveat, Evidence
from ..._core.model import FittedModel
from ..._core.setup import Setup
from ..._kernels import Kernel, Points, share_of_delta
from ..._runtime.arrays import Data, Floats, Indices, take_rows
from ..._runtime.notices import Notice, warn
from ..._svm.options import UnitsWarning
from ..._svm.solver import KernelMatrix
from ..learner import cut_params
from ..scoring import apply_scorers


class Trial(NamedTuple):
    """One fold with one kernel. Its values of C are fitted together."""

    train: Indices
    test: Indices
    #: The candidates' parameters other than C.
    params: dict[str, Any]
    Cs: list[float]  #: rising


class Outcome(NamedTuple):
    #: For each C, each score by its name.
    scores: list[dict[str, float]]
    #: Whether a scorer has asked for probabilities.
    needs_probabilities: bool = False


class Fold(Protocol):
    """A trial, made ready for one kind of machine."""

    def outcome(self) -> Outcome: ...

    def last_model(self) -> FittedModel:
        """The one for the trial's largest C."""


@dataclass(frozen=True)
class Search:
    """What all the trials share."""

    #: What a progress bar calls the search, and whether there is one.
    title: str
    verbose: bool | int
    fold: Callable[["Search", Trial], Fold]
    X: Data
    y: Any
    sample_weight: Floats | None
    params: dict[str, Any]
    scorers: dict[str, Any]
    has_default_score: bool
    score_params: dict[str, dict[str, Any]]  #: each scorer's keywords, for all the samples
    checked: bool  #: whether a scorer may look at more than predictions
    caveats: tuple[Caveat, ...]  #: what the folds and the candidates do to the bounds
    #: Whether the gammas were read from samples that the bounds count.
    has_read_gammas: bool
    #: The matrix of all the samples or, if that depends on gamma, any points to make it from.
    shared: KernelMatrix | Points | None
    cache_bytes: float
    setup: Setup

    def matrix(self, kernel: Kernel) -> KernelMatrix:
        if isinstance(self.shared, KernelMatrix):
            return self.shared
        return KernelMatrix(kernel, self.X, points=self.shared)

    def rows(self, rows: Indices, train: Indices) -> tuple[Data, Any, Floats | None]:
        is_precomputed = Kernel(self.params["kernel"]).is_precomputed
        X = self.X[np.ix_(rows, train)] if is_precomputed else take_rows(self.X, rows)
        return X, self.y[rows], None if self.sample_weight is None else self.sample_weight[rows]

    def marked(self, kernel: Kernel, evidence: Evidence) -> Evidence:
        """A candidate's evidence, with what the search does to its bounds."""
        if self.has_read_gammas:
            share = share_of_delta(kernel.gamma, self.X.shape[1])
            evidence = evidence.with_provenance(gamma_share=share)
        return evidence.with_caveats(*self.caveats)

    def scoring_of(self, trial: Trial, X_test: Data) -> Callable[[Any], dict[str, float]]:
        """From a fitted candidate to its scores on the trial's held-out samples."""
        params = {
            name: cut_params(own, trial.test, len(self.y))
            for name, own in self.score_params.items()
        }
        return lambda model: apply_scorers(self.scorers, model, X_test, self.y[trial.test], params)


def score_trial(search: Search, trial: Trial) -> Outcome:
    return search.fold(search, trial).outcome()


def pass_on(notices: list[Notice]) -> None:
    """A candidate that does not converge need not be the one that is kept, so say whose it is."""
    for message, category in notices:
        if category is ConvergenceWarning:
            warn(f"In the search: {message}", category)
        elif category is not UnitsWarning:  # The scores will show whether its values suit.
            warn(message, category)
