"""`streamcl feed`: teaches a running service from a file."""

import math
from typing import Annotated

import typer

from streamcl.commands.files.options import Follow, Labelling, Reading, check_hop
from streamcl.commands.grouping import grouped
from streamcl.commands.remote import Remote
from streamcl.errors import BadInput


@grouped
def feed(
    reading: Reading,
    labelling: Labelling,
    remote: Remote,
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
    from streamcl.commands.files.feeding import Feeding

    check_hop(reading.window, reading.hop)
    if speed is not None and not 0 < speed < math.inf:
        raise BadInput(f"--speed is {speed:g}; give a factor above 0, such as 1 or 10")
    Feeding(reading, labelling, remote, speed).run(follow, again)
