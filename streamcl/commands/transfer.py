"""`streamcl export` and `streamcl import`: a model between a running service and a file."""

from pathlib import Path
from typing import Annotated

import typer

from streamcl.commands.operate import require_model
from streamcl.commands.remote import Remote, with_remote
from streamcl.commands.terminal import counted, tell
from streamcl.errors import brief


@with_remote
def export(
    remote: Remote,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Where to save it: arm.npz.")],
    force: Annotated[bool, typer.Option("--force", help="Replace FILE if it exists.")] = False,
) -> None:
    """Save a running service's model as a file that streamcl.load and streamcl import open."""
    if file.exists() and not force:
        raise FileExistsError(f"{file} exists; choose another name, or add --force")
    with remote.client() as client:
        require_model(remote.model, [info.name for info in client.models()])
        client.export_model(file)
    tell(f"Saved {brief(remote.model)} to {file} ({file.stat().st_size / 1e6:,.1f} MB).")


@with_remote
def import_(
    remote: Remote,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A saved or exported model.")],
) -> None:
    """Add a saved model to a running service, under a name that is not in use."""
    with remote.client() as client:
        client.import_model(file)
        samples = client.status().samples
    tell(f"Imported {file} as {brief(remote.model)}, with {counted(samples, 'sample')}.")
