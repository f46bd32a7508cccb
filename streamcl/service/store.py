"""What the dispatcher needs of whatever makes its models durable."""

import errno
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol

from msgspec import Struct

from streamcl.errors import BadFile
from streamcl.service.core.entry import ModelEntry
from streamcl.service.core.records import Write
from streamcl.wire.refusals import Refused


class Receipt(Struct):
    """How one model's writes went."""

    stored: int = 0
    """How many of them, from the first, were carried out."""
    error: Exception | None = None
    """Why the rest are not. The model in memory is then ahead of what is stored."""
    checkpointed: bool = False
    checkpoint_error: Exception | None = None


class Store(Protocol):
    """A durable store of models. Calls may block, and after `recover` come from helper threads."""

    def recover(self) -> Iterator[tuple[str, ModelEntry | BadFile]]:
        """Each stored model in turn, or why it has failed."""

    def write_group(self, group: Mapping[str, Sequence[Write]]) -> list[Receipt]:
        """Carry out each model's writes in order, and give a receipt for each. It never raises.

        Consecutive records, and the sync after them, are stored all together or not at all.
        """

    def load(self, name: str) -> ModelEntry:
        """What is durable of a model that has no write under way. BadFile marks it as failed."""

    def try_writing(self, name: str) -> None:
        """Raise unless the model's next write is likely to succeed."""

    def discard(self, name: str) -> None:
        """Remove all of a model that has no write under way, even if there is no room to write."""

    def read_snapshot(self, name: str, number: int) -> tuple[bytes, str]:
        """A snapshot's archive and, for messages, its origin."""


def as_refusal(error: Exception) -> Refused:
    """What to tell a client whose request the store has failed."""
    number = error.errno if isinstance(error, OSError) else None
    cause = os.strerror(number) if number else type(error).__name__
    if number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        fix = "free some, as `streamcl drop` does, then resend"
        return Refused(f"the service's disk is full ({cause}); {fix}", "disk_full")
    return Refused(f"the service cannot write its state ({cause}); resend later", "storage_failed")
