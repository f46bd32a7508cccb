"""`streamcl export`: saves a running service's model to a file."""

from pathlib import Path
from typing import Annotated

import typer

from streamcl.commands.options import grouped
from streamcl.commands.remote import Remote, require_model
from streamcl.commands.saving import check_model_output
from streamcl.commands.terminal import tell
from streamcl.errors import brief


@grouped
def export(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="Where to save it: arm.npz or arm.onnx.")
    ],
    force: Annotated[bool, typer.Option("--force", help="Replace FILE if it exists.")] = False,
    *,
    remote: Remote,
) -> None:
    """Save a running service's model for streamcl.load and streamcl import, or as ONNX."""
    is_onnx = file.suffix.lower() == ".onnx"
    check_model_output(file, may_replace=force, is_onnx=is_onnx)
    with remote.client() as client:
        require_model(client, remote.model)
        (client.to_onnx if is_onnx else client.export_model)(file)
    tell(f"Saved {brief(remote.model)} to {file} ({file.stat().st_size / 1e6:,.1f} MB).")
