"""`boundary`, `freeze`, `export` and the like each manage one model of a running service."""

from pathlib import Path
from shlex import quote
from typing import Annotated

import typer

from streamcl.commands.remote import Remote
from streamcl.commands.saving import check_model_output
from streamcl.commands.terminal import extent, tell
from streamcl.errors import BadInput, brief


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


def freeze(
    off: Annotated[bool, typer.Option("--off", help="Let the model learn again.")] = False,
    discard: Annotated[
        bool, typer.Option("--discard", help="Discard the labels that reach it meanwhile.")
    ] = False,
    *,
    remote: Remote,
) -> None:
    """Pause a model's learning during a known fault. Predictions go on."""
    model = remote.model
    if off and discard:
        raise BadInput("give --discard first, and --off once the senders have emptied their queues")
    with remote.existing_model() as client:
        client.freeze(not off, discard=discard)
    if off:
        tell(f"{brief(model)} is learning again.")
        return
    labels = "discards the labels that reach it" if discard else "its senders keep their labels"
    tell(f"{brief(model)} is frozen: it predicts, but {labels} until you add --off.")
    tell("Labels that a sender still holds at --off, or at a drop, are then learned.")


def accept(
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", help="The machine, as its alarm names it.")
    ] = "default",
    forget: Annotated[
        bool, typer.Option("--forget", help="Also forget what was normal before.")
    ] = False,
    *,
    remote: Remote,
) -> None:
    """Accept a machine's present state as normal. This ends its alarm, faults and silence."""
    with remote.existing_model() as client:
        client.accept(source, forget=forget)
        is_learning = forget and client.status().sources_learning
    tell(f"Accepted the present state of source {brief(source)} of {brief(remote.model)}.")
    if is_learning:
        tell("Its next readings are learned as normal, and until then it raises no alarm.")


def accept_drift(*, remote: Remote) -> None:
    """Say that the right answers have changed. This ends a forgetting or collapse alert."""
    with remote.existing_model() as client:
        undo = client.accept_drift()
    tell(f"The present is now the reference of {brief(remote.model)}.")
    tell(f"To undo this, roll back to {quote(undo)}")


def export(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="Where to save it: arm.npz or arm.onnx.")
    ],
    force: Annotated[bool, typer.Option("--force", help="Replace FILE if it exists.")] = False,
    *,
    remote: Remote,
) -> None:
    """Save a running service's model for streamcl.load and streamcl import, or as ONNX."""
    is_onnx = file.suffix.lower() == ".onnx"
    check_model_output(file, may_replace=force, is_onnx=is_onnx)
    with remote.existing_model() as client:
        (client.to_onnx if is_onnx else client.export_model)(file)
    tell(f"Saved {brief(remote.model)} to {file} ({file.stat().st_size / 1e6:,.1f} MB).")


def import_(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A saved or exported model.")],
    *,
    remote: Remote,
) -> None:
    """Add a saved model to a running service, under a name that is not in use."""
    with remote.client() as client:
        client.import_model(file)
        report = client.status()
    tell(f"Imported {file} as {brief(remote.model)}, with {extent(report)}.")


def drop(
    force: Annotated[bool, typer.Option("--force", help="Confirm. There is no undoing.")] = False,
    *,
    remote: Remote,
) -> None:
    """Delete a model and its snapshots for good, even a failed one or on a full disk."""
    model = brief(remote.model)
    with remote.existing_model() as client:
        if not force:
            raise BadInput(
                f"this would delete {model} and its snapshots for good; add --force to go ahead, "
                "after streamcl export if you want a copy"
            )
        client.drop()
    tell(f"Dropped {model}. A client that still sends makes a new one, with the service's options.")
