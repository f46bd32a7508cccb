"""The connection to the broker, through paho, whose thread reconnects by itself."""

import logging
import queue
import secrets
import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from time import monotonic, sleep
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

from streamcl.errors import BadInput, brief
from streamcl.service.endpoints import check_clear_text, tls_context

QUEUED_MAX = 10_000  # Past either, the bridge stops reading and the broker holds or drops the rest.
QUEUED_BYTES_MAX = 64 << 20
# A group is acknowledged together, so the service must know all its records again after a kill.
_GROUP_MAX, _GROUP_BYTES_MAX = 1000, 32 << 10
_BRIEF_CONNECTION_S = 10  # Two in a row suggest that another client has this id.
_CLOSE_S = 2
_KEEPALIVE_S = 30
_RECONNECT_S_MAX = 5
_PORTS = {"mqtt": 1883, "tcp": 1883, "mqtts": 8883, "ssl": 8883}
_DENIED = ("Bad user name or password", "Not authorized", "Client identifier not valid")

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Access:
    url: str
    client_id: str
    username: str | None = None
    password: str | None = None
    ca: Path | None = None
    cert: Path | None = None
    cert_key: Path | None = None
    insecure: bool = False


class Delivery(NamedTuple):
    topic: str
    payload: bytes
    is_retained: bool
    is_redelivered: bool
    qos: int
    packet: int
    connection: int
    """Which connection it came by, since a packet id means nothing on a later one."""


class Broker:
    """A session that the broker keeps, with its messages, while the bridge is away.

    `ready` is called once, when the topics are first subscribed to. The session's `earlier` topics
    that are not among them are unsubscribed from.
    """

    def __init__(
        self, access: Access, topics: list[str], earlier: list[str], ready: Callable[[], None]
    ) -> None:
        self._ready: Callable[[], None] | None = ready
        self._topics, self._dropped = topics, [*{*earlier} - {*topics}]
        self._client_id = access.client_id
        self._inbox = queue.SimpleQueue[Delivery]()
        self._bytes_put = self._bytes_got = 0  # Each is written by one thread alone.
        self._connection = self._brief_connections = 0
        self._connected_at: float | None = None
        self._fault: BadInput | None = None
        self._is_closing = False
        self._client = client = Client(
            CallbackAPIVersion.VERSION2, access.client_id, clean_session=False, manual_ack=True
        )
        client.on_connect, client.on_disconnect = self._connected, self._disconnected
        client.on_subscribe, client.on_message = self._subscribed, self._received
        client.on_socket_open = _send_at_once
        client.reconnect_delay_set(1, _RECONNECT_S_MAX)
        self._open(access)
        client.loop_start()

    @property
    def is_connected(self) -> bool:
        return self._connected_at is not None

    def receive(self, wait_s: float) -> list[Delivery]:
        """Wait for a message, and return it with those that have come after it."""
        if self._fault is not None:
            raise self._fault
        group, size_bytes = list[Delivery](), 0
        with suppress(queue.Empty):
            while len(group) < _GROUP_MAX and size_bytes < _GROUP_BYTES_MAX:
                group.append(self._inbox.get(timeout=0 if group else wait_s))
                size_bytes += len(group[-1].payload)
        self._bytes_got += size_bytes
        return group

    def acknowledge(self, group: list[Delivery]) -> None:
        for delivery in group:
            if delivery.qos and delivery.connection == self._connection:
                self._client.ack(delivery.packet, delivery.qos)

    def publish(self, topic: str, payload: bytes) -> None:
        """At most once, because a prediction that is late is of no use."""
        self._client.publish(topic, payload)

    def close(self) -> None:
        """A broker drops what it has not read when the socket closes, acknowledgements included.

        So this first waits for the answer to a request that changes nothing.
        """
        self._is_closing, answered = True, threading.Event()
        self._client.on_unsubscribe = lambda *_: answered.set()
        if self.is_connected:
            self._client.unsubscribe(secrets.token_hex())
            answered.wait(_CLOSE_S)
        self._client.disconnect()
        self._client.loop_stop()

    def _open(self, access: Access) -> None:
        try:
            url = urlsplit(access.url if "://" in access.url else f"mqtt://{access.url}")
            host, port = url.hostname, url.port or _PORTS[url.scheme]
        except (ValueError, KeyError):
            host = None
        if not host or url.scheme not in _PORTS:
            raise BadInput("--broker must be such as mqtt://host:1883 or mqtts://host:8883")
        self._name = f"{host}:{port}"
        if username := access.username or unquote(url.username or ""):
            self._client.username_pw_set(username, access.password or unquote(url.password or ""))
        if url.scheme in ("mqtts", "ssl") or access.ca or access.cert:
            self._client.tls_set_context(tls_context(access.ca, access.cert, access.cert_key))
        else:
            check_clear_text(
                "the broker", host, has_credentials=bool(username), insecure=access.insecure
            )
        try:
            self._client.connect(host, port, _KEEPALIVE_S)
        except ssl.SSLError as error:
            raise BadInput(
                f"TLS with {self._name} failed: {error}; check --ca and the port"
            ) from None
        except OSError as error:
            log.warning("cannot reach the broker at %s (%s); trying on", self._name, error)
            self._client.connect_async(host, port, _KEEPALIVE_S)

    def _connected(self, client: Client, _: Any, flags: Any, reason: Any, more: Any) -> None:
        if str(reason) in _DENIED:
            self._fault = BadInput(
                f"the broker at {self._name} refused the bridge ({reason}); "
                "check --username, the password and --client-id"
            )
        elif not reason.is_failure:
            self._connected_at = monotonic()
            session = "resumed its session" if flags.session_present else "began a new session"
            log.info("connected to the broker at %s, and %s", self._name, session)
            if self._dropped:
                client.unsubscribe(self._dropped)
            client.subscribe([(topic, 1) for topic in self._topics])

    def _disconnected(self, client: Client, _: Any, flags: Any, reason: Any, more: Any) -> None:
        self._connection += 1
        if self._is_closing or self._fault is not None:
            return
        log.warning("lost the broker at %s; trying on", self._name)
        if self._connected_at is not None:
            is_brief = monotonic() - self._connected_at < _BRIEF_CONNECTION_S
            self._brief_connections = self._brief_connections + 1 if is_brief else 0
            self._connected_at = None
            if self._brief_connections == 2:
                log.warning(
                    "another bridge seems to use the client id %s, so that the broker drops each "
                    "for the other; give each its own --client-id",
                    self._client_id,
                )

    def _subscribed(self, client: Client, _: Any, packet: int, reasons: Any, more: Any) -> None:
        for topic, reason in zip(self._topics, reasons, strict=False):
            if reason.is_failure:
                self._fault = BadInput(f"the broker does not allow the topic {brief(topic)}")
            elif reason.value == 0:
                log.warning(
                    "the broker grants only QoS 0 for %s, so messages are lost whenever the bridge "
                    "is away or stops; allow QoS 1 there (max_qos, in mosquitto)",
                    brief(topic),
                )
        if self._fault is None and self._ready is not None:
            self._ready()
            self._ready = None

    def _received(self, client: Client, _: Any, message: MQTTMessage) -> None:
        try:
            topic = message.topic
        except UnicodeError:  # A broker should not pass it on. It then matches no filter.
            topic = ""
        payload, mark = bytes(message.payload), (message.qos, message.mid, self._connection)
        self._bytes_put += len(payload)
        self._inbox.put(Delivery(topic, payload, message.retain, message.dup, *mark))
        while not self._is_closing and (
            self._inbox.qsize() >= QUEUED_MAX
            or self._bytes_put - self._bytes_got > QUEUED_BYTES_MAX
        ):
            sleep(0.01)


def _send_at_once(client: Client, _: Any, opened: Any) -> None:
    """Else Nagle's algorithm delays the acknowledgements for which the broker waits."""
    opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
