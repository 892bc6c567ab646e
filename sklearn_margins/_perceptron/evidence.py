"""A perceptron's mistakes, and the margin that limits their number by Novikoff's theorem."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from .._core.compression import Compression
from .._core.evidence import Part
from .._core.margins import Margins, ProblemMargins
from .._core.storage import stored_as
from .._kernels import Gram, Kernel, training_gram
from .._runtime.arrays import Floats, Indices
from .._svm.classifier.binary import classification_problem
from .._svm.solver import KernelMatrix, SolverSettings, Status, solve_one
from .history import History
from .learner import sample_noises

# The widest margin is sought among at most so many support vectors, in so many steps for each.
_LARGEST_SOLVED = 4096
_STEPS_PER_SAMPLE = 200
_MARGIN_TOL = 2.5e-4
# Novikoff's theorem can be tight, and rounding must then not take ⌊Γ⁻²⌋ below the updates made.
_ROUNDING = 1e-12


@stored_as("last iterate")
class LastIterate(NamedTuple):
    """Where ``partial_fit`` goes on from. An averaged perceptron predicts with something else."""

    coefficients: Floats  #: problems × support vectors
    squared_norms: Floats  #: ‖w‖² for each problem
    oldest_first: Indices  #: the support vectors' places, in the order of their arrival
    n_samples_seen: int


@stored_as("mistakes")
@dataclass(frozen=True, eq=False, kw_only=True)
class Mistakes(Part):
    """The record of a run, from which ``partial_fit`` also goes on."""

    title = "mistakes"
    absent = "it is not the last iterate of a normalised perceptron that converged"

    margins: Margins
    #: None after ``partial_fit``.
    compression: Compression | None
    prediction: str
    noise: float | str
    max_support: int | None
    histories: list[History]
    n_mistakes: Indices
    last_iterate: LastIterate
    #: Whether it is a converged, normalised run on equal weights.
    obeys_novikoff: bool = False
    #: A precomputed kernel among the support vectors, if they are few.
    support_kernel: Floats | None = None

    @property
    def obstacle(self) -> str | None:
        return None if self.obeys_novikoff and self.margins.has_weights else self.absent

    def stripped(self) -> Self:
        """An update's size tells its sample's length, and ``max_support`` forgets some samples."""
        if not self.max_support:
            return self
        support = self.margins.model.support
        histories = [
            history._replace(amounts=history.amounts * np.isin(history.rows, support))
            for history in self.histories
        ]
        return replace(self, histories=histories)

    def novikoff_margins(self) -> Floats:
        """For each problem, a normalised margin Γ such that it took at most Γ⁻² updates."""
        return self._novikoff_margins.copy()

    @cached_property
    def _novikoff_margins(self) -> Floats:
        gram = self._support_gram()
        problems = enumerate(
            self.margins.problems(with_setup=True)
        )  # setup samples cause updates too
        return np.array([self._best_margin(number, problem, gram) for number, problem in problems])

    def _best_margin(self, number: int, problem: ProblemMargins, gram: Gram | None) -> float:
        """The proof needs a margin only on the samples that caused updates, so any w will do.

        Both the perceptron's own and a hard-margin machine's are tried, with the intercept and the
        noise as coordinates.
        """
        model, history = self.margins.model, self.histories[number]
        updated = np.unique(history.rows)
        in_support = np.searchsorted(model.support, updated)
        in_problem = np.searchsorted(problem.rows, updated)
        slots = model.scheme.problem(number, self.margins.labels).slots[in_problem]
        coefficients = model.dual_coef[slots, in_support]
        noises = sample_noises(self.noise, problem.diagonal[in_problem])
        lengths = np.sqrt(problem.diagonal[in_problem] + model.fit_intercept + noises)

        # Dividing by the largest coefficient keeps squares in range at any learning rate.
        scale = np.abs(coefficients).max()
        scores = problem.scores[in_problem] + noises * np.abs(coefficients)
        w = [*(np.sqrt(noises) * coefficients), problem.weight_norm, problem.intercept or 0]
        margin = (scores / scale / lengths).min() / np.linalg.norm(np.divide(w, scale))

        signs = np.sign(coefficients)
        if gram is not None and len(updated) <= _LARGEST_SOLVED and np.ptp(signs):
            augmented = gram.restrict(in_support).with_constant(model.fit_intercept)
            normalized = augmented.with_noise(noises).block() / np.outer(lengths, lengths)
            margin = max(margin, self._widest_margin(normalized, signs))
        return float(min(margin, len(history.steps) ** -0.5) * (1 - _ROUNDING))

    def _support_gram(self) -> Gram | None:
        """None if the kernel among the support vectors can no longer be had."""
        model, cache_bytes = self.margins.model, self.margins.cache_bytes
        if model.kernel.is_precomputed:
            matrix = self.support_kernel
            return None if matrix is None else training_gram(model.kernel, matrix, cache_bytes)
        gram = training_gram(model.kernel, model.samples, cache_bytes)
        return gram if model.columns is None else gram.restrict(model.columns)

    def _widest_margin(self, normalized: Floats, signs: Floats) -> float:
        """The margin that a hard-margin machine attains, which counts even if it is not optimal."""
        cache_bytes, max_steps = self.margins.cache_bytes, _STEPS_PER_SAMPLE * len(signs)
        solution = solve_one(
            KernelMatrix(Kernel("precomputed"), normalized, cache_bytes),
            classification_problem(signs, np.full(len(signs), np.inf), fit_intercept=False),
            SolverSettings(_MARGIN_TOL, cache_bytes, max_steps=max_steps),
        )
        values = signs - solution.gradient
        squared_norm = solution.coefficients @ values
        # The margin may be lost in rounding, or the kernel be indefinite after all.
        if solution.status is Status.UNBOUNDED or not squared_norm > 0:
            return 0.0
        return float((signs * values).min() / math.sqrt(squared_norm))
