"""Writes are in proportion to what is new, and what they share is no weak point."""

import json
import shutil

import msgspec
import numpy as np
import pytest

import streamcl
from benchmarks.harness.rig import Rig
from benchmarks.harness.samples import SMALL, fingerprint, samples
from streamcl.errors import BadFile
from streamcl.service import group_commit
from streamcl.service.config import Storage
from streamcl.service.recovery import read_model
from streamcl.storage import disk
from streamcl.storage.model_folder import ModelFolder
from streamcl.storage.saved_model import unpack_model
from streamcl.storage.state_folder import model_path
from streamcl.storage.wal import as_record
from tests.support.faulty_disk import FaultyDisk, VolatileDisk, image_of, unfold

XS, YS = samples(100)
WIDE = np.random.default_rng(0).normal(size=(6300, 24)).round(3).tolist()


def send(rig, **request):
    reply = rig.ask(msgspec.msgpack.encode(request))
    assert reply["ok"], reply
    return reply


def sizes(rig):
    return {path.name: path.stat().st_size for path in rig.config.state.glob("models/*/*")}


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    """A folder with thousands of waiting readings and ids, two checkpoints and a snapshot."""
    options = SMALL | {"random_features": 0}
    with Rig(tmp_path_factory.mktemp("busy"), defaults={"options": options}) as rig:
        rig.ok("learn", xs=WIDE[:100], ys=YS)
        send(rig, op="observe", xs=WIDE[:6200], times=[*range(6200)])
        send(rig, op="predict", xs=WIDE[:3100], ids=[*range(3100)])
        rig.ok("checkpoint")
        snapshot = rig.ok("boundary", task="b")["snapshot"]
        rig.ok("checkpoint")
        return image_of(rig.config.state), rig.fingerprint(), snapshot


def test_a_checkpoint_and_a_snapshot_write_little_of_what_already_waited(busy, tmp_path):
    with Rig(unfold(busy[0], tmp_path / "state")) as rig:
        before = sizes(rig)
        send(rig, op="observe", xs=WIDE[6200:], times=[*range(6200, 6300)])
        rig.ok("label", id=3099, y=YS[0])
        rig.ok("boundary", task="c")
        rig.ok("checkpoint")
        new = sum(
            size for name, size in sizes(rig).items() if name not in before and "part" in name
        )
        assert new < 0.1 * sum(size for name, size in before.items() if "part" in name)
        expected = rig.fingerprint()
        rig.crash_and_restart()
        assert (rig.fingerprint(), rig.ok("status")["pending"]) == (expected, 3099)
        rig.ok("label", id=0, y=YS[0])
        rig.ok("drop")
        rig.work_until(lambda: not any("part" in name for name in sizes(rig)))


def test_a_snapshot_with_parts_opens_in_its_folder_and_rolls_back_whole(busy, tmp_path):
    state = unfold(busy[0], tmp_path / "state")
    (path,) = state.glob("models/*/snapshot-*")
    assert streamcl.load(path).report().observed == read_model(path).report().observed == 6200
    with pytest.raises(BadFile, match=r"needs part-s-\w+ beside it"):
        streamcl.load(shutil.copy(path, tmp_path))
    with pytest.raises(BadFile, match=r"open it there with streamcl\.load"):
        unpack_model(path.read_bytes(), "the imported file")
    with Rig(state) as rig:
        rig.ok("label", y=YS[0], **{"from": 0, "to": 99})
        rig.ok("rollback", to=busy[2])
        rig.crash_and_restart()
        assert rig.fingerprint() == fingerprint(read_model(path))


@pytest.mark.parametrize("part_set", "abs")
@pytest.mark.parametrize("damage", ["removed", "changed"])
def test_no_one_part_loses_the_model(busy, tmp_path, part_set, damage):
    state = unfold(busy[0], tmp_path / "state")
    part = min(state.glob(f"models/*/part-{part_set}-*"))
    part.unlink() if damage == "removed" else part.write_bytes(
        part.read_bytes()[:-9000] + bytes(9000)
    )
    with Rig(state) as rig:
        assert rig.fingerprint() == busy[1]
        if part_set == "s":
            assert part.name in rig.refused("bad_file", "rollback", to=busy[2])


def test_a_power_cut_during_a_checkpoint_with_parts_loses_nothing(tmp_path, monkeypatch):
    faulty, images = VolatileDisk(tmp_path / "state"), {}
    monkeypatch.setattr(disk, "os", faulty)
    with Rig(tmp_path / "state") as rig:
        for start in (0, 200):
            send(rig, op="observe", xs=WIDE[start : start + 200], durable=True)
            rig.ok("checkpoint")
        send(rig, op="observe", xs=WIDE[:200], durable=True)
        faulty.before = lambda _: images.setdefault(repr(i := faulty.after_power_cut()), i)
        rig.ok("checkpoint")
        expected = rig.fingerprint()
    monkeypatch.undo()
    faulty.unpin()
    assert len(images) >= 3
    for number, image in enumerate(images.values()):
        assert fingerprint(read_model(unfold(image, tmp_path / str(number)))) == expected


def test_readings_that_nobody_awaits_share_a_sync(rig, monkeypatch):
    rig.ok("learn", xs=XS, ys=YS)
    calls = []
    monkeypatch.setattr(disk, "os", FaultyDisk(calls.append))
    monkeypatch.setattr(group_commit, "SYNC_S", 1e9)
    for x in XS[:5]:
        rig.ok("observe", x=x)
    assert calls == ["write"] * 5
    rig.ok("status")
    assert calls[5:] == ["fsync"]
    rig.ok("observe", x=XS[0])
    monkeypatch.setattr(group_commit, "SYNC_S", 0)
    rig.work_until(lambda: calls[6:] == ["write", "fsync"])


@pytest.mark.parametrize(
    ("interval_s", "age_s", "replay_s", "is_due"),
    [
        (None, 3000, 9, False),
        (None, 59, 100, False),
        (None, 60, 10, True),
        (None, 3600, 0, True),
        (5, 5, 0, True),
        (9000, 8000, 100, False),
    ],
)
def test_a_checkpoint_is_due_by_replay_time_unless_an_interval_is_set(
    interval_s, age_s, replay_s, is_due
):
    storage = Storage(checkpoint_interval_s=interval_s)
    assert storage.is_checkpoint_due(age_s, replay_s, log_bytes=1) == is_due


def test_slow_replay_brings_a_checkpoint(start_rig, monkeypatch):
    monkeypatch.setattr(Storage, "CHECKPOINT_AGE_S_MIN", 0)
    rig = start_rig(storage={"checkpoint_replay_s": 1e-4})
    rig.ok("learn", xs=XS, ys=YS)
    rig.work_until(lambda: any("checkpoint" in name for name in sizes(rig)))


def test_a_format_1_log_is_replayed_and_takes_records_of_this_format(tmp_path):
    def logged(tag, **request):
        return [tag, json.dumps(request).encode()]

    boot, span = {"xs": XS[:20], "times": [*range(20)]}, {"from": 0, "to": 19, "y": "a"}
    mutations = [["Limited", {}], ["Opened", "classifier", SMALL]]
    mutations += [logged("Observed", op="observe", **boot)]
    mutations += [logged("Spanned", op="label", **span), logged("Observed", op="observe", **boot)]
    header = {"form": "streamcl-journal", "version": 1, "model": "default", "position": 0}
    records = [
        json.dumps(header).encode(),
        *(msgspec.msgpack.encode([1.0, m, None]) for m in mutations),
    ]
    folder = model_path(tmp_path, "default")
    folder.mkdir(parents=True)
    (folder / "journal-000000000000.log").write_bytes(b"".join(map(as_record, records)) + b"\xf5SC")
    (tmp_path / "format").write_text("streamcl-state 1\n")
    with Rig(tmp_path) as rig:
        assert rig.model().samples == 20
        assert (tmp_path / "format").read_text() == "streamcl-state 3\n"
        assert rig.ok("label", **span)["labelled"] == 20
        expected = rig.fingerprint()
        rig.crash_and_restart()
        assert (rig.fingerprint(), ModelFolder(folder).read().position) == (expected, 0)
