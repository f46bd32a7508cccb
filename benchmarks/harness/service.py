"""A real `streamcl serve` process, for tests and benchmarks."""

import fcntl
import json
import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import contextmanager
from functools import cache

import zmq

from benchmarks.harness.ports import reserve_port
from streamcl.client import Client
from streamcl.model import warm_up

STREAMCL = (sys.executable, "-m", "streamcl.commands")
PATIENCE_S = 300


class Service:
    """Keeps its config, its log and by default its state under `home`."""

    def __init__(self, home, *arguments, config="", state=None):
        home.mkdir(parents=True, exist_ok=True)
        self.state = state or home / "state"
        self.config = home / "config.toml"
        self.config.write_text(config)
        self.addresses = {
            "listen": f"tcp://127.0.0.1:{reserve_port(self)}",
            "http": f"http://127.0.0.1:{reserve_port(self)}",
        }
        self.process = None
        self._arguments = arguments
        self._log = home / "log"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.kill()

    @property
    def endpoint(self):
        return self.addresses["listen"]

    @property
    def http(self):
        return self.addresses["http"]

    def spawn(self):
        """Start the process, on the same ports as last time, and do not wait for it."""
        compile_kernels()
        command = [*STREAMCL, "serve", "--state", self.state, "--config", self.config]
        command += ["--listen", self.endpoint, "--http", self.http.removeprefix("http://")]
        with self._log.open("a") as log:
            self.process = subprocess.Popen(
                [*command, *self._arguments], stdout=subprocess.PIPE, stderr=log, text=True
            )

    def start(self):
        self.spawn()
        watchdog = threading.Timer(PATIENCE_S, self.process.kill)
        watchdog.start()
        try:
            words = self.process.stdout.readline().split()
        finally:
            watchdog.cancel()
        if words[:1] != ["ready"]:
            self.kill()
            raise RuntimeError(f"the service did not start:\n{self.log()}")
        self.addresses = dict(word.split("=", 1) for word in words[1:])

    def stop(self):
        """Send SIGTERM, and return the exit status."""
        self.process.terminate()
        return self._reap()

    def kill(self):
        self.process.kill()
        self._reap()

    def log(self):
        return self._log.read_text()

    def client(self, model="default", **options):
        return Client(self.endpoint, model, **{"timeout_s": 60} | options)

    def ask(self, request):
        """One request in JSON over a plain REQ socket."""
        with connected(zmq.REQ, self.endpoint) as socket:
            socket.send(json.dumps(request).encode())
            return json.loads(socket.recv())

    def get(self, path):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(self.http + path, timeout=PATIENCE_S) as response:
            return response.read().decode()

    def _reap(self):
        status = self.process.wait(PATIENCE_S)
        self.process.stdout.close()
        return status


@cache
def compile_kernels():
    """One test process fills numba's cache, and the others and their services then load it."""
    with open(__file__) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        warm_up()


@contextmanager
def connected(kind, endpoint, **options):
    """A raw socket whose calls time out. Options are named as in pyzmq: `rcvhwm=1`."""
    with zmq.Context.instance().socket(kind) as socket:
        for name, value in (
            {"linger": 0, "rcvtimeo": 30_000, "sndtimeo": 30_000} | options
        ).items():
            setattr(socket, name, value)
        socket.connect(endpoint)
        yield socket


def eventually(condition, timeout_s=30):
    """Return the first true value of `condition`, or fail."""
    deadline = time.monotonic() + timeout_s
    pause_s = 0.001
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout_s} s"
        time.sleep(pause_s := min(2 * pause_s, 0.02))
    return value


@contextmanager
def http_adapter(endpoint, *arguments):
    """The URL of a real `streamcl http`, which must stop cleanly at the end."""
    command = [*STREAMCL, "http", "--listen", "127.0.0.1:0", "--connect", endpoint]
    with subprocess.Popen([*command, *map(str, arguments)], stdout=subprocess.PIPE) as process:
        try:
            yield process.stdout.readline().decode().removeprefix("ready http=").strip()
        finally:
            process.terminate()
        assert process.wait(PATIENCE_S) == 0
