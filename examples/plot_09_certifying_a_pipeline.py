"""
Certifying a Pipeline
=====================

A bound from the training set assumes that the features were fixed before the samples were seen. A
scaler in a Pipeline learns from those samples, and so breaks the assumption. This lesson shows
three sound ways to get a guarantee all the same.
"""

# %%
# We draw the samples from a population that we know, so that we can compare each guarantee with the
# true error.

import matplotlib.pyplot as plt
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import resample

from sklearn_margins import CertifiedClassifier, MaxMarginSVC, certify, make_bounded_pipeline

population = make_classification(
    30_000, n_features=10, n_informative=6, class_sep=1.3, scale=None, random_state=0
)
X, y = resample(*population, n_samples=3000, random_state=0)
svm = MaxMarginSVC(gamma=0.1, C=10)
pipeline = make_pipeline(StandardScaler(), svm)

# %%
# The problem
# -----------
# :func:`~sklearn_margins.certify` sees the fitted scaler, and says that its figure is no guarantee.

print(certify(clone(pipeline).fit(X, y)))

# %%
# Use setup samples
# -----------------
# The first remedy is :func:`~sklearn_margins.make_bounded_pipeline`. It fits the scaler to a random
# fifth of the samples, the *setup samples*, and the SVM to all of them. The SVM's own bounds then
# hold on the other four fifths. They are loose, because they count every support vector among
# those.

bounded = make_bounded_pipeline(StandardScaler(), svm).fit(X, y)
results = {"BoundedPipeline": (bounded, certify(bounded))}
print(certify(bounded))

# %%
# Hold samples out
# ----------------
# The second is to certify the Pipeline on samples that it has never seen. This works for any model,
# and gives a tight bound, but the model never learns from those samples.

held_out = clone(pipeline).fit(X[:2100], y[:2100])
results["30% held out"] = held_out, certify(held_out, X[2100:], y[2100:])

# %%
# Pick to learn
# -------------
# :class:`~sklearn_margins.CertifiedClassifier` holds samples out for you by default. Its other
# method is the third remedy, which also starts from 70% of the samples. It then adds those of the
# rest that the Pipeline gets wrong, and fits again, until there are none. The bound depends on how
# many it had to add, whatever the Pipeline does inside.

certified = CertifiedClassifier(pipeline, method="pick_to_learn", random_state=0).fit(X, y)
results["pick-to-learn"] = certified, certified.certificate_
print(certified.certificate_)

# %%
# All three certificates are rigorous, and all lie above the true error. Each method gives too low a
# limit for at most 5% of training sets. Choose your method beforehand: if you quoted the best of
# three, it could be wrong up to three times as often.

errors = [100 * (1 - model.score(*population)) for model, _ in results.values()]
limits = [100 * certificate.bound for _, certificate in results.values()]

_, ax = plt.subplots(layout="constrained")
for shift, heights, style in (
    (-0.2, errors, {"label": "true error", "color": "0.3"}),
    (0.2, limits, {"label": "certificate", "color": "#8FC3E6", "hatch": "//"}),
):
    bars = ax.bar([place + shift for place in range(3)], heights, 0.4, edgecolor="black", **style)
    ax.bar_label(bars, fmt="%.1f")
ax.set_xticks(range(3), results)
ax.set(xlabel="method", ylabel="error (%)")
ax.legend()
plt.show()
