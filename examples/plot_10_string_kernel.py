"""
A string kernel
===============

Samples need not be vectors. If the kernel is a function of your own, X can be any sequence of
objects, such as strings. Margins and bounds then work just as before.
"""

# %%
# Each sample is a strand of DNA, 25 to 40 letters long. About half of the strands contain a certain
# pattern, the *motif*, in which one letter has been replaced at random. The task is to tell which
# strands do.

from itertools import product

import matplotlib.pyplot as plt
import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from sklearn_margins import (
    BayesPointClassifier,
    KernelPerceptronClassifier,
    MarginDistributionDisplay,
    MaxMarginSVC,
    certify,
)

MOTIF, LETTERS = "GATTACAGGCTC", list("ACGT")
rng = np.random.default_rng(0)


def draw_strand(has_motif):
    letters = rng.choice(LETTERS, rng.integers(25, 41))
    if has_motif:
        start = rng.integers(len(letters) - len(MOTIF) + 1)
        letters[start : start + len(MOTIF)] = list(MOTIF)
        letters[start + rng.integers(len(MOTIF))] = rng.choice(LETTERS)
    return "".join(letters)


y, y_test = rng.random((2, 600)) < 0.5
X, X_test = [draw_strand(label) for label in y], [draw_strand(label) for label in y_test]
for strand, label in zip(X[:4], y[:4], strict=True):
    print(f"{strand:<42}{label}")

# %%
# A kernel function takes two sequences of samples, and returns the matrix of kernel values between
# them. Ours is the *spectrum kernel*, which counts the pairs of equal five-letter substrings, one
# from each strand. That is an inner product of two vectors of counts, so it is a valid kernel.

words = ["".join(word) for word in product(LETTERS, repeat=5)]
counter = CountVectorizer(analyzer="char", ngram_range=(5, 5), lowercase=False, vocabulary=words)


def spectrum_kernel(first, second):
    return (counter.transform(first) @ counter.transform(second).T).toarray()


models = {
    "SVM": MaxMarginSVC(kernel=spectrum_kernel, C=np.inf),
    "Bayes point": BayesPointClassifier(kernel=spectrum_kernel, noise=0),
    "perceptron": KernelPerceptronClassifier(kernel=spectrum_kernel, noise=0, random_state=0),
}
_, ax = plt.subplots(layout="constrained")
for name, model in models.items():
    model.fit(X, y)
    error, certificate = 1 - model.score(X_test, y_test), certify(model)
    print(
        f"{name:<12} test error {error:.1%}, bound {certificate.bound:.1%} ({certificate.theorem})"
    )
    MarginDistributionDisplay.from_estimator(model, name=name, ax=ax)
plt.show()

# %%
# All three classifiers separate the training strands. The SVM's least margin is the largest,
# whereas the perceptron stops as soon as every margin is positive. The perceptron has the highest
# test error, and yet the lowest bound, because it keeps the fewest samples. So the tightest bound
# need not belong to the best classifier.
#
# The classifiers were never told the motif. Even so, the substrings that the SVM scores highest are
# pieces of it.

scores = models["SVM"].decision_function(words)
print(MOTIF, "->", *(words[index] for index in np.argsort(-scores)[:5]))
