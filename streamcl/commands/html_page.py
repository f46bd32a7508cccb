"""`--report` writes one HTML page with plots, which needs no other file and runs no script."""

import io
import re
import shlex
import sys
import warnings
from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from itertools import starmap
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from streamcl.commands import display
from streamcl.commands.terminal import plain, say
from streamcl.monitor.alerts import alerts
from streamcl.results import Report

BLUE, ORANGE, GREY, RED = "#1f6fd0", "#d9730d", "#8a8f98", "#c62f2f"
_STYLE: dict[Any, Any] = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "date.converter": "concise",
    "grid.color": "#e6e8eb",
    "font.family": "sans-serif",
    "legend.frameon": False,
    "svg.fonttype": "none",  # The browser has fonts for every script.
    "svg.hashsalt": "streamcl",
    "text.parse_math": False,  # A label with dollar signs is no formula.
}
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2024; background: #fff;
       max-width: 72rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h1 { font-size: 1.5rem } h2 { font-size: 1.15rem; margin-top: 2rem }
.plots { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(28rem, 100%), 1fr));
         gap: 1.5rem 2rem; margin: 2rem 0 }
figure { margin: 0; min-width: 0 } figcaption { font-weight: 600 }
img { width: 100%; max-width: 40rem }
.table { overflow-x: auto; margin: 1.25rem 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25rem 1.25rem .25rem 0; border-bottom: 1px solid #e6e8eb; text-align: left }
.alert { border-left: 4px solid #c62f2f; padding-left: .75rem }
</style>"""
_DASH_IN_A_NUMBER = re.compile(r"(?<=[\de])-(?=\d)")  # A line may break after a hyphen.


def write_page(path: Path, subject: str, sections: Iterable[str], notes: Sequence[str]) -> None:
    title, command = f"streamcl on {subject}", shlex.join(["streamcl", *sys.argv[1:]])
    parts = [_HEAD, tag("title", title), tag("h1", title), f"<p>{tag('code', command)}</p>"]
    parts += [*sections, tag("h2", "How the file was read")]
    parts += ["<ul>", *(tag("li", note) for note in notes), "</ul>", "</html>\n"]
    path.write_text("\n".join(parts), encoding="utf-8", errors="replace")
    say(f"Wrote the report to {path}")


def report_sections(
    report: Report, found: display.Findings, plots: Iterable[tuple[str, Axes]]
) -> Iterator[str]:
    """Give all that `display.show_report` prints, with the plots ahead of the longer tables."""
    for alert in (*found.warnings, *alerts(report)):
        yield f'<p class="alert">{tag("b", alert.name.capitalize())}: {_text(alert.advice)}</p>'
    yield from starmap(table, found.listings)
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        figures = [*starmap(_figure, plots)]  # The plots are drawn only now, and so get the style.
    yield from ('<div class="plots">', *figures, "</div>")
    yield table(display.FIGURE_HEADS, [*found.figures, *display.figures(report)])
    yield from (table(heads, rows) for heads, rows in display.details(report) if rows)


def new_axes(height: float = 3.0, panels: int = 1) -> list[Axes]:
    figure = Figure(figsize=(6.4, height), layout="constrained")
    return [*figure.subplots(panels, sharex=True, squeeze=False)[:, 0]]


def with_legend(axes: Axes) -> Axes:
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, borderaxespad=0)
    return axes


def _figure(caption: str, axes: Axes) -> str:
    assert isinstance(axes.figure, Figure)
    axes.figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
    address = f"data:image/svg+xml;base64,{b64encode(svg.getvalue()).decode()}"
    image = f'<img alt="{_text(caption)}" src="{address}">'
    return f"<figure>{tag('figcaption', caption)}{image}</figure>"


def tag(name: str, content: object) -> str:
    return f"<{name}>{_text(content)}</{name}>"


def table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = ["".join(tag("th", head) for head in heads), *("".join(map(_cell, r)) for r in rows)]
    body = "".join(f"<tr>{line}</tr>\n" for line in lines)
    return f'<div class="table"><table>\n{body}</table></div>'


def _cell(content: object) -> str:
    style = ' style="white-space: nowrap"' * bool(_DASH_IN_A_NUMBER.search(str(content)))
    return f"<td{style}>{_text(content)}</td>"


def _text(content: object) -> str:
    return escape(plain(content))
