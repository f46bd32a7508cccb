"""`streamcl serve`: run the service."""

import gc
import logging
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace

from streamcl.commands.options import OptionPairs, model_options
from streamcl.commands.terminal import plain, tell
from streamcl.results import Kind

ConfigFile = Annotated[
    Path | None,
    typer.Option(
        "--config",
        metavar="FILE.toml",
        envvar="STREAMCL_CONFIG",
        help="Settings. STREAMCL_* variables override them, and these options override both.",
    ),
]
Listen = Annotated[
    str | None,
    typer.Option(
        metavar="ENDPOINT", help="For ZeroMQ clients.", show_default="tcp://127.0.0.1:5555"
    ),
]
Http = Annotated[
    str | None,
    typer.Option(
        metavar="HOST:PORT", help="For metrics and the dashboard.", show_default="127.0.0.1:9555"
    ),
]
AllowedEncoders = Annotated[
    list[str] | None,
    typer.Option("--encoder", metavar="NAME", help="Load an image encoder for models. Repeatable."),
]
Insecure = Annotated[bool, typer.Option("--insecure", help="Listen beyond loopback with no keys.")]


class _PlainFormatter(logging.Formatter):
    """Keeps whatever a client sent on its own line, and out of the terminal's control."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        return plain(super().formatMessage(record))


def serve(
    state: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where models are kept.", show_default="streamcl-state"),
    ] = None,
    listen: Listen = None,
    http: Http = None,
    config: ConfigFile = None,
    kind: Annotated[
        Kind | None, typer.Option(help="Of new models, whatever their first label looks like.")
    ] = None,
    pairs: OptionPairs = None,
    encoders: AllowedEncoders = None,
    insecure: Insecure = False,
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
    defaults = settings.defaults.overridden(kind, model_options(pairs))
    allowed = (*settings.encoders, *(encoders or ()))
    server.serve(replace(settings, defaults=defaults, encoders=allowed), announce)


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_PlainFormatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler])
    for package in ("streamcl", "streamcl_adapters"):
        logging.getLogger(package).setLevel(logging.INFO)


def announce(addresses: dict[str, str]) -> None:
    tell(" ".join(["ready", *(f"{name}={address}" for name, address in addresses.items())]))
