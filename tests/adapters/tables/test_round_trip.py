"""Random typed tables, written in each format and dialect, are read back with the same values."""

import csv
import gzip
import io
import json

import numpy as np
import openpyxl
import pyarrow
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

KINDS = {
    "amount": st.floats(-1e12, 1e12).map(lambda n: float(f"{n:.12g}")),  # A workbook holds no more.
    "count": st.integers(-(10**6), 10**6),
    "on": st.booleans(),
    "mode": st.text('ab ,;|"\né', max_size=4).map(lambda text: f"m{text.encode().hex()}{text}."),
}


@st.composite
def tables(draw):
    count, kinds = draw(st.integers(2, 15)), draw(st.lists(st.sampled_from([*KINDS]), max_size=4))
    columns = {"level": [n + 0.25 for n in range(count)]}
    for at, kind in enumerate(kinds):
        rest = st.lists(st.none() | KINDS[kind], min_size=count - 1, max_size=count - 1)
        columns[f"{kind}{at}"] = [draw(KINDS[kind]), *draw(rest)]
    columns["y"] = draw(st.lists(KINDS["mode"], min_size=count, max_size=count))
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def delimited(separator, encoding="utf-8", mark=".", pack=bytes, **dialect):
    def write(rows):
        writer = csv.writer(text := io.StringIO(), delimiter=separator, **dialect)
        writer.writerow(rows[0])
        for row in rows:
            writer.writerow(
                str(v).replace(".", mark) if type(v) is float else v for v in row.values()
            )
        return pack(text.getvalue().encode(encoding))

    return write


def saved(write):
    write(file := io.BytesIO())
    return file.getvalue()


def workbook(rows):
    book = openpyxl.Workbook()
    for row in (rows[0], *(row.values() for row in rows)):
        book.active.append(list(row))
    return saved(book.save)


def arrays(rows):
    def array(name):
        values = [row[name] for row in rows]
        if isinstance(values[0], str):
            return np.array([value or "" for value in values])
        return np.array(values, float if None in values else None)

    return saved(lambda file: np.savez(file, **{name: array(name) for name in rows[0]}))


WRITERS = {
    "commas": delimited(","),
    "all quoted": delimited(",", "utf-8-sig", quoting=csv.QUOTE_ALL),
    "German": delimited(";", "cp1252", ","),
    "Unicode text": delimited("\t", "utf-16"),
    "bars in gzip": delimited("|", pack=gzip.compress, lineterminator="\n"),
    "spaces": delimited(" ", quoting=csv.QUOTE_NONNUMERIC),
    "JSON Lines": lambda rows: "\n".join(map(json.dumps, rows)),
    "JSON": lambda rows: json.dumps(rows, indent=1, ensure_ascii=False),
    "Parquet": lambda rows: saved(
        lambda f: parquet.write_table(pyarrow.Table.from_pylist(rows), f)
    ),
    "xlsx": workbook,
    "npz": arrays,
}


@pytest.mark.parametrize("form", WRITERS)
@settings(max_examples=12, derandomize=True, deadline=None)
@given(rows=tables())
def test_a_table_is_read_back(read, form, rows):
    found = read(WRITERS[form](rows))
    assert [dict(sample.x, y=sample.y) for sample in found.samples] == rows
