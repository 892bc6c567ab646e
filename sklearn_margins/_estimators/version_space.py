"""Classifiers drawn from a Bayes point's posterior."""

import copy
from typing import Any

import numpy as np

from .._bayes_point.centre import bytes_per_problem
from .._bayes_point.diagnostics import warn_of_slow_mixing
from .._bayes_point.ep.posterior import jittered_factor
from .._bayes_point.matrix import whole_matrix
from .._bayes_point.posterior import FittedPosterior
from .._bayes_point.sampling.chains import Schedule
from .._bayes_point.sampling.expansions import DrawRequest, ProblemDraws, draw_problem
from .._core.multiclass import per_problem
from .._kernels import Gram, gram_between, map_chunks
from .._runtime.arrays import Data, Floats, count_rows
from .._runtime.cluster import distribute
from .._runtime.linalg import multiply
from .._runtime.memory import require_memory
from .._runtime.progress import Progress
from .._runtime.threads import checkpoint, thread_pool
from .base import evidence_of
from .draws import ORTHOGONAL_PARTS, Draws

_ProblemDraws = ProblemDraws  # Pickles of formats 1 and 2 name it here.


class PosteriorDraws(Draws):
    """Classifiers drawn from the posterior, by :meth:`BayesPointClassifier.sample_posterior`.

    Each draw is a weight vector w in feature space, and has two parts. One is a combination of the
    training samples, and is drawn once, by a Markov chain. The other is orthogonal to all of them,
    so the training labels say nothing about it, and it still follows the prior.

    With ``space="span"``, a draw has only the first part, and is a fixed function of x.

    With ``space="full"``, it has both, and also adds fresh noise of variance ``noise_`` at each
    sample. The second part may have infinitely many dimensions, so it is drawn only when samples
    arrive, jointly for all the samples of one call. The same X always gets the same values, but a
    sample that is passed as part of another X gets others. So pass a test set in one call.

    ``bound_gibbs``, ``bound_egalitarian`` and ``bound_posterior_vote`` are about full draws only.

    Attributes
    ----------
    space : {"full", "span"}
        The kind of draws.
    classes : ndarray of shape (n_classes,)
        The class labels.
    margins : ndarray of shape (n_draws,) or (n_draws, n_classes)
        The normalised margin of each draw's first part, defined as ``normalized_margin_`` is. It
        can be negative only if there is noise or label noise.
    effective_sample_size : float or ndarray of shape (n_classes,)
        Successive draws of a chain are alike. This is how many independent draws they are worth.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from sklearn_margins import BayesPointClassifier
    >>> X, y = make_moons(60, noise=0.1, random_state=0)
    >>> model = BayesPointClassifier(gamma=2.0, noise=0).fit(X[:40], y[:40])
    >>> draws = model.sample_posterior(100, random_state=0)
    >>> draws.predict(X[40:]).shape
    (100, 20)
    >>> bool((draws.margins > 0).all())
    True
    """

    def __init__(self, estimator: Any, space: str, plan: Schedule) -> None:
        self._model, self._seed = copy.copy(estimator), plan.seed
        self._n_draws, self.space, self.classes = plan.n_draws, space, estimator.classes_
        with thread_pool(estimator.n_jobs):
            self._problems = self._draw(plan)
        sizes = [problem.effective_size for problem in self._problems]
        warn_of_slow_mixing(sizes, plan.n_draws)
        margins = self._all_problems([problem.margins for problem in self._problems], np.nan)
        self.margins = margins[:, 0] if len(self.classes) == 2 else margins
        self.effective_sample_size = per_problem(self._all_problems(sizes, np.nan))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_problems": [tuple(each) for each in self._problems]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _problems=[ProblemDraws(*each) for each in state["_problems"]])

    def __repr__(self) -> str:
        return f"<PosteriorDraws: {len(self)} classifiers, space={self.space!r}>"

    @property
    def _posterior(self) -> FittedPosterior:
        return evidence_of(self._model)[FittedPosterior]

    def _draw(self, plan: Schedule) -> list[ProblemDraws]:
        fitted = self._posterior
        each = bytes_per_problem(fitted.weights, any(fitted.noises), plan.n_draws)
        n_problems = len(fitted.problem_numbers)
        posteriors = fitted.rebuild((n_problems + 1) * each, f"Drawing {self._n_draws} classifiers")
        with Progress("Drawing", n_problems, self._model.verbose) as progress:
            request = DrawRequest(
                posteriors,
                fitted.multipliers,
                fitted.intercept_variance,
                offsets=fitted.log_odds_offsets / fitted.log_odds_factors,
                full=self.space == "full",
                plan=plan,
                progress=progress,
            )
            return distribute(draw_problem, request, range(n_problems), None, progress.report)

    def _all_problems(self, values: list[Any], absent: float) -> Floats:
        """Stack along a last axis, with a filler for each class that had no samples."""
        fitted = self._posterior
        stacked = np.full((*np.shape(values[0]), fitted.model.scheme.n_problems), absent)
        for number, own in zip(fitted.problem_numbers, values, strict=True):
            checkpoint()
            stacked[..., number] = own
        return stacked

    def _values(self, X: Data) -> Floats:
        """The log odds, as draws × samples × problems."""
        fitted, samples = self._posterior, self._read(X)
        n_new, is_full = count_rows(samples), self.space == "full"
        # The values are held twice. Full draws also hold three matrices of each of two shapes.
        n_floats = n_new * self._n_draws * (2 * fitted.model.scheme.n_problems + 2)
        if is_full:
            n_floats += 3 * n_new * (n_new + fitted.n_samples)
        purpose = f"Evaluating {self._n_draws} draws at {n_new} rows"
        require_memory(8 * n_floats, purpose, "Pass X in smaller batches.")
        with thread_pool(self._model.n_jobs):
            values = self._full_values(samples) if is_full else self._span_values(samples)
            for own, factor, offset in zip(
                values, fitted.log_odds_factors, fitted.log_odds_offsets, strict=True
            ):
                own *= factor
                own += offset
            return self._all_problems(values, -1.0)

    def _span_values(self, X: Data) -> list[Floats]:
        fitted = self._posterior

        def of_chunk(gram: Gram) -> Floats:
            cross = whole_matrix(gram.with_constant(fitted.intercept_variance))
            return np.array([multiply(own.coefficients, cross) for own in self._problems]).T

        per_row = fitted.n_samples + 2 * self._n_draws * len(self._problems)
        return list(map_chunks(fitted.basis, X, of_chunk, fitted.cache_bytes, per_row).T)

    def _full_values(self, X: Data) -> list[Floats]:
        fitted, rng = self._posterior, self._generator(X, ORTHOGONAL_PARTS)
        values: list[Floats] = []
        cross = whole_matrix(gram_between(fitted.basis, X).with_constant(fitted.intercept_variance))
        prior = whole_matrix(fitted.prior_covariance(X))
        for problem, noise in zip(self._problems, fitted.noises, strict=True):
            assert problem.whitener is not None
            explained = multiply(problem.whitener, cross)
            unexplained = multiply(-explained.T, explained)
            unexplained += prior
            unexplained.flat[:: len(prior) + 1] += noise
            lower = jittered_factor(unexplained, prior.diagonal() + noise)
            orthogonal = multiply(rng.standard_normal((self._n_draws, len(prior))), lower.T)
            values.append(multiply(problem.coefficients, cross) + orthogonal)
        return values
