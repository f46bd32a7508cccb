"""Bytes as lines of text, as they arrive and in constant memory."""

import codecs
import io
import lzma
import os
import re
import select
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from streamcl.errors import BadInput, brief

LINE_CHARACTERS_MAX = 16 << 20  # A longer line stops the reading: the input is no table.
CHUNK_BYTES = 1 << 16
PAUSE_S = 0.05
HEAD_WAIT_S = 0.3  # For more lines of a live input to judge its layout by.
HEAD_CHARACTERS_MAX = 1 << 20
COMMENT = re.compile(r"\s*(#+|//|%|```)")

Read = Callable[[], bytes | None]
"""Gives the next bytes, b"" at the end, or None after a short wait in which nothing came."""

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_UNDECODED = re.compile("[\udc80-\udcff]")
_WESTERN = {0xDC00 + byte: bytes([byte]).decode("cp1252", "replace") for byte in range(128, 256)}
_WESTERN_NOTE = "It is not UTF-8, so it is read as Windows-1252; --encoding overrides this."


class Lines:
    """`number` is that of the line last taken."""

    def __init__(self, read: Read, name: str, encoding: str | None) -> None:
        self.name = name
        self.number = 0
        self.notes: list[str] = []
        self.is_cut_short = False
        self._read = read
        self._encoding = encoding
        self._decoder: io.IncrementalNewlineDecoder | None = None
        self._held: deque[str] = deque()
        self._partial = ""
        self._ended = False

    def __iter__(self) -> Iterator[str | None]:
        """Lines without their ends, and None whenever a live input pauses."""
        held = self._held
        while held or not self._ended:
            if held:
                self.number += 1
                yield held.popleft()
            elif not self._fill():
                yield None

    def ahead(self, index: int) -> str | None:
        """A line that is yet to be taken, however long it is in coming. None past the end."""
        while len(self._held) <= index and not self._ended:
            self._fill()
        return self._held[index] if index < len(self._held) else None

    def head(self, count: int) -> list[str]:
        """The next lines, without taking them: fewer if they are long, or slow to come."""
        deadline = time.monotonic() + HEAD_WAIT_S
        while len(self._held) < count and not self._ended:
            if len(self._held) > 10 and sum(map(len, self._held)) > HEAD_CHARACTERS_MAX:
                break
            if not self._fill() and time.monotonic() > deadline:
                break
        return list(islice(self._held, count))

    def skip(self, count: int) -> None:
        for _ in range(count):
            self._held.popleft()
        self.number += count

    def _fill(self) -> bool:
        """Read once. False if nothing came."""
        try:
            chunk = self._read()
        except EOFError:  # The last line may be half of one.
            self._ended = self.is_cut_short = True
            return True
        except (OSError, zlib.error, lzma.LZMAError) as error:
            raise BadInput(f"cannot read {self.name} past line {self.number}: {error}") from None
        if chunk is None:
            return False
        self._ended = not chunk
        *lines, self._partial = (self._partial + self._decoded(chunk)).split("\n")
        self._held.extend([*lines, self._partial] if self._ended and self._partial else lines)
        if len(self._partial) > LINE_CHARACTERS_MAX:
            raise BadInput(
                f"{self.name} has a line of over {LINE_CHARACTERS_MAX >> 20} MiB; "
                "put each sample on a line of its own"
            )
        return True

    def _decoded(self, chunk: bytes) -> str:
        if self._decoder is None:
            self._decoder = io.IncrementalNewlineDecoder(self._codec(chunk), translate=True)
        try:
            text = self._decoder.decode(chunk, final=not chunk)
        except UnicodeError as error:
            raise BadInput(f"cannot read {self.name}: {error}; check --encoding") from None
        if not text.isascii():
            text = text.replace("\N{BYTE ORDER MARK}", "")  # Joined files have several.
            if _UNDECODED.search(text):
                text = text.translate(_WESTERN)
                if _WESTERN_NOTE not in self.notes:
                    self.notes.append(_WESTERN_NOTE)
        return text.replace("\0", "").replace("\x1a", "")  # Padding, and DOS's end of file.

    def _codec(self, start: bytes) -> Any:
        if self._encoding is not None:
            try:
                "".encode(self._encoding)
            except LookupError:
                problem = f"--encoding {brief(self._encoding)} is unknown; try cp1251 or shift_jis"
                raise BadInput(problem) from None
            return codecs.getincrementaldecoder(self._encoding)()
        for mark, encoding in _MARKS.items():
            if start.startswith(mark):
                return codecs.getincrementaldecoder(encoding)("replace")
        sample = start[:1000]
        even, odd = sample[::2].count(0), sample[1::2].count(0)
        if abs(odd - even) > len(sample) / 4:
            encoding = "utf-16-le" if odd > even else "utf-16-be"
            return codecs.getincrementaldecoder(encoding)("replace")
        if len(re.findall(rb"[\x01-\x08\x0e-\x19]", sample)) > len(sample) / 50:
            raise BadInput(f"{self.name} is neither text nor a format that streamcl reads")
        return codecs.getincrementaldecoder("utf-8")("surrogateescape")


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
