"""A fitted Bayes point's posterior. A few numbers a sample are kept, and the rest is rebuilt."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._core.evidence import Caveat
from .._core.storage import stored_as
from .._kernels import Gram, training_gram
from .._runtime.arrays import Data, Floats, Mask
from .._runtime.linalg import invert_lower
from .._runtime.memory import require_memory
from .ep.gaussian import Sites, site_factor
from .ep.posterior import Posterior
from .ep.slope import NOISE_EXPONENTS
from .latent import LatentGaussian
from .matrix import whole_matrix
from .sampling.mass import estimate_log_evidence

_N_PARTICLES = 1000
# Beside the kernel matrix, the estimate of the evidence holds this many more of its size.
_MATRICES_FOR_EVIDENCE = 4
_FITTED_SCALE = Caveat(
    "k(x, x) is far from 1, so the prior was scaled to the training samples.",
    "Build the model with make_bounded_pipeline, or pass normalize_kernel=True.",
)
_GROSS_ERRORS = Caveat(
    "Some training samples lie so far on the wrong side that the fit discounted their labels, so "
    "the posterior is not the one that the theorem is about.",
    "Use bound_pac_bayes, which counts those samples as errors, or certify on held-out samples.",
)


@stored_as("posterior")
@dataclass(frozen=True, eq=False, kw_only=True)
class FittedPosterior(LatentGaussian):
    """Every training sample of positive weight is one of the model's support vectors."""

    title = "posterior"
    absent = "it has no posterior over classifiers whose evidence can be estimated"

    n_counted: int  #: the training samples that the bounds count
    solver: str
    weights: Floats  #: how many times each sample was counted
    noise_was_chosen: bool
    site_precisions: Floats
    site_means: Floats
    #: The multipliers α of EP's mean, from which the samplers start.
    multipliers: Floats
    #: For EP's Gaussian, the error of its draws on the samples that the bounds count, and its
    #: divergence from the prior.
    gaussians: list[tuple[float, float]]
    log_odds_offsets: Floats  #: what the class weights add to the log odds
    #: A precomputed training matrix, which nothing could bring back.
    matrix: Floats | None
    #: The samples whose labels were discounted, if any problem has some.
    gross_errors: Mask | None = None
    #: Whether ``prior_scale`` was taken from setup samples alone.
    scale_is_from_setup: bool = False

    @property
    def n_samples(self) -> int:
        return len(self.weights)

    def prior_covariance(self, X: Data) -> Gram:
        """The prior covariance of f among the samples X."""
        gram = training_gram(self.model.kernel, X, self.cache_bytes, covariance=True)
        return gram.with_constant(self.intercept_variance)

    def rebuild(self, n_bytes: float, purpose: str) -> list[Posterior]:
        """Each problem's posterior with its kernel matrix, if ``n_bytes`` more fit beside that."""
        require_memory(
            self._matrix_bytes + n_bytes,
            purpose,
            "Free some memory, or fit on a random subset, drawn without a look at them.",
        )
        model = self.model
        samples = model.samples if self.matrix is None else self.matrix
        matrix = whole_matrix(self.prior_covariance(samples))
        posteriors = []
        for position, number in enumerate(self.problem_numbers):
            signs = model.scheme.problem(number, model.support_labels).signs
            noise, flip = self.noises[position], self.label_noise
            errors = None if self.gross_errors is None else self.gross_errors[position]
            posteriors.append(Posterior(matrix, signs, self.weights, noise, flip, errors))
        return posteriors

    # For the bounds on draws

    @property
    def obstacle(self) -> str | None:
        """The theorems need the prior restricted to version space."""
        has_all_problems = len(self.problem_numbers) == self.model.scheme.n_problems
        is_weighted = (self.weights != 1).any() or self.log_odds_offsets.any()
        return self.absent if is_weighted or self.label_noise or not has_all_problems else None

    @property
    def n_priors(self) -> int:
        """Among how many priors, fixed in advance, each problem's was chosen."""
        return len(NOISE_EXPONENTS) if self.noise_was_chosen else 1

    @property
    def caveats(self) -> tuple[Caveat, ...]:
        """What voids the bounds on draws only. A scale of 1 is fixed in advance."""
        uses_scale = self.model.fit_intercept or self.noise_was_chosen
        is_fitted = self.prior_scale != 1 and not self.scale_is_from_setup
        caveats = (_FITTED_SCALE,) if is_fitted and uses_scale else ()
        return caveats if self.gross_errors is None else (*caveats, _GROSS_ERRORS)

    @property
    def centred_gaussians(self) -> list[tuple[float, float]] | None:
        """The ``gaussians``, if they are centred on a multiple of the margin bounds' w."""
        is_centred = self.solver == "ep" and self.intercept_variance in (0, 1)
        return self.gaussians if is_centred and not self.obstacle else None

    def log_evidence(self) -> Floats:
        """The log of one unbiased estimate of each evidence. Every call returns the same."""
        return self._log_evidence.copy()

    @cached_property
    def _log_evidence(self) -> Floats:
        # The seed is fixed, so that there is one estimate, and no best of several to pick.
        rng = np.random.default_rng(0)
        n_bytes = _MATRICES_FOR_EVIDENCE * self._matrix_bytes
        posteriors = self.rebuild(n_bytes, "The mass of version space")
        return np.array(
            [
                estimate_log_evidence(posterior, sites, _N_PARTICLES, rng)
                for posterior, sites in zip(posteriors, self._sites, strict=True)
            ]
        )

    @cached_property
    def whitenings(self) -> list[tuple[slice, Floats]]:
        whitenings = []
        posteriors = self.rebuild(len(self.problem_numbers) * self._matrix_bytes, "latent_std")
        for posterior, sites in zip(posteriors, self._sites, strict=True):
            lower, roots = site_factor(posterior, sites.precision)
            whitenings.append((slice(None), np.multiply(invert_lower(lower), roots, out=lower)))
        return whitenings

    @property
    def _sites(self) -> list[Sites]:
        return list(map(Sites, self.site_precisions, self.site_means))

    @property
    def _matrix_bytes(self) -> float:
        return 8.0 * self.n_samples**2
