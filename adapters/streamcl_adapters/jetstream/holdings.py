"""What a shard's journal says, with no I/O: each model's files, and its entries since.

A record is a list of items, and is there whole or not at all. These are a stored format.
"""

from collections.abc import Collection, Iterator

import msgspec
from msgspec import Struct

from streamcl_adapters.jetstream.objects import Blob


class _Item(Struct, array_like=True, tag=True):
    model: str


class Entries(_Item):
    """The service's own journal entries. They replace any from `position` on."""

    position: int
    entries: list[bytes]


class Files(_Item):
    """All of a model's objects. The checkpoint holds the first `position` entries."""

    position: int = 0
    checkpoint: Blob | None = None
    checkpoint_time: float | None = None
    snapshots: dict[int, Blob] = {}


class Erased(_Item):
    pass


Item = Entries | Files | Erased

encode_record = msgspec.msgpack.Encoder().encode
decode_record = msgspec.msgpack.Decoder(list[Item]).decode


class Holding(Struct):
    files: Files
    files_seq: int | None = None
    """Where in the stream `files` was last stated."""
    tail: list[tuple[int, Entries]] = []
    """What follows the checkpoint, each with its place in the stream."""

    @property
    def end(self) -> int:
        """The position of the next entry."""
        if not self.tail:
            return self.files.position
        return self.tail[-1][1].position + len(self.tail[-1][1].entries)

    def entries(self) -> list[bytes]:
        return [entry for _, part in self.tail for entry in part.entries]


class Holdings:
    def __init__(self) -> None:
        self.by_model: dict[str, Holding] = {}
        self.tail_bytes = 0
        """How much a successor would have to replay."""

    def of(self, model: str) -> Holding:
        return self.by_model.get(model) or Holding(Files(model))

    def apply(self, seq: int, record: list[Item]) -> None:
        for item in record:
            holding = self.by_model[item.model] = self.of(item.model)
            if isinstance(item, Entries):
                if holding.tail and item.position < holding.end:
                    self._keep(holding, range(item.position))
                holding.tail.append((seq, item))
                self.tail_bytes += sum(map(len, item.entries))
            elif isinstance(item, Files):
                holding.files, holding.files_seq = item, seq
                self._keep(holding, range(item.position, holding.end))
            else:
                self._keep(holding, range(0))
                del self.by_model[item.model]

    def plan_trim(self, next_seq: int, stuck: Collection[str]) -> tuple[int, list[Item]]:
        """Where the stream may begin, once a record has stated again what would go with the rest.

        A `stuck` model will have no checkpoint, so its entries move up and hold nothing back.
        """
        tails = {name: held.tail for name, held in self.by_model.items() if held.tail}
        start = min((t[0][0] for name, t in tails.items() if name not in stuck), default=next_seq)
        record: list[Item] = []
        for name, held in self.by_model.items():
            if held.files_seq is not None and held.files_seq < start:
                record.append(held.files)
            if held.tail and held.tail[0][0] < start:
                record.append(Entries(name, held.tail[0][1].position, held.entries()))
        return start, record

    def blobs(self) -> Iterator[Blob]:
        for held in self.by_model.values():
            yield from held.files.snapshots.values()
            if held.files.checkpoint is not None:
                yield held.files.checkpoint

    def _keep(self, holding: Holding, positions: range) -> None:
        gone = [part for _, part in holding.tail if part.position not in positions]
        self.tail_bytes -= sum(len(entry) for part in gone for entry in part.entries)
        holding.tail = [(seq, part) for seq, part in holding.tail if part.position in positions]
