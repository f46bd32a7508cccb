"""These are the sections of `watch --report`, with a plot for each source."""

from collections import Counter
from collections.abc import Iterator
from textwrap import fill

import numpy as np
from matplotlib.axes import Axes

from streamcl.commands import html_page
from streamcl.commands.html_page import BLUE, GREY, ORANGE, RED, new_axes, with_legend
from streamcl.commands.terminal import counted, plain
from streamcl.commands.watch.episodes import AlarmLog, Episode, Trace
from streamcl.commands.watch.job import WatchJob
from streamcl.results import described

PLOTS_MAX = 12  # For the sources that were longest in alarm.


def sections(job: WatchJob) -> Iterator[str]:
    """Alarms come first, each as a line that wraps on a phone, and then the terminal's tables."""
    if episodes := job.log.episodes:
        yield html_page.tag("h2", "Alarms")
        yield html_page.table(["Where", "What"], (_row(each, job.unit) for each in episodes))
    yield from html_page.report_sections(job.model.report(), job.findings(), _plots(job.log))


def _row(each: Episode, unit: str) -> tuple[str, str]:
    where = ", ".join(filter(None, [each.source, f"{unit} {each.start:,}", each.time]))
    lasted = counted(each.readings, "reading") + ", to the end" * (each.end is None)
    return where, f"{described(each)}. For {lasted}, with a peak of {each.peak:.1f}"


def _plots(log: AlarmLog) -> Iterator[tuple[str, Axes]]:
    blame = {source: Counter[str]() for source in log.traces}
    for episode in log.episodes:
        if episode.source in blame:
            blame[episode.source][episode.causes[0]] += episode.readings
    for source in sorted(blame, key=lambda source: -blame[source].total())[:PLOTS_MAX]:
        trace = log.traces[source]
        cause = next((name for name, _ in blame[source].most_common(1)), None)
        # Under windows, a cause is a channel's name and then its feature's.
        names = (cause, cause.rpartition(".")[0]) if cause else ()
        channel = next((name for name in names if name in trace.points[-1].x), None)
        caption = "The anomaly score"
        caption += ", and the first cause, with what was expected in black" * bool(channel)
        yield f"{source}: {caption.lower()}" if source else caption, _plot(trace, channel)


def _plot(trace: Trace, channel: str | None) -> Axes:
    readings, scores, alarmed, faulty, xs, expected = zip(*trace.points, strict=True)
    anomaly = np.array(scores, float)
    panels = new_axes(4.2, panels=2) if channel else new_axes()
    top = panels[0]
    top.plot(readings, anomaly, color=BLUE, linewidth=1)
    top.axhline(1, color=GREY, linestyle="--", linewidth=1)
    top.set(ylabel="Anomaly", ylim=(0, 1.05 * np.nanmax([*anomaly, 1.2])))
    if channel:
        values = [None if isinstance(x.get(channel), str) else x.get(channel) for x in xs]
        panels[1].plot(readings, np.array(values, float), color=BLUE, linewidth=0.7)
        normal = np.array([each.get(channel) for each in expected], float)
        panels[1].plot(readings, normal, color="black", linewidth=1.2)
        panels[1].set_ylabel(fill(plain(channel)[-66:], 22))
    for axes in panels:
        for label, where, colour, height in (
            ("learning normal", np.isnan(anomaly), GREY, 1.0),
            ("in alarm", alarmed, RED, 1.0),
            ("truly faulty", faulty, ORANGE, 0.05),
        ):
            if any(where):
                transform = axes.get_xaxis_transform()
                band = axes.fill_between(readings, 0, height, where, transform=transform)
                # With an edge, a stretch of one point still shows.
                band.set(label=label, color=colour, alpha=0.2 if height == 1 else 1, linewidth=2)
    panels[-1].set(xlabel="Readings", xlim=(0, trace.readings))
    panels[-1].xaxis.set_major_formatter("{x:,.0f}")
    return with_legend(top) if top.get_legend_handles_labels()[0] else top
