import pytest

from streamcl.monitor import server
from streamcl.monitor.view import ServiceView


class Published:
    """A real monitor, showing whichever view a test last set."""

    def __init__(self):
        self.view = ServiceView(ready=True)
        self.monitor = server.Monitor("127.0.0.1", 0, lambda: self.view)
        self.url = self.monitor.url

    def show(self, *models, **service):
        self.view = ServiceView(ready=True, models=models, **service)


@pytest.fixture
def published(monkeypatch):
    monkeypatch.setattr(server, "STEP_S", 0.05)
    published = Published()
    with published.monitor:
        yield published
