"""`streamcl worker`: hold a share of a fleet's models."""

from typing import Annotated

import typer
from msgspec.structs import replace
from streamcl_adapters.extras import require

from streamcl.commands.options import OptionPairs, model_options
from streamcl.commands.serve import AllowedEncoders, ConfigFile, Http, announce, start_logging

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


def worker(
    servers: Servers = None,
    fleet: FleetName = None,
    http: Http = None,
    config: ConfigFile = None,
    shards: Annotated[
        int | None,
        typer.Option(metavar="N", help="Of a new fleet; fixed for good.", show_default="16"),
    ] = None,
    replicas: Annotated[
        int | None,
        typer.Option(metavar="N", help="Of a new fleet's streams.", show_default="3"),
    ] = None,
    pairs: OptionPairs = None,
    encoders: AllowedEncoders = None,
) -> None:
    """Hold a share of a fleet's models, on NATS JetStream. Clients come through a gateway."""
    require("fleet")
    from streamcl_adapters.jetstream.config import FleetConfig, read_fleet_settings
    from streamcl_adapters.jetstream.worker import run_worker

    start_logging()
    nats = {"servers": servers, "fleet": fleet, "shards": shards, "replicas": replicas}
    settings = read_fleet_settings(FleetConfig, config, {"http": http}, nats)
    defaults = settings.defaults.overridden(None, model_options(pairs))
    allowed = (*settings.encoders, *(encoders or ()))
    run_worker(replace(settings, defaults=defaults, encoders=allowed), announce)
