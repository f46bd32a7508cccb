"""`streamcl rename`: renames a class, or merges it into another."""

from pathlib import Path
from typing import Annotated

import typer
from streamcl_adapters.tables.header import suggestion

from streamcl.commands.options import grouped
from streamcl.commands.remote import Remote, require_model
from streamcl.commands.terminal import tell
from streamcl.errors import BadInput, brief
from streamcl.results import Label, Report


@grouped
def rename(
    old: Annotated[str, typer.Argument(metavar="OLD", help="The class to do away with.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="A new name, or another class.")],
    path: Annotated[
        Path | None,
        typer.Option("--load", metavar="FILE.npz", help="Change a saved model, not a service's."),
    ] = None,
    *,
    remote: Remote,
) -> None:
    """Rename a class. If NEW is a class already, all that OLD was taught now counts for NEW."""
    if path is None:
        with remote.client() as client:
            require_model(client, remote.model)
            report = client.status()
            labels = _labels(report, old, new)
            undo = client.rename_class(*labels)
        advice = f" To undo that, roll back to {brief(undo)}."
    else:
        from streamcl.estimators import Classifier, load

        model, advice = load(path), ""
        labels = _labels(report := model.report(), old, new)
        assert isinstance(model, Classifier)
        model.rename_class(*labels)
        model.save(path)
    is_merge = any(each.label == labels[1] for each in report.classes)
    done = "is merged into" if is_merge else "is now called"
    tell(f"Class {brief(labels[0])} {done} {brief(labels[1])}.{advice}")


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
