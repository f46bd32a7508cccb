"""Answering `predict`."""

from typing import Any

from streamcl.errors import BadInput
from streamcl.model import Model
from streamcl.results import Prediction
from streamcl.service.core.entries import Held
from streamcl.service.core.rows import Rows, at_row
from streamcl.service.core.slot import Slot, encode_served
from streamcl.wire.refusals import Refused, Reply
from streamcl.wire.replies import DETAILS
from streamcl.wire.requests import Predict

_ALL = slice(None)


class Answers:
    """The predictions for one request, which may be made a slice at a time."""

    def __init__(self, model: Model, request: Predict, rows: Rows) -> None:
        self._model = model
        self._detail = request.detail
        self._rows = rows
        self._task = request.task
        self._predictions: list[Prediction] = []
        self._served: list[bytes] = []

    def predict(self, part: slice = _ALL) -> None:
        xs = self._rows.xs[part]
        if self._rows.batch and not self._rows.ids:
            try:
                self._predictions += self._model.predict_many(xs, self._task, self._detail)
                return
            except BadInput:
                pass  # Its message counts rows from the slice. One by one gives the true row.
        for x in xs:
            try:
                self._predict_one(x)
            except BadInput as error:
                if not self._rows.batch:
                    raise
                raise Refused(at_row(len(self._predictions), str(error)), error.code) from None

    def conclude(self, slot: Slot, now: float) -> Reply:
        """Once every row is predicted: keep what was served if labels are to come, and reply."""
        if self._rows.ids:
            self._hold(slot, now)
        slot.predictions += len(self._predictions)
        return self._reply()

    def _hold(self, slot: Slot, now: float) -> None:
        ids = list(self._rows.ids)
        slot.pending.check_free(ids, self._rows.batch)
        slot.pending.add(ids, self._served, now, slot.books.limits)
        if slot.fault is None:  # Else it is held in memory alone: a full disk stops no prediction.
            slot.record(now, Held(ids, self._served))

    def _reply(self) -> Reply:
        reply: Reply = {"ok": True, "samples": self._model.samples}
        details = DETAILS if self._detail else ()
        if not self._rows.batch:
            (only,) = self._predictions
            reply["y"], reply["task"] = only.y, only.task
            reply["classes"] = [*only.probabilities]
            reply["probabilities"] = [*only.probabilities.values()]
            for name in details:
                reply[name] = getattr(only, name)
            return reply
        each = self._predictions
        classes = [*{label: None for one in each for label in one.probabilities}]
        reply["ys"] = [one.y for one in each]
        reply["classes"] = classes
        reply["probabilities"] = [[one.probabilities.get(c, 0.0) for c in classes] for one in each]
        return reply | {name: [getattr(one, name) for one in each] for name in ("task", *details)}

    def _predict_one(self, x: Any) -> None:
        if self._rows.ids:
            prediction, served = self._model.serve(x, self._task, self._detail)
            self._served.append(encode_served(served))
        else:
            prediction = self._model.predict(x, self._task, self._detail)
        self._predictions.append(prediction)
