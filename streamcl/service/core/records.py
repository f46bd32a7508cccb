"""The records of the write-ahead log, and the other writes that the core asks of a store.

A record is a stored format: an array of its fields in order, led for a mutation by its `tag`.
Never change a tag. To change the fields, add a step to `streamcl.migrations`.
"""

from typing import TYPE_CHECKING, Generic, Self, TypeVar

import msgspec
from msgspec import Struct

from streamcl.migrations import FORMAT
from streamcl.service.core.dedup import Sequenced
from streamcl.service.core.settings import Limits
from streamcl.service.core.steps import Pace, Steps, done
from streamcl.storage.archive import Tree
from streamcl.wire.refusals import Reply

if TYPE_CHECKING:
    from streamcl.service.core.entry import ModelEntry

P = TypeVar("P")
M = TypeVar("M")


class Mutation(Struct, array_like=True):
    """A change to a model. It holds all that its replay needs, whatever a clock or config said."""

    def apply(self, entry: "ModelEntry", now: float, pace: Pace) -> Steps[Reply]:
        """Make the change, live or in replay, and give the reply's own fields.

        It may raise BadInput only before it has changed anything.
        """
        raise NotImplementedError


class PreparedMutation(Mutation, Generic[P], dict=True):
    """A mutation that derives something costly from its fields, such as a model or decoded rows.

    A live request has that from its check, and hands it over with `given`. Replay calls `prepare`.
    """

    def prepare(self, entry: "ModelEntry", now: float) -> P:
        raise NotImplementedError

    def given(self, prepared: P) -> Self:
        self.__dict__["given_value"] = prepared  # Outside the fields, so that it is not stored.
        return self

    def prepared(self, entry: "ModelEntry", now: float) -> P:
        given: P | None = self.__dict__.get("given_value")
        return self.prepare(entry, now) if given is None else given


class Limited(Mutation, tag="Limited"):
    """The limits that hold from here on. Every log begins with one."""

    limits: Limits

    def apply(self, entry: "ModelEntry", now: float, pace: Pace) -> Steps[Reply]:
        entry.metadata.limits = self.limits
        return done({})


class Record(Struct, Generic[M], array_like=True):
    """One entry of the log. With no mutation, it only uses up a sequence number."""

    time: float
    mutation: M | None
    sequenced: Sequenced | None
    version: int = FORMAT


encode_record = msgspec.msgpack.Encoder().encode


class SaveSnapshot(Struct):
    number: int
    state: Tree


class KeepSnapshots(Struct):
    """A write that lets the store remove every snapshot but these."""

    numbers: set[int]


class SaveCheckpoint(Struct):
    position: int
    state: Tree
    keep_previous: bool
    required: bool
    """Whether a request waits for it. If not, the log is enough to carry on with."""


class Sync(Struct):
    """A write that makes the records so far durable. Until then, or a file, they need not be."""


class Erase(Struct):
    """A write that lets the store remove all that it holds under this name."""


Write = bytes | SaveSnapshot | KeepSnapshots | SaveCheckpoint | Sync | Erase
"""Bytes are an encoded record. A store carries out each model's writes in order."""
