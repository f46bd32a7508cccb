"""The HTTP server: its routes, its limits, and the status of each refusal."""

import asyncio
import math
import signal
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from time import monotonic
from typing import TypeVar

import msgspec
from aiohttp import web

from streamcl.client.connection import Unreachable
from streamcl.client.session import Request, Session
from streamcl.errors import BadInput, OverLimit, brief
from streamcl.wire.codec import read_map
from streamcl.wire.refusals import Refused, Reply, refusal
from streamcl.wire.requests import DEFAULT_MODEL, MESSAGE_BYTES_MAX, OPS, Change
from streamcl_adapters.http.access import Access
from streamcl_adapters.http.channel import Channel, gives_up
from streamcl_adapters.http.writer import Writer
from streamcl_adapters.line_protocol import PRECISIONS
from streamcl_adapters.provisioning import ModelSpec

CHANNELS_MAX = 32  # Requests that are under way. Others wait, with their bodies unread.
CONNECTIONS_MAX = 512  # Past it, a new one takes the place of the oldest that is idle.
IDLE_S = 120  # Go's clients, such as Telegraf, close theirs after 90 s, and so never race with us.
BODY_WAIT_S = 30
STOP_WAIT_S = 5  # How long a stop waits for the service to answer what is under way.

_CODES = {
    401: "unauthorized",
    403: "forbidden",
    404: "unknown_id unknown_model unknown_op unknown_snapshot unknown_task unknown_transfer",
    408: "slow_body",
    409: "discarded duplicate_id model_exists out_of_order producer_in_use stale_generation "
    "unknown_producer wrong_kind",
    413: "over_limit",
    500: "internal_error",
    503: "base_missing busy frozen model_failed model_limit storage_failed unreachable",
    504: "unconfirmed",
    507: "disk_full",
}
STATUSES = {code: status for status, codes in _CODES.items() for code in codes.split()}
"""Any other refusal has the status 400."""
_HEADERS = {401: {"WWW-Authenticate": 'Basic realm="streamcl"'}, 503: {"Retry-After": "1"}}
_decode_object = msgspec.json.Decoder(Request).decode

T = TypeVar("T")
_Route = Callable[[web.Request, bytes, Channel], Awaitable[Reply | None]]


class Server:
    """`connect` makes a session from `RetryPolicy`'s options. Each channel has one."""

    def __init__(
        self, access: Access, connect: Callable[..., Session], spec: ModelSpec, writer: Writer
    ) -> None:
        self._access, self._connect, self._spec, self._writer = access, connect, spec, writer
        self._gives_up_at = math.inf
        self._idle = [self._channel()]
        self._busy: list[web.RequestHandler] = []  # The connections that have a request.
        self._room = asyncio.Semaphore(CHANNELS_MAX)
        self._threads = ThreadPoolExecutor(CHANNELS_MAX)

    async def run(self, on_ready: Callable[[str], None]) -> None:
        """Serve until SIGINT or SIGTERM, and then finish what is under way."""
        app = web.Application(client_max_size=MESSAGE_BYTES_MAX)  # It counts unzipped bytes.
        app.router.add_post("/v1/{op}", partial(self._handle, self._call))
        app.router.add_post("/api/v2/write", partial(self._handle, self._write))
        app.router.add_post("/write", partial(self._handle, self._write))
        app.router.add_get("/ping", partial(self._handle, self._ping))
        stopping, exposure, tls = asyncio.Event(), self._access.exposure, self._access.tls
        loop, host = asyncio.get_running_loop(), exposure.host
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, stopping.set)
        runner = web.AppRunner(app, access_log=None, keepalive_timeout=IDLE_S)
        await runner.setup()
        try:
            assert runner.server is not None
            admit = partial(self._admit, runner.server)
            listener = await loop.create_server(admit, host.strip("[]"), exposure.port, ssl=tls)
            with closing(listener):
                port = listener.sockets[0].getsockname()[1]
                on_ready(f"{'https' if tls else 'http'}://{host}:{port}")
                await stopping.wait()
        finally:
            self._gives_up_at = monotonic() + STOP_WAIT_S
            await runner.cleanup()

    def _channel(self) -> Channel:
        return Channel(self._connect(gives_up=gives_up, on_poll=self._check_stop), self._spec)

    def _check_stop(self) -> None:
        """Each wait ends by itself. To cancel it would close a socket that its thread is using."""
        if monotonic() > self._gives_up_at:
            raise Unreachable("the port is stopping, and the service has not answered")

    def _admit(self, server: web.Server) -> web.RequestHandler:
        """Make room for a new connection. If none is idle, the last request in the queue goes."""
        if (excess := len(server.connections) + 1 - CONNECTIONS_MAX) > 0:
            idle = [each for each in server.connections if each not in self._busy]
            for connection in [*idle, *reversed(self._busy)][:excess]:
                connection.force_close()
        return server()

    async def _handle(self, route: _Route, request: web.Request) -> web.Response:
        self._busy.append(request.protocol)
        try:
            self._access.check(request.headers)
            async with self._room:
                body = await _body(request)
                channel = self._idle.pop() if self._idle else self._channel()
                try:
                    reply = await route(request, body, channel)
                finally:
                    if channel.is_idle:
                        self._idle.append(channel)
                    elif not channel.is_handed_over:
                        channel.session.close()  # Or it might run after its client was refused.
        except Unreachable as error:
            reply = refusal(Refused(str(error), "unreachable"))
            reply["error"]["retry"] = True
        except BadInput as error:
            reply = refusal(error)
        finally:
            self._busy.remove(request.protocol)
        if reply is None:
            return web.Response(status=204)
        status = 200 if reply["ok"] else STATUSES.get(reply["error"]["code"], 400)
        if route == self._write:  # InfluxDB's clients show `message`.
            reply |= {key: reply["error"][key] for key in ("code", "message")}
        body, headers = msgspec.json.encode(reply), _HEADERS.get(status)
        return web.Response(
            body=body, status=status, headers=headers, content_type="application/json"
        )

    async def _call(self, request: web.Request, body: bytes, channel: Channel) -> Reply:
        op, fields = request.match_info["op"], _fields(body or b"{}")
        if op not in OPS:
            raise Refused(f"there is no op {brief(op)}; use {', '.join(OPS)}", "unknown_op")
        if fields.setdefault("op", op) != op:
            raise BadInput(f"the body's 'op' is {brief(fields['op'])}; leave it out, for {op}")
        if (model := self._writer.model) and "{" not in model:
            fields.setdefault("model", model)
        if op == "upload":  # The session speaks MessagePack, where bytes are not base64.
            with suppress(msgspec.ValidationError):
                fields["data"] = msgspec.convert(fields.get("data"), bytes)
        if op == "observe":
            fields["durable"] = True
        _check_series(fields)
        ref = fields.get("ref")
        if fields.get("seq") is None and issubclass(OPS[op], Change):
            reply = await self._offload(partial(channel.change, fields))
        else:
            reply = await self._ask(channel.session, fields)
        reply.pop("ref", None)
        return reply if ref is None else reply | {"ref": ref}

    async def _ping(self, request: web.Request, body: bytes, channel: Channel) -> None:
        await self._ask(channel.session, {"op": "ping"})

    async def _write(self, request: web.Request, body: bytes, channel: Channel) -> None:
        if (precision := request.query.get("precision", "")) not in ("", *PRECISIONS):
            raise BadInput(f"precision is {brief(precision)}; use ns, us, ms or s")
        ticks = PRECISIONS.get(precision)
        await self._offload(partial(self._writer.write, channel, body, ticks))

    async def _ask(self, session: Session, fields: Request) -> Reply:
        replies = list[Reply]()
        session.send(fields, on_reply=replies.append)
        if fields["op"] == "predict":  # Its reply takes less time than a switch of threads.
            session.poll()
        if not replies:
            await self._offload(session.flush)
        return replies[0]

    async def _offload(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work)


def _check_series(fields: Request) -> None:
    """The session reads these fields before the service can check them."""
    model, producer = fields.get("model", DEFAULT_MODEL), fields.get("producer")
    if not isinstance(model, str) or not isinstance(producer, str | None):
        raise BadInput("'model' and 'producer' must be strings")
    if (producer is None) != (fields.get("seq") is None):
        raise BadInput("'producer' and 'seq' go together; give both, or neither")


def _fields(body: bytes) -> Request:
    try:
        return _decode_object(body)
    except (ValueError, RecursionError):  # The slower reader takes NaN, and names any fault.
        return read_map(body)


async def _body(request: web.Request) -> bytes:
    try:
        async with asyncio.timeout(None if request.content.is_eof() else BODY_WAIT_S):
            return await request.read()
    except web.HTTPRequestEntityTooLarge:
        limit = f"{MESSAGE_BYTES_MAX >> 20} MiB"
        raise OverLimit(f"the body has over {limit}, once unzipped; send smaller batches") from None
    except TimeoutError:
        raise Refused(f"the body did not arrive within {BODY_WAIT_S} s", "slow_body") from None
    except (web.RequestPayloadError, ConnectionError):
        raise BadInput("the body is cut short, or is not as its Content-Encoding says") from None
