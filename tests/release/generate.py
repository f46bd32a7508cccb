"""Made format_2/. A released format's fixtures are never remade.

Copy this folder into a checkout of commit 611f50a, with river 0.27. There, with FOLDER a new one:

    python -m tests.release.generate FOLDER

Name parts after FOLDER to make only those. That commit's own tests/release made format_1/, apart
from models.json, which holds what `jobs.examine` found there with the same release.
"""

import base64
import copy
import json
import os
import pickle
import re
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import streamcl
from tests.release import jobs
from tests.release.generate_feeds import feed_halves, feed_rest
from tests.release.interface import documented, flags_of, public_names
from tests.release.processes import STATIC_CONFIG, fleet, serving, wait_for
from tests.release.recorded import metrics
from tests.release.streams import amount, amounts, classes, readings
from tests.support.images import make_encoder

SMALL = {"hidden": [8], "memory": 30, "probe_share": 0.1, "knots": 4, "random_features": 24}
WINDOWS = SMALL | {"window": 16, "hop": 4, "knots": 0, "observed_age_s": 1e12}
CONV = {"network": "conv", "input_shape": [8, 8], "hidden": [4], "width": 2, "memory": 20}
NO_LINEAR_MODEL = SMALL | {"random_features": 0}
LABELLED = {
    "default": {},
    "no_memory": SMALL | {"memory": 0},
    "windows": WINDOWS,
    "regression": SMALL,
    "regression_of_several": SMALL,
    "vcl": SMALL | {"snapshots": ["vcl"]},
    "film": SMALL | {"snapshots": ["film"]},
    "prn": SMALL | {"snapshots": ["prn"]},
    "task_heads": SMALL | {"task_heads": True, "rule": "bayes"},
    "sgd": NO_LINEAR_MODEL | {"rule": "sgd"},
    "conv": CONV,
    "label_budget": SMALL | {"label_budget": 0.3, "normal": 100},
    "encoder": SMALL,
}
OBSERVING = {
    "detector": ("detector", {}),
    "windowed_detector": ("detector", {"window": 8, "hop": 2, "normal": 200}),
    "forecaster": ("regressor", SMALL | {"forecast": ["heat"], "ahead": 6, "memory": 100}),
    "life_left": ("regressor", SMALL | {"window": 10, "hop": 1, "observed_age_s": 1e12}),
}
PICKLED = ("vcl", "regression", "detector", "forecaster")
RECORD_KINDS = (
    "Opened Decided Copied RolledBack Learned Observed Spanned Labelled Held Expired Bounded "
    "Shelved Frozen Limited Dropped Renamed Accepted TargetNamed Ended ClockSet"
)
COMMANDS = (
    "demo serve worker gateway evaluate feed predict watch accept topics bridge status boundary "
    "rollback rename freeze export import merge drop inspect keygen"
)
HASTY_CONFIG = STATIC_CONFIG.replace("1e12", "0.5").replace("interval_s = 0", "interval_s = 0.5")


def write_models(folder, scratch):
    (home := scratch / "models").mkdir()
    encoder = make_encoder(home / "encoder")
    models = {"merged": _merged()}
    for name, options in LABELLED.items():
        options = options | ({"encoder": encoder} if name == "encoder" else {})
        estimator = streamcl.Regressor if "regression" in name else streamcl.Classifier
        models[name] = jobs.teach_two_tasks(estimator(**options), name)
    for name, (kind, options) in OBSERVING.items():
        models[name] = getattr(streamcl, kind.title())(**options)
        jobs.OBSERVING[name].teach(models[name])
    for name, model in models.items():
        model.save(home / f"{name}.npz")
        if name in PICKLED:
            (home / f"{name}.pickle").write_bytes(pickle.dumps(model))
    _pack(folder, scratch, "models")
    names = ["merged", *LABELLED]
    found = [(name, jobs.examine(streamcl.load(home / f"{name}.npz"), name)) for name in names]
    _write_lines(folder / "models.json", found)


def _merged():
    base = streamcl.Classifier(**SMALL)
    base.learn_many(*classes(400, 0))
    robots = [copy.deepcopy(base), copy.deepcopy(base)]
    for seed, robot in enumerate(robots, 11):
        robot.learn_many(*classes(100, seed))
    return streamcl.merge(robots, base=base)


def write_spool(folder, scratch):
    """A spool that delivered 50 samples before its service was killed, copied while it is open."""
    (home := scratch / "spool").mkdir()
    xs, ys = classes(150, 13)
    with serving(home) as server:
        server.ok("create", kind="classifier", options=WINDOWS | {"window": None, "hop": None})
        client = streamcl.Client(server.addresses["listen"], spool=scratch / "outbox", timeout_s=2)
        client.learn_many(xs[:50], ys[:50])
        client.flush()
    for x, y in zip(xs[50:80], ys[50:80], strict=True):
        client.learn(x, y)
    client.boundary("yard")
    client.learn_many(xs[80:130], ys[80:130])
    client.observe_many(xs[130:], times=range(20), source="wrist")
    client.label_span(0, 9, "spanned", source="wrist")
    shutil.copytree(scratch / "outbox", home / "outbox")
    (home / "serve.toml").unlink()
    _pack(folder, scratch, "spool")
    client.close()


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
    with _settable_clock(scratch) as set_clock, start(STATIC_CONFIG) as (server, *_):
        _leave_requested_records(server, scratch)
        _leave_newer_records(server)
        server.ok("observe", model="clocked", x={"a": 1.0})
        set_clock()
        server.ok("observe", model="clocked", x={"a": 2.0}, durable=True)
        before = [server.ask(request) for request in _reads()]
        wait_for(lambda: not _missing_records(scratch / name))
    _pack(folder, scratch, name)
    with start(STATIC_CONFIG) as servers:
        assert [servers[0].ask(request) for request in _reads()] == before
        requests = [{"op": "models"}, *_reads(), *_changes(servers[0]), *_refusals()]
        _write_lines(folder / f"{name}.json", [(each, servers[0].ask(each)) for each in requests])
        _write_lines(folder / f"{name}_metrics.json", [metrics(server) for server in servers])


@contextmanager
def _settable_clock(scratch):
    """Gives a function that sets the clock of the processes started here 100 s forward."""
    (scratch / "sitecustomize.py").write_text(
        "import os, time\n"
        f"time.time = lambda now=time.time: now() + 100 * os.path.exists('{scratch}/set')\n"
    )
    with patch.dict(os.environ, PYTHONPATH=f"{scratch}:{os.environ.get('PYTHONPATH', '')}"):
        yield (scratch / "set").touch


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
    server.ok("create", kind="classifier", options={"random_features": 96})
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


def _leave_newer_records(server):
    """Models that only observe, with no checkpoint, and the requests that format 1 did not have."""
    for name, (kind, options) in OBSERVING.items():
        with streamcl.Client(server.addresses["listen"], name, timeout_s=60) as client:
            client.create(kind, options)
            jobs.OBSERVING[name].teach(client)

    xs, ys = classes(600, 14)
    server.ok("create", model="base", kind="classifier", options=SMALL)
    server.ok("learn", model="base", xs=xs[:400], ys=ys[:400])
    for name, rows in (("left", slice(400, 500)), ("right", slice(500, 600))):
        server.ok("create", model=name, **{"from": "base"})
        server.ok("learn", model=name, xs=xs[rows], ys=ys[rows])
    server.ok("merge", model="merged", models=["left", "right"], base="base")
    server.ok("rename", model="left", **{"from": "hot", "to": "warm"})
    server.ok("name_target", model="Knie/ü 1", target="knee")

    asking = {"model": "asking"}
    options = SMALL | {"label_budget": 0.3, "observed_age_s": 1e12}
    server.ok("create", kind="classifier", options=options, **asking)
    server.ok("learn", xs=xs[:100], ys=ys[:100], producer="r", seq=1, cursor="row 100", **asking)
    server.ok("observe", xs=xs[100:160], times=[*range(60)], source="wrist", **asking)
    server.ok("observe", x=xs[160], time=60, id="asked", durable=True, **asking)


def _reads():
    xs, _ = classes(3, 6)
    for model in ("default", "pump", "arm", "copy", "gone", "Knie/ü 1", "novice", "undecided"):
        yield {"op": "status", "model": model, "producer": "p"}
        yield {"op": "snapshots", "model": model}
        yield {"op": "predict", "model": model, "xs": xs, "detail": True}
    for model in ("base", "left", "right", "merged", "asking", "clocked"):
        yield {"op": "status", "model": model, "producer": "r"}
        yield {"op": "snapshots", "model": model}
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
    yield {"op": "label", "model": "asking", "id": "asked", "y": ys[0]}
    yield {"op": "wanted", "model": "asking"}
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
    release = Path(streamcl.__file__).parents[1]
    pages = [release / "README.md", *release.glob("docs/*.md")]
    words = {word for page in pages for word in re.findall(r"\w+", page.read_text())}
    interface = {"names": documented(public_names(), words), "flags": flags}
    (folder / "interface.json").write_text(json.dumps(interface) + "\n")


def _pack(folder, scratch, name):
    shutil.make_archive(folder / name, "gztar", scratch, name, owner="root", group="root")


def _write_lines(path, items):
    path.write_text("[\n" + ",\n".join(map(json.dumps, items)) + "\n]\n")


PARTS = {
    "models": write_models,
    "state": write_state,
    "fleet": write_fleet,
    "spool": write_spool,
    "feeds": write_feeds,
    "interface": write_interface,
}

if __name__ == "__main__":
    for part in sys.argv[2:] or PARTS:
        with TemporaryDirectory() as scratch:
            PARTS[part](Path(sys.argv[1]), Path(scratch))
