"""`streamcl accept`: takes a source's present state as normal."""

from typing import Annotated

import typer

from streamcl.commands.options import grouped
from streamcl.commands.remote import Remote, require_model
from streamcl.commands.terminal import tell
from streamcl.errors import brief


@grouped
def accept(
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", help="The machine, as its alarm names it.")
    ] = "default",
    forget: Annotated[
        bool, typer.Option("--forget", help="Also forget what was normal before.")
    ] = False,
    *,
    remote: Remote,
) -> None:
    """Accept a machine's present state as normal. This ends its alarm, faults and silence."""
    with remote.client() as client:
        require_model(client, remote.model)
        client.accept(source, forget=forget)
        is_learning = forget and client.status().sources_learning
    tell(f"Accepted the present state of source {brief(source)} of {brief(remote.model)}.")
    if is_learning:
        tell("Its next readings are learned as normal, and until then it raises no alarm.")
