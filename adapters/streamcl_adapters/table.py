"""Turns the rows of a table into samples, and says what it took them to mean."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from streamcl.errors import BadInput, BadSample, brief
from streamcl.results import Kind
from streamcl_adapters.cells import Column, Missing
from streamcl_adapters.delimited import BadRow, Row, Rows
from streamcl_adapters.header import listed, read_header

# What each column holds is decided from the first rows, within both of these bounds.
SURVEY_ROWS_MAX = 10_000
SURVEY_CELLS_MAX = 250_000
SURVEY_WAIT_S = 2.0  # For a live pipe, which may bring only a few rows a second.
BATCH_ROWS_MAX = 256
BATCH_CELLS_MAX = 16_384
BATCH_WAIT_S = 0.2


class Sample(NamedTuple):
    line: int
    x: dict[str, Any]
    y: Any


class Table:
    """Labelled samples from rows whose first names the columns.

    Making one reads ahead, and raises BadInput if the table cannot be used as a whole. `kind` is
    the user's choice, and `model_kind` that of a model which exists already. If `live` is set,
    rows from a slow pipe are passed on as they come, rather than when a batch is full.
    """

    def __init__(
        self,
        rows: Rows,
        targets: Sequence[str],
        *,
        kind: Kind | None = None,
        model_kind: Kind | None = None,
        ignore: Sequence[str] = (),
        missing: Sequence[str] = (),
        live: bool = False,
    ) -> None:
        self.notes: list[str] = []
        self.unlabelled = 0
        self.rows = rows
        self._live = live
        names = read_header(rows, [*targets, *ignore])
        self._width = len(names)
        self._first = self._take(self._within(SURVEY_ROWS_MAX, SURVEY_CELLS_MAX), SURVEY_WAIT_S)
        if not self._first:
            raise BadInput(f"{rows.name} has a header but no samples")
        self._refuse_if_mostly_bad(self._first)
        columns = self._survey(names, Missing(missing))
        self._targets = [columns[names.index(name)] for name in dict.fromkeys(targets)]
        self._features = self._choose_features(
            [c for c in columns if c.name not in targets and c.name not in ignore]
        )
        self._kind_given = kind is not None
        self.kind = self._choose_kind(kind or model_kind)
        self._refuse_if_mostly_bad(map(self._read, self._first))

    @property
    def features(self) -> list[str]:
        return [column.name for column in self._features]

    def batches(self, skip: Callable[[BadRow], None]) -> Iterator[list[Sample]]:
        """Every labelled sample, in order. Each row that cannot be read goes to `skip`."""
        size = self._within(BATCH_ROWS_MAX, BATCH_CELLS_MAX)
        while rows := self._first[:size] or self._take(size, BATCH_WAIT_S):
            del self._first[:size]
            batch = []
            for row in map(self._read, rows):
                if isinstance(row, BadRow):
                    skip(row)
                elif row.y is None:
                    self.unlabelled += 1
                else:
                    batch.append(row)
            if batch:
                yield batch

    def _within(self, rows_max: int, cells_max: int) -> int:
        return max(1, min(rows_max, cells_max // self._width))

    def _take(self, size: int, wait_s: float) -> list[Row | BadRow]:
        """Wait for one row, then take those that follow it soon enough."""
        taken: list[Row | BadRow] = []
        deadline = 0.0
        for row in self.rows:
            taken.append(self._squared(row) if isinstance(row, Row) else row)
            deadline = deadline or time.monotonic() + wait_s
            if len(taken) == size:
                break
            if self._live and not self.rows.arrives_by(deadline):
                break
        return taken

    def _squared(self, row: Row) -> Row | BadRow:
        if len(row.cells) == self._width:
            return row
        return BadRow(row.line, f"it has {len(row.cells)} cells, but the header has {self._width}")

    def _survey(self, names: Sequence[str], missing: Missing) -> list[Column]:
        sound = [row.cells for row in self._first if isinstance(row, Row)]
        return [
            Column(name, index, (cells[index] for cells in sound), missing)
            for index, name in enumerate(names)
        ]

    def _choose_features(self, columns: Sequence[Column]) -> list[Column]:
        features = []
        for column in columns:
            if not column.name:
                self.notes.append(f"Left out column {column.index + 1}, which has no name.")
            elif column.form == "category" and column.seldom_repeats():
                self.notes.append(
                    f"Left out {brief(column.name)}: like a time or an id, it seldom repeats."
                )
            else:
                features.append(column)
        if not features:
            causes = " ".join(self.notes) or "It needs a column that is neither target nor ignored."
            raise BadInput(f"{self.rows.name} has no features to learn from. {causes}")
        note = f"Features ({len(features)}): {listed([column.name for column in features])}."
        if categories := [column.name for column in features if column.form == "category"]:
            note += f" Read as categories: {listed(categories)}."
        self.notes.append(note)
        return features

    def _choose_kind(self, given: Kind | None) -> Kind:
        names = listed([column.name for column in self._targets])
        target = self._targets[0]
        kind, why = target.kind()
        if len(self._targets) > 1:
            if given == "classifier":
                raise BadInput(f"a classifier has one target, not {names}; give --target once")
            self.notes.append(f"Learning {names} as a regressor, since there are several targets.")
            return "regressor"
        if given == "classifier" and target.has_fractions() and target.seldom_repeats():
            raise BadInput(f"{names} holds amounts, not classes; learn it with a regressor")
        if given is None and kind == "classifier" and target.seldom_repeats():
            raise BadInput(
                f"{names} has different text in most rows; check --target, or if those really "
                "are classes, pass --kind classifier"
            )
        if given is not None:
            self.notes.append(f"Learning {names} as a {given}.")
            return given
        if target.is_empty():
            raise BadInput(
                f"{names} has no value in the first {len(self._first)} rows of {self.rows.name}; "
                "check --target, or say what comes later with --kind"
            )
        self.notes.append(f"Learning {names} as a {kind}, since it {why}; --kind overrides this.")
        return kind

    def _refuse_if_mostly_bad(self, rows: Iterable[Row | Sample | BadRow]) -> None:
        """When most rows are bad, the table is misunderstood, and the rest would be too."""
        bad = [row for row in rows if isinstance(row, BadRow)]
        if len(bad) > len(self._first) / 2:
            raise BadInput(
                f"{len(bad)} of the first {len(self._first)} rows of {self.rows.name} cannot "
                f"be read, beginning with line {bad[0].line}: {bad[0].cause}"
            )

    def _read(self, row: Row | BadRow) -> Sample | BadRow:
        if isinstance(row, BadRow):
            return row
        cells = row.cells
        try:
            x = {column.name: column.value(cells[column.index]) for column in self._features}
            return Sample(row.line, x, self._label(cells))
        except BadSample as error:
            return BadRow(row.line, str(error))

    def _label(self, cells: Sequence[str]) -> Any:
        first = self._targets[0]
        if self.kind == "classifier":
            return first.label(cells[first.index], any_text=self._kind_given)
        if len(self._targets) == 1:
            return first.number(cells[first.index])
        y = {column.name: column.number(cells[column.index]) for column in self._targets}
        return y if any(value is not None for value in y.values()) else None
