"""A shard's write-ahead log: a stream of atomic commits that only its latest owner can add to.

Fencing: a new owner first appends an empty commit. Every later append names the sequence number
that the stream must end at, so an earlier owner is refused, however long it was paused. In a
full store the fence cannot be written, and the first append that succeeds does its work.
"""

import asyncio
import os
from functools import partial

import msgspec
from msgspec import Struct
from nats.js.api import Header, StreamState
from nats.js.errors import APIError

from streamcl.errors import BadFile
from streamcl_adapters.jetstream.layout import WAL_STREAM, WAL_SUBJECT
from streamcl_adapters.jetstream.retry import Full, PermanentError, Retrier

_WRONG_LAST_SEQUENCE = (10071, 10164)
_READS_AT_ONCE = 32


class Fenced(OSError):
    """The stream may hold what this owner does not know of, so it must not go on."""


class _Part(Struct, array_like=True):
    """One message of the stream. It is stored by position: the order of its fields is fixed."""

    writer: bytes
    """Lets a writer whose acknowledgement was lost recognise its own message."""
    index: int
    count: int
    data: bytes
    start: int = 0
    """A successor needs no message before this one, unless a checkpoint is lost."""


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(_Part).decode


class WriteAheadLog:
    """Await one call at a time."""

    def __init__(self, retrier: Retrier, shard: int) -> None:
        self.stream = WAL_STREAM.format(fleet=retrier.connection.fleet, shard=shard)
        self.last_seq = 0
        self.is_fenced = False
        self._start = 0
        self._retrier = retrier
        self._js = retrier.connection.js
        self._subject = WAL_SUBJECT.format(fleet=retrier.connection.fleet, shard=shard)
        self._writer = os.urandom(8)

    async def take_over(self) -> list[tuple[int, bytes]]:
        """Fence the stream, and `read` it."""
        fence = partial(self._js.publish, self._subject, _encode(_Part(self._writer, 0, 1, b"")))
        try:
            self.last_seq = (await self._retrier.call(self.stream, fence)).seq
            self.is_fenced = True
        except Full:
            self.last_seq = (await self._state()).last_seq
        return await self.read()

    async def read(self, with_superseded: bool = False) -> list[tuple[int, bytes]]:
        """The whole commits, each with the number that it begins at."""
        while (parts := await self._read(with_superseded)) is None:
            pass  # The last owner's trim took effect meanwhile.
        return _commits(parts)

    async def append(self, commit: bytes, start: int = 0) -> int:
        """Returns the number that the commit begins at. After a PermanentError it is not there.

        With this commit, the messages before `start` are superseded.
        """
        first, size = self.last_seq + 1, self._retrier.connection.fragment_bytes
        offsets, start = range(0, max(1, len(commit)), size), max(start, self._start)
        for index, offset in enumerate(offsets):
            stated = start if offset == offsets[-1] else self._start
            part = _Part(self._writer, index, len(offsets), commit[offset : offset + size], stated)
            await self._append(_encode(part))
        self._start, self.is_fenced = start, True
        return first

    async def check_owned(self) -> None:
        """For when nothing can be appended."""
        if (await self._state()).last_seq != self.last_seq:
            raise Fenced(f"{self.stream} has moved on without this worker")

    async def trim(self, keep_from: int) -> None:
        if keep_from > 1:  # To NATS, 0 means all.
            purge = partial(self._js.purge_stream, self.stream, seq=keep_from)
            await self._retrier.call(self.stream, purge)

    async def _append(self, message: bytes) -> None:
        seq, tries = self.last_seq + 1, 0
        headers = {Header.EXPECTED_LAST_SEQUENCE.value: str(self.last_seq)}

        async def attempt() -> bool:
            nonlocal tries
            tries += 1
            try:
                return (await self._js.publish(self._subject, message, headers=headers)).seq == seq
            except APIError as error:
                if error.err_code in _WRONG_LAST_SEQUENCE:
                    return False
                raise

        try:
            is_stored = await self._retrier.call(self.stream, attempt)
        except PermanentError:
            if tries == 1:
                raise
            is_stored = False  # Unless an earlier try got through.
        if not is_stored and await self._retrier.get_message(self.stream, seq) != (seq, message):
            raise Fenced(f"{self.stream} has moved on without this worker")
        self.last_seq = seq

    async def _read(self, with_superseded: bool) -> list[tuple[int, _Part]] | None:
        """Backwards, since the latest messages say where to stop."""
        first, end = max(1, (await self._state()).first_seq), self.last_seq + 1
        if first >= end + (not self.is_fenced):
            raise Fenced(f"{self.stream} has moved on without this worker")
        parts: dict[int, _Part] = {}
        while end > first:
            batch = range(max(first, end - _READS_AT_ONCE), end)
            found = await asyncio.gather(
                *(self._retrier.get_message(self.stream, n) for n in batch)
            )
            for seq, message in zip(batch, found, strict=True):
                if message is None:
                    await self._check_trimmed(seq)
                    return None
                parts[seq] = self._decoded(*message)
                self._start = max(self._start, parts[seq].start)
            first, end = first if with_superseded else max(first, self._start), batch.start
        return [(seq, parts[seq]) for seq in range(first, self.last_seq + 1)]

    async def _check_trimmed(self, seq: int) -> None:
        if (await self._state()).first_seq <= seq:
            raise BadFile(
                f"{self.stream} lacks its message {seq}; restore the stream from a backup"
            )

    async def _state(self) -> StreamState:
        info = await self._retrier.call(self.stream, partial(self._js.stream_info, self.stream))
        return info.state

    def _decoded(self, seq: int, message: bytes) -> _Part:
        try:
            return _decode(message)
        except msgspec.DecodeError:
            raise BadFile(f"message {seq} of {self.stream} was not written by streamcl") from None


def _commits(parts: list[tuple[int, _Part]]) -> list[tuple[int, bytes]]:
    """A commit that lacks a part was never acknowledged, and is left out."""
    commits = []
    fragments: list[bytes] = []
    for seq, part in parts:
        if part.index == 0:
            fragments = []
        fragments.append(part.data)
        if len(fragments) == part.count == part.index + 1 and part.data:
            commits.append((seq - part.index, b"".join(fragments)))
    return commits
