"""What a new model can begin as: another model, the config's saved file, or an imported one."""

from collections.abc import Callable, Mapping
from functools import partial

from streamcl.errors import BadFile, BadInput, brief
from streamcl.model import Model, State
from streamcl.results import Kind
from streamcl.service.core.archives import pack_model, unpack_model
from streamcl.service.core.entries import Copied
from streamcl.service.core.settings import Defaults
from streamcl.service.core.slot import Slot
from streamcl.service.core.steps import Steps, aside
from streamcl.wire.refusals import Refused

Fetch = Callable[[str], Steps[bytes | None]]
"""Gives the archive of a model that is held elsewhere, or else sees that it is not idle."""

_Original = tuple[Model, Kind | None]


class Originals:
    """`saved` is the content of the file that the defaults name."""

    def __init__(
        self, slots: Mapping[str, Slot], defaults: Defaults, fetch: Fetch, saved: bytes | None
    ) -> None:
        self._slots = slots
        self._fetch = fetch
        self._base = defaults.copy_of
        self.default_name = defaults.copy_of or str(defaults.from_file)
        self._saved = None if saved is None else unpack_model(saved, self.default_name)
        self._fetched: tuple[bytes, _Original] | None = None  # The latest, to unpack it only once.

    def has_default(self, name: str) -> bool:
        """Whether a model of this name begins as a copy, unless it is told otherwise."""
        return self._saved is not None or self._base not in (None, name)

    def default_model(self, name: str) -> Steps[Model | None]:
        """That original, if it is there. It may be asked to predict, and nothing else."""
        found = (yield from self._find(None)) if self.has_default(name) else None
        return None if found is None else found[0]

    def copy(self, name: str | None, wanted: Kind | None) -> Steps[tuple[Model, Copied]]:
        """Of the named model, or with None of the default. `wanted` is for one with no kind."""
        found = yield from self._find(name)
        if found is None:
            raise Refused(
                f"there is no model {brief(name or self._base)} to copy; "
                "create or teach that one first",
                "unknown_model",
            )
        model, kind = found
        # Its own jobs carry on meanwhile, so its state is taken now and not on another thread.
        return (yield from aside(partial(_warm_start, model.state(), kind, wanted)))

    def _find(self, name: str | None) -> Steps[_Original | None]:
        name = name or self._base
        if name is None:
            return self._saved
        try:
            archive = yield from self._fetch(name)
        except Refused as error:
            if error.code != "unknown_model":
                raise
            return None
        if archive is None:
            slot = self._slots.get(name)
            return None if slot is None or slot.model is None else (slot.model, slot.books.kind)
        if self._fetched is None or self._fetched[0] != archive:
            origin = f"model {brief(name)}"
            self._fetched = archive, (yield from aside(partial(unpack_model, archive, origin)))
        return self._fetched[1]


def _warm_start(state: State, kind: Kind | None, wanted: Kind | None) -> tuple[Model, Copied]:
    model = Model.from_state(state)
    model.forget_sources()
    if kind is None and wanted is not None:
        model, kind = model.with_kind(wanted), wanted
    return model, Copied(pack_model(model.state(), kind), kind)


def imported(archive: bytes | bytearray) -> tuple[Model, Copied]:
    """A client's file, exactly as it was saved. Whatever goes wrong with it is the file's fault."""
    try:
        model, kind = unpack_model(bytes(archive), "the imported file")
        model.report()
        return model, Copied(pack_model(model.state(), kind), kind)
    except BadInput:
        raise
    except Exception as error:
        raise BadFile(f"the imported file cannot be used here: {brief(error)}") from error
