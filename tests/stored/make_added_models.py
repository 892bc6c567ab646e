"""Store the estimators that came after the other files of format 2, as ``make_models`` does."""

import gzip
import pickle
from pathlib import Path

from sklearn.base import clone

import sklearn_margins as sm
from sklearn_margins import svm
from tests.stored.make_models import outputs, rows


def main():
    shared = {"gamma": 0.1, "random_state": 0}
    models = {
        "cells": sm.LocalClassifier(sm.MaxMarginSVC(probability=True, **shared), 12),
        "one cell": sm.LocalClassifier(),
        "cells of votes": sm.LocalClassifier(sm.KernelPerceptronClassifier(prediction="voted"), 20),
        "cells of bayes points": sm.LocalClassifier(sm.BayesPointClassifier(**shared), 20),
        "cells of searches": sm.LocalClassifier(sm.MaxMarginSVCCV(Cs=2, gammas=2, cv=2), 20),
        "svc by its name": svm.SVC(**shared),
        "nu svc": svm.NuSVC(probability=True, **shared),
        "svr": svm.SVR(gamma=0.1, epsilon=0.3),
        "svr linear": svm.SVR(kernel="linear", epsilon=0.3),
        "nu svr": sm.make_bounded_pipeline(svm.NuSVR(nu=0.2)),
        "one class": svm.OneClassSVM(gamma=0.01, nu=0.2),
    }
    stored = {}
    for n_classes in (2, 3):
        X, y = rows(n_classes)
        for name, model in models.items():
            fitted = clone(model).fit(X, y)
            stored[name, n_classes] = pickle.dumps(fitted, 4), outputs(fitted, X[:5])
    with open(Path(__file__).with_name("format-2-cells-and-svm.pickle.gz"), "xb") as file:
        file.write(gzip.compress(pickle.dumps(stored, 4)))


if __name__ == "__main__":
    main()
