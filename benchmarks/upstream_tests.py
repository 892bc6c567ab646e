"""Run scikit-learn's own SVM tests, from the installed package, with our five SVMs in place.

Only the tests that fit one of them are counted. The exit status is 0 if all of those pass
but the ones listed here with their reasons.
"""

import sys
from collections import Counter
from functools import wraps
from pathlib import Path
from typing import Any

import pytest
import sklearn.svm

from sklearn_margins import svm

SWAPPED = ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM")

INTERNALS, DEPRECATION, DIFFERENCE = "libsvm's internals", "a deprecation", "documented difference"
NEGATIVE = DIFFERENCE, "negative weights are refused"
EXPECTED = {
    "test_tweak_params": (INTERNALS, "sets _dual_coef_"),
    "test_svc_raises_error_internal_representation": (INTERNALS, "sets _n_support"),
    "test_probability_raises_futurewarning": (DEPRECATION, "probability stays"),
    "test_svc_nusvc_probA_probB_deprecated": (DEPRECATION, "probA_ and probB_ stay"),
    "test_negative_weights_svc_leave_just_one_label": NEGATIVE,
    "test_negative_weights_svc_leave_two_labels": NEGATIVE,
    "test_negative_weight_equal_coeffs": NEGATIVE,
    "test_svr_errors": (DIFFERENCE, "a kernel matrix of the wrong shape is refused by fit"),
    "test_bad_input": (DIFFERENCE, "a model fitted on dense rows takes sparse ones"),
}


class Tally:
    """A pytest plugin that notes which tests fitted one of our estimators, and how they ended."""

    def __init__(self) -> None:
        self.made = 0
        self.outcomes: dict[str, str] = {}
        for name in SWAPPED:
            self._count_fits(getattr(svm, name))

    def _count_fits(self, kind: Any) -> None:
        fit = kind.fit

        def counting(model: Any, *arguments: Any, **options: Any) -> Any:
            self.made += 1
            return fit(model, *arguments, **options)

        kind.fit = wraps(fit)(counting)

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.when == "call" and (self.made or report.failed):
            self.outcomes[report.nodeid.rpartition("/")[2]] = report.outcome
        self.made = 0


def main() -> int:
    tally = Tally()
    for name in SWAPPED:
        setattr(sklearn.svm, name, getattr(svm, name))
    package = Path(sklearn.__file__).parent
    options = ["-q", "--tb=line", "-p", "no:cacheprovider", "-c", "/dev/null", *sys.argv[1:]]
    pytest.main(
        [
            str(package / "svm" / "tests"),
            f"--confcutdir={package}",
            f"--rootdir={package}",
            *options,
        ],
        [tally],
    )

    failed = Counter(
        name.partition("[")[0] for name, end in tally.outcomes.items() if end == "failed"
    )
    print(f"\n{Counter(tally.outcomes.values())['passed']} of {len(tally.outcomes)} tests pass")
    for name, count in failed.items():
        print(
            f"{name} ({count}): {': '.join(EXPECTED.get(name.partition('::')[2], ['UNEXPECTED']))}"
        )
    return int(not tally.outcomes or any(n.partition("::")[2] not in EXPECTED for n in failed))


if __name__ == "__main__":
    sys.exit(main())
