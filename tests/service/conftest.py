from contextlib import ExitStack

import pytest

from benchmarks.harness.rig import Rig


@pytest.fixture
def start_rig(tmp_path):
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(Rig(tmp_path / "state", **settings))


@pytest.fixture
def rig(start_rig):
    return start_rig()
