"""Runs the commands and NATS as a user would. It names no internal module, so it also drives
the release that made the fixtures."""

import io
import json
import re
import runpy
import subprocess
import sys
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from unittest.mock import patch
from urllib.request import ProxyHandler, build_opener

import zmq

TIMEOUT_S = 150
LISTEN = ("--listen", "tcp://127.0.0.1:0")

# Nothing is stored or expired by the clock, so that a reply does not depend on when it is asked.
STATIC_CONFIG = """
[storage]
checkpoint_interval_s = 1e9
checkpoint_journal_bytes = 1_000_000_000
snapshot_interval_s = 0
[limits]
pending_age_s = 1e12
"""


def command(*arguments):
    """Runs `streamcl` in this process. Returns its exit status and all that it wrote."""
    output = io.StringIO()
    argv = patch.object(sys, "argv", ["streamcl", *map(str, arguments)])
    with argv, redirect_stdout(output), redirect_stderr(output):
        try:
            runpy.run_module("streamcl.commands", run_name="__main__")
        except SystemExit as end:
            return end.code, output.getvalue()
    return 0, output.getvalue()


def feed(server, folder, name, options):
    """Feeds a file to the model of the same name."""
    endpoint = server.addresses["listen"]
    status, output = command(
        "feed", folder / name, *options, "--model", name, "--connect", endpoint
    )
    assert status == 0, output


def wait_for(condition):
    deadline = time.monotonic() + TIMEOUT_S
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {TIMEOUT_S} s"
        time.sleep(0.1)
    return value


class Server:
    """A service, a worker or a gateway that has said where it listens."""

    def __init__(self, process):
        words = process.stdout.readline().split()
        assert words[:1] == ["ready"], "it did not start; see its standard error"
        self.addresses = dict(word.split("=", 1) for word in words[1:])

    def ask(self, request):
        with zmq.Context.instance().socket(zmq.REQ) as socket:
            socket.linger, socket.rcvtimeo = 0, TIMEOUT_S * 1000
            socket.connect(self.addresses["listen"])
            socket.send(json.dumps(request).encode())
            return json.loads(socket.recv())

    def ok(self, op, **fields):
        reply = self.ask({"op": op, **fields})
        assert reply["ok"], reply
        return reply

    def get(self, path):
        with build_opener(ProxyHandler({})).open(self.addresses["http"] + path) as response:
            return response.read().decode()


@contextmanager
def serving(home, config=STATIC_CONFIG):
    """`streamcl serve` on the folder `state` of `home`."""
    with _streamcl(home, config, "serve", "--state", home / "state", *LISTEN) as process:
        yield Server(process)


@contextmanager
def fleet(home, config=STATIC_CONFIG, nats_server="nats-server"):
    """A gateway and a worker, on a NATS server whose store is the folder `jetstream` of `home`."""
    log = home / "nats.log"
    log.write_text("")
    nats = [nats_server, "--jetstream", "--store_dir", home, "--log", log]
    with _killed_at_exit([*nats, "--addr", "127.0.0.1", "--port", "-1"]):
        wait_for(lambda: "Server is ready" in log.read_text())
        address = re.search(r"client connections on (\S+)", log.read_text())[1]
        config += f'[nats]\nservers = ["nats://{address}"]\nshards = 2\nreplicas = 1\n'
        with (
            _streamcl(home, config, "worker") as worker,
            _streamcl(home, config, "gateway", *LISTEN) as gateway,
        ):
            yield Server(gateway), Server(worker)


def _streamcl(home, config, name, *arguments):
    path = home / f"{name}.toml"
    path.write_text(config)
    options = ["--config", path, "--http", "127.0.0.1:0"]
    return _killed_at_exit([sys.executable, "-m", "streamcl.commands", name, *arguments, *options])


@contextmanager
def _killed_at_exit(arguments):
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()
