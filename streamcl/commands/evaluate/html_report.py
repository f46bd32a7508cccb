"""These are the sections of `evaluate --report`, with their plots."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from textwrap import wrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from streamcl.commands import display, html_page
from streamcl.commands.evaluate.prequential import STREAMCL, CurvePoint, Evaluator
from streamcl.commands.evaluate.scores import ErrorScore
from streamcl.commands.evaluate.summary import Summary
from streamcl.commands.html_page import BLUE, GREY, ORANGE, new_axes, with_legend
from streamcl.commands.terminal import plain
from streamcl.monitor.view import label_texts
from streamcl.results import FORGETTING_ALERT, Curve, Forecast, Report
from streamcl.sensing.seasons import UNIX_MAX_S, UNIX_MIN_S

CLASSES_MAX = 20  # The commonest.
FORECASTS_MAX = 4  # The worst.
_LABEL_WIDTH = 32  # Characters. A longer name takes more lines.
_COLOURS = (BLUE, ORANGE, GREY)

Line = list[tuple[int, float]]


def sections(summaries: Mapping[str, Summary], title: str) -> Iterator[str]:
    for name, each in summaries.items():
        report, plots = each.report, _plots(each.evaluator, each.report)
        yield html_page.tag("h2", f"{name}: " * (name != title) + ", ".join(display.about(report)))
        yield from html_page.report_sections(report, each.findings, plots)


def _plots(evaluator: Evaluator, report: Report) -> Iterator[tuple[str, Axes]]:
    """Draw each plot, and give it with its caption."""
    is_classes, curve, score = (
        report.kind == "classifier",
        evaluator.curve,
        evaluator.scores[STREAMCL],
    )
    name = "Accuracy" if is_classes else "Mean absolute error"
    if lines := {who: line for who in evaluator.scores if (line := scores_along(curve, who))}:
        caption = f"{name} along the stream, before each label was learned"
        yield caption, with_legend(_by_samples(lines, is_classes))
    if retained := [(p.samples, p.retained) for p in curve if p.retained is not None]:
        caption = f"{name} on probes, which are held back from the whole past"
        yield caption, _by_samples({"retained": retained}, is_classes)
    if falls := [(p.samples, p.forgetting) for p in curve if p.forgetting is not None]:
        axes = _by_samples({"forgetting": falls}, is_share=True, top_min=FORGETTING_ALERT)
        axes.axhline(FORGETTING_ALERT, color=GREY, linestyle="--", label="act above this")
        yield "Forgetting: the worst drop on any past period, beyond chance", with_legend(axes)
    if not isinstance(score, ErrorScore):
        yield "Recent recall and precision of the commonest classes", _classes(report)
    elif report.forecasts:
        for each in report.forecasts[:FORECASTS_MAX]:
            of = f"{each.target} of {each.source}" if len(report.forecasts) > 1 else each.target
            yield f"The latest forecasts of {of}, beside what happened", _forecast(each)
    elif score.latest():
        yield f"The latest answers for {report.targets[0].name}, beside the truth", _latest(score)


def scores_along(curve: Sequence[CurvePoint], learner: str) -> Line:
    """Give a learner's score between each point of the curve and the one before."""
    sums = pairwise([(0.0, 0), *(point.sums[learner] for point in curve)])
    return [
        (point.samples, (total - total_before) / (count - count_before))
        for point, ((total_before, count_before), (total, count)) in zip(curve, sums, strict=True)
        if count > count_before
    ]


def _by_samples(lines: Mapping[str, Line], is_share: bool, top_min: float = 0) -> Axes:
    axes = new_axes()[0]
    for at, (label, line) in enumerate(lines.items()):
        (drawn,) = axes.plot(*zip(*line, strict=True), label=label, color=_COLOURS[at])
        drawn.set(marker="." * (len(line) < 20), zorder=5 - at, clip_on=False)
    axes.set(xlabel="Samples", xlim=(0, None), ylim=(0, 1.05 * max(axes.dataLim.y1, top_min) or 1))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    if is_share:
        axes.yaxis.set_major_formatter("{x:.0%}")
    return axes


def _classes(report: Report) -> Axes:
    classes = sorted(report.classes, key=lambda each: -each.count)[:CLASSES_MAX]
    labels = [wrap(plain(text), _LABEL_WIDTH) for text in label_texts([c.label for c in classes])]
    row_height = 0.12 + 0.18 * max(map(len, labels))
    axes, places = new_axes(max(3.0, row_height * len(classes) + 0.6))[0], range(len(classes))
    for at, name in enumerate(("recall", "precision")):
        shares = [getattr(each, name) or 0 for each in classes]
        centres = [place + 0.4 * at - 0.2 for place in places]
        axes.barh(centres, shares, 0.36, color=_COLOURS[at], label=name)
    axes.set_yticks(places, ["\n".join(lines) for lines in labels])
    axes.invert_yaxis()
    axes.set_xlim(0, 1)
    axes.xaxis.set_major_formatter("{x:.0%}")
    axes.grid(axis="y", visible=False)
    return with_legend(axes)


def _forecast(forecast: Forecast) -> Axes:
    axes, measured = new_axes()[0], forecast.measured
    is_dated = all(UNIX_MIN_S <= time < UNIX_MAX_S for time in measured.times)

    def places(curve: Curve) -> Any:
        return (1000 * np.array(curve.times)).astype("M8[ms]") if is_dated else curve.times

    axes.plot(places(measured), measured.values, color=GREY, marker=".", label="measured")
    for curve, colour, name in zip(forecast.curves, _COLOURS, ("earlier", "latest"), strict=False):
        axes.plot(places(curve), curve.values, color=colour, marker=".", label=f"{name} forecast")
        axes.fill_between(places(curve), curve.lower, curve.upper, color=colour, alpha=0.25, lw=3)
    axes.set_xlabel("UTC, with 90% intervals" if is_dated else "Time, with 90% intervals")
    return with_legend(axes)


def _latest(score: ErrorScore) -> Axes:
    axes, (truths, answers) = new_axes()[0], zip(*score.latest(), strict=True)
    places = range(1 - len(truths), 1)
    axes.plot(places, truths, color=GREY, label="truth")
    axes.plot(places, answers, color=BLUE, label=STREAMCL, linewidth=1)
    axes.set_xlabel("Samples before the end")
    return with_legend(axes)
