"""The samples that determine a support vector machine, for the compression bounds."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._runtime.arrays import Floats, Indices, Mask
from .._solvers.svm.precision import ERROR_PER_VIOLATION
from .provenance import Caveat
from .record import Compression, TrainingRecord, with_every_class

# ``ERROR_PER_VIOLATION`` was measured at this tol, so a looser one is not called rigorous.
_LOOSEST_TOL = 1e-3
_EXACTNESS = (
    "The theorem is about the exact optimum, which the solver reaches to within tol={:g}; "
    "every row that may lie on that optimum's margin is counted."
)
# If this share of the set is counted only for lying near the margin, a finer tol is worth advising.
_NOTABLE_SHARE, _FINE_TOL = 0.25, 1e-5
_WIDE_ALLOWANCE = (
    "{} of the {} rows are counted only because they lie near the margin. A fit with tol={:g} "
    "may tighten the bound."
)
_NOT_SOLVED = Caveat(
    "The solver did not reach the optimum, so the support vectors do not determine the classifier.",
    "Remove max_iter, divide the features by constants fixed in advance, or lower C.",
)
_LOOSE = Caveat(
    f"With tol above {_LOOSEST_TOL:g}, the fit may miss rows that the exact optimum depends on.",
    "Use the default tol, or a smaller one.",
)


def exactness_caveats(tol: float, converged: bool) -> tuple[Caveat, ...]:
    """Why a fit may be too far from the exact optimum, which the theorems are about."""
    return (*([] if converged else [_NOT_SOLVED]), *([_LOOSE] if tol > _LOOSEST_TOL else []))


def exactness_notes(tol: float, size: int, n_support: int) -> tuple[str, ...]:
    n_extra, note = size - n_support, _EXACTNESS.format(tol)
    if n_extra > _NOTABLE_SHARE * size and tol > _FINE_TOL:
        return note, _WIDE_ALLOWANCE.format(n_extra, size, _FINE_TOL)
    return (note,)


def length_factors(diagonal: Floats, support: Indices) -> Floats:
    """An error in w shows in proportion to a sample's length in feature space.

    So samples that are longer than the typical support vector get a larger allowance.
    """
    squares = np.abs(diagonal)
    if len(support) and squares.min() < squares.max() and (typical := np.median(squares[support])):
        return np.sqrt(np.maximum(squares / typical, 1.0))
    return np.ones(len(diagonal))


def may_be_nearest(distances: Floats, allowances: Floats, among: Mask) -> Mask:
    """Which of these samples could have the least distance, if each may be off by its allowance."""
    return among & (distances - allowances <= (distances + allowances)[among].min(initial=np.inf))


@dataclass(frozen=True, eq=False, kw_only=True)
class SvmRecord(TrainingRecord):
    tol: float
    converged: bool
    has_slack_budget: bool
    #: For each problem, the violation of the optimality conditions that the solver left.
    violations: Floats
    #: For each problem, whether a free support vector fixes the intercept.
    has_free_vector: Mask
    #: For each problem, how far the free coefficients could fall, and rise, in all, if the one
    #: that can move furthest were left out.
    free_capacity: Floats

    @cached_property
    def compression(self) -> Compression | None:
        # With an indefinite kernel the problem is not convex, and no subset determines the result.
        if not self.has_margins:
            return None
        # Samples outside the set lie beyond every margin, so none of them is an error.
        size = int(np.count_nonzero(self.is_counted[self.compression_set()]))
        n_support = int(np.count_nonzero(self.is_counted[self.model.support]))
        caveats = exactness_caveats(self.tol, self.converged)
        return Compression(size, 0, size, caveats, exactness_notes(self.tol, size, n_support))

    def compression_set(self) -> Indices:
        """The positions of all the samples that the exact optimum may depend on."""
        return np.flatnonzero(with_every_class(self._slots_that_matter().any(axis=1), self.labels))

    def leave_one_out_errors(self) -> int:
        """Joachims's ξα count. The manual's page on compression bounds has the proof.

        Leaving a sample out lowers its y·f by at most αD², where D is the diameter of the samples
        in feature space. With an intercept, that needs other free support vectors that can take
        up 2α between them.
        """
        if self.has_slack_budget:  # leaving a sample out changes C, which the proof holds fixed
            return super().leave_one_out_errors()
        multipliers = self._multipliers()
        # ‖φ(x) − φ(z)‖² = k(x, x) + k(z, z) − 2k(x, z), and a distance kernel is never negative.
        factor = 2 if self.model.kernel.is_distance_based else 4
        may_err = multipliers * factor * self.diagonal.max() >= self._lowest_exact_scores()
        if self.model.fit_intercept:
            for number, (rows, signs, slots) in enumerate(self.model.scheme.problems(self.labels)):
                capacity = self.free_capacity[number, np.where(signs > 0, 1, 0)]
                may_err[rows, slots] |= capacity < 2 * multipliers[rows, slots]
        counted = self._interval_ends() | (self._slots_that_matter() & may_err)
        # A class's only sample is always an error when it is left out.
        is_alone = (np.bincount(self.labels + 1)[self.labels + 1] == 1) & (self.labels >= 0)
        return int(np.count_nonzero((counted.any(axis=1) | is_alone) & self.is_counted))

    def _slots_that_matter(self) -> Mask:
        may_be_on_margin = self._lowest_exact_scores() <= 1
        return (self._multipliers() > 0) | may_be_on_margin | self._interval_ends()

    def _multipliers(self) -> Floats:
        """α, in the layout of ``scores``."""
        multipliers = np.zeros_like(self.scores)
        multipliers[self.model.support] = np.abs(self.model.dense_dual_coef.T)
        return multipliers

    def _lowest_exact_scores(self) -> Floats:
        """The least that the exact optimum's y·f(x) is taken to be, in the layout of ``scores``.

        The allowance follows the violation that the fit really left, which may be far below
        ``tol``.
        """
        allowances = np.maximum(ERROR_PER_VIOLATION * self.violations, self.tol)
        allowances = allowances[self.model.scheme.problem_numbers(self.labels)]
        allowances *= length_factors(self.diagonal, self.model.support)[:, None]
        return np.where(self.labels[:, None] >= 0, self.scores - allowances, np.inf)

    def _interval_ends(self) -> Mask:
        """The samples beyond the margin that fix the intercept where no free support vector does.

        b then lies in the middle of an interval, which ends where the nearest sample would meet
        its margin.
        """
        ends = np.zeros(self.scores.shape, bool)
        if self.has_free_vector.all():
            return ends
        multipliers, all_lowest = self._multipliers(), self._lowest_exact_scores()
        for number in np.flatnonzero(~self.has_free_vector).tolist():
            rows, _, slots = self.model.scheme.problem(number, self.labels)
            scores, lowest = self.scores[rows, slots], all_lowest[rows, slots]
            half_width = (np.abs(scores - 1) + (scores - lowest)).min()
            ends[rows, slots] = (multipliers[rows, slots] == 0) & (lowest <= 1 + half_width)
        return ends


@dataclass(frozen=True, eq=False, kw_only=True)
class NuSvmRecord(SvmRecord):
    """The learner that is stable is the one for which each problem's Σα is a constant."""

    @property
    def depends_on_n_samples(self) -> bool:
        return True

    @cached_property
    def compression(self) -> Compression | None:
        compression, n_classes = super().compression, len(self.classes)
        if compression is None or (n_classes == 2 and not np.ptp(self.class_weight)):
            return compression
        # Here Σα depends on the classes' sizes, so each way to deal out the samples is a learner.
        return replace(
            compression, n_learners=math.comb(self.n_given + n_classes - 1, self.n_given)
        )

    def _interval_ends(self) -> Mask:
        """Each class has an interval of its own, which ends at its nearest other sample."""
        ends = np.zeros(self.scores.shape, bool)
        multipliers, lowest = self._multipliers(), self._lowest_exact_scores()
        for number in np.flatnonzero(~self.has_free_vector).tolist():
            rows, signs, slots = self.model.scheme.problem(number, self.labels)
            scores, is_other = self.scores[rows, slots], multipliers[rows, slots] == 0
            allowances = scores - lowest[rows, slots]
            for sign in 1, -1:
                ends[rows, slots] |= may_be_nearest(scores, allowances, is_other & (signs == sign))
        return ends
