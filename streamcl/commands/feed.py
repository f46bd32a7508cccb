"""`streamcl feed`: teaches a running service from a file."""

from collections.abc import Sequence
from functools import partial

from streamcl_adapters.delimited import open_rows
from streamcl_adapters.table import Sample, Table

from streamcl.client import Client
from streamcl.commands import connection as to
from streamcl.commands.reading import File, Ignored, KindOption, MissingValues, Targets, Teaching
from streamcl.commands.terminal import counted, tell
from streamcl.errors import BadInput, brief


def feed(
    file: File,
    targets: Targets,
    kind: KindOption = None,
    ignore: Ignored = None,
    missing: MissingValues = None,
    connect: to.Connect = to.DEFAULT_ENDPOINT,
    model: to.ModelName = to.DEFAULT_MODEL,
    key: to.Key = None,
    server_key: to.ServerKey = None,
    timeout: to.Timeout = to.DEFAULT_TIMEOUT_S,
) -> None:
    """Teach a running service from a CSV file."""
    client_for = partial(Client, connect, model, timeout_s=timeout, key=key, server_key=server_key)
    with open_rows(file) as rows:
        with client_for() as client:
            existing = client.status().kind
        if kind and existing and kind != existing:
            raise BadInput(f"the model {brief(model)} is a {existing}; name another with --model")
        kind = kind or existing
        table = Table(
            rows, targets, kind=kind, ignore=ignore or (), missing=missing or (), live=True
        )
        with client_for(table.kind) as client:
            teaching = Teaching(table, partial(_learn, client))
            teaching.run()
            total = client.status().samples
    tell(f"Taught {counted(teaching.taught, 'sample')} to {brief(model)}, which now has {total:,}.")


def _learn(client: Client, batch: Sequence[Sample]) -> None:
    client.learn_many([sample.x for sample in batch], [sample.y for sample in batch])
    client.flush()
