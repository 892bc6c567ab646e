"""The parameters of a Bayes point's fit."""

from dataclasses import dataclass

from .._core.options import ClassifierOptions


@dataclass(frozen=True, kw_only=True)
class BayesPointOptions(ClassifierOptions):
    noise: float | str
    label_noise: float
    solver: str
    tol: float
    max_iter: int
    n_draws: int
    n_chains: int
    n_perceptrons: int
