"""Put the bounds on tubes and on false alarms beside the true rates, on real data.

Each model is fitted to 10,000 samples. All the other samples of the set, which it never saw, give
the true rate. The results are in docs/measurements/bounds.md.
"""

import numpy as np
from sklearn.base import clone
from sklearn.preprocessing import StandardScaler

import sklearn_margins as sm
from sklearn_margins import svm

from ._data import load, parser
from ._report import print_header, print_row

N_TRAIN = 10_000
CASES = [
    ("diamonds", svm.SVR(epsilon=0.1)),
    ("diamonds", svm.SVR(epsilon=0.2)),
    ("diamonds", svm.NuSVR(nu=0.1)),
    ("magic", svm.OneClassSVM(nu=0.05)),
    ("magic", svm.OneClassSVM(nu=0.1)),
]


def bound_and_rate(model, data, seed=0):
    X, y, X_test, y_test = data
    X, y = np.vstack([X, X_test]), np.concatenate([y, y_test])
    y = None if isinstance(model, svm.OneClassSVM) else y
    train, new = np.split(np.random.default_rng(seed).permutation(len(X)), [N_TRAIN])
    model = sm.make_bounded_pipeline(StandardScaler(), clone(model))
    certificate = sm.certify(model.fit(X[train], None if y is None else y[train]))
    assert certificate.rigorous
    return certificate.bound, -sm.neg_error(model, X[new], None if y is None else y[new])


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--draws", type=int, default=10)
    options = arguments.parse_args()
    print_header("Data", "Model", "Bound %", "True rate %", "Ratio", "Least", "Greatest")
    for name, model in CASES:
        data = load(name, options.data, scale=False)
        found = [bound_and_rate(model, data, seed) for seed in range(options.draws)]
        bounds, rates = 100 * np.transpose(found)
        ratios = bounds / rates
        summary = bounds.mean(), rates.mean(), ratios.mean(), ratios.min(), ratios.max()
        print_row([name, f"`{model}`", *summary])


if __name__ == "__main__":
    main()
