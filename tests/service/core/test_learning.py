"""Learning and late labels give the model that the library gives."""

import base64
from collections import Counter
from itertools import cycle
from random import Random

import msgspec
import numpy as np
import pytest

from benchmarks.harness.rig import Rig
from benchmarks.harness.samples import SMALL, fingerprint, samples, taught
from streamcl.service.core import snapshots
from streamcl.service.core.operations.learning import Learn
from streamcl.service.core.steps import Pace

XS, YS = samples(400)


def test_singles_and_batches_of_any_size_teach_what_the_library_learns(rig):
    for x, y in zip(XS[:10], YS, strict=False):
        rig.ok("learn", x=x, y=y)
    rig.ok("predict", x=XS[0])  # From here on, batches are cut into short slices.
    for part in (slice(10, 10), slice(10, 11), slice(11, 90), slice(90, 400)):
        assert rig.ok("learn", xs=XS[part], ys=YS[part])["samples"] == part.stop
    assert rig.fingerprint() == fingerprint(taught(XS, YS, SMALL))


@pytest.mark.parametrize("options", [SMALL, SMALL | {"window": 4, "hop": 1}])
@pytest.mark.parametrize("slices", [[1], [40], [33, 2, 70]])
def test_what_is_new_in_the_middle_of_a_sliced_batch_comes_at_its_row(
    rig, monkeypatch, options, slices
):
    sizes = cycle(slices)
    monkeypatch.setattr(Pace, "rows", lambda _: next(sizes))
    xs = [
        x | ({f"late{n // 120}": n, "gear": str(n // 50)} if n > 39 else {})
        for n, x in enumerate(XS)
    ]
    ys = [str(n // 35) for n in range(len(xs))]
    rig.ok("create", kind="classifier", options=options)
    rig.ok("learn", xs=xs, ys=ys)
    assert rig.fingerprint() == fingerprint(taught(xs, ys, options))


@pytest.mark.parametrize("row", [0, 3, 399])
@pytest.mark.parametrize("is_made", [False, True])
def test_one_bad_row_refuses_the_batch_and_is_named(rig, row, is_made):
    if is_made:
        rig.ok("create", kind="classifier")
        rig.ok("predict", x=XS[0])
    xs = [*XS[:row], {"f0": float("inf")}, *XS[row + 1 :]]
    message = rig.refused("bad_sample", "learn", xs=xs, ys=YS)
    assert f"row {row}" in message
    assert "'f0'" in message
    assert [model["samples"] for model in rig.ok("models")["models"]] == [0] * is_made


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"x": {}}, "'y' is missing"),
        ({"xs": [{}]}, "'ys' is missing"),
        ({"x": {}, "ys": ["a"]}, "in a batch, use 'xs'"),
        ({"xs": [{}], "ys": ["a", "b"]}, "'xs' has 1 rows and 'ys' has 2"),
        ({"xs": {"a": 1}, "ys": ["a"]}, "it must be a list"),
    ],
)
def test_a_request_of_the_wrong_shape_is_refused(rig, fields, message):
    assert message in rig.refused("bad_request", "learn", **fields)


def test_a_batch_has_a_limit(rig):
    assert "100,000" in rig.refused("over_limit", "learn", xs=[[1]] * 100_001, ys=["a"] * 100_001)


@pytest.mark.parametrize("dtype", ["uint8", "<f4", ">i2", "bool"])
def test_binary_arrays_teach_the_same_in_both_encodings(rig, dtype):
    images = np.random.default_rng(0).integers(0, 3, (20, 3, 3)).astype(dtype)

    def packed(array, encode):
        return {"dtype": dtype, "shape": array.shape, "data": encode(array.tobytes())}

    def as_text(data):
        return base64.b64encode(data).decode()

    rig.ok("learn", model="json", x=packed(images[0], as_text), y=YS[0])
    rig.ok("learn", model="json", xs=[packed(x, as_text) for x in images[1:]], ys=YS[1:20])
    rig.ask(msgspec.msgpack.encode({"op": "learn", "xs": packed(images, bytes), "ys": YS[:20]}))
    rig.crash_and_restart()
    assert (
        rig.fingerprint("json") == rig.fingerprint() == fingerprint(taught(images, YS[:20], SMALL))
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"dtype": "object"}, "dtype is 'object'"),
        ({"shape": [2**40, 2**40]}, "data has 3 bytes"),
        ({"shape": [-1]}, "whole sizes"),
        ({"shape": [2**40, 0]}, "only the first size may be 0"),
        ({"data": "not base64!"}, "base64"),
        ({"order": "F"}, "give dtype, shape and data"),
    ],
)
def test_a_faulty_binary_array_is_refused(rig, change, message):
    x = {"dtype": "uint8", "shape": [3], "data": "AAEC"} | change
    assert message in rig.refused("bad_sample", "learn", x=x, y="a")


def test_late_labels_score_what_was_served(rig):
    rig.ok("learn", xs=XS[:100], ys=YS[:100])
    rig.ok("predict", x=XS[100], id="first")
    rig.ok("predict", xs=XS[101:300], ids=list(range(199)))
    rig.ok("learn", xs=XS[300:], ys=YS[300:])
    rig.crash_and_restart()
    rig.ok("label", ids=list(range(199)), ys=YS[101:300])
    assert rig.ok("label", id="first", y=YS[100])["samples"] == 400

    model = taught(XS[:100], YS[:100], SMALL)
    served = [model.serve(x)[1] for x in XS[100:300]]
    model.learn_many(XS[300:], YS[300:])
    model.learn_served([*served[1:], served[0]], [*YS[101:300], YS[100]])
    assert rig.fingerprint() == fingerprint(model)


def test_an_id_is_used_once_and_belongs_to_its_model(rig):
    rig.ok("predict", x=XS[0], id="a")
    rig.refused("duplicate_id", "predict", x=XS[1], id="a")
    assert "row 1" in rig.refused("duplicate_id", "predict", xs=XS[:2], ids=["b", "a"])
    assert "row 1" in rig.refused("bad_request", "label", ids=["a", "a"], ys=YS[:2])
    assert "row 1" in rig.refused("unknown_id", "label", ids=["a", "b"], ys=YS[:2])
    rig.refused("unknown_id", "label", model="other", id="a", y="idle")
    rig.refused("bad_sample", "label", id="a", y=[[]])
    rig.ok("label", id="a", y="idle")
    rig.refused("unknown_id", "label", id="a", y="idle")
    rig.ok("predict", x=XS[0], id="a")


def test_the_oldest_pending_ids_make_room_and_are_counted(start_rig):
    rig = start_rig(limits={"pending": 3})
    rig.ok("predict", xs=XS[:5], ids=list(range(5)))
    rig.crash_and_restart()
    rig.refused("unknown_id", "label", id=1, y="idle")
    rig.ok("label", id=2, y="idle")
    status = rig.ok("status")
    assert (status["pending"], status["expired"]) == (2, 2)


def test_a_frozen_model_predicts_and_learns_nothing_until_it_is_thawed(rig):
    rig.ok("learn", xs=XS[:50], ys=YS[:50])
    rig.ok("freeze")
    rig.crash_and_restart()
    assert rig.ok("predict", x=XS[0], id="a")["y"] is not None
    assert '"frozen": false' in rig.refused("frozen", "learn", x=XS[0], y=YS[0])
    rig.refused("frozen", "label", id="a", y=YS[0])
    rig.ok("freeze", frozen=False)
    assert rig.ok("label", id="a", y=YS[0])["samples"] == 51


UNUSUAL = {
    "infinite": lambda x, y: {"x": x | {"f0": float("inf")}, "y": y},
    "bad label": lambda x, y: {"x": x, "y": [[]]},
    "no label": lambda x, y: {"x": x},
    "bad array": lambda x, y: {"x": {"shape": [1]}, "y": y},
    "new feature": lambda x, y: {"x": x | {"gear": y}, "y": y},
    "new class": lambda x, y: {"x": x, "y": "new"},
    "other kind": lambda x, y: {"x": x, "y": y, "kind": "regressor"},
    "unknown task": lambda x, y: {"x": x, "y": y, "task": "night"},
    "known task": lambda x, y: {"x": x, "y": y, "task": "default"},
    "batch": lambda x, y: {"xs": [x, x], "ys": [y, y]},
    "misspelt": lambda x, y: {"x": x, "y": y, "sauce": "left"},
    "boundary": lambda x, y: {"op": "boundary", "task": y},
}


def mixed_requests(random, count):
    """(peer, request): mostly sound single samples, with repeats, gaps and takeovers among them."""
    sent, numbers = [], Counter()
    for x, y in zip(XS[:count], YS, strict=False):
        peer, chance = random.choice("aaabc"), random.random()
        if chance < 0.05 and sent:
            sent.append(random.choice(sent))
            continue
        request = {"op": "learn", "x": x, "y": y, "source": random.choice([None, None, "left"])}
        if peer != "c":
            numbers[peer] += 1
            request |= {"producer": peer, "seq": numbers[peer]}
            request |= {"digest": len(sent), "cursor": str(len(sent))} if peer == "b" else {}
        if chance > 0.85:
            fields = random.choice([*UNUSUAL.values()])(x, y)
            request = {k: request[k] for k in request.keys() - {"x", "y", "source"}} | fields
        elif chance > 0.8 and peer != "c":
            twists = {"seq": numbers[peer] + 1}, {"instance": 7}, {"producer": None}, {"digest": 3}
            sent.append((peer, request | random.choice(twists)))
        sent.append((peer, request))
    return sent


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("options", [SMALL, SMALL | {"window": 2, "hop": 1}])
def test_queued_samples_end_as_if_each_had_come_alone(tmp_path, monkeypatch, options, seed):
    random = Random(seed)
    requests = mixed_requests(random, 400)
    monkeypatch.setattr(snapshots, "GROWTH_SAMPLES_MIN", 40)
    monkeypatch.setattr(Pace, "rows", lambda _: random.choice([1, 7, 300]))

    def outcome(folder):
        settings = {"defaults": {"options": options}, "storage": {"sync": False}}
        with Rig(tmp_path / folder, **settings) as rig:
            replies = [
                rig.send(msgspec.msgpack.encode(request | {"ref": ref}), peer.encode())
                for ref, (peer, request) in enumerate(requests)
            ]
            rig.drain()
            live = replies, state(rig)
            rig.crash_and_restart()
            assert state(rig) == live[1]
            return live

    def state(rig):
        metadata = rig.dispatcher.registry.loaded["default"].metadata
        taken = [(each.name, each.samples) for each in metadata.snapshots.by_number.values()]
        return (
            rig.fingerprint(),
            msgspec.msgpack.encode(metadata.dedup),
            metadata.samples_total,
            taken,
        )

    sizes, real = [], Learn.run_coalesced

    def counted(*arguments):
        sizes.append(len(replies := real(*arguments)))
        return replies

    monkeypatch.setattr(Learn, "run_coalesced", counted)
    coalesced = outcome("coalesced")
    monkeypatch.delattr(Learn, "run_coalesced")
    assert coalesced == outcome("alone")
    assert max(sizes) > 7
    codes = {reply["error"]["code"] for (reply,) in coalesced[0] if not reply["ok"]}
    assert codes >= {"bad_sample", "bad_request"}
    assert any("duplicate" in reply for (reply,) in coalesced[0])


def test_a_binary_table_teaches_as_maps_do(rig):
    names, table = ["rpm", "gear", "9"], np.random.default_rng(0).normal(size=(200, 3))
    table[:50, 1] = table[::7, 0] = np.nan
    xs = {"dtype": "float64", "shape": table.shape, "data": table.tobytes(), "columns": names}

    def ask(op="learn", **change):
        labels = {"ys": YS[:200]} if op == "learn" else {}
        reply = rig.ask(msgspec.msgpack.encode({"op": op, "xs": xs | change} | labels))
        return reply.get("error", {}).get("message")

    for columns in (names[:2], ["a", "a", "b"], ["a", "", "b"], [1, 2, 3], "abc"):
        assert "name each column" in ask(columns=columns)
    assert "only the 'xs' of a learn" in ask("predict")
    assert ask() is None
    rig.crash_and_restart()
    maps = [dict(zip(names, row, strict=True)) for row in table.tolist()]
    assert rig.fingerprint() == fingerprint(taught(maps, YS[:200], SMALL))
