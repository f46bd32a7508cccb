"""Which arrays of a checkpoint or a snapshot are stored apart from it, as parts.

A part is known by the hash of its content, and a store writes only those that it lacks. So what
has not changed is not written again.
"""

from streamcl.migrations import FORMAT
from streamcl.sensing.segments import SEGMENTS
from streamcl.storage.archive import (
    MODEL_FORM,
    ReadPart,
    Tree,
    WritePart,
    arrays_of,
    pack_state,
    unpack_state,
)

CHECKPOINT_FORM = "streamcl-checkpoint"
PART_BYTES_MIN = 2**16
SNAPSHOT_BACKLOG_BYTES_MAX = 2**20


def pack_checkpoint(state: Tree, write_part: WritePart) -> bytes:
    arrays = arrays_of(state)
    apart = {
        place for place, array in arrays if SEGMENTS in place or array.nbytes >= PART_BYTES_MIN
    }
    return pack_state(CHECKPOINT_FORM, FORMAT, state, dict.fromkeys(apart, write_part))


def pack_snapshot(state: Tree, write_part: WritePart) -> bytes:
    """Encode a snapshot as a saved model, which is whole but for a large backlog."""
    sizes = {place: array.nbytes for place, array in arrays_of(state) if SEGMENTS in place}
    apart = sizes if sum(sizes.values()) > SNAPSHOT_BACKLOG_BYTES_MAX else {}
    return pack_state(MODEL_FORM, FORMAT, state, dict.fromkeys(apart, write_part))


def whole_snapshot(content: bytes, origin: str, read_part: ReadPart) -> bytes:
    """Join a snapshot and its parts into a saved model that needs none."""
    version, state = unpack_state(content, MODEL_FORM, FORMAT, origin, read_part)
    return pack_state(MODEL_FORM, version, state)
