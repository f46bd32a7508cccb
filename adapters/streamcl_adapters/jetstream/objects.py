"""A shard's checkpoints and snapshots in the object store.

A lease does not fence these writes. So no name is ever used twice, and an object counts only once
the write-ahead log, which is fenced, refers to it.

An archive's parts are objects too, which later archives share. Its index lists them.

Only this module knows the subjects under which NATS keeps an object. It reads and purges by them,
since the client's `get` needs a consumer and its `delete` leaves a marker.
"""

import asyncio
import base64
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial

import msgspec
from msgspec import structs
from nats.js.api import ObjectMeta, ObjectMetaOptions
from nats.js.object_store import ObjectStore

from streamcl.errors import BadFile
from streamcl.storage.archive import deflated
from streamcl_adapters.jetstream.layout import OBJECTS_BUCKET
from streamcl_adapters.jetstream.manifest import ObjectRef
from streamcl_adapters.jetstream.retry import Retrier

_UPLOADS_AT_ONCE = 8

Index = dict[str, ObjectRef]
"""An archive's parts, by their hashes."""
Listing = Mapping[str, int]
"""Each subject in the store, with its count of messages."""


class Objects:
    def __init__(self, retrier: Retrier, shard: int) -> None:
        self.bucket = OBJECTS_BUCKET.format(fleet=retrier.connection.fleet, shard=shard)
        self._retrier = retrier
        self._js = retrier.connection.js
        self._stream = f"OBJ_{self.bucket}"
        self._store: ObjectStore | None = None
        self._indexes: dict[ObjectRef, Index] = {}
        self._uploading = asyncio.Semaphore(_UPLOADS_AT_ONCE)

    async def put_archive(
        self, stem: str, content: bytes, parts: Mapping[str, bytes], earlier: ObjectRef | None
    ) -> ObjectRef:
        """Of its parts, only those are written that the `earlier` archive lacks."""
        known = await self.index(earlier) if earlier and parts else {}
        index = {}
        for digest, part in parts.items():
            index[digest] = known.get(digest) or await self._put(
                "part", await asyncio.to_thread(deflated, part)
            )
        ref = await self._put(stem, content, ".npz")
        if index:
            listed = await self._put("index", msgspec.msgpack.encode(index))
            ref = structs.replace(ref, index=listed)
            self._indexes[ref] = index
        return ref

    async def index(self, ref: ObjectRef) -> Index:
        """Empty if it has no parts, or its index is lost."""
        if ref.index is not None and ref not in self._indexes:
            with suppress(BadFile, msgspec.DecodeError):
                self._indexes[ref] = msgspec.msgpack.decode(await self.get(ref.index), type=Index)
        return self._indexes.get(ref, {})

    async def _put(self, stem: str, content: bytes, suffix: str = "") -> ObjectRef:
        async def attempt() -> ObjectRef:
            self._store = self._store or await self._js.object_store(self.bucket)
            options = ObjectMetaOptions(max_chunk_size=self._retrier.connection.fragment_bytes)
            name = f"{stem}-{os.urandom(6).hex()}{suffix}"
            info = await self._store.put(name, content, ObjectMeta(options=options))
            return ObjectRef(name, info.nuid, info.chunks or 0)

        async with self._uploading:
            return await self._retrier.call(self.bucket, attempt)

    async def get(self, ref: ObjectRef) -> bytes:
        """An archive has checksums of its own, and of its parts."""
        chunks, seq = [], 0
        for _ in range(ref.chunks):
            found = await self._retrier.get_message(
                self._stream, seq + 1, self._chunks_subject(ref)
            )
            if found is None:
                raise BadFile(f"{self.bucket} lacks the object {ref.name}")
            seq = found[0]
            chunks.append(found[1])
        return b"".join(chunks)

    async def listing(self) -> Listing:
        subjects: dict[str, int] = {}
        while True:
            asked = {"subjects_filter": ">", "offset": len(subjects)}
            page = await self._retrier.request("INFO", self._stream, asked)
            more = page["state"].get("subjects", {})
            subjects |= more
            if not more or len(subjects) >= page["total"]:
                return subjects

    async def is_lost(self, ref: ObjectRef, listing: Listing) -> bool:
        """Whether any chunk of an archive, or of its parts, is missing."""
        needed = await self._needed(ref)
        return any(listing.get(self._chunks_subject(each), 0) < each.chunks for each in needed)

    async def orphans(self, wanted: Iterable[ObjectRef], listing: Listing) -> set[str]:
        """The subjects of all other objects, half-written ones too."""
        subjects, wanted = set(listing), set(wanted)
        for ref in set().union(*[await self._needed(archive) for archive in wanted]):
            name = base64.urlsafe_b64encode(ref.name.encode()).decode()
            subjects -= {self._chunks_subject(ref), f"$O.{self.bucket}.M.{name}"}
        self._indexes = {ref: index for ref, index in self._indexes.items() if ref in wanted}
        return subjects

    async def remove(self, subjects: Iterable[str]) -> None:
        """The object store's own `delete` would leave a marker for each, for ever."""
        for subject in subjects:
            purge = partial(self._js.purge_stream, self._stream, subject=subject)
            await self._retrier.call(self.bucket, purge)

    async def _needed(self, ref: ObjectRef) -> list[ObjectRef]:
        return [ref] if ref.index is None else [ref, ref.index, *(await self.index(ref)).values()]

    def _chunks_subject(self, ref: ObjectRef) -> str:
        return f"$O.{self.bucket}.C.{ref.nuid}"
