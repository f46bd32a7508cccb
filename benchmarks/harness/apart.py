"""Calls in a process of their own, for deep-river, which needs an older river."""

import os
import pickle
import subprocess
import sys

_CALL = (
    "import pickle, sys; "
    "function, arguments = pickle.load(sys.stdin.buffer); "
    "pickle.dump(function(*arguments), sys.stdout.buffer)"
)


def call_apart(packages, function, *arguments):
    """Call an importable function with the folder `packages` first on the path."""
    request, path = pickle.dumps((function, arguments)), {"PYTHONPATH": str(packages)}
    command = [sys.executable, "-c", _CALL]
    return pickle.loads(subprocess.check_output(command, input=request, env=os.environ | path))
