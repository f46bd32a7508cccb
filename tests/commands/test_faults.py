"""Whatever befalls the service or a sender, each sample is learned once or reported as not."""

import os
import re
import signal
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack, closing

import pytest

from benchmarks.harness.service import STREAMCL, eventually
from tests.support.commands import call
from tests.support.faults import Faults
from tests.support.mqtt import Device, Mosquitto

SEEDS = [int(seed) for seed in os.environ.get("FAULT_SEEDS", "0").split()]

ROBOT = """
import sys
from streamcl.client import Client, Refused

client, discarded = Client(sys.argv[1], "spooled", spool=sys.argv[2], timeout_s=60), 0
for line in sys.stdin:
    label, count = line.split()
    for at in range(int(count) or 1):
        try:
            client.learn({"x": at + 0.5}, label) if int(count) else client.flush()
        except Refused as error:
            assert set(error.lost) <= {"discarded"} and error.kept is not False, error
            discarded += error.lost.get("discarded", 0)
    print(discarded, flush=True)
"""


class Process:
    """A sender that is a process of its own."""

    def __init__(self, command, log):
        self._command, self._log = [*map(str, command)], log
        self._start()

    def restart(self):
        self.close()
        self._start()

    def close(self):
        with self._process:
            self._process.kill()

    def _start(self):
        with self._log.open("a") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            self._process = subprocess.Popen(self._command, text=True, bufsize=1, **pipes)


class SpooledClient(Process):
    model, replays = "spooled", False

    def __init__(self, service, home):
        super().__init__([sys.executable, "-c", ROBOT, service.endpoint, home], home / "robot.log")

    def send(self, label, count):
        """With no count, it flushes. Returns how many it has reported as discarded."""
        print(label, count, file=self._process.stdin)
        line = self._process.stdout.readline()
        assert line, self._log.read_text()
        return int(line)

    def drain(self, is_learned):
        self.send("-", 0)

    def await_discarded(self, count):
        assert self.send("-", 0) == count


class Feed(Process):
    model, replays = "fed", True

    def __init__(self, service, home):
        self._path = home / "log.csv"
        self._path.write_text("x,y\n")
        self.arguments = ["feed", self._path, "--target", "y", "--model", self.model]
        self.arguments += ["--connect", service.endpoint]
        super().__init__(
            [*STREAMCL, *self.arguments, "--follow", "--timeout", 2], home / "feed.log"
        )

    def send(self, label, count):
        with self._path.open("a") as file:
            file.writelines(f"{at}.5,{label}\n" for at in range(count))

    def drain(self, is_learned):
        def is_done():
            if self._process.poll() is not None:
                assert "was dropped" in self._log.read_text().splitlines()[-1]
                self.restart()
            return is_learned()

        eventually(is_done, 60)

    def await_discarded(self, count):
        def reported():
            return sum(map(int, re.findall(r"discarded (\d+) row", self._log.read_text())))

        assert eventually(lambda: reported() >= count and reported()) == count

    def stop(self):
        self._process.send_signal(signal.SIGINT)
        self._process.wait()


class Bridge(Process):
    """Its messages have no numbers, and many of them are alike."""

    model, replays = "bridged", False

    def __init__(self, service, home, broker, device):
        self._device, self._spool = device, home / self.model
        self.sent, self.printed = 0, Counter()
        device.subscribe(f"streamcl/{self.model}/prediction")
        command = [*STREAMCL, "bridge", "--broker", broker.url, "--connect", service.endpoint]
        command += ["--topic", f"{self.model}/+", "--model", "{1}", "--spool", self._spool]
        super().__init__(command, home / f"{self.model}.log")

    def send(self, label, count):
        self.sent += count
        for at in range(count):
            self._device.publish(f"{self.model}/{self.model}", {"x": at % 3, "y": label})

    def drain(self, is_learned):
        eventually(is_learned, 60)

    def await_discarded(self, count):
        self.finish()
        assert self.printed["discarded"] == count
        self._start()

    def finish(self):
        self._device.publish(f"{self.model}/{self.model}", {"x": 0})
        self._device.hear()
        eventually(lambda: not [*self._spool.rglob("*.sqlite")])
        self._stop()

    def _stop(self):
        self._process.terminate()
        counts = re.findall(r"(\d[\d,]*) (\w+)", self._process.communicate()[0])
        self.printed.update({name: int(count.replace(",", "")) for count, name in counts})

    def _start(self):
        super()._start()
        assert self._process.stdout.readline().startswith("ready"), self._log.read_text()


class StoppedBridge(Bridge):
    """It is stopped where the other is killed, so every run prints its counts."""

    model = "stopped"

    def restart(self):
        self._stop()
        self._start()


@pytest.mark.skipif(sys.platform != "linux", reason="It sets another process's limits.")
@pytest.mark.parametrize("seed", SEEDS)
def test_each_sample_is_learned_once_or_reported(service, tmp_path, seed):
    with ExitStack() as stack:
        senders = [
            stack.enter_context(closing(sender(service, tmp_path)))
            for sender in (Feed, SpooledClient)
        ]
        broker = stack.enter_context(Mosquitto(tmp_path))
        device = stack.enter_context(Device(broker))
        bridges = [
            stack.enter_context(closing(sender(service, tmp_path, broker, device)))
            for sender in (Bridge, StoppedBridge)
        ]
        faults = Faults(service, senders + bridges, seed)
        faults.run()
        (stopped := bridges[1]).finish()
        (feed := senders[0]).stop()
    assert stopped.printed["taught"] + stopped.printed["discarded"] == stopped.sent
    assert stopped.printed["repeated"] == stopped.printed["refused"] == 0
    done, samples = call(*feed.arguments), faults.learned(feed.model).total()
    assert done.stdout == f"Taught 0 samples to 'fed', which now has {samples:,}.\n"
    assert re.findall("It had (.*) of the rows", done.stderr) == [f"{samples:,}"]
