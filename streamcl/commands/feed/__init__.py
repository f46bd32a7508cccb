"""`streamcl feed`: teaches a running service from a file."""

import math
from typing import Annotated

import typer

from streamcl.commands.options import Follow, LabelOptions, OptionPairs, TableOptions
from streamcl.commands.remote import Remote
from streamcl.errors import BadInput


def feed(
    options: TableOptions,
    labelling: LabelOptions,
    remote: Remote,
    pairs: OptionPairs = None,
    follow: Follow = False,
    speed: Annotated[
        float | None,
        typer.Option(metavar="FACTOR", help="Replay by the rows' times: 1 is as recorded."),
    ] = None,
    again: Annotated[
        bool, typer.Option("--again", help="Teach the whole file, even if it was fed before.")
    ] = False,
) -> None:
    """Teach a running service from a file or a bag. Run again, it goes on where it stopped."""
    wanted = options.wanted(pairs)
    if speed is not None and not 0 < speed < math.inf:
        raise BadInput(f"--speed is {speed:g}; give a factor above 0, such as 1 or 10")
    if follow and labelling.future:
        raise BadInput("--future reads rows that are yet to come, so it cannot go with --follow")
    from streamcl.commands.feed.job import FeedJob

    FeedJob(options, labelling, remote, wanted, speed).run(follow, again)
