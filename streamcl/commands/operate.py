"""The commands that look at, and steer, one model of a running service."""

import time
from collections.abc import Iterable, Sequence
from shlex import quote
from typing import Annotated

import typer
from streamcl_adapters.header import suggestion

from streamcl.client import ModelInfo, SnapshotInfo
from streamcl.commands.connection import DEFAULT_MODEL
from streamcl.commands.remote import Remote, with_remote
from streamcl.commands.terminal import AsJson, counted, tell
from streamcl.errors import BadInput, brief
from streamcl.results import Report


@with_remote
def status(remote: Remote, as_json: AsJson = False) -> None:
    """Show how a model is doing, and what it has forgotten."""
    from streamcl.commands.display import show_json, show_report

    model = remote.model
    with remote.client() as client:
        models = {info.name: info for info in client.models()}
        if model != DEFAULT_MODEL:
            require_model(model, models)
        report = client.status()
    frozen = model in models and models[model].frozen
    if as_json:
        show_json(report, frozen=frozen)
    elif model in models:
        show_report(model, report, ["frozen"] if frozen else [])
    else:
        _show_models(list(models.values()))


@with_remote
def boundary(
    remote: Remote,
    task: Annotated[str, typer.Argument(metavar="TASK", help="The task that begins, or resumes.")],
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


@with_remote
def rollback(
    remote: Remote,
    snapshot: Annotated[
        str | None,
        typer.Argument(metavar="SNAPSHOT", help="The one to restore. Leave it out to list them."),
    ] = None,
) -> None:
    """List a model's snapshots, or restore one in the running service."""
    model = remote.model
    with remote.client() as client:
        require_model(model, [info.name for info in client.models()])
        if snapshot is None:
            _show_snapshots(model, client.snapshots(), client.status())
            return
        undo = client.rollback(snapshot)
        samples = client.status().samples
    tell(f"Restored {brief(model)} to {quote(snapshot)}, with {counted(samples, 'sample')}.")
    tell(f"To undo this, roll back to {quote(undo)}")


@with_remote
def freeze(
    remote: Remote,
    off: Annotated[bool, typer.Option("--off", help="Let the model learn again.")] = False,
) -> None:
    """Pause a model's learning during a known fault. Predictions go on."""
    model = remote.model
    with remote.client() as client:
        require_model(model, [info.name for info in client.models()])
        client.freeze(not off)
    if off:
        tell(f"{brief(model)} is learning again.")
    else:
        tell(f"{brief(model)} is frozen: it predicts, but refuses labels until you add --off.")


def require_model(model: str, names: Iterable[str]) -> None:
    if model not in (known := list(names)):
        raise BadInput(f"the service has no model {brief(model)}; {suggestion(model, known)}")


def _show_models(models: Sequence[ModelInfo]) -> None:
    from streamcl.commands.display import console, table

    if not models:
        tell("The service is running, and has no models yet. streamcl feed teaches one.")
        return
    rows = [
        (
            m.name,
            m.kind or "-",
            m.task,
            m.problem or ("frozen" if m.frozen else "idle" if m.idle else "learning"),
            f"{m.samples:,}",
        )
        for m in models
    ]
    console().print(table(["Model", "Kind", "Task", "State", "Samples"], rows, words=4))
    tell("Name one with --model to see how it is doing.")


def _show_snapshots(model: str, snapshots: Sequence[SnapshotInfo], now: Report) -> None:
    from streamcl.commands.display import console, score_format, score_name, table
    from streamcl.monitor.verdict import scores

    if not snapshots:
        tell(
            f"{brief(model)} has no snapshots yet. They are taken at boundaries and on a schedule."
        )
        return
    score = score_format(now.kind)
    heads = ["Snapshot", "Taken", "Why", "Task", "Samples", f"Retained {score_name(now.kind)}"]
    rows: list[Sequence[str]] = [
        (quote(s.name), _when(s.time), s.reason, s.task, f"{s.samples:,}", score(s.retained))
        for s in snapshots
    ]
    rows.append(("", "now", "", now.task, f"{now.samples:,}", score(scores(now).retained)))
    listing = table(heads, rows, words=4)
    listing.columns[0].no_wrap = True  # So that a name can be copied.
    console().print(listing)
    tell("To restore one, add its name to this command.")


def _when(unix_s: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(unix_s))
