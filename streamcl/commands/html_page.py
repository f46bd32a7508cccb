"""`--report`: one HTML page that needs no other file, and runs no script."""

import re
import shlex
import sys
from base64 import b64encode
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

from streamcl.commands.terminal import plain
from streamcl.monitor.alerts import Alert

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


def tag(name: str, content: object) -> str:
    return f"<{name}>{_text(content)}</{name}>"


def table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = ["".join(tag("th", head) for head in heads), *("".join(map(_cell, r)) for r in rows)]
    body = "".join(f"<tr>{line}</tr>\n" for line in lines)
    return f'<div class="table"><table>\n{body}</table></div>'


def alert(found: Alert) -> str:
    return f'<p class="alert">{tag("b", found.name.capitalize())}: {_text(found.advice)}</p>'


def figures(plots: Iterable[tuple[str, bytes]]) -> str:
    """From each plot's caption and SVG."""
    parts = []
    for caption, svg in plots:
        address = f"data:image/svg+xml;base64,{b64encode(svg).decode()}"
        image = f'<img alt="{_text(caption)}" src="{address}">'
        parts.append(f"<figure>{tag('figcaption', caption)}{image}</figure>")
    return "\n".join(['<div class="plots">', *parts, "</div>"])


def _cell(content: object) -> str:
    style = ' style="white-space: nowrap"' * bool(_DASH_IN_A_NUMBER.search(str(content)))
    return f"<td{style}>{_text(content)}</td>"


def _text(content: object) -> str:
    return escape(plain(content))
