"""Crashes, power cuts, failing writes and damaged files, at every place where they can strike."""

import errno
import os
from functools import partial
from itertools import count

import pytest

from benchmarks.harness import rig as rigs
from benchmarks.harness.life import deliver, life
from benchmarks.harness.samples import SMALL, fingerprint
from streamcl.errors import BadFile
from streamcl.model.supervised import Supervised
from streamcl.service import recovery
from streamcl.storage import disk
from tests.support.faulty_disk import FaultyDisk, VolatileDisk, image_of, unfold

# A narrow linear model has no array large enough to be a part. test_writes.py covers those.
Rig = partial(rigs.Rig, defaults={"options": SMALL | {"random_features": 8}})


def outcome(rig):
    """Live the rest of the life, and describe the model and every snapshot that it lists."""
    for request in life():
        deliver(rig, request)
    entry = rig.dispatcher.registry.loaded["default"]
    snapshots = sorted(rig.config.state.glob("models/[!.]*/snapshot-*"))
    assert len(snapshots) == len(entry.metadata.snapshots.by_number) == 2
    models = [entry.model, *map(recovery.read_model, snapshots)]
    return entry.metadata.samples_total, [fingerprint(model) for model in models]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    """The outcome of a life with no fault, and the folder that it leaves."""
    with Rig(tmp_path_factory.mktemp("unbroken")) as rig:
        return outcome(rig), image_of(rig.config.state)


@pytest.fixture
def faulty(tmp_path, monkeypatch):
    faulty = VolatileDisk(tmp_path / "state")
    monkeypatch.setattr(disk, "os", faulty)
    yield faulty
    faulty.unpin()


def test_a_crash_or_power_cut_at_any_moment_loses_nothing_acknowledged(
    tmp_path, monkeypatch, faulty, unbroken
):
    acknowledged, images = 0, {}

    def photograph(_=None):
        for image in (faulty.after_power_cut(), image_of(tmp_path / "state")):
            images[repr(image)] = (image, acknowledged)

    faulty.before = photograph
    with Rig(tmp_path / "state") as rig:
        for request in life():
            rig.ask(request)
            acknowledged += 1
            photograph()
    monkeypatch.undo()
    assert len(images) > 30
    for number, (image, acknowledged) in enumerate(images.values()):
        with Rig(unfold(image, tmp_path / str(number))) as rig:
            assert rig.ok("status", producer="p")["expected"] > acknowledged
            assert outcome(rig) == unbroken[0]


@pytest.mark.parametrize("failures", [1, 3], ids=["once", "and while repairing"])
def test_a_failure_of_any_write_sync_or_rename_is_survived(
    tmp_path, monkeypatch, unbroken, failures
):
    monkeypatch.setattr("streamcl.service.registry.RETRY_S", 0)
    monkeypatch.setattr("streamcl.service.dispatcher.TICK_S", 0.005)
    failed = set()
    for first in count():
        calls = count()

        def fail(name, first=first, calls=calls):
            if first <= next(calls) < first + failures:
                failed.add(name)
                raise OSError(errno.EIO, os.strerror(errno.EIO))

        with Rig(tmp_path / str(first)) as rig, monkeypatch.context() as patch:
            patch.setattr(disk, "os", FaultyDisk(fail))
            assert outcome(rig) == unbroken[0]
        with Rig(rig.config.state) as rig:
            assert rig.ok("status", producer="p")["expected"] == len(life()) + 1
            assert outcome(rig) == unbroken[0]
        if next(calls) <= first:
            break
    assert failed == {"write", "fsync", "ftruncate", "replace"}


def spoilings(content):
    for offset in (0, len(content) // 3, len(content) // 2, len(content) - 1):
        yield content[:offset]
        yield content[:offset] + bytes([content[offset] ^ 16]) + content[offset + 1 :]
    yield None


def test_damage_to_any_file_is_made_good_or_named(tmp_path, unbroken, caplog):
    expected, image = unbroken
    pristine = unfold(image, tmp_path / "pristine")
    files = [
        p.relative_to(pristine) for p in pristine.rglob("*") if p.is_file() and p.name != "lock"
    ]
    assert len(files) == 7
    cases = (
        (file, spoilt) for file in files for spoilt in spoilings((pristine / file).read_bytes())
    )
    for number, (file, spoilt) in enumerate(cases):
        state = unfold(image, tmp_path / str(number))
        (state / file).unlink() if spoilt is None else (state / file).write_bytes(spoilt)
        caplog.clear()
        try:
            with Rig(state) as rig:
                if rig.ok("status", producer="p")["expected"] <= len(life()):
                    assert f"{file.name} ends in" in caplog.text
                for request in life():
                    deliver(rig, request)
                assert rig.fingerprint() == expected[1][0]
                continue
        except BadFile as error:
            message = str(error)
        assert file.name in message
        assert file.name.startswith(("journal", "format"))


def test_a_damaged_checkpoint_falls_back_once_and_two_stop_the_service(tmp_path, unbroken, caplog):
    expected, image = unbroken
    state = unfold(image, tmp_path / "one")
    max(state.glob("models/*/checkpoint-*")).write_bytes(b"")
    with Rig(state) as rig:
        assert (rig.fingerprint(), "is damaged" in caplog.text) == (expected[1][0], True)

    state = unfold(image, tmp_path / "both")
    for checkpoint in state.glob("models/*/checkpoint-*"):
        checkpoint.write_bytes(b"")
    before = image_of(state)
    with pytest.raises(BadFile, match="from a backup"), Rig(state):
        pass
    assert image_of(state) == before


def test_a_model_that_cannot_be_replayed_is_set_aside_with_its_files(rig, monkeypatch):
    rig.ok("create", model="sound", kind="classifier")
    rig.ok("learn", model="unsound", x=[1], y="a")
    with monkeypatch.context() as patch:
        patch.setattr(Supervised, "learn_one", lambda *_, **__: 1 / 0)
        rig.crash_and_restart()
    assert "ZeroDivisionError" in rig.refused("model_failed", "predict", model="unsound", x=[1])
    rig.refused("model_failed", "learn", model="unsound", x=[1], y="a")
    rig.ok("learn", model="sound", x=[1], y="a")
    assert list(rig.view().failed_models) == ["unsound"]
    rig.crash_and_restart()
    assert rig.ok("status", model="unsound")["samples"] == 1


def test_a_changed_config_leaves_an_old_model_as_it_was(tmp_path, unbroken):
    state = unfold(unbroken[1], tmp_path / "state")
    with Rig(state, defaults={"kind": "regressor"}, limits={"snapshots": 2, "pending": 1}) as rig:
        assert rig.fingerprint() == unbroken[0][1][0]


def test_a_state_folder_can_be_read_while_it_is_in_use(rig):
    for request in life("arm"):
        rig.ask(request)
    state = rig.config.state
    assert recovery.model_names(state) == ["arm"]
    assert fingerprint(recovery.read_model(state, "arm")) == rig.fingerprint("arm")
    assert recovery.read_model(max(state.glob("models/*/checkpoint-*"))).samples == 51
    with pytest.raises(BadFile, match="no model 'leg'"):
        recovery.read_model(state, "leg")
