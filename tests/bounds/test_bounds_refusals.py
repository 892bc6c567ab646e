"""Every argument of every formula refuses what is out of its range, by name."""

import inspect
from math import inf, nan

import pytest

from sklearn_margins import bounds

NOT_NUMBERS = [nan, True, "1", 1j, [1]]
NOT_COUNTS = [*NOT_NUMBERS, None, -1, 2.0, 2.5, inf]
NOT_POSITIVE = [*NOT_NUMBERS, 0, -1, inf, 10**400]
NOT_VECTORS = [[], [[0.1]], 0.1, [nan], [inf], ["0.1"], [True], [1j], [None]]

# For each parameter name: a good value, and bad ones.
ARGUMENTS = {
    "n_samples": (100, [*NOT_COUNTS, 0, 10**12 + 1]),
    "n_kept": (5, [*NOT_COUNTS, 101]),
    "n_errors": (2, [*NOT_COUNTS, 101]),
    "n_only_first": (3, [*NOT_COUNTS, 101]),
    "n_only_second": (4, [*NOT_COUNTS, 98]),
    "n_dimensions": (3, [*NOT_COUNTS, 0, 10**400]),
    "n_unlabeled": (10, [*NOT_COUNTS, 0]),
    "n_disagreements": (1, [*NOT_COUNTS, 11]),
    "n_setup": (1, NOT_COUNTS),
    "eigenvalues": ([1.5, 0.5], [*NOT_VECTORS, [1.5]]),
    "grid_size": (3, [*NOT_COUNTS, 0]),
    "delta": (0.1, [*NOT_POSITIVE, None, 1]),
    "log_delta": (-3, [*NOT_NUMBERS, 0, 0.05, -inf]),
    "log_mass": (-3, [*NOT_NUMBERS, 0.1]),
    "normalized_margin": (0.2, [*NOT_POSITIVE, 1.01]),
    "half_angle": (0.5, [*NOT_POSITIVE, 1.58]),
    "eta": (2, [*NOT_POSITIVE, 1]),
    "error": (0.1, [*NOT_NUMBERS, -0.1, 1.1]),
    "gibbs_error": (0.1, [*NOT_NUMBERS, -0.1, 1.1]),
    "divergence": (1, [*NOT_NUMBERS, -0.1]),
    "scale": (1, NOT_POSITIVE),
    "radius": (0.1, NOT_POSITIVE),
    "rho": (0.1, NOT_POSITIVE),
    "trace": (2, [*NOT_POSITIVE, 0.1]),
    "normalized_margins": ([0.5, -0.1], [*NOT_VECTORS, [1.01], [-1.01]]),
    "margins": ([0.5, -0.1], [*NOT_VECTORS, [1.5]]),
    "grid": ([0.1, 1], [*NOT_VECTORS, [0.1, 0]]),
    "rates": ([0.5, 0], [*NOT_VECTORS, [1.5], [-0.1]]),
    "n_positives": (10, [*NOT_COUNTS, 0]),
    "n_negatives": (10, [*NOT_COUNTS, 0]),
    "auc": (0.9, [*NOT_NUMBERS, -0.1, 1.1]),
    "target": (0.9, [*NOT_POSITIVE, 1]),
    "grouped": (True, ["no", None, 1]),
    "sharp": (True, ["no", None, 1]),
}


@pytest.mark.parametrize("name", bounds.__all__)
def test_each_argument_is_checked(name):
    function = getattr(bounds, name)
    good = {key: ARGUMENTS[key][0] for key in inspect.signature(function).parameters}
    assert type(function(**good)) is (int if name == "samples_needed" else float)
    for key in good:
        for bad in ARGUMENTS[key][1]:
            if (name, key, bad) == ("samples_needed", "n_errors", 101):  # no count limits it there
                continue
            if (name, key, bad) == ("sparse_margin", "n_kept", 101):  # nor here
                continue
            with pytest.raises(ValueError, match=key):
                function(**{**good, key: bad})


def test_errors_are_counted_outside_the_compression_set():
    with pytest.raises(ValueError, match="n_errors must be an integer from 0 to 4"):
        bounds.compression(10, 6, 5)


def test_cummerbund_refuses_what_its_hypotheses_rule_out():
    with pytest.raises(ValueError, match="both labels"):
        bounds.cummerbund(100, 0.5, 3, 0.5)
    with pytest.raises(ValueError, match="n_dimensions"):
        bounds.cummerbund(100, 0.1, 1, 0.5)


def test_rademacher_needs_a_trace_for_margins_that_are_not_normalised():
    with pytest.raises(ValueError, match="without a trace"):
        bounds.rademacher([2.0, 3.0])
