"""From a whole training set to a fitted perceptron."""

from dataclasses import replace

import numpy as np

from .._fitted.classifier import FittedClassifier, FittedVote
from .._fitted.perceptron_record import PerceptronRecord, RunSummary
from .._fitted.record import TrainingRecord, fields_of, with_every_class
from .._kernels import Gram, training_gram
from .._kernels.kernel import SCALING_REMEDY
from .._runtime.arrays import Floats, Indices
from .._runtime.notices import warn
from .._solvers.perceptron import History, Run
from .assembly import Assembly
from .options import PerceptronOptions
from .perceptron_training import (
    ScaledRun,
    measure,
    outlasts_smaller_limit,
    read_policy,
    sign_table,
    train,
    visiting_order,
)
from .training_set import TrainingSet

# A precomputed kernel among the support vectors is stored if they are no more than this.
_LARGEST_STORED = 512
# Labels count as sorted if they change this many standard deviations less often than by chance.
_SORTED_DEVIATIONS = 3
# The noise hides features if their mean square is this many times the variance of a typical one.
# It matters if the model makes more than this share of the errors of naming the largest class.
_UNSCALED_RATIO, _POOR_FIT = 10, 0.25


def fit_perceptron(
    options: PerceptronOptions, data: TrainingSet, strategy: str = "ovr"
) -> PerceptronRecord:
    assembly = Assembly.split(options, data, strategy)
    kernel, problems = data.resolve(options.unresolved_kernel, options.gamma), assembly.problems
    policy = read_policy(options, kernel)
    gram = training_gram(kernel, data.X, options.cache_bytes)
    signs = sign_table(problems, len(gram))
    signs[[problem.only_sign is not None for problem in problems]] = 0
    scaled = train(options, gram, signs, data.weights, visiting_order(options, len(gram)), policy)

    binary_fits, values = measure(options, gram, problems, scaled)
    fits = assembly.tabulate(binary_fits)
    model = assembly.model(kernel, fits)
    if options.noise == "auto" and all(scaled.run.converged):
        _warn_if_noise_hides_features(data, model, values)
    histories = scaled.histories(data.rows)
    return perceptron_record(
        options,
        assembly.record(model, gram, fits),
        scaled,
        histories=histories,
        n_mistakes=np.array([len(history.steps) for history in histories]),
        n_samples_seen=data.n_given,
        summary=_summarise(options, data, gram, model, scaled.run, values),
    )


def perceptron_record(
    options: PerceptronOptions,
    base: TrainingRecord,
    scaled: ScaledRun,
    *,
    histories: list[History],
    n_mistakes: Indices,
    n_samples_seen: int,
    summary: RunSummary | None,
) -> PerceptronRecord:
    """Add what is particular to a perceptron to the record that any classifier has."""
    if options.prediction == "voted":
        base = replace(base, model=FittedVote(**fields_of(base.model), histories=histories))
    return PerceptronRecord(
        **fields_of(base),
        prediction=options.prediction,
        noise=options.noise,
        max_support=options.max_support,
        cache_bytes=options.cache_bytes,
        histories=histories,
        n_mistakes=n_mistakes,
        converged=np.array(scaled.run.converged),
        n_epochs=scaled.run.n_epochs,
        last_iterate=scaled.last_iterate(base.model.dual_coef, n_samples_seen),
        summary=summary,
    )


def _warn_if_noise_hides_features(
    data: TrainingSet, model: FittedClassifier, values: Floats
) -> None:
    """A k(x, x) that grows with x is set by the largest features, and so is its share as noise."""
    if model.kernel.is_distance_based:
        return
    error = np.average(model.winners(values) != data.labels, weights=data.weights)
    of_constant = 1 - np.bincount(data.labels, data.weights).max() / data.weights.sum()
    if model.kernel.has_formula and isinstance(data.X, np.ndarray):
        is_suspect = error > _POOR_FIT * of_constant and _look_unscaled(data.X)
    else:  # Nothing shows the scale of these features, so only a useless fit is reported.
        is_suspect = error >= of_constant > 0
    if is_suspect:
        warn(
            f"The perceptron converged, but gets {error:.0%} of its training samples wrong. "
            "noise='auto' follows the largest features and their distance from 0, and may hide "
            f"the others. {SCALING_REMEDY}.",
            stacklevel=4,
        )


def _look_unscaled(X: Floats) -> bool:
    variances, varies = X.var(axis=0), np.ptp(X, axis=0) > 0
    mean_square = (variances + X.mean(axis=0) ** 2).mean()
    return bool(varies.any() and mean_square > _UNSCALED_RATIO * np.median(variances[varies]))


def _summarise(
    options: PerceptronOptions,
    data: TrainingSet,
    gram: Gram,
    model: FittedClassifier,
    run: Run,
    values: Floats,
) -> RunSummary:
    """``values`` is samples × problems, for the functions that predict."""
    was_updated = np.zeros(len(data.rows), bool)
    for history in run.histories:  # support vectors that were forgotten shaped the run too
        was_updated[history.rows] = True
    is_kept = with_every_class(was_updated, data.labels)
    is_wrong = model.winners(values) != data.labels
    most_updates = max(len(history.steps) for history in run.histories)
    obeys_novikoff = bool(
        all(run.converged)
        and options.prediction == "last"
        and options.normalize_updates
        and not (options.target_margin or options.max_support or np.ptp(data.weights))
        and model.present.all()
    )
    support, support_kernel = np.sort(run.support), None
    if obeys_novikoff and model.kernel.is_precomputed and len(support) <= _LARGEST_STORED:
        support_kernel = gram.block(support, support)
    return RunSummary(
        n_kept=int(np.count_nonzero(is_kept & ~data.is_setup)),
        n_other_errors=int(np.count_nonzero(is_wrong & ~is_kept & ~data.is_setup)),
        is_sorted_by_class=not options.shuffle and _is_sorted_by_class(data.labels),
        is_limited_by_size=outlasts_smaller_limit(
            options.order, options.max_iter, len(data.rows), most_updates
        ),
        obeys_novikoff=obeys_novikoff,
        support_kernel=support_kernel,
    )


def _is_sorted_by_class(labels: Indices) -> bool:
    """Whether the label changes far less often than it would in a random order."""
    shares = np.bincount(labels) / len(labels)
    expected = len(labels) * (1 - shares @ shares)
    n_changes = np.count_nonzero(np.diff(labels))
    return bool(n_changes < expected - _SORTED_DEVIATIONS * np.sqrt(expected))
