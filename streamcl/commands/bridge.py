"""`streamcl bridge`: connects an MQTT broker to a running service."""

import logging
import os
import signal
import threading
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from streamcl_adapters.extras import require

from streamcl.commands.messages import MessageOptions, given_model, secret
from streamcl.commands.options import in_panel
from streamcl.commands.remote import Remote
from streamcl.commands.terminal import start_logging, tell

PASSWORD_VARIABLE = "STREAMCL_MQTT_PASSWORD"

log = logging.getLogger(__name__)

_option = partial(in_panel, "Broker")


@dataclass(frozen=True, kw_only=True)
class BrokerOptions:
    """Each field is an option."""

    url: Annotated[str, _option("--broker", "URL", "mqtts:// for TLS.")] = "mqtt://127.0.0.1:1883"
    client_id: Annotated[
        str | None,
        _option("--client-id", "ID", "Names the broker's session."),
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
    insecure: Annotated[
        bool, _option("--insecure", "", "Send credentials beyond loopback with no TLS.")
    ] = False


def bridge(
    context: typer.Context,
    topics: Annotated[
        list[str],
        typer.Option("--topic", metavar="FILTER", help="Such as robots/+/samples. Repeatable."),
    ],
    remote: Remote,
    connection: BrokerOptions,
    messages: MessageOptions,
    reply: Annotated[
        str, typer.Option(metavar="TOPIC", help="Where predictions are published.")
    ] = "streamcl/{model}/prediction",
    ask: Annotated[
        str, typer.Option(metavar="TOPIC", help="Where readings that want a label appear.")
    ] = "streamcl/{model}/ask",
    join: Annotated[
        float, typer.Option(metavar="SECONDS", help="The pause that ends a reading of bare values.")
    ] = 0.5,
    hold_label: Annotated[
        bool, typer.Option("--hold-label", help="A bare label holds until the next one comes.")
    ] = False,
    spool: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Holds what a model cannot take yet."),
    ] = None,
) -> None:
    """Teach and ask a running service from MQTT topics, and publish its predictions.

    A message is JSON, line protocol or one bare value. The label is the field y, unless --target
    names another. In --model, --source, --reply and --ask, {1} is what the first wildcard matched.
    """
    require("mqtt")
    from streamcl_adapters.mqtt.bridge import Bridge
    from streamcl_adapters.mqtt.broker import Access, Broker
    from streamcl_adapters.mqtt.forwarder import Forwarder
    from streamcl_adapters.mqtt.identity import Identity, claimed
    from streamcl_adapters.mqtt.joiner import Joiner
    from streamcl_adapters.mqtt.open_readings import OpenReadings
    from streamcl_adapters.mqtt.routes import Routes

    spec, payloads, model = messages.spec(), messages.payloads(), given_model(context)
    routes = Routes(topics=topics, model=model, source=messages.source, reply=reply, ask=ask)
    joiner = Joiner(payloads.label_names, join, hold_label)
    given = {name: value for name, value in vars(connection).items() if name != "password_file"}
    given["password"] = secret(connection.password_file, PASSWORD_VARIABLE)
    address = connection.url.rpartition("@")[2]  # With no password, for it is stored.
    own = Identity(given["client_id"] or "", address, sorted(topics), remote.model, remote.connect)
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
        own.save(folder)
        tell(f"ready client_id={own.client_id}")

    with ExitStack() as stack:
        home = spool or _default_spool()
        earlier, folder = stack.enter_context(claimed(home, own, routes.is_shared))
        own.client_id = given["client_id"] = earlier.client_id
        session = remote.session(on_timeout=warn, on_poll=stop_if_stalled, gives_up=lambda *_: True)
        stack.callback(session.close)
        forwarder = Forwarder(session, spec, folder, routes.has_one_model)
        stack.callback(forwarder.close)
        open_readings = OpenReadings(folder)
        stack.callback(open_readings.close)
        broker = Broker(Access(**given), topics, earlier.topics, announce)
        stack.callback(broker.close)
        running = Bridge(broker, forwarder, routes, payloads, joiner, open_readings)
        running.run(stopping.is_set)
    counts, rare = running.counts, ("discarded", "held")
    shown = ("taught", "answered", "repeated", "refused", *filter(counts.get, rare))
    tell(f"Messages: {', '.join(f'{counts[name]:,} {name}' for name in shown)}.")


def _default_spool() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "streamcl/bridge")
