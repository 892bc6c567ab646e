"""From a perceptron's parameters to one call of the solver, and from its run to functions."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from .._core.assembly import BinaryFit
from .._core.multiclass import BinaryProblem
from .._core.options import ClassifierOptions
from .._kernels import Gram, Kernel
from .._kernels.families import OVERFLOW_REMEDY
from .._runtime.arrays import Floats, Indices
from .._runtime.progress import Progress
from .evidence import LastIterate
from .history import History, count_votes
from .learner import Policy, Run, Start, sample_noises
from .solve import solve

#: The limits that ``max_iter="auto"`` stands for.
AUTO_EPOCHS = 1000
AUTO_MISTAKES = 100_000
# The share of its largest possible size by which rounding may take ‖w‖² below zero.
_NORM_ROUNDING = 1e-7
_OVERFLOW = f"The coefficients overflow. Lower learning_rate or the weights. {OVERFLOW_REMEDY}"


@dataclass(frozen=True, kw_only=True)
class PerceptronOptions(ClassifierOptions):
    noise: float | str
    learning_rate: float
    normalize_updates: bool
    target_margin: float
    prediction: str
    order: str
    shuffle: bool
    max_iter: int | str
    max_support: int | None


class ScaledRun(NamedTuple):
    """A run whose coefficients are to be multiplied by ``scale``.

    The learning rate only scales the function. Leaving it out of the run keeps exact ties exact,
    and ‖w‖² in range.
    """

    run: Run
    scale: float

    def histories(self, positions: Indices) -> list[History]:
        """With true amounts, and with each sample numbered by its entry in ``positions``."""
        return [
            history._replace(rows=positions[history.rows], amounts=self.scale * history.amounts)
            for history in self.run.histories
        ]

    def last_iterate(self, dual_coef: Floats, n_samples_seen: int) -> LastIterate:
        """It shares the model's ``dual_coef`` if they are equal, so that pickles hold one copy."""
        support = np.sort(self.run.support)
        with np.errstate(over="ignore"):
            coefficients = self.scale * self.run.coefficients[:, support]
            squared_norms = self.run.squared_norms * self.scale * self.scale
        return LastIterate(
            dual_coef if np.array_equal(coefficients, dual_coef) else coefficients,
            squared_norms,
            oldest_first=np.searchsorted(support, self.run.support),
            n_samples_seen=n_samples_seen,
        )


def read_policy(options: PerceptronOptions, kernel: Kernel) -> Policy:
    if options.target_margin and kernel.positive_definite is False:
        raise ValueError(
            f"This {kernel.name} kernel is not positive semi-definite, so it has no margin to "
            "reach. Use target_margin=0, or another kernel."
        )
    worst_first = options.order == "worst_first"
    if options.max_support and (
        options.target_margin or worst_first or options.prediction != "last"
    ):
        raise ValueError(
            "max_support forgets support vectors that averaging, voting, a margin and the "
            "worst-first order need. Use prediction='last', target_margin=0 and order='cyclic'."
        )
    return Policy(
        *read_limits(options.max_iter), options.target_margin, worst_first, options.max_support
    )


def read_limits(max_iter: int | str) -> tuple[int, int | None]:
    """The most epochs, and the most mistakes in a binary problem."""
    return (AUTO_EPOCHS, AUTO_MISTAKES) if max_iter == "auto" else (int(max_iter), None)


def outlasts_smaller_limit(order: str, max_iter: int | str, n_samples: int, n_updates: int) -> bool:
    """Whether a run made more updates than the same estimator may make on one sample fewer."""
    max_epochs, _ = read_limits(max_iter)
    return order == "worst_first" and n_updates > max_epochs * (n_samples - 1)


def visiting_order(options: PerceptronOptions, n_samples: int) -> Indices:
    if options.shuffle:
        return check_random_state(options.random_state).permutation(n_samples)
    return np.arange(n_samples)


def sign_table(problems: list[BinaryProblem], n_samples: int) -> Floats:
    """Problems × samples, with 0 for the samples outside a problem."""
    signs = np.zeros((len(problems), n_samples))
    for line, problem in zip(signs, problems, strict=True):
        line[problem.rows] = problem.signs
    return signs


def run_solver(
    options: PerceptronOptions,
    gram: Gram,
    signs: Floats,
    weights: Floats,
    order: Indices,
    policy: Policy,
    start: Start | None = None,
) -> ScaledRun:
    """Visit the samples of ``gram`` in this order. The result numbers them as the gram does."""
    noises = sample_noises(options.noise, gram.diagonal())
    augmented = gram.with_constant(options.fit_intercept).with_noise(noises).restrict(order)
    # Dividing the weights by a power of two loses no digit.
    power = math.ldexp(0.5, math.frexp(weights.max())[1])
    steps, scale = weights[order] / power, float(options.learning_rate) * power
    if options.normalize_updates:
        steps /= _lengths(augmented.diagonal())
    if start is not None:
        start = Start(start.coefficients / scale, start.squared_norms / scale / scale)
    with Progress("KernelPerceptronClassifier", 1, options.verbose) as progress:
        run = solve(
            augmented,
            signs[:, order],
            steps,
            policy,
            options.cache_bytes - gram.n_bytes,
            start,
            lambda fraction, n_mistakes: progress.report(0, fraction, mistakes=n_mistakes),
        )
        progress.report(0)
    if not math.isfinite(scale * float(np.abs(run.coefficients).sum())):
        raise ValueError(_OVERFLOW)
    back = np.argsort(order)
    run = run._replace(
        coefficients=run.coefficients[:, back],
        histories=[history._replace(rows=order[history.rows]) for history in run.histories],
        support=order[run.support],
        values=None if run.values is None else run.values[:, back],
    )
    return ScaledRun(run, scale)


def predicting_coefficients(prediction: str, last: Floats, histories: list[History]) -> Floats:
    if prediction != "averaged":
        return last
    return np.array([history.average(last.shape[1]) for history in histories])


def measure(
    options: PerceptronOptions, gram: Gram, problems: list[BinaryProblem], scaled: ScaledRun
) -> tuple[list[BinaryFit], Floats]:
    """The function that predicts in each problem, and its values as samples × problems."""
    run, scale = scaled
    coefficients = predicting_coefficients(options.prediction, run.coefficients, run.histories)
    intercepts = options.fit_intercept * coefficients.sum(axis=1)
    support = np.sort(run.support)
    if options.prediction == "voted":
        histories = [history.among(support) for history in run.histories]
        values = count_votes(gram.with_constant(options.fit_intercept), support, histories).T
        norms = np.full(len(problems), np.nan)
    else:
        # The run's own values save a pass over the kernel, unless a large noise took their digits.
        if run.values is not None and options.prediction == "last" and options.noise in (0, "auto"):
            values = run.values - coefficients * sample_noises(options.noise, gram.diagonal())
            products = values - intercepts[:, None]
        else:
            products = gram.combine(support, coefficients[:, support].T)
            values = products + intercepts[:, None]
        with np.errstate(over="ignore"):
            norms, values = scale * _norms(coefficients, products, gram.diagonal()), scale * values
        if not np.isfinite(values).all() or np.isinf(norms).any():
            raise ValueError(_OVERFLOW)

    fits = []
    for number, (rows, signs, _) in enumerate(problems):
        if (only_sign := problems[number].only_sign) is None:
            own, scores = scale * coefficients[number, rows], signs * values[number, rows]
            fits.append(BinaryFit(own, scale * intercepts[number], scores, norms[number]))
        else:
            fits.append(BinaryFit.constant(problems[number]))
            values[number] = only_sign
    return fits, values.T


def _lengths(diagonal: Floats) -> Floats:
    if (diagonal < 0).any():
        raise ValueError(
            "Normalised updates divide by √k(x, x), and this kernel is negative for some samples. "
            "Use normalize_updates=False, or a positive semi-definite kernel."
        )
    return np.where(diagonal > 0, np.sqrt(diagonal), 1.0)


def _norms(coefficients: Floats, products: Floats, diagonal: Floats) -> Floats:
    """‖w‖, or NaN where its square is more negative than rounding explains."""
    squares = np.einsum("ij,ij->i", coefficients, products)
    ceilings = (np.abs(coefficients) @ np.sqrt(np.abs(diagonal) + 1)) ** 2
    return np.where(squares < -_NORM_ROUNDING * ceilings, np.nan, np.sqrt(np.maximum(squares, 0.0)))
