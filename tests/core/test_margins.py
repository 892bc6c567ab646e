import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_blobs

import sklearn_margins as sm


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        sm.MaxMarginSVC(kernel="linear", multi_class="ovr"),
        sm.KernelPerceptronClassifier(kernel="linear", noise=1.0, random_state=0),
        sm.BayesPointClassifier(kernel="linear"),
    ],
)
def test_they_are_signed_distances_from_the_plane(model, n_classes):
    X, y = make_blobs(60, centers=n_classes, random_state=0)
    assert not hasattr(type(model)(), "unnormalized_margins_")
    model.fit(X, y, sample_weight=np.arange(60) > 0)
    signs = np.where(y[:, None] == (model.classes_ if n_classes > 2 else 1), 1, -1)
    distances = signs * (X @ model.coef_.T + model.intercept_) / np.linalg.norm(model.coef_, axis=1)
    distances[0] = np.nan
    assert_allclose(model.unnormalized_margins_, distances.squeeze(), atol=1e-8)
    assert_allclose(model.margin_, np.nanmin(distances, axis=0), atol=1e-8)
