"""Several commands share these options and their checks. A dataclass is a group of them."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from streamcl.commands.leads import duration_s
from streamcl.errors import BadInput, brief
from streamcl.results import Kind

DELAY_MAX = 50_000  # A model keeps this many observed readings with room to spare.
# These options may have one item.
_LISTS = ("hidden", "snapshots", "input_shape", "forecast", "ignore", "seasons")
_WORDS = {"true": True, "false": False, "none": None, "null": None}


def in_panel(panel: str, flag: str, metavar: str | None, help: str, **more: Any) -> Any:
    """Declare an option that --help shows in the panel of that title."""
    return typer.Option(flag, metavar=metavar, help=help, rich_help_panel=panel, **more)


def _column(flag: str, help: str, metavar: str = "COLUMN") -> Any:
    return in_panel("Columns", flag, metavar, help)


_model = partial(in_panel, "Model")
_layout = partial(in_panel, "Layout, which is worked out if left out")

Names = list[str] | None
MsgPath = Annotated[
    Names,
    in_panel("Bags", "--msg-path", "FOLDER", "Has the .msg files that the bag lacks. Repeatable."),
]
Ahead = Annotated[
    str | None, _model("--ahead", "LEADS", "Forecast the targets: 6 steps, 1-24, or 6h.")
]
Future = Annotated[Names, _column("--future", "A forecast may know this at its leads. Repeatable.")]
OptionPairs = Annotated[
    Names, _model("--option", "NAME=VALUE", "Any option of a new model. Repeatable.")
]


@dataclass(frozen=True, kw_only=True)
class SampleOptions:
    """These options say what a sample is, whether it comes from a file or in a message."""

    targets: Annotated[
        Names, _column("--target", "What to predict. Repeat it for several amounts.")
    ] = None
    features: Annotated[
        Names,
        _column("--feature", "Use only this: a name, a path's start, or a pattern. Repeatable."),
    ] = None
    ignore: Annotated[Names, _column("--ignore", "Leave this out. Repeatable.")] = None
    keep: Annotated[Names, _column("--keep", "Use this, though it looks like a time or an id.")] = (
        None
    )
    missing: Annotated[
        Names,
        _column("--missing", "A value that means missing, such as -200. Repeatable.", "VALUE"),
    ] = None
    kind: Annotated[
        Kind | None, _model("--kind", None, "Worked out from the target if left out.")
    ] = None
    window: Annotated[
        int | None, _model("--window", "N", "Learn from windows of N raw readings.", min=2)
    ] = None
    hop: Annotated[
        int | None,
        _model("--hop", "N", "Readings between windows. Half of one if left out.", min=1),
    ] = None
    encoder: Annotated[
        str | None, _model("--encoder", "NAME", "Learn from images, with this pretrained encoder.")
    ] = None

    def wanted(self, pairs: Names, **flags: object) -> dict[str, Any]:
        """Give a new model's options, from these flags, from `--option` and from any others."""
        return model_options(pairs, window=self.window, hop=self.hop, encoder=self.encoder, **flags)


@dataclass(frozen=True, kw_only=True)
class TableOptions(SampleOptions):
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="A table, a bag, or - for standard input.")
    ]
    time: Annotated[Names, _column("--time", "The time. Twice, for a date and a time of day.")] = (
        None
    )
    model_column: Annotated[str | None, _column("--model-column", "Names each row's model.")] = None
    source_column: Annotated[
        str | None, _column("--source-column", "Names the machine that each row is from.")
    ] = None
    task_column: Annotated[
        str | None, _column("--task-column", "Names the task. A change is a boundary.")
    ] = None
    strict: Annotated[bool, typer.Option("--strict", help="Stop at the first bad row.")] = False
    skip_bad: Annotated[
        bool, typer.Option("--skip-bad", help="Go on, though many rows or a whole class are bad.")
    ] = False
    encoding: Annotated[str | None, _layout("--encoding", "NAME", "Such as cp1251.")] = None
    separator: Annotated[
        str | None, _layout("--separator", "CHARACTER", "Or the word tab, or space.")
    ] = None
    decimal: Annotated[
        Literal["point", "comma"] | None, _layout("--decimal", None, "The mark before a fraction.")
    ] = None
    header: Annotated[
        bool | None, _layout("--header/--no-header", None, "Whether a row names the columns.")
    ] = None
    day_first: Annotated[
        bool | None, _layout("--day-first/--month-first", None, "How to read 01/02/2024.")
    ] = None
    sheet: Annotated[str | None, _layout("--sheet", "NAME", "Which of a workbook's.")] = None
    every: Annotated[
        str | None,
        in_panel(
            "Bags", "--every", "TOPIC", "Make a row for each message of this topic or sensor."
        ),
    ] = None
    max_age_s: Annotated[
        float | None,
        in_panel("Bags", "--max-age", "SECONDS", "Another topic's older value is missing.", min=0),
    ] = None
    msg_path: MsgPath = None


@dataclass(frozen=True, kw_only=True)
class LabelOptions:
    labels: Annotated[
        str | None,
        typer.Option("--labels", metavar="FILE", help="Labels as time spans: start, end, label."),
    ] = None
    delay: Annotated[
        int,
        typer.Option(min=0, max=DELAY_MAX, metavar="N", help="Withhold each label for N readings."),
    ] = 0
    ahead: Ahead = None
    future: Future = None
    time_to_end: Annotated[
        float | None, _model("--time-to-end", "CAP", "Learn the time left in each run, up to CAP.")
    ] = None

    def __post_init__(self) -> None:
        flags = {"--labels": self.labels, "--ahead": self.ahead, "--time-to-end": self.time_to_end}
        if len(given := [flag for flag, value in flags.items() if value is not None]) > 1:
            raise BadInput(f"{' and '.join(given)} each say what the labels are; give one")
        if self.future and not self.ahead:
            raise BadInput("--future is for a forecast; give --ahead too")
        if self.ahead and self.delay:
            raise BadInput("a forecast's label comes --ahead readings late; leave --delay out")
        if self.time_to_end is not None and not self.time_to_end > 0:
            raise BadInput(f"--time-to-end is {self.time_to_end:g}; give a cap above 0, or inf")


AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
SaveFile = Annotated[
    Path | None, typer.Option("--save", metavar="FILE.npz", help="Keep the model that was learned.")
]
ReportFile = Annotated[
    Path | None, typer.Option("--report", metavar="FILE.html", help="Write one page with plots.")
]
Follow = Annotated[
    bool, typer.Option("--follow", help="Keep reading as the file grows, and when it is rotated.")
]


def model_options(pairs: Names, **flags: object) -> dict[str, Any]:
    """The options that `--option` gives, with those that have a flag of their own.

    >>> model_options(["hidden=32,16", "scale=false", "rule=sgd"], window=8, hop=None)
    {'window': 8, 'hidden': [32, 16], 'scale': False, 'rule': 'sgd'}
    >>> model_options(["hidden=16"])
    {'hidden': [16]}
    """
    given = {name: value for name, value in flags.items() if value is not None}
    for pair in pairs or ():
        name, _, text = (part.strip() for part in pair.partition("="))
        if not (name and text):
            raise BadInput(f"--option is {brief(pair)}; write NAME=VALUE, such as memory=1000")
        name, value = name.replace("-", "_"), _value(text)
        if name in _LISTS and not isinstance(value, list | None):
            value = [value]
        if given.setdefault(name, value) != value:
            raise BadInput(f"{name} is given as {brief(given[name])} and {brief(value)}; keep one")
    if flags.get("hop") is not None and "window" not in given:
        raise BadInput("--hop needs --window; give that too")
    return given


def _value(text: str) -> Any:
    """Read a duration, or a value as JSON or Python has it, with or without quotes and brackets."""
    if text[:1] + text[-1:] in ("[]", "()"):
        text = text[1:-1] + ","
    if "," in text:
        return [_value(item.strip()) for item in text.split(",") if item.strip()]
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return duration_s(text) or _WORDS.get(text.lower(), text.strip("'\""))
