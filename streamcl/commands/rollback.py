"""`streamcl rollback`: lists a model's snapshots, or restores one."""

import time
from collections.abc import Sequence
from shlex import quote
from typing import Annotated

import typer

from streamcl.client import SnapshotInfo, best_snapshot
from streamcl.commands.display import console, score_format, score_name, table
from streamcl.commands.remote import Remote
from streamcl.commands.terminal import extent, tell
from streamcl.errors import brief
from streamcl.monitor.alerts import scores
from streamcl.monitor.remedies import command, restoring
from streamcl.results import Report


def rollback(
    snapshot: Annotated[
        str | None,
        typer.Argument(metavar="SNAPSHOT", help="The one to restore. Leave it out to list them."),
    ] = None,
    *,
    remote: Remote,
) -> None:
    """List a model's snapshots, or restore one in the running service."""
    model = remote.model
    with remote.existing_model() as client:
        if snapshot is None:
            _show_snapshots(remote, client.snapshots(), client.status())
            return
        undo = client.rollback(snapshot)
        report = client.status()
    tell(f"Restored {brief(model)} to {quote(snapshot)}, with {extent(report)}.")
    tell(f"To undo this, roll back to {quote(undo)}")


def advise(remote: Remote, snapshots: Sequence[SnapshotInfo]) -> None:
    """Name the snapshot to restore, with the command for it."""
    if best := best_snapshot(snapshots):
        tell(f"The best snapshot is {quote(best.name)}, from {_when(best.time)}. To restore it:")
        tell(f"  {restoring(best.name, remote.model, remote.connect)}")
        tell("Once the labels are right again, resume learning:")
        tell(f"  {command('freeze --off', model=remote.model, endpoint=remote.connect)}")


def _show_snapshots(remote: Remote, snapshots: Sequence[SnapshotInfo], now: Report) -> None:
    if not snapshots:
        tell(
            f"{brief(remote.model)} has no snapshots yet. They are taken as it learns, at "
            "boundaries and on a schedule."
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
    advise(remote, snapshots)


def _when(unix_s: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(unix_s))
