"""Stops the reading where the rows that are skipped would distort what is learned."""

from collections import Counter
from collections.abc import Mapping, Sequence

from streamcl.errors import BadInput, brief
from streamcl.results import Label
from streamcl_adapters.tables.formats.rows import BadRow, Rows

BAD_SHARE_MAX = 0.25  # A half, until there are `_EVIDENCE_ROWS` bad ones.
CLASS_BAD_SHARE_MAX = 0.8
_EVIDENCE_ROWS = 10
_CLASS_EVIDENCE_ROWS = 3
_CLASSES_MAX = 10_000


class Tally:
    """With `is_lenient`, only a table that has no sound row is refused."""

    def __init__(self, rows: Rows, is_lenient: bool) -> None:
        self.first_bad: BadRow | None = None
        self._rows, self._is_lenient = rows, is_lenient
        self._count = self._bad = 0
        self._classes, self._lost = Counter[Label](), Counter[Label]()
        self._first_lost: dict[Label, BadRow] = {}

    def add(
        self,
        sound: int,
        bad: Sequence[BadRow],
        classes: Mapping[Label, int],
        lost: Mapping[BadRow, Label],
    ) -> None:
        """`classes` counts sound and bad rows alike, and `lost` gives the class of a bad one."""
        self._count, self._bad = self._count + sound + len(bad), self._bad + len(bad)
        self.first_bad = self.first_bad or next(iter(bad), None)
        if len(self._classes) < _CLASSES_MAX:
            self._classes.update(classes)
            self._lost.update(lost.values())
            self._first_lost = {
                label: row for row, label in reversed([*lost.items()])
            } | self._first_lost

    def check_classes(self) -> None:
        for label, lost in () if self._is_lenient else self._lost.items():
            if _CLASS_EVIDENCE_ROWS <= lost > CLASS_BAD_SHARE_MAX * self._classes[label]:
                rows = (
                    f"{lost:,} of the {self._classes[label]:,} rows of the class {brief(label)} in"
                )
                raise self._refusal(rows, self._first_lost[label])

    def check_share(self) -> None:
        share = BAD_SHARE_MAX if self._bad >= _EVIDENCE_ROWS else 0.5
        if self.first_bad and self._bad > (
            self._count - 1 if self._is_lenient else share * self._count
        ):
            raise self._refusal(f"{self._bad} of the first {self._count} rows of", self.first_bad)

    def _refusal(self, rows: str, first: BadRow) -> BadInput:
        advice = ". To go on without such rows, pass --skip-bad" * (self._bad < self._count)
        where = f"{self._rows.unit} {first.line}: {first.cause}{advice}"
        return BadInput(f"{rows} {self._rows.name} cannot be read, beginning with {where}")
