"""`serve`, `worker` and `gateway` run the service, on one node or as a fleet."""

import gc
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer
from msgspec.structs import replace
from streamcl_adapters.extras import require

from streamcl.commands.options import OptionPairs, model_options
from streamcl.commands.terminal import announce, start_logging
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
    """These options say how models are made on first use."""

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


def worker(
    servers: Servers = None,
    fleet: FleetName = None,
    http: Http = None,
    config: ConfigFile = None,
    insecure: Insecure = False,
    shards: Annotated[
        int | None,
        typer.Option(metavar="N", help="Of a new fleet; fixed for good.", show_default="16"),
    ] = None,
    replicas: Annotated[
        int | None,
        typer.Option(metavar="N", help="Of a new fleet's streams.", show_default="3"),
    ] = None,
    *,
    new_models: NewModels,
) -> None:
    """Hold a share of a fleet's models, on NATS JetStream. Clients come through a gateway."""
    require("fleet")
    from streamcl_adapters.jetstream.config import FleetConfig, read_fleet_settings
    from streamcl_adapters.jetstream.worker import run_worker

    start_logging()
    nats = {"servers": servers, "fleet": fleet, "shards": shards, "replicas": replicas}
    given = {"http": http, "insecure": insecure or None}
    settings = read_fleet_settings(FleetConfig, config, given, nats)
    run_worker(new_models.applied_to(settings), announce)


def gateway(
    servers: Servers = None,
    fleet: FleetName = None,
    listen: Listen = None,
    http: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="For metrics.", show_default="127.0.0.1:9554"),
    ] = None,
    config: ConfigFile = None,
    insecure: Insecure = False,
) -> None:
    """Pass ZeroMQ clients' requests to a fleet's workers. It speaks as `streamcl serve` does."""
    require("fleet")
    from streamcl_adapters.jetstream.config import GatewayConfig, read_fleet_settings
    from streamcl_adapters.jetstream.gateway import run_gateway

    start_logging()
    given = {"listen": listen, "http": http, "insecure": insecure or None}
    nats = {"servers": servers, "fleet": fleet}
    run_gateway(read_fleet_settings(GatewayConfig, config, given, nats), announce)
