"""The options of every command that talks to a running service."""

from pathlib import Path
from typing import Annotated

import typer

from streamcl.client.client import DEFAULT_TIMEOUT_S
from streamcl.wire.requests import DEFAULT_ENDPOINT, DEFAULT_MODEL

__all__ = [
    "DEFAULT_ENDPOINT",
    "DEFAULT_MODEL",
    "DEFAULT_TIMEOUT_S",
    "Connect",
    "Key",
    "ModelName",
    "ServerKey",
    "Timeout",
]

Connect = Annotated[
    str, typer.Option("--connect", metavar="ENDPOINT", help="The service's address.")
]
ModelName = Annotated[str, typer.Option("--model", metavar="NAME", help="Which of its models.")]
Key = Annotated[
    Path | None,
    typer.Option("--key", envvar="STREAMCL_KEY", help="This client's secret key: a .key file."),
]
ServerKey = Annotated[
    Path | None,
    typer.Option(
        "--server-key", envvar="STREAMCL_SERVER_KEY", help="The service's public key: a .pub file."
    ),
]
Timeout = Annotated[
    float, typer.Option("--timeout", metavar="SECONDS", help="How long to wait for an answer.")
]
