"""The entry point loads the commands, and turns a foreseen failure into one line."""

import atexit
import gc
import inspect
import sys
from collections.abc import Callable, Iterable
from dataclasses import is_dataclass
from functools import wraps
from importlib import import_module
from io import TextIOWrapper
from keyword import iskeyword
from typing import Annotated, Any

import typer

from streamcl.commands.terminal import say
from streamcl.errors import BadInput

_MODULES = {
    "demo": "demo",
    "servers": "serve worker gateway",
    "evaluate": "evaluate",
    "watch": "watch",
    "feed": "feed",
    "predict": "predict",
    "topics": "topics",
    "bridge": "bridge",
    "http": "http",
    "status": "status",
    "rollback": "rollback",
    "corrections": "rename configure retract",
    "management": "accept accept-drift boundary freeze export import drop",
    "merge": "merge",
    "inspect": "inspect",
    "keygen": "keygen",
}
COMMANDS = {name: module for module, names in _MODULES.items() for name in names.split()}
"""The module of each command, which is a function of the command's name."""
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
    atexit.register(gc.freeze)  # Or the last collection, of all that was imported, takes 0.2 s.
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
        module = import_module(f"streamcl.commands.{COMMANDS[command]}")
        app.command(command)(_grouped(getattr(module, name)))
    return app


def _grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer, in place of each parameter whose type is a dataclass, that class's fields."""
    groups: dict[str, tuple[type, list[str]]] = {}
    shown: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        group = parameter.annotation
        if isinstance(group, type) and is_dataclass(group):
            fields = inspect.signature(group).parameters
            groups[name] = group, list(fields)
            shown += fields.values()
        else:
            shown.append(parameter)

    @wraps(command)
    def run(**given: Any) -> None:
        for name, (group, fields) in groups.items():
            given[name] = group(**{field: given.pop(field) for field in fields})
        command(**given)

    by_keyword = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in shown]
    run.__signature__ = inspect.Signature(by_keyword)  # type: ignore[attr-defined]
    return run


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
