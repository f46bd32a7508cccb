"""`streamcl freeze`: pauses or resumes a model's learning."""

from typing import Annotated

import typer

from streamcl.commands.options import grouped
from streamcl.commands.remote import Remote, require_model
from streamcl.commands.terminal import tell
from streamcl.errors import brief


@grouped
def freeze(
    off: Annotated[bool, typer.Option("--off", help="Let the model learn again.")] = False,
    *,
    remote: Remote,
) -> None:
    """Pause a model's learning during a known fault. Predictions go on."""
    model = remote.model
    with remote.client() as client:
        require_model(client, model)
        client.freeze(not off)
    if off:
        tell(f"{brief(model)} is learning again.")
    else:
        tell(f"{brief(model)} is frozen: it predicts, but refuses labels until you add --off.")
