"""The options that `serve`, `worker` and `gateway` share."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer
from msgspec.structs import replace

from streamcl.commands.options import OptionPairs, model_options
from streamcl.results import Kind

if TYPE_CHECKING:
    from streamcl.service.config import Config

AnyConfig = TypeVar("AnyConfig", bound="Config")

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
Insecure = Annotated[
    bool, typer.Option("--insecure", help="Go beyond loopback with no keys or TLS.")
]
Servers = Annotated[
    list[str] | None,
    typer.Option(
        "--nats",
        metavar="URL",
        help="A NATS server; repeat it for each of the cluster.",
        show_default="nats://127.0.0.1:4222",
    ),
]
FleetName = Annotated[
    str | None,
    typer.Option("--fleet", metavar="NAME", help="Of the fleet.", show_default="streamcl"),
]


@dataclass(frozen=True, kw_only=True)
class NewModels:
    """How models are made on first use. Each field is an option."""

    kind: Annotated[
        Kind | None, typer.Option(help="Of new models, whatever their first label looks like.")
    ] = None
    pairs: OptionPairs = None
    encoders: Annotated[
        list[str] | None,
        typer.Option(
            "--encoder", metavar="NAME", help="Load an image encoder for models. Repeatable."
        ),
    ] = None

    def applied_to(self, settings: AnyConfig) -> AnyConfig:
        defaults = settings.defaults.overridden(self.kind, model_options(self.pairs))
        encoders = (*settings.encoders, *(self.encoders or ()))
        return replace(settings, defaults=defaults, encoders=encoders)
