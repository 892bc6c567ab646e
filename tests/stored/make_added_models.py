"""Store the estimators that came after the other files of format 2, as ``make_models`` does.

Run it with the oldest dependencies, whose pickles newer ones can read.
"""

from pathlib import Path

import sklearn_margins as sm
from sklearn_margins import svm
from tests.stored.make_models import fit_each, store

SHARED = {"gamma": 0.1, "random_state": 0}
# A stored file is never written again, so a new model goes under a new name.
FILES = {
    "format-2-cells-and-svm": {
        "cells": sm.LocalClassifier(sm.MaxMarginSVC(probability=True, **SHARED), 12),
        "one cell": sm.LocalClassifier(),
        "cells of votes": sm.LocalClassifier(sm.KernelPerceptronClassifier(prediction="voted"), 20),
        "cells of bayes points": sm.LocalClassifier(sm.BayesPointClassifier(**SHARED), 20),
        "cells of searches": sm.LocalClassifier(sm.MaxMarginSVCCV(Cs=2, gammas=2, cv=2), 20),
        "svc by its name": svm.SVC(**SHARED),
        "nu svc": svm.NuSVC(probability=True, **SHARED),
        "svr": svm.SVR(gamma=0.1, epsilon=0.3),
        "svr linear": svm.SVR(kernel="linear", epsilon=0.3),
        "nu svr": sm.make_bounded_pipeline(svm.NuSVR(nu=0.2)),
        "one class": svm.OneClassSVM(gamma=0.01, nu=0.2),
    },
    "format-2-nu-svr": {"nu svr alone": svm.NuSVR(gamma=0.1, nu=0.2)},
}


def main():
    for name, models in FILES.items():
        path = Path(__file__).with_name(f"{name}.pickle.gz")
        if not path.exists():
            store(fit_each(models), path)


if __name__ == "__main__":
    main()
