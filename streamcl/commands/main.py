"""The entry point: registers the commands, and turns a foreseen failure into one line."""

import sys
from collections.abc import Callable
from typing import Annotated

import typer

from streamcl.commands.terminal import say
from streamcl.errors import BadInput

COMMANDS: list[Callable[..., None]] = []

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for command in COMMANDS:
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"streamcl {version('streamcl')}")
        raise typer.Exit


@app.callback()
def _streamcl(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """An online learner for sensor streams that keeps what it learned, and measures what it
    forgets. Start with `streamcl demo`."""


def main() -> None:
    try:
        app(prog_name="streamcl")
    except (BadInput, OSError) as error:
        say(f"error: {error}")
        sys.exit(1)
