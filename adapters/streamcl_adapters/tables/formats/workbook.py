"""Excel workbooks, through openpyxl."""

import re
import warnings
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

import openpyxl
import pyarrow as pa

from streamcl.errors import BadInput, brief
from streamcl_adapters.tables.formats.grid import HEAD_ROWS, table_in
from streamcl_adapters.tables.formats.rows import Block, Rows, text_of
from streamcl_adapters.tables.header import folded, listed, suggestion


def read(file: IO[bytes], rows: Rows) -> None:
    """Read the sheet that was asked for, or else the first with the wanted columns and samples."""
    warnings.filterwarnings("ignore", module="openpyxl")  # They concern styles and extensions.
    book = openpyxl.load_workbook(file, read_only=True, data_only=True)
    titles, asked = [sheet.title for sheet in book.worksheets], rows.options.sheet
    allowed = [title for title in titles if title.casefold() == (asked or title).casefold()]
    if not allowed:
        which = f"{brief(asked)}; {suggestion(asked, titles)}" if asked else "of cells"
        raise BadInput(f"{rows.name} has no sheet {which}")
    title = max(allowed, key=lambda title: _merit(book[title], rows))
    if len(titles) > 1:
        rows.notes.append(f"Reading {brief(title)} of the sheets {listed(titles)}; see --sheet.")
    rows.unit = "row"
    head = [cells for _, cells in islice(_rows(book[title]), HEAD_ROWS)]
    if sum(len(c) == 1 and bool(re.search(".[,;\\t].", c[0])) for c in head) > 0.9 * len(head):
        raise BadInput(f"{rows.name} holds unsplit CSV in one column; read the CSV file itself")
    rows.blocks = table_in(_parts(book[title]), rows, {})


def _merit(sheet: Any, rows: Rows) -> tuple[bool, bool, bool]:
    wanted, head = set(map(folded, rows.options.wanted)), [*islice(_rows(sheet), HEAD_ROWS // 10)]
    is_named = any(not wanted.isdisjoint(map(folded, cells)) for _, cells in head)
    return is_named, len(head) == HEAD_ROWS // 10, len(head) > 1


def _parts(sheet: Any) -> Iterator[list[Block]]:
    """Give a sheet's rows, which end with their last value, padded to the widest so far."""
    rest, width = _rows(sheet), 0
    while part := dict(islice(rest, HEAD_ROWS)):
        width = max(width, *map(len, part.values()))
        columns = zip(*(row + [""] * (width - len(row)) for row in part.values()), strict=True)
        yield [Block([*part], [pa.array([c or None for c in own], pa.string()) for own in columns])]


def _rows(sheet: Any) -> Iterator[tuple[int, list[str]]]:
    sheet.reset_dimensions()  # Some programs write a wrong size.
    for line, values in enumerate(sheet.iter_rows(values_only=True), start=1):
        cells = list(map(text_of, values))
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield line, cells
