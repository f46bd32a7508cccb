"""Tells what a file is from its content, and opens it as rows."""

import io
import os
import shutil
import stat
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

from xopen import xopen

from streamcl.errors import BadInput
from streamcl_adapters.extras import require
from streamcl_adapters.tables.formats import (
    arrays,
    delimited,
    images,
    long,
    parquet,
    records,
    sparse,
)
from streamcl_adapters.tables.formats.grid import HEAD_ROWS
from streamcl_adapters.tables.formats.lines import CHUNK_BYTES, COMMENT, Lines, following, from_pipe
from streamcl_adapters.tables.formats.rows import BadRow, Block, Hints, Rows
from streamcl_adapters.tables.header import listed

_LEADING_COMMENTS_MAX = 2000
_UNPACKED_BYTES = 1024  # At a time, since a read that meets a cut in the file gives nothing.
_ZIP, _PARQUET, _NPY = b"PK\x03\x04", b"PAR1", b"\x93NUMPY"
_BAGS = (b"#ROSBAG", b"\x89MCAP", b"SQLite format 3")
_UNREAD = {
    b"\xd0\xcf\x11\xe0": "is an old or protected Excel workbook; save it as .xlsx or CSV",
    b"\x89HDF": "is HDF5; save it as Parquet, npz or CSV",
    b"MATLAB": "is MATLAB's; save it as CSV, with writetable",
    b"\x89PNG": "is an image; add --encoder",
    b"\xff\xd8\xff": "is an image; add --encoder",
    b"%PDF": "is a PDF; save its table as CSV",
}


@contextmanager
def open_rows(path: str, hints: Hints) -> Iterator[Rows]:
    """Open a file, a bag's folder, or standard input if `path` is "-"."""
    with ExitStack() as stack:
        if hints.encoder:
            yield _images(path, hints, stack)
            return
        rows = _bag(path, hints, stack) if os.path.isdir(path) else _file(path, hints, stack)
        yield long.pivoted(rows, hints, stack)


def _file(path: str, hints: Hints, stack: ExitStack) -> Rows:
    name = "standard input" if path == "-" else path
    try:  # By its descriptor, so that xopen goes by the content and not by the name.
        raw = io.FileIO(os.dup(0) if path == "-" else os.open(path, os.O_RDONLY))
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from error
    packed = stack.enter_context(io.BufferedReader(raw))
    is_regular = path != "-" and stat.S_ISREG(os.fstat(raw.fileno()).st_mode)
    with _as_damage(name):
        file: Any = stack.enter_context(xopen(packed, "rb", threads=0))
        start = file.peek(32)
    is_text = file is packed and not start.startswith((_ZIP, _PARQUET, _NPY, *_BAGS, *_UNREAD))
    if hints.follow and not (is_regular and is_text):
        raise BadInput(f"--follow needs a text file that is not compressed, unlike {name}")
    if hints.follow or (hints.live and is_text and not is_regular):
        read = following(packed, path) if hints.follow else from_pipe(packed)
        rows = _text(Lines(read, name, hints.encoding), hints)
    elif is_regular and start.startswith(_BAGS):
        rows = _bag(path, hints, stack)
    else:
        rows = _content(file, name, hints, stack)
        if is_regular and rows.unit == "line":
            rows.share_read = lambda: raw.tell() / max(os.fstat(raw.fileno()).st_size, 1)
    rows.is_regular = is_regular
    return rows


def _bag(path: str, hints: Hints, stack: ExitStack) -> Rows:
    require("bags")
    from streamcl_adapters.bags.recording import open_bag
    from streamcl_adapters.bags.selection import rows_of

    return rows_of(stack.enter_context(open_bag(path, hints.msg_path)), hints)


def _images(path: str, hints: Hints, stack: ExitStack) -> Rows:
    if hints.follow or not os.path.exists(path):
        raise BadInput(f"an encoder needs a bag or a folder of images that is whole, unlike {path}")
    if rows := images.read(Path(path)):
        return rows
    require("bags")
    from streamcl_adapters.bags.frames import frame_rows
    from streamcl_adapters.bags.recording import open_bag

    bag, again = (stack.enter_context(open_bag(path, hints.msg_path)) for _ in range(2))
    return frame_rows(bag, again, hints)


def _content(file: Any, name: str, hints: Hints, stack: ExitStack) -> Rows:
    start = file.peek(32)
    for magic, advice in _UNREAD.items():
        if start.startswith(magic):
            raise BadInput(f"{name} {advice}")
    if start.startswith(_BAGS):
        raise BadInput(f"{name} is a bag, which must be a plain file; unpack it and give its path")
    if not start.startswith((_ZIP, _PARQUET, _NPY)):
        size = CHUNK_BYTES if _is_plain_file(file) else _UNPACKED_BYTES
        return _text(Lines(partial(file.read1, size), name, hints.encoding), hints)
    with _as_damage(name):
        if start.startswith(_NPY):
            return arrays.read({"x": _on_disk(file, stack)}, name)
        whole = file if _is_plain_file(file) else _on_disk(file, stack)
        is_zip = start.startswith(_ZIP)
        return _archive(whole, name, hints, stack) if is_zip else parquet.read(whole, name)


def _archive(file: IO[bytes], name: str, hints: Hints, stack: ExitStack) -> Rows:
    archive = stack.enter_context(zipfile.ZipFile(file))
    members = [m for m in archive.namelist() if not m.endswith("/") and "__MACOSX" not in m]
    if "[Content_Types].xml" in members:
        require("xlsx")
        from streamcl_adapters.tables.formats import workbook

        return workbook.read(file, name, hints)
    if "content.xml" in members:
        raise BadInput(f"{name} is an OpenDocument file; save it as .xlsx or CSV")
    if members and all(member.endswith(".npy") for member in members):
        return arrays.read({m[:-4]: _on_disk(archive.open(m), stack) for m in members}, name)
    if len(members) != 1:
        raise BadInput(f"{name} holds {listed(members) or 'nothing'}; unpack the file to read")
    member: Any = stack.enter_context(archive.open(members[0]))
    if not _is_plain_file(file) and member.peek(32).startswith(_ZIP):
        raise BadInput(f"{name} holds archives within archives; unpack the file to read")
    return _content(member, name, hints, stack)


def _is_plain_file(file: Any) -> bool:
    is_file = isinstance(getattr(file, "raw", None), io.FileIO)
    return is_file and file.seekable() and not file.writable()


def _on_disk(file: IO[bytes], stack: ExitStack) -> IO[bytes]:
    """A copy, for a format that is not read from its start to its end."""
    copy = stack.enter_context(tempfile.NamedTemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(file, copy)
    copy.seek(0)
    return copy


@contextmanager
def _as_damage(name: str) -> Iterator[None]:
    try:
        yield
    except BadInput:
        raise
    except Exception as error:  # Each decompressor has errors of its own.
        raise BadInput(
            f"cannot read {name}, which is damaged, cut short or locked: {error}"
        ) from None


def _text(lines: Lines, hints: Hints) -> Rows:
    ahead = map(lines.ahead, range(_LEADING_COMMENTS_MAX))
    first = next((s or "" for s in ahead if s is None or (s.strip() and not COMMENT.match(s))), "")
    if hints.separator is not None:
        rows = delimited.read(lines, hints)
    elif records.STARTS.match(first):
        rows = records.read_json(lines)
    elif sparse.ARFF_STARTS.match(first):
        rows = sparse.read_arff(lines)
    else:
        head = [text for text in lines.head(HEAD_ROWS) if text.strip() and not COMMENT.match(text)]
        named = sparse.read_libsvm(lines, head[:20]) or records.read_pairs(lines, head[-20:])
        rows = named or delimited.read(lines, hints)
    rows.notes, rows.passed = lines.notes, lines.passed
    rows.blocks = _to_the_end(rows.blocks, lines)
    return rows


def _to_the_end(blocks: Iterator[Block | None], lines: Lines) -> Iterator[Block | None]:
    yield from blocks
    if lines.is_cut_short:
        yield Block([], [], [BadRow(lines.number + 1, "the file is cut short there")])
