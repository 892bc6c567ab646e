"""From a whole training set to a fitted perceptron."""

from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._core.assembly import Assembly, Functions
from .._core.compression import BALANCED, Compression, Counts, with_every_class
from .._core.data import TrainingSet
from .._core.evidence import Caveat, Fit
from .._core.margins import Margins
from .._core.model import FittedClassifier
from .._core.multiclass import per_problem
from .._core.storage import fields_of
from .._kernels import Gram, training_gram
from .._runtime.arrays import Floats, Indices
from .._runtime.notices import warn
from .diagnostics import explain_stop, warn_if_noise_hides_features
from .evidence import Mistakes
from .history import History
from .learner import Run
from .run import (
    PerceptronOptions,
    measure,
    outlasts_smaller_limit,
    read_policy,
    run_solver,
    sign_table,
    visiting_order,
)
from .vote import FittedVote

# A precomputed kernel among the support vectors is stored if they are no more than this.
_LARGEST_STORED = 512
# Labels count as sorted if they change this many standard deviations less often than by chance.
_SORTED_DEVIATIONS = 3
VOTED = "it predicts by a vote, and so with no single w"
SORTED = Caveat(
    "The samples come grouped by class, and shuffle=False makes the perceptron depend on that "
    "order.",
    "Use shuffle=True.",
)
LIMITED_BY_SIZE = Caveat(
    "In worst-first order the limit is max_iter updates for each sample, so a fit on one sample "
    "fewer would have stopped elsewhere.",
    "Add noise so that it converges, use order='cyclic', or use bound_stable_compression.",
)


def train(data: TrainingSet, options: PerceptronOptions, strategy: str = "ovr") -> Fit:
    assembly = Assembly.split(options, data, strategy)
    kernel, problems = data.resolve(options.unresolved_kernel, options.gamma), assembly.problems
    policy = read_policy(options, kernel)
    gram = training_gram(kernel, data.X, options.cache_bytes)
    signs = sign_table(problems, len(gram))
    signs[[problem.only_sign is not None for problem in problems]] = 0
    scaled = run_solver(
        options, gram, signs, data.weights, visiting_order(options, len(gram)), policy
    )

    binary_fits, values = measure(options, gram, problems, scaled)
    fits = assembly.tabulate(binary_fits)
    model = assembly.model(kernel, fits)
    histories, run = scaled.histories(data.rows), scaled.run
    margins = perceptron_margins(assembly, options, model, gram, fits, histories)
    if not all(run.converged):
        warn(explain_stop(options, margins, run.n_epochs), ConvergenceWarning)
    elif options.noise == "auto":
        warn_if_noise_hides_features(data, model, values)

    obeys_novikoff = bool(
        all(run.converged)
        and options.prediction == "last"
        and options.normalize_updates
        and not (options.target_margin or options.max_support or np.ptp(data.weights))
        and model.present.all()
    )
    support, support_kernel = np.sort(run.support), None
    if obeys_novikoff and kernel.is_precomputed and len(support) <= _LARGEST_STORED:
        support_kernel = gram.block(support, support)
    compression = _compression(options, data, run, model.winners(values), fits.scores)
    mistakes = Mistakes(
        margins=margins,
        compression=compression,
        prediction=options.prediction,
        noise=options.noise,
        max_support=options.max_support,
        histories=histories,
        n_mistakes=np.array([len(history.steps) for history in histories]),
        last_iterate=scaled.last_iterate(model.dual_coef, data.n_given),
        obeys_novikoff=obeys_novikoff,
        support_kernel=support_kernel,
    )
    parts = margins, compression, mistakes
    return assembly.fit(margins.model, gram, parts, **run_attributes(run, mistakes))


def perceptron_margins(
    assembly: Assembly,
    options: PerceptronOptions,
    model: FittedClassifier,
    gram: Gram,
    fits: Functions,
    histories: list[History],
) -> Margins:
    """Their model is the one that predicts, which may be a vote."""
    if options.prediction != "voted":
        return assembly.margins(model, gram, fits)
    vote = FittedVote(**fields_of(model), histories=histories)
    return assembly.margins(vote, gram, fits, why_no_weights=VOTED)


def run_attributes(run: Run, mistakes: Mistakes) -> dict[str, Any]:
    return {
        "n_mistakes_": per_problem(mistakes.n_mistakes),
        "converged_": per_problem(run.converged),
        "n_iter_": run.n_epochs,
    }


def _compression(
    options: PerceptronOptions, data: TrainingSet, run: Run, predictions: Indices, scores: Floats
) -> Compression:
    """The set is that of the samples that caused an update, and one of any class without such."""
    was_updated = np.zeros(len(data.rows), bool)
    for history in run.histories:  # support vectors that were forgotten shaped the run too
        was_updated[history.rows] = True
    is_kept, is_wrong = with_every_class(was_updated, data.labels), predictions != data.labels
    is_sorted = not options.shuffle and _is_sorted_by_class(data.labels)
    counts = Counts(
        n_kept=int(np.count_nonzero(is_kept & ~data.is_setup)),
        n_errors=int(np.count_nonzero(is_wrong & ~is_kept & ~data.is_setup)),
        caveats=(SORTED,) if is_sorted else (),
        members=data.rows[with_every_class(was_updated | (scores <= 0).any(axis=1), data.labels)],
    )
    most_updates = max(len(history.steps) for history in run.histories)
    caveats = [BALANCED] if data.is_balanced else []
    if outlasts_smaller_limit(options.order, options.max_iter, len(data.rows), most_updates):
        caveats.insert(0, LIMITED_BY_SIZE)
    return Compression(
        n_samples=data.n_counted,
        known_counts=counts,
        is_stable=options.prediction == "last",
        n_learners=data.n_learners,
        leave_one_out_caveats=tuple(caveats),
    )


def _is_sorted_by_class(labels: Indices) -> bool:
    """Whether the label changes far less often than it would in a random order."""
    shares = np.bincount(labels) / len(labels)
    expected = len(labels) * (1 - shares @ shares)
    n_changes = np.count_nonzero(np.diff(labels))
    return bool(n_changes < expected - _SORTED_DEVIATIONS * np.sqrt(expected))
