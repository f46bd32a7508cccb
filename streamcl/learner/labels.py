"""The classes or targets that a model knows, and how a label becomes a row of numbers."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, Literal

import numpy as np

from streamcl.errors import BadSample, brief
from streamcl.learner.kernel.arrays import Doubles
from streamcl.learner.limits import OUTPUTS_MAX, checked_name, require_within
from streamcl.learner.values import named, natural, number, scalar
from streamcl.results import Label

Form = Literal["number", "list", "mapping"]


class Classes:
    """A label's row is the number of its class."""

    width = 1

    def __init__(self) -> None:
        self.names: list[Any] = []
        self._numbers: dict[Any, int] = {}

    def copy(self) -> "Classes":
        twin = Classes()
        twin.names, twin._numbers = self.names.copy(), self._numbers.copy()
        return twin

    def fill(self, y: Any, row: list[float] | Doubles) -> list[Any] | None:
        """Write a label into `row`, or return it in a list if it is new."""
        known = self._numbers.get(y) if type(y) in (str, int, bool) else None
        if known is None or type(self.names[known]) is not type(y):
            y = _label(y)
            known = self._numbers.get(y)
            if known is None or type(self.names[known]) is not type(y):
                return [y]
        row[0] = known
        return None

    def add(self, names: list[Any]) -> None:
        for label in map(_label, names):
            clash = {bool: int, int: bool}.get(type(label))
            for other in self.names:
                if type(other) is clash:
                    raise BadSample(
                        f"label {label!r} would mix booleans with integers, as {other!r} is a "
                        "class; keep to one of the two"
                    )
            fix = "for a numeric target, use a regressor"
            require_within(len(self.names) + 1, OUTPUTS_MAX, "classes", fix)
            self._numbers[label] = len(self.names)
            self.names.append(label)


def _label(y: Any) -> Label:
    y = scalar(y)
    if isinstance(y, str):
        return checked_name(y, "label")
    if isinstance(y, bool | np.bool_):
        return bool(y)
    if isinstance(y, int | np.integer) or (isinstance(y, float | np.floating) and y.is_integer()):
        if -(2**63) <= int(y) < 2**63:
            return int(y)
        raise BadSample(f"label {brief(y)} does not fit 64 bits; send it as a string")
    fix = "; for a numeric target, use a regressor" if isinstance(y, Real) and y == y else ""
    raise BadSample(f"label {brief(y)} is not a string, an integer or a boolean{fix}")


class Targets:
    """A label's row holds each target's value, or NaN. The first label fixes the form."""

    def __init__(self) -> None:
        self.names: list[Any] = []
        self.form: Form | None = None
        self._columns: dict[str, int] = {}

    @property
    def width(self) -> int:
        return len(self.names)

    def copy(self) -> "Targets":
        twin = Targets()
        twin.names, twin._columns, twin.form = self.names.copy(), self._columns.copy(), self.form
        return twin

    def fill(self, y: Any, row: list[float] | Doubles) -> list[Any] | None:
        """Write a label into `row`, or return the form and the names that are new."""
        if self.form == "number" and type(y) is float and y - y == 0:
            row[0] = y
            return None
        form = form_of(y)
        given = {"y": y} if form == "number" else named(y, "y")
        self.check_form(form, len(given))
        values = {name: number(value, "target", name) for name, value in given.items()}
        present = [name for name, value in values.items() if not math.isnan(value)]
        if not present:
            raise BadSample(f"y is {brief(y)}, which holds no value; leave the sample out")
        new = [
            name for name in (values if form == "list" else present) if name not in self._columns
        ]
        if new:
            return [form, *sorted(new, key=natural)]
        row[:] = [values.get(name, math.nan) for name in self.names]
        return None

    def check_form(self, form: Form, size: int) -> None:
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


def form_of(y: object) -> Form:
    if isinstance(y, Mapping) or hasattr(y, "items"):
        return "mapping"
    listed = isinstance(y, Sequence) and not isinstance(y, str | bytes | bytearray)
    return "list" if listed or getattr(y, "ndim", 0) > 0 else "number"
