"""`streamcl retract`: takes wrongly labelled samples back."""

import warnings
from contextlib import suppress
from datetime import datetime
from typing import Annotated

import typer

from streamcl.commands.correcting import SavedModel, corrected
from streamcl.commands.options import grouped
from streamcl.commands.remote import Remote
from streamcl.commands.terminal import tell
from streamcl.errors import BadInput, brief
from streamcl.input_warnings import InputWarning
from streamcl.results import TRAITS, Retraction


@grouped
def retract(
    source: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whose samples, if they came with a source.")
    ] = None,
    start: Annotated[
        str | None,
        typer.Option("--from", metavar="TIME", help="Seconds, or a date: 2024-03-01T08:00+01:00."),
    ] = None,
    end: Annotated[str | None, typer.Option("--to", metavar="TIME", help="As --from.")] = None,
    path: SavedModel = None,
    *,
    remote: Remote,
) -> None:
    """Take back the labelled samples of a source or a span of time, and keep all the others."""
    if source is start is end is None:
        raise BadInput("say what to take back, with --source, --from or --to")
    span = _seconds(start, "--from"), _seconds(end, "--to")
    with corrected(path, remote) as (model, report), warnings.catch_warnings(record=True) as told:
        warnings.simplefilter("always", InputWarning)
        if not TRAITS[report.kind].takes_labels:
            raise BadInput(f"a {report.kind} takes no labels, so it has none to take back")
        count = model.retract(*span, source=source)
        if not count:
            raise BadInput(
                f"the model holds no such sample of source {brief(source or 'default')}; check "
                "--source and the times, or roll back if the samples have left its replay buffer"
            )
        out_of_reach = [each.message for each in told if each.category is InputWarning]
        tell(f"{out_of_reach[0] if out_of_reach else Retraction(retracted=count, out_of_reach=0)}.")


def _seconds(text: str | None, flag: str) -> float | None:
    if text is None:
        return None
    with suppress(ValueError):
        return float(text)
    with suppress(ValueError):
        if (moment := datetime.fromisoformat(text)).tzinfo:
            return moment.timestamp()
    raise BadInput(
        f"{flag} is {brief(text)}; give seconds, or a date with its zone, such as "
        "2024-03-01T08:00+01:00 or, for a file's times that had no zone, 2024-03-01T08:00Z"
    )
