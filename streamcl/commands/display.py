"""This makes tables of a report, and prints them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from streamcl.commands.terminal import counted, extent, plain
from streamcl.monitor.alerts import Alert, against_naive, alerts
from streamcl.monitor.view import label_texts
from streamcl.results import COLLAPSE_ALERT, FORGETTING_ALERT, TRAITS, Kind, Report, described

ROWS_MAX = 40  # Of a table's rows; --json has them all.
MATRIX_TASKS_MAX = 8  # The latest, which is as many as fit a terminal.
_PIPE_WIDTH = 120
_FALLS = ("backward_transfer", "forgetting", "collapse")
FIGURE_HEADS = ("Figure", "Value", "Meaning")

Format = Callable[[float | None], str]
Listing = tuple[Sequence[str], Sequence[Sequence[object]]]
"""A listing is a table's heads, and its rows."""


class Findings(NamedTuple):
    """Findings are what a command adds to a model's report, in the terminal or on a page."""

    figures: Sequence[Sequence[str]] = ()
    listings: Sequence[Listing] = ()
    warnings: Sequence[Alert] = ()


def percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"


def signed_percent(value: float | None) -> str:
    return "-" if value is None else f"{value:+z.1%}"


def amount(value: float | None) -> str:
    return "-" if value is None else f"{value:.4g}"


def moment(time: float) -> str:
    """Spell a reading's time as a date if it looks like Unix seconds, and else as a number."""
    if 1e8 <= time < 2**32:
        return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M:%S} UTC"
    return f"{time:,.12g}"


def score_format(kind: Kind | None) -> Format:
    return amount if kind == "regressor" else percent


def score_name(kind: Kind | None) -> str:
    return "error" if kind == "regressor" else "accuracy"


def console() -> Console:
    """Make a console that reads no markup, and does not wrap a log's lines at 80 columns."""
    made = Console(markup=False, emoji=False, highlight=False)
    if not made.is_terminal:
        made.width = _PIPE_WIDTH
    return made


def table(heads: Sequence[str], rows: Iterable[Sequence[object]], words: int = 1) -> Table:
    """The first `words` columns hold text, and the rest figures. No cell is read as markup."""
    made = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column, head in enumerate(heads):
        made.add_column(_text(head), justify="left" if column < words else "right", overflow="fold")
    for row in rows:
        made.add_row(*map(_text, row))
    return made


def about(report: Report) -> list[str]:
    if report.kind and TRAITS[report.kind].has_alarms:
        return [report.kind, extent(report), counted(report.sources, "active source")]
    facts = [report.kind or "no labels yet", extent(report), counted(report.probes, "probe")]
    facts = ["forecaster", extent(report)] if report.forecasts else facts
    return facts if report.task == "default" else [*facts, f"task {report.task}"]


def show_report(title: str, report: Report, found: Findings, facts: Sequence[str] = ()) -> None:
    out = console()
    heading = f": {', '.join([*about(report), *facts])}"
    out.print(Text.assemble((plain(title), "bold"), plain(heading)))
    out.print()
    listing = table(FIGURE_HEADS, [*found.figures, *figures(report)], words=3)
    listing.columns[0].no_wrap = True
    listing.columns[1].justify = "right"
    out.print(listing)
    for heads, rows in (*found.listings, *details(report)):
        if rows:
            out.print()
            out.print(table(heads, rows[:ROWS_MAX]))
        if len(rows) > ROWS_MAX:
            out.print(f"and {len(rows) - ROWS_MAX:,} more, which --json lists")
    for alert in (*found.warnings, *alerts(report)):
        out.print()
        out.print(Text.assemble((f"{alert.name.capitalize()}: ", "bold red"), alert.advice))


def _text(cell: object) -> Text:
    return cell if isinstance(cell, Text) else Text(plain(cell))


def figures(report: Report) -> Iterator[Sequence[str]]:
    if TRAITS[report.kind].has_alarms:
        yield "Anomaly", amount(report.anomaly), "The highest of any source now; alarms start at 1"
        sources = f"{report.sources_in_alarm:,} / {report.sources_learning:,}"
        yield "In alarm / learning", sources, "Sources in alarm now / still learning normal running"
        yield "Spikes", f"{report.spikes:,}", "Lone readings far from normal, which raise no alarm"
    if not TRAITS[report.kind].takes_labels:
        return
    name, score = score_name(report.kind), score_format(report.kind)
    rows: list[tuple[str, Format, str]] = [
        (f"recent_{name}", score, "On the latest samples, as they were served"),
        (f"baseline_{name}", score, "What repeating the last label scores on those"),
        (f"retained_{name}", score, "On probes, held back from the whole past"),
        ("backward_transfer", signed_percent, "How past periods have fared; below 0 is worse"),
        ("forgetting", percent, f"The worst drop beyond chance; act above {FORGETTING_ALERT:.0%}"),
        ("collapse", percent, f"The same, as it answers now; act above {COLLAPSE_ALERT:.0%}"),
        ("interval_coverage", percent, "Share of targets inside their 90% interval")
        if report.kind == "regressor"
        else ("calibration_error", percent, "The gap between confidence and accuracy"),
    ]
    if report.forecasts:  # Errors in several units have no one figure, so `details` has them.
        rows = [("error_over_naive", amount, against_naive(report)), rows[-1]]
    if report.free_capacity is not None:
        rows.append(("free_capacity", percent, "Of the fullest layer: owned by no closed task"))
    for field, formatted, meaning in rows:
        value = getattr(report, field)
        if value is None:
            meaning = f"Not known: {report.reasons.get(field, 'there is too little evidence')}"
        elif report.kind == "regressor" and field in _FALLS:
            meaning += ". As a share of the targets' standard deviation (SD)"
        yield field.replace("_", " ").capitalize(), formatted(value), meaning
    for name, share in [*report.relies_on.items()][:3]:
        yield "Relies on", percent(share), name
    events = f"{report.drift_events:,} / {report.novelty_events:,}"
    if not report.forecasts:
        yield "Drift / novelty", events, "Times the loss rose / inputs were unfamiliar"
    if report.readings != report.samples:
        yield "Readings", f"{report.readings:,}", "Raw readings taken, with a label or without"
    if report.readings_refused:
        yield "Refused", f"{report.readings_refused:,}", "Readings of sources that had no room"
    if report.observed or report.observed_expired:
        waiting = f"{report.observed:,} / {report.observed_expired:,}"
        yield "Observed / expired", waiting, "Readings that wait for a label / waited too long"


def _drop(value: float | None, kind: Kind | None, sign: str = "") -> str:
    """A regressor's is a rise in error, in standard deviations of its targets."""
    if value is None:
        return "-"
    return f"{value:{sign}.3f} SD" if kind == "regressor" else f"{value:{sign}.1%}"


def details(report: Report) -> Iterator[Listing]:
    """Give a report's tables, of which some may have no rows."""
    score = score_format(report.kind)
    alarms = [
        (f"{a.source}: {described(a)}", moment(a.since), amount(a.anomaly), f"{a.readings:,}")
        for a in report.alarms
    ]
    yield ["Source in alarm", "Since", "Anomaly", "For readings"], alarms
    yield ["Silent source", "Since"], [(each.source, moment(each.since)) for each in report.silent]
    suspects = [
        (s.feature, s.source, s.reason.replace("_", " "), f"{s.readings:,}")
        for s in report.suspects
    ]
    yield ["Suspect sensor", "Source", "Looks", "For readings"], suspects
    labels = label_texts([c.label for c in report.classes])
    classes = [
        (label, f"{c.count:,}", *map(percent, (c.recall, c.precision, c.retained_recall)))
        for label, c in zip(labels, report.classes, strict=True)
    ]
    yield ["Class", "Samples", "Recall", "Precision", "Retained recall"], classes
    targets = [
        (t.name, f"{t.count:,}", *map(amount, (t.recent_error, t.baseline_error, t.retained_error)))
        for t in report.targets
        if len(report.targets) > 1 and not report.forecasts
    ]
    yield ["Target", "Samples", "Recent error", "Baseline error", "Retained error"], targets
    forecasts = [
        (f.target, f.source, f.baseline, amount(f.error), amount(f.baseline_error))
        for f in report.forecasts
    ]
    yield ["Forecast", "Source", "Best to repeat", "Recent error", "Naive error"], forecasts
    periods = [
        (
            f"{p.task} " * (len(report.tasks) > 1) + f"{p.start:,}-{p.end:,}",
            p.probes,
            score(p.reference) if p.closed else "open",
            score(p.score),
            _drop(p.drop, report.kind, "+z"),
            _drop(p.drop_error, report.kind),
        )
        for p in report.periods
    ]
    yield ["Period", "Probes", "At close", "Now", "Drop", "Std. error"], periods
    if len(report.tasks) > 1:
        latest = slice(-MATRIX_TASKS_MAX, None)
        matrix = [
            (task, *map(score, row[latest]))
            for task, row in zip(report.tasks, report.matrix, strict=False)
        ]
        yield ["After task", *report.tasks[latest]], matrix[latest]
