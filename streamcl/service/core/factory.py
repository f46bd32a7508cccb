"""Making models: on first use, by `create` or `import`, as a copy or a merge, and their kind."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

from streamcl.errors import BadFile, BadInput, brief
from streamcl.model import (
    Model,
    Options,
    State,
    check_options,
    new_model,
    restored_model,
    with_kind,
)
from streamcl.model.merging import merged_state
from streamcl.results import Kind
from streamcl.service.core.encoders import Encoders
from streamcl.service.core.entry import ModelEntry
from streamcl.service.core.records import PreparedMutation
from streamcl.service.core.settings import Defaults
from streamcl.service.core.steps import Pace, Steps, T, done, offload
from streamcl.storage.saved_model import pack_model, unpack_model
from streamcl.wire.refusals import Refused, Reply
from streamcl.wire.replies import ModelInfo
from streamcl.wire.requests import Create, Merge


class Catalog(Protocol):
    """What the core may ask of the registry."""

    @property
    def loaded(self) -> Mapping[str, ModelEntry]: ...

    @property
    def failed(self) -> Mapping[str, str]: ...

    def count(self) -> int:
        """How many models count toward the limit."""

    def listing(self) -> list[ModelInfo]: ...

    def fetch(self, name: str) -> Steps[bytes | None]:
        """Give the archive of a model that is held elsewhere, or else see that it is not idle."""

    def discard(self, entry: ModelEntry) -> Steps[None]:
        """Remove all that is stored of a model that is failed or faulted."""


class _Creation(PreparedMutation[Model]):
    if TYPE_CHECKING:  # Each subclass has the field, in the place where it is stored.
        kind: Kind | None

    def apply(self, entry: ModelEntry, now: float, pace: Pace) -> Steps[Reply]:
        entry.install(self.prepared(entry, now), self.kind)
        entry.metadata.created_time = entry.metadata.created_time or now
        if self.kind is not None:
            entry.events.append(("created", f"a new {self.kind}"))
        return done({})


class Opened(_Creation, tag="Opened"):
    """A new model, with its options resolved. With no kind, it waits for a label to decide."""

    kind: Kind | None
    options: dict[str, Any]

    def prepare(self, entry: ModelEntry, now: float) -> Model:
        return self.build()

    def build(self) -> Model:
        return new_model(self.kind or "classifier", Options.parse(self.options))


class Decided(_Creation, tag="Decided"):
    """The kind of a model that had none. It keeps its tasks and all that it observed."""

    kind: Kind

    def prepare(self, entry: ModelEntry, now: float) -> Model:
        return with_kind(entry.existing_model(), self.kind)


class Copied(_Creation, tag="Copied"):
    """A copy, a merge or an import."""

    archive: bytes
    kind: Kind | None

    def prepare(self, entry: ModelEntry, now: float) -> Model:
        return unpack_model(self.archive, "the write-ahead log")[0]


_Original = tuple[Model, Kind | None]


class ModelFactory:
    """The maker of new models. `saved` is the content of the file that the defaults name."""

    def __init__(
        self,
        catalog: Catalog,
        defaults: Defaults,
        saved: bytes | None,
        models_max: int,
        encoders: Encoders,
    ) -> None:
        self._catalog = catalog
        self._defaults = defaults
        self._encoders = encoders
        self._models_max = models_max
        self._default_name = defaults.copy_of or str(defaults.from_file)
        self._saved = None if saved is None else unpack_model(saved, self._default_name)
        self._fetched: tuple[bytes, _Original] | None = None  # The latest, to unpack it only once.
        self._blank = self._opened(defaults.kind, {}).build()

    def stand_in(self, name: str) -> Steps[Model]:
        """The model that this name would begin as. It may be asked to predict, and nothing else."""
        found = (yield from self._find(None)) if self._has_original(name) else None
        return self._blank if found is None else found[0]

    def check_create(self, entry: ModelEntry, request: Create) -> Steps[_Creation | None]:
        model, kind, options = entry.model, request.kind, request.options
        if model is not None and entry.metadata.kind is None and self._suits(model, request):
            return _decide(model, kind or self._defaults.kind)
        if request.copy_of or (self._has_original(entry.name) and not options):
            return self._if_vacant(entry, self._copy(request.copy_of, kind, options))
        return self._if_vacant(entry, self._build(kind, options or {}))

    def check_import(self, entry: ModelEntry, archive: bytes | bytearray) -> Steps[Copied]:
        made = yield from self._if_vacant(entry, offload(partial(_imported, archive)))
        if (options := made.prepared(entry, 0).options).encoder:
            self._encoders.find(options)
        return made

    def check_merge(self, entry: ModelEntry, request: Merge) -> Steps[Copied]:
        return self._if_vacant(entry, self._merge(request))

    def ensure_model(
        self,
        entry: ModelEntry,
        kind: Kind | None,
        now: float,
        trial: Callable[[Model], object],
        first_label: Any = None,
    ) -> Steps[Model]:
        """The entry's model, made now if need be. If `trial` refuses a new one, none is made."""
        model, made = entry.model, list[_Creation]()
        if model is not None and (entry.metadata.kind or (kind is None and first_label is None)):
            check_kind(entry.name, entry.metadata.kind, kind)
            return model
        self._check_room(entry)
        if model is None:
            is_copy = self._has_original(entry.name)
            made.append((yield from self._copy(None, kind) if is_copy else self._build(kind, {})))
            model = made[0].prepared(entry, now)
        if not (made and made[0].kind):
            kind = kind or (None if first_label is None else kind_of(first_label))
            if decided := (yield from _decide(model, kind)):
                made.append(decided)
                model = decided.prepared(entry, now)
        yield from offload(partial(trial, model))
        self._check_room(entry)
        for mutation in made:
            entry.commit(now, mutation)
        return model

    def _options(self, given: dict[str, Any]) -> dict[str, Any]:
        return self._encoders.pinned(Options.parse(self._defaults.options | given)).as_dict()

    def _opened(self, kind: Kind | None, given: dict[str, Any]) -> Opened:
        """Describe a new model. A forecast is a regressor, as no label could decide its kind."""
        options = self._options(given)
        return Opened(kind=kind or ("regressor" if options["forecast"] else None), options=options)

    def _suits(self, model: Model, request: Create) -> bool:
        """Whether the model is what the request asks for, but for its kind."""
        return request.copy_of is None and (
            not request.options or self._options(request.options) == model.options.as_dict()
        )

    def _has_original(self, name: str) -> bool:
        """Whether a model of this name begins as a copy, unless it is told otherwise."""
        return self._saved is not None or self._defaults.copy_of not in (None, name)

    def _build(self, kind: Kind | None, options: dict[str, Any]) -> Steps[Opened]:
        kind = kind or self._defaults.kind
        check_options(kind, options)
        opened = self._opened(kind, options)
        return opened.given((yield from offload(opened.build)))

    def _copy(
        self, name: str | None, wanted: Kind | None, options: dict[str, Any] | None = None
    ) -> Steps[Copied]:
        """Copy the named model, or with None the default. `wanted` is for one with no kind."""
        original, kind = yield from self._require(name, "copy")
        # Its own jobs carry on meanwhile, so its state is taken now and not on another thread.
        start = partial(_warm_start, original.state(), kind, wanted, options)
        copied = yield from offload(start)
        check_kind(name or self._default_name, copied.kind, wanted)
        return copied

    def _merge(self, request: Merge) -> Steps[Copied]:
        base, copies = (yield from self._require(request.base, "merge"))[0].state(), {}
        for name in request.models:
            copies[f"model {brief(name)}"] = (yield from self._require(name, "merge"))[0].state()
        return (yield from offload(partial(_merged, base, copies)))

    def _require(self, name: str | None, purpose: str) -> Steps[_Original]:
        found = yield from self._find(name)
        if found is None:
            raise Refused(
                f"there is no model {brief(name or self._defaults.copy_of)} to {purpose}; "
                "create or teach that one first",
                "unknown_model" if name else "base_missing",
            )
        return found

    def _find(self, name: str | None) -> Steps[_Original | None]:
        name = name or self._defaults.copy_of
        if name is None:
            return self._saved
        try:
            archive = yield from self._catalog.fetch(name)
        except Refused as error:
            if error.code != "unknown_model":
                raise
            return None
        if archive is None:
            entry = self._catalog.loaded.get(name)
            if entry is None or entry.model is None:
                return None
            return entry.model, entry.metadata.kind
        if self._fetched is None or self._fetched[0] != archive:
            origin = f"model {brief(name)}"
            self._fetched = archive, (yield from offload(partial(unpack_model, archive, origin)))
        return self._fetched[1]

    def _if_vacant(self, entry: ModelEntry, making: Steps[T]) -> Steps[T]:
        """Make a model, which may replace only one that has no kind and has observed nothing."""
        if entry.metadata.kind is None:
            yield from entry.refresh_report()
        if entry.metadata.kind is not None or entry.report.readings:
            raise Refused(
                f"model {brief(entry.name)} exists; drop it first, or use another name",
                "model_exists",
            )
        self._check_room(entry)
        made = yield from making
        self._check_room(entry)  # Again, since others may have been made in the meantime.
        return made

    def _check_room(self, entry: ModelEntry) -> None:
        if entry.model is None and self._catalog.count() >= self._models_max:
            raise Refused(
                f"model {brief(entry.name)} would be one more than the limit of "
                f"{self._models_max:,} models; drop one, or raise limits.models",
                "model_limit",
            )


def _decide(model: Model, kind: Kind | None) -> Steps[Decided | None]:
    if kind is None:
        return None
    return Decided(kind).given((yield from offload(partial(with_kind, model, kind))))


def _warm_start(
    state: State, kind: Kind | None, wanted: Kind | None, options: dict[str, Any] | None
) -> Copied:
    """A copy with other options is tried on the same machines. A plain one serves others."""
    model = restored_model(state)
    if options:
        model = model.configured(options)
    else:
        model.forget_sources()
    if kind is None and wanted is not None:
        model, kind = with_kind(model, wanted), wanted
    return _copied(model, kind)


def _merged(base: State, copies: dict[str, State]) -> Copied:
    model = restored_model(merged_state(base, copies))
    return _copied(model, model.kind)


def _imported(archive: bytes | bytearray) -> Copied:
    """Take a client's saved model as it is. Whatever goes wrong with it is the file's fault."""
    try:
        model, kind = unpack_model(bytes(archive), "the imported file")
        model.report()
        return _copied(model, kind)
    except BadInput:
        raise
    except Exception as error:
        raise BadFile(f"the imported file cannot be used here: {brief(error)}") from error


def _copied(model: Model, kind: Kind | None) -> Copied:
    return Copied(archive=pack_model(model.state(), kind), kind=kind).given(model)


def check_kind(name: str, actual: Kind | None, asked: Kind | None) -> None:
    if asked is not None and actual not in (None, asked):
        raise Refused(
            f"'kind' is {asked!r}, but model {brief(name)} is a {actual}; "
            "leave 'kind' out, or use another model",
            "wrong_kind",
        )


def kind_of(label: Any) -> Kind:
    """Infer a model's kind from its first label.

    >>> kind_of("worn"), kind_of(True), kind_of(20.5), kind_of({"torque": 3})
    ('classifier', 'classifier', 'regressor', 'regressor')
    """
    if isinstance(label, str | bool):
        return "classifier"
    if isinstance(label, int) or (isinstance(label, float) and label.is_integer()):
        raise Refused(
            f"the first label is {brief(label)}, and a whole number could be a class or a "
            'quantity; set "kind" to "classifier" or "regressor" in the request, in '
            "Client(kind=...), or with `streamcl serve --kind`",
            "kind_needed",
        )
    return "regressor"
