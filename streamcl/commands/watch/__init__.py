"""`streamcl watch`: runs a detector on a file, with no service."""

from pathlib import Path
from typing import Annotated

import typer

from streamcl.commands.options import (
    AsJson,
    Follow,
    OptionPairs,
    ReportFile,
    SaveFile,
    TableOptions,
)
from streamcl.commands.saving import check_model_output, check_output, save_model
from streamcl.errors import BadInput
from streamcl.results import TRAITS


def watch(
    options: TableOptions,
    normal: Annotated[
        int | None,
        typer.Option(metavar="N", help="A source's first readings are normal.", show_default="400"),
    ] = None,
    pairs: OptionPairs = None,
    load: Annotated[
        Path | None, typer.Option(metavar="FILE.npz", help="Go on with a saved detector.")
    ] = None,
    save: SaveFile = None,
    report: ReportFile = None,
    follow: Follow = False,
    as_json: AsJson = False,
) -> None:
    """Raise alarms on a file or a bag that has no labels. A --target is only a truth to score."""
    wanted = options.wanted(pairs, normal=normal)
    is_other_kind = options.kind is not None and not TRAITS[options.kind].has_alarms
    if is_other_kind or options.model_column or options.task_column:
        raise BadInput(
            "watch runs one detector; leave out --kind, --model-column and --task-column"
        )
    if len(options.targets or ()) > 1:
        raise BadInput("one column holds the truth; give --target once, and --ignore the others")
    if follow and (save or report or as_json):
        raise BadInput("--follow never ends, so it cannot go with --save, --report or --json")
    check_model_output(save, [options.file])
    check_output(report, [options.file, load, save])
    # The learner loads only now, so that a mistake in the command is told at once.
    from streamcl.commands.watch.job import WatchJob, detector

    job = WatchJob(detector(load, wanted), options, follow, as_json, is_traced=report is not None)
    job.run()
    if save:
        save_model(job.model, save)
    if report:
        from streamcl.commands.html_page import write_page
        from streamcl.commands.watch.html_report import sections

        write_page(report, job.title, sections(job), job.notes)
