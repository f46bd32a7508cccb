"""Tells what a file is from its content, and opens it as rows."""

import gzip
import os
import shutil
import stat
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import IO, Any

from xopen import xopen

from streamcl.errors import BadInput
from streamcl_adapters.extras import require
from streamcl_adapters.tables.formats import arrays, delimited, images, parquet, records, sparse
from streamcl_adapters.tables.formats.grid import HEAD_ROWS
from streamcl_adapters.tables.formats.lines import CHUNK_BYTES, COMMENT, Lines, following, from_pipe
from streamcl_adapters.tables.formats.rows import Block, Rows
from streamcl_adapters.tables.header import listed
from streamcl_adapters.tables.options import ReadOptions

_LEADING_COMMENTS_MAX = 2000
_ZIP, _PARQUET, _NPY = b"PK\x03\x04", b"PAR1", b"\x93NUMPY"
_BAGS = (b"#ROSBAG", b"\x89MCAP", b"SQLite format 3")
_UNREAD = {
    b"\xd0\xcf\x11\xe0": "is an old or protected Excel workbook; save it as .xlsx or CSV",
    **dict.fromkeys((b"\x89PNG", b"\xff\xd8\xff"), "is an image; add --encoder"),
    **dict.fromkeys((b"\x89HDF", b"MATLAB", b"%PDF"), "is in a format that is not read; try CSV"),
    **dict.fromkeys(_BAGS, "is a bag, which must be a plain file; unpack it and give its path"),
}


@contextmanager
def open_rows(options: ReadOptions) -> Iterator[Rows]:
    """Open a file, a bag's folder, or standard input if the file is "-"."""
    with Rows(options) as rows:
        if options.encoder:
            images.read(rows)
        elif os.path.isdir(options.file):
            _bag(rows)
        else:
            _file(rows)
        yield rows


def _file(rows: Rows) -> None:
    path, follow = rows.options.file, rows.options.follow
    try:  # By its descriptor, so that xopen goes by the content and not by the name.
        descriptor = os.dup(0) if path == "-" else os.open(path, os.O_RDONLY)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from error
    packed = rows.enter_context(open(descriptor, "rb"))  # noqa: SIM115
    rows.is_regular = path != "-" and stat.S_ISREG(os.fstat(descriptor).st_mode)
    with _as_damage(rows):
        file: Any = rows.enter_context(xopen(packed, "rb", threads=0))
        if isinstance(file, gzip.GzipFile):  # xopen's loses what it has read, if it meets a cut.
            file = gzip.GzipFile(fileobj=packed)
        start = file.peek(32)
    is_plain = rows.is_regular and file is packed
    is_text = file is packed and not start.startswith((_ZIP, _PARQUET, _NPY, *_UNREAD))
    if follow and not (is_plain and is_text):
        raise BadInput(f"--follow needs a text file that is not compressed, unlike {rows.name}")
    if follow or (rows.options.live and is_text and not is_plain):
        _text(following(descriptor, path) if follow else from_pipe(packed), rows)
    elif rows.is_regular and start.startswith(_BAGS):
        _bag(rows)
    else:
        if rows.is_regular:
            rows.share_read = lambda _: packed.raw.tell() / max(os.fstat(descriptor).st_size, 1)
        _content(file, rows, is_plain)


def _bag(rows: Rows) -> None:
    require("bags")
    from streamcl_adapters.bags import recording, selection

    selection.read(recording.Bag(rows.name, rows.options.msg_path, rows), rows)


def _content(file: Any, rows: Rows, is_plain: bool) -> None:
    start = file.peek(32)
    for magic, advice in _UNREAD.items():
        if start.startswith(magic):
            raise BadInput(f"{rows.name} {advice}")
    if not start.startswith((_ZIP, _PARQUET, _NPY)):
        _text(iter(partial(file.read1, CHUNK_BYTES), b""), rows)
        return
    with _as_damage(rows):
        if start.startswith(_NPY):
            arrays.read({"x": _on_disk(file, rows)}, rows)
        elif start.startswith(_ZIP):
            _archive(file if is_plain else _on_disk(file, rows), rows, is_plain)
        else:
            parquet.read(file if is_plain else _on_disk(file, rows), rows)
    rows.blocks = _guarded(rows.blocks, rows)


def _archive(file: IO[bytes], rows: Rows, is_plain: bool) -> None:
    archive = rows.enter_context(zipfile.ZipFile(file))
    members = [m for m in archive.namelist() if not m.endswith("/") and "__MACOSX" not in m]
    if "[Content_Types].xml" in members:
        require("xlsx")
        from streamcl_adapters.tables.formats import workbook

        workbook.read(file, rows)
    elif members and all(member.endswith(".npy") for member in members):
        arrays.read({m[:-4]: _on_disk(archive.open(m), rows) for m in members}, rows)
    elif len(members) != 1 or (not is_plain and archive.open(members[0]).read(4) == _ZIP):
        advice = "unpack the file to read, or save a spreadsheet as .xlsx or CSV"
        raise BadInput(f"{rows.name} holds {listed(members) or 'nothing'}; {advice}")
    else:
        _content(archive.open(members[0]), rows, is_plain=False)


def _on_disk(file: IO[bytes], rows: Rows) -> IO[bytes]:
    """A copy, for a format that is not read from its start to its end."""
    copy = rows.enter_context(tempfile.NamedTemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(file, copy)
    copy.seek(0)
    return copy


@contextmanager
def _as_damage(rows: Rows) -> Iterator[None]:
    try:
        yield
    except BadInput:
        raise
    except Exception as error:  # Each format's library has errors of its own.
        cause = f"which is damaged, cut short or locked: {error}"
        raise BadInput(f"cannot read {rows.name}, {cause}") from None


def _guarded(blocks: Iterator[Block | None], rows: Rows) -> Iterator[Block | None]:
    with _as_damage(rows):
        yield from blocks


def _text(chunks: Iterator[bytes | None], rows: Rows) -> None:
    lines = Lines(chunks, rows)
    ahead = map(lines.ahead, range(_LEADING_COMMENTS_MAX))
    first = next((s or "" for s in ahead if s is None or (s.strip() and not COMMENT.match(s))), "")
    if rows.options.separator is not None:
        blocks = delimited.read(lines, rows)
    elif records.STARTS.match(first):
        blocks = records.read_json(lines, rows)
    elif sparse.ARFF_STARTS.match(first):
        blocks = sparse.read_arff(lines, rows)
    else:
        head = [text for text in lines.head(HEAD_ROWS) if text.strip() and not COMMENT.match(text)]
        named = sparse.read_libsvm(lines, rows, head) or records.read_pairs(lines, rows, head)
        blocks = named or delimited.read(lines, rows)
    rows.blocks = chain(blocks, lines.cut_short())
