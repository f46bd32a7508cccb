"""Making models: on first use, by `create`, as a copy, and when a first label decides the kind."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from streamcl.errors import BadInput, OverLimit, brief
from streamcl.model import Model, Options
from streamcl.results import Kind
from streamcl.service.core.entries import Copied, Opened
from streamcl.service.core.settings import Defaults
from streamcl.service.core.slot import Slot
from streamcl.service.core.steps import Steps, aside
from streamcl.storage.archive import MODEL_FORM, MODEL_VERSION, pack_state, unpack_state
from streamcl.wire.refusals import Refused
from streamcl.wire.requests import Create

_FIRST_TASK = "default"


class Opener:
    def __init__(self, slots: Mapping[str, Slot], defaults: Defaults, models_max: int) -> None:
        self._slots = slots
        self._defaults = defaults
        self._models_max = models_max
        self._blank = new_model(self._fresh(defaults.kind, {}))

    def stand_in(self, name: str) -> Model:
        """What answers for a model that is not made yet: the one it would begin as."""
        base = self._slots.get(self._base_of(name) or "")
        return self._blank if base is None or base.model is None else base.model

    def create(self, slot: Slot, request: Create) -> Steps[Opened | Copied]:
        if slot.model is not None and slot.books.kind is not None:
            raise Refused(
                f"model {brief(slot.name)} exists; drop it first, or use another name",
                "model_exists",
            )
        if request.copy_of is not None and request.options:
            raise BadInput("a copy keeps its source's options; give 'from' or 'options', not both")
        base = request.copy_of or (None if request.options else self._base_of(slot.name))
        self._check_room(slot)
        if base is None:
            opened = self._fresh(request.kind or self._defaults.kind, request.options or {})
            model, change = yield from self._build(opened)
        else:
            model, change = yield from self._copy(base, request.kind)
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
            check_kind(slot, kind)
            return slot.model
        self._check_room(slot)
        if slot.model is None and (base := self._base_of(slot.name)) is not None:
            model, change = yield from self._copy(base, kind)
        else:
            if slot.model is None:
                opened = self._fresh(kind or self._defaults.kind, {})
            else:
                opened = Opened(kind, slot.model.options.as_dict(), slot.model.task)
            if opened.kind is None and first_label is not None:
                opened.kind = kind_of(first_label)
            model, change = yield from self._build(opened)
        yield from aside(partial(trial, model))
        self._install(slot, model, change)
        slot.record(now, change)
        return model

    def _base_of(self, name: str) -> str | None:
        return None if name == self._defaults.copy_of else self._defaults.copy_of

    def _fresh(self, kind: Kind | None, options: dict[str, Any]) -> Opened:
        return Opened(kind, Options.parse(self._defaults.options | options).as_dict(), _FIRST_TASK)

    def _build(self, opened: Opened) -> Steps[tuple[Model, Opened | Copied]]:
        return (yield from aside(partial(new_model, opened))), opened

    def _copy(self, name: str, kind: Kind | None) -> Steps[tuple[Model, Opened | Copied]]:
        base = self._slots.get(name)
        if base is None or base.model is None or base.books.kind is None:
            raise Refused(
                f"there is no model {brief(name)} to copy; create or teach that one first",
                "unknown_model",
            )
        check_kind(base, kind)
        # Its own jobs carry on meanwhile, so its state is taken now and not on another thread.
        state, kind = base.model.state(), base.books.kind
        archive = yield from aside(partial(pack_state, MODEL_FORM, MODEL_VERSION, state))
        return (yield from aside(partial(Model.from_state, state))), Copied(archive, kind)

    def _install(self, slot: Slot, model: Model, change: Opened | Copied) -> None:
        self._check_room(slot)  # Again, since others may have been made in the meantime.
        slot.install(model, change.kind)
        if change.kind is not None:
            slot.notices.append(("created", f"a new {change.kind}"))

    def _check_room(self, slot: Slot) -> None:
        count = sum(s.model is not None or s.fault is not None for s in self._slots.values())
        if slot.model is None and count >= self._models_max:
            raise OverLimit(
                f"model {brief(slot.name)} would be one more than the limit of "
                f"{self._models_max:,} models; drop one, or raise limits.models"
            )


def new_model(opened: Opened) -> Model:
    model = Model(opened.kind or "classifier", Options.parse(opened.options))
    if opened.task != model.task:
        model.boundary(opened.task)
        model.take_events()
    return model


def unpack_model(archive: bytes, origin: str) -> Model:
    return Model.from_state(unpack_state(archive, MODEL_FORM, MODEL_VERSION, origin)[1])


def check_kind(slot: Slot, kind: Kind | None) -> None:
    if kind is not None and slot.books.kind not in (None, kind):
        raise Refused(
            f"'kind' is {kind!r}, but model {brief(slot.name)} is a {slot.books.kind}; "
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
