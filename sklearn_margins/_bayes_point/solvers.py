"""Run one of the Bayes point's solvers on all the binary problems of a fit."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from .._kernels import Gram, Kernel
from .._runtime.arrays import Floats, Indices
from .._runtime.cluster import distribute
from .._runtime.memory import affordable, require_memory, share_cache
from .._runtime.progress import Progress
from . import ensemble as perceptrons
from .calibration import held_out_scores
from .centre import Centre, Task, bytes_per_problem, find_centre, guess_exponent, survey_evidence
from .core import Prior, most_pivots
from .ep.low_rank import LowRank, working_bytes
from .matrix import whole_matrix
from .noise.regression import RANK, Regression, leading_pivots
from .noise.search import DistinctSamples, feature_variance, prior_scale
from .options import BayesPointOptions
from .outliers import capped_mean
from .sampling.chains import Schedule

_SAMPLERS = ("billiard", "gibbs")
# A kernel that nearly holds a constant gets an intercept of this many times less variance with the
# perceptrons. It needs little more, and a large one makes every update clumsier.
_INTERCEPT_REDUCTION = 16


class Centres(NamedTuple):
    """What a solver found."""

    prior_scale: float
    centres: list[Centre]
    held_out: Floats  #: samples × problems: f as if the sample had not been in the training set
    held_out_samples: Indices


@dataclass(frozen=True)
class Observations:
    """The labels and weights of a fit, which can be solved with any kernel."""

    options: BayesPointOptions
    solver: str
    labels: Indices  #: the classes that occur, numbered from 0
    signs: Floats  #: problems × samples
    weights: Floats
    distinct: DistinctSamples | None  #: what chooses the noise; None for the samples as they are
    originals: Indices | None  #: equal for the copies of a sample, as in ``Weights``
    #: The samples whose whole matrix is held. If they are not all, they only answer side questions.
    surveyed: Indices
    is_whole: bool  #: whether the solver works on that matrix
    #: The prior's scale, if setup samples have fixed it. Otherwise the surveyed samples set it.
    fixed_scale: float | None = None

    @property
    def noise(self) -> float | None:
        """None if it is to be chosen."""
        return None if isinstance(self.options.noise, str) else float(self.options.noise)

    def restrict(self, samples: Indices) -> "Observations":
        """The training of these samples alone, all of which are surveyed."""
        distinct = None
        if self.distinct is not None and self.distinct.weights[samples].any():
            distinct = self.distinct._replace(weights=self.distinct.weights[samples])
        return replace(
            self,
            labels=self.labels[samples],
            signs=self.signs[:, samples],
            weights=self.weights[samples],
            distinct=distinct,
            originals=None if self.originals is None else self.originals[samples],
            surveyed=np.arange(len(samples)),
            is_whole=True,
        )

    def with_scale_of(self, gram: Gram, samples: Indices) -> "Observations":
        """With the prior's scale fixed by these samples alone."""
        typical = capped_mean(gram.diagonal()[samples], self.weights[samples])
        return replace(self, fixed_scale=prior_scale(typical))

    def task(self, kernel: Kernel, gram: Gram) -> Task:
        """What EP's binary problems share."""
        survey, weights = gram.restrict(self.surveyed), self.weights[self.surveyed]
        scale = self.fixed_scale or prior_scale(capped_mean(survey.diagonal(), weights))
        gram = self.with_intercept(gram, scale)
        whole = whole_matrix(self.with_intercept(survey, scale))
        # With noise=0 every label must be obeyed, and a kernel of distances keeps errors local.
        trims = self.noise != 0 and not kernel.is_distance_based
        leading, regression, trimmed = None, None, None
        if trims or self.noise is None or not self.is_whole:
            leading = leading_pivots(gram)
        if leading is not None and len(leading.pivots):
            if self.noise is None:
                counted = self.weights if self.distinct is None else self.distinct.weights
                regression = Regression.capped(leading, counted)
            trimmed = Regression.trimmed(leading, self.weights) if trims else None
        matrix = whole if self.is_whole or leading is None else leading
        if isinstance(matrix, LowRank) and matrix.residual.any():  # Each core picks its own pivots.
            matrix = LowRank.without_pivots(matrix.variances)
        taken = gram.n_bytes + (0 if trimmed is None else trimmed.matrix.features.nbytes)
        spare = max(self.options.cache_bytes - taken, 0)
        cache_bytes, _ = share_cache(spare, 4 * len(gram) ** 2, len(self.signs))
        return Task(
            prior=Prior(gram, None if kernel.is_linear else gram.in_float32(), cache_bytes),
            matrix=matrix,
            labels=self.labels,
            weights=self.weights,
            distinct=self.distinct,
            guesses=[guess_exponent(regression, signs, scale) for signs in self.signs],
            regression=regression if trims else None,
            trimmed=trimmed,
            prior_scale=scale,
            feature_variance=feature_variance(whole, weights),
            noise=self.noise,
            label_noise=float(self.options.label_noise),
            tol=float(self.options.tol),
            max_sweeps=self.options.max_iter,
        )

    def with_intercept(self, gram: Gram, scale: float) -> Gram:
        return gram.with_constant(scale * self.options.fit_intercept)

    def log_evidence(self, kernel: Kernel, gram: Gram, at_once: int) -> float:
        """A rough figure for the surveyed samples, summed over the problems."""
        survey = self.restrict(self.surveyed)
        task = survey.task(kernel, gram.restrict(self.surveyed))
        return sum(distribute(survey_evidence, task, enumerate(survey.signs), at_once))

    def find_centres(self, task: Task, at_once: int) -> Centres:
        """EP, and then the sampler if there is one."""
        if self.solver in _SAMPLERS:
            options, seed = self.options, draw_seed(self.options.random_state)
            task = task._replace(
                plan=Schedule(self.solver, options.n_draws, options.n_chains, (seed,))
            )
        problems = enumerate(self.signs)
        centres = distribute(find_centre, task, problems, at_once, task.progress.report)
        if isinstance(task.matrix, LowRank):
            coefficients = np.array([centre.coefficients for centre in centres])
            scores = self.signs * perceptrons.evaluate(task.prior.gram, coefficients, None)
            centres = [own._replace(scores=row) for own, row in zip(centres, scores, strict=True)]
        fits = [centre.approximation for centre in centres if centre.approximation]
        variances = task.matrix.diagonal()
        held_out = self.signs * [
            held_out_scores(fit, task.weights, self.originals, variances) for fit in fits
        ]
        return Centres(task.prior_scale, centres, held_out.T, np.arange(len(task.weights)))

    def average_perceptrons(
        self, kernel: Kernel, gram: Gram, seed: int, progress: Progress
    ) -> Centres:
        scale = prior_scale(perceptrons.small_diagonal(gram.diagonal()))
        if kernel.holds_constant:
            scale /= _INTERCEPT_REDUCTION
        ensemble = perceptrons.Ensemble(
            gram=self.with_intercept(gram, scale),
            signs=self.signs,
            weights=self.weights,
            originals=self.originals,
            noise=self.noise or 0.0,
            max_epochs=self.options.max_iter,
            cache_bytes=max(self.options.cache_bytes - gram.n_bytes, 0),
            seed=seed,
            progress=progress,
        )
        if self.noise is None:
            ensemble = ensemble._replace(
                noise=perceptrons.converging_noise(ensemble, self.surveyed)
            )
        return Centres(
            scale, *perceptrons.average_perceptrons(ensemble, self.options.n_perceptrons)
        )

    def count_dense_problems_at_once(self) -> int:
        """How many problems on the surveyed samples fit in memory. Raises if none does."""
        part = self.restrict(self.surveyed)
        n_samples = len(part.weights)
        # A precomputed matrix is stored with the posterior.
        n_matrices = 2 if self.options.unresolved_kernel.is_precomputed else 1
        n_draws = self.options.n_draws if self.solver in _SAMPLERS else 0
        each = bytes_per_problem(part.weights, self.noise != 0, n_draws)
        return self._count_problems_at_once(
            8.0 * n_samples**2 * n_matrices,
            max(each, 2 * 8.0 * _count_copied(part.distinct) ** 2),
            f"solver={self.solver!r} on {n_samples} samples",
        )

    def count_cores_at_once(self) -> int:
        """The same for EP on a core, which at worst holds all the samples."""
        n_samples = len(self.weights)
        rank = most_pivots(n_samples)
        at_once = self._count_problems_at_once(
            8.0 * RANK * (n_samples + _count_copied(self.distinct)),
            8.0 * rank * n_samples + working_bytes(rank, n_samples),
            f"Expectation propagation on {n_samples} samples and {rank} pivots",
        )
        return min(at_once, share_cache(self.options.cache_bytes, 4 * n_samples**2, at_once)[1])

    def _count_problems_at_once(self, shared_bytes: float, bytes_each: float, purpose: str) -> int:
        """The number changes no result, so it may depend on the free memory."""
        require_memory(
            shared_bytes + bytes_each,
            purpose,
            "Free some memory, or use solver='perceptron', which needs little, on standardised "
            "features. The samplers also need less with a smaller n_draws.",
        )
        if len(self.signs) == 1:
            return 1
        return max(int(affordable(len(self.signs) * bytes_each) // bytes_each), 1)


def draw_seed(random_state: Any) -> int:
    return int(check_random_state(random_state).randint(2**31))


def _count_copied(distinct: DistinctSamples | None) -> int:
    """For how many samples the search for the noise copies the kernel, to leave out repeats."""
    if distinct is None or distinct.weights.all():
        return 0
    return int(np.count_nonzero(distinct.weights))
