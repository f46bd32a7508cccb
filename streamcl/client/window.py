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
    answers_early: bool
    sendings: int = 0
    is_answered: bool = False
    """Whether it has its early answer, and yet may not be on the service's disk."""
    is_repeated: bool = False
    """Whether it has been sent again since, for the reply to a repeat waits for the disk."""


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
        letter = self.letters[ref] = Letter(ref, pack(request), seq, request["op"] == "observe")
        self._bytes += len(letter.frame)
        if seq is not None:
            self.next_seq = seq + 1
        return letter

    def remove(self, letter: Letter) -> None:
        del self.letters[letter.ref]
        self._bytes -= len(letter.frame)

    def remove_answered(self, before: int) -> None:
        """A request that is on the service's disk has all those before it there too."""
        earlier = itertools.takewhile(lambda letter: letter.ref < before, self.letters.values())
        for letter in [letter for letter in earlier if letter.is_answered]:
            self.remove(letter)

    def is_half_full(self) -> bool:
        return 2 * len(self.letters) >= self._size or 2 * self._bytes >= BYTES_MAX

    def numbers(self) -> list[int]:
        return [letter.seq for letter in self.letters.values() if letter.seq is not None]

    def rename(self) -> None:
        self.producer, self.next_seq = _fresh_name(), 1


def _fresh_name() -> str:
    return os.urandom(12).hex()
