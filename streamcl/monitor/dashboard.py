"""The two documents that the dashboard's page polls. Their form is private to that page."""

from msgspec.structs import asdict, replace

from streamcl.monitor.alerts import FORGETTING_ALERT, alerts, scores
from streamcl.monitor.history import PERIODS_MAX, POINTS_MAX, STEP_S, History, Point, period_scores
from streamcl.monitor.view import ModelView, ServiceView, label_texts

LISTED_MAX = 50  # Past this, the models with an alert come first, and a search finds the rest.


def overview(view: ServiceView, history: History, find: str) -> dict[str, object]:
    """The state of the service, and a card for each model whose name contains `find`."""
    found = [model for model in view.models if find.casefold() in model.name.casefold()]
    listed = sorted(found, key=lambda model: (not alerts(model.report), model.name))[:LISTED_MAX]
    return {
        "ready": view.ready,
        "storage_failing": view.storage_failing,
        "failed_models": list(view.failed_models.items())[:LISTED_MAX],
        "rejected": sum(view.rejected_total.values()),
        "total": len(view.models),
        "found": len(found),
        "models": [_card(model, history) for model in sorted(listed, key=lambda m: m.name)],
    }


def detail(view: ServiceView, history: History, name: str, now: float) -> dict[str, object] | None:
    """All that is known of one model, or None if there is no such model."""
    model = next((model for model in view.models if model.name == name), None)
    if model is None:
        return None
    points = _drawable(history.points(name))
    periods = model.report.periods[-PERIODS_MAX:]
    return {
        **asdict(model),
        **_summary(model),
        "now": now,
        "forgetting_alert": FORGETTING_ALERT,
        # As text, since JavaScript would round a 64-bit label.
        "labels": label_texts([score.label for score in model.report.classes]),
        "periods": periods,
        "points": [
            {**asdict(point), "periods": column}
            for point, column in zip(points, period_scores(points, periods), strict=True)
        ],
    }


def _drawable(points: list[Point]) -> list[Point]:
    """One score, as after a quick feed, an import or a restart, is drawn as one flat step."""
    if len(points) == 1 or sum(point.recent is not None for point in points) == 1:
        return [*points, replace(points[-1], time=points[-1].time + STEP_S)]
    return points


def _summary(model: ModelView) -> dict[str, object]:
    return {
        "name": model.name,
        "kind": model.report.kind,
        "frozen": model.frozen,
        "forgetting": model.report.forgetting,
        "alerts": [alert._asdict() for alert in alerts(model.report)],
        **scores(model.report)._asdict(),
    }


def _card(model: ModelView, history: History) -> dict[str, object]:
    points = _drawable(history.points(model.name)[-POINTS_MAX:])
    return {
        **_summary(model),
        "points": [{"time": p.time, "recent": p.recent, "retained": p.retained} for p in points],
    }
