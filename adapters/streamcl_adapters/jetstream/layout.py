"""How a fleet is laid out in JetStream. It is stored once, and all its processes must agree."""

import asyncio
import hashlib
import os
from functools import partial

import msgspec
from msgspec import Struct
from nats.js.api import DiscardPolicy
from nats.js.errors import BucketNotFoundError, KeyNotFoundError, KeyWrongLastSequenceError
from nats.js.kv import KeyValue

from streamcl.errors import BadFile, BadOption, brief
from streamcl.storage.archive import check_form
from streamcl_adapters.jetstream.asking import Asker, Refusal
from streamcl_adapters.jetstream.settings import SHARDS_DEFAULT, Nats

FORM, VERSION = "streamcl-fleet", 1
"""Covers the journal's records, the leases, and the messages between gateways and workers."""
_HASH = "sha256"


class Layout(Struct, frozen=True):
    form: str
    version: int
    hash: str
    shards: int
    id: str
    """Tells this fleet from one of the same name that was deleted."""

    def shard_of(self, model: str) -> int:
        """
        >>> [Layout(FORM, 1, "sha256", 16, "").shard_of(name) for name in ("default", "arm")]
        [13, 14]
        """
        return int.from_bytes(hashlib.sha256(model.encode()).digest()[:8]) % self.shards

    def check(self, fleet: str) -> None:
        check_form(self.form, self.version, FORM, VERSION, f"fleet {fleet!r}")
        if self.hash != _HASH:
            raise BadFile(f"fleet {fleet!r} places models by {brief(self.hash)}; upgrade streamcl")


def journal_stream(fleet: str, shard: int) -> str:
    return f"{fleet}-journal-{shard}"


def journal_subject(fleet: str, shard: int) -> str:
    return f"{fleet}.journal.{shard}"


def objects_bucket(fleet: str, shard: int) -> str:
    return f"{fleet}-objects-{shard}"


async def establish(asker: Asker, settings: Nats) -> tuple[Layout, KeyValue]:
    """Read the layout and open the leases, making all of it if this is the first worker.

    Streams are made only until all are there. One that goes missing later is reported, for an empty
    one in its place would hide the loss.
    """
    try:
        leases = await asker.persist("the fleet's leases", partial(_open_leases, asker, settings))
    except Refusal as error:
        hint = "; on a single NATS server pass --replicas 1" if settings.replicas > 1 else ""
        raise OSError(f"{error}{hint}") from None
    proposal = Layout(FORM, VERSION, _HASH, settings.shards or SHARDS_DEFAULT, os.urandom(8).hex())
    while (layout := await _stored_layout(asker, leases)) is None:
        await swap(asker, leases, "layout", msgspec.json.encode(proposal), 0)
    layout.check(settings.fleet)
    if settings.shards not in (None, layout.shards):
        raise BadOption(
            f"fleet {settings.fleet!r} was made with {layout.shards} shards, which cannot change; "
            f"leave --shards out, or make another fleet with {settings.shards}"
        )
    if (await read(asker, leases, "made"))[1] == 0:
        await asyncio.gather(*(_make_shard(asker, settings, n) for n in range(layout.shards)))
        await swap(asker, leases, "made", b"true", 0)
    return layout, leases


async def check_unchanged(asker: Asker, leases: KeyValue, layout: Layout) -> None:
    """A fleet that was deleted and made again may place its models in other shards."""
    if await _stored_layout(asker, leases) not in (None, layout):
        raise BadFile(f"fleet {asker.broker.fleet!r} has been made anew; restart this worker")


async def _stored_layout(asker: Asker, leases: KeyValue) -> Layout | None:
    value, revision = await read(asker, leases, "layout")
    try:
        return msgspec.json.decode(value, type=Layout) if revision else None
    except msgspec.DecodeError:
        raise BadFile(
            f"the bucket {asker.broker.fleet}-leases is not streamcl's; choose another --fleet"
        ) from None


async def read(asker: Asker, leases: KeyValue, key: str) -> tuple[bytes, int]:
    """A key's value and revision. A key that was never written has the revision 0."""

    async def attempt() -> tuple[bytes, int]:
        try:
            entry = await leases.get(key)
        except KeyNotFoundError as error:
            return b"", (error.entry.revision or 0) if error.entry else 0
        return entry.value or b"", entry.revision or 0

    return await asker.persist(f"the key {key}", attempt)


async def swap(asker: Asker, leases: KeyValue, key: str, value: bytes, revision: int) -> int | None:
    """Compare and set. None means that the revision has moved on, maybe by a try of our own."""

    async def attempt() -> int | None:
        try:
            return await leases.update(key, value, revision)
        except KeyWrongLastSequenceError:
            return None

    return await asker.persist(f"the key {key}", attempt)


async def _open_leases(asker: Asker, settings: Nats) -> KeyValue:
    js, bucket = asker.broker.js, f"{settings.fleet}-leases"
    try:
        return await js.key_value(bucket)
    except BucketNotFoundError:
        return await js.create_key_value(bucket=bucket, replicas=settings.replicas, direct=False)


async def _make_shard(asker: Asker, settings: Nats, shard: int) -> None:
    js, fleet = asker.broker.js, settings.fleet
    stream, bucket = journal_stream(fleet, shard), objects_bucket(fleet, shard)
    make_journal = partial(
        js.add_stream,
        name=stream,
        subjects=[journal_subject(fleet, shard)],
        num_replicas=settings.replicas,
        discard=DiscardPolicy.NEW,
        deny_delete=True,
    )
    await asker.persist(stream, make_journal)
    await asker.persist(bucket, partial(js.create_object_store, bucket, replicas=settings.replicas))
