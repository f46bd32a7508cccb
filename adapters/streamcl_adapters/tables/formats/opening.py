"""Tells what a file is from its content, and opens it as rows."""

import bz2
import gzip
import io
import lzma
import os
import shutil
import stat
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import IO, Any

from streamcl.errors import BadInput
from streamcl_adapters.extras import require
from streamcl_adapters.tables.formats import delimited, records, sparse
from streamcl_adapters.tables.formats.lines import CHUNK_BYTES, COMMENT, Lines, following, from_pipe
from streamcl_adapters.tables.formats.rows import BadRow, Hints, Item, Rows
from streamcl_adapters.tables.header import listed

_STANDARD_INPUT = 0
_LEADING_COMMENTS_MAX = 2000
_PACKERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh9": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_ZIP, _PARQUET, _NPY = b"PK\x03\x04", b"PAR1", b"\x93NUMPY"
_BAGS = (b"#ROSBAG", b"\x89MCAP", b"SQLite format 3")
_UNREAD = {
    b"\xd0\xcf\x11\xe0": "is an old or protected Excel workbook; save it as .xlsx or CSV",
    b"\x89HDF": "is HDF5; save it as Parquet, npz or CSV",
    b"MATLAB": "is MATLAB's; save it as CSV, with writetable",
    b"\x28\xb5\x2f\xfd": "is compressed with zstd; pipe it in through zstdcat and name the file -",
    b"%PDF": "is a PDF; save its table as CSV",
}


@contextmanager
def open_rows(path: str, hints: Hints) -> Iterator[Rows]:
    """Open a file, a bag's folder, or standard input if `path` is "-"."""
    name = "standard input" if path == "-" else path
    with ExitStack() as stack:
        if os.path.isdir(path):
            yield _bag(path, hints, stack)
            return
        try:
            raw = io.FileIO(_STANDARD_INPUT, closefd=False) if path == "-" else io.FileIO(path)
        except OSError as error:
            raise BadInput(f"cannot read {path}: {error.strerror}") from error
        file = stack.enter_context(io.BufferedReader(raw))
        is_regular = path != "-" and stat.S_ISREG(os.fstat(file.fileno()).st_mode)
        start = file.peek(32)
        is_text = not start.startswith((*_PACKERS, _ZIP, _PARQUET, _NPY, *_BAGS, *_UNREAD))
        if hints.follow and not (is_regular and is_text):
            raise BadInput(f"--follow needs a text file that is not compressed, unlike {name}")
        if hints.follow:
            rows = _text(Lines(following(file, path), name, hints.encoding), hints)
        elif hints.live and is_text and not is_regular:
            rows = _text(Lines(from_pipe(file), name, hints.encoding), hints)
        elif is_regular and start.startswith(_BAGS):
            rows = _bag(path, hints, stack)
        else:
            try:
                rows = _unpacked(file, name, hints, stack)
            except (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
                raise BadInput(f"{name} is damaged or cut short: {error}") from None
            if is_regular and rows.unit == "line":
                rows.share_read = lambda: raw.tell() / max(os.fstat(raw.fileno()).st_size, 1)
        rows.is_regular = is_regular
        yield rows


def _bag(path: str, hints: Hints, stack: ExitStack) -> Rows:
    require("bags")
    from streamcl_adapters.bags.aligning import aligned
    from streamcl_adapters.bags.recording import open_bag

    return aligned(stack.enter_context(open_bag(path)), hints)


def _unpacked(file: Any, name: str, hints: Hints, stack: ExitStack) -> Rows:
    for magic, unpack in _PACKERS.items():
        if file.peek(32).startswith(magic):
            return _content(stack.enter_context(unpack(file)), name, hints, stack)
    return _content(file, name, hints, stack)


def _content(file: Any, name: str, hints: Hints, stack: ExitStack) -> Rows:
    start = file.peek(32)
    for magic, advice in _UNREAD.items():
        if start.startswith(magic):
            raise BadInput(f"{name} {advice}")
    if start.startswith(_BAGS):
        raise BadInput(f"{name} is a bag, which must be a plain file; unpack it and give its path")
    if start.startswith(_ZIP):
        return _archive(_seekable(file, stack), name, hints, stack)
    if start.startswith(_PARQUET):
        require("parquet")
        from streamcl_adapters.tables.formats import parquet

        return parquet.read(_seekable(file, stack), name)
    if start.startswith(_NPY):
        from streamcl_adapters.tables.formats import arrays

        return arrays.read({"x": file}, name)
    return _text(Lines(partial(file.read1, CHUNK_BYTES), name, hints.encoding), hints)


def _archive(file: IO[bytes], name: str, hints: Hints, stack: ExitStack) -> Rows:
    archive = stack.enter_context(zipfile.ZipFile(file))
    members = [m for m in archive.namelist() if not m.endswith("/") and "__MACOSX" not in m]
    if "[Content_Types].xml" in members:
        require("xlsx")
        from streamcl_adapters.tables.formats import workbook

        return workbook.read(file, name, hints)
    if "content.xml" in members:
        raise BadInput(f"{name} is an OpenDocument file; save it as .xlsx or CSV")
    is_npz = bool(members) and all(member.endswith(".npy") for member in members)
    if not is_npz and len(members) != 1:
        raise BadInput(f"{name} holds {listed(members) or 'nothing'}; unpack the file to read")
    try:
        opened = {m.removesuffix(".npy"): stack.enter_context(archive.open(m)) for m in members}
    except RuntimeError as error:  # It is encrypted, or packed in a way that Python lacks.
        raise BadInput(f"cannot unpack {name}: {error}") from None
    if is_npz:
        from streamcl_adapters.tables.formats import arrays

        return arrays.read(opened, name)
    (member,) = opened.values()
    if not isinstance(file, io.BufferedReader) and member.read(len(_ZIP)) == _ZIP:
        raise BadInput(f"{name} holds archives within archives; unpack the file to read")
    member.seek(0)
    return _content(member, name, hints, stack)


def _seekable(file: IO[bytes], stack: ExitStack) -> IO[bytes]:
    """These formats keep their index at the end, so what is piped or packed goes to disk first."""
    if isinstance(file, io.BufferedReader) and file.seekable():
        return file
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(file, copy)
    copy.seek(0)
    return copy


def _text(lines: Lines, hints: Hints) -> Rows:
    ahead = map(lines.ahead, range(_LEADING_COMMENTS_MAX))
    first = next((s or "" for s in ahead if s is None or (s.strip() and not COMMENT.match(s))), "")
    if hints.separator is not None:
        rows = delimited.read(lines, hints)
    elif records.STARTS.match(first):
        rows = records.read(lines)
    elif sparse.ARFF_STARTS.match(first):
        rows = sparse.read_arff(lines)
    elif _is_libsvm(lines.head(20)):
        rows = sparse.read_libsvm(lines)
    else:
        rows = delimited.read(lines, hints)
    rows.items = _to_the_end(rows.items, lines)
    return rows


def _is_libsvm(head: list[str]) -> bool:
    """Every line is a label and then index:value pairs, of which a row of zeros has none."""
    texts = [text for text in head if len(text.split()) > 1 and not COMMENT.match(text)]
    fitting = sum(bool(sparse.LIBSVM_STARTS.match(text)) for text in texts)
    return fitting > len(texts) / 2 and "," not in texts[0].partition(":")[2].partition("#")[0]


def _to_the_end(items: Iterator[Item], lines: Lines) -> Iterator[Item]:
    yield from items
    if lines.is_cut_short:
        yield BadRow(lines.number + 1, "the file is cut short there")
