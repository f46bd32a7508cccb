"""`--report`: one HTML page that needs no other file, and runs no script."""

import re
import shlex
import sys
from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from itertools import starmap
from pathlib import Path

from matplotlib.axes import Axes

from streamcl.commands import display
from streamcl.commands.plotting import rendered
from streamcl.commands.terminal import plain, say
from streamcl.monitor.alerts import Alert, alerts
from streamcl.results import Report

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
    report: Report,
    plots: Iterable[tuple[str, Axes]],
    leading_figures: Sequence[Sequence[str]],
    listings: Sequence[display.Listing] = (),
    warnings: Sequence[Alert] = (),
) -> Iterator[str]:
    """Give all that `display.show_report` prints, with the plots ahead of the longer tables."""
    for found in (*warnings, *alerts(report)):
        yield f'<p class="alert">{tag("b", found.name.capitalize())}: {_text(found.advice)}</p>'
    yield from starmap(table, listings)
    yield '<div class="plots">'
    for caption, svg in rendered(plots):
        address = f"data:image/svg+xml;base64,{b64encode(svg).decode()}"
        image = f'<img alt="{_text(caption)}" src="{address}">'
        yield f"<figure>{tag('figcaption', caption)}{image}</figure>"
    yield "</div>"
    yield table(display.FIGURE_HEADS, [*leading_figures, *display.figures(report)])
    yield from (table(heads, rows) for heads, rows in display.details(report) if rows)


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
