"""The target columns: which kind of model they need, and each row's label."""

from collections.abc import Sequence
from typing import Any

from streamcl.errors import BadInput
from streamcl.results import Kind
from streamcl_adapters.tables.cells import Column
from streamcl_adapters.tables.header import listed
from streamcl_adapters.tables.roles import kind_of
from streamcl_adapters.tables.survey import Survey


class Targets:
    """`kind` is the user's choice, and `model_kind` that of a model which exists already."""

    def __init__(
        self, survey: Survey, columns: Sequence[Column], kind: Kind | None, model_kind: Kind | None
    ) -> None:
        self.columns = columns
        self.names = [column.name for column in columns]
        self._first = columns[0]
        holds_codes = self._first.name in survey.rows.categories
        self._any_text = kind is not None or holds_codes
        self.kind, why = self._choose(kind or model_kind, holds_codes, survey.rows.name)
        self.note = f"Learning {listed(self.names)} as a {self.kind}{why}."

    def read(self, cells: Sequence[str]) -> Any:
        """None if the row has no label."""
        first = self._first
        if self.kind == "classifier":
            return first.label(cells[first.index], self._any_text)
        if len(self.columns) == 1:
            return first.number(cells[first.index])
        y = {column.name: column.number(cells[column.index]) for column in self.columns}
        return y if any(value is not None for value in y.values()) else None

    def _choose(self, given: Kind | None, holds_codes: bool, file: str) -> tuple[Kind, str]:
        names, target = listed(self.names), self._first
        if len(self.columns) > 1:
            if given == "classifier":
                raise BadInput(f"a classifier has one target, not {names}; give --target once")
            return "regressor", ", since there are several targets"
        kind, why = kind_of(target, holds_codes)
        if given == "classifier" and why == "holds fractions" and target.seldom_repeats():
            raise BadInput(f"{names} holds amounts, not classes; learn it with a regressor")
        if given is not None:
            return given, ""
        if kind == "classifier" and target.seldom_repeats() and not holds_codes:
            raise BadInput(
                f"{names} has different text in most rows; check --target, or if those really "
                "are classes, pass --kind classifier"
            )
        if not target.seen:
            raise BadInput(
                f"{names} has no value in the rows of {file} so far; "
                "check --target, or say what comes later with --kind"
            )
        return kind, f", since it {why}; --kind overrides this"
