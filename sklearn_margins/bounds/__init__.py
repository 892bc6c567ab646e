"""Bounds on a classifier's true error, as plain functions of numbers.

Use this module when you already have the numbers that a theorem needs. To bound the error of a
fitted model, use :func:`~sklearn_margins.certify`, which also checks the theorem's hypotheses.

>>> from sklearn_margins import bounds
>>> round(bounds.test_set(n_samples=1000, n_errors=20), 4)
0.0289

Every theorem here assumes m training samples that were drawn independently from one distribution.
The *true error* R is the probability of misclassifying one more such sample. A training set can be
unlucky, so a bound holds with probability at least 1 - δ over its draw, unless the function says
otherwise. The parameter ``delta`` sets δ. A function sees only numbers, so it is up to you to meet
its other hypotheses.

The margin bounds are about a linear classifier with the weight vector w, in the *feature space* of
a kernel, where the *feature map* φ puts each sample. Fixing that map means fixing the kernel, its
parameters and any preprocessing. The *normalised margin* of a sample is
Γᵢ = yᵢ⟨w, φ(xᵢ)⟩ / (‖w‖ ‖φ(xᵢ)‖), where the label yᵢ is ±1 and an intercept counts as one more
coordinate of w and φ. It lies between -1 and 1, and is positive if the sample is on the right side.
The least of them is written Γ.

Where a bound has two forms, the classical one is the default, and ``sharp=True`` gives a tighter
one under the same hypotheses. Results are Python floats. A result of 1 or more guarantees nothing,
but it is not clipped, so that weak bounds can still be compared. Roots of equations are rounded up,
by about one part in 10¹⁰. An argument out of range, or more than 10¹² samples, raises ValueError.
"""

from ._compression import compression, leave_one_out, margin_sparsity, stable_compression
from ._empirical_covering import empirical_covering, soft_covering
from ._held_out import error_difference, group_rate, roc_auc, samples_needed
from ._inverses import binomial_inverse, kl_inverse, test_set
from ._pac_bayes import pac_bayes, pac_bayes_from_kl
from ._soft_margin import pac_bayes_soft_margin, sparse_margin, transductive
from ._sphere import band_share, cummerbund, log_cap_mass, pac_bayes_margin
from ._uniform import covering, log2_covering_number, rademacher, rademacher_at
from ._version_space import center_of_mass, egalitarian, gibbs, posterior_vote

__all__ = [
    "band_share",
    "binomial_inverse",
    "center_of_mass",
    "compression",
    "covering",
    "cummerbund",
    "egalitarian",
    "empirical_covering",
    "error_difference",
    "gibbs",
    "group_rate",
    "kl_inverse",
    "leave_one_out",
    "log2_covering_number",
    "log_cap_mass",
    "margin_sparsity",
    "pac_bayes",
    "pac_bayes_from_kl",
    "pac_bayes_margin",
    "pac_bayes_soft_margin",
    "posterior_vote",
    "rademacher",
    "rademacher_at",
    "roc_auc",
    "samples_needed",
    "soft_covering",
    "sparse_margin",
    "stable_compression",
    "test_set",
    "transductive",
]
