"""`observe`: readings with no label, which are answered, and kept for a later span."""

from functools import partial

from streamcl.model import Model
from streamcl.results import Prediction
from streamcl.service.core import rows
from streamcl.service.core.entries import Observed
from streamcl.service.core.opening import Opener
from streamcl.service.core.predicting import reply_with
from streamcl.service.core.slot import Slot
from streamcl.service.core.steps import Pace, Steps, in_slices
from streamcl.wire.refusals import Reply
from streamcl.wire.requests import Observe


def observe(
    slot: Slot, request: Observe, frame: bytes, now: float, opener: Opener, pace: Pace
) -> Steps[tuple[Observed | None, Reply]]:
    """A reading with no time gets `now`, which its journal entry also holds."""
    seen = rows.of_observe(request, now)
    xs, times, task, source = seen.xs, seen.times, request.task, request.source
    predictions: list[Prediction] = []
    if not times:
        return None, reply_with(predictions, True, request.detail)

    def check(model: Model) -> None:
        model.check_observed(xs, times, task, source)

    def take(part: slice) -> None:
        predictions.extend(model.observe_many(xs[part], times[part], task, source, request.detail))

    model = yield from opener.ready(slot, request.kind, now, check)
    if seen.batch:
        yield from in_slices(len(times), partial(check, model), take, pace)
    else:
        predictions.append(model.observe(xs[0], times[0], task, source, request.detail))
    slot.predictions += len(predictions)
    slot.is_report_stale = True
    return Observed(frame), reply_with(predictions, seen.batch, request.detail)
