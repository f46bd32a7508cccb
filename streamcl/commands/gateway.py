"""`streamcl gateway`: give ZeroMQ clients one address for a whole fleet."""

from typing import Annotated

import typer
from streamcl_adapters.extras import require

from streamcl.commands.server_options import ConfigFile, FleetName, Insecure, Listen, Servers
from streamcl.commands.terminal import announce, start_logging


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
