"""The classes or targets that a model knows, and their encoding as rows.

A saved model holds their `names` and the strings of `Form`.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from streamcl.errors import BadSample, brief
from streamcl.numerics.arrays import Doubles
from streamcl.results import Label
from streamcl.samples import Form, form_of, named, number, plain_label
from streamcl.schema.features import Names, natural
from streamcl.schema.limits import OUTPUTS_MAX, checked_name, require_within

_PLAIN_LABELS = frozenset((str, int, bool))


class Classes(Names):
    """A label's row is the number of its class."""

    width = 1

    def __init__(self) -> None:
        self.names: list[Any] = []
        self._numbers: dict[Any, int] = {}

    def fill(self, y: Any, row: list[float] | Doubles) -> list[Any] | None:
        """Write a label into `row`, or return it in a list if it is new."""
        known = self._numbers.get(y) if type(y) in _PLAIN_LABELS else None
        if known is None:
            known = self._numbers.get(y := _class_label(y))
        if known is None or type(self.names[known]) is not type(y):
            return [y]
        row[0] = known
        return None

    def add(self, names: list[Any]) -> None:
        for label in map(_class_label, names):
            _check_unmixed(label, self.names)
            fix = "for a numeric target, use a regressor"
            require_within(len(self.names) + 1, OUTPUTS_MAX, "classes", fix)
            self._numbers[label] = len(self.names)
            self.names.append(label)

    def numbers_of(self, labels: Sequence[Any]) -> list[int] | None:
        """The fast path for labels that are all known, in the very type that they are known by."""
        if set(map(type, labels)) <= set(map(type, self.names)):
            with suppress(KeyError):
                return list(map(self._numbers.__getitem__, labels))
        return None

    def shaped(self, row: Sequence[float]) -> Any:
        """The class in a label's row, or None for NaN."""
        return self.names[int(row[0])] if row[0] >= 0 else None

    def number_of(self, y: Any) -> int | None:
        row = [0.0]
        return None if self.fill(y, row) else int(row[0])

    def rename(self, number: int, y: Any) -> None:
        label = _class_label(y)
        _check_unmixed(label, self.names[:number] + self.names[number + 1 :])
        del self._numbers[self.names[number]]
        self.names[number], self._numbers[label] = label, number

    def remove(self, number: int, heir: int) -> list[int]:
        """Returns each former class's new number, which for the removed one is its heir's."""
        numbers = [each - (each > number) for each in range(len(self.names))]
        numbers[number] = numbers[heir]
        del self.names[number]
        self._numbers = {label: each for each, label in enumerate(self.names)}
        return numbers


def check_new_class_name(name: object) -> None:
    if isinstance(name, str) and not name.strip():
        raise BadSample(f"a class cannot be named {brief(name)}, which files read as missing")


def _check_unmixed(label: Label, others: list[Any]) -> None:
    clash = {bool: int, int: bool}.get(type(label))
    for other in others:
        if type(other) is clash:
            raise BadSample(
                f"label {label!r} would mix booleans with integers, as {other!r} is a class; "
                "keep to one of the two"
            )


def _class_label(y: Any) -> Label:
    y = plain_label(y)
    if isinstance(y, str):
        return checked_name(y, "label")
    if isinstance(y, bool):
        return y
    if isinstance(y, int) or (isinstance(y, float) and y.is_integer()):
        if -(2**63) <= int(y) < 2**63:
            return int(y)
        raise BadSample(f"label {brief(y)} does not fit 64 bits; send it as a string")
    fix = "; for a numeric target, use a regressor" if isinstance(y, float) and y == y else ""
    raise BadSample(f"label {brief(y)} is not a string, an integer or a boolean{fix}")


class RegressionTargets(Names):
    """A label's row holds each target's value, or NaN. The first label fixes the form."""

    def __init__(self) -> None:
        self.names: list[Any] = []
        self.form: Form | None = None
        self._columns: dict[str, int] = {}

    @property
    def width(self) -> int:
        return len(self.names)

    def fill(self, y: Any, row: list[float] | Doubles) -> list[Any] | None:
        """Write a label into `row`, or return the form and the names that are new."""
        if self.form == "number" and type(y) is float and y - y == 0:
            row[0] = y
            return None
        form = form_of(y)
        given = {"y": plain_label(y)} if form == "number" else named(y, "y")
        self._check_form(form, len(given))
        values = {name: number(value, "target", name) for name, value in given.items()}
        present = [name for name, value in values.items() if not math.isnan(value)]
        if not present:
            shown = brief(plain_label(y))
            raise BadSample(f"y is {shown}, which holds no value; leave the sample out")
        new = [
            name for name in (values if form == "list" else present) if name not in self._columns
        ]
        if new:
            return [form, *sorted(new, key=natural)]
        row[:] = [values.get(name, math.nan) for name in self.names]
        return None

    def _check_form(self, form: Form, size: int) -> None:
        if self.form not in (None, form):
            raise BadSample(
                f"y is a {form}, but earlier ones were a {self.form}; keep to that form"
            )
        if self.form == "list" and size != self.width:
            raise BadSample(
                f"y has {size} values, but earlier ones had {self.width}; send null for a gap"
            )

    def add(self, new: list[Any]) -> None:
        self.form = new[0]
        require_within(self.width + len(new) - 1, OUTPUTS_MAX, "targets", "use several models")
        for name in new[1:]:
            self._columns[checked_name(name, "target")] = len(self.names)
            self.names.append(name)

    def shaped(self, row: Sequence[float]) -> Any:
        """Values in the form that the labels had, with None for NaN."""
        if self.form == "number":
            return None if math.isnan(row[0]) else row[0]
        values = [None if math.isnan(value) else value for value in row]
        if all(value is None for value in values):
            return None
        return values if self.form == "list" else dict(zip(self.names, values, strict=False))
