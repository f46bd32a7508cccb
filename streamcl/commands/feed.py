"""`streamcl feed`: teaches a running service from a file."""

from collections.abc import Sequence
from functools import partial

from streamcl_adapters.delimited import open_rows
from streamcl_adapters.table import Sample, Table

from streamcl.client import Client
from streamcl.commands.reading import File, Ignored, KindOption, MissingValues, Targets, Teaching
from streamcl.commands.remote import Remote, with_remote
from streamcl.commands.terminal import counted, tell
from streamcl.errors import BadInput, brief


@with_remote
def feed(
    remote: Remote,
    file: File,
    targets: Targets,
    kind: KindOption = None,
    ignore: Ignored = None,
    missing: MissingValues = None,
) -> None:
    """Teach a running service from a CSV file."""
    model = remote.model
    with open_rows(file) as rows:
        with remote.client() as client:
            existing = client.status().kind
        if kind and existing and kind != existing:
            raise BadInput(f"the model {brief(model)} is a {existing}; name another with --model")
        table = Table(
            rows,
            targets,
            kind=kind,
            model_kind=existing,
            ignore=ignore or (),
            missing=missing or (),
            live=True,
        )
        with remote.client(table.kind) as client:
            teaching = Teaching(table, partial(_learn, client))
            teaching.run()
            total = client.status().samples
    tell(f"Taught {counted(teaching.taught, 'sample')} to {brief(model)}, which now has {total:,}.")


def _learn(client: Client, batch: Sequence[Sample]) -> None:
    client.learn_many([sample.x for sample in batch], [sample.y for sample in batch])
    client.flush()
