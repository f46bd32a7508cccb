"""Authentication by CURVE key, and authorization by role. The clients file gives both."""

import logging
from pathlib import Path

import zmq
from zmq.utils import z85

from streamcl.errors import BadFile
from streamcl.service.config import Security
from streamcl.service.core.operations import least_role
from streamcl.service.telemetry import ThrottledLog
from streamcl.wire.keys import SECRET, Z85_KEY, read_key
from streamcl.wire.refusals import Refused
from streamcl.wire.requests import ROLES, Request, Role

_DOMAIN = b"streamcl"

log = logging.getLogger(__name__)


class Authenticator:
    """Answers ZeroMQ's authentication requests. Call `admit` whenever `socket` is readable."""

    def __init__(self, context: zmq.Context[zmq.Socket[bytes]], security: Security) -> None:
        self._secret = read_key(security.key, SECRET)
        self._path = security.clients
        self._content = self._path.read_bytes()
        self._roles, problems = parse_clients(self._content, self._path)
        if problems:
            raise BadFile(problems[0])
        self._warnings = ThrottledLog()
        self.socket = context.socket(zmq.REP)
        self.socket.bind("inproc://zeromq.zap.01")

    def guard(self, socket: zmq.Socket[bytes]) -> None:
        """Require a listed key on a socket. With no enforced domain, libzmq may let any key in."""
        socket.set(zmq.CURVE_SERVER, 1)
        socket.set(zmq.CURVE_SECRETKEY, self._secret)
        socket.set(zmq.ZAP_DOMAIN, _DOMAIN)
        socket.set(zmq.ZAP_ENFORCE_DOMAIN, 1)

    def admit(self) -> None:
        version, ticket, _, address, _, mechanism, *credentials = self.socket.recv_multipart()
        key = z85.encode(credentials[0]).decode() if mechanism == b"CURVE" else ""
        if key not in self._roles:
            self.refresh()  # It may have been listed only a moment ago.
        if key in self._roles:
            self.socket.send_multipart([version, ticket, b"200", b"OK", key.encode(), b""])
        else:
            self._warnings.warn("key", "refused the key %s from %s", key, address.decode())
            self.socket.send_multipart([version, ticket, b"400", b"unlisted key", b"", b""])

    def role(self, frame: zmq.Frame) -> Role | None:
        """The role that a frame's sender has now. Its connection outlives a revoked key."""
        try:
            return self._roles.get(str(frame.get("User-Id")))
        except zmq.ZMQError:
            return None

    def keys(self) -> set[str]:
        return set(self._roles)

    def refresh(self) -> None:
        """Reread the file. Whatever cannot be read or understood lets nobody in."""
        try:
            content = self._path.read_bytes()
        except OSError as error:
            self._warnings.warn("file", "no key is admitted: %s", error)
            content = b""
        if content != self._content:
            self._content = content
            self._roles, problems = parse_clients(content, self._path)
            for problem in problems:
                log.error("%s", problem)
            log.info("%s now lists %d keys", self._path, len(self._roles))


def check_permitted(role: Role | None, request: Request, has_model: bool) -> None:
    """Refuse a request that is beyond a key's role. A key that is no longer listed has none."""
    if role is None:
        raise Refused("this key has been revoked; ask for it to be listed again", "forbidden")
    needed = least_role(request, has_model)
    if ROLES.index(role) < ROLES.index(needed):
        raise Refused(
            f"this key has the role {role!r}, and this request needs {needed!r}; "
            "use another key, or change the role in the service's clients file",
            "forbidden",
        )


def parse_clients(content: bytes, path: Path) -> tuple[dict[str, Role], list[str]]:
    """Read lines of `ROLE KEY [note]`. A faulty one is not quoted, as it may hold a secret."""
    roles: dict[str, Role] = {}
    problems = []
    for number, line in enumerate(content.decode("utf-8-sig", "replace").splitlines(), start=1):
        word, key, *_ = [*line.split(), "", ""]
        role = next((role for role in ROLES if role == word), None)
        if role is not None and Z85_KEY.fullmatch(key):
            roles[key] = min(role, roles.get(key, role), key=ROLES.index)
        elif word and not word.startswith("#"):
            problems.append(
                f"{path}, line {number}: write one of {', '.join(ROLES)}, a space, and the "
                "40 characters that `streamcl keygen` printed"
            )
    return roles, problems
