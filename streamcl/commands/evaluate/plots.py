"""The report's plots, each as an SVG image."""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

from streamcl.commands.evaluate.prequential import STREAMCL, Evaluator, RetentionPoint, Score
from streamcl.commands.terminal import plain
from streamcl.monitor.alerts import FORGETTING_ALERT
from streamcl.results import Report

CLASSES_MAX = 20  # The commonest.
_COLOURS = ("#1f6fd0", "#d9730d", "#8a8f98")
_STYLE: dict[Any, Any] = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e8eb",
    "font.family": "sans-serif",
    "legend.frameon": False,
    "svg.fonttype": "none",  # The browser has fonts for every script.
    "svg.hashsalt": "streamcl",
    "text.parse_math": False,  # A label with dollar signs is no formula.
}


def plots(evaluator: Evaluator) -> list[tuple[str, bytes]]:
    """Each with its caption."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        return [
            (caption, _svg(axes)) for caption, axes in _drawn(evaluator, evaluator.model.report())
        ]


def _drawn(evaluator: Evaluator, report: Report) -> Iterator[tuple[str, Axes]]:
    is_classes = report.kind == "classifier"
    name = "Accuracy" if is_classes else "Mean absolute error"
    if evaluator.scores[STREAMCL].count:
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
    elif evaluator.scores[STREAMCL].latest:
        target = f" of {plain(report.targets[0].name)}" if len(report.targets) > 1 else ""
        yield f"The latest answers{target}, beside the truth", _latest(evaluator.scores[STREAMCL])


def _axes(height: float = 3.0) -> Axes:
    return Figure(figsize=(6.4, height), layout="constrained").add_subplot()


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


def _legend(axes: Axes) -> Axes:
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderaxespad=0)
    return axes


def _curves(scores: Mapping[str, Score], is_classes: bool) -> Axes:
    axes = _sample_axes(is_classes)
    for at, (name, score) in enumerate(scores.items()):
        if curve := score.curve():
            marker = "." if len(curve) < 20 else ""
            _line(axes, curve, color=_COLOURS[at], label=name, marker=marker, zorder=5 - at)
    return _legend(_from_zero(axes))


def _forgetting(points: Sequence[RetentionPoint]) -> Axes:
    axes = _sample_axes(is_share=True)
    known = [(m.samples, m.forgetting) for m in points if m.forgetting is not None]
    _line(axes, known, label="forgetting", clip_on=False, zorder=3)
    axes.axhline(FORGETTING_ALERT, color=_COLOURS[2], linestyle="--", label="act above this")
    return _legend(_from_zero(axes))


def _classes(report: Report) -> Axes:
    classes = sorted(report.classes, key=lambda each: -each.count)[:CLASSES_MAX]
    axes, places = _axes(max(3.0, 0.3 * len(classes))), range(len(classes))
    for at, name in enumerate(("recall", "precision")):
        shares = [getattr(each, name) or 0 for each in classes]
        centres = [place + 0.4 * at - 0.2 for place in places]
        axes.barh(centres, shares, 0.36, color=_COLOURS[at], label=name)
    axes.set_yticks(places, [plain(each.label)[:30] for each in classes])
    axes.invert_yaxis()
    axes.set_xlim(0, 1)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y", visible=False)
    return _legend(axes)


def _latest(score: Score) -> Axes:
    axes, (truths, answers) = _axes(), zip(*score.latest, strict=True)
    places = range(1 - len(truths), 1)
    axes.plot(places, truths, color=_COLOURS[2], label="truth")
    axes.plot(places, answers, color=_COLOURS[0], label=STREAMCL, linewidth=1)
    axes.set_xlabel("Samples before the end")
    return _legend(axes)


def _svg(axes: Axes) -> bytes:
    image = io.BytesIO()
    assert isinstance(axes.figure, Figure)
    axes.figure.savefig(image, format="svg", metadata={"Date": None})
    return image.getvalue()
