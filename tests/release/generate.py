"""Made format_1/, apart from small/. A released format's fixtures are never remade.

With RELEASE a checkout of commit 20c2b0c, and FOLDER a new folder:

    PYTHONSAFEPATH=1 PYTHONPATH=RELEASE:RELEASE/adapters:. python -m tests.release.generate FOLDER

Name parts after FOLDER to make only those.
"""

import base64
import json
import math
import pickle
import random
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import streamcl
from tests.release.generate_feeds import feed_halves, feed_rest
from tests.release.interface import flags_of, public_names
from tests.release.processes import STATIC_CONFIG, fleet, serving, wait_for
from tests.release.recorded import call, metrics

SMALL = {"hidden": [8], "memory": 30, "probe_share": 0.1, "knots": 4}
WINDOWS = SMALL | {"window": 16, "hop": 4, "knots": 0, "observed_age_s": 1e12}
RECORD_KINDS = (
    "Opened Decided Copied RolledBack Learned Observed Spanned Labelled Held Expired Bounded "
    "Shelved Frozen Limited Dropped"
)
COMMANDS = (
    "demo serve worker gateway evaluate feed predict topics bridge status boundary rollback "
    "freeze export import inspect keygen"
)
HASTY_CONFIG = STATIC_CONFIG.replace("1e12", "0.5").replace("interval_s = 0", "interval_s = 0.5")


def classes(count, seed):
    """Numbers, a category and a gap, with three classes."""
    rng, xs, ys = random.Random(seed), [], []
    for _ in range(count):
        a, b = round(rng.gauss(0, 1), 3), round(rng.gauss(50, 10), 2)
        gap = None if rng.random() < 0.1 else round(rng.random(), 3)
        xs.append({"a": a, "b": b, "gear": rng.choice(["low", "high"]), "gap": gap})
        ys.append("worn" if a > 0.4 else "hot" if b > 50 else "fine")
    return xs, ys


def amounts(count, seed):
    xs, _ = classes(count, seed)
    return xs, [{"knee": round(100 + 10 * x["a"], 2), "hip": -x["b"]} for x in xs]


def amount(count, seed):
    xs, ys = amounts(count, seed)
    return xs, [y["knee"] for y in ys]


def readings(count, seed):
    """A raw signal whose pitch, and so its label, changes every 50 readings."""
    rng, ys = random.Random(seed), [("slow", "fast")[at // 50 % 2] for at in range(count)]
    waves = (math.sin(at * (0.4 if y == "slow" else 1.9)) for at, y in enumerate(ys))
    return [{"ax": round(w, 3), "ay": round(rng.gauss(0, 1), 3)} for w in waves], ys


def images(count, seed):
    rng, ys = random.Random(seed), [at % 2 for at in range(count)]
    return [[rng.randrange(5) + 5 * (at // 32 == y) for at in range(64)] for y in ys], ys


CONV = {"network": "conv", "input_shape": [8, 8], "hidden": [4], "width": 2, "memory": 20}
MODELS = {
    "default": (streamcl.Classifier, {}, classes),
    "no_memory": (streamcl.Classifier, {"memory": 0, "hidden": [8]}, classes),
    "windows": (streamcl.Classifier, WINDOWS, readings),
    "regression": (streamcl.Regressor, SMALL, amount),
    "regression_of_several": (streamcl.Regressor, SMALL, amounts),
    "vcl": (streamcl.Classifier, SMALL | {"snapshots": ["vcl"]}, classes),
    "film": (streamcl.Classifier, SMALL | {"snapshots": ["film"]}, classes),
    "prn": (streamcl.Classifier, SMALL | {"snapshots": ["prn"]}, classes),
    "task_heads": (streamcl.Classifier, SMALL | {"task_heads": True, "rule": "bayes"}, classes),
    "sgd": (streamcl.Classifier, SMALL | {"rule": "sgd"}, classes),
    "bbb_reg": (streamcl.Classifier, SMALL | {"rule": "bbb-reg"}, classes),
    "conv": (streamcl.Classifier, CONV, images),
}


def write_models(folder, scratch):
    """Saved models of two tasks, and two pickles. The calls read, teach, and roll back."""
    (folder / "models").mkdir()
    (scratch / "models").mkdir()
    for name, (estimator, options, stream) in MODELS.items():
        model, (xs, ys), (new_xs, new_ys) = estimator(**options), stream(403, 0), stream(24, 1)
        model.learn_many(xs[:250], ys[:250])
        snapshot = model.boundary("yard")
        model.learn_many(xs[250:], ys[250:])
        for time, x in enumerate(new_xs[:22]):
            model.observe_one(x, float(time), source="wrist")
        model.save(scratch / "models" / f"{name}.npz")
        if name in ("vcl", "regression"):
            (scratch / "models" / f"{name}.pickle").write_bytes(pickle.dumps(model))
        read = [("assess_one", [x, task]) for x in new_xs[:2] for task in (None, "default")]
        read += [("assess_one", [new_xs[2], "auto"]), ("report", [])]
        teach = [("learn_one", pair) for pair in zip(new_xs, new_ys, strict=True)]
        calls = [*read, *teach, *read, ("rollback", [snapshot]), read[0], read[-1]]
        results = [(method, given, call(model, method, given)) for method, given in calls]
        _write_lines(folder / "models" / f"{name}.json", results)
    _pack(folder, scratch, "models")


def write_state(folder, scratch):
    _write_store(folder, scratch, "state", lambda config: _alone(serving(scratch, config)))


def write_fleet(folder, scratch):
    _write_store(folder, scratch, "jetstream", lambda config: fleet(scratch, config))


@contextmanager
def _alone(service):
    with service as server:
        yield (server,)


def _write_store(folder, scratch, name, start):
    """Two runs, both killed, leave the store. A third, which must agree, is recorded."""
    with start(HASTY_CONFIG) as (server, *_):
        _leave_timed_records(server)
    with start(STATIC_CONFIG) as (server, *_):
        _leave_requested_records(server, scratch)
        before = [server.ask(request) for request in _reads()]
        wait_for(lambda: not _missing_records(scratch / name))
    _pack(folder, scratch, name)
    with start(STATIC_CONFIG) as servers:
        assert [servers[0].ask(request) for request in _reads()] == before
        requests = [{"op": "models"}, *_reads(), *_changes(servers[0]), *_refusals()]
        _write_lines(folder / f"{name}.json", [(each, servers[0].ask(each)) for each in requests])
        _write_lines(folder / f"{name}_metrics.json", [metrics(server) for server in servers])


def _missing_records(store):
    """Only a model with no checkpoint is sure to have its whole log replayed."""
    logs = [log for log in store.rglob("*.log") if not any(log.parent.glob("checkpoint*"))]
    content = b"".join(path.read_bytes() for path in [*logs, *store.glob("**/*journal*/*/*.blk")])
    return [kind for kind in RECORD_KINDS.split() if kind.encode() not in content]


def _leave_timed_records(server):
    """An expiry and a scheduled snapshot. The next run, with other limits, records those."""
    xs, ys = amounts(120, 2)
    server.ok("create", model="arm", kind="regressor", options=SMALL)
    server.ok("learn", model="arm", xs=xs, ys=ys)
    server.ok("predict", model="arm", x=xs[0], id="stale")
    wait_for(lambda: server.ok("status", model="arm")["expired"])
    wait_for(lambda: server.ok("snapshots", model="arm")["snapshots"])
    server.ok("learn", model="arm", x=xs[1], y=ys[1])  # Once this is durable, so are those.


def _leave_requested_records(server, scratch):
    (xs, ys), (signal, gaits) = classes(300, 3), readings(400, 4)
    server.ok("learn", xs=xs[:250], ys=ys[:250], producer="p", seq=1)
    server.ok("predict", xs=xs[250:252], ids=["labelled", "waiting"])
    assert not server.ask({"op": "learn", "producer": "p", "seq": 2})["ok"]
    server.ok("checkpoint")
    server.ok("label", id="labelled", y=ys[250], producer="p", seq=3)
    server.ok("learn", xs=xs[252:270], ys=ys[252:270], producer="lossy", seq=5, allow_gap=True)

    pump = {"model": "pump"}
    server.ok("create", kind="classifier", options=SMALL | {"snapshots": ["prn"]}, **pump)
    server.ok("learn", xs=xs[:200], ys=ys[:200], **pump)
    snapshot = server.ok("boundary", task="yard", producer="p", seq=1, **pump)["snapshot"]
    server.ok("learn", xs=xs[200:220], ys=["wrong"] * 20, **pump)
    server.ok("rollback", to=snapshot, producer="p", seq=2, **pump)
    server.ok("predict", xs=xs[220:222], ids=[1, 2], **pump)
    server.ok("label", ids=[1], ys=ys[220:221], **pump)
    array = {"dtype": "uint8", "shape": [2, 2], "data": "AAECAw=="}
    server.ok("learn", xs=array, ys=ys[:2], task="default", **pump)

    server.ok("create", model="copy", **{"from": "pump"})
    server.ok("drop", model="copy")
    server.ok("create", model="copy", **{"from": "arm"})
    server.ok("freeze", model="arm")
    server.ok("create", model="gone", kind="classifier", options=SMALL, producer="p", seq=1)
    server.ok("drop", model="gone", producer="p", seq=2)

    model = streamcl.Regressor(**SMALL)
    model.learn_many(*amount(50, 5))
    model.save(scratch / "upload.npz")
    data = base64.b64encode((scratch / "upload.npz").read_bytes()).decode()
    server.ok("upload", model="Knie/ü 1", transfer="t", offset=0, data=data)
    server.ok("import", model="Knie/ü 1", transfer="t")

    imu = {"model": "imu", "source": "wrist"}
    server.ok("create", model="imu", options=WINDOWS)
    server.ok("observe", xs=signal[:50], times=[*range(50)], **imu)
    server.ok("label", y=gaits[0], **{"from": 0, "to": 49}, **imu)
    server.ok("learn", xs=signal[50:300], ys=gaits[50:300], **imu)
    server.ok("boundary", model="imu", task="stairs")
    server.ok("observe", xs=signal[300:370], times=[*range(300, 370)], **imu)
    stuck = [x | {"ay": 0.25} if row > 100 else x for row, x in enumerate(signal[:150])]
    server.ok("learn", xs=stuck, ys=gaits[:150], model="imu", source="ankle")
    server.ok("checkpoint", model="imu")
    server.ok("observe", xs=signal[370:399], times=[*range(370, 399)], **imu)
    server.ok("label", y=gaits[300], **{"from": 300, "to": 339}, **imu)

    server.ok("create", model="novice", options=SMALL)
    server.ok("observe", model="novice", x=xs[0], time=0)
    server.ok("label", model="novice", y=0.5, **{"from": 0, "to": 0})
    server.ok("observe", model="undecided", x=xs[0], time=0, durable=True)


def _reads():
    xs, _ = classes(3, 6)
    for model in ("default", "pump", "arm", "copy", "gone", "Knie/ü 1", "novice", "undecided"):
        yield {"op": "status", "model": model, "producer": "p"}
        yield {"op": "snapshots", "model": model}
        yield {"op": "predict", "model": model, "xs": xs, "detail": True}
    yield {"op": "status", "model": "imu"}
    yield {"op": "snapshots", "model": "imu"}
    yield {"op": "predict", "model": "imu", "source": "wrist", "x": readings(1, 7)[0][0]}
    yield {"op": "predict", "model": "pump", "x": xs[0], "task": "default", "ref": [1, "a"]}


def _changes(server):
    """Repeats and late labels first. Between them, these have every field of every request."""
    (xs, ys), (signal, _) = classes(20, 8), readings(8, 9)
    scope = {"task": "default", "source": "wrist", "kind": "classifier"}
    imu = {"model": "imu", "source": "wrist"}
    for model, seq in (("default", 1), ("default", 2), ("default", 3), ("gone", 2)):
        yield {"op": "learn", "model": model, "x": xs[0], "y": ys[0], "producer": "p", "seq": seq}
    yield {"op": "boundary", "model": "pump", "task": "yard", "producer": "p", "seq": 1}
    yield {"op": "label", "id": "waiting", "y": ys[0], **scope}
    yield {"op": "label", "model": "pump", "ids": [2], "ys": ys[:1]}
    yield {"op": "label", "model": "arm", "id": "stale", "y": {"knee": 1.5}}
    yield {"op": "freeze", "model": "arm", "frozen": False}
    yield {"op": "label", "model": "arm", "id": "stale", "y": {"knee": 1.5}}
    yield {"op": "label", "model": "undecided", "from": 0, "to": 0, "y": "fine"}
    yield {"op": "label", "from": 340, "to": 400, "y": "fast", **imu}
    yield {"op": "observe", "xs": signal[1:], "times": [*range(400, 407)], "detail": True, **imu}
    yield {"op": "observe", "x": signal[0], "time": 407, "durable": True, **imu}
    yield {"op": "observe", "x": xs[0], "time": 0, "producer": "o", "seq": 1, **scope}
    yield {"op": "learn", "xs": xs, "ys": ys, "producer": "p", "seq": 4, **scope}
    yield {"op": "learn", "x": xs[0], "y": ys[0], "producer": "p", "seq": 7, "allow_gap": True}
    yield {"op": "predict", "x": xs[0], "id": "new", "detail": True, **scope}
    yield {"op": "predict", "xs": xs[:2], "ids": [8, 9]}
    yield {"op": "learn", "model": "copy", "xs": xs, "ys": amounts(20, 8)[1]}
    yield {"op": "predict", "model": "copy", "x": xs[0], "detail": True}
    for model in ("pump", "arm", "imu"):
        for snapshot in server.ok("snapshots", model=model)["snapshots"]:
            yield {"op": "rollback", "model": model, "to": snapshot["name"]}
            yield {"op": "predict", "model": model, "x": xs[0] if model != "imu" else signal[0]}
    yield {"op": "create", "model": "new", "kind": "classifier", "options": {"memory": 0}}
    yield {"op": "boundary", "model": "new", "task": "yard", "kind": "classifier"}
    yield {"op": "create", "model": "twin", "from": "pump"}
    yield {"op": "checkpoint", "model": "twin"}
    yield {"op": "export", "model": "twin"}
    yield {"op": "drop", "model": "twin"}
    yield {"op": "upload", "model": "junk", "transfer": "t", "offset": 0, "data": "AAECAw=="}
    yield {"op": "ping"}
    yield {"op": "status"}


def _refusals():
    x = {"a": 1.0}
    yield {"op": "dance"}
    yield {"op": "learn", "x": x, "y": ["fine", {}]}
    yield {"op": "create", "model": "odd", "options": {"memory": -1}}
    yield {"op": "learn", "xs": [[]] * 3, "ys": ["fine"]}
    yield {"op": "learn", "model": "whole", "x": x, "y": 1}
    yield {"op": "learn", "x": x, "y": 0.5, "kind": "regressor"}
    yield {"op": "create", "model": "odd", "from": "nobody"}
    yield {"op": "predict", "x": x, "task": "never"}
    yield {"op": "rollback", "to": "never"}
    yield {"op": "export", "transfer": "never", "offset": 1}
    yield {"op": "create"}
    yield {"op": "predict", "x": x, "id": "new"}
    yield {"op": "learn", "x": x, "y": "fine", "producer": "p", "seq": 99}
    yield {"op": "import", "model": "junk", "transfer": "t"}


def write_feeds(folder, scratch):
    feed_halves(scratch / "feeds", *classes(1200, 10), SMALL)
    _pack(folder, scratch, "feeds")
    _write_lines(folder / "feeds.json", feed_rest(scratch / "feeds"))


def write_interface(folder, scratch):
    flags = {name: sorted(flags_of(name)) for name in COMMANDS.split()}
    interface = {"names": public_names(), "flags": flags}
    (folder / "interface.json").write_text(json.dumps(interface) + "\n")


def _pack(folder, scratch, name):
    shutil.make_archive(folder / name, "gztar", scratch, name, owner="root", group="root")


def _write_lines(path, items):
    path.write_text("[\n" + ",\n".join(map(json.dumps, items)) + "\n]\n")


PARTS = {
    "models": write_models,
    "state": write_state,
    "fleet": write_fleet,
    "feeds": write_feeds,
    "interface": write_interface,
}

if __name__ == "__main__":
    for part in sys.argv[2:] or PARTS:
        with TemporaryDirectory() as scratch:
            PARTS[part](Path(sys.argv[1]), Path(scratch))
