"""`streamcl http`: puts an HTTP port in front of a running service."""

import asyncio
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from streamcl_adapters.extras import require

from streamcl.commands.messages import MessageOptions, given_model, secret
from streamcl.commands.options import in_panel
from streamcl.commands.remote import Remote
from streamcl.commands.terminal import announce, start_logging

TOKEN_VARIABLE = "STREAMCL_HTTP_TOKEN"

_option = partial(in_panel, "Port")


def http(
    context: typer.Context,
    remote: Remote,
    messages: MessageOptions,
    listen: Annotated[str, _option("--listen", "HOST:PORT", "Its address.")] = "127.0.0.1:8086",
    token_file: Annotated[
        Path | None, _option("--token-file", "FILE", f"The token, or else ${TOKEN_VARIABLE} is.")
    ] = None,
    cert: Annotated[Path | None, _option("--cert", "FILE", "Serve TLS, with this.")] = None,
    cert_key: Annotated[Path | None, _option("--cert-key", "FILE", "Its secret key.")] = None,
    hosts: Annotated[
        list[str] | None, _option("--allow-host", "NAME", "A proxy's name for it. Repeatable.")
    ] = None,
    insecure: Annotated[
        bool, _option("--insecure", "", "Listen beyond loopback with no token or no TLS.")
    ] = False,
) -> None:
    """Teach and ask a running service over HTTP, in JSON or InfluxDB's line protocol.

    POST /v1/OP takes any request of the protocol. POST /api/v2/write and /write take lines.

    The flags for columns and models apply to lines. --model and --source may hold a {tag}.
    """
    require("http")
    from streamcl_adapters.http.access import Access
    from streamcl_adapters.http.server import Server
    from streamcl_adapters.http.writer import Writer

    from streamcl.monitor.exposure import Exposure
    from streamcl.service.endpoints import split_address, tls_context

    start_logging()
    exposure = Exposure(*split_address(listen), hosts or ())
    token = secret(token_file, TOKEN_VARIABLE)
    tls = tls_context(None, cert, cert_key, is_server=True) if cert or cert_key else None
    access = Access(exposure, token, tls, insecure)
    writer = Writer(messages.payloads(), given_model(context), messages.source)
    server = Server(access, remote.session, messages.spec(), writer)
    asyncio.run(server.run(lambda url: announce({"http": url})))
