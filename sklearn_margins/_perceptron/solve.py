"""The way into the perceptron's solver."""

from collections.abc import Callable

from .._kernels import Gram
from .._runtime.arrays import Floats
from .dual import run_in_blocks, run_worst_first
from .learner import Learner, Policy, Run, Start
from .primal import run_primal


def solve(
    gram: Gram,
    signs: Floats,
    step_sizes: Floats,
    policy: Policy,
    cache_bytes: float,
    start: Start | None = None,
    report: Callable[[float, int], None] = lambda fraction, n_mistakes: None,
) -> Run:
    """Visit the rows of ``gram`` in order, adding sign × step size at each mistake.

    ``signs`` is problems × rows, with 0 for a row outside a problem. The intercept and the
    noise are part of ``gram``. ``report`` is told the share of the limits that is used up.
    """
    learner = Learner(gram.diagonal(), signs, step_sizes, policy, start, report)
    if policy.worst_first:
        return run_worst_first(gram, learner, cache_bytes)
    if policy.max_support is None and (features := gram.with_constant(0).with_noise(0).features()):
        return run_primal(gram, features, learner, cache_bytes)
    return run_in_blocks(gram, learner, cache_bytes)
