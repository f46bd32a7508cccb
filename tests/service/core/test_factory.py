import pytest

from benchmarks.harness.samples import SMALL, copied, fingerprint, samples, taught

XS, YS = samples(60)


def warm_started():
    model = copied(taught(XS[:30], YS[:30], SMALL))
    model.learn_many(XS[30:], YS[30:])
    return fingerprint(model)


@pytest.mark.parametrize(
    ("y", "kind"),
    [
        ("worn", "classifier"),
        (False, "classifier"),
        (20.5, "regressor"),
        ([1, 2], "regressor"),
        ({"torque": 3}, "regressor"),
    ],
)
def test_the_first_label_decides_the_kind_even_when_it_is_late(rig, y, kind):
    rig.ok("learn", model="taught", x=XS[0], y=y)
    rig.ok("boundary", task="kitchen")
    rig.ok("predict", x=XS[0], id="a")
    rig.crash_and_restart()
    assert rig.ok("status")["kind"] is None
    rig.ok("label", id="a", y=y)
    rig.crash_and_restart()
    listed = [(m["kind"], m["task"], m["samples"]) for m in rig.ok("models")["models"]]
    assert listed == [(kind, "kitchen", 1), (kind, "default", 1)]


@pytest.mark.parametrize("y", [20, 20.0])
def test_a_whole_number_needs_a_kind(rig, y):
    assert '"kind"' in rig.refused("kind_needed", "learn", x=XS[0], y=y)
    assert rig.ok("models")["models"] == []
    rig.ok("learn", x=XS[0], y=y, kind="regressor")
    rig.ok("learn", x=XS[0], y=y)
    rig.refused("wrong_kind", "learn", x=XS[0], y=y, kind="classifier")
    rig.refused("wrong_kind", "predict", x=XS[0], kind="classifier")


def test_create_adds_its_options_to_the_defaults_and_never_overwrites(rig):
    assert "rul" in rig.refused("bad_option", "create", options={"rul": "sgd"})
    assert rig.ask(op="create", options={"hidden": [10**9]})["error"]["retry"] is False
    rig.ok("create", kind="classifier", options={"rule": "sgd"})
    rig.ok("learn", xs=XS, ys=YS)
    rig.refused("model_exists", "create", kind="classifier")
    assert rig.fingerprint() == fingerprint(taught(XS, YS, SMALL | {"rule": "sgd"}))


def test_a_copy_goes_its_own_way_and_outlives_its_source(rig):
    rig.refused("unknown_model", "create", **{"from": "base"})
    rig.ok("learn", model="base", xs=XS[:30], ys=YS[:30])
    rig.refused("bad_option", "create", options={"window": 8}, **{"from": "base"})
    rig.refused("wrong_kind", "create", kind="regressor", **{"from": "base"})
    rig.ok("create", **{"from": "base"})
    rig.ok("learn", xs=XS[30:], ys=YS[30:])
    assert rig.ok("status", model="base")["samples"] == 30
    rig.ok("drop", model="base")
    rig.crash_and_restart()
    assert rig.fingerprint() == warm_started()


def test_the_defaults_may_name_a_model_to_copy(start_rig):
    rig = start_rig(defaults={"from": "base", "options": SMALL})
    rig.refused("base_missing", "learn", x=XS[0], y=YS[0])
    rig.ok("learn", model="base", xs=XS[:30], ys=YS[:30])
    assert rig.ok("predict", x=XS[0]) == rig.ok("predict", model="base", x=XS[0])
    rig.ok("learn", xs=XS[30:], ys=YS[30:])
    assert rig.fingerprint() == warm_started()


def test_the_limit_on_models_holds_when_many_are_made_at_once(start_rig):
    rig = start_rig(limits={"models": 3})
    replies = [rig.send({"op": "create", "model": f"m{n}"}) for n in range(8)]
    rig.drain()
    assert sum(reply["ok"] for (reply,) in replies) == 3
    assert "limits.models" in rig.refused("model_limit", "learn", x=XS[0], y=YS[0])
    rig.ok("drop", model=rig.ok("models")["models"][0]["name"])
    rig.ok("learn", x=XS[0], y=YS[0])
