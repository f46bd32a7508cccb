"""A shard's write-ahead log: a stream of atomic commits that only its latest owner can add to.

Fencing: a new owner first appends an empty commit. Every later append names the sequence number
that the stream must end at, so an earlier owner is refused, however long it was paused.
"""

import asyncio
import os
from functools import partial

import msgspec
from msgspec import Struct
from nats.js.api import Header
from nats.js.errors import APIError

from streamcl.errors import BadFile
from streamcl_adapters.jetstream.layout import WAL_STREAM, WAL_SUBJECT
from streamcl_adapters.jetstream.retry import PermanentError, Retrier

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


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(_Part).decode


class WriteAheadLog:
    """Await one call at a time."""

    def __init__(self, retrier: Retrier, shard: int) -> None:
        self.stream = WAL_STREAM.format(fleet=retrier.connection.fleet, shard=shard)
        self.last_seq = 0
        self._retrier = retrier
        self._js = retrier.connection.js
        self._subject = WAL_SUBJECT.format(fleet=retrier.connection.fleet, shard=shard)
        self._writer = os.urandom(8)

    async def take_over(self) -> list[tuple[int, bytes]]:
        """Fence the stream, and return its whole commits, each with the number it begins at."""
        fence = partial(self._js.publish, self._subject, _encode(_Part(self._writer, 0, 1, b"")))
        self.last_seq = (await self._retrier.call(self.stream, fence)).seq
        while (messages := await self._read()) is None:
            pass  # The last owner's trim took effect meanwhile.
        return _commits(messages, self.stream)

    async def append(self, commit: bytes) -> int:
        """Returns the number that the commit begins at. After a PermanentError it is not there."""
        first, size = self.last_seq + 1, self._retrier.connection.fragment_bytes
        starts = range(0, max(1, len(commit)), size)
        for index, start in enumerate(starts):
            part = _Part(self._writer, index, len(starts), commit[start : start + size])
            await self._append(_encode(part))
        return first

    async def trim(self, keep_from: int) -> None:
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

    async def _read(self) -> list[tuple[int, bytes]] | None:
        info = await self._retrier.call(self.stream, partial(self._js.stream_info, self.stream))
        if info.state.first_seq > self.last_seq:
            raise Fenced(f"{self.stream} has moved on without this worker")
        numbers = range(max(1, info.state.first_seq), self.last_seq + 1)
        messages = []
        for start in range(0, len(numbers), _READS_AT_ONCE):
            batch = numbers[start : start + _READS_AT_ONCE]
            found = await asyncio.gather(
                *(self._retrier.get_message(self.stream, n) for n in batch)
            )
            if None in found:
                await self._check_trimmed(batch[found.index(None)])
                return None
            messages += [message for message in found if message is not None]
        return messages

    async def _check_trimmed(self, seq: int) -> None:
        info = await self._retrier.call(self.stream, partial(self._js.stream_info, self.stream))
        if info.state.first_seq <= seq:
            raise BadFile(
                f"{self.stream} lacks its message {seq}; restore the stream from a backup"
            )


def _commits(messages: list[tuple[int, bytes]], stream: str) -> list[tuple[int, bytes]]:
    """A commit that lacks a part was never acknowledged, and is left out."""
    commits = []
    fragments: list[bytes] = []
    for seq, message in messages:
        try:
            part = _decode(message)
        except msgspec.DecodeError:
            raise BadFile(f"message {seq} of {stream} was not written by streamcl") from None
        if part.index == 0:
            fragments = []
        fragments.append(part.data)
        if len(fragments) == part.count == part.index + 1 and part.data:
            commits.append((seq - part.index, b"".join(fragments)))
    return commits
