"""What a robot's day writes to disk: python -m benchmarks.service.writes [--hours 24] [CASE ...]

24 sensors at 10 Hz, one request for each reading, with the default model and settings. The backlog
is full from the start. The service runs in this process, and its clocks are moved on between
requests, so every checkpoint, snapshot, sync and point of history comes when it would.

The count is the kernel's, in whole pages, so the folder must be on a disk and not in memory.
"""

import argparse
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from benchmarks.harness.rig import Rig
from benchmarks.service.peers import XS, YS, disk_mb, written_bytes
from streamcl.monitor.history import History

HZ = 10
BACKLOG = 100_000
CASES = {
    "observe": "Observing",
    "label": "Observing, with 10 s labelled each minute",
    "teach": "Teaching",
}


class Clocks:
    """Stands in for the clocks of streamcl's modules. They run on, and can be moved forward."""

    def __init__(self):
        self._skipped_s = 0.0
        for name, module in list(sys.modules.items()):
            for clock in ("time", "monotonic"):
                if name.startswith("streamcl.") and vars(module).get(clock) is getattr(time, clock):
                    setattr(module, clock, getattr(self, clock))

    def time(self):
        return time.time() + self._skipped_s

    def monotonic(self):
        return time.monotonic() + self._skipped_s

    def skip_to(self, moment):
        self._skipped_s += max(0.0, moment - self.monotonic())


def backlog_batches():
    """Readings and their times, up to the time 0."""
    for start in range(-BACKLOG, 0, 10_000):
        yield XS[:10_000], [number / HZ for number in range(start, start + 10_000)]


def requests_of(case, second):
    for number in range(second * HZ, (second + 1) * HZ):
        row = number % len(XS)
        if case == "teach":
            yield {"op": "learn", "x": XS[row], "y": YS[row]}
        else:
            yield {"op": "observe", "x": XS[row], "time": number / HZ}
    if case == "label" and second % 60 == 59:
        yield {"op": "label", "from": second - 9.05, "to": second + 1, "y": YS[second % len(YS)]}


def live(rig, clocks, case, seconds):
    """Returns the bytes written."""
    rig.ok("learn", xs=XS[:6000], ys=YS[:6000])
    for xs, times in [] if case == "teach" else backlog_batches():
        rig.ask(msgspec.msgpack.encode({"op": "observe", "xs": xs, "times": times}))
    for frozen in (True, False):  # A robot that has run for hours has two checkpoints of it.
        rig.ok("freeze", frozen=frozen)
        rig.ok("checkpoint")
    history = History(rig.config.state / "history")
    before, began, seq = written_bytes(), clocks.monotonic(), 0
    for second in range(seconds):
        clocks.skip_to(began + second)
        for request in requests_of(case, second):
            seq += 1
            request |= {"model": "default", "producer": "0" * 24, "seq": seq, "ref": seq}
            replies = rig.send(msgspec.msgpack.encode(request))
            if case == "teach":  # At this rate no two samples share a sync.
                rig.drain()
        rig.drain()
        assert replies[0]["ok"], replies
        history.record(rig.view(), clocks.time())
        if (done := second + 1) % 3600 == 0:
            each = (written_bytes() - before) / (done * HZ)
            print(f"{done // 3600} h: {each:,.0f} bytes a reading", file=sys.stderr)
    return written_bytes() - before


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--hours", type=float, default=24)
    parser.add_argument("--interval", type=float, help="checkpoint_interval_s")
    parser.add_argument("--no-sync", action="store_true", help="sync = false")
    arguments = parser.parse_args()
    storage = {"checkpoint_interval_s": arguments.interval, "sync": not arguments.no_sync}
    seconds, clocks = round(arguments.hours * 3600), Clocks()
    print("| The robot | Bytes a reading | GB a day | On disk, MB | A restart after a kill, s |")
    print("|---|---|---|---|---|")
    for case in arguments.cases:
        with (
            TemporaryDirectory() as home,
            Rig(Path(home, "state"), defaults={}, storage=storage) as rig,
        ):
            each = live(rig, clocks, case, seconds) / (seconds * HZ)
            began = time.process_time()
            rig.crash_and_restart()
            restart_s, kept = time.process_time() - began, disk_mb(rig.config.state)
        day = each * HZ * 86_400 / 1e9
        print(
            f"| {CASES[case]} | {each:,.0f} | {day:.1f} | {kept:,.0f} | {restart_s:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
