"""A shard's checkpoints and snapshots in the object store.

A lease does not fence these writes. So no name is ever used twice, and an object counts only once
the journal, which is fenced, refers to it.
"""

import base64
import os
from collections.abc import Iterable
from functools import partial

from msgspec import Struct
from nats.js.api import ObjectMeta, ObjectMetaOptions
from nats.js.object_store import ObjectStore

from streamcl.errors import BadFile
from streamcl_adapters.jetstream.asking import Asker
from streamcl_adapters.jetstream.layout import objects_bucket


class Blob(Struct, array_like=True, frozen=True):
    name: str
    nuid: str
    """Names the subject of its chunks."""
    chunks: int


class Objects:
    def __init__(self, asker: Asker, shard: int) -> None:
        self.bucket = objects_bucket(asker.broker.fleet, shard)
        self._asker = asker
        self._js = asker.broker.js
        self._stream = f"OBJ_{self.bucket}"
        self._store = ObjectStore(self.bucket, self._stream, self._js)

    async def put(self, stem: str, content: bytes) -> Blob:
        async def attempt() -> Blob:
            options = ObjectMetaOptions(max_chunk_size=self._asker.broker.piece_bytes)
            name = f"{stem}-{os.urandom(6).hex()}.npz"
            info = await self._store.put(name, content, ObjectMeta(options=options))
            return Blob(name, info.nuid, info.chunks or 0)

        return await self._asker.persist(self.bucket, attempt)

    async def get(self, blob: Blob) -> bytes:
        """The content is an archive, which has checksums of its own."""
        chunks, seq = [], 0
        for _ in range(blob.chunks):
            found = await self._asker.message(self._stream, seq + 1, self._chunks_subject(blob))
            if found is None:
                raise BadFile(f"{self.bucket} lacks the object {blob.name}")
            seq = found[0]
            chunks.append(found[1])
        return b"".join(chunks)

    async def strays(self, wanted: Iterable[Blob]) -> set[str]:
        """The subjects of all other objects, half-written ones too."""
        ask = partial(self._js.stream_info, self._stream, subjects_filter=">")
        subjects = set((await self._asker.persist(self.bucket, ask)).state.subjects or ())
        for blob in wanted:
            name = base64.urlsafe_b64encode(blob.name.encode()).decode()
            subjects -= {self._chunks_subject(blob), f"$O.{self.bucket}.M.{name}"}
        return subjects

    async def remove(self, subjects: Iterable[str]) -> None:
        """The object store's own `delete` would leave a marker for each, for ever."""
        for subject in subjects:
            purge = partial(self._js.purge_stream, self._stream, subject=subject)
            await self._asker.persist(self.bucket, purge)

    def _chunks_subject(self, blob: Blob) -> str:
        return f"$O.{self.bucket}.C.{blob.nuid}"
