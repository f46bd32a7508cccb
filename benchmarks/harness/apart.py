"""Calls in a process of their own, for deep-river, which needs an older river."""

import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context


def call_apart(packages, function, *arguments):
    """Call a function in a new process, which has the folder `packages` first on its path."""
    sys.path.insert(0, str(packages))
    try:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            return pool.submit(function, *arguments).result()
    finally:
        sys.path.remove(str(packages))
