"""Making models: on first use, by `create` or `import`, as a copy, and deciding their kind."""

from collections.abc import Callable, Mapping, Sized
from functools import partial
from typing import Any

from streamcl.errors import BadInput, OverLimit, brief
from streamcl.model import Model, Options
from streamcl.results import Kind
from streamcl.service.core.entries import Copied, Decided, Opened
from streamcl.service.core.originals import Originals, imported
from streamcl.service.core.settings import Defaults
from streamcl.service.core.slot import Slot
from streamcl.service.core.steps import Steps, aside
from streamcl.wire.refusals import Refused
from streamcl.wire.requests import Create

_Making = Opened | Copied | Decided
_Made = tuple[Model, Opened | Copied]


class Opener:
    def __init__(
        self,
        slots: Mapping[str, Slot],
        idle: Sized,
        originals: Originals,
        defaults: Defaults,
        models_max: int,
    ) -> None:
        self._slots = slots
        self._idle = idle
        self._originals = originals
        self._defaults = defaults
        self._models_max = models_max
        self._blank = new_model(Opened(defaults.kind, self._options({})))

    def stand_in(self, name: str) -> Steps[Model]:
        """What answers for a model that is not made yet: the one it would begin as."""
        original = yield from self._originals.default_model(name)
        return self._blank if original is None else original

    def create(self, slot: Slot, request: Create) -> Steps[_Making | None]:
        if request.copy_of is not None and request.options:
            raise BadInput("a copy keeps its source's options; give 'from' or 'options', not both")
        if slot.model is not None and slot.books.kind is None and self._suits(slot.model, request):
            model, change = yield from _decide(slot.model, request.kind or self._defaults.kind)
        else:
            yield from self._check_vacant(slot)
            if request.copy_of or (self._originals.has_default(slot.name) and not request.options):
                model, change = yield from self._copy(request.copy_of, request.kind)
            else:
                model, change = yield from self._build(request.kind, request.options or {})
        if change is not None:
            self._install(slot, model, change)
        return change

    def adopt(self, slot: Slot, archive: bytes | bytearray) -> Steps[Copied]:
        yield from self._check_vacant(slot)
        model, change = yield from aside(partial(imported, archive))
        self._install(slot, model, change)
        return change

    def ready(
        self,
        slot: Slot,
        kind: Kind | None,
        now: float,
        trial: Callable[[Model], object],
        first_label: Any = None,
    ) -> Steps[Model]:
        """The slot's model, made now if need be. If `trial` refuses a new one, none is made."""
        if slot.model is not None and (slot.books.kind or (kind is None and first_label is None)):
            check_kind(slot.name, slot.books.kind, kind)
            return slot.model
        self._check_room(slot)
        model, made = slot.model, None
        if model is None and self._originals.has_default(slot.name):
            model, made = yield from self._copy(None, kind)
        elif model is None:
            model, made = yield from self._build(kind, {})
        decided = None
        if made is None or made.kind is None:
            if kind is None and first_label is not None:
                kind = kind_of(first_label)
            model, decided = yield from _decide(model, kind)
        yield from aside(partial(trial, model))
        changes = [change for change in (made, decided) if change is not None]
        self._install(slot, model, changes[-1])
        for change in changes:
            slot.record(now, change)
        return model

    def _options(self, given: dict[str, Any]) -> dict[str, Any]:
        return Options.parse(self._defaults.options | given).as_dict()

    def _suits(self, model: Model, request: Create) -> bool:
        """Whether the model is what the request asks for, but for its kind."""
        return request.copy_of is None and (
            not request.options or self._options(request.options) == model.options.as_dict()
        )

    def _build(self, kind: Kind | None, options: dict[str, Any]) -> Steps[_Made]:
        opened = Opened(kind or self._defaults.kind, self._options(options))
        return (yield from aside(partial(new_model, opened))), opened

    def _copy(self, name: str | None, kind: Kind | None) -> Steps[_Made]:
        model, change = yield from self._originals.copy(name, kind)
        check_kind(name or self._originals.default_name, change.kind, kind)
        return model, change

    def _check_vacant(self, slot: Slot) -> Steps[None]:
        """A model may be replaced only while it has no kind and has observed nothing."""
        if slot.books.kind is None:
            yield from slot.refresh_report()
        if slot.books.kind is not None or slot.report.readings:
            raise Refused(
                f"model {brief(slot.name)} exists; drop it first, or use another name",
                "model_exists",
            )
        self._check_room(slot)

    def _install(self, slot: Slot, model: Model, change: _Making) -> None:
        self._check_room(slot)  # Again, since others may have been made in the meantime.
        slot.install(model, change.kind)
        if change.kind is not None:
            slot.notices.append(("created", f"a new {change.kind}"))

    def _check_room(self, slot: Slot) -> None:
        count = sum(s.model is not None or s.fault is not None for s in self._slots.values())
        if slot.model is None and count + len(self._idle) >= self._models_max:
            raise OverLimit(
                f"model {brief(slot.name)} would be one more than the limit of "
                f"{self._models_max:,} models; drop one, or raise limits.models"
            )


def new_model(opened: Opened) -> Model:
    return Model(opened.kind or "classifier", Options.parse(opened.options))


def _decide(model: Model, kind: Kind | None) -> Steps[tuple[Model, _Making | None]]:
    if kind is None:
        return model, None
    return (yield from aside(partial(model.with_kind, kind))), Decided(kind)


def check_kind(name: str, actual: Kind | None, asked: Kind | None) -> None:
    if asked is not None and actual not in (None, asked):
        raise Refused(
            f"'kind' is {asked!r}, but model {brief(name)} is a {actual}; "
            "leave 'kind' out, or use another model",
            "wrong_kind",
        )


def kind_of(label: Any) -> Kind:
    """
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
