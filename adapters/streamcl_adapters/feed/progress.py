"""How far a file has been fed to a model, which the service's sequence numbers record.

Nothing is kept on the client. A feed is named after the file's first rows, and has three producers:
one for batches of exactly BATCH_STEPS steps; one for single steps; and one for the single steps
that follow a refused batch, after which it sends no more batches. So the steps done are

    BATCH_STEPS * (batches - 1 if the last was refused) + singles + singles after a refusal.

The service stores the producers' names, so they are a stored format, as is BATCH_STEPS. A change to
either, or to anything that `feed_names` hashes, needs a new version and a migration: without one,
every file is taught again.
"""

import hashlib
import itertools
import os
from collections.abc import Mapping, Sequence

from streamcl.client.session import Producer, Session, accepted, error_code
from streamcl.errors import BadInput, brief
from streamcl_adapters.tables.formats.rows import BadRow, Row

BATCH_STEPS = 500
_VERSION = 1
_NAMING_ROWS_MAX = 1024
_DISTINCTIVE_ROWS = 64  # Fewer rows could begin any file, so then its path counts too.


class Progress:
    """The producers of one round of feeding."""

    def __init__(self, name: str) -> None:
        self.batches = Producer(f"{name}-batch")
        self.singles = Producer(f"{name}-single")
        self.singles_after_refusal = Producer(f"{name}-redone")
        self.is_batch_refused = False

    @property
    def steps(self) -> int:
        batches = _used(self.batches) - self.is_batch_refused
        return BATCH_STEPS * batches + _used(self.singles) + _used(self.singles_after_refusal)


def feed_names(
    first: Sequence[Row | BadRow],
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
    for count, row in enumerate(first[:_NAMING_ROWS_MAX], start=1):
        digest.update(ascii(row.cause if isinstance(row, BadRow) else row.cells).encode())
        if count & (count - 1) == 0:
            own = digest.copy()
            own.update(os.fsencode(os.path.realpath(path)) if count < _DISTINCTIVE_ROWS else b"")
            names.append(f"feed{_VERSION}-{own.hexdigest()}")
    return names[::-1]


def unnamed_progress() -> Progress:
    """For an input that cannot be read again, and so is never resumed."""
    return Progress(f"feed{_VERSION}-{os.urandom(16).hex()}")


def find_progress(session: Session, model: str, names: Sequence[str], anew: bool) -> Progress:
    """The file's latest round of feeding, or with `anew` the one after it."""
    for name in names:
        latest = None
        for count in itertools.count():
            progress = _fetch_progress(session, model, f"{name}-{count}")
            if progress is not None and not (progress.steps or progress.is_batch_refused):
                break
            latest = progress
        if count and anew:
            return Progress(f"{name}-{count}")
        if count and latest is None:
            raise BadInput(
                f"this file was fed to {brief(model)} so long ago that the service has forgotten "
                "how far it got; pass --again to teach all of it"
            )
        if latest is not None:
            return latest
    return Progress(f"{names[0]}-0")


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
    # A duplicate of the last batch is answered as the original was.
    last = Producer(batches.name, next_seq=_used(batches))
    duplicate = {"op": "learn", "model": model, "xs": [], "ys": []}
    progress.is_batch_refused = _used(after_refusal) > 0 or not session.call(duplicate, last)["ok"]
    return progress


def _used(producer: Producer) -> int:
    return producer.next_seq - 1
