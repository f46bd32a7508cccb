"""How far a file has been fed to a model, which the service's sequence numbers record.

Nothing is kept on the client. A feed is named after the file's first rows, and has three producers:
one for batches of exactly BATCH_STEPS steps; one for single steps; and one for the single steps
that follow a refused batch, after which it sends no more batches. So the steps done are

    BATCH_STEPS * (batches - 1 if the last was refused) + singles + singles after a refusal.

Files that begin alike share a name, and each has a round of its own under it. Each request's cursor
is a checksum of all rows so far, by which a file is matched with its round.

The service stores the producers' names and cursors, so they are a stored format, as is BATCH_STEPS.
A change to these, or to anything that they hash, needs a new version and a migration: without one,
every file is taught again.
"""

import hashlib
import itertools
import math
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple
from zlib import crc32

from streamcl.client.session import Producer, Session, accepted, error_code
from streamcl.errors import BadInput, brief
from streamcl_adapters.steps import Run
from streamcl_adapters.tables.formats.rows import Block, Rows, text_of

BATCH_STEPS = 500
_VERSION = 1
_NAMING_ROWS_MAX = 1024
_DISTINCTIVE_ROWS = 64  # Fewer rows could begin any file, so then its path counts too.

NamingRow = tuple[int, list[str] | str]
"""A line, and its cells or the cause for which it is bad."""


class OtherFile(Exception):
    """The file is not the one whose rows this round, named by the argument, has had."""


class Cursor(NamedTuple):
    """The size and the CRC-32 of the rows so far. Half a last line is a prefix of the whole."""

    size: int
    crc: int

    def __str__(self) -> str:
        return f"{self.size}:{self.crc}"


class Progress:
    """The producers of one round of feeding."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.unverified: Cursor | None = None
        """What the service has had, until the file is seen to match. The release stored none."""
        self._cursor = Cursor(0, 0)
        self.batches = Producer(f"{name}-batch")
        self.singles = Producer(f"{name}-single")
        self.singles_after_refusal = Producer(f"{name}-redone")
        self.is_batch_refused = False

    @property
    def steps(self) -> int:
        batches = _used(self.batches) - self.is_batch_refused
        return BATCH_STEPS * batches + _used(self.singles) + _used(self.singles_after_refusal)

    def cursors(self, run: Run) -> list[Cursor]:
        """Take the next steps into the checksum. Returns the cursor after each."""
        if run.op in ("label", "boundary"):
            return [self._cursor] * len(run.samples)
        (size, crc), cursors = self._cursor, []
        for sample in run.samples:
            content = sample.batch.block.contents[sample.row]
            if self.unverified and size + len(content) >= self.unverified.size:
                if crc32(content[: self.unverified.size - size], crc) != self.unverified.crc:
                    raise OtherFile(self.name)
                self.unverified = None
            size, crc = size + len(content), crc32(content, crc)
            cursors.append(Cursor(size, crc))
        self._cursor = Cursor(size, crc)
        return cursors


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


def feed_names(
    first: Sequence[NamingRow],
    path: str,
    options: Mapping[str, object],
    delay: int,
    labels_path: str | None,
) -> list[str]:
    """A feed's name after 1, 2, 4... rows, longest first, since the file may have been shorter.

    It hashes the `repr` of the options that are true, and then for each row the list of its cells
    as text, or the cause for which it is bad.
    """
    given = sorted((key, value) for key, value in options.items() if value)
    settings = repr((given, delay, labels_path and os.path.realpath(labels_path)))
    digest = hashlib.blake2b(settings.encode(errors="replace"), digest_size=16)
    names = []
    for count, (_, content) in enumerate(first[:_NAMING_ROWS_MAX], start=1):
        digest.update(ascii(content).encode())
        if count & (count - 1) == 0:
            own = digest.copy()
            own.update(os.fsencode(os.path.realpath(path)) if count < _DISTINCTIVE_ROWS else b"")
            names.append(f"feed{_VERSION}-{own.hexdigest()}")
    return names[::-1]


def unnamed_progress() -> Progress:
    """For an input that cannot be read again, and so is never resumed."""
    return Progress(f"feed{_VERSION}-{os.urandom(16).hex()}")


def find_progress(
    session: Session, model: str, names: Sequence[str], anew: bool, others: Collection[str]
) -> Progress:
    """The latest round that is not among `others`. If there is none, or with `anew`, a new one."""
    for name in () if anew else names:
        for progress in reversed(list(_rounds(session, model, name))):
            if progress is None:
                raise BadInput(
                    f"this file was fed to {brief(model)} so long ago that the service has "
                    "forgotten how far it got; pass --again to teach all of it"
                )
            if progress.name not in others:
                return progress
    return Progress(f"{names[0]}-{len(list(_rounds(session, model, names[0])))}")


def _rounds(session: Session, model: str, name: str) -> Iterator[Progress | None]:
    for count in itertools.count():
        progress = _fetch_progress(session, model, f"{name}-{count}")
        if progress is not None and not (progress.steps or progress.is_batch_refused):
            return
        yield progress


def _fetch_progress(session: Session, model: str, name: str) -> Progress | None:
    """None if the service has evicted one of its producers."""
    progress = Progress(name)
    batches, after_refusal = progress.batches, progress.singles_after_refusal
    for producer in (batches, progress.singles, after_refusal):
        if producer is after_refusal and not _used(batches):
            return progress
        status = session.call({"op": "status", "model": model, "producer": producer.name})
        if error_code(status) == "unknown_producer":
            return None
        producer.next_seq = accepted(status)["expected"]
        if status["cursor"]:
            cursor = Cursor(*map(int, status["cursor"].split(":")))
            progress.unverified = max(cursor, progress.unverified or cursor)
    # A duplicate of the last batch is answered as the original was.
    last = Producer(batches.name, next_seq=_used(batches))
    duplicate = {"op": "learn", "model": model, "xs": [], "ys": []}
    progress.is_batch_refused = _used(after_refusal) > 0 or not session.call(duplicate, last)["ok"]
    return progress


def _used(producer: Producer) -> int:
    return producer.next_seq - 1
