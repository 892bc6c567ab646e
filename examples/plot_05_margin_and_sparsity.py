"""
Margin against sparsity
=======================

The perceptron visits the samples in turn, and learns only from those that it gets wrong. Novikoff's
theorem limits how often that can happen. If some classifier separates the samples with a normalised
margin of Γ, the perceptron makes at most Γ⁻² mistakes, however many samples there are. Each mistake
adds at most one support vector, so a wide margin guarantees a *sparse* classifier: one with few
support vectors.
"""

# %%
# Novikoff's bound
# ----------------
# We draw samples on the unit sphere in 20 dimensions, label them by their hemisphere, and clear a
# gap around the equator. The theorem needs a margin only on the samples that caused mistakes, so
# the display measures Γ on those. With ``noise=0``, the estimator is the classical perceptron.

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.preprocessing import normalize

from sklearn_margins import (
    KernelPerceptronClassifier,
    MarginDistributionDisplay,
    MaxMarginSVC,
    MistakeBoundDisplay,
    sparsify,
)

sphere = normalize(np.random.default_rng(0).normal(size=(20_000, 20)))
linear = {"kernel": "linear", "fit_intercept": False}


def with_gap(gap):
    X = sphere[abs(sphere[:, 0]) > gap][:500]
    return X, X[:, 0] > 0


perceptron = KernelPerceptronClassifier(**linear, noise=0, random_state=0).fit(*with_gap(0.1))
_ = MistakeBoundDisplay.from_estimator(perceptron)

# %%
# Next we vary the gap, and let a hard-margin SVM measure Γ on all the samples. The wider the
# margin, the fewer mistakes the perceptron makes. Where it errs on a sample more than once, it has
# even fewer support vectors than mistakes.

counts = []
for gap in np.geomspace(0.01, 0.4, 9):
    X, y = with_gap(gap)
    margin = MaxMarginSVC(**linear, C=np.inf).fit(X, y).normalized_margin_
    perceptron = KernelPerceptronClassifier(**linear, noise=0, random_state=0).fit(X, y)
    counts.append((margin, perceptron.n_mistakes_, len(perceptron.support_)))
margins, mistakes, kept = np.transpose(counts)

_, ax = plt.subplots(layout="constrained")
ax.loglog(margins, margins**-2, "k--", label="Novikoff's bound, Γ⁻²")
ax.loglog(margins, mistakes, "o-", label="mistakes")
ax.loglog(margins, kept, "s:", markerfacecolor="white", label="support vectors")
ax.minorticks_off()
ax.set_xticks([0.02, 0.05, 0.1, 0.2, 0.4], ["0.02", "0.05", "0.1", "0.2", "0.4"])
ax.set(xlabel="normalised margin Γ", ylabel="count, with 500 samples")
_ = ax.legend()

# %%
# Trading one for the other
# -------------------------
# :func:`~sklearn_margins.sparsify` puts the theorem to work. It replaces a model that makes no
# training error by a perceptron that makes none either. The result has fewer support vectors, and
# pays for that with a smaller least margin.

X, digits = load_digits(return_X_y=True)
y = digits == 3
svm = MaxMarginSVC(gamma=1e-3, C=np.inf).fit(X, y)

_, ax = plt.subplots(layout="constrained")
for name, model in {"SVM": svm, "sparsified": sparsify(svm, X, y)}.items():
    label = f"{name}, {len(model.support_)} support vectors"
    MarginDistributionDisplay.from_estimator(model, name=label, ax=ax)
ax.set_title("The digit 3 against the rest")
plt.show()
