"""Which theorems cover a fitted perceptron. Its page of the manual gives the arguments."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from .._kernels import Gram, Kernel, training_gram
from .._runtime.arrays import Floats, Indices, Mask
from .._solvers.perceptron import History, sample_noises
from .._solvers.svm import DualSolver, SolverSettings
from .._solvers.svm.classification import MarginSolver
from .provenance import Caveat
from .record import Compression, ProblemMargins, TrainingRecord, with_every_class

# The widest margin is sought among at most so many support vectors, in so many steps for each.
_LARGEST_SOLVED = 4096
_STEPS_PER_SAMPLE = 200
_MARGIN_TOL = 1e-3
# Novikoff's theorem can be tight, and rounding must then not take ⌊Γ⁻²⌋ below the updates made.
_ROUNDING = 1e-12

_SORTED = Caveat(
    "The rows come grouped by class, and shuffle=False makes the perceptron depend on that order.",
    "Use shuffle=True.",
)
_LIMITED_BY_SIZE = Caveat(
    "In worst-first order the limit is max_iter updates for each row, so a fit on one row fewer "
    "would have stopped elsewhere.",
    "Add noise so that it converges, use order='cyclic', or use bound_stable_compression.",
)


class LastIterate(NamedTuple):
    """Where ``partial_fit`` goes on from. An averaged perceptron predicts with something else."""

    coefficients: Floats  #: problems × support vectors
    squared_norms: Floats  #: ‖w‖² for each problem
    oldest_first: Indices  #: the support vectors' places, in the order of their arrival
    n_samples_seen: int


class RunSummary(NamedTuple):
    """What a fit on all the samples at once can tell the bounds, and a stream cannot.

    The counts leave out any setup samples.
    """

    n_kept: int  #: the samples that caused an update, and one of any class that has none such
    n_other_errors: int  #: the errors of ``predict`` on the others
    is_sorted_by_class: bool  #: whether the samples were visited class by class
    is_limited_by_size: bool  #: whether a fit on one sample fewer would have stopped sooner
    obeys_novikoff: bool  #: whether it is a converged, normalised run on equal weights
    support_kernel: Floats | None  #: a precomputed kernel among few support vectors


@dataclass(frozen=True, eq=False, kw_only=True)
class PerceptronRecord(TrainingRecord):
    prediction: str
    noise: float | str
    max_support: int | None
    cache_bytes: float
    histories: list[History]
    n_mistakes: Indices
    converged: Mask
    n_epochs: int
    last_iterate: LastIterate
    summary: RunSummary | None  #: None after ``partial_fit``

    @property
    def n_samples(self) -> int:
        return super().n_samples if self.summary else self.last_iterate.n_samples_seen

    def stripped(self) -> Self:
        """An update's size tells its sample's length, and ``max_support`` forgets some samples."""
        if not self.max_support:
            return super().stripped()
        histories = [
            history._replace(amounts=history.amounts * np.isin(history.rows, self.model.support))
            for history in self.histories
        ]
        return replace(super().stripped(), histories=histories)

    @property
    def _other_rows(self) -> Indices:
        """A stream's support vectors are not numbered by their place in its last batch."""
        return super()._other_rows if self.summary else np.flatnonzero(self.labels >= 0)

    @property
    def why_no_margins(self) -> str:
        if self.summary is None:
            return "it was fitted by partial_fit, which does not keep the training rows"
        if self.prediction == "voted":
            return "it predicts by a vote, and so with no single w"
        return super().why_no_margins

    @property
    def compression(self) -> Compression | None:
        if (summary := self.summary) is None:
            return None
        is_stable = self.prediction == "last"
        return Compression(
            size=summary.n_kept,
            n_errors=summary.n_other_errors,
            stable_size=summary.n_kept + summary.n_other_errors if is_stable else None,
            caveats=(_SORTED,) if summary.is_sorted_by_class else (),
            leave_one_out_caveats=(_LIMITED_BY_SIZE,) if summary.is_limited_by_size else (),
        )

    def compression_set(self) -> Indices:
        """The samples that caused an update, and any others that some binary problem gets wrong."""
        members = (self.scores <= 0).any(axis=1) & (self.labels >= 0)
        for history in self.histories:
            members[history.rows] = True
        return np.flatnonzero(with_every_class(members, self.labels))

    @property
    def has_mistake_bound(self) -> bool:
        return self.summary is not None and self.summary.obeys_novikoff and self.has_margins

    def novikoff_margins(self) -> Floats:
        return self._novikoff_margins.copy()

    @cached_property
    def _novikoff_margins(self) -> Floats:
        gram = self._support_gram()
        problems = enumerate(self.problems(with_setup=True))  # setup samples cause updates too
        return np.array([self._best_margin(number, problem, gram) for number, problem in problems])

    def _best_margin(self, number: int, problem: ProblemMargins, gram: Gram | None) -> float:
        """The proof needs a margin only on the samples that caused updates, so any w will do.

        Both the perceptron's own and a hard-margin machine's are tried, with the intercept and the
        noise as coordinates.
        """
        model, history = self.model, self.histories[number]
        updated = np.unique(history.rows)
        in_support = np.searchsorted(model.support, updated)
        in_problem = np.searchsorted(problem.rows, updated)
        slots = model.scheme.problem(number, self.labels).slots[in_problem]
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
        assert self.summary is not None
        model = self.model
        if model.kernel.is_precomputed:
            matrix = self.summary.support_kernel
            return None if matrix is None else training_gram(model.kernel, matrix, self.cache_bytes)
        gram = training_gram(model.kernel, model.samples, self.cache_bytes)
        return gram if model.columns is None else gram.restrict(model.columns)

    def _widest_margin(self, normalized: Floats, signs: Floats) -> float:
        """The margin that a hard-margin machine attains, which counts even if it is not optimal."""
        gram = training_gram(Kernel("precomputed"), normalized, self.cache_bytes)
        max_steps = _STEPS_PER_SAMPLE * len(signs)
        settings = SolverSettings(_MARGIN_TOL, self.cache_bytes, max_steps=max_steps)
        solver = MarginSolver(DualSolver(gram, None, settings), signs, fit_intercept=False)
        try:
            solution = solver.solve(np.full(len(signs), np.inf))
        except ValueError:  # the margin is lost in rounding, or the kernel is indefinite after all
            return 0.0
        if not solution.squared_norm > 0:
            return 0.0
        return float(solution.scores.min() / math.sqrt(solution.squared_norm))
