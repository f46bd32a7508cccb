"""A shard's checkpoints and snapshots in the object store.

A lease does not fence these writes. So no name is ever used twice, and an object counts only once
the write-ahead log, which is fenced, refers to it.

Only this module knows the subjects under which NATS keeps an object. It reads and purges by them,
since the client's `get` needs a consumer and its `delete` leaves a marker.
"""

import base64
import os
from collections.abc import Iterable
from functools import partial

from nats.js.api import ObjectMeta, ObjectMetaOptions
from nats.js.object_store import ObjectStore

from streamcl.errors import BadFile
from streamcl_adapters.jetstream.layout import OBJECTS_BUCKET
from streamcl_adapters.jetstream.manifest import ObjectRef
from streamcl_adapters.jetstream.retry import Retrier


class Objects:
    def __init__(self, retrier: Retrier, shard: int) -> None:
        self.bucket = OBJECTS_BUCKET.format(fleet=retrier.connection.fleet, shard=shard)
        self._retrier = retrier
        self._js = retrier.connection.js
        self._stream = f"OBJ_{self.bucket}"
        self._store: ObjectStore | None = None

    async def put(self, stem: str, content: bytes) -> ObjectRef:
        async def attempt() -> ObjectRef:
            self._store = self._store or await self._js.object_store(self.bucket)
            options = ObjectMetaOptions(max_chunk_size=self._retrier.connection.fragment_bytes)
            name = f"{stem}-{os.urandom(6).hex()}.npz"
            info = await self._store.put(name, content, ObjectMeta(options=options))
            return ObjectRef(name, info.nuid, info.chunks or 0)

        return await self._retrier.call(self.bucket, attempt)

    async def get(self, ref: ObjectRef) -> bytes:
        """The content is an archive, which has checksums of its own."""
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

    async def orphans(self, wanted: Iterable[ObjectRef]) -> set[str]:
        """The subjects of all other objects, half-written ones too."""
        ask = partial(self._js.stream_info, self._stream, subjects_filter=">")
        subjects = set((await self._retrier.call(self.bucket, ask)).state.subjects or ())
        for ref in wanted:
            name = base64.urlsafe_b64encode(ref.name.encode()).decode()
            subjects -= {self._chunks_subject(ref), f"$O.{self.bucket}.M.{name}"}
        return subjects

    async def remove(self, subjects: Iterable[str]) -> None:
        """The object store's own `delete` would leave a marker for each, for ever."""
        for subject in subjects:
            purge = partial(self._js.purge_stream, self._stream, subject=subject)
            await self._retrier.call(self.bucket, purge)

    def _chunks_subject(self, ref: ObjectRef) -> str:
        return f"$O.{self.bucket}.C.{ref.nuid}"
