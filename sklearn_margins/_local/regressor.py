"""The regressor for millions of samples."""

from typing import Any, ClassVar

from sklearn.base import RegressorMixin

from .. import _parameters as rules
from .._estimators.svr import SVR
from .._runtime.arrays import Data
from .._runtime.dask_collections import is_collection, together_in_memory
from .blocks import RegressionBlock
from .estimator import SHARED_RULES, LocalEstimator
from .template import REGRESSOR


class LocalRegressor(RegressorMixin, LocalEstimator):
    """Support vector regression whose time grows in proportion to the number of samples.

    It is to :class:`svm.SVR` what :class:`LocalClassifier` is to the SVM. It cuts the space of
    features into *cells* of a few thousand samples each, and fits an exact model in every cell. It
    also takes Dask arrays and data frames. Read more in :doc:`/guide/large-data`.

    Parameters
    ----------
    estimator : estimator, default=None
        The model for each cell: an :class:`svm.SVR` or :class:`svm.NuSVR`, or an :class:`SVRCV`,
        which tunes each cell by itself. With ``kernel="auto"``, that searches once, on a subsample,
        and all the cells use what it found. None means ``svm.SVR()``, whose ``C`` and ``epsilon``
        suit targets with a spread of about 1.
    cell_size : int or "auto", default="auto"
        The typical number of training samples in a cell, not counting those that it borrows. With
        no more samples than this, the result is exactly that of ``estimator``. "auto" means 4,000.
    overlap : float, default=0.5
        The most samples that a cell borrows from its neighbours, as a share of its own. It is more
        than a classifier's, since a regression errs all along a border.
    n_jobs, random_state, verbose : optional
        As in :class:`LocalClassifier`.

    Attributes
    ----------
    gamma_, n_cells_, cell_sizes_, cell_params_, estimator_, n_features_in_, feature_names_in_
        As in :class:`LocalClassifier`.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from sklearn_margins import LocalRegressor, svm
    >>> X, y = make_friedman1(12_000, n_features=5, noise=1, random_state=0)
    >>> model = LocalRegressor(svm.SVR(C=10, epsilon=1)).fit(X, y)
    >>> model.n_cells_, round(model.score(X, y), 2)
    (3, 0.96)
    """

    _rules: ClassVar[dict[str, rules.Rule]] = {"estimator": REGRESSOR} | SHARED_RULES
    _default_kind = SVR
    _block_kind = RegressionBlock

    def __init__(
        self,
        estimator: Any = None,
        cell_size: int | str = "auto",
        *,
        overlap: float = 0.5,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool | int = False,
    ) -> None:
        super().__init__(
            estimator,
            cell_size,
            overlap=overlap,
            n_jobs=n_jobs,
            random_state=random_state,
            verbose=verbose,
        )

    def predict(self, X: Data) -> Any:
        """Predict the target of each sample in X, with the model of its cell.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            New samples.

        Returns
        -------
        {ndarray, Dask array} of shape (n_samples,)
            The predictions, which may jump at the border of a cell.
        """
        return self._answer(self._model.predict, X)

    def predict_interval(self, X: Data) -> Any:
        """As :meth:`svm.SVR.predict_interval`, with the tube of each sample's cell."""
        return self._answer(self._model.intervals, X)

    def score(self, X: Data, y: Any, sample_weight: Any = None) -> float:
        """Return R² on X and y. For a Dask collection, the workers compute it."""
        if not is_collection(X):
            in_memory = together_in_memory(type(self).__name__, X, y, sample_weight)
            return float(super().score(*in_memory))
        from .on_dask import r2

        return r2(self._on_blocks(self._model.predict, X), X, y, sample_weight)
