"""The sections of `evaluate --report`."""

from collections.abc import Iterator, Mapping

from streamcl.commands import display, html_page
from streamcl.commands.evaluate.plots import plots
from streamcl.commands.evaluate.summary import Summary
from streamcl.commands.plotting import rendered
from streamcl.monitor.alerts import alerts


def sections(summaries: Mapping[str, Summary], title: str) -> Iterator[str]:
    for name, summary in summaries.items():
        report = summary.report
        yield html_page.tag("h2", f"{name}: " * (name != title) + ", ".join(display.about(report)))
        yield from map(html_page.alert, (*summary.warnings, *alerts(report)))
        yield html_page.table(*summary.table())
        figures = [*summary.leading_figures(), *display.figures(report)]
        yield html_page.table(display.FIGURE_HEADS, figures)
        yield html_page.figures(rendered(plots(summary.evaluator, report)))
        yield from (html_page.table(heads, rows) for heads, rows in display.details(report) if rows)
