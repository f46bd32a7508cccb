"""Splits comma-separated UTF-8 into rows of text, as it arrives and in constant memory."""

import csv
import os
import select
import stat
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from typing import NamedTuple

from streamcl.errors import BadInput

LINE_BYTES_MAX = 16 << 20  # A longer line stops the reading: the input is no table.
ROW_LINES_MAX = 100  # A quote that stays open for longer spoils only the line that it began on.
_CHUNK_BYTES = 1 << 16
_STANDARD_INPUT = 0

_OTHER_FORMS = {
    b"\x1f\x8b": "is compressed; unpack it, or pipe it in through zcat and name the file -",
    b"PK\x03\x04": "is a zip archive or a workbook; save it as CSV",
    b"PAR1": "is Parquet; save it as CSV",
    b"\xff\xfe": "is UTF-16; save it as UTF-8",
    b"\xfe\xff": "is UTF-16; save it as UTF-8",
}


class Row(NamedTuple):
    line: int
    cells: list[str]


class BadRow(NamedTuple):
    line: int
    cause: str


class Rows:
    """An iterator over the rows that are not blank, each with the line on which it begins."""

    def __init__(self, file: FileIO, name: str) -> None:
        self.name = name
        self._bytes_read = 0
        status = os.fstat(file.fileno())
        self.size = status.st_size if stat.S_ISREG(status.st_mode) else None
        self._file = file
        self._lines: deque[bytes] = deque()
        self._partial = b""
        self._ended = False
        self._line = 0

    def __iter__(self) -> Iterator[Row | BadRow]:
        return self

    def __next__(self) -> Row | BadRow:
        while self._lines or self._fill():
            line = self._line + 1
            try:
                cells = self._cells()
            except UnicodeDecodeError:
                return BadRow(line, "it is not UTF-8 text; save the file as UTF-8")
            except csv.Error:
                return BadRow(line, "a quote is not closed where its cell ends")
            if any(cells):
                return Row(line, cells)
        raise StopIteration

    def bytes_to(self, line: int) -> float:
        """About how far into the input a line lies, given that reading runs ahead of use."""
        return self._bytes_read * line / (self._line + len(self._lines))

    def arrives_by(self, deadline: float) -> bool:
        """Whether a line, or the end, comes by that monotonic time. Only a pipe ever says no."""
        while self.size is None and not self._ended and not any(map(bytes.strip, self._lines)):
            wait_s = deadline - time.monotonic()
            if wait_s <= 0 or not select.select([self._file], [], [], wait_s)[0]:
                return False
            self._read_chunk()
        return True

    def _cells(self) -> list[str]:
        self._line += 1
        text = self._lines.popleft().decode()
        if self._line == 1:
            text = text.removeprefix("\N{BYTE ORDER MARK}")
        cells = self._quoted(text) if '"' in text else text.split(",")
        return [cell.strip() for cell in cells]

    def _quoted(self, first: str) -> list[str]:
        """Read a row that may run over several lines, and use those up only if it is sound."""
        more = 0

        def lines() -> Iterator[str]:
            nonlocal more
            yield first
            while more < ROW_LINES_MAX and (more < len(self._lines) or self._fill()):
                more += 1
                yield self._lines[more - 1].decode()

        cells = next(csv.reader(lines(), skipinitialspace=True, strict=True))
        for _ in range(more):
            self._lines.popleft()
        self._line += more
        return cells

    def _fill(self) -> bool:
        """Read until there is at least one more line. False if the input has ended."""
        held = len(self._lines)
        while len(self._lines) == held and not self._ended:
            self._read_chunk()
        return len(self._lines) > held

    def _read_chunk(self) -> None:
        chunk = self._file.read(_CHUNK_BYTES)
        if self._bytes_read == 0:
            self._refuse_other_forms(chunk)
        self._bytes_read += len(chunk)
        self._ended = not chunk
        lines = (self._partial + chunk).splitlines(keepends=True)
        # A line that ends in a bare CR may yet get its LF from the next chunk.
        self._partial = lines.pop() if chunk and not chunk.endswith(b"\n") else b""
        self._lines.extend(lines)
        if len(self._partial) > LINE_BYTES_MAX:
            raise BadInput(
                f"{self.name} has a line of over {LINE_BYTES_MAX >> 20} MiB; "
                "a CSV file has one sample on each line"
            )

    def _refuse_other_forms(self, start: bytes) -> None:
        for magic, advice in _OTHER_FORMS.items():
            if start.startswith(magic):
                raise BadInput(f"{self.name} {advice}")
        if b"\0" in start[:100]:
            raise BadInput(f"{self.name} is not UTF-8 text; save it as CSV in UTF-8")


@contextmanager
def open_rows(path: str) -> Iterator[Rows]:
    """Open a file, or standard input if `path` is "-"."""
    try:
        file = FileIO(_STANDARD_INPUT, closefd=False) if path == "-" else FileIO(path)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from error
    with file:
        yield Rows(file, "standard input" if path == "-" else path)
