"""`streamcl inspect`: describes a saved model, with no service."""

from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import asdict
from streamcl_adapters.tables.header import listed, suggestion

from streamcl.commands.display import Findings, console, show_report
from streamcl.commands.options import AsJson
from streamcl.commands.terminal import print_json, tell
from streamcl.errors import BadFile, brief


def inspect(
    path: Annotated[
        Path,
        typer.Argument(
            metavar="PATH", help="A saved model, a snapshot, a checkpoint or a state folder."
        ),
    ],
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which of a state folder's models.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Describe a saved model. This changes nothing, so its service may be running."""
    from streamcl.service.recovery import model_names, read_model

    if not path.exists():
        raise BadFile(f"there is no file or folder {path}")
    if path.is_dir():
        title = _chosen(path, model_names(path), model)
        found = read_model(path, title)
    else:
        title, found = str(path), read_model(path)
    options = found.options.as_dict()
    if as_json:
        print_json(asdict(found.report()) | {"features": found.features, "options": options})
        return
    show_report(title, found.report(), Findings())
    print()
    tell(f"Features ({len(found.features):,}): {listed(found.features)}")
    console().print("Options:", ", ".join(f"{k}={brief(v)}" for k, v in options.items()))


def _chosen(folder: Path, names: list[str], wanted: str | None) -> str:
    if not names:
        raise BadFile(f"{folder} holds no models; give the folder that serve has as --state")
    if wanted is None:
        if len(names) > 1:
            raise BadFile(f"{folder} holds {listed(names)}; choose one with --model")
        return names[0]
    if wanted not in names:
        raise BadFile(f"{folder} holds no model {brief(wanted)}; {suggestion(wanted, names)}")
    return wanted
