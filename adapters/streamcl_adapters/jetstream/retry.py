"""Calls to JetStream, retried: it gives no answer for some seconds whenever it elects a leader."""

import asyncio
import errno
from base64 import b64decode
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import Any, TypeVar

import msgspec
import nats.errors
from nats.js.errors import APIError, NotFoundError

from streamcl.service.telemetry import ThrottledLog
from streamcl_adapters.jetstream.connection import REQUEST_TIMEOUT_S, Connection

T = TypeVar("T")

_RETRY_S = 0.1
_QUIET_S = 10.0  # An election takes up to 9 s, and is nothing to complain of.
# JetStream's error codes.
_FULL = (10002, 10023, 10028, 10047, 10077)
_NO_MESSAGE = 10037
_PASSING = (
    10005,  # Too few servers are up.
    10059,  # This one does not know the stream yet.
    10118,  # The stream is offline.
    10167,  # It has too many requests.
)


class Abandoned(OSError):
    """Retrying stopped, since nobody waits for the result any more."""


class PermanentError(OSError):
    """JetStream refused the call, and would refuse a retry."""


class Full(PermanentError):
    """A server, the account or the stream is at its limit. Reading and purging still work."""


class Retrier:
    """Retries a call until it is answered, fails for good, or `is_abandoned` is set."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.is_abandoned = False
        self._warnings = ThrottledLog()

    async def call(self, about: str, attempt: Callable[[], Awaitable[T]]) -> T:
        """An attempt that gets no answer may still take effect, so it must be idempotent."""
        began = monotonic()
        while not self.is_abandoned:
            try:
                if self.connection.client.is_connected:
                    return await attempt()
            except (nats.errors.Error, TimeoutError) as error:
                if isinstance(error, APIError):
                    _raise_if_permanent(error, about)
                if monotonic() - began > _QUIET_S:
                    message = "still waiting for %s (%s); is JetStream up on most servers?"
                    self._warnings.warn("waiting", message, about, error)
            await asyncio.sleep(_RETRY_S)
        raise Abandoned(f"gave up on {about}")

    async def get_message(
        self, stream: str, seq: int, subject: str = ""
    ) -> tuple[int, bytes] | None:
        """The message with this number; or, given a subject, the first on it from there on.

        This asks the stream's leader. A consumer would be quicker, but one that NATS places on a
        server that has just died never answers, and that is the very time when shards move.
        """
        asked = {"seq": seq} | ({"next_by_subj": subject} if subject else {})
        found = (await self.request("MSG.GET", stream, asked)).get("message")
        return None if found is None else (found["seq"], b64decode(found.get("data", "")))

    async def request(self, verb: str, stream: str, asked: object) -> dict[str, Any]:
        """A call to the streams' API that nats-py lacks. That no message is found is no error."""

        async def attempt() -> dict[str, Any]:
            api, body = f"$JS.API.STREAM.{verb}.{stream}", msgspec.json.encode(asked)
            reply = await self.connection.client.request(api, body, REQUEST_TIMEOUT_S)
            answer = msgspec.json.decode(reply.data, type=dict[str, Any])
            if "error" in answer and answer["error"].get("err_code") != _NO_MESSAGE:
                APIError.from_error(answer["error"])
            return answer

        return await self.call(stream, attempt)


def _raise_if_permanent(error: APIError, about: str) -> None:
    problem = f"JetStream refuses {about}: {error.description}"
    if error.err_code in _FULL:
        raise Full(errno.ENOSPC, problem)
    is_passing = error.code == 503 or error.err_code in _PASSING or isinstance(error, NotFoundError)
    if not is_passing:
        raise PermanentError(problem)
