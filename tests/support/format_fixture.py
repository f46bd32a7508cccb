"""Writes a state folder and a saved model in today's formats, for later releases to open.

    python -m tests.support.format_fixture tests/service/format_1

Run it once for each new format, into a new folder. A released format's files are never remade.
"""

import shutil
import sys
from pathlib import Path

from benchmarks.harness.rig import Rig
from benchmarks.harness.samples import samples, signals
from streamcl import Classifier
from streamcl.service.core.history import scheduled_snapshot
from streamcl.service.core.steps import finish

OPTIONS = {"hidden": [4], "memory": 20, "probe_share": 0.1, "knots": 0}
XS, YS = samples(200, features=3)
READINGS, ACTIVITIES = signals(640)


def write(folder: Path):
    """The classifier has a checkpoint, and the journals have the entries that requests make."""
    shutil.rmtree(folder, ignore_errors=True)
    limits = {"pending_age_s": 1e12}
    with Rig(folder / "state", defaults={"options": OPTIONS}, limits=limits) as rig:
        rig.ok("learn", xs=XS[:150], ys=YS[:150], producer="p", seq=1)
        rig.ok("predict", xs=XS[150:152], ids=["labelled", "waiting"])
        rig.ok("checkpoint")
        rig.ok("label", id="labelled", y=YS[150])
        snapshot = rig.ok("boundary", task="yard")["snapshot"]
        rig.ok("learn", xs=XS[152:], ys=["wrong"] * 48, producer="p", seq=2)
        rig.ok("rollback", to=snapshot)
        rig.refused("bad_request", "learn", producer="p", seq=3)

        rig.ok("predict", model="arm", x=XS[0], id=1)
        rig.ok("label", model="arm", id=1, y={"knee": 0.5})
        finish(scheduled_snapshot(rig.dispatcher.core.slots["arm"], now=0))
        rig.ok("create", model="copy", **{"from": "arm"})
        rig.ok("freeze", model="arm")
        rig.ok("drop", model="copy")
        rig.ok("create", model="copy", **{"from": "arm"})
        _write_windows(rig)
    (folder / "state" / "lock").unlink()
    model = Classifier(**OPTIONS)
    model.learn_many(XS, YS)
    model.save(folder / "model.npz")


def _write_windows(rig):
    """The checkpoint has a part of a window, waiting readings and a stuck sensor; more follow."""
    imu = {"model": "imu", "source": "wrist"}
    rig.ok("create", model="imu", options={"window": 16, "hop": 4})
    rig.ok("observe", xs=READINGS[:100], times=[*range(100)], **imu)
    rig.ok("label", y=ACTIVITIES[0], **{"from": 0, "to": 99}, **imu)
    rig.ok("learn", xs=READINGS[100:500], ys=ACTIVITIES[100:500], **imu)
    rig.ok("observe", xs=READINGS[500:570], times=[*range(500, 570)], **imu)
    stuck = [x | {"ay": 0.25} if row > 100 else x for row, x in enumerate(READINGS[:150])]
    rig.ok("learn", xs=stuck, ys=ACTIVITIES[:150], model="imu", source="ankle")
    rig.ok("checkpoint", model="imu")
    rig.ok("observe", xs=READINGS[570:600], times=[*range(570, 600)], **imu)
    rig.ok("label", y=ACTIVITIES[500], **{"from": 500, "to": 539}, **imu)
    rig.ok("observe", model="novice", x=READINGS[0], time=0)
    rig.ok("label", model="novice", y=0.5, **{"from": 0, "to": 0})


if __name__ == "__main__":
    write(Path(sys.argv[1]))
