"""Which solver ``solver="auto"`` stands for. That depends on the data and the parameters alone."""

import numpy as np

from .._runtime.arrays import Indices
from .options import BayesPointOptions

# EP takes the whole matrix while problems × samples³ is at most this, about a second a sweep.
_MOST_EP_WORK = 4000**3
# Without the whole matrix, this many samples choose gamma and the prior, and test a user's kernel.
_SURVEY_SAMPLES = 1000


def choose_solver(options: BayesPointOptions) -> str:
    if options.label_noise:
        if options.solver not in ("auto", "gibbs"):
            raise ValueError(
                f"solver={options.solver!r} has no label_noise. Use solver='gibbs', or let noise "
                "account for the wrong labels."
            )
        return "gibbs"
    return "ep" if options.solver == "auto" else str(options.solver)


def holds_whole_matrix(options: BayesPointOptions, n_problems: int, n_samples: int) -> bool:
    if options.solver == "auto" and not options.label_noise:
        return n_problems * n_samples**3 <= _MOST_EP_WORK
    return options.solver != "perceptron"


def surveyed_samples(n_samples: int, whole: bool) -> Indices:
    """The seed is fixed, so that the prior does not depend on ``random_state``."""
    if whole:
        return np.arange(n_samples)
    return np.random.default_rng(0).permutation(n_samples)[:_SURVEY_SAMPLES]
