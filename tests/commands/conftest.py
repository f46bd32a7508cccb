import pytest

from benchmarks.harness.service import Service


@pytest.fixture(scope="session")
def shared_service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("files-service")) as service:
        yield service


@pytest.fixture
def remote(shared_service, request):
    """The options that reach a model of this test's own."""
    return "--connect", shared_service.endpoint, "--model", request.node.name


@pytest.fixture
def client(shared_service, request):
    with shared_service.client(request.node.name) as client:
        yield client
