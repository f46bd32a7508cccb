"""Excel workbooks, through openpyxl."""

import warnings
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO, Any

import openpyxl
import pyarrow as pa

from streamcl.errors import BadInput, brief
from streamcl_adapters.tables.formats.grid import HEAD_ROWS, Grid, Ragged
from streamcl_adapters.tables.formats.rows import Hints, Row, Rows, block_rows, text_of
from streamcl_adapters.tables.header import folded, listed, suggestion


def read(file: IO[bytes], name: str, hints: Hints) -> Rows:
    warnings.filterwarnings("ignore", module="openpyxl")  # They concern styles and extensions.
    try:
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
    except Exception as error:  # What openpyxl raises depends on which part is damaged.
        raise BadInput(f"cannot read {name} as a workbook: {error}") from None
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    title = _chosen(sheets, name, hints)
    rest, rows = _rows(sheets[title], name), Rows(name=name, unit="row")
    head = list(islice(rest, HEAD_ROWS))
    width = max((len(row.cells) for row in head), default=0)

    def padded(part: list[Row]) -> Ragged:
        cells = [row.cells + [""] * (width - len(row.cells)) for row in part]
        return Ragged([row.line for row in part], pa.array(cells, pa.list_(pa.string())), [])

    if len(sheets) > 1:
        rows.notes.append(f"Reading {brief(title)} of the sheets {listed([*sheets])}; see --sheet.")
    grid = Grid(padded(head), rows, hints)
    parts = chain([head], iter(lambda: list(islice(rest, block_rows(width))), []))
    rows.blocks = map(grid.block, map(padded, parts))
    return rows


def _chosen(sheets: dict[str, Any], name: str, hints: Hints) -> str:
    """The sheet that was asked for, or else the first that has the wanted columns and samples."""
    if hints.sheet is not None:
        for title in sheets:
            if title.casefold() == hints.sheet.casefold():
                return title
        advice = suggestion(hints.sheet, [*sheets])
        raise BadInput(f"{name} has no sheet {brief(hints.sheet)}; {advice}")
    if not sheets:
        raise BadInput(f"{name} has no sheet of cells")
    wanted = set(map(folded, hints.wanted))

    def merit(title: str) -> tuple[bool, bool, bool]:
        head = list(islice(_rows(sheets[title], name), HEAD_ROWS // 10))
        is_named = any(not wanted.isdisjoint(map(folded, row.cells)) for row in head)
        return is_named, len(head) == HEAD_ROWS // 10, len(head) > 1

    return max(sheets, key=merit) if len(sheets) > 1 else next(iter(sheets))


def _rows(sheet: Any, name: str) -> Iterator[Row]:
    sheet.reset_dimensions()  # Some programs write a wrong size.
    line = 0
    try:
        for line, values in enumerate(sheet.iter_rows(values_only=True), start=1):
            cells = list(map(text_of, values))
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield Row(line, cells)
    except Exception as error:
        raise BadInput(f"cannot read {name} past row {line}: {error}") from None
