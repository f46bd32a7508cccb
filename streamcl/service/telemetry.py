"""What operators get to see: the log, the events, and the view behind /metrics."""

import logging
from bisect import bisect_left
from collections.abc import Callable, Mapping
from time import monotonic, time
from typing import Any, get_args

from msgspec import Struct, structs

from streamcl.errors import brief
from streamcl.monitor.view import (
    LATENCY_BOUNDS_S,
    Latency,
    Mark,
    MarkKind,
    ModelView,
    ServiceView,
    with_mark,
)
from streamcl.service.core.entry import ModelEntry, ModelSummary
from streamcl.service.store import Receipt
from streamcl.wire.refusals import CODES
from streamcl.wire.requests import OPS, Request

QUIET_S = 10.0
"""A warning is logged at most once in this time, so that a flood cannot fill the log."""
_MARK_KINDS: dict[str, MarkKind] = {kind: kind for kind in get_args(MarkKind)}
_WARNING_KINDS = ("capacity", "forgetting", "collapse", "input")

log = logging.getLogger(__name__)


class ThrottledLog:
    """A log of warnings that tells of each subject, a fixed word, at most once in `QUIET_S`."""

    def __init__(self) -> None:
        self._latest: dict[str, tuple[float, int]] = {}  # When it was logged, and how many since.

    def warn(self, subject: str, message: str, *arguments: object) -> None:
        logged_at, unlogged = self._latest.get(subject, (monotonic() - QUIET_S, 0))
        if monotonic() - logged_at < QUIET_S:
            self._latest[subject] = (logged_at, unlogged + 1)
            return
        self._latest[subject] = (monotonic(), 0)
        others = f" (and {unlogged:,} like it since the last such line)" if unlogged else ""
        log.warning(message + others, *arguments)


class _Events(Struct, frozen=True):
    totals: dict[MarkKind, int]
    marks: tuple[Mark, ...] = ()


_NO_EVENTS = _Events(dict.fromkeys(_MARK_KINDS.values(), 0))


class Telemetry:
    """The service's counters and events. Values are replaced whole, so any thread may `view`."""

    def __init__(self, publish: Callable[[dict[str, Any]], None]) -> None:
        self._publish = publish
        self._warnings = ThrottledLog()
        self._events: dict[str, _Events] = {}
        self._rejected = dict.fromkeys(CODES, 0)
        self._latency_counts = {form: [0] * (len(LATENCY_BOUNDS_S) + 1) for form in OPS.values()}
        self._latency_s = dict.fromkeys(OPS.values(), 0.0)
        self._checkpoint_errors = 0

    def answered(self, form: type[Request], elapsed_s: float) -> None:
        if form in self._latency_s:
            self._latency_counts[form][bisect_left(LATENCY_BOUNDS_S, elapsed_s)] += 1
            self._latency_s[form] += elapsed_s

    def refused(self, model: str, code: str, message: str) -> None:
        self._rejected[code] = self._rejected.get(code, 0) + 1
        self._warnings.warn(code, "model %s: refused (%s): %s", brief(model), code, message)

    def event(self, entry: ModelEntry, kind: str, message: str, source: str | None = None) -> None:
        level = logging.WARNING if kind in _WARNING_KINDS else logging.INFO
        log.log(level, "model %s: %s: %s", brief(entry.name), kind, message)
        now = time()
        event = {"model": entry.name, "kind": kind, "message": message, "samples": entry.samples}
        self._publish(event | {"time": now} | ({"source": source} if source else {}))
        if entry.model is None or kind == "dropped":
            self._events.pop(entry.name, None)
        elif (marked := _MARK_KINDS.get(kind)) is not None:
            past = self._events.get(entry.name, _NO_EVENTS)
            mark = Mark(time=now, kind=marked, message=message, source=source)
            marks = with_mark(past.marks, mark)
            self._events[entry.name] = _Events(
                past.totals | {marked: past.totals[marked] + 1}, marks
            )

    def stored(self, name: str, receipt: Receipt) -> None:
        if (error := receipt.checkpoint_error) is not None:
            self._checkpoint_errors += 1
            self._warnings.warn("checkpoint", "model %s: no checkpoint: %s", brief(name), error)
        if (error := receipt.error) is not None:
            message = "model %s: learning is refused until its state can be written: %s"
            self._warnings.warn("write", message, brief(name), error)

    def view(
        self, summaries: list[ModelSummary], failed: Mapping[str, str], has_fault: bool
    ) -> ServiceView:
        return ServiceView(
            ready=True,
            models=[self._with_events(summary.view) for summary in summaries],
            failed_models=dict(failed),
            rejected_total=dict(self._rejected),
            latency={
                op: Latency(counts=tuple(self._latency_counts[form]), total_s=self._latency_s[form])
                for op, form in OPS.items()
            },
            checkpoint_errors_total=self._checkpoint_errors,
            storage_failing=has_fault,
        )

    def _with_events(self, view: ModelView) -> ModelView:
        events = self._events.get(view.name, _NO_EVENTS)
        return structs.replace(view, events_total=events.totals, marks=events.marks)
