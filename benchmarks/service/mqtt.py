"""The bridge beside a subscriber that only counts: python -m benchmarks.service.mqtt [MESSAGES]

mosquitto has its default settings, but for the length of its queue. The messages wait there at
QoS 1 before either starts, and the clock runs from the first that is taken to the last.
"""

import json
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.publish import multiple

from benchmarks.harness.ports import reserve_port
from benchmarks.harness.samples import samples
from benchmarks.harness.service import PATIENCE_S, STREAMCL, Service, eventually
from benchmarks.service.peers import FEATURES


@contextmanager
def started(*command):
    """A process, once it has printed its first line."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([*map(str, command)], **pipes) as process:
        try:
            process.stdout.readline()
            yield process
        finally:
            process.terminate()


def published_and_counted_s(port, messages):
    """Publish the messages, and time the floor, which decodes and stores nothing."""
    client, times = Client(CallbackAPIVersion.VERSION2, "floor", clean_session=False), []
    client.on_subscribe = lambda *_: client.disconnect()
    client.connect("127.0.0.1", port)
    client.subscribe("#", 1)
    while not client.loop():  # Until it has disconnected.
        pass
    multiple(messages, port=port)
    client.on_message = lambda *_: times.append(time.perf_counter())
    client.reconnect()
    while len(times) < len(messages):
        client.loop()
    client.unsubscribe("#")
    client.disconnect()
    return times[-1] - times[0]


def bridged_s(port, service, model, messages, count):
    command = [*STREAMCL, "bridge", "--broker", f"127.0.0.1:{port}", "--connect", service.endpoint]
    command += ["--topic", f"{model}/#", "--model", model, "--spool", service.state.parent]
    with started(*command) as bridge:
        next(line for line in bridge.stdout if line.startswith(b"ready"))
    floor_s = published_and_counted_s(port, messages)
    with started(*command), service.client() as client:

        def learned():  # It costs the service less than a status does.
            return sum(each.samples for each in client.models() if each.name == model)

        first, began = eventually(learned), time.perf_counter()
        eventually(lambda: learned() >= count, PATIENCE_S)
        return (time.perf_counter() - began) * count / (count - first), floor_s


def main(count=25_000):
    xs, ys = samples(int(count), features=FEATURES)
    rows = [x | {"y": y} for x, y in zip(xs, ys, strict=True)]
    few = rows[: len(rows) // (FEATURES + 1)]
    payloads = {
        "JSON": [("json/in", json.dumps(row), 1) for row in rows],
        "Bare": [(f"bare/{name}", value, 1) for row in few for name, value in row.items()],
    }
    with TemporaryDirectory() as home, Service(Path(home)) as service:
        port, config = reserve_port(service), Path(home, "mosquitto.conf")
        config.write_text(
            f"listener {port} 127.0.0.1\nallow_anonymous true\nmax_queued_messages 0\n"
            "log_type information\n"
        )
        with started("mosquitto", "-c", config) as broker:
            next(line for line in broker.stdout if b"running" in line)
            for (name, messages), learned in zip(payloads.items(), (rows, few[1:]), strict=True):
                ours_s, floor_s = bridged_s(port, service, name.lower(), messages, len(learned))
                ours, floor = len(messages) / ours_s, len(messages) / floor_s
                print(f"{name}: {ours:,.0f} messages/s, {ours / floor:.0%} of a bare {floor:,.0f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
