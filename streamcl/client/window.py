"""The requests that a client has sent and the service has not yet settled."""

import itertools
import os
from typing import Any

from msgspec import Struct

from streamcl.client.values import pack

BYTES_MAX = 4 * 2**20


class Letter(Struct, gc=False):
    ref: int
    frame: bytes
    seq: int | None
    sendings: int = 0


class Window:
    """Holds letters by ref, oldest first, and numbers those that change the model."""

    def __init__(self, size: int, producer: str | None) -> None:
        self.letters: dict[int, Letter] = {}
        self.is_named = producer is not None
        self.producer = producer or _fresh_name()
        self.next_seq = None if self.is_named else 1
        """None when the numbering has to be agreed with the service."""
        self._size = size
        self._bytes = 0
        self._refs = itertools.count()

    def is_full(self) -> bool:
        return len(self.letters) >= self._size or self._bytes >= BYTES_MAX

    def add(self, request: dict[str, Any], numbered: bool) -> Letter:
        """Encode a request. If that raises, it has used no number."""
        seq = self.next_seq if numbered else None
        if seq is not None:
            request["producer"], request["seq"] = self.producer, seq
        ref = request["ref"] = next(self._refs)
        letter = self.letters[ref] = Letter(ref, pack(request), seq)
        self._bytes += len(letter.frame)
        if seq is not None:
            self.next_seq = seq + 1
        return letter

    def remove(self, letter: Letter) -> None:
        del self.letters[letter.ref]
        self._bytes -= len(letter.frame)

    def numbers(self) -> list[int]:
        return [letter.seq for letter in self.letters.values() if letter.seq is not None]

    def rename(self) -> None:
        self.producer, self.next_seq = _fresh_name(), 1


def _fresh_name() -> str:
    return os.urandom(12).hex()
