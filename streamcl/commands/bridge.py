"""`streamcl bridge`: connects an MQTT broker to a running service."""

import hashlib
import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from datetime import UTC, tzinfo
from pathlib import Path
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import typer
from streamcl_adapters.extras import require

from streamcl.commands import options
from streamcl.commands.options import grouped
from streamcl.commands.remote import Remote
from streamcl.commands.terminal import start_logging, tell
from streamcl.errors import BadInput, brief
from streamcl.results import TRAITS

PASSWORD_VARIABLE = "STREAMCL_MQTT_PASSWORD"
SHARING_MAX = 64  # Bridges on one host that get their own client ids for one shared subscription.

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
    ask: Annotated[
        str, typer.Option(metavar="TOPIC", help="Where readings that want a label appear.")
    ] = "streamcl/{model}/ask",
    targets: options.Targets = None,
    no_target: Annotated[
        bool, typer.Option("--no-target", help="No field is a label, not even y.")
    ] = False,
    timezone: Annotated[
        str, typer.Option(metavar="ZONE", help="Of times that have none, such as Europe/Berlin.")
    ] = "UTC",
    join: Annotated[
        float, typer.Option(metavar="SECONDS", help="The pause that ends a reading of bare values.")
    ] = 0.5,
    hold_label: Annotated[
        bool, typer.Option("--hold-label", help="A bare label holds until the next one comes.")
    ] = False,
    features: options.Features = None,
    ignore: options.Ignored = None,
    keep: options.Kept = None,
    missing: options.MissingValues = None,
    kind: options.KindOption = None,
    window: options.Window = None,
    hop: options.Hop = None,
    encoder: options.Encoder = None,
    ahead: options.Ahead = None,
    pairs: options.OptionPairs = None,
) -> None:
    """Teach and ask a running service from MQTT topics, and publish its predictions.

    A message is a JSON object, or one bare value. The label is the field y, unless --target names
    another. In --model, --source, --reply and --ask, {1} is what the first wildcard matched.
    """
    require("mqtt")
    from streamcl_adapters.mqtt.bridge import Bridge
    from streamcl_adapters.mqtt.broker import Access, Broker
    from streamcl_adapters.mqtt.joiner import Joiner
    from streamcl_adapters.mqtt.payloads import Payloads
    from streamcl_adapters.mqtt.routes import Routes
    from streamcl_adapters.mqtt.storage_faults import StorageFaults
    from streamcl_adapters.provisioning import ModelSpec

    wanted = options.model_options(pairs, window=window, hop=hop, encoder=encoder)
    spec = ModelSpec(kind, wanted | options.forecast_options(ahead, targets), targets or ())
    routes = Routes(topics=topics, model=remote.model, source=source, reply=reply, ask=ask)
    if targets and no_target:
        raise BadInput("give --target or --no-target, not both")
    if ahead:  # What is forecast is a feature like any other.
        no_target, features = True, features and [*features, *(targets or ())]
    takes_labels = TRAITS[kind].takes_labels
    payloads = Payloads(
        targets=() if no_target or not takes_labels else targets or None,
        features=features or (),
        ignore=[*(ignore or ()), *(() if takes_labels else targets or ())],
        keep=keep or (),
        missing=missing or (),
        zone=_zone(timezone),
    )
    joiner = Joiner(payloads.label_names, join, hold_label)
    given = {name: value for name, value in vars(connection).items() if name != "password_file"}
    client_id = given["client_id"] = connection.client_id or _client_id(topics, remote)
    access = Access(password=_password(connection.password_file), **given)
    is_one_of_many = routes.is_shared and not connection.client_id and sys.platform == "linux"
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
        tell(f"ready client_id={own_id}")

    faults = StorageFaults(remote.session, remote.timeout_s)
    policy: dict[str, Any] = {"on_timeout": warn, "on_poll": stop_if_stalled, "skips_gaps": True}
    policy["gives_up"] = lambda request, refusal: (
        refusal.code in ("forbidden", "model_failed")
        or (not routes.has_one_model and faults.gives_up(request, refusal))
    )
    with (
        _first_free(client_id) if is_one_of_many else nullcontext(client_id) as own_id,
        closing(remote.session(**policy)) as session,
        closing(Broker(replace(access, client_id=own_id), topics, announce)) as broker,
    ):
        running = Bridge(broker, session, routes, payloads, joiner, spec, faults)
        running.run(stopping.is_set)
    counts = ("taught", "answered", "repeated", "refused")
    tell(f"Messages: {', '.join(f'{running.counts[name]:,} {name}' for name in counts)}.")


def _client_id(topics: list[str], remote: Remote) -> str:
    """The same after a restart, and no longer than every broker must accept."""
    named = ascii((socket.gethostname(), sorted(topics), remote.model, remote.connect))
    return f"streamcl{hashlib.blake2b(named.encode(), digest_size=7).hexdigest()}"


@contextmanager
def _first_free(client_id: str) -> Iterator[str]:
    """An abstract socket is the lock on an id, so it is free again however its holder ends."""
    with socket.socket(socket.AF_UNIX) as lock:
        for number in range(SHARING_MAX):
            numbered = f"{client_id[:-2]}x{number:02}" if number else client_id
            with suppress(OSError):
                lock.bind(f"\0{numbered}")
                break
        else:
            raise BadInput("too many bridges share this subscription here; give --client-id")
        yield numbered


def _zone(name: str) -> tzinfo:
    try:
        return UTC if name == "UTC" else ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise BadInput(f"--timezone is {brief(name)}; give one such as Europe/Berlin") from None


def _password(file: Path | None) -> str | None:
    if file is None:
        return os.environ.get(PASSWORD_VARIABLE)
    try:
        return file.read_text(encoding="utf-8-sig").rstrip("\r\n")
    except UnicodeError:
        raise BadInput(f"{file} is not UTF-8 text; it must hold only the password") from None
