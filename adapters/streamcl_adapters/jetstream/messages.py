"""What passes between a link and a desk: requests one way, replies the other, in parcels.

NATS delivers at most once, and limits a message's size. So a parcel goes in numbered pieces, and a
missing number ends the session, much as a broken connection would.
"""

from collections.abc import Iterator

import msgspec
from msgspec import Struct

from streamcl.service.roles import Role


class Call(Struct, array_like=True, gc=False):
    ticket: int
    peer: bytes
    role: Role | None
    model: str
    frame: bytes


class Piece(Struct, array_like=True, tag=True, gc=False):
    shard: int
    epoch: int
    session: int
    number: int
    is_last: bool
    data: bytes


class HangUp(Struct, array_like=True, tag=True):
    shard: int
    session: int
    taken: int | None
    """How many parcels arrived, if that is known. No later one will ever be acted on."""


Answer = tuple[int, bytes]
"""A call's ticket, and its reply."""

encode = msgspec.msgpack.Encoder().encode
decode_piece = msgspec.msgpack.Decoder(Piece).decode
decode_piece_or_hang_up = msgspec.msgpack.Decoder(Piece | HangUp).decode
decode_calls = msgspec.msgpack.Decoder(list[Call]).decode
decode_answers = msgspec.msgpack.Decoder(list[Answer]).decode


class Gap(Exception):
    """A piece was lost."""


class Session:
    """One end of a conversation."""

    def __init__(self, shard: int, epoch: int, number: int, piece_bytes: int) -> None:
        self.number = number
        self.parcels_out = self.parcels_in = 0
        self._shard = shard
        self._epoch = epoch
        self._piece_bytes = piece_bytes
        self._pieces_out = self._pieces_in = 0
        self._received: list[bytes] = []

    def cut(self, content: list[Call] | list[Answer]) -> Iterator[bytes]:
        parcel, size = encode(content), self._piece_bytes
        self.parcels_out += 1
        for start in range(0, len(parcel), size):
            data, is_last = parcel[start : start + size], start + size >= len(parcel)
            yield encode(
                Piece(self._shard, self._epoch, self.number, self._pieces_out, is_last, data)
            )
            self._pieces_out += 1

    def join(self, piece: Piece) -> bytes | None:
        """The parcel that this piece completes, if it does."""
        if piece.number != self._pieces_in:
            raise Gap
        self._pieces_in += 1
        self._received.append(piece.data)
        if not piece.is_last:
            return None
        parcel, self._received = b"".join(self._received), []
        self.parcels_in += 1
        return parcel
