"""This runs `streamcl serve` as a child process that leaves nothing behind."""

import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

_HOST = "127.0.0.1"
_LISTEN_PORT = 5555
_HTTP_PORT = 9555


@dataclass(frozen=True)
class Service:
    endpoint: str
    url: str
    process: subprocess.Popen[str]
    log: Path

    def wait_for_interrupt(self) -> None:
        with suppress(KeyboardInterrupt):
            if self.process.wait() != 0:
                raise _failure(self.log)


@contextmanager
def temporary_service() -> Iterator[Service]:
    """Give a ready service, on the usual ports where they are free and on any others where not."""
    with TemporaryDirectory(prefix="streamcl-demo-") as folder:
        log = Path(folder, "log")
        command = [sys.executable, "-P", "-m", "streamcl.commands", "serve"]
        command += ["--state", f"{folder}/state", "--listen", f"tcp://{address(_LISTEN_PORT)}"]
        command += ["--http", address(_HTTP_PORT)]
        # Settings that are meant for a real service must not reach this one.
        unset = {k: v for k, v in os.environ.items() if not k.startswith("STREAMCL_")}
        with log.open("w") as errors:
            process = subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=errors, text=True, env=unset
            )
        with process:
            try:
                assert process.stdout is not None
                words = process.stdout.readline().split()
                if words[:1] != ["ready"]:
                    raise _failure(log)
                bound = dict(word.split("=", 1) for word in words[1:])
                yield Service(bound["listen"], bound["http"], process, log)
            finally:
                process.kill()  # Its state is about to be deleted, so there is nothing to save.


def address(port: int) -> str:
    """Give that port on loopback if it is free, and if not port 0, which means any."""
    with suppress(OSError):
        socket.create_server((_HOST, port)).close()
        return f"{_HOST}:{port}"
    return f"{_HOST}:0"


def _failure(log: Path) -> OSError:
    lines = log.read_text(errors="replace").splitlines() or ["it gave no reason"]
    return ChildProcessError(f"the demo's service stopped: {lines[-1]}")
