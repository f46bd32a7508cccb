"""`streamcl drop`: deletes a model from a running service."""

from typing import Annotated

import typer

from streamcl.commands.options import grouped
from streamcl.commands.remote import Remote, require_model
from streamcl.commands.terminal import tell
from streamcl.errors import BadInput, brief


@grouped
def drop(
    force: Annotated[bool, typer.Option("--force", help="Confirm. There is no undoing.")] = False,
    *,
    remote: Remote,
) -> None:
    """Delete a model and its snapshots for good, even a failed one or on a full disk."""
    model = brief(remote.model)
    with remote.client() as client:
        require_model(client, remote.model)
        if not force:
            raise BadInput(
                f"this would delete {model} and its snapshots for good; add --force to go ahead, "
                "after streamcl export if you want a copy"
            )
        client.drop()
    tell(f"Dropped {model}. A client that still sends makes a new one, with the service's options.")
