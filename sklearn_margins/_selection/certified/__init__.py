"""Wrappers that fit any estimator so that it comes with a certificate.

``hold_out`` sets samples aside, and ``ordered_tests`` finds a threshold on them. The estimators
differ only in the score on which that threshold lies. Stored models name this module.
"""

from .classifier import CertifiedClassifier
from .detector import CertifiedDetector
from .regressor import CertifiedRegressor

__all__ = ["CertifiedClassifier", "CertifiedDetector", "CertifiedRegressor"]
