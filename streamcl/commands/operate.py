"""The commands that look at, and steer, one model of a running service."""

import time
from collections.abc import Iterable, Sequence
from typing import Annotated

import typer
from streamcl_adapters.header import suggestion

from streamcl.client import Client, ModelInfo, SnapshotInfo
from streamcl.commands import connection as to
from streamcl.commands.terminal import AsJson, counted, tell
from streamcl.errors import BadInput, brief
from streamcl.results import Report


def status(
    as_json: AsJson = False,
    connect: to.Connect = to.DEFAULT_ENDPOINT,
    model: to.ModelName = to.DEFAULT_MODEL,
    key: to.Key = None,
    server_key: to.ServerKey = None,
    timeout: to.Timeout = to.DEFAULT_TIMEOUT_S,
) -> None:
    """Show how a model is doing, and what it has forgotten."""
    from streamcl.commands.display import show_json, show_report

    with Client(connect, model, timeout_s=timeout, key=key, server_key=server_key) as client:
        models = {info.name: info for info in client.models()}
        if model != to.DEFAULT_MODEL:
            _require(model, models)
        report = client.status()
    frozen = model in models and models[model].frozen
    if as_json:
        show_json(report, frozen=frozen)
    elif model in models:
        show_report(model, report, ["frozen"] if frozen else [])
    else:
        _show_models(list(models.values()))


def boundary(
    task: Annotated[str, typer.Argument(metavar="TASK", help="The task that begins, or resumes.")],
    connect: to.Connect = to.DEFAULT_ENDPOINT,
    model: to.ModelName = to.DEFAULT_MODEL,
    key: to.Key = None,
    server_key: to.ServerKey = None,
    timeout: to.Timeout = to.DEFAULT_TIMEOUT_S,
) -> None:
    """Close a model's current task, keep a snapshot of it, and begin another."""
    with Client(connect, model, timeout_s=timeout, key=key, server_key=server_key) as client:
        before = client.status()
        snapshot = client.boundary(task)
    if before.task == task:
        tell(f"{brief(model)} is already on task {brief(task)}.")
    elif snapshot is None:
        tell(f"{brief(model)} is now on task {brief(task)}. It had no samples to close a task on.")
    else:
        tell(f"{brief(model)} is now on task {brief(task)}.")
        tell(f"Task {brief(before.task)} is closed, and kept as the snapshot {snapshot}")


def rollback(
    snapshot: Annotated[
        str | None,
        typer.Argument(metavar="[SNAPSHOT]", help="The one to restore. Leave it out to list them."),
    ] = None,
    connect: to.Connect = to.DEFAULT_ENDPOINT,
    model: to.ModelName = to.DEFAULT_MODEL,
    key: to.Key = None,
    server_key: to.ServerKey = None,
    timeout: to.Timeout = to.DEFAULT_TIMEOUT_S,
) -> None:
    """List a model's snapshots, or restore one in the running service."""
    with Client(connect, model, timeout_s=timeout, key=key, server_key=server_key) as client:
        _require(model, [info.name for info in client.models()])
        if snapshot is None:
            _show_snapshots(model, client.snapshots(), client.status())
            return
        undo = client.rollback(snapshot)
        samples = client.status().samples
    tell(f"Restored {brief(model)} to {snapshot}, with {counted(samples, 'sample')}.")
    tell(f"To undo this, roll back to {undo}")


def freeze(
    off: Annotated[bool, typer.Option("--off", help="Let the model learn again.")] = False,
    connect: to.Connect = to.DEFAULT_ENDPOINT,
    model: to.ModelName = to.DEFAULT_MODEL,
    key: to.Key = None,
    server_key: to.ServerKey = None,
    timeout: to.Timeout = to.DEFAULT_TIMEOUT_S,
) -> None:
    """Pause a model's learning during a known fault. Predictions go on."""
    with Client(connect, model, timeout_s=timeout, key=key, server_key=server_key) as client:
        _require(model, [info.name for info in client.models()])
        client.freeze(not off)
    if off:
        tell(f"{brief(model)} is learning again.")
    else:
        tell(f"{brief(model)} is frozen: it predicts, but refuses labels until you add --off.")


def _require(model: str, names: Iterable[str]) -> None:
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
            m.problem or ("frozen" if m.frozen else "learning"),
            m.samples,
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
        (s.name, _when(s.time), s.reason, s.task, f"{s.samples:,}", score(s.retained))
        for s in snapshots
    ]
    rows.append(("", "now", "", now.task, f"{now.samples:,}", score(scores(now).retained)))
    console().print(table(heads, rows, words=4))
    tell("To restore one, add its name to this command.")


def _when(unix_s: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(unix_s))
