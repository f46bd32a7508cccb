"""`streamcl boundary`: closes the task of a model in a running service."""

from shlex import quote
from typing import Annotated

import typer

from streamcl.commands.options import grouped
from streamcl.commands.remote import Remote
from streamcl.commands.terminal import tell
from streamcl.errors import brief


@grouped
def boundary(
    task: Annotated[str, typer.Argument(metavar="TASK", help="The task that begins, or resumes.")],
    *,
    remote: Remote,
) -> None:
    """Close a model's current task, keep a snapshot of it, and begin another."""
    model = remote.model
    with remote.client() as client:
        before = client.status()
        snapshot = client.boundary(task)
    if before.task == task:
        tell(f"{brief(model)} is already on task {brief(task)}.")
        return
    tell(f"{brief(model)} is now on task {brief(task)}.")
    if snapshot is not None:
        tell(f"Task {brief(before.task)} is closed, and kept as the snapshot {quote(snapshot)}")
    elif before.samples:
        tell(f"Task {brief(before.task)} had no samples to close on, so there is no snapshot.")
    else:
        tell("This model has learned nothing yet, so there is no snapshot.")
