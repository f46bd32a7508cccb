"""A bridge's identity: the client id of its session on the broker, and the folder of its spools.

The folder records what the id was used for, so a bridge whose topics have changed finds it again.
"""

import hashlib
import logging
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec

from streamcl.errors import BadFile, BadInput
from streamcl.storage.disk import write_atomically
from streamcl.storage.state_folder import locked
from streamcl_adapters.mqtt.topics import unshared, wildcards

SHARING_MAX = 64  # Bridges on one host that get their own client ids for one shared subscription.
_RECORD = "bridge.json"

log = logging.getLogger(__name__)


class Identity(msgspec.Struct):
    """The record in a bridge's folder. The names are stored."""

    client_id: str
    broker: str
    topics: list[str]
    """Sorted."""
    model: str
    connect: str

    def save(self, folder: Path) -> None:
        write_atomically(folder / _RECORD, msgspec.json.encode(self))

    def covers(self, other: "Identity") -> bool:
        """Whether each of the other's filters is one of these, or narrower."""
        return all(
            any(wildcards(own, unshared(each)) is not None for own in self.topics)
            for each in other.topics
        )


@contextmanager
def claimed(root: Path, wanted: Identity, is_shared: bool) -> Iterator[tuple[Identity, Path]]:
    """Lock a folder under `root`, and give the identity that it had last, which may be a new one.

    An empty `client_id` takes that of a stopped bridge with the same model and service, whose
    topics were wider or narrower. Failing that, it is derived from those and the host's name.
    """
    recorded = [(_read(path), path.parent) for path in sorted(root.glob(f"*/{_RECORD}"))]
    earlier = [(each, folder) for each, folder in recorded if _is_continued(each, wanted)]
    same = [(e, f) for e, f in earlier if (e.broker, e.topics) == (wanted.broker, wanted.topics)]
    # Only on a shared subscription may the same bridge run twice.
    others = [*earlier, *_new(root, wanted, is_shared)] if is_shared or not same else []
    for each, _ in recorded:
        if not earlier and {*each.topics} & {*wanted.topics}:
            log.warning("this is a new bridge, unless you give --client-id %s", each.client_id)
    for identity, folder in (*same, *others):
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            (folder / "lock").touch(0o600)  # So that the lock fails only if it is taken.
        except OSError as error:
            raise BadInput(f"cannot keep a spool: {error}; give a folder with --spool") from None
        with ExitStack() as stack:
            try:
                stack.enter_context(locked(folder / "lock", identity.client_id))
            except OSError:
                continue
            yield identity, folder
            return
    raise BadInput("this bridge is running here already; give each its own --client-id")


def _is_continued(earlier: Identity, wanted: Identity) -> bool:
    if wanted.client_id:
        return earlier.client_id == wanted.client_id
    is_same_target = (earlier.model, earlier.connect) == (wanted.model, wanted.connect)
    return is_same_target and (earlier.covers(wanted) or wanted.covers(earlier))


def _new(root: Path, wanted: Identity, is_shared: bool) -> Iterator[tuple[Identity, Path]]:
    """Brokers store a derived id, so its form must never change. Each must accept its length."""
    named = (socket.gethostname(), wanted.topics, wanted.model, wanted.connect)
    first = wanted.client_id or f"streamcl{_hashed(named)}"
    for number in range(SHARING_MAX if is_shared and not wanted.client_id else 1):
        client_id = f"{first[:-2]}x{number:02}" if number else first
        identity = msgspec.structs.replace(wanted, client_id=client_id)
        yield identity, root / _hashed((wanted.broker, client_id))


def _hashed(named: object) -> str:
    return hashlib.blake2b(ascii(named).encode(), digest_size=7).hexdigest()


def _read(path: Path) -> Identity:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Identity)
    except msgspec.DecodeError as error:
        raise BadFile(f"{path} is damaged ({error}); delete it, and give --client-id") from None
