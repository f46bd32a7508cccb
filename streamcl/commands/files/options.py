"""The options that the file commands share. Each field is one."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import typer

from streamcl.errors import BadInput
from streamcl.results import Kind

DELAY_MAX = 50_000  # A model keeps this many observed readings with room to spare.


def _option(panel: str, flag: str, metavar: str | None, help: str, **more: Any) -> Any:
    return typer.Option(flag, metavar=metavar, help=help, rich_help_panel=panel, **more)


def _column(flag: str, help: str, metavar: str = "COLUMN") -> Any:
    return _option("Columns", flag, metavar, help)


def _layout(flag: str, metavar: str | None, help: str, **more: Any) -> Any:
    return _option("Layout, which is worked out if left out", flag, metavar, help, **more)


Names = list[str] | None
Targets = Annotated[Names, _column("--target", "What to predict. Repeat it for several amounts.")]
Features = Annotated[
    Names, _column("--feature", "Use only this: a name, a path's start, or a pattern. Repeatable.")
]
Ignored = Annotated[Names, _column("--ignore", "Leave this out. Repeatable.")]
Kept = Annotated[Names, _column("--keep", "Use this, though it looks like a time or an id.")]
MissingValues = Annotated[
    Names, _column("--missing", "A value that means missing, such as -200. Repeatable.", "VALUE")
]
KindOption = Annotated[
    Kind | None, _option("Model", "--kind", None, "Worked out from the target if left out.")
]
Window = Annotated[
    int | None, _option("Model", "--window", "N", "Learn from windows of N raw readings.", min=2)
]
Hop = Annotated[
    int | None,
    _option("Model", "--hop", "N", "Readings between windows. Half of one if left out.", min=1),
]


@dataclass(frozen=True, kw_only=True)
class Reading:
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="A table, a bag, or - for standard input.")
    ]
    targets: Targets = None
    features: Features = None
    ignore: Ignored = None
    keep: Kept = None
    missing: MissingValues = None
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
    kind: KindOption = None
    window: Window = None
    hop: Hop = None
    strict: Annotated[bool, typer.Option("--strict", help="Stop at the first bad row.")] = False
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
        _option("Bags", "--every", "TOPIC", "Make a row for each message of this topic."),
    ] = None
    max_age_s: Annotated[
        float | None,
        _option("Bags", "--max-age", "SECONDS", "Another topic's older value is missing.", min=0),
    ] = None


@dataclass(frozen=True, kw_only=True)
class Labelling:
    labels: Annotated[
        str | None,
        typer.Option("--labels", metavar="FILE", help="Labels as time spans: start, end, label."),
    ] = None
    delay: Annotated[
        int,
        typer.Option(min=0, max=DELAY_MAX, metavar="N", help="Withhold each label for N readings."),
    ] = 0


Follow = Annotated[
    bool, typer.Option("--follow", help="Keep reading as the file grows, and when it is rotated.")
]


def check_hop(window: int | None, hop: int | None) -> None:
    if hop is not None and window is None:
        raise BadInput("--hop needs --window; give that too")
