"""Stops the reading where the rows that are skipped would distort what is learned."""

from collections import Counter
from collections.abc import Sequence

from streamcl.errors import BadInput, brief
from streamcl.results import Label
from streamcl_adapters.tables.formats.rows import BadRow, Block, Rows

BAD_SHARE_MAX = 0.25  # A half, until there are `_EVIDENCE_ROWS` bad ones.
CLASS_BAD_SHARE_MAX = 0.8
_EVIDENCE_ROWS = 10
_CLASS_EVIDENCE_ROWS = 3
_CLASSES_MAX = 10_000


class BadRowCounter:
    """This counts bad rows. With --skip-bad, it refuses only a table with no sound row."""

    def __init__(self, rows: Rows) -> None:
        self.first_bad: BadRow | None = None
        self._rows, self._count, self._bad = rows, 0, 0
        self._classes, self._lost = Counter[Label | None](), Counter[Label | None]()
        self._first_lost: dict[Label | None, BadRow] = {}

    def add(self, block: Block, classes: Sequence[Label | None] = ()) -> None:
        """Count a block's rows. `classes` has the class of each, sound or not."""
        self._count += len(block.lines) + len(block.bad)
        self._bad += len(block.faults) + len(block.bad)
        self.first_bad = self.first_bad or min(block.every_bad(), default=None)
        if classes and len(self._classes) < _CLASSES_MAX:
            self._classes.update(classes)
            for row, cause in sorted(block.faults.items()):
                self._lost[classes[row]] += classes[row] is not None
                self._first_lost.setdefault(classes[row], BadRow(block.lines[row], cause))

    def check_classes(self) -> None:
        if self._rows.options.skip_bad or self._bad == self._count:  # Then no class is to blame.
            return
        for label, lost in self._lost.items():
            if _CLASS_EVIDENCE_ROWS <= lost > CLASS_BAD_SHARE_MAX * (count := self._classes[label]):
                rows = f"{lost:,} of the {count:,} rows of the class {brief(label)} in"
                raise self._refusal(rows, self._first_lost[label])

    def check_share(self) -> None:
        share = BAD_SHARE_MAX if self._bad >= _EVIDENCE_ROWS else 0.5
        most = self._count - 1 if self._rows.options.skip_bad else share * self._count
        if self.first_bad and self._bad > most:
            raise self._refusal(f"{self._bad} of the first {self._count} rows of", self.first_bad)

    def _refusal(self, rows: str, first: BadRow) -> BadInput:
        advice = ". To go on without such rows, pass --skip-bad" * (self._bad < self._count)
        where = f"{self._rows.unit} {first.line}: {first.cause}{advice}"
        return BadInput(f"{rows} {self._rows.name} cannot be read, beginning with {where}")
