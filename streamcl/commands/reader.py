"""Reads a table for a command, and reports its notes, its progress and the rows it skips."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from typing import Any

from streamcl_adapters.steps import Run
from streamcl_adapters.tables.formats.opening import open_rows
from streamcl_adapters.tables.formats.rows import BadRow
from streamcl_adapters.tables.options import ReadOptions
from streamcl_adapters.tables.sample import Sample
from streamcl_adapters.tables.self_labelled import RunsTable
from streamcl_adapters.tables.survey import ROWS_MAX
from streamcl_adapters.tables.table import Table

from streamcl.commands.options import LabelOptions, TableOptions
from streamcl.commands.terminal import counted, plain, say
from streamcl.errors import BadInput, BadSample, OverLimit
from streamcl.samples import named

MODELS_MAX = 200  # For evaluate and predict, which hold a model or a connection for each.
SKIPS_SHOWN_MAX = 20  # Later ones are only counted.
REFUSALS_IN_A_ROW_MAX = 100  # So many mean that the file does not suit the model at all.

OnResult = Callable[[Sample, BadInput | None], None]
"""Gets the last sample of each run that a model accepted, and each sample that it refused."""


@contextmanager
def open_table(
    options: TableOptions,
    *,
    labelling: LabelOptions = LabelOptions(),  # noqa: B008  It is frozen.
    embeds: bool = False,
    **needs: Any,
) -> Iterator[Table]:
    """Open a table, with `needs` as more `ReadOptions`. `embeds` turns images into features."""
    flags = {field.name for field in fields(ReadOptions)}
    given = {name: v for name, v in vars(options).items() if name in flags and v is not None}
    if (cap := labelling.time_to_end) or labelling.ahead:
        needs |= {"labelled": not cap, "ahead": labelling.ahead, "time_to_end": cap}
    if (labelling.ahead or cap) and given.setdefault("kind", "regressor") != "regressor":
        raise BadInput("--ahead and --time-to-end are for a regressor; leave --kind out")
    reading = ReadOptions(**given, **needs, labels=labelling.labels)
    with open_rows(reading) as rows:
        if embeds and options.encoder and (image := rows.image):
            from streamcl.vision.encoder import load_encoder

            embed = load_encoder(options.encoder).embed
            rows.image = lambda line: named(embed(image(line)), "x")
        if not cap:
            yield Table(rows)
            return
        if reading.follow or not rows.is_regular:
            raise BadInput("--time-to-end reads a file twice, so it needs a finished one on disk")
        with open_rows(reading) as again:
            table = RunsTable(rows, Table(again), cap)
        yield table


def follow_log(file: str, follow: bool, read: Callable[[Sequence[str]], Table]) -> None:
    """Read a file and, if it is followed, each one that takes its place.

    `read` gets the names of the last one's columns, since a rotated log may have no header.
    """
    table = read(())
    while follow:
        say(f"{file} was rotated or emptied; reading it from the start.")
        table = read(table.rows.names)


class TableReader:
    """Yields a table's samples, and counts the rows that are read, unlabelled and skipped.

    It adds its notes to `told`, and repeats none about the columns. If `is_again`, it repeats none.
    """

    def __init__(
        self, table: Table, strict: bool, told: list[str] | None = None, is_again: bool = False
    ) -> None:
        self.rows = self.unlabelled = self.skipped = 0
        self._told, self._is_again = [] if told is None else told, is_again
        self._table = table
        self._strict = strict
        self._refused_in_a_row = 0
        self._say_notes()
        if strict and (bad := table.bad_rows.first_bad) and bad.line <= ROWS_MAX:
            self.skip(bad)  # Before anything is learned.

    def batches(
        self, idle: Callable[[], None] = lambda: None, bar: bool = True
    ) -> Iterator[list[Sample]]:
        with _progress(self._table.rows.name, bar) as show:
            for batch in self._table.batches(self.skip, idle):
                self.rows += len(batch)
                self.unlabelled += [sample.y for sample in batch].count(None)
                yield batch
                show(self._table.rows.share_read(batch[-1].line), self.rows)

    def skip(self, row: BadRow) -> None:
        where = f"{self._table.rows.unit} {row.line}"
        if self._strict:
            raise BadInput(f"{self._table.rows.name}, {where}: {row.cause}")
        self.skipped += 1
        if self.skipped <= SKIPS_SHOWN_MAX:
            self._say(f"Skipped {where}: {row.cause}")
        elif self.skipped == SKIPS_SHOWN_MAX + 1:
            self._say("More bad rows follow; they are only counted.")

    def record(self, sample: Sample, refusal: BadInput | None) -> None:
        """Count a row as accepted by the model, or as skipped if it was refused."""
        self._refused_in_a_row = 0 if refusal is None else self._refused_in_a_row + 1
        if refusal is None:
            return
        cause = str(refusal).removeprefix("row 0: ")
        if self._refused_in_a_row == REFUSALS_IN_A_ROW_MAX:
            where = f"{self._table.rows.unit} {sample.line}"
            raise BadInput(
                f"{REFUSALS_IN_A_ROW_MAX} rows in a row were refused, up to {where}: {cause}"
            )
        self.skip(BadRow(sample.line, cause))

    def summarize(self) -> None:
        self._say_notes()
        parts = [f"Read {counted(self.rows, 'row')}"]
        if self.unlabelled and self._table.targets:
            parts.append(f"of which {self.unlabelled:,} had no target and taught nothing")
        bad = f" Skipped {counted(self.skipped, 'bad row')}." if self.skipped else ""
        passed = " and ".join(counted(n, what) for what, n in self._table.rows.passed.items())
        self._say(f"{', '.join(parts)}.{bad}" + f" Passed over {passed}." * bool(passed))

    def require_labels(self, has_spans: bool) -> None:
        if self.rows == self.unlabelled:
            why = "; no row's time lies in a span, so check their units and zones" * has_spans
            raise BadInput(f"{self._table.rows.name} has no row that could be learned from{why}")

    def _say_notes(self) -> None:
        for note in self._table.notes:
            if note not in self._told:
                self._say(note)

    def _say(self, note: str) -> None:
        if not (self._is_again and note in self._told):
            self._told.append(note)
            say(note)


def apply_or_name(run: Run, apply: Callable[[Run], None], on_result: OnResult) -> None:
    """Apply a run and, if it is refused, each of its rows, so that only the bad ones are lost."""
    try:
        apply(run)
    except BadInput as error:
        if error.code not in (BadSample.code, OverLimit.code):
            raise
        if len(run.samples) == 1:
            on_result(run.samples[0], error)
            return
        for at, sample in enumerate(run.samples):
            apply_or_name(Run(run.op, run.source, [sample], run.reading + at), apply, on_result)
    else:
        on_result(run.samples[-1], None)


@contextmanager
def _progress(name: str, wanted: bool) -> Iterator[Callable[[float | None, int], None]]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    console, title = Console(stderr=True), escape(plain(name))
    is_off = not (wanted and console.is_terminal)
    with Progress(console=console, transient=True, redirect_stdout=False, disable=is_off) as bars:
        bar = bars.add_task(title, total=None)
        yield lambda share, rows: bars.update(
            bar, total=share and 1, completed=share, description=f"{title}: {rows:,} rows"
        )


def by_model(samples: list[Sample], default: str) -> dict[str, list[Sample]]:
    if samples[0].model is None:
        return {default: samples}
    groups: dict[str, list[Sample]] = {}
    for sample in samples:
        groups.setdefault(sample.model or default, []).append(sample)
    return groups
