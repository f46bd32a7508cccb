"""`streamcl evaluate`: tries the learner on a file, with no service."""

from typing import Annotated

import typer
from streamcl_adapters.delimited import open_rows
from streamcl_adapters.table import Table

from streamcl.commands.reading import File, Ignored, KindOption, MissingValues, Targets, Teaching
from streamcl.commands.terminal import AsJson

DELAY_MAX = 100_000  # Every sample whose label is withheld stays in memory.


def evaluate(
    file: File,
    targets: Targets,
    kind: KindOption = None,
    ignore: Ignored = None,
    missing: MissingValues = None,
    delay: Annotated[
        int,
        typer.Option(min=0, max=DELAY_MAX, metavar="N", help="Withhold each label for N samples."),
    ] = 0,
    as_json: AsJson = False,
) -> None:
    """Try the learner on a CSV file, with no service: predict each row, then learn from it."""
    with open_rows(file) as rows:
        table = Table(rows, targets, kind=kind, ignore=ignore or (), missing=missing or ())

        from streamcl.commands.display import show_json, show_report
        from streamcl.commands.trial import Trial

        trial = Trial(table.kind, delay)
        Teaching(table, trial.test_then_train).run()
    report = trial.finish()
    name = "accuracy" if table.kind == "classifier" else "error"
    if as_json:
        show_json(report, features=table.features, **{name: trial.score})
    else:
        show_report(rows.name, report, overall=trial.score)
