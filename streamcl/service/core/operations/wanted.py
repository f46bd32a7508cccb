"""Observed samples that want a label. Each waits as a pending prediction, under an id of ours."""

from itertools import islice

from streamcl.model import Served
from streamcl.service.core.entry import ModelEntry
from streamcl.service.core.operations.base import Operation
from streamcl.service.core.pending import decode_served, encode_served
from streamcl.service.core.steps import Steps, done
from streamcl.wire import requests as wire
from streamcl.wire.refusals import Reply
from streamcl.wire.replies import WantedSample

_PREFIX = "wanted-"


def hold_wanted(entry: ModelEntry, wanted: list[Served], now: float, clock: float) -> list[str]:
    """Hold samples under new ids, which include the time, as a crash can lose a log position."""
    ids = [f"{_PREFIX}{round(now * 1e3)}-{entry.position}-{at}" for at in range(len(wanted))]
    entry.pending.add(ids, [*map(encode_served, wanted)], (now, clock), entry.metadata.limits)
    return ids


class Wanted(Operation):
    request: wire.Wanted
    role = "teach"

    def run(self, entry: ModelEntry, now: float) -> Steps[Reply]:
        is_image = bool(entry.existing_model().options.encoder)
        ours = (id for id in reversed([*entry.pending]) if str(id).startswith(_PREFIX))
        ids = [*islice(ours, self.request.limit)]
        samples = [
            WantedSample(id=str(id), source=each.source, time=each.time, x=_shown(each, is_image))
            for id, each in zip(ids, decode_served(entry.pending.look_up(ids, True)), strict=True)
            if each.time is not None
        ]
        return done({"ok": True, "wanted": samples})


def _shown(served: Served, is_image: bool) -> dict[str, float | str]:
    return {} if is_image else {name: v for name, v in served.sample().items() if v == v}
