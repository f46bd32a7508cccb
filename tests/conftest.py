import signal
from contextlib import ExitStack
from itertools import count
from uuid import uuid4

import pytest
from hypothesis import HealthCheck, settings

from benchmarks.harness.service import Service

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")

SLOW_FOLDERS = {"client", "commands", "deploy", "jetstream", "monitor", "service", "vision"}


def pytest_collection_modifyitems(items):
    """The slow files go first, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: item.path.parent.name not in SLOW_FOLDERS)


@pytest.fixture(autouse=True, scope="session")
def _handle_ctrl_c():
    """A shell starts a background job with SIGINT ignored, which every child would inherit."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _keep_state_apart(tmp_path_factory, monkeypatch):
    """A bridge finds its spool there, and must not find the user's or another test's."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / uuid4().hex))


@pytest.fixture
def start_service(tmp_path):
    """Starts real services on free loopback ports, and kills those that the test leaves."""
    numbers = count()
    with ExitStack() as stack:

        def start(*arguments, config="", state=None):
            home = tmp_path / f"service-{next(numbers)}"
            return stack.enter_context(Service(home, *arguments, config=config, state=state))

        yield start


@pytest.fixture
def service(start_service):
    return start_service()
