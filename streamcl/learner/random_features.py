"""The fixed random weights that make the linear model's features.

An input's weights depend only on the seed, its name and the founding inputs: those that were usual
when the scaling was anchored. So copies of a model agree on them, in whatever order they meet new
inputs. They are drawn from a hash, since they are not stored and numpy's generators may change.
"""

import hashlib
import json
import math
from itertools import compress, islice

import numpy as np

from streamcl.learner.kernel.arrays import PANEL
from streamcl.learner.kernel.linear import LEADING_FEATURES
from streamcl.learner.shapes import aligned_zeros
from streamcl.numerics.arrays import Doubles, Floats, Integers
from streamcl.schema.features import Entry, Features
from streamcl.schema.options import Options

BIAS_SPREAD = 0.6
# Gaussians are raised to this power, so that a few inputs decide each feature, as in a tree.
# Unscaled inputs, such as pixels, are alike and mean little alone, and get plain Gaussians.
SPARSITY = 5


def padded_width(options: Options) -> int:
    """Round the width up to whole panels. The features beyond `random_features` are always 0."""
    return math.ceil(options.random_features / PANEL) * PANEL


class Projection:
    """The random weights: the biases in row 0, and a row for each numeric feature and category."""

    def __init__(self, options: Options, features: Features) -> None:
        self._options, self._features = options, features
        self.founding_rows = 0  # Of the first layer. Those of the first sample always count.
        self._drawn = 0  # How many of the inputs, in the order in which they came.
        self._founding_squares: Doubles | None = None
        self._founding_at: Integers = np.zeros(0, int)  # The founding numbers' rows of `weights`.
        self._founding_columns: list[int] = []
        self._plain = aligned_zeros(
            0, max(padded_width(options) - LEADING_FEATURES, 0)
        )  # As drawn.
        self.relevance: Doubles = np.zeros(0)  # Of each column. Empty while all count alike.
        self.weights: Floats = aligned_zeros(1, padded_width(options))
        if options.random_features:
            self.weights[0, : options.random_features] = BIAS_SPREAD * self._gaussians(None)
            self.weights[0, 0] = 1

    @property
    def columns(self) -> int:
        return len(self._features.names)

    def weigh(self, relevance: Doubles, weights: Floats) -> None:
        """Write the founding numbers' weights times their relevance, brought to length 1 again.

        The leading features stay as drawn, to notice and learn an input that matters only later.
        """
        weighted = self._plain * relevance[self._founding_columns, None].astype(np.float32)
        lengths = np.sqrt(np.einsum("jf,jf->f", weighted, weighted))
        weights[self._founding_at, LEADING_FEATURES:] = weighted / lengths.clip(1e-30)

    def adopt(self, relevance: Doubles) -> None:
        """Weigh the inputs by this relevance from now on. If it is empty, they are as drawn."""
        self.relevance = relevance
        self.weights[self._founding_at, LEADING_FEATURES:] = self._plain
        if len(relevance):
            self.weigh(relevance, self.weights)

    def rows(self) -> Integers:
        """Map each row of the first layer to its row of `weights`. New inputs are drawn first."""
        if not self._options.random_features:
            return np.zeros(0, np.int64)
        features, places = self._features, self._features.input_rows
        if new := [*islice(places, self._drawn, None)]:
            founding = max(self.founding_rows, features.initial_rows)
            self._draw(new, [entry[1] is None and places[entry] < founding for entry in new])
        rows = np.zeros(features.rows, np.int64)
        rows[np.fromiter(places.values(), np.int64)] = np.arange(1, 1 + len(places))
        return rows

    def redraw(self, founding_rows: int) -> None:
        """Draw the weights again, in place, with the inputs below this row as the founding ones."""
        if founding_rows > max(self.founding_rows, self._features.initial_rows):
            self.founding_rows, self._drawn, self._founding_squares = founding_rows, 0, None
            self.rows()

    def _draw(self, entries: list[Entry], is_founding: list[bool]) -> None:
        """Draw weights such that each feature's, over the founding numbers, have length 1."""
        drawn = np.array([self._gaussians(entry) for entry in entries])
        if self._options.scale:  # numpy's power is many times slower for a negative base.
            drawn = np.copysign(abs(drawn) ** SPARSITY, drawn)
        if is_first := self._founding_squares is None:
            self._founding_squares = (drawn[is_founding] ** 2).sum(axis=0)
        own_squares = np.where(np.array(is_founding)[:, None], 0, drawn**2)
        drawn /= np.sqrt(self._founding_squares + own_squares)
        first, last = 1 + self._drawn, 1 + self._drawn + len(entries)
        if last > len(self.weights):
            old = self.weights
            self.weights = aligned_zeros(len(old) + max(first, len(entries)), old.shape[1])
            self.weights[: len(old)] = old
        self.weights[first:last, 1 : drawn.shape[1]] = drawn[:, 1:]
        if is_first:
            self._founding_at = first + np.flatnonzero(is_founding)
            names = [name for name, _ in compress(entries, is_founding)]
            self._founding_columns = [self._features.numeric[name] for name in names]
            self._plain = self.weights[self._founding_at, LEADING_FEATURES:]
        self._drawn += len(entries)

    def _gaussians(self, entry: Entry | None) -> Doubles:
        """Hash an input's name into Gaussians, by the Box-Muller transform."""
        key, count = json.dumps([self._options.seed, entry]).encode(), self._options.random_features
        whole = np.frombuffer(hashlib.shake_128(key).digest(4 * count), "<u2")
        radius, angle = (whole.reshape(count, 2).T + 0.5) / 2**16
        gaussians: Doubles = np.sqrt(-2 * np.log(radius)) * np.cos(2 * np.pi * angle)
        return gaussians
