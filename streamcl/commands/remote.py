"""Gives a command the options that reach one model of a running service."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, Concatenate

from streamcl.client import Client
from streamcl.client.connection import Connection
from streamcl.client.session import RetryPolicy, Session
from streamcl.commands import connection
from streamcl.errors import BadInput
from streamcl.results import Kind


@dataclass(frozen=True, kw_only=True)
class Remote:
    """Each field is an option."""

    connect: connection.Connect = connection.DEFAULT_ENDPOINT
    model: connection.ModelName = connection.DEFAULT_MODEL
    key: connection.Key = None
    server_key: connection.ServerKey = None
    timeout_s: connection.Timeout = connection.DEFAULT_TIMEOUT_S

    def client(self, kind: Kind | None = None) -> Client:
        return Client(
            self.connect,
            self.model,
            kind,
            timeout_s=self.timeout_s,
            key=self.key,
            server_key=self.server_key,
        )

    def session(self, **hooks: Any) -> Session:
        """For a command that chooses its own sequence numbers. The hooks are `RetryPolicy`'s."""
        if not 0 < self.timeout_s < math.inf:
            raise BadInput(f"--timeout is {self.timeout_s:g}; give a number of seconds above 0")
        policy = RetryPolicy(timeout_s=self.timeout_s, **hooks)
        return Session(Connection(self.connect, self.key, self.server_key), policy)


def with_remote(command: Callable[Concatenate[Remote, ...], None]) -> Callable[..., None]:
    """Show typer the fields of `Remote` in place of the command's first parameter."""
    shared = inspect.signature(Remote).parameters
    _, *own = inspect.signature(command).parameters.values()

    @wraps(command)
    def run(**given: Any) -> None:
        remote = Remote(**{name: given.pop(name) for name in shared})
        command(remote, **given)

    run.__signature__ = inspect.Signature([*own, *shared.values()])  # type: ignore[attr-defined]
    return run
