"""A shard's stream, as records that only its latest owner can add to.

A new owner first appends an empty record, its fence. Every later append names the number that the
stream must end at, so whoever wrote before the fence is refused, however long it was paused.
"""

import asyncio
import os
from functools import partial

import msgspec
from msgspec import Struct
from nats.js.api import Header
from nats.js.errors import APIError

from streamcl.errors import BadFile
from streamcl_adapters.jetstream.asking import Asker, Refusal
from streamcl_adapters.jetstream.layout import journal_stream, journal_subject

_WRONG_LAST_SEQUENCE = (10071, 10164)
_READS_AT_ONCE = 32


class Fenced(OSError):
    """The stream may hold what this owner does not know of, so it must not go on."""


class _Part(Struct, array_like=True):
    writer: bytes
    """Lets a writer whose acknowledgement was lost recognise its own message."""
    index: int
    count: int
    data: bytes


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(_Part).decode


class Journal:
    """One call at a time."""

    def __init__(self, asker: Asker, shard: int) -> None:
        self.stream = journal_stream(asker.broker.fleet, shard)
        self.last_seq = 0
        self._asker = asker
        self._js = asker.broker.js
        self._subject = journal_subject(asker.broker.fleet, shard)
        self._writer = os.urandom(8)

    async def take_over(self) -> list[tuple[int, bytes]]:
        """Fence the stream, and return its whole records, each with the number it begins at."""
        fence = partial(self._js.publish, self._subject, _encode(_Part(self._writer, 0, 1, b"")))
        self.last_seq = (await self._asker.persist(self.stream, fence)).seq
        while (messages := await self._read()) is None:
            pass  # The last owner's trim took effect meanwhile.
        return _records(messages, self.stream)

    async def append(self, record: bytes) -> int:
        """Returns the number that the record begins at. If this raises Refusal, it is not there."""
        first, size = self.last_seq + 1, self._asker.broker.piece_bytes
        starts = range(0, max(1, len(record)), size)
        for index, start in enumerate(starts):
            part = _Part(self._writer, index, len(starts), record[start : start + size])
            await self._append(_encode(part))
        return first

    async def trim(self, keep_from: int) -> None:
        purge = partial(self._js.purge_stream, self.stream, seq=keep_from)
        await self._asker.persist(self.stream, purge)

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
            is_stored = await self._asker.persist(self.stream, attempt)
        except Refusal:
            if tries == 1:
                raise
            is_stored = False  # Unless an earlier try got through.
        if not is_stored and await self._asker.message(self.stream, seq) != (seq, message):
            raise Fenced(f"{self.stream} has moved on without this worker")
        self.last_seq = seq

    async def _read(self) -> list[tuple[int, bytes]] | None:
        info = await self._asker.persist(self.stream, partial(self._js.stream_info, self.stream))
        if info.state.first_seq > self.last_seq:
            raise Fenced(f"{self.stream} has moved on without this worker")
        numbers = range(max(1, info.state.first_seq), self.last_seq + 1)
        messages = []
        for start in range(0, len(numbers), _READS_AT_ONCE):
            batch = numbers[start : start + _READS_AT_ONCE]
            found = await asyncio.gather(*(self._asker.message(self.stream, n) for n in batch))
            if None in found:
                await self._check_trimmed(batch[found.index(None)])
                return None
            messages += [message for message in found if message is not None]
        return messages

    async def _check_trimmed(self, seq: int) -> None:
        info = await self._asker.persist(self.stream, partial(self._js.stream_info, self.stream))
        if info.state.first_seq <= seq:
            raise BadFile(
                f"{self.stream} lacks its message {seq}; restore the stream from a backup"
            )


def _records(messages: list[tuple[int, bytes]], stream: str) -> list[tuple[int, bytes]]:
    """A record that lacks a part was never acknowledged, and is left out."""
    records = []
    pieces: list[bytes] = []
    for seq, message in messages:
        try:
            part = _decode(message)
        except msgspec.DecodeError:
            raise BadFile(f"message {seq} of {stream} was not written by streamcl") from None
        if part.index == 0:
            pieces = []
        pieces.append(part.data)
        if len(pieces) == part.count == part.index + 1 and part.data:
            records.append((seq - part.index, b"".join(pieces)))
    return records
