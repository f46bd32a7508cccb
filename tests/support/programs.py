"""Outside programs that tests talk to."""

import os
import shutil

import pytest


def program(name: str) -> str:
    """The program's path. Without it the test is skipped, except in CI, where it fails."""
    path = shutil.which(name)
    if path is None:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"{name} is not installed; .ci/run shows which package has it")
    return path
