"""How a table is to be read. Whatever is left out is worked out from the table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from streamcl.results import Kind

Mark = Literal["point", "comma"]  # What stands before a number's fraction.


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The file commands' flags, and after them what the command itself needs."""

    file: str
    targets: Sequence[str] = ()
    features: Sequence[str] = ()
    ignore: Sequence[str] = ()
    keep: Sequence[str] = ()
    missing: Sequence[str] = ()
    time: Sequence[str] = ()
    model_column: str | None = None
    source_column: str | None = None
    task_column: str | None = None
    kind: Kind | None = None
    encoder: str | None = None
    skip_bad: bool = False
    encoding: str | None = None
    separator: str | None = None
    decimal: Mark | None = None
    header: bool | None = None
    day_first: bool | None = None
    sheet: str | None = None
    every: str | None = None
    max_age_s: float | None = None
    msg_path: Sequence[str] = ()
    labels: str | None = None  # A file of spans, whose columns `targets` then names.
    window: int | None = None
    ahead: str | None = None
    time_to_end: float | None = None
    follow: bool = False

    live: bool = False  # Pass on the rows of a slow pipe as they come.
    names: Sequence[str] = ()  # For a log that lost its header when it was rotated.
    timed: bool = False  # Whether there must be times.
    keeps_copies: bool = False  # Of rows that stand twice.
    labelled: bool = True  # Without it, the targets are only kept out of the features.
    model_kind: Kind | None = None  # Of a model that exists already.
    known: Sequence[str] = ()  # That model's features.

    @property
    def keys(self) -> tuple[str | None, str | None, str | None]:
        return self.model_column, self.source_column, self.task_column

    @property
    def own_targets(self) -> Sequence[str]:
        return () if self.labels else self.targets

    @property
    def wanted(self) -> list[str]:
        """Every column that a flag asks for, which shows where the header is."""
        return [*self.own_targets, *self.features, *self.keep, *self.time, *filter(None, self.keys)]
