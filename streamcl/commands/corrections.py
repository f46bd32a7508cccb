"""`rename`, `configure` and `retract` correct a model, in a service or in a saved file."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer
from streamcl_adapters.tables.header import suggestion

from streamcl.commands.options import model_options
from streamcl.commands.remote import Remote
from streamcl.commands.terminal import tell
from streamcl.errors import BadInput, brief
from streamcl.input_warnings import InputWarning
from streamcl.results import TRAITS, Label, Report, Retraction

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
    with remote.existing_model() as client:
        earlier = client.snapshots()
        yield client, client.status()
        for each in client.snapshots():
            if each.reason == "rollback" and each not in earlier:
                tell(f"To undo that, roll back to {brief(each.name)}.")


def rename(
    old: Annotated[str, typer.Argument(metavar="OLD", help="The class to do away with.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="A new name, or another class.")],
    path: SavedModel = None,
    *,
    remote: Remote,
) -> None:
    """Rename a class. If NEW is a class already, all that OLD was taught now counts for NEW."""
    with corrected(path, remote) as (model, report):
        labels = _labels(report, old, new)
        model.rename_class(*labels)
        is_merge = any(each.label == labels[1] for each in report.classes)
        done = "is merged into" if is_merge else "is now called"
        tell(f"Class {brief(labels[0])} {done} {brief(labels[1])}.")


def _labels(report: Report, old: str, new: str) -> tuple[Label, Label]:
    """The classes that the words stand for. A new name is a number if the old one was."""
    if report.kind != "classifier":
        raise BadInput("the model is not a classifier, so it has no classes")
    labels = sorted((each.label for each in report.classes), key=lambda label: type(label) is str)
    known = {str(label): label for label in labels}  # Of 1 and "1", the word means the text.
    if old not in known:
        raise BadInput(f"the model has no class {brief(old)}; {suggestion(old, list(known))}")
    is_number = type(known[old]) is int and new.removeprefix("-").isdecimal()
    return known[old], known.get(new, int(new) if is_number else new)


def configure(
    pairs: Annotated[
        list[str], typer.Option("--option", metavar="NAME=VALUE", help="An option. Repeatable.")
    ],
    copy: Annotated[
        str | None, typer.Option("--as", metavar="NAME", help="Change a new copy of this name.")
    ] = None,
    path: SavedModel = None,
    *,
    remote: Remote,
) -> None:
    """Change a model's options, and keep what it has learned."""
    options, name = model_options(pairs), brief(str(path or remote.model))
    listed = ", ".join(f"{option}={value}" for option, value in options.items())
    if copy is None:
        with corrected(path, remote) as (model, _):
            model.configure(**options)
            tell(f"{name} now has {listed}.")
        return
    if path is not None:
        raise BadInput("--as names a model of a service; with --load, copy the file first")
    with replace(remote, model=copy).client() as client:
        client.create(options=options, copy_of=remote.model)
    tell(f"{brief(copy)} is a copy of {name}, with {listed}.")


def retract(
    source: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whose samples, if they came with a source.")
    ] = None,
    start: Annotated[
        str | None,
        typer.Option("--from", metavar="TIME", help="Seconds, or a date: 2024-03-01T08:00+01:00."),
    ] = None,
    end: Annotated[str | None, typer.Option("--to", metavar="TIME", help="As --from.")] = None,
    path: SavedModel = None,
    *,
    remote: Remote,
) -> None:
    """Take back the labelled samples of a source or a span of time, and keep all the others."""
    if source is start is end is None:
        raise BadInput("say what to take back, with --source, --from or --to")
    span = _seconds(start, "--from"), _seconds(end, "--to")
    with corrected(path, remote) as (model, report), warnings.catch_warnings(record=True) as told:
        warnings.simplefilter("always", InputWarning)
        if not TRAITS[report.kind].takes_labels:
            raise BadInput(f"a {report.kind} takes no labels, so it has none to take back")
        count = model.retract(*span, source=source)
        if not count:
            raise BadInput(
                f"the model holds no such sample of source {brief(source or 'default')}; check "
                "--source and the times, or roll back if the samples have left its replay buffer"
            )
        out_of_reach = [each.message for each in told if each.category is InputWarning]
        tell(f"{out_of_reach[0] if out_of_reach else Retraction(retracted=count, out_of_reach=0)}.")


def _seconds(text: str | None, flag: str) -> float | None:
    if text is None:
        return None
    with suppress(ValueError):
        return float(text)
    with suppress(ValueError):
        if (moment := datetime.fromisoformat(text)).tzinfo:
            return moment.timestamp()
    raise BadInput(
        f"{flag} is {brief(text)}; give seconds, or a date with its zone, such as "
        "2024-03-01T08:00+01:00 or, for a file's times that had no zone, 2024-03-01T08:00Z"
    )
