"""Addresses: which are safe without keys, and binding them with a message when that fails."""

import logging
import os
import re
import ssl
from contextlib import ExitStack
from pathlib import Path

import zmq

from streamcl.errors import BadOption, brief
from streamcl.monitor.exposure import is_loopback
from streamcl.service.config import Config
from streamcl.storage.state_folder import locked

log = logging.getLogger(__name__)


def check_exposure(config: Config) -> list[str]:
    """Warn of and return the endpoints that strangers could reach. Only `insecure` permits any."""
    endpoints = [config.listen, config.pull, config.sub, config.events, *config.sub_connect]
    exposed = [each for each in endpoints if each is not None and not is_local(each)]
    if config.security is not None:
        return []
    if exposed and not config.insecure:
        raise BadOption(
            f"{exposed[0]} is beyond loopback, and with no keys anyone who reaches it could teach "
            "or drop models; set up [security] (see `streamcl keygen`), or pass --insecure"
        )
    for endpoint in exposed:
        log.warning("%s has no keys: anyone who reaches it can teach or drop models", endpoint)
    return exposed


def check_clear_text(what: str, host: str, *, has_credentials: bool, insecure: bool) -> None:
    """Check a connection that has no TLS. Only `insecure` lets credentials leave loopback on it."""
    if is_loopback(host):
        return
    problem = f"{what} at {host} is beyond loopback and has no TLS"
    if has_credentials and not insecure:
        raise BadOption(
            f"{problem}, so the credentials would travel in clear text; "
            "set up TLS, or pass --insecure"
        )
    log.warning("%s: anyone on the way can read what is sent", problem)


def tls_context(
    ca: Path | None, cert: Path | None, key: Path | None, *, is_server: bool = False
) -> ssl.SSLContext:
    """Load PEM files. A key with a password is refused, since nobody is there to type one."""
    purpose = ssl.Purpose.CLIENT_AUTH if is_server else ssl.Purpose.SERVER_AUTH
    try:
        context = ssl.create_default_context(purpose, cafile=ca)
        if cert or key:
            context.load_cert_chain(cert or "", key, password="")
    except OSError as error:
        names = ", ".join(str(path) for path in (ca, cert, key) if path)
        raise BadOption(
            f"cannot set up TLS from {names} ({error}); give PEM files that match"
        ) from None
    return context


def is_local(endpoint: str) -> bool:
    """Whether only this machine can reach an endpoint.

    >>> [is_local(each) for each in ("tcp://[::1]:1", "ipc://a", "tcp://*:1", "tcp://eth0:1")]
    [True, True, False, False]
    """
    transport, _, address = endpoint.partition("://")
    if transport == "ipc" and address:
        return True
    if transport != "tcp":
        raise BadOption(f"{brief(endpoint)} is no endpoint; write tcp://HOST:PORT or ipc://PATH")
    return is_loopback(split_address(re.sub(r":\*$", ":0", address))[0])


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not host or not (port.isascii() and port.isdigit() and int(port[:6]) < 2**16):
        raise BadOption(f"{brief(address)} is no address; write HOST:PORT, as in 127.0.0.1:9555")
    return host, int(port)


def bind(socket: zmq.Socket[bytes], endpoint: str, stack: ExitStack) -> str:
    """Bind a socket, and return the endpoint with the port that was picked for 0 or *."""
    transport, _, address = endpoint.partition("://")
    if transport == "ipc" and not address.startswith("@"):
        # ZeroMQ replaces whatever is at the path, even another service's live socket.
        if Path(address).exists() and not Path(address).is_socket():
            raise FileExistsError(f"{address} exists and is not a socket; choose another path")
        stack.enter_context(locked(Path(f"{address}.lock"), endpoint))
    socket.set(zmq.IPV6, "[" in address)
    try:
        socket.bind(endpoint.replace("tcp://localhost:", "tcp://127.0.0.1:"))
    except zmq.ZMQError as error:
        cause = os.strerror(error.errno or 0)
        raise OSError(f"cannot listen on {endpoint} ({cause}); choose another endpoint") from None
    return socket.get_string(zmq.LAST_ENDPOINT)
