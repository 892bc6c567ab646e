from contextlib import contextmanager

import pytest

from sklearn_margins._svm.options import SvmOptions


@pytest.fixture(scope="session")
def using():
    """Inside ``with using(method)``, every SVM asks the solver for that method."""

    @contextmanager
    def using_method(method):
        usual = SvmOptions.solver_settings.fget
        with pytest.MonkeyPatch.context() as patch:
            settings = property(lambda options: usual(options)._replace(method=method))
            patch.setattr(SvmOptions, "solver_settings", settings)
            yield

    return using_method
