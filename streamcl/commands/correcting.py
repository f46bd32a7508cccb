"""The commands that correct a model do so in a service, or in a saved file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from streamcl.commands.remote import Remote, require_model
from streamcl.commands.terminal import tell
from streamcl.errors import brief
from streamcl.results import Report

SavedModel = Annotated[
    Path | None,
    typer.Option("--load", metavar="FILE.npz", help="Change a saved model, not a service's."),
]


@contextmanager
def corrected(path: Path | None, remote: Remote) -> Iterator[tuple[Any, Report]]:
    """Give an estimator or a client, with its report. Then save it, or name the undo snapshot."""
    if path is not None:
        from streamcl.estimators import load

        model = load(path)
        yield model, model.report()
        model.save(path)
        return
    with remote.client() as client:
        require_model(client, remote.model)
        earlier = client.snapshots()
        yield client, client.status()
        for each in client.snapshots():
            if each.reason == "rollback" and each not in earlier:
                tell(f"To undo that, roll back to {brief(each.name)}.")
