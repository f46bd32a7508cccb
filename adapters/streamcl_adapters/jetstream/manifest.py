"""What a shard's write-ahead log says, with no I/O: each model's objects, and its records since.

A commit is a list of items, and is atomic. Items are stored by position, so their tags and the
order of their fields are the format.
"""

from collections.abc import Collection, Iterator

import msgspec
from msgspec import Struct, structs

MESSAGES_MAX = 2**14
"""A successor need read no further back, however long a quiet model goes without a checkpoint."""


class ObjectRef(Struct, array_like=True, frozen=True):
    name: str
    nuid: str
    """Names the subject of its chunks."""
    chunks: int
    index: "ObjectRef | None" = None
    """An archive with parts has this further object, which lists them."""


class _Item(Struct, array_like=True):
    model: str


class Records(_Item, tag="Entries"):
    """The service's log records, as it encoded them. They replace any from `position` on."""

    position: int
    records: list[bytes]


class ModelObjects(_Item, tag="Files"):
    """All of a model's objects. The checkpoint holds the first `position` records."""

    position: int = 0
    checkpoint: ObjectRef | None = None
    checkpoint_time: float | None = None
    snapshots: dict[int, ObjectRef] = {}


class Erased(_Item, tag="Erased"):
    """Nothing that came before of this model counts."""


Item = Records | ModelObjects | Erased

encode_commit = msgspec.msgpack.Encoder().encode
decode_commit = msgspec.msgpack.Decoder(list[Item]).decode


class ModelManifest(Struct):
    """What is stored of one model."""

    objects: ModelObjects
    objects_seq: int | None = None
    """Where in the stream `objects` was last stated."""
    tail: list[tuple[int, Records]] = []
    """What follows the checkpoint, each with its place in the stream."""

    @property
    def end(self) -> int:
        """The position of the next record."""
        if not self.tail:
            return self.objects.position
        return self.tail[-1][1].position + len(self.tail[-1][1].records)

    def records(self) -> list[bytes]:
        return [record for _, part in self.tail for record in part.records]

    def keep(self, positions: range) -> None:
        self.tail = [(seq, part) for seq, part in self.tail if part.position in positions]


class Manifest:
    def __init__(self) -> None:
        self.by_model: dict[str, ModelManifest] = {}

    @property
    def tail_bytes(self) -> int:
        """How much a successor would have to replay. Any thread may ask."""
        return sum(sum(map(len, held.records())) for held in list(self.by_model.values()))

    def of(self, model: str) -> ModelManifest:
        return self.by_model.get(model) or ModelManifest(ModelObjects(model))

    def apply(self, seq: int, commit: list[Item]) -> None:
        for item in commit:
            held = self.by_model[item.model] = self.of(item.model)
            if isinstance(item, Records):
                if held.tail and item.position < held.end:
                    held.keep(range(item.position))
                held.tail.append((seq, item))
            elif isinstance(item, ModelObjects):
                held.objects, held.objects_seq = item, seq
                held.keep(range(item.position, held.end))
            else:
                del self.by_model[item.model]

    def plan_trim(self, next_seq: int, failed: Collection[str]) -> tuple[int, list[Item]]:
        """Where the stream may begin, once a commit has stated again what would go with the rest.

        A `failed` model will have no checkpoint, so its records move up and hold nothing back.
        """
        tails = {name: held.tail for name, held in self.by_model.items() if held.tail}
        start = min((t[0][0] for name, t in tails.items() if name not in failed), default=next_seq)
        start = max(start, next_seq - MESSAGES_MAX)
        commit: list[Item] = []
        for name, held in self.by_model.items():
            if held.objects_seq is not None and held.objects_seq < start:
                commit.append(held.objects)
            if held.tail and held.tail[0][0] < start:
                commit.append(Records(name, held.tail[0][1].position, held.records()))
        return start, commit

    def first_needed(self, next_seq: int) -> int:
        """Where the stream may begin as it is."""
        models = self.by_model.values()
        seqs = [held.tail[0][0] for held in models if held.tail]
        return min(seqs + [held.objects_seq or next_seq for held in models], default=next_seq)

    def checkpoints(self) -> dict[str, ObjectRef]:
        return {n: ref for n, held in self.by_model.items() if (ref := held.objects.checkpoint)}

    def refs(self) -> Iterator[ObjectRef]:
        for held in self.by_model.values():
            yield from held.objects.snapshots.values()
        yield from self.checkpoints().values()


def fall_back(
    held: ModelManifest, commits: list[tuple[int, list[Item]]], lost: Collection[ObjectRef]
) -> list[Item]:
    """State a model anew, from its last checkpoint that is not lost. Empty if the log cannot."""
    name, earlier = held.objects.model, Manifest()
    for seq, commit in commits:
        own = [item for item in commit if item.model == name]
        earlier.apply(
            seq, [i for i in own if not isinstance(i, ModelObjects) or i.checkpoint not in lost]
        )
    found = earlier.of(name)
    position, records = found.objects.position, found.records()
    if position + len(records) != held.end:
        return []
    objects = structs.replace(found.objects, snapshots=held.objects.snapshots)
    return [Erased(name), objects, Records(name, position, records)]
