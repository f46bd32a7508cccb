"""The library's public interface: river estimators, and their files."""

from streamcl.estimators.classifier import Classifier
from streamcl.estimators.detector import Detector
from streamcl.estimators.loading import load
from streamcl.estimators.merging import merge
from streamcl.estimators.regressor import Regressor

__all__ = ["Classifier", "Detector", "Regressor", "load", "merge"]
