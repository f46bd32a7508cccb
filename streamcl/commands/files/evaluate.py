"""`streamcl evaluate`: tries the learner on a file, with no service."""

from pathlib import Path
from typing import Annotated

import typer

from streamcl.commands.files.options import Labelling, Reading, check_hop
from streamcl.commands.files.outputs import check_output
from streamcl.commands.grouping import grouped
from streamcl.commands.terminal import AsJson
from streamcl.errors import BadInput


@grouped
def evaluate(
    reading: Reading,
    labelling: Labelling,
    compare: Annotated[
        bool, typer.Option("--compare", help="Also run river's forest and the no-change baseline.")
    ] = False,
    save: Annotated[
        Path | None, typer.Option(metavar="FILE.npz", help="Keep the model that was learned.")
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write one page with plots.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Try the learner on a file or a bag, with no service: predict each row, then learn it."""
    from streamcl.commands.files.evaluation import Evaluation

    check_hop(reading.window, reading.hop)
    if save and reading.model_column:
        raise BadInput("--save keeps one model; use --source-column in place of --model-column")
    check_output(save, [reading.file, labelling.labels])
    check_output(report, [reading.file, labelling.labels, save])
    evaluation = Evaluation(reading, labelling, compare, with_moments=report is not None)
    evaluation.show(as_json)
    if save:
        evaluation.save(save)
    if report:
        evaluation.write_page(report)
