"""A real mosquitto on loopback, a device that talks to it, and a real `streamcl bridge`."""

import getpass
import json
import os
import queue
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from benchmarks.harness.ports import reserve_port
from benchmarks.harness.service import PATIENCE_S, STREAMCL, eventually
from tests.support.programs import program


class Mosquitto:
    """Keeps its sessions under `home` across `stop` and `start`."""

    def __init__(self, home, settings="allow_anonymous true"):
        self.port = reserve_port(self)
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self._config = home / "mosquitto.conf"
        self._config.write_text(
            f"user {getpass.getuser()}\nlog_dest none\nmax_queued_messages 0\n"
            f"set_tcp_nodelay true\npersistence true\npersistence_location {home}/\n"
            f"listener {self.port} 127.0.0.1\n{settings}\n"
        )

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop()

    def start(self):
        self._process = subprocess.Popen([program("mosquitto"), "-c", self._config])
        eventually(self._is_listening)

    def stop(self):
        self._process.terminate()
        self._process.wait(PATIENCE_S)

    def _is_listening(self):
        assert self._process.poll() is None, "mosquitto did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class Device:
    """Publishes at QoS 1, also while the broker is away, and collects what it subscribes to."""

    def __init__(self, broker):
        self._heard = queue.Queue()
        self._client = client = Client(CallbackAPIVersion.VERSION2, "device", clean_session=False)
        client.on_message = lambda _, __, m: self._heard.put((m.topic, json.loads(m.payload)))
        client.reconnect_delay_set(1, 1)
        client.connect("127.0.0.1", broker.port)

    def __enter__(self):
        self._client.loop_start()
        return self

    def __exit__(self, *exception):
        self._client.disconnect()
        self._client.loop_stop()

    def publish(self, topic, payload, retain=False, qos=1):
        text = payload if isinstance(payload, str | bytes) else json.dumps(payload)
        return self._client.publish(topic, text, qos=qos, retain=retain)

    def subscribe(self, topic):
        self._client.subscribe(topic)

    def hear(self):
        return self._heard.get(timeout=PATIENCE_S)


def spools():
    """The files of the backlogs that this test's bridges hold."""
    return [*Path(os.environ["XDG_STATE_HOME"]).rglob("*.sqlite")]


@contextmanager
def bridging(*arguments, **environment):
    """The process, once it has subscribed. It is killed at the end."""
    command = [*STREAMCL, "bridge", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | environment, **pipes) as process:
        try:
            assert process.stdout.readline().startswith("ready"), process.stderr.read()
            yield process
        finally:
            process.kill()
