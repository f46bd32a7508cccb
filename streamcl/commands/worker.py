"""`streamcl worker`: hold a share of a fleet's models."""

from typing import Annotated

import typer
from streamcl_adapters.extras import require

from streamcl.commands.options import grouped
from streamcl.commands.server_options import (
    ConfigFile,
    FleetName,
    Http,
    Insecure,
    NewModels,
    Servers,
)
from streamcl.commands.terminal import announce, start_logging


@grouped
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
