"""The sections of `evaluate --report`, with their plots."""

from collections.abc import Iterator, Mapping, Sequence
from textwrap import wrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

from streamcl.commands import display, html_page
from streamcl.commands.evaluate.prequential import STREAMCL, Evaluator, RetentionPoint
from streamcl.commands.evaluate.scores import Score
from streamcl.commands.evaluate.summary import Summary
from streamcl.commands.plotting import BLUE, GREY, ORANGE, new_figure, with_legend
from streamcl.commands.terminal import plain
from streamcl.monitor.view import label_texts
from streamcl.results import FORGETTING_ALERT, Curve, Forecast, Report
from streamcl.sensing.seasons import UNIX_MAX_S, UNIX_MIN_S

CLASSES_MAX = 20  # The commonest.
FORECASTS_MAX = 4  # The worst.
_LABEL_WIDTH = 32  # Characters. A longer name takes more lines.
_COLOURS = (BLUE, ORANGE, GREY)


def sections(summaries: Mapping[str, Summary], title: str) -> Iterator[str]:
    for name, each in summaries.items():
        report, plots = each.report, _plots(each.evaluator, each.report)
        yield html_page.tag("h2", f"{name}: " * (name != title) + ", ".join(display.about(report)))
        yield from html_page.report_sections(
            report, plots, each.leading_figures(), [each.table()], each.warnings
        )


def _plots(evaluator: Evaluator, report: Report) -> Iterator[tuple[str, Axes]]:
    """Each with its caption."""
    is_classes = report.kind == "classifier"
    name = "Accuracy" if is_classes else "Mean absolute error"
    if evaluator.scores[STREAMCL].samples:
        axes = _curves(evaluator.scores, is_classes)
        yield f"{name} along the stream, before each label was learned", axes
    if retained := [(m.samples, m.retained) for m in evaluator.retention if m.retained is not None]:
        axes = _sample_axes(is_classes)
        _line(axes, retained)
        yield f"{name} on probes, which are held back from the whole past", _from_zero(axes)
    if any(point.forgetting is not None for point in evaluator.retention):
        axes = _forgetting(evaluator.retention)
        yield "Forgetting: the worst drop on any past period, beyond chance", axes
    if is_classes:
        yield "Recent recall and precision of the commonest classes", _classes(report)
    elif report.forecasts:
        for each in report.forecasts[:FORECASTS_MAX]:
            of = f"{each.target} of {each.source}" if len(report.forecasts) > 1 else each.target
            yield f"The latest forecasts of {plain(of)}, beside what happened", _forecast(each)
    elif evaluator.scores[STREAMCL].latest():
        target = plain(report.targets[0].name)
        yield (
            f"The latest answers for {target}, beside the truth",
            _latest(evaluator.scores[STREAMCL]),
        )


def _axes(height: float = 3.0) -> Axes:
    return new_figure(height).add_subplot()


def _sample_axes(is_share: bool) -> Axes:
    axes = _axes()
    axes.set_xlabel("Samples")
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    if is_share:
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return axes


def _line(axes: Axes, points: Sequence[tuple[int, float]], **style: Any) -> None:
    style = {"color": _COLOURS[0], "marker": "."} | style
    axes.plot(*zip(*points, strict=True), **style)


def _from_zero(axes: Axes) -> Axes:
    axes.set_xlim(left=0)
    axes.set_ylim(0, 1.05 * axes.dataLim.y1 or 1)
    return axes


def _curves(scores: Mapping[str, Score], is_classes: bool) -> Axes:
    axes = _sample_axes(is_classes)
    for at, (name, score) in enumerate(scores.items()):
        if curve := score.curve():
            marker = "." if len(curve) < 20 else ""
            _line(axes, curve, color=_COLOURS[at], label=name, marker=marker, zorder=5 - at)
    return with_legend(_from_zero(axes))


def _forgetting(points: Sequence[RetentionPoint]) -> Axes:
    axes = _sample_axes(is_share=True)
    known = [(m.samples, m.forgetting) for m in points if m.forgetting is not None]
    _line(axes, known, label="forgetting", clip_on=False, zorder=3)
    axes.axhline(FORGETTING_ALERT, color=_COLOURS[2], linestyle="--", label="act above this")
    return with_legend(_from_zero(axes))


def _classes(report: Report) -> Axes:
    classes = sorted(report.classes, key=lambda each: -each.count)[:CLASSES_MAX]
    labels = [wrap(plain(text), _LABEL_WIDTH) for text in label_texts([c.label for c in classes])]
    row_height = 0.12 + 0.18 * max(map(len, labels))
    axes, places = _axes(max(3.0, row_height * len(classes) + 0.6)), range(len(classes))
    for at, name in enumerate(("recall", "precision")):
        shares = [getattr(each, name) or 0 for each in classes]
        centres = [place + 0.4 * at - 0.2 for place in places]
        axes.barh(centres, shares, 0.36, color=_COLOURS[at], label=name)
    axes.set_yticks(places, ["\n".join(lines) for lines in labels])
    axes.invert_yaxis()
    axes.set_xlim(0, 1)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y", visible=False)
    return with_legend(axes)


def _forecast(forecast: Forecast) -> Axes:
    axes, measured = _axes(), forecast.measured
    is_dated = all(UNIX_MIN_S <= time < UNIX_MAX_S for time in measured.times)

    def places(curve: Curve) -> Any:
        return (1000 * np.array(curve.times)).astype("M8[ms]") if is_dated else curve.times

    axes.plot(places(measured), measured.values, color=GREY, marker=".", label="measured")
    for curve, colour, name in zip(forecast.curves, _COLOURS, ("earlier", "latest"), strict=False):
        axes.plot(places(curve), curve.values, color=colour, marker=".", label=f"{name} forecast")
        axes.fill_between(places(curve), curve.lower, curve.upper, color=colour, alpha=0.25, lw=3)
    axes.set_xlabel("UTC, with 90% intervals" if is_dated else "Time, with 90% intervals")
    return with_legend(axes)


def _latest(score: Score) -> Axes:
    axes, (truths, answers) = _axes(), zip(*score.latest(), strict=True)
    places = range(1 - len(truths), 1)
    axes.plot(places, truths, color=_COLOURS[2], label="truth")
    axes.plot(places, answers, color=_COLOURS[0], label=STREAMCL, linewidth=1)
    axes.set_xlabel("Samples before the end")
    return with_legend(axes)
