"""These options reach one model of a running service."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer
from streamcl_adapters.tables.header import suggestion

from streamcl.client import Client
from streamcl.client.client import DEFAULT_TIMEOUT_S
from streamcl.client.connection import Connection
from streamcl.client.session import RetryPolicy, Session
from streamcl.errors import BadInput, brief
from streamcl.wire.requests import DEFAULT_ENDPOINT, DEFAULT_MODEL


@dataclass(frozen=True, kw_only=True)
class Remote:
    """A remote is a service's address, one of its models, and the keys to reach it."""

    connect: Annotated[
        str, typer.Option("--connect", metavar="ENDPOINT", help="The service's address.")
    ] = DEFAULT_ENDPOINT
    model: Annotated[str, typer.Option("--model", metavar="NAME", help="Which of its models.")] = (
        DEFAULT_MODEL
    )
    key: Annotated[
        Path | None,
        typer.Option("--key", envvar="STREAMCL_KEY", help="This client's secret key: a .key file."),
    ] = None
    server_key: Annotated[
        Path | None,
        typer.Option(
            "--server-key",
            envvar="STREAMCL_SERVER_KEY",
            help="The service's public key: a .pub file.",
        ),
    ] = None
    timeout_s: Annotated[
        float, typer.Option("--timeout", metavar="SECONDS", help="How long to wait for an answer.")
    ] = DEFAULT_TIMEOUT_S

    def __post_init__(self) -> None:
        if not 0 < self.timeout_s < math.inf:
            raise BadInput(f"--timeout is {self.timeout_s:g}; give a number of seconds above 0")

    def client(self) -> Client:
        return Client(
            self.connect,
            self.model,
            timeout_s=self.timeout_s,
            key=self.key,
            server_key=self.server_key,
        )

    @contextmanager
    def existing_model(self) -> Iterator[Client]:
        """Give a client, or refuse a name that the service lacks and suggest another."""
        with self.client() as client:
            if self.model not in (known := [info.name for info in client.models()]):
                fix = suggestion(self.model, known)
                raise BadInput(f"the service has no model {brief(self.model)}; {fix}")
            yield client

    def session(self, **options: Any) -> Session:
        """Open a session that takes the caller's sequence numbers. `options` are the policy's."""
        policy = RetryPolicy(timeout_s=self.timeout_s, **options)
        return Session(Connection(self.connect, self.key, self.server_key, self.timeout_s), policy)
