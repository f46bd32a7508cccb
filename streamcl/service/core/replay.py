"""Rebuild a model's entry from its checkpoint and the log records that followed."""

from collections.abc import Iterable
from time import monotonic

from msgspec import Raw, Struct, msgpack

from streamcl import migrations
from streamcl.service.core.entry import ModelEntry
from streamcl.service.core.operations import decode_record
from streamcl.service.core.steps import UNPACED, finish
from streamcl.storage.archive import Versioned


class _Stamp(Struct, array_like=True):
    """A record of any format, read only for its version."""

    time: Raw
    mutation: Raw
    sequenced: Raw
    version: int = migrations.UNSTAMPED


_decode_stamp = msgpack.Decoder(_Stamp).decode


def replay(
    name: str,
    checkpoint: Versioned | None,
    position: int,
    records: Iterable[bytes],
    checkpoint_time: float | None = None,
) -> ModelEntry:
    """The entry comes with its report up to date."""
    entry = ModelEntry(name)
    if checkpoint is not None:
        version, state = checkpoint
        entry.restore(position, migrations.checkpoint(state, version))
    entry.checkpoint_time = checkpoint_time
    began = monotonic()
    for record in map(decode_record, map(_migrated, records)):
        if record.mutation is not None:
            finish(record.mutation.apply(entry, record.time, UNPACED))
        entry.log(record.time, record.mutation, record.sequenced)
        entry.writes.clear()  # They were stored the first time, and the events were published.
        entry.events.clear()
    entry.predictions = entry.warnings.unknown_inputs = 0  # Of this process's answers alone.
    entry.replay_s = monotonic() - began
    entry.pending.resume_clock(entry.metadata.limits)
    finish(entry.refresh_report())
    entry.events.clear()
    return entry


def _migrated(record: bytes) -> bytes:
    version = _decode_stamp(record).version
    return record if version == migrations.FORMAT else migrations.record(record, version)
