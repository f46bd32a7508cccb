"""The connection to NATS: credentials, TLS, publishing without waiting, and shutdown."""

import asyncio
import logging
import signal
import ssl
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar
from urllib.parse import urlsplit

import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg

from streamcl.errors import BadOption
from streamcl.service.endpoints import check_clear_text, tls_context
from streamcl.service.telemetry import ThrottledLog
from streamcl_adapters.jetstream.config import Nats

REQUEST_TIMEOUT_S = 2.0
_FRAGMENT_BYTES_MAX = 2**19
_TRIES_AT_START = 3  # For each server. Once connected, there is no limit.
_CLOSE_S = 2.0
_POLL_S = 0.1

T = TypeVar("T")

log = logging.getLogger(__name__)


class Stopped(Exception):
    """SIGTERM or SIGINT came."""


class Connection:
    """Use it from the event loop's thread only."""

    def __init__(self, client: Client, fleet: str) -> None:
        self.client = client
        self.fleet = fleet
        self.js = client.jetstream(timeout=REQUEST_TIMEOUT_S)
        self.fragment_bytes = min(_FRAGMENT_BYTES_MAX, client.max_payload // 2)
        """Anything larger is sent, and stored, in fragments of this size."""
        self._outbox: asyncio.Queue[tuple[str, bytes, str]] = asyncio.Queue()

    def publish(self, subject: str, data: bytes, reply: str = "") -> None:
        """Send in order and at most once. Subjects are relative to the fleet's name."""
        if self.client.is_connected:
            self._outbox.put_nowait((subject, data, reply))

    async def subscribe(self, subject: str, handle: Callable[[bytes, str], None]) -> None:
        """Have `handle` called with each message, and with the subject to reply to."""

        async def on_message(message: Msg) -> None:
            if message.data:  # Else it is NATS's notice that nobody took one of ours.
                handle(message.data, message.reply.removeprefix(f"{self.fleet}."))

        await self.client.subscribe(f"{self.fleet}.{subject}", cb=on_message)

    async def drain_outbox(self) -> None:
        while not self.client.is_closed:
            subject, data, reply = await self._outbox.get()
            with suppress(nats.errors.Error):  # Lost, as any may be. Sessions detect the gap.
                await self.client.publish(
                    f"{self.fleet}.{subject}", data, reply and f"{self.fleet}.{reply}"
                )
            self._outbox.task_done()

    async def until_stopped(self, work: Coroutine[Any, Any, T]) -> T:
        """Await `work`, unless SIGTERM or SIGINT comes first, or NATS shuts this client out."""
        loop, task = asyncio.get_running_loop(), asyncio.create_task(work)
        signals: list[signal.Signals] = []
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, signals.append, number)
        try:
            while not task.done():
                await asyncio.wait([task], timeout=_POLL_S)
                if signals:
                    log.info("stopping on %s", signals[0].name)
                    raise Stopped
                if self.client.is_closed:
                    raise OSError(f"NATS closed the connection ({self.client.last_error})")
            return task.result()
        finally:
            task.cancel()

    async def close(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._outbox.join(), _CLOSE_S)
        with suppress(OSError, nats.errors.Error):
            await asyncio.wait_for(self.client.close(), _CLOSE_S)


@asynccontextmanager
async def connected(settings: Nats, name: str, insecure: bool = False) -> AsyncIterator[Connection]:
    """Connect or raise OSError. From then on, a broken connection is always reopened."""
    places = ", ".join(_place(server) for server in settings.servers)
    client, warnings = Client(), ThrottledLog()
    causes: list[Exception] | None = []

    async def on_error(error: Exception) -> None:
        if causes is None:
            warnings.warn("nats", "NATS: %s", _cause(error))
        else:
            causes.append(error)

    async def on_reconnection() -> None:
        log.info("connected to NATS again")

    if (tls := _tls(settings)) is None:
        for url in map(urlsplit, settings.servers):
            known = settings.has_credentials or url.username is not None
            check_clear_text("NATS", url.hostname or "", has_credentials=known, insecure=insecure)
    for path in (settings.credentials, settings.nkey):
        if path is not None:
            _check_seed(path.read_bytes(), str(path), in_credentials=path is settings.credentials)
    try:
        await client.connect(
            list(settings.servers),
            name=name,
            error_cb=on_error,
            reconnected_cb=on_reconnection,
            max_reconnect_attempts=_TRIES_AT_START,
            reconnect_time_wait=0.25,  # type: ignore[arg-type]
            ping_interval=2,
            tls=tls,
            tls_handshake_first=settings.tls_handshake_first,
            user=settings.user,
            password=settings.password,
            token=settings.token,
            user_credentials=settings.credentials,
            nkeys_seed=None if settings.nkey is None else str(settings.nkey),
        )
    except (OSError, nats.errors.Error) as error:
        # A server that refuses us says why and hangs up, and on some tries only the latter shows.
        told = [each for each in causes or () if not isinstance(each, OSError)]
        cause = _cause((told or causes or [error])[-1])
        if tls is not None and not told and isinstance((causes or [error])[-1], TimeoutError):
            cause += "; if it has `handshake_first`, set nats.tls_handshake_first"
        raise OSError(
            f"cannot connect to NATS at {places} ({cause}); check --nats and the [nats] settings"
        ) from None
    # nats-py has one limit for the first connection and for all later ones, and reads it each time.
    causes, client.options["max_reconnect_attempts"] = None, -1
    connection = Connection(client, settings.fleet)
    sending = asyncio.create_task(connection.drain_outbox())
    try:
        yield connection
    finally:
        await connection.close()
        sending.cancel()


def _place(server: str) -> str:
    """A server's address without the password that its URL may hold.

    >>> _place("tls://robot:secret@hall-b:4222")
    'hall-b:4222'
    """
    with suppress(ValueError):
        url = urlsplit(server)
        if url.scheme in ("nats", "tls") and url.hostname and url.port != 0:
            return url.netloc.rpartition("@")[2]
    raise BadOption("each NATS server must be written nats://HOST:PORT or tls://HOST:PORT")


def _tls(settings: Nats) -> ssl.SSLContext | None:
    if (settings.tls_cert is None) != (settings.tls_key is None):
        raise BadOption("give both nats.tls_cert and nats.tls_key, or neither")
    files = settings.tls_ca, settings.tls_cert, settings.tls_key
    has_scheme = any(server.startswith("tls:") for server in settings.servers)
    return tls_context(*files) if any(files) or has_scheme or settings.tls_handshake_first else None


def _check_seed(content: bytes, path: str, in_credentials: bool) -> None:
    """nats-py reads these files only as it connects, and loops for ever on one with no token."""
    if in_credentials:
        if not (b"BEGIN NATS USER JWT" in content and b"BEGIN USER NKEY SEED" in content):
            raise BadOption(f"{path} is no NATS credentials file; it holds a user's JWT and seed")
    elif not (content.startswith(b"SU") and len(content.strip()) == 58):
        raise BadOption(f"{path} is no NKey seed; it holds one line of 58 characters, from SU on")


def _cause(error: Exception) -> str:
    return str(error).removeprefix("nats: ") or type(error).__name__
