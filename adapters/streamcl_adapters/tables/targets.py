"""The target columns: which kind of model they need, and each row's label."""

from collections.abc import Sequence

import numpy as np

from streamcl.errors import BadInput
from streamcl.results import Kind
from streamcl.samples import as_records
from streamcl_adapters.tables.cells import Column, Read
from streamcl_adapters.tables.formats.rows import Block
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

    def read(self, block: Block) -> Read:
        """None for a row that has no label."""
        first = self._first
        if self.kind == "classifier":
            if first.form is None:
                first.judge(first.cells(block))
            return first.labels(first.cells(block), self._any_text)
        reads = [column.numbers(column.cells(block)) for column in self.columns]
        ys = [np.where(np.isnan(read.values), np.array(None), read.values) for read in reads]
        if len(ys) > 1:
            is_empty = np.all([np.isnan(read.values) for read in reads], axis=0)
            records = as_records(dict(zip(self.names, ys, strict=True)), len(is_empty))
            ys = [np.where(is_empty, np.array(None), np.array(records))]
        return Read(ys[0], {row: why for read in reads[::-1] for row, why in read.faults.items()})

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
