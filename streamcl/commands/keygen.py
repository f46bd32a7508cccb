"""`streamcl keygen`: make a key pair for a service or a client."""

from pathlib import Path
from typing import Annotated

import typer

from streamcl.commands.terminal import say
from streamcl.wire.keys import write_pair


def keygen(
    name: Annotated[Path, typer.Argument(help="Writes NAME.key (secret) and NAME.pub.")] = Path(
        "streamcl"
    ),
) -> None:
    """Make a key pair for a service or a client, and print the public key."""
    public = write_pair(name)
    say(f"wrote {name}.key (keep it secret) and {name}.pub")
    say('to admit a client, add "ROLE KEY" to the service\'s clients file: predict, teach or admin')
    print(public)
