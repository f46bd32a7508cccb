"""The alerts that a Report raises. The Prometheus rules in deploy/ use the same thresholds."""

from typing import NamedTuple

from streamcl.errors import brief
from streamcl.results import Report, Suspect

FORGETTING_ALERT = 0.10
BASELINE_ACCURACY_MARGIN = 0.05
BASELINE_ERROR_FACTOR = 1.1
RELATIVE_ERROR_SMALL = 0.1  # An error this small is no worry, whatever the baseline's is.
FREE_CAPACITY_LOW = 0.05
_NAMED_MAX = 3  # Alarms, or suspects, in one alert.


class Scores(NamedTuple):
    """Accuracies for a classifier, and mean absolute errors for a regressor."""

    recent: float | None
    baseline: float | None
    retained: float | None


class Alert(NamedTuple):
    name: str
    advice: str


def scores(report: Report) -> Scores:
    if report.kind == "regressor":
        return Scores(report.recent_error, report.baseline_error, report.retained_error)
    return Scores(report.recent_accuracy, report.baseline_accuracy, report.retained_accuracy)


def alerts(report: Report) -> list[Alert]:
    """What is wrong with a model, worst first.

    >>> [alert.name for alert in alerts(Report(forgetting=0.3))]
    ['forgetting']
    """
    found = []
    if report.alarms:
        found.append(Alert("alarm", _alarm_advice(report)))
    if report.forgetting is not None and report.forgetting > FORGETTING_ALERT:
        found.append(Alert("forgetting", _forgetting_advice(report)))
    if report.suspects:
        found.append(Alert("suspect sensor", _sensor_advice(report.suspects)))
    if report.saturated:
        advice = (
            f"Feature {brief(report.saturated[0])} has so many categories that further ones count "
            "as missing. Leave it out if it is an id, or send it as a number if it is an amount."
        )
        found.append(Alert("too many categories", advice))
    if _below_baseline(report):
        advice = (
            "Repeating the last label would do better just now. That is usual for a while after "
            "a change; if it lasts, check the features and the labels."
        )
        found.append(Alert("below baseline", advice))
    if report.free_capacity is not None and report.free_capacity < FREE_CAPACITY_LOW:
        advice = "Closed tasks own nearly every weight. Teach new tasks to a new or wider model."
        found.append(Alert("out of capacity", advice))
    return found


def _alarm_advice(report: Report) -> str:
    named = [
        f"source {brief(each.source)} is in alarm for {', '.join(map(brief, each.causes))}"
        for each in report.alarms[:_NAMED_MAX]
    ]
    return (
        f"{_listed(named, report.sources_in_alarm)}. Check the machine; if this is normal too, "
        "as a new load or season may be, accept it."
    )


def _forgetting_advice(report: Report) -> str:
    lost = [each for each in report.classes if (each.forgetting or 0) > FORGETTING_ALERT]
    worst = max(lost, key=lambda each: each.forgetting or 0, default=None)
    detail = (
        f": its recall of {brief(worst.label)} is down to {worst.retained_recall:.0%}"
        if worst
        else ""
    )
    return (
        f"The model does clearly worse on its past than it once did{detail}. Either bad labels "
        "came in, or the world has changed, or it needs more memory."
    )


def _sensor_advice(suspects: list[Suspect]) -> str:
    named = [
        f"{brief(each.feature)} of source {brief(each.source)} is {each.reason.replace('_', ' ')}"
        for each in suspects[:_NAMED_MAX]
    ]
    advice = "Check the sensor and its wiring before trusting the answers."
    return f"{_listed(named, len(suspects))}. {advice}"


def _listed(named: list[str], total: int) -> str:
    others = total - len(named)
    return "; ".join([*named, f"and {others:,} more"] if others else named)


def _below_baseline(report: Report) -> bool:
    recent, baseline, _ = scores(report)
    if recent is None or baseline is None:
        return False
    if report.kind == "regressor":
        is_small = (
            report.relative_error is not None and report.relative_error < RELATIVE_ERROR_SMALL
        )
        return recent > BASELINE_ERROR_FACTOR * baseline and not is_small
    return recent < baseline - BASELINE_ACCURACY_MARGIN
