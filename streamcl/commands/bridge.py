"""`streamcl bridge`: connects an MQTT broker to a running service."""

import hashlib
import logging
import os
import signal
import socket
import threading
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer
from streamcl_adapters.extras import require

from streamcl.commands import options
from streamcl.commands.options import grouped
from streamcl.commands.remote import Remote
from streamcl.commands.serve import start_logging
from streamcl.commands.terminal import tell
from streamcl.errors import BadInput

PASSWORD_VARIABLE = "STREAMCL_MQTT_PASSWORD"

log = logging.getLogger(__name__)


def _option(flag: str, metavar: str, help: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=help, rich_help_panel="Broker")


@dataclass(frozen=True, kw_only=True)
class BrokerOptions:
    """Each field is an option."""

    url: Annotated[str, _option("--broker", "URL", "mqtts:// for TLS.")] = "mqtt://127.0.0.1:1883"
    client_id: Annotated[
        str | None,
        _option("--client-id", "ID", "Names the session. From the host and topics if left out."),
    ] = None
    username: Annotated[
        str | None, _option("--username", "NAME", f"The password comes from ${PASSWORD_VARIABLE}.")
    ] = None
    password_file: Annotated[
        Path | None, _option("--password-file", "FILE", "Or else it comes from this file.")
    ] = None
    ca: Annotated[Path | None, _option("--ca", "FILE", "Trust this authority's certificates.")] = (
        None
    )
    cert: Annotated[Path | None, _option("--cert", "FILE", "The bridge's own certificate.")] = None
    cert_key: Annotated[Path | None, _option("--cert-key", "FILE", "Its secret key.")] = None


@grouped
def bridge(
    topics: Annotated[
        list[str],
        typer.Option("--topic", metavar="FILTER", help="Such as robots/+/samples. Repeatable."),
    ],
    remote: Remote,
    connection: BrokerOptions,
    source: Annotated[
        str | None, typer.Option(metavar="NAME", help="The machine that a message is from.")
    ] = None,
    reply: Annotated[
        str, typer.Option(metavar="TOPIC", help="Where predictions are published.")
    ] = "streamcl/{model}/prediction",
    targets: options.Targets = None,
    features: options.Features = None,
    ignore: options.Ignored = None,
    keep: options.Kept = None,
    missing: options.MissingValues = None,
    kind: options.KindOption = None,
    window: options.Window = None,
    hop: options.Hop = None,
    pairs: options.OptionPairs = None,
) -> None:
    """Teach and ask a running service from MQTT topics of JSON, and publish its predictions.

    The label is the field y, unless --target names another. In --model, --source and --reply,
    {1} stands for what the topic's first wildcard matched.
    """
    require("mqtt")
    from streamcl_adapters.mqtt.bridge import Bridge, Routes
    from streamcl_adapters.mqtt.broker import Access, Broker
    from streamcl_adapters.mqtt.payloads import Payloads
    from streamcl_adapters.provisioning import ModelSpec

    spec = ModelSpec(kind, options.model_options(pairs, window=window, hop=hop))
    routes = Routes(topics=topics, model=remote.model, source=source, reply=reply)
    payloads = Payloads(
        targets=targets or ("y",),
        features=features or (),
        ignore=ignore or (),
        keep=keep or (),
        missing=missing or (),
    )
    given = {name: value for name, value in vars(connection).items() if name != "password_file"}
    given["client_id"] = connection.client_id or _client_id(topics, remote)
    access = Access(password=_password(connection.password_file), **given)
    start_logging()
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())

    def stop_if_stalled() -> None:
        if stopping.is_set() and session.stalled_s > 1:
            raise InterruptedError("stopped while the service was away; the broker keeps the rest")

    def warn(cause: Exception) -> None:
        log.warning("%s; trying on", cause)

    def announce() -> None:
        tell(f"ready client_id={access.client_id}")

    with (
        closing(remote.session(on_timeout=warn, on_poll=stop_if_stalled)) as session,
        closing(Broker(access, topics, announce)) as broker,
    ):
        running = Bridge(broker, session, routes, payloads, spec)
        running.run(stopping.is_set)
    counts = ("taught", "answered", "repeated", "refused")
    tell(f"Messages: {', '.join(f'{running.counts[name]:,} {name}' for name in counts)}.")


def _client_id(topics: list[str], remote: Remote) -> str:
    """The same after a restart, and no longer than every broker must accept."""
    named = ascii((socket.gethostname(), sorted(topics), remote.model, remote.connect))
    return f"streamcl{hashlib.blake2b(named.encode(), digest_size=7).hexdigest()}"


def _password(file: Path | None) -> str | None:
    if file is None:
        return os.environ.get(PASSWORD_VARIABLE)
    try:
        return file.read_text(encoding="utf-8").rstrip("\r\n")
    except UnicodeError:
        raise BadInput(f"{file} is not UTF-8 text; it must hold only the password") from None
