"""The entry point: loads the commands, and turns a foreseen failure into one line."""

import gc
import sys
from collections.abc import Iterable
from importlib import import_module
from io import TextIOWrapper
from keyword import iskeyword
from typing import Annotated

import typer

from streamcl.commands.terminal import say
from streamcl.errors import BadInput

COMMANDS = (
    "demo",
    "serve",
    "worker",
    "gateway",
    "evaluate",
    "watch",
    "feed",
    "predict",
    "topics",
    "bridge",
    "http",
    "status",
    "boundary",
    "rollback",
    "freeze",
    "rename",
    "configure",
    "retract",
    "accept",
    "accept-drift",
    "export",
    "import",
    "drop",
    "merge",
    "inspect",
    "keygen",
)
"""Each is a function of that name, in a module of that name."""
_FILE_COMMANDS = {"evaluate", "watch", "feed", "predict"}
# A block of rows is thousands of objects with no cycles. With the usual 700, looking for garbage
# among them takes longer than reading them.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def main() -> None:
    if isinstance(sys.stdout, TextIOWrapper):  # A name may not fit the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    # One command does not wait for the others' imports. Help and completion need them all.
    named = [name for name in sys.argv[1:2] if name in COMMANDS]
    if _FILE_COMMANDS.intersection(named):
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        _app(named or COMMANDS)(prog_name="streamcl")
    except (BadInput, OSError) as error:
        say(f"error: {error}")
        sys.exit(1)


def _app(commands: Iterable[str]) -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback()(_streamcl)
    for command in commands:
        name = f"{command}_" if iskeyword(command) else command.replace("-", "_")
        app.command(command)(getattr(import_module(f"streamcl.commands.{name}"), name))
    return app


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"streamcl {version('streamcl')}")
        raise typer.Exit


def _streamcl(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_show_version, is_eager=True, help="Show the version and exit."
        ),
    ] = False,
) -> None:
    """An online learner for sensor streams that keeps what it learned, and measures what it
    forgets. Start with `streamcl demo`."""
