import pytest

from benchmarks.harness.service import Service


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("shared")) as service:
        yield service
