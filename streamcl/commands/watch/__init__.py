"""`streamcl watch`: runs a detector on a file, with no service."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from msgspec import structs

from streamcl.commands import display
from streamcl.commands.options import (
    AsJson,
    Follow,
    OptionPairs,
    ReportFile,
    SaveFile,
    TableOptions,
)
from streamcl.commands.saving import check_model_output, check_output, save_model
from streamcl.commands.terminal import print_json
from streamcl.errors import BadInput
from streamcl.results import TRAITS

if TYPE_CHECKING:
    from streamcl.commands.watch.episodes import AlarmLog
    from streamcl.model import Model

_SCORES = {
    "f1": ("F1", "Of being in alarm, against the truth"),
    "false_alarms": ("False alarms", "Share of normal readings that were in alarm"),
    "missed": ("Missed", "Share of faulty readings that were not"),
}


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
    from streamcl.commands.watch.episodes import AlarmLog
    from streamcl.commands.watch.job import WatchJob

    model, log = _detector(load, wanted), AlarmLog(is_traced=report is not None)
    told_max = 0 if as_json else math.inf if follow else display.ROWS_MAX
    job = WatchJob(model, replace(options, kind=None), log, told_max)
    job.run(follow)
    score = log.score() if options.targets else {}
    if as_json:
        counts = {"watched": log.scored, "in_alarm": log.alarmed, "alarms_raised": log.raised}
        episodes = {"episodes": list(map(asdict, log.episodes)), "features": model.features}
        print_json(structs.asdict(model.report()) | counts | episodes | score)
    else:
        if log.raised:
            print()
        display.show_report(job.title, model.report(), (), _figures(log, score))
    if save:
        save_model(model, save)
    if report:
        from streamcl.commands.html_page import write_page
        from streamcl.commands.watch.html_report import sections

        parts = sections(log, model.report(), _figures(log, score), job.unit)
        write_page(report, job.title, parts, job.notes)


def _detector(load: Path | None, wanted: dict[str, Any]) -> "Model":
    from streamcl.model import Options, new_model
    from streamcl.model.detector import check_detector_options
    from streamcl.service.recovery import read_model

    if load is None:
        check_detector_options(wanted)
        return new_model("detector", Options.parse(wanted))
    if wanted:
        raise BadInput(f"a saved detector keeps its options; leave out {', '.join(wanted)}")
    if not load.is_file():
        raise BadInput(f"there is no file {load}; `streamcl watch --save` writes a detector")
    if not TRAITS[(model := read_model(load)).kind].has_alarms:
        raise BadInput(f"{load} holds a {model.kind}; use it with streamcl predict --load")
    return model


def _figures(log: "AlarmLog", score: dict[str, float | None]) -> list[Sequence[str]]:
    share = display.percent(log.alarmed / log.scored)
    rows: list[Sequence[str]] = [
        ("Alarms raised", f"{log.raised:,}", "In the whole file"),
        ("In alarm", share, f"Of the {log.scored:,} readings that came after the normal ones"),
    ]
    return rows + [(_SCORES[k][0], display.percent(v), _SCORES[k][1]) for k, v in score.items()]
