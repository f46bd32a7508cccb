"""These options say how `bridge` and `http` read messages, and which models they make."""

import os
from dataclasses import dataclass
from datetime import UTC, tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from zoneinfo import ZoneInfo

import typer
from streamcl_adapters.provisioning import ModelSpec

from streamcl.commands.leads import forecast_options
from streamcl.commands.options import Ahead, OptionPairs, SampleOptions
from streamcl.errors import BadInput, brief
from streamcl.results import TRAITS

if TYPE_CHECKING:
    from streamcl_adapters.payloads import Payloads


@dataclass(frozen=True, kw_only=True)
class MessageOptions(SampleOptions):
    """These options say what a message holds, beside those that a file has too."""

    source: Annotated[
        str | None, typer.Option(metavar="NAME", help="The machine that a message is from.")
    ] = None
    no_target: Annotated[
        bool, typer.Option("--no-target", help="No field is a label, not even y.")
    ] = False
    timezone: Annotated[
        str, typer.Option(metavar="ZONE", help="Of times that have none, such as Europe/Berlin.")
    ] = "UTC"
    ahead: Ahead = None
    pairs: OptionPairs = None

    def spec(self) -> ModelSpec:
        wanted = self.wanted(self.pairs)
        wanted |= forecast_options(self.ahead, self.targets, wanted)
        return ModelSpec(self.kind, wanted, self.targets or ())

    def payloads(self) -> "Payloads":
        from streamcl_adapters.payloads import Payloads  # It loads numpy, which --help need not.

        targets, features = self.targets or (), self.features or ()
        if targets and self.no_target:
            raise BadInput("give --target or --no-target, not both")
        if self.ahead and features:  # What is forecast is a feature like any other.
            features = [*features, *targets]
        takes_labels = TRAITS[self.kind].takes_labels
        return Payloads(
            targets=() if self.no_target or self.ahead or not takes_labels else targets or None,
            features=features,
            ignore=[*(self.ignore or ()), *(() if takes_labels else targets)],
            keep=self.keep or (),
            missing=self.missing or (),
            zone=_zone(self.timezone),
        )


def given_model(context: typer.Context) -> str:
    """The value of --model. It is empty if that was left out, for lines to name their own."""
    origin = context.get_parameter_source("model")
    return "" if origin is None or origin.name == "DEFAULT" else str(context.params["model"])


def secret(file: Path | None, variable: str) -> str | None:
    """A password or a token, from its file or else from the environment."""
    if file is None:
        return os.environ.get(variable)
    try:
        return file.read_text(encoding="utf-8-sig").rstrip("\r\n")
    except UnicodeError:
        raise BadInput(f"{file} is not UTF-8 text; it must hold only the secret") from None


def _zone(name: str) -> tzinfo:
    try:
        return UTC if name == "UTC" else ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise BadInput(f"--timezone is {brief(name)}; give one such as Europe/Berlin") from None
