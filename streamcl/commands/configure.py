"""`streamcl configure`: changes the options of a model, or of a copy of it."""

from dataclasses import replace
from typing import Annotated

import typer

from streamcl.commands.correcting import SavedModel, corrected
from streamcl.commands.options import grouped, model_options
from streamcl.commands.remote import Remote
from streamcl.commands.terminal import tell
from streamcl.errors import BadInput, brief


@grouped
def configure(
    pairs: Annotated[
        list[str], typer.Option("--option", metavar="NAME=VALUE", help="An option. Repeatable.")
    ],
    copy: Annotated[
        str | None, typer.Option("--as", metavar="NAME", help="Change a new copy of this name.")
    ] = None,
    path: SavedModel = None,
    *,
    remote: Remote,
) -> None:
    """Change a model's options, and keep what it has learned."""
    options, name = model_options(pairs), brief(str(path or remote.model))
    listed = ", ".join(f"{option}={value}" for option, value in options.items())
    if copy is None:
        with corrected(path, remote) as (model, _):
            model.configure(**options)
            tell(f"{name} now has {listed}.")
        return
    if path is not None:
        raise BadInput("--as names a model of a service; with --load, copy the file first")
    with replace(remote, model=copy).client() as client:
        client.create(options=options, copy_of=remote.model)
    tell(f"{brief(copy)} is a copy of {name}, with {listed}.")
