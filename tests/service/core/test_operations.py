"""Every request has an operation, and what the operations store keeps its tags and keys."""

import msgspec

from benchmarks.harness.samples import samples
from streamcl.service.core.operations import MUTATIONS, OPERATIONS
from streamcl.storage.model_folder import ModelFolder
from streamcl.storage.state_folder import model_path
from streamcl.wire.requests import OPS, ROLES, Invalid

XS, YS = samples(50)
FORMAT_1 = {
    "Bounded": ("task",),
    "Copied": ("archive", "kind"),
    "Decided": ("kind",),
    "Dropped": (),
    "Expired": ("before",),
    "Frozen": ("frozen",),
    "Held": ("ids", "served"),
    "Labelled": ("frame", "served"),
    "Learned": ("frame",),
    "Limited": ("limits",),
    "Observed": ("frame",),
    "Opened": ("kind", "options"),
    "RolledBack": ("archive", "undo"),
    "Shelved": ("snapshot",),
    "Spanned": ("frame",),
}


def test_every_request_has_an_operation_with_a_role():
    assert OPERATIONS.keys() == {*OPS.values(), Invalid}
    assert {operation.role for operation in OPERATIONS.values()} == set(ROLES)


def test_mutations_keep_their_tags_and_the_order_of_their_fields():
    fields = {each.__struct_config__.tag: each.__struct_fields__ for each in MUTATIONS}
    assert {tag: fields[tag][: len(names)] for tag, names in FORMAT_1.items()} == FORMAT_1


def test_a_checkpoint_keeps_its_keys(rig):
    rig.ok("learn", xs=XS, ys=YS)
    rig.ok("boundary", task="b")
    rig.ok("checkpoint")
    checkpoint = ModelFolder(model_path(rig.config.state, "default")).read().checkpoint[1]
    metadata, *_ = msgspec.msgpack.decode(checkpoint["books"])
    assert metadata.keys() >= {"kind", "frozen", "samples_total", "last_sample_time"}
    assert metadata["ledger"].keys() >= {"expected", "replies", "evicted", "skipped"}
    assert metadata["limits"].keys() >= {
        *("models", "pending", "pending_bytes", "pending_age_s", "producers", "snapshots")
    }
    assert metadata["shelf"]["last_number"] == 1
    assert metadata["shelf"]["by_number"][1].keys() >= {
        *("name", "reason", "time", "samples", "task", "retained")
    }


def test_replay_counts_no_predictions_and_publishes_no_events(rig):
    rig.ok("learn", xs=XS, ys=YS)
    rig.ok("observe", xs=XS)
    rig.ok("freeze")
    rig.events.clear()
    rig.crash_and_restart()
    rig.ok("status")
    assert (rig.view().models[0].predictions_total, rig.events) == (0, [])


def test_a_targets_name_may_come_before_its_model_and_survives_a_crash(rig):
    rig.ok("name_target", target="heat", role="teach")
    rig.ok("learn", x={"load": 1}, y=0.5, role="teach")
    rig.crash_and_restart()
    assert [target["name"] for target in rig.ok("status")["targets"]] == ["heat"]
