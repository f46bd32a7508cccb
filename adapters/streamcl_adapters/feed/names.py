"""The name of a feed, which hashes a file's first rows.

The service stores it. A change to anything that it hashes would have every file taught again.
"""

import hashlib
import math
import os
from collections.abc import Mapping, Sequence
from itertools import compress
from zlib import crc32

from streamcl_adapters.tables.formats.rows import Block, Rows, text_of

_NAMING_ROWS_MAX = 1024
_DISTINCTIVE_ROWS = 64  # Fewer rows could begin any file, so then its path counts too.
IDENTIFYING = ["targets", "features", "ignore", "keep", "missing", "time", "every", "max_age_s"]
IDENTIFYING += ["model_column", "source_column", "task_column"]
IDENTIFYING += ["encoding", "separator", "decimal", "header", "day_first", "sheet"]
"""The options that change a file's steps. Their names, order and values' `repr` are stored."""
_MARKED = [*IDENTIFYING, "ahead", "time_to_end", "delay", "labels", "future"]
_FLAGS = {"targets": "target", "features": "feature", "max_age_s": "max-age"}  # Where they differ.

NamingRow = tuple[int, list[str] | str]
"""A line, and its cells or the cause for which it is bad."""


def naming_rows(rows: Rows, first: Sequence[Block]) -> list[NamingRow]:
    """The first rows as text, in the form that `feed_names` has always hashed."""
    found: list[NamingRow] = []
    width = 0
    for block in first:
        if len(found) >= _NAMING_ROWS_MAX:
            break
        columns = (cells[:_NAMING_ROWS_MAX].to_pylist() for cells in block.columns)
        own: list[NamingRow] = []
        for line, *values in zip(block.lines, *columns, strict=False):
            if rows.absent is not None and rows.unit == "line":  # Only the fields seen so far.
                ends = (at + 1 for at, value in enumerate(values) if value is not None)
                values = values[: (width := max(width, *ends))]
            if rows.limits is not None:
                values = [None if type(v) is float and not math.isfinite(v) else v for v in values]
            own.append((line, [text_of(rows.absent if v is None else v) for v in values]))
        found += sorted([*own, *block.bad], key=lambda row: row[0])
    return found


def settings_text(options: Mapping[str, object], delay: int, labels_path: str | None) -> bytes:
    """The `repr` of all that changes a file's steps, but for the options that are false."""
    given = sorted((key, value) for key, value in options.items() if value)
    settings = repr((given, delay, labels_path and os.path.realpath(labels_path)))
    return settings.encode(errors="replace")


def settings_digest(options: Mapping[str, object], delay: int, labels_path: str | None) -> int:
    """The CRC-32 of `settings_text`, and above it a byte for each flag: 0, or a hash of its value.

    Those bytes serve only to name the flags that differ. Their order is that of `_MARKED`.
    """
    values = {**options, "delay": delay, "labels": labels_path and os.path.realpath(labels_path)}
    ordered = (values[option] for option in _MARKED)
    marks = bytes(crc32(ascii(value).encode()) % 255 + 1 if value else 0 for value in ordered)
    return crc32(settings_text(options, delay, labels_path)) | int.from_bytes(marks, "little") << 32


def differing_flags(digest: int, other: int) -> list[str]:
    """The flags in which two settings differ. Each has 1 chance in 255 of being missed."""
    marks = ((digest ^ other) >> 32).to_bytes(len(_MARKED), "little")
    return [f"--{_FLAGS.get(name, name)}".replace("_", "-") for name in compress(_MARKED, marks)]


def feed_names(first: Sequence[NamingRow], path: str, settings: bytes = b"") -> list[str]:
    """A feed's name after 1, 2, 4... rows, longest first, since the file may have been shorter."""
    digest = hashlib.blake2b(settings, digest_size=16)
    names = []
    for count, (_, content) in enumerate(first[:_NAMING_ROWS_MAX], start=1):
        digest.update(ascii(content).encode())
        if count & (count - 1) == 0:
            own = digest.copy()
            own.update(os.fsencode(os.path.realpath(path)) if count < _DISTINCTIVE_ROWS else b"")
            names.append(f"feed1-{own.hexdigest()}")
    return names[::-1]
