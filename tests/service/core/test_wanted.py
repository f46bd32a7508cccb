"""Samples that want a label, and the renaming of classes, over the wire."""

import itertools

from benchmarks.harness.samples import SMALL, fingerprint, samples, signals, taught
from streamcl.model.label_budget import LabelBudget

XS, YS = samples(200)
OPTIONS = SMALL | {"label_budget": 0.1, "random_features": 32}


def test_a_tool_finds_and_labels_the_wanted_samples_after_a_crash(rig):
    rig.ok("create", options=OPTIONS)
    first = rig.ok("observe", x=XS[0] | {"gear": "low", "gap": None}, time=0.5, source="arm")
    reply = rig.ok("observe", xs=XS[1:], source="arm", durable=True)
    assert [id is not None for id in reply["label_id"]] == reply["wants_label"]
    asked = {id: row for row, id in enumerate([first["label_id"], *reply["label_id"]]) if id}
    assert 19 <= len(asked) <= 21
    rig.crash_and_restart()
    wanted = rig.ok("wanted")["wanted"]
    assert [each["id"] for each in wanted] == [*asked][::-1]
    oldest = {"id": first["label_id"], "source": "arm", "time": 0.5, "x": XS[0] | {"gear": "low"}}
    assert (wanted[-1], wanted[0]["x"]) == (oldest, XS[asked[wanted[0]["id"]]])
    assert rig.ok("wanted", limit=2)["wanted"] == wanted[:2]
    rig.ok("label", ids=[*asked], ys=[YS[row] for row in asked.values()])
    status = rig.ok("status")
    assert (status["samples"], status["readings"]) == (len(asked), len(XS))
    assert rig.ok("wanted")["wanted"] == []
    rig.refused("forbidden", "wanted", role="predict")


def test_an_id_names_its_own_reading_or_none_after_a_replay_that_wants_others(rig, monkeypatch):
    rig.ok("create", options=OPTIONS)
    ids = rig.ok("observe", xs=XS, durable=True)["label_id"]
    turns = itertools.cycle([False, True])
    monkeypatch.setattr(LabelBudget, "asks", lambda *_: next(turns))
    rig.crash_and_restart()
    waiting = {each["id"]: each["x"] for each in rig.ok("wanted", limit=1000)["wanted"]}
    asked = {id: row for row, id in enumerate(ids) if id}
    assert {row % 2 for row in asked.values()} == {0, 1}
    for id, row in asked.items():
        assert waiting.get(id) == (XS[row] if row % 2 else None)


def test_a_wanted_window_is_labelled_by_its_id(rig):
    rig.ok("create", options=OPTIONS | {"window": 16})
    ids = [*filter(None, rig.ok("observe", xs=signals(100)[0])["label_id"])]
    assert "ax.mean" in rig.ok("wanted")["wanted"][0]["x"]
    assert rig.ok("label", id=ids[0], y="walking")["samples"] == 1


def test_a_merge_of_classes_survives_a_crash_and_can_be_undone(rig):
    ys = ["idel" if y == "idle" and row % 5 == 0 else y for row, y in enumerate(YS)]
    rig.ok("learn", xs=XS, ys=ys)
    before, model = rig.fingerprint(), taught(XS, ys, SMALL)
    assert "no class 'idl'" in rig.refused("bad_sample", "rename", **{"from": "idl", "to": "idle"})
    rig.refused("forbidden", "rename", role="teach", **{"from": "idel", "to": "idle"})
    undo = rig.ok("rename", **{"from": "idel", "to": "idle"})["undo"]
    rig.crash_and_restart()
    model.rename_class("idel", "idle")
    assert rig.fingerprint() == fingerprint(model)
    rig.ok("rollback", to=undo)
    assert rig.fingerprint() == before
