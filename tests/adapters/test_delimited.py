import csv
import gzip
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from streamcl_adapters import delimited
from streamcl_adapters.delimited import BadRow, Row, open_rows

from streamcl.errors import BadInput


def rows_of(folder, content: bytes):
    path = folder / "rows.csv"
    path.write_bytes(content)
    with open_rows(str(path)) as rows:
        return list(rows)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    table=st.lists(st.lists(st.text('ab ,"\né', max_size=6), min_size=1, max_size=4), max_size=6),
    ending=st.sampled_from(["\n", "\r\n"]),
    chunk_bytes=st.integers(1, 40),
)
def test_reads_back_whatever_the_csv_module_writes(tmp_path_factory, table, ending, chunk_bytes):
    text = io.StringIO()
    csv.writer(text, lineterminator=ending).writerows(table)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_CHUNK_BYTES", chunk_bytes)
        rows = rows_of(tmp_path_factory.mktemp("csv"), text.getvalue().encode())
    stripped = [[cell.strip() for cell in cells] for cells in table]
    assert [row.cells for row in rows] == [cells for cells in stripped if any(cells)]


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
def test_rows_carry_the_line_on_which_they_begin(tmp_path, ending):
    content = ending.join([b"\xef\xbb\xbfa,b", b"", b'"two', b'lines",1', b",", b"x,2"])
    rows = rows_of(tmp_path, content)
    assert [row.line for row in rows] == [1, 3, 6]
    assert rows[0].cells == ["a", "b"]


@pytest.mark.parametrize(("bad", "cause"), [(b'"open,1', "quote"), (b"caf\xe9,1", "UTF-8")])
def test_a_bad_line_spoils_only_itself(tmp_path, bad, cause):
    first, *rest = rows_of(tmp_path, bad + b"\n" + b"x,2\n" * 300)
    assert isinstance(first, BadRow)
    assert cause in first.cause
    assert rest == [Row(line, ["x", "2"]) for line in range(2, 302)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (gzip.compress(b"a,b\n"), "compressed"),
        ("a,b\n".encode("utf-16"), "UTF-16"),
        ("a,b\n".encode("utf-16-le"), "not UTF-8"),
        (b"PK\x03\x04", "workbook"),
    ],
    ids=["gzip", "utf-16", "utf-16 with no mark", "xlsx"],
)
def test_other_forms_are_named(tmp_path, content, cause):
    with pytest.raises(BadInput, match=cause):
        rows_of(tmp_path, content)


def test_an_endless_line_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "LINE_BYTES_MAX", 1 << 20)
    with pytest.raises(BadInput, match="line of over 1 MiB"):
        rows_of(tmp_path, b"1," * (1 << 20))


def test_a_missing_file_is_named(tmp_path):
    with (
        pytest.raises(BadInput, match=r"absent\.csv: No such"),
        open_rows(f"{tmp_path}/absent.csv"),
    ):
        pass
