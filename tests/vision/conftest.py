import pytest

from benchmarks.harness.service import Service
from tests.support.images import make_encoder


@pytest.fixture(scope="package")
def encoder(tmp_path_factory):
    return make_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="package")
def camera_service(encoder, tmp_path_factory):
    """Each start imports transformers, which takes seconds."""
    with Service(tmp_path_factory.mktemp("cameras"), "--encoder", encoder) as service:
        yield service
