import pytest

from streamcl.monitor import server
from streamcl.monitor.exposure import Exposure
from streamcl.monitor.remedies import Access
from streamcl.monitor.view import ServiceView


class Published:
    """A real monitor, showing whichever view a test last set."""

    def __init__(self, folder):
        self.view = ServiceView()
        access = Access("tcp://0.0.0.0:5599")
        self.monitor = server.Monitor(
            Exposure("127.0.0.1", 0), lambda: self.view, folder=folder, access=access
        )
        self.url = self.monitor.url

    def show(self, *models, **service):
        self.view = ServiceView(ready=True, models=models, **service)


@pytest.fixture
def past():
    """Override this to write to `tmp_path / "history"` before the monitor starts."""


@pytest.fixture
def published(monkeypatch, tmp_path, past):
    monkeypatch.setattr(server, "STEP_S", 0.05)
    published = Published(tmp_path / "history")
    with published.monitor:
        yield published
