"""Answering `predict`."""

from streamcl.errors import BadInput
from streamcl.model import Model
from streamcl.results import Prediction
from streamcl.service.core.entries import Held
from streamcl.service.core.rows import Rows, at_row
from streamcl.service.core.slot import Slot, encode_served
from streamcl.service.core.steps import Pace, Steps, aside
from streamcl.wire.refusals import Refused, Reply
from streamcl.wire.replies import DETAILS
from streamcl.wire.requests import Predict

AT_ONCE_ROWS_MAX = 64
"""A `predict` with more rows than this takes its turn among the model's changes."""
_ALL = slice(None)


class Answers:
    """The predictions for one request, which may be made a slice at a time."""

    def __init__(self, model: Model, request: Predict, rows: Rows, source: str | None) -> None:
        self._model = model
        self._rows = rows
        self._detail = request.detail
        self._how = (request.task, request.detail, source)
        self._predictions: list[Prediction] = []
        self._served: list[bytes] = []

    def predict(self, part: slice = _ALL) -> None:
        model, xs = self._model, self._rows.xs[part]
        if self._rows.batch:
            self._predict_batch(xs)
        elif self._rows.ids:
            prediction, served = model.serve(xs[0], *self._how)
            self._predictions, self._served = [prediction], [encode_served(served)]
        else:
            self._predictions = [model.predict(xs[0], *self._how)]

    def predict_in_steps(self, pace: Pace) -> Steps[None]:
        count = len(self._rows.xs)
        if not self._model.options.window:
            yield from pace.run(count, pace.rows(), self.predict)
        elif count <= AT_ONCE_ROWS_MAX:
            self.predict()
        else:  # Consecutive readings cannot be sliced, so a copy answers them on another thread.
            state = self._model.state()
            self._model = yield from aside(lambda: Model.from_state(state))
            yield from aside(self.predict)

    def conclude(self, slot: Slot, now: float) -> Reply:
        """Once every row is predicted: keep what was served if labels are to come, and reply."""
        if self._rows.ids:
            self._hold(slot, now)
        slot.predictions += len(self._predictions)
        reply = reply_with(self._predictions, self._rows.batch, self._detail)
        reply["samples"] = self._model.samples
        return reply

    def _hold(self, slot: Slot, now: float) -> None:
        ids = list(self._rows.ids)
        slot.pending.check_free(ids, self._rows.batch)
        slot.pending.add(ids, self._served, now, slot.books.limits)
        if slot.fault is None:  # Else it is held in memory alone: a full disk stops no prediction.
            slot.record(now, Held(ids, self._served))

    def _predict_batch(self, xs: list[object]) -> None:
        try:
            if self._rows.ids:
                pairs = self._model.serve_many(xs, *self._how)
                self._served += [encode_served(served) for _, served in pairs]
                self._predictions += [prediction for prediction, _ in pairs]
            else:
                self._predictions += self._model.predict_many(xs, *self._how)
        except BadInput:  # Its message counts rows from the slice. One by one gives the true row.
            for row, x in enumerate(xs, start=len(self._predictions)):
                try:
                    self._model.predict(x, *self._how)
                except BadInput as error:
                    raise Refused(at_row(row, str(error)), error.code) from None
            raise


def reply_with(each: list[Prediction], batch: bool, detail: bool) -> Reply:
    details = DETAILS if detail else ()
    if not batch:
        (only,) = each
        reply: Reply = {"ok": True, "y": only.y, "task": only.task}
        reply["classes"] = [*only.probabilities]
        reply["probabilities"] = [*only.probabilities.values()]
        for name in details:
            reply[name] = getattr(only, name)
        return reply
    classes = [*{label: None for one in each for label in one.probabilities}]
    reply = {"ok": True, "ys": [one.y for one in each], "classes": classes}
    reply["probabilities"] = [[one.probabilities.get(c, 0.0) for c in classes] for one in each]
    return reply | {name: [getattr(one, name) for one in each] for name in ("task", *details)}
