"""Settings of the user's machine that differ from ours."""

import os
import subprocess
import sys

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier

import sklearn_margins as sm


@pytest.mark.slow
def test_without_the_compiler_only_a_kernel_machine_is_refused():
    script = """
import sklearn_margins as sm
print(sm.bounds.samples_needed(0.9))
for machine in sm.MaxMarginSVC, sm.KernelPerceptronClassifier, sm.BayesPointClassifier:
    try:
        machine().fit([[0], [1], [2], [3]], [0, 0, 1, 1])
    except RuntimeError as error:
        print(error)
"""
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    found = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert found.startswith("29\n")
    assert found.count("NUMBA_DISABLE_JIT") == 3


def test_every_form_of_a_report_can_be_written_in_any_encoding():
    X, y = np.zeros((100, 1)), np.arange(100) % 2
    report = sm.certify(DummyClassifier().fit(X, y), X, y, metric=["error", "specificity"])
    assert "<= " in str(report)
    assert "&ge; " in report.to_markdown()
    assert all(text.isascii() for text in (str(report), report.to_markdown(), report._repr_html_()))
