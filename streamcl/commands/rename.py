"""`streamcl rename`: renames a class, or merges it into another."""

from typing import Annotated

import typer
from streamcl_adapters.tables.header import suggestion

from streamcl.commands.correcting import SavedModel, corrected
from streamcl.commands.options import grouped
from streamcl.commands.remote import Remote
from streamcl.commands.terminal import tell
from streamcl.errors import BadInput, brief
from streamcl.results import Label, Report


@grouped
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
