"""A robot's week in compressed time: a spooling client, a relay, a real service and their faults.

Each shift teaches samples, observes readings and labels their span. A fault strikes at a seeded
call of each. The seventh day restores a backup, so the model is compared at the end of the sixth.
"""

import random
import shutil
from collections import Counter
from dataclasses import dataclass
from itertools import count

from benchmarks.harness.relay import Relay
from benchmarks.harness.robot import Robot
from benchmarks.harness.samples import fingerprint, samples
from benchmarks.harness.service import Service, eventually
from streamcl.service.recovery import read_model

TIMEOUT_S = 0.4
LIGHT_FAULTS = ("silent link", "robot reboot", "clock step", "offline reboot")


@dataclass
class Outcome:
    faults: Counter
    is_identical: bool
    """To a model that had the same calls and no fault, before the restore."""
    taught: int
    learned: int
    rolled_back: tuple[int, int]
    """The samples, and the calls, between the backup and its restore."""
    reported: dict[str, int]


def live_a_week(home, seed, shifts_a_day, service_reboots, outage_readings):
    rng = random.Random(seed)
    faults = ["outage", *["service reboot"] * service_reboots, *LIGHT_FAULTS]
    faults += rng.choices(LIGHT_FAULTS, k=6 * shifts_a_day - len(faults))
    rng.shuffle(faults)
    with Service(home) as service, Relay(service.endpoint) as relay:
        options = {"model": "robot", "spool": str(home / "spool"), "timeout_s": TIMEOUT_S}
        with Robot(relay.endpoint, **options) as robot:
            week = _Week(rng, service, relay, robot, outage_readings)
            for fault in faults:
                week.shift(fault)
            week.flush()
            with service.client("undisturbed") as client:
                for method, arguments, named in week.calls:
                    getattr(client, method)(*arguments, **named)
            service.kill()
            models = [read_model(service.state, name) for name in ("robot", "undisturbed")]
            rolled_back = week.restore_backup(home / "backup")
        learned = service.ask({"op": "status", "model": "robot"})["samples"]
    is_identical = fingerprint(models[0]) == fingerprint(models[1])
    return Outcome(Counter(faults), is_identical, week.taught, learned, rolled_back, robot.lost)


class _Week:
    def __init__(self, rng, service, relay, robot, outage_readings):
        self._rng, self._outage_readings = rng, outage_readings
        self._service, self._relay, self._robot = service, relay, robot
        self._seeds = count(rng.getrandbits(32))
        self._clock = 1.8e9
        self.calls = []
        self.taught = 0

    def shift(self, fault=None):
        if fault == "outage":
            self._relay.silence(new_ones_too=True)
        elif fault == "clock step":  # By less than a shift, so that times repeat.
            self._clock -= self._rng.uniform(1, 2)
        calls = [*self._calls(self._outage_readings if fault == "outage" else 40)]
        strikes_at = self._rng.randrange(len(calls))
        for at, (method, arguments, named) in enumerate(calls):
            if at == strikes_at:
                self._strike(fault)
            self._robot.call(method, *arguments, **named)
        self.calls += calls
        self._relay.heal()

    def flush(self):
        eventually(lambda: self._robot.call("flush"), timeout_s=300)

    def restore_backup(self, backup):
        """The service is stopped. It is restored while the robot is away, and reboots."""
        service = self._service
        shutil.copytree(service.state, backup)
        service.start()
        taught, calls = self.taught, len(self.calls)
        self.shift("robot reboot")
        self.flush()
        rolled_back = self.taught - taught, len(self.calls) - calls
        service.kill()
        self.shift("robot reboot")
        shutil.rmtree(service.state)
        shutil.move(backup, service.state)
        service.start()
        self.shift("silent link")
        self.flush()
        return rolled_back

    def _calls(self, readings):
        xs, ys = samples(20 + readings, next(self._seeds))
        self.taught += len(xs)
        for x, y in zip(xs[:10], ys, strict=False):
            yield "learn", (x, y), {}
        yield "learn_many", (xs[10:20], ys[10:20]), {}
        start = self._clock + 0.1
        for x in xs[20:]:
            self._clock += 0.1
            yield "observe", (x,), {"time": self._clock}
        yield "label_span", (start, self._clock, ys[-1]), {}

    def _strike(self, fault):
        if fault in ("silent link", "offline reboot"):
            self._relay.silence(new_ones_too=fault == "offline reboot")
        if fault in ("robot reboot", "offline reboot", "outage"):
            self._robot.reboot()
        if fault == "service reboot":
            self._service.kill()
            self._service.start()
