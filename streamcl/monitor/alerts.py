"""These are a Report's alerts. The Prometheus rules in deploy/ use the same thresholds."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from streamcl.errors import brief
from streamcl.results import COLLAPSE_ALERT, FORGETTING_ALERT, Alarm, Fall, Report, Silence

BASELINE_ACCURACY_MARGIN = 0.05
BASELINE_ERROR_FACTOR = 1.1
RELATIVE_ERROR_SMALL = 0.1  # An error this small is no worry, whatever the baseline's is.
FREE_CAPACITY_LOW = 0.05
_NAMED_MAX = 3  # Alarms, or suspects, in one alert.
FALL_ADVICE = {
    "forgetting": "On samples that were held back, its {}. Either wrong labels came in, or the "
    "world has changed, or it needs more memory.",
    "collapse": "As it answers now, its {}. Either wrong labels or bad inputs are coming in, "
    "or the world has changed.",
}


class Scores(NamedTuple):
    """Scores are accuracies for a classifier, and mean absolute errors for a regressor."""

    recent: float | None
    baseline: float | None
    retained: float | None


class Alert(NamedTuple):
    name: str
    advice: str


class FallAlert(NamedTuple):
    name: str
    threshold: float
    size: float
    text: str


def scores(report: Report) -> Scores:
    if report.forecasts:  # Its series may be in any units.
        return Scores(report.error_over_naive, 1.0, None)
    if report.kind == "regressor":
        return Scores(report.recent_error, report.baseline_error, report.retained_error)
    return Scores(report.recent_accuracy, report.baseline_accuracy, report.retained_accuracy)


def alerts(report: Report) -> list[Alert]:
    """List what is wrong with a model, worst first.

    >>> [alert.name for alert in alerts(Report(free_capacity=0.01))]
    ['out of capacity']
    """
    return [Alert(name, advice) for name, advice in _problems(report)]


def _problems(report: Report) -> Iterator[tuple[str, str]]:
    if report.alarms:
        named = _sources(report.alarms, "in alarm", report.sources_in_alarm)
        fix = "Check the machine; if this is normal too, as a new load or season may be, accept it."
        yield "alarm", f"{named}. {fix}"
    for fall in falls(report):
        if fall.size > fall.threshold:
            yield fall.name, FALL_ADVICE[fall.name].format(fall.text)
    if report.silent:
        named = _sources(report.silent, "silent", report.sources_silent)
        yield "silent source", f"{named}. Check the machine and its link."
    if report.suspects:
        faults = [
            f"{brief(s.feature)} of source {brief(s.source)} is {s.reason.replace('_', ' ')}"
            for s in report.suspects[:_NAMED_MAX]
        ]
        fix = "Check the sensor and its wiring before trusting the answers."
        yield "suspect sensor", f"{_listed(faults, len(report.suspects))}. {fix}"
    if report.saturated:
        advice = (
            f"Feature {brief(report.saturated[0])} has so many categories that further ones count "
            "as missing. Leave it out if it is an id, or send it as a number if it is an amount."
        )
        yield "too many categories", advice
    if _below_baseline(report):
        yield "below baseline", _baseline_advice(report)
    if report.free_capacity is not None and report.free_capacity < FREE_CAPACITY_LOW:
        advice = "Closed tasks own nearly every weight. Teach new tasks to a new or wider model."
        yield "out of capacity", advice


def against_naive(report: Report) -> str:
    """Say whether a forecaster beats the best naive forecast of each of its series."""
    gap = (report.error_over_naive or 0) - 1
    verdict, more = ("loses to", "more") if gap > 0 else ("beats", "less")
    return f"The model {verdict} the best naive forecast, with {abs(gap):.1%} {more} error"


def falls(report: Report) -> list[FallAlert]:
    """Give the state of the alerts that a rollback may mend, whether they are raised or not."""
    forgetting = report.forgetting or 0, _fall_text(report.forgetting_fall, report)
    collapse = report.collapse or 0, _fall_text(report.collapse_fall, report)
    return [
        FallAlert("forgetting", FORGETTING_ALERT, *forgetting),
        FallAlert("collapse", COLLAPSE_ALERT, *collapse),
    ]


def _fall_text(fall: Fall | None, report: Report) -> str:
    if fall is None:
        return "score is clearly worse than it was"
    if report.kind == "regressor":
        return f"{fall.figure} has risen from {fall.before:.3g} to {fall.now:.3g}"
    return f"{fall.figure} has fallen from {fall.before:.0%} to {fall.now:.0%}"


def _baseline_advice(report: Report) -> str:
    if not report.forecasts:
        return (
            "Repeating the last label would do better just now. That is usual for a while after "
            "a change; if it lasts, check the features and the labels."
        )
    worst = report.forecasts[0]
    return (
        f"{against_naive(report)}. For {brief(worst.target)} of source {brief(worst.source)}, "
        f"repeat {worst.baseline} for now. If this lasts, check the times and the readings."
    )


def _sources(found: Sequence[Alarm | Silence], state: str, total: int) -> str:
    names = sorted(each.source for each in found)[:_NAMED_MAX]
    return _listed([f"source {brief(name)} is {state}" for name in names], total)


def _listed(named: list[str], total: int) -> str:
    others = total - len(named)
    return "; ".join([*named, f"and {others:,} more"] if others else named)


def _below_baseline(report: Report) -> bool:
    recent, baseline, _ = scores(report)
    if recent is None or baseline is None:
        return False
    if report.kind == "regressor":
        relative = report.relative_error
        is_small = relative is not None and relative < RELATIVE_ERROR_SMALL
        return recent > BASELINE_ERROR_FACTOR * baseline and not is_small
    return recent < baseline - BASELINE_ACCURACY_MARGIN
