"""Whatever holds raw samples can be read by its owner alone, under the loosest umask."""

import os

import pytest

from benchmarks.harness.samples import samples
from benchmarks.harness.service import Service, eventually
from streamcl import Classifier

XS, YS = samples(20)


@pytest.fixture(autouse=True)
def loose_umask():
    usual = os.umask(0)
    yield
    os.umask(usual)


def open_to_others(folder):
    """The files that another user could read, if they reached the folder."""
    found = []
    for path in folder.iterdir():
        if path.stat().st_mode & 0o077:
            found += open_to_others(path) if path.is_dir() else [path.name]
    return found


@pytest.mark.parametrize("earlier_mode", [None, 0o600, 0o644])
def test_a_saved_model_is_private_whatever_it_replaces(tmp_path, earlier_mode):
    if earlier_mode:
        (tmp_path / "model.npz").touch(earlier_mode)
    Classifier().save(tmp_path / "model.npz")
    assert (tmp_path / "model.npz").stat().st_mode & 0o777 == 0o600


def test_state_spools_and_exports_are_private_in_open_folders_and_become_so(tmp_path):
    shared, service = tmp_path / "shared", Service(tmp_path)
    for folder in (shared, service.state):
        folder.mkdir(0o755)
    with service:
        with service.client(spool=shared) as client:
            client.learn_many(XS, YS)
            client.checkpoint()
            client.export_model(shared / "model.npz")
            eventually(lambda: [*service.state.glob("history/*.log")])
            files = [path for each in (shared, service.state) for path in each.rglob("*")]
            assert {".sqlite", ".npz", ".log"} <= {path.suffix for path in files}
            assert [path for path in files if path.is_file() and path.stat().st_mode & 0o077] == []
        assert service.stop() == 0

        for path in [*shared.glob("*.sqlite*"), *service.state.rglob("*")]:
            path.chmod(0o755)
        service.start()
        with service.client(spool=shared) as client:
            assert client.status().samples == len(XS)
            assert open_to_others(shared) == []
        eventually(lambda: sorted(open_to_others(service.state)) == ["format", "lock"])
