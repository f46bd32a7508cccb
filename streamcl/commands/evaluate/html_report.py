"""`evaluate --report`: one HTML page that needs no other file, and runs no script."""

from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape

from streamcl.commands import display
from streamcl.commands.evaluate.plots import plots
from streamcl.commands.evaluate.prequential import Evaluator
from streamcl.commands.terminal import plain
from streamcl.monitor.alerts import alerts

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2024; background: #fff;
       max-width: 72rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.5rem } h2 { font-size: 1.15rem; margin-top: 2rem }
.plots { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(28rem, 100%), 1fr));
         gap: 1.5rem 2rem; margin: 2rem 0 }
figure { margin: 0 } figcaption { font-weight: 600 } img { width: 100%; max-width: 40rem }
table { border-collapse: collapse; margin: 1.25rem 0; font-variant-numeric: tabular-nums }
th, td { padding: .25rem 1.25rem .25rem 0; border-bottom: 1px solid #e6e8eb; text-align: left }
.alert { border-left: 4px solid #c62f2f; padding-left: .75rem }
</style>"""


def page(file: str, notes: Sequence[str], evaluators: Mapping[str, Evaluator]) -> str:
    title = f"streamcl on {file}"
    parts = [_HEAD, _tag("title", title), _tag("h1", title)]
    for name, evaluator in evaluators.items():
        parts += _model(evaluator, "" if name == file else f"{name}: ")
    parts += [_tag("h2", "How the file was read"), "<ul>", *(_tag("li", n) for n in notes), "</ul>"]
    return "\n".join([*parts, "</html>\n"])


def _model(evaluator: Evaluator, prefix: str) -> Iterator[str]:
    report = evaluator.model.report()
    yield _tag("h2", prefix + ", ".join(display.about(report)))
    yield _table(display.FIGURE_HEADS, display.figures(report, evaluator.overall()))
    for alert in alerts(report):
        name = _tag("b", alert.name.capitalize())
        yield f'<p class="alert">{name}: {_text(alert.advice)}</p>'
    yield '<div class="plots">'
    for caption, svg in plots(evaluator):
        address = f"data:image/svg+xml;base64,{b64encode(svg).decode()}"
        image = f'<img alt="{_text(caption)}" src="{address}">'
        yield f"<figure>{_tag('figcaption', caption)}{image}</figure>"
    yield "</div>"
    yield from (_table(heads, rows) for heads, rows in display.details(report) if rows)


def _table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = ["".join(_tag("th", head) for head in heads)]
    lines += ["".join(_tag("td", cell) for cell in row) for row in rows]
    return "<table>\n" + "".join(f"<tr>{line}</tr>\n" for line in lines) + "</table>"


def _tag(name: str, content: object) -> str:
    return f"<{name}>{_text(content)}</{name}>"


def _text(content: object) -> str:
    return escape(plain(content))
