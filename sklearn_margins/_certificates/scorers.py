"""The bounds as scikit-learn scorers. Stored searches name this module."""

from dataclasses import dataclass, replace
from typing import Any

from sklearn.utils.metadata_routing import MetadataRequest

from .._runtime.arrays import Data
from .._runtime.notices import warn
from ..exceptions import InvalidParameterError, NotRigorousWarning
from .bound import Bound
from .certificate import ERROR, is_vacuous
from .held_out.errors import error_rate
from .subject import Subject
from .theorems import THEOREMS


class _Unweighted:
    def _accept_sample_weight(self) -> bool:
        """Searches ask this of every scorer. The bounds are on the unweighted error."""
        return False


@dataclass(frozen=True, repr=False)
class BoundScorer(_Unweighted):
    """A bound on the error rate, in the form of a scikit-learn scorer.

    The ``bound_*`` objects are of this type. ``scorer(estimator, X, y)`` returns minus the bound,
    because scikit-learn takes a greater score as better. Only ``bound_test_set`` needs X and y. The
    others use what the model remembers of its training samples, and are void if the model errs on
    X and y far more often than they allow. ``bound_empirical_covering`` and the sharp
    ``bound_pac_bayes`` are tighter with the training set. A model keeps a small one, and they
    recognise a larger one if it is given as X.

    For a regressor of this package, an error is a target outside its interval. For an outlier
    detector it is an alarm, and y is not needed.

    A bound of 1 or more is vacuous: it says nothing, although it can still rank models. A bound
    above the ceiling of 10¹², even an infinite one, counts as 10¹², so every score is finite.

    A scorer finds the classifier inside Pipelines, searches and ``FrozenEstimator``. It raises
    ``BoundNotApplicableError`` if its theorem does not cover that kind of model. If it does but a
    hypothesis fails, the scorer adds 1 to the formula's value, or takes 1 from a score. The result
    is vacuous, and ranks such models in the same order. Only a classifier whose sole caveat is one
    of scikit-learn's scalers keeps its value. Either way the scorer warns with
    ``NotRigorousWarning``, unless the formula's value was vacuous anyway. Read more in
    :doc:`/guide/bounds`.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from sklearn_margins import MaxMarginSVC, bound_compression
    >>> X, y = make_blobs(500, centers=[[-5, 0], [5, 0]], random_state=0)
    >>> model = MaxMarginSVC(kernel="linear").fit(X, y)
    >>> bound_compression(model) < bound_compression.with_options(sharp=True)(model) < 0
    True
    """

    name: str
    _changed: tuple[tuple[str, Any], ...] = ()
    _groups_request: bool | str | None = True

    @property
    def options(self) -> dict[str, Any]:
        """The value of each option that this scorer has."""
        return self._bound.options

    def with_options(self, **options: Any) -> "BoundScorer":
        """Return a scorer for the same bound, with other options.

        Parameters
        ----------
        **options
            ``delta`` is the probability that the bound fails, and is 0.05 by default. All bounds
            but ``bound_leave_one_out`` have it.

            ``sharp=True`` chooses the tighter form of a theorem that has two. The default is the
            classical, published form.

            ``metric`` and ``pos_label``, as in :func:`certify`, make ``bound_test_set`` bound a
            score such as recall. The scorer then returns the lower limit itself, not negated.

            ``eta``, 2 by default, makes ``bound_egalitarian`` cover a share 1 − 1/eta of the draws.

            ``pole`` and ``half_angle``, in radians, describe the region that holds the data.
            ``bound_cummerbund`` needs both.

        Returns
        -------
        BoundScorer
            A new scorer. This one is unchanged.
        """
        return replace(self, _changed=self._bound.with_options(**options).changed)

    def set_score_request(self, *, groups: bool | str | None) -> "BoundScorer":
        """Return a scorer that asks for groups in another way, under metadata routing.

        Unlike scikit-learn's scorers, these ask for ``groups`` by default, since a bound that
        ignored them would be false.

        Parameters
        ----------
        groups : bool, str or None
            True to be given ``groups``, a string to be given the metadata of that name instead,
            False to do without, and None to make it an error to pass any.

        Returns
        -------
        BoundScorer
            A new scorer. This one is unchanged.
        """
        scorer = replace(self, _groups_request=groups)
        scorer.get_metadata_routing()  # this checks the value
        return scorer

    def get_metadata_routing(self) -> MetadataRequest:
        """Say which metadata the scorer asks for.

        Returns
        -------
        MetadataRequest
        """
        request = MetadataRequest(owner=repr(self))
        request.score.add_request(param="groups", alias=self._groups_request)
        return request

    def __call__(self, estimator: Any, X: Data = None, y: Any = None, groups: Any = None) -> float:
        # A scorer's delta is spent on the object that it is given, as the caller has set it.
        finding = self._bound.find(Subject(estimator, counts_rivals=False), X, y, groups, X_train=X)
        if not is_vacuous(finding.value, self._bound.metric):
            warn_of_caveats(self.name, finding.caveats, finding.is_void)
        return -finding.limit if self._bound.metric == ERROR else finding.limit

    def __repr__(self) -> str:
        return repr(self._bound)

    @property
    def _bound(self) -> Bound:
        return Bound(self.name, self._changed)


@dataclass(frozen=True, repr=False)
class ErrorScorer(_Unweighted):
    """The negated share of errors on (X, y): an estimate on the scale of the bounds."""

    def __call__(self, estimator: Any, X: Data, y: Any = None) -> float:
        return -error_rate(estimator, X, y)

    def __repr__(self) -> str:
        return "neg_error"


def warn_of_caveats(name: str, caveats: tuple[tuple[str, str], ...], is_void: bool) -> None:
    if caveats:
        reasons = " ".join(f"{cause} {remedy}" for cause, remedy in caveats)
        effect = " It was therefore made vacuous." if is_void else ""
        warn(f"{name} is not rigorous here.{effect} {reasons}", NotRigorousWarning)


def bound_of(scorer: BoundScorer) -> Bound:
    return Bound(scorer.name).with_known_options(**scorer.options)


def read_scorers(owner: str, bounds: Any) -> list[BoundScorer]:
    """The argument ``bounds``, which is one scorer or several, as a list without repeats."""
    scorers = list(bounds) if isinstance(bounds, list | tuple) else [bounds]
    if not scorers or not all(isinstance(scorer, BoundScorer) for scorer in scorers):
        raise InvalidParameterError(
            f"{owner} takes the package's bound scorers, such as bound_pac_bayes. "
            f"Got {bounds!r} instead."
        )
    return list(dict.fromkeys(scorers))


ALL_BOUNDS = tuple(BoundScorer(name) for name in THEOREMS)

#: Bounds any classifier's error by counting its errors on held-out samples.
bound_test_set = BoundScorer("bound_test_set")
#: Bounds a perceptron's or an SVM's error by the number of its support vectors.
bound_compression = BoundScorer("bound_compression")
#: A far tighter bound from the same count, for the SVM, the perceptron with ``prediction="last"``
#: and ``CertifiedClassifier``.
bound_stable_compression = BoundScorer("bound_stable_compression")
#: Bounds a converged perceptron's error by a margin, which limits the number of its updates.
bound_margin_sparsity = BoundScorer("bound_margin_sparsity")
#: Bounds a kernel classifier's error by the margins of all its training samples, in any dimension.
bound_pac_bayes = BoundScorer("bound_pac_bayes")
#: Bounds a kernel classifier's error by all its margins, through Rademacher complexity.
bound_rademacher = BoundScorer("bound_rademacher")
#: Bounds a kernel classifier's error by its margins and the dimension of its feature space.
bound_pac_bayes_margin = BoundScorer("bound_pac_bayes_margin")
#: Bounds a kernel classifier's error by its margins, through covering numbers.
bound_covering = BoundScorer("bound_covering")
#: A tighter ``bound_covering`` for samples that vary in few directions. It reads the eigenvalues of
#: their kernel matrix if the training set was kept or is X, and otherwise assumes the worst ones.
bound_empirical_covering = BoundScorer("bound_empirical_covering")
#: A tighter ``bound_pac_bayes_margin``, for data known to lie within ``half_angle`` of a ``pole``.
bound_cummerbund = BoundScorer("bound_cummerbund")
#: Bounds the mean error of classifiers drawn from a Bayes point's posterior, not the model's own.
bound_gibbs = BoundScorer("bound_gibbs")
#: Bounds the error of a share 1 − 1/``eta`` of the draws from the posterior, not the model's own.
bound_egalitarian = BoundScorer("bound_egalitarian")
#: Bounds the error of the exact posterior's majority vote, which draws can only approximate.
bound_posterior_vote = BoundScorer("bound_posterior_vote")
#: Bounds the leave-one-out error. Use it to choose among models: it guarantees nothing about one.
bound_leave_one_out = BoundScorer("bound_leave_one_out")
#: Minus the error rate on held-out samples. It is an estimate on the bounds' scale, and no bound.
neg_error = ErrorScorer()
