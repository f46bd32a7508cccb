"""Bytes as lines of text, as they arrive and in constant memory."""

import codecs
import io
import os
import re
import select
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

import chardet

from streamcl.errors import BadInput
from streamcl_adapters.tables.formats.rows import BadRow, Block, Fields, Record, Rows

LINE_CHARACTERS_MAX = 16 << 20  # A longer line stops the reading: the input is no table.
CHUNK_BYTES = 1 << 18
PAUSE_S = 0.05
HEAD_WAIT_S = 0.3  # For more lines of a live input to judge its layout by.
HEAD_CHARACTERS_MAX = 2 << 20
BLOCK_CHARACTERS_MAX = 8 << 20  # Each column costs a call for each block, so wide rows need room.
COMMENT = re.compile(r"\s*(#+|//|%|```)")
_ENCODINGS = "ascii utf-8 utf-8-sig cp1252 utf-16 utf-16-le utf-16-be utf-32 utf-32-le utf-32-be"

Chunks = Iterator[bytes | None]  # None follows a short wait in which nothing came.


class Lines:
    """This is a queue of decoded lines, with lookahead. `number` is that of the last taken."""

    def __init__(self, chunks: Chunks, rows: Rows) -> None:
        self.number = 0
        self._is_cut_short = self.is_paused = self.has_ended = False
        self._chunks, self._rows = chunks, rows
        self._decoder: io.IncrementalNewlineDecoder | None = None
        self._held = list[str]()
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

    def head(
        self, count: int, wait_s: float = HEAD_WAIT_S, characters: int = HEAD_CHARACTERS_MAX
    ) -> list[str]:
        """The next lines, without taking them: fewer if they are long, or slow to come."""
        deadline = time.monotonic() + wait_s
        while len(self._held) < count and not self.has_ended:
            is_full = len(self._held) > 10 and sum(map(len, self._held)) > characters
            if is_full or (not self._fill() and time.monotonic() >= deadline):
                break
        return self._held[:count]

    def take(self, count: int) -> list[str]:
        texts, self._held[:count] = self._held[:count], []
        self.number += count
        return texts

    def cut_short(self) -> Iterator[Block]:
        """After the last line, a bad row if the input broke off."""
        if self._is_cut_short:
            yield Block([], [], [BadRow(self.number + 1, "the file is cut short there")])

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
            self.has_ended = self._is_cut_short = True
            return True
        except (LookupError, UnicodeError) as error:
            raise BadInput(
                f"{self._rows.name} is neither text nor a format that streamcl reads ({error}); "
                "if it is text, give its --encoding, such as cp1251, shift_jis or utf-16-le"
            ) from None
        except Exception as error:  # Each decompressor has errors of its own.
            where = f"{self._rows.name} past line {self.number}"
            raise BadInput(f"cannot read {where}: {error}") from None
        for padding in ("\0", "\x1a", "\N{BYTE ORDER MARK}"):  # Joined files have several marks.
            text = text.replace(padding, "")
        text = self._partial + text
        *lines, self._partial = (text + "\n" * (self.has_ended and text != "")).split("\n")
        self._held += lines
        self.check_length(len(self._partial), "a line")
        return True

    def _new_decoder(self, start: bytes) -> io.IncrementalNewlineDecoder:
        given, known = self._rows.options.encoding, _ENCODINGS.split()
        unpadded = start.partition(bytes(8))[0]  # A power cut leaves zeros in a log.
        encoding = given or chardet.detect(unpadded, include_encodings=known)["encoding"]
        encoding = {"ascii": "utf-8", None: "binary data"}.get(encoding, encoding or "")
        if not (given or encoding.lower().startswith("utf")):
            self._rows.notes.append(f"The text is read as {encoding}; --encoding overrides this.")
        decoder = codecs.getincrementaldecoder(encoding)("replace")
        return io.IncrementalNewlineDecoder(decoder, translate=True)


def from_pipe(pipe: io.BufferedReader) -> Chunks:
    """Read a pipe. When it runs dry, say so at once, and only then wait."""
    while chunk := pipe.read1(CHUNK_BYTES):
        yield chunk
        wait_s = 0.0
        while not select.select([pipe], [], [], wait_s)[0]:
            yield None
            wait_s = PAUSE_S


def following(file: int, path: str) -> Chunks:
    """Read a log and wait at its end for more, until it is rotated or emptied."""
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
    """Tell whether a new file has content. Until then, a logger may still write to the old one."""
    with suppress(FileNotFoundError):
        return (now := os.stat(path)).st_size > 0 and not os.path.samestat(now, os.fstat(file))
    return False
