"""`streamcl serve`: run the service."""

import gc
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace

from streamcl.commands.options import grouped
from streamcl.commands.server_options import ConfigFile, Http, Insecure, Listen, NewModels
from streamcl.commands.terminal import announce, start_logging


@grouped
def serve(
    state: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where models are kept.", show_default="streamcl-state"),
    ] = None,
    listen: Listen = None,
    http: Http = None,
    config: ConfigFile = None,
    insecure: Insecure = False,
    *,
    new_models: NewModels,
) -> None:
    """Run the service: learn from ZeroMQ clients, answer predictions and serve metrics."""
    gc.disable()  # Imports leave next to no garbage, and looking for it slows the start.
    from streamcl.service import server
    from streamcl.service.config import Config, read_settings

    gc.freeze()
    gc.enable()

    start_logging()
    settings = read_settings(Config, config)
    given = {"state": state, "listen": listen, "http": http, "insecure": insecure or None}
    settings = replace(settings, **{name: v for name, v in given.items() if v is not None})
    server.serve(new_models.applied_to(settings), announce)
