"""Encoding a batch of samples as arrays, by a copy of the schema, so that no model changes."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from streamcl.errors import BadInput, BadSample
from streamcl.numerics.arrays import Doubles
from streamcl.samples import (
    NUMERIC_KINDS,
    Columns,
    as_array,
    as_columns,
    as_records,
    as_rows,
    column_keys,
    dimensions,
    in_row,
    number,
)
from streamcl.schema.features import Entry, Features, SampleEncoder, natural
from streamcl.schema.labels import Classes, RegressionTargets
from streamcl.schema.limits import FEATURES_MAX, SAMPLE_VALUES_MAX, require_within

_NOTHING = np.empty((0, 0))


class Batch(Struct, gc=False):
    """A batch holds checked samples. The arrays have columns for what is new in them, too."""

    features: Features
    labels: Classes | RegressionTargets
    """With `features`, what the model will know after the last row."""
    new_features: dict[int, list[Entry]] = {}
    new_labels: dict[int, list[Any]] = {}
    """With `new_features`, what to add before learning each row."""
    grows: bool = True
    """False for predicting, which passes over what is new."""
    numbered: bool = True
    """False for a lone sample, whose refusal names no row."""
    passed_over: dict[str, list[int]] = {}
    """When predicting, the rows in which each key has a value that there is no column for."""
    xs: Doubles = _NOTHING
    ys: Doubles = _NOTHING
    futures: Sequence[Any] = ()
    """For each observed reading, if any has them, the inputs that are known ahead."""
    stamped: bool = False
    """Whether the readings' times are those of their arrival."""

    def read_inputs(self, xs: Any) -> None:
        if self._read_known_array(xs):
            return
        columns = as_columns(xs, "xs")
        if columns is None:
            self._read_input_rows(as_rows(xs, "xs"))
            return
        if column_keys(xs) is None:
            self.features.check_size(len(columns))
        self._read_input_columns(columns, len(xs))

    def read_labels(self, ys: Any) -> None:
        if isinstance(self.labels, Classes):
            columns = as_columns(ys, "ys") or {}
            labels = as_rows(columns.popitem()[1] if len(columns) == 1 else ys, "ys")
            numbers = self.labels.numbers_of(labels) or self._read_classes(labels)
            self.ys = np.array(numbers, float).reshape(-1, 1)
        elif not self._read_numeric_targets(ys):
            named = None if column_keys(ys) is None else as_columns(ys, "ys")
            rows = as_rows(ys, "ys") if named is None else as_records(named, len(ys))
            self._read_label_rows(rows)
        if len(self.ys) != len(self.xs):
            raise BadSample(f"xs has {len(self.xs)} rows but ys has {len(self.ys)}; match them up")

    def part(self, rows: slice) -> "Batch":
        """Those rows, for a model that has learned the ones before them."""

        def within(new: dict[int, list[Any]]) -> dict[int, list[Any]]:
            return {row - rows.start: new[row] for row in new if rows.start <= row < rows.stop}

        part = Batch(self.features, self.labels, within(self.new_features), within(self.new_labels))
        part.xs, part.ys = self.xs[rows], self.ys[rows]
        return part

    def _add_features(self, row: int, entries: list[Entry]) -> None:
        """They are sorted, so that the order of a sample's keys does not matter."""
        if not self.new_features:
            self.features = self.features.copy()
        self.new_features[row] = sorted(entries, key=lambda entry: natural(entry[0]))
        self.features.add(self.new_features[row])

    def _blank(self, rows: int, columns: int) -> Doubles:
        require_within(rows * columns, SAMPLE_VALUES_MAX, "values in a batch", "send fewer rows")
        return np.full((rows, columns), math.nan)

    def _read_known_array(self, xs: Any) -> bool:
        """The fast path for a finite array whose columns are exactly the known features."""
        if type(xs) is not np.ndarray or xs.ndim < 2 or not np.can_cast(xs.dtype, np.float64):
            return False
        columns = math.prod(xs.shape[1:])
        if columns != len(self.features.names) or not self.features.positional:
            return False
        self.xs = self._blank(len(xs), columns)
        self.xs[:] = xs.reshape(self.xs.shape)
        return not np.isinf(self.xs).any()

    def _read_input_rows(self, samples: Sequence[Any]) -> None:
        encoder, row = SampleEncoder(self.features), 0
        self.xs = self._blank(len(samples), len(encoder.row))
        try:
            for row, x in enumerate(samples):
                new = encoder.read(x)
                if new and self.grows:
                    self._add_features(row, new)
                    encoder = SampleEncoder(self.features)
                    encoder.read(x)
                    if len(encoder.row) > self.xs.shape[1]:
                        wider = self._blank(len(samples), min(FEATURES_MAX, 2 * len(encoder.row)))
                        wider[:row, : self.xs.shape[1]] = self.xs[:row]
                        self.xs = wider
                elif new:
                    for name in self.features.without_column(new):
                        self.passed_over.setdefault(name, []).append(row)
                self.xs[row, : len(encoder.row)] = encoder.row
            self.xs = np.ascontiguousarray(self.xs[:, : len(encoder.row)])
            if np.isinf(self.xs).any():
                row, column = np.argwhere(np.isinf(self.xs))[0].tolist()
                number(math.inf, "feature", self.features.names[column])
        except BadInput:
            with in_row(row if self.numbered else None):
                raise

    def _read_input_columns(self, columns: Columns, rows: int) -> None:
        numbers: Columns = {}
        strings: dict[str, tuple[list[Any], NDArray[np.int64]]] = {}
        new: defaultdict[int, list[Entry]] = defaultdict(list)
        for name, column in columns.items():
            if column.dtype.kind not in NUMERIC_KINDS:
                values = column.tolist()
                firsts, codes = _factorize(values)
                strings[name] = [values[row] for row in firsts], codes
                as_numbers = np.full(len(firsts), math.nan)
                seen: set[str] = set()  # A string and an enum's member may be one category.
                room = self.features.room_for_categories(name)
                for code, row in enumerate(firsts):
                    if not isinstance(value := values[row], str):
                        with in_row(row):
                            as_numbers[code] = number(value, "feature", name)
                    elif value not in seen and (name, value) not in self.features.categories:
                        seen.add(value)
                        if len(seen) <= room:
                            new[row].append((name, value))
                if seen and not self.grows and name not in self.features.categorical:
                    is_text = np.array([isinstance(values[row], str) for row in firsts])
                    self.passed_over.setdefault(name, []).extend(
                        np.flatnonzero(is_text[codes]).tolist()
                    )
                column = as_numbers[codes]
            numbers[name] = _finite_column(column, "feature", name)
            if name in self.features.numeric:
                continue
            if (present := np.flatnonzero(~np.isnan(numbers[name]))).size and self.grows:
                new[int(present[0])].append((name, None))
            elif present.size:
                self.passed_over.setdefault(name, []).extend(present.tolist())
        for row in sorted(new) if self.grows else ():
            with in_row(row):
                self._add_features(row, new[row])

        features = self.features
        self.xs = self._blank(rows, len(features.names))
        for name in numbers.keys() & features.numeric:
            self.xs[:, features.numeric[name]] = numbers[name]
        for name in strings.keys() & features.categorical:
            values, codes = strings[name]
            places = [
                features.place_of(name, v) if isinstance(v, str) else math.nan for v in values
            ]
            self.xs[:, features.categorical[name]] = np.array(places)[codes]

    def _read_label(self, row: int, y: Any) -> list[float]:
        with in_row(row if self.numbered else None):
            values = [math.nan] * self.labels.width
            if new := self.labels.fill(y, values):
                if not self.new_labels:
                    self.labels = self.labels.copy()
                self.new_labels[row] = new
                self.labels.add(new)
                values = [math.nan] * self.labels.width
                self.labels.fill(y, values)
        return values

    def _read_label_rows(self, labels: Sequence[Any]) -> None:
        rows = [self._read_label(row, y) for row, y in enumerate(labels)]
        self.ys = self._blank(len(rows), self.labels.width)
        for row, values in enumerate(rows):
            self.ys[row, : len(values)] = values

    def _read_classes(self, labels: Sequence[Any]) -> Doubles:
        firsts, codes = _factorize(labels)
        numbers = np.array([self._read_label(row, labels[row]) for row in firsts], float)
        return numbers[codes]

    def _read_numeric_targets(self, ys: Any) -> bool:
        """Read targets column by column. False if they are not all plain numbers."""
        if isinstance(ys, list) and set(map(type, ys)) <= {float}:
            ys = np.array(ys)
        columns = as_columns(ys, "ys")
        if columns is None and dimensions(ys):
            columns = {"y": as_array(ys)}
        if not columns or any(c.dtype.kind not in NUMERIC_KINDS for c in columns.values()):
            return False
        values = np.column_stack([_finite_column(c, "target", name) for name, c in columns.items()])
        # Only a target's first row can bring something new, and only an empty row be refused.
        present = ~np.isnan(values)
        empty = {*np.flatnonzero(~present.any(axis=1))[:1].tolist()}
        for row in sorted(empty | {0, *present.argmax(axis=0).tolist()} if len(values) else ()):
            y = dict(zip(columns, values[row].tolist(), strict=True))
            flat = [*y.values()] if np.ndim(ys) > 1 else y.get("y")
            self._read_label(row, flat if column_keys(ys) is None else y)
        self.ys = self._blank(len(values), self.labels.width)
        for place, name in enumerate(self.labels.names):
            self.ys[:, place] = columns.get(name, math.nan)
        return True


def _factorize(values: Sequence[Any]) -> tuple[list[int], NDArray[np.int64]]:
    """The first row of each distinct value, and a code for each row, with no Python loop.

    Values of different types are distinct, as 1 and True are.

    >>> _factorize(["b", 1, "b", True])
    ([0, 1, 3], array([0, 1, 0, 2]))
    """
    keys = list(zip(map(type, values), values, strict=True))
    try:
        firsts = dict(zip(reversed(keys), range(len(keys) - 1, -1, -1), strict=True))
    except TypeError:  # The caller refuses what cannot be hashed, when it comes to it.
        return list(range(len(keys))), np.arange(len(keys))
    first_of_each = np.fromiter(map(firsts.__getitem__, keys), np.int64, len(keys))
    rows, codes = np.unique(first_of_each, return_inverse=True)
    return rows.tolist(), codes


def _finite_column(column: NDArray[Any], what: str, name: str) -> NDArray[np.float64]:
    """A numeric column as float64, refusing infinity."""
    with np.errstate(over="ignore"):
        values = column.astype(np.float64, copy=False)
    for row in np.flatnonzero(np.isinf(values))[:1]:
        with in_row(int(row)):
            number(values[row], what, name)
    return values
