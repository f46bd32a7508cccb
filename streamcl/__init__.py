"""An online learner for sensor streams that keeps what it learned, and measures what it forgets.

Names load on first use, so that a robot that only needs `Client` never imports numpy or numba.
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING

from streamcl.errors import BadInput
from streamcl.input_warnings import InputWarning
from streamcl.results import Prediction, Report

if TYPE_CHECKING:
    from streamcl.client import Client
    from streamcl.estimators import Classifier, Detector, Regressor, load, merge

__all__ = [
    "BadInput",
    "Classifier",
    "Client",
    "Detector",
    "InputWarning",
    "Prediction",
    "Regressor",
    "Report",
    "load",
    "merge",
]

_HOMES = {
    "Classifier": "streamcl.estimators",
    "Client": "streamcl.client",
    "Detector": "streamcl.estimators",
    "Regressor": "streamcl.estimators",
    "load": "streamcl.estimators",
    "merge": "streamcl.estimators",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'streamcl' has no attribute {name!r}")
    if name != "Client" and sys.version_info < (3, 11):
        raise ImportError(f"streamcl.{name} needs Python 3.11 or later; only Client runs on 3.10")
    try:
        home = import_module(_HOMES[name])
    except AttributeError as error:  # Python would take it to mean that there is no such name.
        raise ImportError(f"streamcl.{name} could not be imported: {error}") from error
    return getattr(home, name)


def __dir__() -> list[str]:
    return __all__
