"""Bytes as lines of text, as they arrive and in constant memory."""

import codecs
import io
import json
import os
import re
import select
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

import ftfy

from streamcl.errors import BadInput, brief
from streamcl_adapters.tables.formats.rows import Fields, Record, Rows

LINE_CHARACTERS_MAX = 16 << 20  # A longer line stops the reading: the input is no table.
CHUNK_BYTES = 1 << 18
PAUSE_S = 0.05
HEAD_WAIT_S = 0.3  # For more lines of a live input to judge its layout by.
HEAD_CHARACTERS_MAX = 2 << 20
COMMENT = re.compile(r"\s*(#+|//|%|```)")
_CONTROL = re.compile(r"[\x01-\x08\x0e-\x19]|(?<=\0[^\0])\0(?!\0)")  # NULs, unless they pad.
_WESTERN = "It is not UTF-8, so it is read as Windows-1252; --encoding overrides this."

Chunks = Iterator[bytes | None]  # None follows a short wait in which nothing came.


class Lines:
    """`number` is that of the line last taken."""

    def __init__(self, chunks: Chunks, rows: Rows) -> None:
        self.number = 0
        self.is_cut_short = self.is_paused = self.has_ended = False
        self._chunks, self._rows = chunks, rows
        self._decoder: io.IncrementalNewlineDecoder | None = None
        self._held: list[str] = []
        self._partial = ""

    def __iter__(self) -> Iterator[str | None]:
        """The lines that are neither blank nor comments, and None whenever a live input pauses."""
        while self._held or not self.has_ended:
            if not self._held:
                yield from () if self._fill() else [None]
            elif COMMENT.match(text := self.take(1)[0]):
                self._rows.passed["comment"] += 1
            elif text.strip():
                yield text

    def records(self, parse: Callable[[str], Fields]) -> Iterator[Record | None]:
        return ((self.number, parse(text)) if text else None for text in self)

    def ahead(self, index: int) -> str | None:
        """A line that is yet to be taken, however long it is in coming. None past the end."""
        while len(self._held) <= index and not self.has_ended:
            self._fill()
        return self._held[index] if index < len(self._held) else None

    def head(self, count: int, wait_s: float = HEAD_WAIT_S) -> list[str]:
        """The next lines, without taking them: fewer if they are long, or slow to come."""
        deadline = time.monotonic() + wait_s
        while len(self._held) < count and not self.has_ended:
            is_full = len(self._held) > 10 and sum(map(len, self._held)) > HEAD_CHARACTERS_MAX
            if is_full or (not self._fill() and time.monotonic() >= deadline):
                break
        return self._held[:count]

    def take(self, count: int) -> list[str]:
        texts, self._held[:count] = self._held[:count], []
        self.number += count
        return texts

    def check_length(self, characters: int, what: str) -> None:
        if characters > LINE_CHARACTERS_MAX:
            raise BadInput(
                f"{self._rows.name} has {what} of over {LINE_CHARACTERS_MAX >> 20} MiB; "
                "put each sample on a line of its own"
            )

    def _fill(self) -> bool:
        """Read once. False if nothing came."""
        try:
            chunk = next(self._chunks, b"")
            self.is_paused, self.has_ended = chunk is None, chunk == b""
            if chunk is None:
                return False
            self._decoder = self._decoder or self._new_decoder(chunk)
            text = self._decoder.decode(chunk, final=self.has_ended)
        except EOFError:  # The last line may be half of one.
            self.has_ended = self.is_cut_short = True
            return True
        except LookupError:
            unknown = brief(self._rows.options.encoding)
            raise BadInput(f"--encoding {unknown} is unknown; try cp1251 or shift_jis") from None
        except UnicodeError as error:
            raise BadInput(
                f"{self._rows.name} is neither text nor a format that streamcl reads ({error}); "
                "if it is text, give its --encoding, such as cp1251, shift_jis or utf-16-le"
            ) from None
        except Exception as error:  # Each decompressor has errors of its own.
            where = f"{self._rows.name} past line {self.number}"
            raise BadInput(f"cannot read {where}: {error}") from None
        text = self._partial + text.replace("\0", "").replace("\x1a", "")  # Padding, and DOS's end.
        *lines, self._partial = (text + "\n" * (self.has_ended and text != "")).split("\n")
        self._held += lines if text.isascii() else map(self._decoded, lines)
        self.check_length(len(self._partial), "a line")
        return True

    def _new_decoder(self, start: bytes) -> io.IncrementalNewlineDecoder:
        """Latin-1 keeps the bytes as they are, so that each line can be decoded by itself."""
        given, found = self._rows.options.encoding, json.detect_encoding(start)
        self._has_bytes = not given and found.startswith("utf-8")
        encoding = "latin-1" if self._has_bytes else given or found
        sample = start[:1000].decode(encoding, "replace") or " "
        is_text = re.search("[\t-~]", sample) and len(_CONTROL.findall(sample)) <= len(sample) / 50
        if not (given or is_text):
            raise UnicodeError(f"it begins with {brief(start[:8])}")
        decoder = codecs.getincrementaldecoder(encoding)("strict" if given else "replace")
        return io.IncrementalNewlineDecoder(decoder, translate=True)

    def _decoded(self, line: str) -> str:
        """A stray byte, or a line from another program, changes how no other line is read."""
        if self._has_bytes and not line.isascii():
            line, encoding = ftfy.guess_bytes(line.encode("latin-1"))
            if "1252" in encoding and _WESTERN not in self._rows.notes:
                self._rows.notes.append(_WESTERN)
        return line.replace("\N{BYTE ORDER MARK}", "")  # Joined files have several.


def from_pipe(pipe: io.BufferedReader) -> Chunks:
    """Says at once when the pipe has run dry, and only then waits."""
    while chunk := pipe.read1(CHUNK_BYTES):
        yield chunk
        wait_s = 0.0
        while not select.select([pipe], [], [], wait_s)[0]:
            yield None
            wait_s = PAUSE_S


def following(file: int, path: str) -> Chunks:
    """Waits at the end for more, and ends once the log has been rotated or emptied."""
    position, tail = 0, b""
    while True:
        is_replaced = _is_replaced(file, path)  # Before reading, so that no last line is missed.
        again = os.pread(file, len(tail) + CHUNK_BYTES, position - len(tail))
        if not again.startswith(tail):
            break
        if chunk := again[len(tail) :]:
            position, tail = position + len(chunk), again[-256:]
        elif is_replaced:
            return
        else:
            time.sleep(PAUSE_S)
        yield chunk or None
    if not tail.endswith((b"\n", b"\r")):
        raise EOFError


def _is_replaced(file: int, path: str) -> bool:
    """A logger goes on writing to the old file until it has opened the new one."""
    with suppress(FileNotFoundError):
        return (now := os.stat(path)).st_size > 0 and not os.path.samestat(now, os.fstat(file))
    return False
