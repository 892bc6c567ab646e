"""The table of theorems. docs/contributing.md shows how to add one."""

from typing import Any

from . import compression, cummerbund, empirical_covering, held_out, margins, posterior
from .theorem import Theorem

#: Each theorem, under the name of its scorer.
THEOREMS: dict[str, Theorem[Any]] = {
    "bound_test_set": held_out.TEST_SET,
    "bound_compression": compression.COMPRESSION,
    "bound_stable_compression": compression.STABLE_COMPRESSION,
    "bound_margin_sparsity": compression.MARGIN_SPARSITY,
    "bound_pac_bayes": margins.PAC_BAYES,
    "bound_rademacher": margins.RADEMACHER,
    "bound_pac_bayes_margin": margins.PAC_BAYES_MARGIN,
    "bound_covering": margins.COVERING,
    "bound_empirical_covering": empirical_covering.EMPIRICAL_COVERING,
    "bound_cummerbund": cummerbund.CUMMERBUND,
    "bound_gibbs": posterior.GIBBS,
    "bound_egalitarian": posterior.EGALITARIAN,
    "bound_posterior_vote": posterior.POSTERIOR_VOTE,
    "bound_leave_one_out": compression.LEAVE_ONE_OUT,
}
