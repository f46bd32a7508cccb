import errno

import pytest

from benchmarks.harness.samples import samples
from streamcl.service import maintenance
from streamcl.storage.archive import part_names
from streamcl.storage.model_folder import ModelFolder

XS, YS = samples(200)


@pytest.fixture(autouse=True)
def _hurried(monkeypatch):
    monkeypatch.setattr("streamcl.service.dispatcher.TICK_S", 0.01)
    monkeypatch.setattr(maintenance, "REPORT_INTERVAL_S", 0.01)


def files(rig, pattern):
    return list(rig.config.state.glob(f"models/{pattern}"))


@pytest.mark.parametrize(
    "setting", [{"checkpoint_interval_s": 0.01}, {"checkpoint_journal_bytes": 1}]
)
def test_checkpoints_come_by_time_or_size_and_keep_the_disk_bounded(start_rig, setting):
    rig = start_rig(storage=setting)
    for row in range(4):
        rig.ok("learn", x=XS[row], y=YS[row])
        (folder,) = files(rig, "*")
        rig.work_until(lambda folder=folder: not ModelFolder(folder).read().records)
    assert len(files(rig, "*/*.*")) == 4
    needed = set().union(*map(part_names, files(rig, "*/checkpoint-*")))
    assert {path.name for path in files(rig, "*/part-*")} == needed
    assert rig.view().models[0].checkpoint_time is not None


def test_a_failed_checkpoint_is_counted_and_tried_again_while_learning_goes_on(
    start_rig, monkeypatch
):
    def fail(*_):
        raise OSError(errno.ENOSPC, "full")

    rig = start_rig(storage={"checkpoint_interval_s": 0.01})
    with monkeypatch.context() as patch:
        patch.setattr(ModelFolder, "save_checkpoint", fail)
        rig.ok("learn", x=XS[0], y=YS[0])
        rig.work_until(lambda: rig.view().checkpoint_errors_total >= 2)
        rig.ok("learn", x=XS[1], y=YS[1])
    rig.work_until(lambda: files(rig, "*/checkpoint-*"))
    rig.crash_and_restart()
    assert rig.model().samples == 2


def test_snapshots_are_scheduled_only_when_something_was_learned(start_rig):
    rig = start_rig(storage={"snapshot_interval_s": 0.01})
    for count in (1, 2):
        rig.ok("learn", xs=XS, ys=YS)
        rig.work_until(lambda count=count: len(rig.ok("snapshots")["snapshots"]) == count)
    rig.crash_and_restart()
    listed = rig.ok("snapshots")["snapshots"]
    assert [(each["reason"], each["samples"]) for each in listed] == [
        *(("schedule", 200), ("schedule", 400))
    ]
    assert rig.ok("rollback", to=listed[0]["name"])["samples"] == 200


def test_pending_ids_expire_and_stay_expired_under_a_new_config(start_rig):
    first = start_rig()
    first.ok("predict", x=XS[0], id=1)
    first.__exit__()
    second = start_rig(limits={"pending_age_s": 0.01})
    second.work_until(lambda: second.view().models[0].expired_labels_total == 1)
    second.__exit__()
    start_rig().refused("unknown_id", "label", id=1, y="a")


def test_the_view_catches_up_unasked_and_marks_what_happened(rig):
    rig.ok("learn", xs=XS, ys=YS)
    rig.work_until(lambda: rig.view().models[0].report.samples == 200)
    rig.ok("rollback", to=rig.ok("boundary", task="b")["snapshot"])
    rig.ok("freeze")
    (model,) = rig.view().models
    assert [mark.kind for mark in model.marks][-3:] == ["boundary", "rollback", "freeze"]
    assert [event["kind"] for event in rig.events][-3:] == ["boundary", "rollback", "freeze"]
    assert (model.events_total["rollback"], model.frozen) == (1, True)
    assert sum(rig.view().latency["learn"].counts) == 1


def test_names_that_only_ever_had_refusals_do_not_pile_up(rig, monkeypatch):
    monkeypatch.setattr(maintenance, "VACANT_MAX", 2)
    for number in range(6):
        rig.refused("bad_request", "learn", model=f"typo{number}", producer="p", seq=1)
    rig.work_until(lambda: len(files(rig, "*")) == 2)
    assert list(rig.dispatcher.registry.loaded) == ["typo4", "typo5"]


def test_a_sweep_gives_way_between_models_and_still_reaches_the_last(rig, monkeypatch):
    monkeypatch.setattr(maintenance, "_MODELS_PER_STEP", 2)
    for number in range(7):
        rig.ok("predict", model=f"m{number}", x=XS[0], id=1)
    assert len([*rig.dispatcher._maintenance.sweep()]) == 3
    rig.dispatcher.registry.loaded["m6"].pending.clock_origin += rig.config.limits.pending_age_s
    rig.work_until(lambda: rig.ok("status", model="m6")["expired"] == 1)
