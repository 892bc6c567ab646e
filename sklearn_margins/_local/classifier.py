"""The classifier for millions of samples."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_array, check_random_state, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import validate_data

from .. import _parameters as rules
from .._core.descriptors import available_unless
from .._core.persistence import all_or_nothing
from .._core.setup import setup_of
from .._estimators.base import Estimator, RequestsWeights, Traits
from .._estimators.svc import MaxMarginSVC
from .._runtime.arrays import Data
from .._runtime.dask_collections import is_collection, map_rows, one_row_like, together_in_memory
from .._runtime.threads import thread_pool
from .._selection.learner import SEED_LIMIT
from .blocks import NUMERIC, OWNER, Block
from .in_memory import InMemory
from .model import FittedCells
from .template import ESTIMATOR, template_of
from .train import LocalOptions, TrainingSamples, train

_NO_POSTERIOR = "needs a BayesPointClassifier as the estimator, with a solver such as 'ep'."


class LocalClassifier(MetaEstimatorMixin, ClassifierMixin, RequestsWeights, Estimator):
    """A kernel classifier for millions of samples, whose time grows in proportion to their number.

    It cuts the space of features into *cells* of a few thousand samples each, and fits an exact
    model in every cell. A new sample is classified by the model of the cell that it falls in. Each
    cell also learns from the nearest samples of its neighbours, so that borders cost little.

    ``fit`` and the methods that predict also take Dask arrays and data frames, which may be larger
    than memory. Read more in :doc:`/guide/large-data`.

    Parameters
    ----------
    estimator : estimator, default=None
        The model for each cell: a :class:`MaxMarginSVC`, :class:`KernelPerceptronClassifier` or
        :class:`BayesPointClassifier`, or a :class:`MaxMarginSVCCV`, which tunes each cell by
        itself. None means ``MaxMarginSVC()``. Its ``gamma="scale"`` and its class weights are
        resolved once, for all cells, and its ``cache_size`` is shared by the cells being fitted.
    cell_size : int or "auto", default="auto"
        The typical number of training samples in a cell, not counting those that it borrows. Larger
        cells are slower, and come closer to the exact model. With no more samples than this, the
        result is exactly that of ``estimator``. "auto" means 4,000, or 1,000 for the Bayes point.
    overlap : float, default=0.25
        The most samples that a cell borrows from its neighbours, as a share of its own.
    n_jobs : int, default=None
        The number of threads. None means the ``n_jobs`` of ``estimator``, and so all the cores by
        default. The result is the same for any number.
    random_state : int, RandomState or None, default=0
        Controls the draw of the *setup samples*, from which the cells are cut. It also seeds an
        ``estimator`` that has no seed. Trying several seeds and keeping the lowest bound voids it.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    class_weight_ : ndarray of shape (n_classes,)
        The weight of each class, which is the same in all cells.
    gamma_ : float or None
        The number that ``gamma`` stood for. It is None if each of several cells chose its own, and
        0 for a kernel that has no gamma.
    n_cells_ : int
        The number of cells.
    cell_sizes_ : ndarray of shape (n_cells,)
        The number of samples that each cell learnt from, including those that it borrowed.
    cell_params_ : list of dict
        The parameters that each cell's search chose. A dict is empty if there was no search, or
        if the cell has only one class.
    estimator_ : estimator
        The fitted estimator. It exists only if there were no more than ``cell_size`` samples.
    n_features_in_ : int
        The number of features seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those features, if X had string column names.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from sklearn_margins import LocalClassifier, MaxMarginSVC
    >>> X, y = make_moons(40_000, noise=0.3, random_state=0)
    >>> model = LocalClassifier(MaxMarginSVC(C=10)).fit(X, y)
    >>> model.n_cells_, round(model.score(X, y), 2)
    (10, 0.91)
    """

    _rules: ClassVar[dict[str, rules.Rule]] = {
        "estimator": ESTIMATOR,
        "cell_size": rules.integer(2) | rules.one_of("auto"),
        "overlap": rules.NON_NEGATIVE,
        "n_jobs": rules.N_JOBS,
        "random_state": rules.RANDOM_STATE,
        "verbose": rules.VERBOSE,
    }

    def __init__(
        self,
        estimator: Any = None,
        cell_size: int | str = "auto",
        *,
        overlap: float = 0.25,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
        verbose: bool | int = False,
    ) -> None:
        self.estimator = estimator
        self.cell_size = cell_size
        self.overlap = overlap
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Data, y: Any, sample_weight: Any = None) -> Self:
        """Cut the samples into cells, and fit a model in each.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            The training samples, in any order. A Dask collection is read several times, and must
            give the same rows each time.
        y : {array-like, Dask collection} of shape (n_samples,)
            The class of each sample.
        sample_weight : {array-like, Dask collection} of shape (n_samples,), default=None
            Each sample's weight, as ``estimator`` understands it. A weight of 0 leaves it out.

        Returns
        -------
        self
            The fitted estimator.
        """
        rules.check_parameters(self, self._rules)
        template_of(self._estimator).check()
        if y is None:
            raise ValueError(f"{OWNER} requires y to be passed, but the target y is None.")
        with all_or_nothing(self), self._threads():
            self.__dict__.pop("estimator_", None)
            self._adopt(train(self._read(X, y, sample_weight), self._options()))
        return self

    def predict(self, X: Data) -> Any:
        """Predict the class of each sample in X, with the model of its cell.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            New samples.

        Returns
        -------
        {ndarray, Dask array} of shape (n_samples,)
            The predicted labels. For a Dask collection this is a lazy array with the same blocks of
            rows, as it is from all the other methods that predict.
        """
        return self._answer(partial(_labels, self._model, self.classes_), X)

    def decision_function(self, X: Data) -> Any:
        """Evaluate the functions of each sample's cell.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            New samples.

        Returns
        -------
        {ndarray, Dask array} of shape (n_samples,) or (n_samples, n_classes)
            The values, as ``estimator`` defines them. A class that a cell has not seen ranks below
            all that it has. They may jump at the border of a cell.
        """
        model = self._model
        by_pair = model.scheme.pairwise and self.decision_function_shape == "ovo"
        return self._answer(model.pair_values if by_pair else model.class_scores, X)

    @available_if(lambda self: hasattr(self._estimator, "predict_proba"))
    def predict_proba(self, X: Data) -> Any:
        """Estimate the probability of each class, if ``estimator`` can.

        In a cell of n samples, the classes that it has not seen share a probability of 1 / (n + 2).

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            New samples.

        Returns
        -------
        {ndarray, Dask array} of shape (n_samples, n_classes)
            The probabilities, with the columns in the order of ``classes_``.
        """
        if not self._model.has_probabilities:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        return self._answer(self._model.probabilities, X)

    @available_if(lambda self: hasattr(self._estimator, "predict_proba"))
    def predict_log_proba(self, X: Data) -> Any:
        """The logarithm of ``predict_proba``, for the same X."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def _why_no_posterior(self) -> str | None:
        if self._fitted:
            return None if self._model.has_posterior else _NO_POSTERIOR
        return None if hasattr(self._estimator, "latent_std") else _NO_POSTERIOR

    @available_unless(_why_no_posterior)
    def latent_std(self, X: Data) -> Any:
        """Tell how uncertain ``decision_function`` is, if ``estimator`` is a Bayes point.

        Every call factorises the kernel matrix of each cell that it needs, so pass many samples at
        once. For a class that a cell has not seen, and in a cell of one class, it is about 1.3.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            New samples.

        Returns
        -------
        {ndarray, Dask array} of shape (n_samples,) or (n_samples, n_classes)
            As from :meth:`BayesPointClassifier.latent_std`.
        """
        return self._answer(self._model.latent_std, X)

    @available_unless(_why_no_posterior)
    def predict_posterior_proba(self, X: Data) -> Any:
        """As :meth:`BayesPointClassifier.predict_posterior_proba`, in each sample's cell."""
        return self._answer(self._model.posterior_probabilities, X)

    def apply(self, X: Data) -> Any:
        """Return the number of the cell that each sample in X falls in."""
        return self._answer(self._model.tree.locate, X)

    def score(self, X: Data, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on X and y. For a Dask collection, the workers compute it."""
        if not is_collection(X):
            return float(super().score(*together_in_memory(OWNER, X, y, sample_weight)))
        from .on_dask import accuracy

        predict = partial(_answer_block, partial(_labels, self._model, self.classes_))
        validate_data(self, one_row_like(X), skip_check_array=True, reset=False)
        return accuracy(predict, X, y, sample_weight)

    def set_params(self, **params: Any) -> Self:
        """Set parameters. ``estimator__C`` and its like work with the default estimator too."""
        is_nested = any(name.startswith("estimator__") for name in params)
        if is_nested and params.get("estimator", self.estimator) is None:
            params["estimator"] = MaxMarginSVC()
        return super().set_params(**params)

    @property
    def decision_function_shape(self) -> str:
        """That of ``estimator``: "ovo" if ``decision_function`` has a column for each pair."""
        return getattr(self._estimator, "decision_function_shape", "ovr")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        if ESTIMATOR.allows(self.estimator):
            tags.input_tags.positive_only = get_tags(self._estimator).input_tags.positive_only
        return tags

    @property
    def _estimator(self) -> Any:
        return MaxMarginSVC() if self.estimator is None else self.estimator

    @property
    def _model(self) -> FittedCells:
        return self._require_fit().model

    @property
    def _traits(self) -> Traits:  # type: ignore[override]
        is_pairwise = self._fitted is not None and self._model.scheme.pairwise
        return Traits(
            stand_in=vars(self).get("estimator_"),
            takes_setup=True,
            reads_lazily=True,
            pair_values=partial(self._answer, self._model.pair_values) if is_pairwise else None,
        )

    def _threads(self) -> AbstractContextManager[None]:
        n_jobs = getattr(self.estimator, "n_jobs", None) if self.n_jobs is None else self.n_jobs
        return thread_pool(n_jobs)

    def _strip(self, state: dict[str, Any]) -> None:
        """Only the number of setup samples is ever needed, and not their positions."""
        fit = self._require_fit()
        setup_rows = np.arange(len(fit.evidence.provenance.setup_rows))
        state["_fitted"] = fit._replace(
            evidence=fit.evidence.with_provenance(setup_rows=setup_rows)
        )

    def _options(self) -> LocalOptions:
        estimator = clone(self._estimator)
        seed, cell_seed = check_random_state(self.random_state).randint(SEED_LIMIT, size=2).tolist()
        if estimator.random_state is not None:
            cell_seed = int(check_random_state(clone(estimator).random_state).randint(SEED_LIMIT))
        template = template_of(estimator)
        cell_size = template.cell_size if self.cell_size == "auto" else self.cell_size
        return LocalOptions(
            template=template,
            cell_size=int(cell_size),
            overlap=float(self.overlap),
            verbose=bool(self.verbose or estimator.verbose),
            seed=seed,
            cell_seed=cell_seed,
            setup=setup_of(self),
        )

    def _read(self, X: Data, y: Any, sample_weight: Any) -> TrainingSamples:
        if not is_collection(X):
            X, y, sample_weight = together_in_memory(OWNER, X, y, sample_weight)
            return InMemory(Block.read(validate_data(self, X, **NUMERIC), y, sample_weight))
        from .on_dask import OnDask

        validate_data(self, one_row_like(X), skip_check_array=True)
        return OnDask(X, y, sample_weight)

    def _answer(self, method: Callable[[Data], Any], X: Data) -> Any:
        """The method belongs to the frozen model, so a later fit cannot change a lazy answer."""
        if is_collection(X):
            validate_data(self, one_row_like(X), skip_check_array=True, reset=False)
            return map_rows(partial(_answer_block, method), X, method(np.zeros((0, X.shape[1]))))
        X = validate_data(self, X, reset=False, **NUMERIC)
        with self._threads():
            return method(X)


def _labels(model: FittedCells, classes: Any, X: Data) -> Any:
    return classes.take(model.predict(X))


def _answer_block(method: Callable[[Data], Any], X: Data) -> Any:
    return method(check_array(X, input_name="X", ensure_min_samples=0, **NUMERIC))
