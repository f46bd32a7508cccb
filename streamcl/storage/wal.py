"""The write-ahead log's framing: checksummed records, and how a torn end is told from damage.

A record is: the mark, the payload's length, the payload's CRC-32, the CRC-32 of those twelve
bytes, the payload and a newline. The newline is there so that no whole record ends in a zero.
"""

import struct
from zlib import crc32

from streamcl.errors import BadFile

_MARK = b"\xf5SCL"
_END = b"\n"
_FIELDS = struct.Struct("<4sII")
_HEADER = struct.Struct("<4sIII")


def as_record(payload: bytes) -> bytes:
    """The bytes to append for one payload."""
    fields = _FIELDS.pack(_MARK, len(payload), crc32(payload))
    return b"".join((fields, crc32(fields).to_bytes(4, "little"), payload, _END))


def read_records(content: bytes, origin: str) -> tuple[list[bytes], int]:
    """Return the payloads, and how many bytes they span. Whatever follows is a torn end.

    >>> read_records(as_record(b"one") + as_record(b"two")[:-2], "example")
    ([b'one'], 20)
    """
    payloads = []
    offset = 0
    while (payload := _payload_at(content, offset)) is not None:
        payloads.append(payload)
        offset += _HEADER.size + len(payload) + len(_END)
    # A power cut can leave a file longer than the data that reached the disk, padded with zeros.
    if not _is_torn(content[offset:].rstrip(b"\0")):
        raise BadFile(f"{origin} is damaged at byte {offset:,}")
    return payloads, offset


def _length_at(content: bytes, offset: int) -> int | None:
    """The length of the payload, if a sound header is here."""
    if offset + _HEADER.size > len(content):
        return None
    mark, length, _, header_crc = _HEADER.unpack_from(content, offset)
    is_sound = mark == _MARK and header_crc == crc32(content[offset : offset + _FIELDS.size])
    return length if is_sound else None


def _payload_at(content: bytes, offset: int) -> bytes | None:
    length = _length_at(content, offset)
    if length is None:
        return None
    start = offset + _HEADER.size
    payload = content[start : start + length]
    is_whole = content.startswith(_END, start + length)
    return (
        payload if is_whole and crc32(payload) == _HEADER.unpack_from(content, offset)[2] else None
    )


def _is_torn(rest: bytes) -> bool:
    """Whether `rest`, which is no record, is an unfinished write and not a spoilt finished one."""
    if len(rest) <= _HEADER.size:
        return True
    room = len(rest) - _HEADER.size - len(_END)
    length = _length_at(rest, 0)
    if length is not None:
        return length > room
    _, stated_length, stated_crc, _ = _HEADER.unpack_from(rest)
    body = rest[_HEADER.size :]
    if body.startswith(_END, stated_length) and crc32(body[:stated_length]) == stated_crc:
        return False
    if body.endswith(_END) and (stated_length == room or crc32(body[:room]) == stated_crc):
        return False
    offset = 0
    while (offset := rest.find(_MARK, offset + 1)) > 0:
        if _length_at(rest, offset) is not None:
            return False
    return True
