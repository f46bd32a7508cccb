"""What the commands that read a file share: their options, progress, and rows that are skipped."""

from collections.abc import Callable, Sequence
from typing import Annotated

import typer
from streamcl_adapters.delimited import BadRow
from streamcl_adapters.table import Sample, Table

from streamcl.commands.terminal import counted, plain, say
from streamcl.errors import BadInput, BadSample, OverLimit
from streamcl.results import Kind

SKIPS_SHOWN_MAX = 20  # Later ones are only counted.
REFUSALS_IN_A_ROW_MAX = 100  # So many mean that the file does not suit the model at all.

File = Annotated[
    str, typer.Argument(metavar="FILE", help="A CSV file with a header, or - for standard input.")
]
Targets = Annotated[
    list[str],
    typer.Option(
        "--target", metavar="COLUMN", help="The column to predict. Repeat it for several amounts."
    ),
]
KindOption = Annotated[
    Kind | None, typer.Option("--kind", help="Worked out from the target column if left out.")
]
Ignored = Annotated[
    list[str] | None,
    typer.Option("--ignore", metavar="COLUMN", help="A column to leave out. Repeatable."),
]
MissingValues = Annotated[
    list[str] | None,
    typer.Option(
        "--missing", metavar="VALUE", help="A value that means missing, such as -200. Repeatable."
    ),
]


class Teaching:
    """Takes a table's samples to `learn`, which must accept a batch whole or raise BadInput."""

    def __init__(self, table: Table, learn: Callable[[Sequence[Sample]], None]) -> None:
        self.taught = 0
        self.skipped = 0
        self._table = table
        self._learn = learn
        self._last_line = 0
        self._refused_in_a_row = 0

    def run(self) -> None:
        for note in self._table.notes:
            say(note)
        try:
            self._teach_with_progress()
        except (BadInput, OSError, KeyboardInterrupt):
            if self.taught:
                say(f"Stopped after {counted(self.taught, 'sample')}, at line {self._last_line}.")
            raise
        if self._table.unlabelled:
            say(f"Skipped {counted(self._table.unlabelled, 'row')} with no target.")
        if self.skipped:
            say(f"Skipped {counted(self.skipped, 'bad row')}.")
        if not self.taught:
            raise BadInput(f"{self._table.rows.name} has no row that could be learned from")

    def _teach_with_progress(self) -> None:
        from rich import progress as bars
        from rich.console import Console

        rows, console = self._table.rows, Console(stderr=True)
        with bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.TaskProgressColumn(),
            bars.TextColumn("{task.fields[taught]:,} samples"),
            bars.TimeRemainingColumn(),
            console=console,
            transient=True,
            disable=not console.is_terminal,
        ) as progress:
            bar = progress.add_task(plain(rows.name), total=rows.size, taught=0)
            for batch in self._table.batches(self._skip):
                self._teach(batch)
                progress.update(bar, completed=rows.bytes_to(self._last_line), taught=self.taught)

    def _teach(self, batch: Sequence[Sample]) -> None:
        """Halve a refused batch until its bad rows stand alone, so that the rest are learned."""
        try:
            self._learn(batch)
        except BadInput as error:
            if error.code not in (BadSample.code, OverLimit.code):
                raise
            if len(batch) == 1:
                self._skip_refused(batch[0], error)
            else:
                self._teach(batch[: len(batch) // 2])
                self._teach(batch[len(batch) // 2 :])
        else:
            self.taught += len(batch)
            self._last_line = batch[-1].line
            self._refused_in_a_row = 0

    def _skip_refused(self, sample: Sample, error: BadInput) -> None:
        cause = str(error).removeprefix("row 0: ")
        self._refused_in_a_row += 1
        if self._refused_in_a_row == REFUSALS_IN_A_ROW_MAX:
            raise BadInput(
                f"{REFUSALS_IN_A_ROW_MAX} rows in a row were refused, up to line {sample.line}: "
                f"{cause}"
            ) from error
        self._skip(BadRow(sample.line, cause))

    def _skip(self, row: BadRow) -> None:
        self.skipped += 1
        if self.skipped <= SKIPS_SHOWN_MAX:
            say(f"Skipped line {row.line}: {row.cause}")
        elif self.skipped == SKIPS_SHOWN_MAX + 1:
            say("More bad rows follow; they are only counted.")
