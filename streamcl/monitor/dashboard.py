"""The two documents that the dashboard's page polls. Their form is private to that page."""

import math
from bisect import bisect_left
from functools import partial
from operator import attrgetter

from msgspec.structs import asdict, replace

from streamcl.monitor.alerts import Alert, against_naive, alerts, scores
from streamcl.monitor.history import PERIODS_MAX, POINTS_MAX, History, period_scores
from streamcl.monitor.history_log import Point
from streamcl.monitor.remedies import Access, command, restoring
from streamcl.monitor.view import Mark, ModelView, ServiceView, label_texts
from streamcl.results import FORGETTING_ALERT, TRAITS, Curve, Report
from streamcl.wire.replies import best_snapshot

LISTED_MAX = 50  # Those with an alert come first, and a search finds the rest.
UNUSABLE_INPUT_S = 300  # For how long such input is an alert.
_URGENT = ("forgetting", "collapse", "alarm")
_QUOTES_READINGS = ("input", "suspect", "alarm")  # The kinds of event whose message may.


def overview(
    view: ServiceView, history: History, find: str, now: float, access: Access
) -> dict[str, object]:
    """The state of the service, and a card for each model whose name contains `find`."""
    raised = {model.name: _alerts(model, history, now) for model in view.models}
    found = [model for model in view.models if find.casefold() in model.name.casefold()]
    found.sort(key=lambda model: (-_urgency(raised[model.name]), model.name))
    return {
        "ready": view.ready,
        "storage_failing": view.storage_failing,
        "failed_models": list(view.failed_models.items())[:LISTED_MAX],
        "rejected": sum(view.rejected_total.values()),
        "access": access._asdict(),
        "first_command": command(
            "feed readings.csv --target label", model="arm", endpoint=access.endpoint
        ),
        "total": len(view.models),
        "troubled": sum(map(bool, raised.values())),
        "found": len(found),
        "models": [_card(model, raised[model.name], history) for model in found[:LISTED_MAX]],
    }


def detail(
    view: ServiceView, history: History, name: str, now: float, access: Access, shows_readings: bool
) -> dict[str, object] | None:
    """All that is known of one model, or None if there is no such model."""
    model = next((model for model in view.models if model.name == name), None)
    if model is None:
        return None
    marks = history.marks(name)
    points, outages = _with_outages(history.points(name), marks)
    points += [replace(point, time=now) for point in points[-1:] if point.time < now]
    periods, best = model.report.periods[-PERIODS_MAX:], best_snapshot(model.snapshots)
    run = partial(command, model=name, endpoint=access.endpoint)
    return {
        **asdict(replace(model, answers={})),  # They hold readings, which may be hidden.
        **_summary(model, _alerts(model, history, now)),
        "report": model.report if shows_readings else _without_readings(model.report),
        "now": now,
        "against_naive": against_naive(model.report),
        "forgetting_alert": FORGETTING_ALERT,
        # As text, since JavaScript would round a 64-bit label.
        "labels": label_texts([score.label for score in model.report.classes]),
        "periods": periods,
        "points": [
            {**asdict(point), "periods": column, "outage": point.time in outages}
            for point, column in zip(points, period_scores(points, periods), strict=True)
        ],
        "marks": [mark if shows_readings else _redacted(mark) for mark in marks],
        "best_snapshot": best,
        "commands": {
            "rollback": best and restoring(best.name, name, access.endpoint),
            "snapshots": run("rollback"),
            "accept": [run("accept", alarm.source) for alarm in model.report.alarms],
            "accept_drift": run("accept-drift"),
            "resume": run("freeze --off"),
        },
    }


def _with_outages(points: list[Point], marks: list[Mark]) -> tuple[list[Point], set[float]]:
    """Add a point with no scores for the time before each restart, and give those points' times."""
    outages = set()
    for mark in marks:
        at = bisect_left(points, mark.time, key=attrgetter("time"))
        if mark.kind == "restart" and at:
            last = points[at - 1]
            totals = last.samples, last.predictions, last.readings
            gap = Point(math.nextafter(last.time, math.inf), *totals, periods=last.periods)
            points[at:at] = gap, replace(last, time=mark.time)
            outages.add(gap.time)
    return points, outages


def _without_readings(report: Report) -> Report:
    alarms = [replace(alarm, measured={}, expected={}, trace=None) for alarm in report.alarms]
    forecasts = [replace(each, measured=Curve([], []), curves=[]) for each in report.forecasts]
    return replace(report, alarms=alarms, forecasts=forecasts)


def _redacted(mark: Mark) -> Mark:
    notice = "the service's log has the details; the setting show_readings shows them here"
    return replace(mark, message=notice) if mark.kind in _QUOTES_READINGS else mark


def _alerts(model: ModelView, history: History, now: float) -> list[Alert]:
    found = alerts(model.report)
    if now - history.unusable_input_time(model.name) < UNUSABLE_INPUT_S:
        advice = (
            "It is getting input that it cannot use, in whole or in part; the events name the "
            "keys. Send the names that were taught, and numbers as numbers."
        )
        found.append(Alert("unusable input", advice))
    return found


def _urgency(raised: list[Alert]) -> int:
    return max((1 + (alert.name in _URGENT) for alert in raised), default=0)


def _summary(model: ModelView, raised: list[Alert]) -> dict[str, object]:
    return {
        "name": model.name,
        "kind": model.report.kind,
        **TRAITS[model.report.kind]._asdict(),
        "frozen": model.frozen,
        "leads": model.leads,
        "forgetting": model.report.forgetting,
        "alerts": [alert._asdict() | {"urgent": alert.name in _URGENT} for alert in raised],
        "anomaly": model.report.anomaly,
        **scores(model.report)._asdict(),
    }


def _card(model: ModelView, raised: list[Alert], history: History) -> dict[str, object]:
    points = [
        {"recent": point.recent, "retained": point.retained, "anomaly": point.anomaly}
        for point in history.points(model.name)[-POINTS_MAX:]
    ]
    return {**_summary(model, raised), "points": points}
