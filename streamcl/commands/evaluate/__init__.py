"""`streamcl evaluate`: a prequential evaluation of files, with no service."""

from pathlib import Path
from typing import Annotated

import typer

from streamcl.commands.options import (
    AsJson,
    LabelOptions,
    OptionPairs,
    ReportFile,
    SaveFile,
    TableOptions,
)
from streamcl.commands.saving import check_model_output, check_output, save_model
from streamcl.errors import BadInput
from streamcl.results import TRAITS


def evaluate(
    options: TableOptions,
    labelling: LabelOptions,
    more: Annotated[
        list[str] | None,
        typer.Argument(metavar="[FILE]...", help="More files, which are learned in turn."),
    ] = None,
    pairs: OptionPairs = None,
    tests: Annotated[
        list[str] | None,
        typer.Option(
            "--test", metavar="FILE", help="Score on this, and never learn it. Repeatable."
        ),
    ] = None,
    share: Annotated[
        float | None,
        typer.Option("--holdout-sources", metavar="SHARE", help="Or on this share of the sources."),
    ] = None,
    compare: Annotated[
        bool, typer.Option("--compare", help="Also run river's forest and the no-change baseline.")
    ] = False,
    save: SaveFile = None,
    report: ReportFile = None,
    as_json: AsJson = False,
) -> None:
    """Try the learner on files or bags, with no service: predict each row, then learn it."""
    wanted = options.wanted(pairs)
    files, tests = [options.file, *(more or ())], tests or []
    if not TRAITS[options.kind].takes_labels:
        raise BadInput(f"a {options.kind} learns no target; try it with streamcl watch")
    if save and options.model_column:
        raise BadInput("--save keeps one model; use --source-column in place of --model-column")
    _check_files(files, tests, share, options)
    check_model_output(save, [*files, *tests, labelling.labels])
    check_output(report, [*files, *tests, labelling.labels, save])
    # The learner loads only now, so that a mistake in the command is told at once.
    from streamcl.commands.evaluate.job import EvaluationJob
    from streamcl.commands.evaluate.summary import show

    job = EvaluationJob(options, labelling, wanted, compare, has_curve=report is not None)
    summaries = job.run(files, tests, share)
    show(summaries, as_json, several=options.model_column is not None)
    if save:
        (summary,) = summaries.values()
        save_model(summary.evaluator.model, save)
    if report:
        from streamcl.commands.evaluate.html_report import sections
        from streamcl.commands.html_page import write_page

        write_page(report, job.title, sections(summaries, job.title), job.notes)


def _check_files(
    files: list[str], tests: list[str], share: float | None, options: TableOptions
) -> None:
    paths = [file if file == "-" else Path(file).resolve() for file in (*files, *tests)]
    for at, file in enumerate((*files, *tests)):
        if paths[at] in paths[:at]:
            raise BadInput(f"{file} is given twice, so it would be scored on what it has taught")
        if at and file != "-" and not Path(file).exists():  # Told before the others are learned.
            raise BadInput(f"there is no file {file}")
    if share is None:
        return
    if tests:
        raise BadInput("give --test or --holdout-sources, not both")
    if not 0 < share < 1:
        raise BadInput(f"--holdout-sources is {share:g}; give a share between 0 and 1, such as 0.3")
    if len(files) == 1 and not options.source_column:
        raise BadInput("--holdout-sources needs sources; give --source-column, or several files")
    if any(file == "-" or Path(file).is_fifo() for file in files):
        raise BadInput("--holdout-sources reads each file twice, which a pipe does not allow")
