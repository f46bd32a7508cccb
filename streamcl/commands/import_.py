"""`streamcl import`: adds a saved model to a running service."""

from pathlib import Path
from typing import Annotated

import typer

from streamcl.commands.display import extent
from streamcl.commands.options import grouped
from streamcl.commands.remote import Remote
from streamcl.commands.terminal import tell
from streamcl.errors import brief


@grouped
def import_(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A saved or exported model.")],
    *,
    remote: Remote,
) -> None:
    """Add a saved model to a running service, under a name that is not in use."""
    with remote.client() as client:
        client.import_model(file)
        report = client.status()
    tell(f"Imported {file} as {brief(remote.model)}, with {extent(report)}.")
