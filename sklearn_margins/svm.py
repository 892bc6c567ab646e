"""A replacement for ``sklearn.svm``: write ``from sklearn_margins import svm`` in its place.

``SVC``, ``NuSVC``, ``SVR``, ``NuSVR`` and ``OneClassSVM`` are this package's. ``LinearSVC``,
``LinearSVR`` and ``l1_min_c`` solve other problems, with no kernel, and are scikit-learn's own.
Stored models name this module.
"""

from sklearn.svm import LinearSVC, LinearSVR, l1_min_c

from ._estimators.nu_svc import NuSVC
from ._estimators.one_class import OneClassSVM
from ._estimators.svc import MaxMarginSVC
from ._estimators.svr import SVR, NuSVR

__all__ = ["SVC", "SVR", "LinearSVC", "LinearSVR", "NuSVC", "NuSVR", "OneClassSVM", "l1_min_c"]

NuSVC.__module__ = NuSVR.__module__ = OneClassSVM.__module__ = SVR.__module__ = __name__


class SVC(MaxMarginSVC):
    """:class:`~sklearn_margins.MaxMarginSVC` under scikit-learn's name.

    It has the same parameters, attributes and methods. Only its name differs, so ``make_pipeline``
    calls its step "svc", and a grid over ``svc__C`` works unchanged.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn_margins import svm
    >>> make_pipeline(svm.SVC()).set_params(svc__C=10)
    Pipeline(steps=[('svc', SVC(C=10))])
    """
