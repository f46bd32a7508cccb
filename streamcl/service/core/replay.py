"""Rebuild a model's entry from its checkpoint and the log records that followed."""

from time import monotonic

from msgspec import Raw, Struct, msgpack

from streamcl import migrations
from streamcl.errors import BadFile
from streamcl.service.core.entry import ModelEntry
from streamcl.service.core.operations import decode_record
from streamcl.service.core.steps import UNPACED, finish
from streamcl.storage.model_folder import StoredModel


class _Stamp(Struct, array_like=True):
    """A record of any format, read only for its version."""

    time: Raw
    mutation: Raw
    sequenced: Raw
    version: int = migrations.UNSTAMPED


_decode_stamp = msgpack.Decoder(_Stamp).decode


class ReplayFailed(BadFile):
    """The error for a model whose files are sound, and yet cannot be rebuilt from them."""


def replay(stored: StoredModel, remedy: str) -> ModelEntry:
    """Rebuild an entry, with its report up to date. `remedy` ends the message of a failure."""
    try:
        return _replayed(stored)
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise ReplayFailed(f"it could not be rebuilt ({cause}); {remedy}") from error


def _replayed(stored: StoredModel) -> ModelEntry:
    entry = ModelEntry(stored.name)
    if stored.checkpoint is not None:
        version, state = stored.checkpoint
        entry.restore(stored.position, migrations.checkpoint(state, version))
    entry.checkpoint_time = stored.checkpoint_time
    began = monotonic()
    for record in map(decode_record, map(_migrated, stored.records)):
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
