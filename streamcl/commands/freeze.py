"""`streamcl freeze`: pauses or resumes a model's learning."""

from typing import Annotated

import typer

from streamcl.commands.options import grouped
from streamcl.commands.remote import Remote, require_model
from streamcl.commands.terminal import tell
from streamcl.errors import BadInput, brief


@grouped
def freeze(
    off: Annotated[bool, typer.Option("--off", help="Let the model learn again.")] = False,
    discard: Annotated[
        bool, typer.Option("--discard", help="Discard the labels that reach it meanwhile.")
    ] = False,
    *,
    remote: Remote,
) -> None:
    """Pause a model's learning during a known fault. Predictions go on."""
    model = remote.model
    if off and discard:
        raise BadInput("give --discard first, and --off once the senders have emptied their queues")
    with remote.client() as client:
        require_model(client, model)
        client.freeze(not off, discard=discard)
    if off:
        tell(f"{brief(model)} is learning again.")
        return
    labels = "discards the labels that reach it" if discard else "its senders keep their labels"
    tell(f"{brief(model)} is frozen: it predicts, but {labels} until you add --off.")
    tell("Labels that a sender still holds at --off, or at a drop, are then learned.")
