"""The entry point: registers the commands, and turns a foreseen failure into one line."""

import sys
from collections.abc import Callable
from io import TextIOWrapper
from typing import Annotated

import typer

from streamcl.commands.bridge import bridge
from streamcl.commands.demo import demo
from streamcl.commands.files.evaluate import evaluate
from streamcl.commands.files.feed import feed
from streamcl.commands.files.predict import predict
from streamcl.commands.files.topics import topics
from streamcl.commands.gateway import gateway
from streamcl.commands.inspect import inspect
from streamcl.commands.keygen import keygen
from streamcl.commands.operate import boundary, freeze, rollback, status
from streamcl.commands.serve import serve
from streamcl.commands.terminal import say
from streamcl.commands.transfer import export, import_
from streamcl.commands.worker import worker
from streamcl.errors import BadInput

COMMANDS: list[Callable[..., None]] = [
    demo,
    serve,
    worker,
    gateway,
    evaluate,
    feed,
    predict,
    topics,
    bridge,
    status,
    boundary,
    rollback,
    freeze,
    export,
    import_,
    inspect,
    keygen,
]

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
for command in COMMANDS:
    app.command(command.__name__.rstrip("_"))(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"streamcl {version('streamcl')}")
        raise typer.Exit


@app.callback()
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


def main() -> None:
    if isinstance(sys.stdout, TextIOWrapper):  # A name may not fit the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="streamcl")
    except (BadInput, OSError) as error:
        say(f"error: {error}")
        sys.exit(1)
