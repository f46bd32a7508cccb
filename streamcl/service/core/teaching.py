"""`learn` and `label`. A batch is checked whole, so it can be learned in slices and not fail."""

from functools import partial

from msgspec.structs import astuple

from streamcl.errors import brief
from streamcl.learner.batches import Batch
from streamcl.model import Model
from streamcl.service.core import rows
from streamcl.service.core.entries import Labelled, Learned, Spanned
from streamcl.service.core.opening import Opener
from streamcl.service.core.slot import Slot, decoded
from streamcl.service.core.steps import Pace, Steps, in_slices
from streamcl.wire.refusals import Refused
from streamcl.wire.requests import Label, Learn

_FIT_ROWS_MIN = 32  # Fewer are quicker row by row.


def learn(
    slot: Slot, request: Learn, frame: bytes, now: float, opener: Opener, pace: Pace
) -> Steps[Learned | None]:
    batch, xs, ys, *_ = astuple(rows.of_learn(request))
    _check_thawed(slot)
    if not ys:
        return None

    checked: Batch | None = None

    def check(model: Model) -> None:
        nonlocal checked
        checked = model.check(xs, ys, request.task, request.source)

    def learn_rows(part: slice) -> None:
        if checked is None:  # It is one slice, so this learns all of it or none.
            model.fit(xs, ys, request.task, source=request.source)
        elif request.task is None and part.stop - part.start < _FIT_ROWS_MIN:
            for x, y in zip(xs[part], ys[part], strict=True):
                model.learn_one(x, y, None, request.source)
        else:
            model.learn_checked(checked.part(part), request.task, request.source)

    model = yield from opener.ready(slot, request.kind, now, check, first_label=ys[0])
    before = model.samples
    if batch:
        yield from in_slices(len(ys), partial(check, model), learn_rows, pace)
    else:
        model.learn_one(xs[0], ys[0], request.task, request.source)
    slot.absorb(model.samples - before, now)
    return Learned(frame)


def label(
    slot: Slot, request: Label, frame: bytes, now: float, opener: Opener, pace: Pace
) -> Steps[Labelled | None]:
    batch, _, ys, ids, _ = astuple(rows.of_label(request))
    _check_thawed(slot)
    served = slot.pending.look_up(ids, batch)
    if not ys:
        return None

    def check(model: Model) -> None:
        model.check_served(decoded(served), ys)

    model = yield from opener.ready(slot, request.kind, now, check, first_label=ys[0])
    yield from in_slices(
        len(ys), partial(check, model), lambda part: slot.learn_served(served[part], ys[part]), pace
    )
    slot.pending.remove(ids)
    slot.absorb(len(ys), now)
    return Labelled(frame, served)


def label_span(
    slot: Slot, request: Label, frame: bytes, now: float, opener: Opener, pace: Pace
) -> Steps[Spanned | None]:
    span = (request.source, *rows.span_of(request), request.y)
    slot.existing_model()
    _check_thawed(slot)
    model = yield from opener.ready(
        slot, request.kind, now, lambda new: new.check_span(*span), first_label=request.y
    )
    if not model.check_span(*span):
        return None
    before = model.samples
    yield from pace.exhaust(partial(model.label_span, *span))
    slot.absorb(model.samples - before, now)
    return Spanned(frame)


def _check_thawed(slot: Slot) -> None:
    if slot.books.frozen:
        raise Refused(
            f"model {brief(slot.name)} is frozen and learns nothing; "
            'send {"op": "freeze", "frozen": false} to resume',
            "frozen",
        )
