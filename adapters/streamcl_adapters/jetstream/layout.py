"""How a fleet is laid out in NATS: its streams, keys and subjects, and each model's shard.

The layout is stored once, and all the fleet's processes must agree on it. Every name here is part
of the format.
"""

import asyncio
import hashlib
import logging
import os
from collections.abc import Collection
from contextlib import suppress
from functools import partial

import msgspec
from msgspec import Struct, field, structs
from nats.js import JetStreamContext
from nats.js.api import DiscardPolicy
from nats.js.errors import (
    BucketNotFoundError,
    KeyNotFoundError,
    KeyWrongLastSequenceError,
    NotFoundError,
)
from nats.js.kv import KeyValue

from streamcl.errors import BadFile, BadOption, brief
from streamcl.migrations import FORMAT
from streamcl.storage.archive import check_form
from streamcl_adapters.jetstream.config import SHARDS_DEFAULT, Nats
from streamcl_adapters.jetstream.retry import Full, PermanentError, Retrier

FORM = "streamcl-fleet"
"""Its format covers the log, the leases, and the messages between gateways and workers."""
_HASH = "sha256"

WAL_STREAM = "{fleet}-journal-{shard}"
WAL_SUBJECT = "{fleet}.journal.{shard}"
OBJECTS_BUCKET = "{fleet}-objects-{shard}"
_LEASES_BUCKET = "{fleet}-leases"

# Keys in the bucket of leases.
LEASE_KEY = "shard.{shard}"
_LAYOUT_KEY = "layout"
_STREAMS_MADE_KEY = "made"

# Subjects, relative to the fleet's name.
HEARTBEATS_SUBJECT = "beats"
EVENTS_SUBJECT = "events"
WORKER_SUBJECT = "worker.{worker}"
REPLY_SUBJECT = "link.{router}"

_LEASES_BYTES = 2**20
_UNSTATED_BYTES = 2**29  # For an account that wants a limit, and has none of its own.
_WAL_SHARE = 0.25

log = logging.getLogger(__name__)


class FleetLayout(Struct, frozen=True):
    """A fleet's format and sharding. It is stored as JSON, and sent in every heartbeat."""

    form: str = field(name="form")
    version: int = field(name="version")
    hash: str = field(name="hash")
    shards: int = field(name="shards")
    id: str = field(name="id")
    """Tells this fleet from one of the same name that was deleted."""

    def shard_of(self, model: str) -> int:
        """
        >>> [FleetLayout(FORM, 1, "sha256", 16, "").shard_of(name) for name in ("default", "arm")]
        [13, 14]
        """
        return int.from_bytes(hashlib.sha256(model.encode()).digest()[:8]) % self.shards

    def is_same_fleet(self, other: "FleetLayout") -> bool:
        return other.id == self.id and other.version <= FORMAT

    def check(self, fleet: str) -> None:
        check_form(self.form, self.version, FORM, FORMAT, f"fleet {fleet!r}")
        if self.hash != _HASH:
            raise BadFile(f"fleet {fleet!r} places models by {brief(self.hash)}; upgrade streamcl")


class LeaseBucket:
    """The fleet's key-value bucket. It holds the layout too."""

    def __init__(self, retrier: Retrier, bucket: KeyValue) -> None:
        self._retrier = retrier
        self._bucket = bucket
        self._fleet = retrier.connection.fleet

    async def read(self, key: str) -> tuple[bytes, int]:
        """A key's value and revision. A key that was never written has the revision 0."""

        async def attempt() -> tuple[bytes, int]:
            try:
                entry = await self._bucket.get(key)
            except KeyNotFoundError as error:
                return b"", (error.entry.revision or 0) if error.entry else 0
            return entry.value or b"", entry.revision or 0

        return await self._retrier.call(f"the key {key}", attempt)

    async def compare_and_set(self, key: str, value: bytes, revision: int) -> int | None:
        """Returns the new revision. None means that it has moved on, maybe by our own retry."""

        async def attempt() -> int | None:
            try:
                return await self._bucket.update(key, value, revision)
            except KeyWrongLastSequenceError:
                return None

        return await self._retrier.call(f"the key {key}", attempt)

    async def read_layout(self) -> FleetLayout | None:
        value, revision = await self.read(_LAYOUT_KEY)
        try:
            return msgspec.json.decode(value, type=FleetLayout) if revision else None
        except msgspec.DecodeError:
            name = _LEASES_BUCKET.format(fleet=self._fleet)
            raise BadFile(f"the bucket {name} is not streamcl's; choose another --fleet") from None

    async def check_layout(self, layout: FleetLayout) -> None:
        """A fleet that was deleted and made again may place its models in other shards.

        An earlier format is only marked as this one, which stops workers of earlier releases.
        """
        stored = await self.read_layout() or layout
        stored.check(self._fleet)
        if stored.id != layout.id:
            raise BadFile(f"fleet {self._fleet!r} has been made anew; restart this worker")
        if stored.version < FORMAT:
            revision = (await self.read(_LAYOUT_KEY))[1]
            with suppress(Full):
                await self.compare_and_set(_LAYOUT_KEY, msgspec.json.encode(layout), revision)


async def establish(retrier: Retrier, settings: Nats) -> tuple[FleetLayout, LeaseBucket]:
    """Read the layout and open the leases, making all of it if this is the first worker.

    Streams are made only until all are there. One that goes missing later is reported, for an empty
    one in its place would hide the loss.
    """
    open_bucket = partial(_open_bucket, retrier.connection.js, settings)
    try:
        leases = LeaseBucket(retrier, await retrier.call("the fleet's leases", open_bucket))
    except PermanentError as error:
        hint = "; on a single NATS server pass --replicas 1" if settings.replicas > 1 else ""
        raise OSError(f"{error}{hint}") from None
    proposal = FleetLayout(
        FORM, FORMAT, _HASH, settings.shards or SHARDS_DEFAULT, os.urandom(8).hex()
    )
    while (layout := await leases.read_layout()) is None:
        await leases.compare_and_set(_LAYOUT_KEY, msgspec.json.encode(proposal), 0)
    layout.check(settings.fleet)
    layout = structs.replace(layout, version=FORMAT)
    if settings.shards not in (None, layout.shards):
        raise BadOption(
            f"fleet {settings.fleet!r} was made with {layout.shards} shards, which cannot change; "
            f"leave --shards out, or make another fleet with {settings.shards}"
        )
    if (await leases.read(_STREAMS_MADE_KEY))[1] == 0:
        limits = await _stream_limits(retrier, settings, layout.shards)
        await asyncio.gather(
            *(_make_shard(retrier, settings, n, *limits) for n in range(layout.shards))
        )
        await leases.compare_and_set(_STREAMS_MADE_KEY, b"true", 0)
    await leases.check_layout(layout)
    return layout, leases


async def missing_stream(js: JetStreamContext, fleet: str, shards: Collection[int]) -> str | None:
    """One of the fleet's streams that NATS says it does not have. This is not retried."""
    names = [f"KV_{_LEASES_BUCKET.format(fleet=fleet)}"]
    for name in (WAL_STREAM, f"OBJ_{OBJECTS_BUCKET}"):
        names += [name.format(fleet=fleet, shard=shard) for shard in shards]
    for name in names:
        try:
            await js.stream_info(name)
        except NotFoundError:
            return name
    return None


async def _open_bucket(js: JetStreamContext, settings: Nats) -> KeyValue:
    name = _LEASES_BUCKET.format(fleet=settings.fleet)
    try:
        return await js.key_value(name)
    except BucketNotFoundError:
        return await js.create_key_value(
            bucket=name, replicas=settings.replicas, direct=False, max_bytes=_LEASES_BYTES
        )


async def _stream_limits(retrier: Retrier, settings: Nats, shards: int) -> tuple[int, int]:
    """The bytes that each shard's log and its objects may take, or -1 for no limit."""
    account = await retrier.call("the account", retrier.connection.js.account_info)
    limits = (account.tiers or {}).get(f"R{settings.replicas}", account).limits
    total = settings.max_bytes
    if total is None:
        if not limits.max_bytes_required:
            return -1, -1
        copies = 1 if account.tiers else settings.replicas
        total = limits.max_storage // 2 // copies if limits.max_storage > 0 else _UNSTATED_BYTES
        log.warning(
            "NATS wants a limit, and nats.max_bytes is unset; the fleet gets %d bytes", total
        )
    each = (total - _LEASES_BYTES) // shards
    most = limits.storage_max_stream_bytes if limits.storage_max_stream_bytes > 0 else each
    return min(int(each * _WAL_SHARE), most), min(int(each * (1 - _WAL_SHARE)), most)


async def _make_shard(
    retrier: Retrier, settings: Nats, shard: int, wal_bytes: int, objects_bytes: int
) -> None:
    js, fleet, replicas = retrier.connection.js, settings.fleet, settings.replicas
    stream = WAL_STREAM.format(fleet=fleet, shard=shard)
    make_wal = partial(
        js.add_stream,
        name=stream,
        subjects=[WAL_SUBJECT.format(fleet=fleet, shard=shard)],
        num_replicas=replicas,
        discard=DiscardPolicy.NEW,
        deny_delete=True,
        max_bytes=wal_bytes,
    )
    await retrier.call(stream, make_wal)
    bucket = OBJECTS_BUCKET.format(fleet=fleet, shard=shard)
    await retrier.call(
        bucket, partial(js.create_object_store, bucket, replicas=replicas, max_bytes=objects_bytes)
    )
