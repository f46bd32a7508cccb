"""The features that a model knows, and how one sample becomes a row of numbers."""

import copy
import math
import struct
from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import Any

import numpy as np

from streamcl.errors import BadSample, brief
from streamcl.learner.kernel.arrays import Doubles, Integers, Layout
from streamcl.learner.limits import CATEGORIES_MAX, FEATURES_MAX, checked_name, require_within
from streamcl.learner.options import Options
from streamcl.learner.values import named, natural, number

Entry = tuple[str, str | None]
"""A numeric feature, as (name, None), or one category of a feature."""

KNOTTED_MAX = 64  # Knots triple a feature's cost. If the first sample has more, none gets them.
UNSEEN = -1.0  # The value of a category that was never taught.
_FIT_FLOAT64 = "?bBhHiIlLqQefd"  # numpy's letters for the types that float64 can take.


def in_order(entries: Iterable[Entry]) -> list[Entry]:
    """The order in which one sample's new entries are added, whatever the order of its keys."""
    return sorted(entries, key=lambda entry: natural(entry[0]))


class Features:
    """Grows by `add` alone. A name that gets both numbers and strings has a column for each.

    A numeric column holds the raw value. A category column holds the category's row in the first
    layer. NaN is missing.
    """

    def __init__(self, options: Options) -> None:
        self._options = options
        self.additions: list[list[Entry]] = []
        self.names: list[str] = []
        self.numeric: dict[str, int] = {}
        self.categorical: dict[str, int] = {}
        self.categories: dict[Entry, int] = {}
        self.positional = True  # Every column holds numbers, and is named after its position.
        self.rows = 1  # Of the first layer, where the bias comes first.
        self._founding_rows = 0  # Those that the first sample brought.
        self._first_rows: list[int] = []
        self._knots: list[int] = []
        self._category_counts: dict[str, int] = {}
        self._fixed = math.prod(options.input_shape) if options.input_shape else 0
        require_within(self._fixed, FEATURES_MAX, "features", "use a smaller 'input_shape'")
        self._knots_each = options.knots
        self._append([(str(position), None) for position in range(self._fixed)])

    def copy(self) -> "Features":
        twin = copy.copy(self)
        vars(twin).update(
            (k, v.copy()) for k, v in vars(self).items() if isinstance(v, list | dict)
        )
        return twin

    def add(self, entries: list[Entry]) -> None:
        """Add what one sample brought. A refusal may leave half of it, so try on a `copy`."""
        if self._fixed:
            name, category = entries[0]
            got = f"is the string {brief(category)}" if category is not None else "is unknown"
            raise BadSample(f"feature {brief(name)} {got}; {self._shape_fix()}")
        self._append(entries)
        self.additions.append(entries)

    def layout(self) -> Layout:
        return Layout(np.array(self._first_rows, np.int64), np.array(self._knots, np.int64))

    def founding_inputs(self) -> Integers:
        """The first layer's rows for the first sample's features, without their knots."""
        rows = np.array([*self._first_rows, *self.categories.values()], np.int64)
        return np.sort(rows[(rows > 0) & (rows < self._founding_rows)])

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
                place = self.categories.get((name, value), UNSEEN)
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

    def _shape_fix(self) -> str:
        return f"send {self._fixed:,} numbers, for input_shape {self._options.input_shape}"

    def _append(self, entries: list[Entry]) -> None:
        if not self.names and len(entries) > KNOTTED_MAX:
            self._knots_each = 0
        for name, category in entries:
            name = checked_name(name, "feature")
            if category is None:
                knots = self._knots_each if len(self.names) < KNOTTED_MAX else 0
                self.numeric[name] = self._new_column(name, self.rows, knots)
                self.rows += 1 + knots
                continue
            if name not in self.categorical:
                self.categorical[name] = self._new_column(name, -1, 0)
            count = self._category_counts[name] = self._category_counts.get(name, 0) + 1
            fix = "send numbers as numbers, and leave ids and timestamps out"
            require_within(count, CATEGORIES_MAX, f"categories of feature {brief(name)}", fix)
            self.categories[name, checked_name(category, "category")] = self.rows
            self.rows += 1
        if entries and not self._founding_rows:
            self._founding_rows = self.rows

    def _new_column(self, name: str, first_row: int, knots: int) -> int:
        require_within(len(self.names) + 1, FEATURES_MAX, "features", "send fewer, or reuse names")
        self.positional &= first_row >= 0 and name == str(len(self.names))
        self.names.append(name)
        self._first_rows.append(first_row)
        self._knots.append(knots)
        return len(self.names) - 1


class Reader:
    """Reads samples into `row`, with shortcuts for those that hold every feature as a number."""

    def __init__(self, features: Features) -> None:
        names = features.names
        self._features = features
        self.rows = np.empty((1, len(names)))
        self.row = self.rows[0]
        self._size = len(names) if len(names) > 1 and not features.categorical else -1
        self._positional = features.positional and self._size > 0
        self._pick: Callable[[Any], Any] = itemgetter(*names or [""])
        self._pack = struct.Struct(f"{len(names)}d").pack_into

    def read(self, x: Any) -> list[Entry] | None:
        """Returns what is new in `x`, if anything. The shortcuts let infinity through."""
        kind = type(x)
        try:
            if kind is dict:
                if len(x) == self._size:
                    return self._pack(self.row, 0, *self._pick(x))
            elif not self._positional:
                pass
            elif kind is list or kind is tuple:
                return self._pack(self.row, 0, *x)
            elif kind is np.ndarray and x.size == self._size and x.dtype.char in _FIT_FLOAT64:
                self.row[:] = x.ravel()
                return None
        except (KeyError, struct.error, OverflowError):
            pass
        row = [math.nan] * len(self.row)
        new = self._features.fill(x, row)
        self._pack(self.row, 0, *row)
        return new
