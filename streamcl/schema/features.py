"""The features that a model knows, and their encoding as rows.

A saved model holds `Features.additions`, and is rebuilt by adding those again in order.
"""

import copy
import math
import re
import struct
from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any, Self

import numpy as np

from streamcl.errors import BadSample, brief
from streamcl.numerics.arrays import Doubles, Integers
from streamcl.samples import named, number
from streamcl.schema.limits import (
    CATEGORIES_MAX,
    FEATURES_MAX,
    checked_name,
    require_within,
)
from streamcl.schema.options import Options

Entry = tuple[str, str | None]
"""A numeric feature, as (name, None), or one category of a feature."""

KNOTTED_MAX = 64  # Knots triple a feature's cost. If the first sample has more, none gets them.
UNSEEN = -1.0  # The value of a category that was never taught.
WHOLE_CATEGORIES_MAX = 12  # Of one feature. More whole numbers than this are taken for amounts.
_NUMBER = re.compile(r" *[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)? *")
_REAL = (float, np.floating)
_FIT_FLOAT64 = "?bBhHiIlLqQefd"  # numpy's letters for the types that float64 can take.


def natural(name: str) -> tuple[int, str, str]:
    """A sort key that puts "9" before "10", whatever the letter case."""
    return len(name), name.casefold(), name


class Names:
    """A part of the schema. A batch is checked against a copy, which grows in its place."""

    def copy(self) -> Self:
        clone = copy.copy(self)
        vars(clone).update((key, copy.copy(value)) for key, value in vars(self).items())
        return clone


class Features(Names):
    """Grows by `add` alone. A name that gets both numbers and strings has a column for each.

    A numeric column holds the raw value. A category column holds the category's row in the first
    layer. NaN is missing.
    """

    def __init__(self, options: Options) -> None:
        self._shape = options.input_shape
        self.additions: list[list[Entry]] = []
        self.names: list[str] = []
        self.numeric: dict[str, int] = {}
        self.categorical: dict[str, int] = {}
        self.categories: dict[Entry, int] = {}
        self.input_rows: dict[Entry, int] = {}  # Each entry's first row, in the order added.
        self.positional = True  # Every column holds numbers, and is named after its position.
        self.rows = 1  # Of the first layer, where the bias comes first.
        self.initial_rows = 0  # Those that the first sample brought.
        self._first_rows: list[int] = []
        self._knots: list[int] = []
        self._category_counts: dict[str, int] = {}
        self._fixed = math.prod(options.input_shape) if options.input_shape else 0
        require_within(self._fixed, FEATURES_MAX, "features", "use a smaller 'input_shape'")
        self._knots_each = options.knots
        self._append([(str(position), None) for position in range(self._fixed)])

    def add(self, entries: list[Entry]) -> None:
        """Add what one sample brought. A refusal may leave half of it, so try on a `copy`."""
        if self._fixed:
            name, category = entries[0]
            got = f"is the string {brief(category)}" if category is not None else "is unknown"
            raise BadSample(f"feature {brief(name)} {got}; {self._shape_fix()}")
        self._append(entries)
        self.additions.append(entries)

    def layout(self) -> tuple[Integers, Integers]:
        """Each column's first row in the first layer, -1 for categories, and its count of knots."""
        return np.array(self._first_rows, np.int64), np.array(self._knots, np.int64)

    def founding_inputs(self) -> Integers:
        """The first layer's rows for the first sample's features, without their knots."""
        rows = np.array([*self._first_rows, *self.categories.values()], np.int64)
        return np.sort(rows[(rows > 0) & (rows < self.initial_rows)])

    def place_of(self, name: str, category: str) -> float:
        """A category's value in its column. Once a feature has no room, a new one is missing."""
        place = self.categories.get((name, category), UNSEEN)
        return place if place != UNSEEN or self.room_for_categories(name) else math.nan

    def room_for_categories(self, name: str) -> int:
        return max(CATEGORIES_MAX - self._category_counts.get(name, 0), 0)  # A merge may pass it.

    def saturated(self) -> list[str]:
        """The features that have no room for another category."""
        return [name for name in self.categorical if not self.room_for_categories(name)]

    def without_column(self, new: list[Entry]) -> list[str]:
        """Of what `fill` had no place for, the features' names. A new category has a column."""
        return [name for name, category in new if category is None or name not in self.categorical]

    def is_number_as_text(self, name: str, category: str) -> bool:
        """A few whole numbers may well be categories, such as gears."""
        if name in self.numeric or self._category_counts[name] > WHOLE_CATEGORIES_MAX:
            return bool(_NUMBER.fullmatch(category))
        return bool(_NUMBER.fullmatch(category)) and not category.strip(" +-").isdigit()

    def check_size(self, size: int) -> None:
        """Refuse an array that is not the image that the model was made for."""
        if self._fixed and size != self._fixed:
            raise BadSample(f"x has {size:,} values; {self._shape_fix()}")

    def fill(self, x: Any, row: list[float] | Doubles) -> list[Entry]:
        """Write a sample into `row`, which starts as all NaN. Returns what has no place there."""
        new: list[Entry] = []
        values = named(x, "x")
        if not hasattr(x, "items"):
            self.check_size(len(values))
        for name, value in values.items():
            if isinstance(value, str):
                place = self.place_of(name, value)
                if name in self.categorical:
                    row[self.categorical[name]] = place
                if place == UNSEEN:
                    new.append((name, value))
                continue
            if type(value) is not float or value - value != 0:
                value = number(value, "feature", name)
            if name in self.numeric:
                row[self.numeric[name]] = value
            elif not math.isnan(value):
                new.append((name, None))
        return new

    def named(self, row: Doubles) -> dict[str, float | str]:
        """Undo `fill`."""
        values = row.tolist()
        sample: dict[str, float | str] = {name: values[at] for name, at in self.numeric.items()}
        for (name, category), place in self.categories.items():
            if values[self.categorical[name]] == place:
                sample[name] = str(category)
        return sample

    def _shape_fix(self) -> str:
        return f"send {self._fixed:,} numbers, for input_shape {self._shape}"

    def _append(self, entries: list[Entry]) -> None:
        if not self.names and len(entries) > KNOTTED_MAX:
            self._knots_each = 0
        for name, category in entries:
            name = checked_name(name, "feature")
            self.input_rows[name, category] = self.rows
            if category is None:
                knots = self._knots_each if len(self.names) < KNOTTED_MAX else 0
                self.numeric[name] = self._new_column(name, self.rows, knots)
                self.rows += 1 + knots
                continue
            if name not in self.categorical:
                self.categorical[name] = self._new_column(name, -1, 0)
            self._category_counts[name] = self._category_counts.get(name, 0) + 1
            self.categories[name, checked_name(category, "category")] = self.rows
            self.rows += 1
        if entries and not self.initial_rows:
            self.initial_rows = self.rows

    def _new_column(self, name: str, first_row: int, knots: int) -> int:
        require_within(len(self.names) + 1, FEATURES_MAX, "features", "send fewer, or reuse names")
        self.positional &= first_row >= 0 and name == str(len(self.names))
        self.names.append(name)
        self._first_rows.append(first_row)
        self._knots.append(knots)
        return len(self.names) - 1


class SampleEncoder:
    """Encodes samples into `row`, with fast paths for those that hold every feature as a number."""

    def __init__(self, features: Features) -> None:
        names = features.names
        self._features = features
        self.rows = np.empty((1, len(names)))
        self.row = self.rows[0]
        self._size = len(names) if len(names) > 1 and not features.categorical else -1
        self._positional = features.positional and self._size > 0
        self._pick: Callable[[Any], Any] = itemgetter(*names or [""])
        self._pack = partial(struct.Struct(f"{len(names)}d").pack_into, self.row.data, 0)

    def read(self, x: Any) -> list[Entry] | None:
        """Returns what is new in `x`, if anything. The fast paths let infinity through."""
        kind, values = type(x), None
        try:
            if kind is dict:
                values = self._pick(x) if len(x) == self._size else None
            elif not self._positional:
                pass
            elif kind is list or kind is tuple:
                values = x
            elif kind is np.ndarray and x.size == self._size and x.dtype.char in _FIT_FLOAT64:
                self.row[:] = x.ravel()
                return None
            # `struct` would take numpy's times and complex numbers. A sum finds them at least cost.
            if values is not None and isinstance(sum(values, 0.0), _REAL):
                return self._pack(*values)
        except (KeyError, TypeError, ValueError, struct.error, OverflowError, RuntimeWarning):
            pass
        row = [math.nan] * len(self.row)
        new = self._features.fill(x, row)
        self._pack(*row)
        return new
