"""Bytes as lines of text, as they arrive and in constant memory."""

import codecs
import io
import os
import re
import select
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from itertools import islice

import chardet

from streamcl.errors import BadInput, brief

LINE_CHARACTERS_MAX = 16 << 20  # A longer line stops the reading: the input is no table.
CHUNK_BYTES = 1 << 18
PAUSE_S = 0.05
HEAD_WAIT_S = 0.3  # For more lines of a live input to judge its layout by.
HEAD_CHARACTERS_MAX = 2 << 20
COMMENT = re.compile(r"\s*(#+|//|%|```)")
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")

Read = Callable[[], bytes | None]
"""Gives the next bytes, b"" at the end, or None after a short wait in which nothing came."""


class Lines:
    """`number` is that of the line last taken."""

    def __init__(self, read: Read, name: str, encoding: str | None) -> None:
        self.name = name
        self.number = self._held_characters = 0
        self.notes: list[str] = []
        self.passed = Counter[str]()
        self.is_cut_short = self.is_paused = self.has_ended = False
        self._read = read
        try:
            "".encode(encoding or "ascii")
        except LookupError:
            problem = f"--encoding {brief(encoding)} is unknown; try cp1251 or shift_jis"
            raise BadInput(problem) from None
        self._decoder = codecs.getincrementaldecoder(encoding)() if encoding else None
        self._newlines = io.IncrementalNewlineDecoder(None, translate=True)
        self._held: deque[str] = deque()
        self._partial, self._undecoded = "", b""

    def __iter__(self) -> Iterator[str | None]:
        """The lines that are neither blank nor comments, and None whenever a live input pauses."""
        while self._held or not self.has_ended:
            if not self._held:
                yield from () if self._fill() else [None]
            elif COMMENT.match(text := self.take(1)[0]):
                self.passed["comment"] += 1
            elif text.strip():
                yield text

    def ahead(self, index: int) -> str | None:
        """A line that is yet to be taken, however long it is in coming. None past the end."""
        while len(self._held) <= index and not self.has_ended:
            self._fill()
        return self._held[index] if index < len(self._held) else None

    def head(self, count: int, wait_s: float = HEAD_WAIT_S) -> list[str]:
        """The next lines, without taking them: fewer if they are long, or slow to come."""
        deadline = time.monotonic() + wait_s
        while len(self._held) < count and not self.has_ended:
            is_full = len(self._held) > 10 and self._held_characters > HEAD_CHARACTERS_MAX
            if is_full or (not self._fill() and time.monotonic() >= deadline):
                break
        return list(islice(self._held, count))

    def take(self, count: int) -> list[str]:
        texts = [self._held.popleft() for _ in range(count)]
        self.number += count
        self._held_characters -= sum(map(len, texts)) + count
        return texts

    def _fill(self) -> bool:
        """Read once. False if nothing came."""
        try:
            chunk = self._read()
            self.is_paused, self.has_ended = chunk is None, chunk == b""
            if chunk is None:
                return False
            text = self._newlines.decode(self._decoded(chunk), final=self.has_ended)
        except EOFError:  # The last line may be half of one.
            self.has_ended = self.is_cut_short = True
            return True
        except UnicodeError as error:
            raise BadInput(
                f"{self.name} is neither text nor a format that streamcl reads ({error}); "
                "if it is text, check --encoding"
            ) from None
        except Exception as error:  # Each decompressor has errors of its own.
            raise BadInput(f"cannot read {self.name} past line {self.number}: {error}") from None
        for filler in "\N{BYTE ORDER MARK}\0\x1a":  # Of joined files, of padding, and of DOS.
            text = text.replace(filler, "")
        self._held_characters += len(text)
        *lines, self._partial = (self._partial + text).split("\n")
        self._held.extend([*lines, self._partial] if self.has_ended and self._partial else lines)
        if len(self._partial) + len(self._undecoded) > LINE_CHARACTERS_MAX:
            raise BadInput(
                f"{self.name} has a line of over {LINE_CHARACTERS_MAX >> 20} MiB; "
                "put each sample on a line of its own"
            )
        return True

    def _decoded(self, chunk: bytes) -> str:
        """ASCII suits every encoding but the wide ones, so the first other line decides."""
        if self._decoder is None:
            chunk = self._undecoded + chunk
            end = len(chunk) if self.has_ended else max(map(chunk.rfind, b"\r\n")) + 1
            sample = re.sub(b"\0{4,}", b"", chunk[:end]) if 0 in chunk else chunk[:end]
            if sample.isascii() and 0 not in sample:
                self._undecoded = chunk[end:]
                return sample.decode()
            found = chardet.detect(sample, max_bytes=end, include_encodings=_ENCODINGS)["encoding"]
            if found == "Windows-1252":
                self.notes.append(
                    "It is not UTF-8, so it is read as Windows-1252; --encoding overrides this."
                )
            decoder = codecs.getincrementaldecoder(found or "utf-8")
            self._decoder, self._undecoded = decoder("replace" if found else "strict"), b""
        return self._decoder.decode(chunk, final=self.has_ended)


def from_pipe(pipe: "io.BufferedReader[io.FileIO]") -> Read:
    """Says at once when the pipe has run dry, and only then waits."""
    wait_s: float | None = None

    def read() -> bytes | None:
        nonlocal wait_s
        # The first read finds bytes in the buffer, from a peek, which select cannot see.
        is_ready = wait_s is None or bool(select.select([pipe], [], [], wait_s)[0])
        wait_s = 0 if is_ready else PAUSE_S
        return pipe.read1(CHUNK_BYTES) if is_ready else None

    return read


def following(file: "io.BufferedReader[io.FileIO]", path: str) -> Read:
    """Waits at the end for more, and ends once the log has been rotated or emptied."""
    position, tail = 0, b""

    def read() -> bytes | None:
        nonlocal position, tail
        is_replaced = _is_replaced(file, path)  # Before reading, so that no last line is missed.
        again = os.pread(file.fileno(), len(tail) + CHUNK_BYTES, position - len(tail))
        if not again.startswith(tail):
            if tail.endswith((b"\n", b"\r")):
                return b""
            raise EOFError
        if chunk := again[len(tail) :]:
            position, tail = position + len(chunk), again[-256:]
        elif not is_replaced:
            time.sleep(PAUSE_S)
            return None
        return chunk

    return read


def _is_replaced(file: "io.BufferedReader[io.FileIO]", path: str) -> bool:
    """A logger goes on writing to the old file until it has opened the new one."""
    try:
        now = os.stat(path)
    except FileNotFoundError:
        return False
    return now.st_size > 0 and not os.path.samestat(now, os.fstat(file.fileno()))
