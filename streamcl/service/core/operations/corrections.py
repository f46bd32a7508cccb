"""Corrections rename a class, change options, or take samples back.

Each builds a successor on another thread while the model in use predicts, and can be undone.
"""

from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict

from streamcl.errors import BadInput, brief
from streamcl.model import Model, restored_model
from streamcl.model.origins import Selection, feed_tag
from streamcl.results import Label, Retraction
from streamcl.schema.labels import check_new_class_name
from streamcl.service.core.entry import ModelEntry
from streamcl.service.core.operations.base import Change, Checked
from streamcl.service.core.operations.history import install_successor, save_undo
from streamcl.service.core.records import PreparedMutation
from streamcl.service.core.steps import Pace, Steps, done, offload
from streamcl.wire import requests as wire
from streamcl.wire.refusals import Reply
from streamcl.wire.replies import SnapshotInfo


class _Correction(PreparedMutation[Model]):
    if TYPE_CHECKING:  # Each subclass has the field, in the place where it is stored.
        undo: SnapshotInfo

    def apply(self, entry: ModelEntry, now: float, pace: Pace) -> Steps[Reply]:
        return done(install_successor(entry, self.prepared(entry, now), self.undo))


class Rename(Change):
    """The operation that renames a class, or merges it into another."""

    request: wire.Rename
    role = "admin"

    def check(self, entry: ModelEntry, now: float) -> Checked:
        old, new = self.request.old, self.request.new
        check_new_class_name(new)
        renamed = yield from offload(partial(_after_renaming, entry.existing_model(), old, new))
        undo = yield from save_undo(entry, "rename", f"class {brief(old)} is now {brief(new)}", now)
        return Renamed(old=old, new=new, undo=undo).given(renamed)


class Renamed(_Correction, tag="Renamed"):
    old: Label
    new: Label
    undo: SnapshotInfo

    def prepare(self, entry: ModelEntry, now: float) -> Model:
        return _after_renaming(entry.existing_model(), self.old, self.new)


class Configure(Change):
    request: wire.Configure
    role = "admin"

    def check(self, entry: ModelEntry, now: float) -> Checked:
        model, options = entry.existing_model(), self.request.options
        configured = yield from offload(partial(model.configured, options))
        if not (changed := configured.options.differences(model.options)):
            return {"undo": None}
        message = ", ".join(f"{name} is now {brief(value)}" for name, value in changed.items())
        undo = yield from save_undo(entry, "configure", message, now)
        return Configured(options=options, undo=undo).given(configured)


class Configured(_Correction, tag="Configured"):
    options: dict[str, Any]
    undo: SnapshotInfo

    def prepare(self, entry: ModelEntry, now: float) -> Model:
        return entry.existing_model().configured(self.options)


class Retract(Change):
    request: wire.Retract
    role = "admin"

    @classmethod
    def least_role(cls, request: wire.Retract, has_model: bool) -> wire.Role:
        return "teach" if request.fed else cls.role

    def check(self, entry: ModelEntry, now: float) -> Checked:
        request = self.request
        selection = Selection.checked(request.source, request.start, request.end)
        if request.fed:
            if request.producer is None:
                raise BadInput("'fed' takes back what a producer fed; give 'producer' and 'seq'")
            selection = selection._replace(source=request.source, tag=feed_tag(request.producer))
        successor, counts = yield from offload(partial(entry.existing_model().retracted, selection))
        if not counts.retracted:
            return asdict(counts) | {"undo": None}
        undo = yield from save_undo(entry, "retract", str(counts), now)
        return Retracted(selection=selection, counts=counts, undo=undo).given(successor)


class Retracted(_Correction, tag="Retracted"):
    selection: Selection
    counts: Retraction
    undo: SnapshotInfo

    def prepare(self, entry: ModelEntry, now: float) -> Model:
        return entry.existing_model().retracted(self.selection)[0]

    def apply(self, entry: ModelEntry, now: float, pace: Pace) -> Steps[Reply]:
        return asdict(self.counts) | (yield from super().apply(entry, now, pace))


def _after_renaming(model: Model, old: Label, new: Label) -> Model:
    successor = restored_model(model.state())
    successor.rename_class(old, new)
    return successor
