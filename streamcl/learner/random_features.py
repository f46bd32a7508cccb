"""The fixed random weights that make the linear model's features.

An input's weights depend only on the seed, its name and the first sample's features. So copies of
a model agree on them, in whatever order they meet new inputs. They are drawn from a hash, since
they are not stored and numpy's generators may change.
"""

import hashlib
import json
import math
from itertools import islice

import numpy as np

from streamcl.learner.alignment import aligned_zeros
from streamcl.learner.kernel.arrays import PANEL
from streamcl.numerics.arrays import Doubles, Floats, Integers
from streamcl.schema.features import Entry, Features
from streamcl.schema.options import Options

BIAS_SPREAD = 0.6
# Gaussians are raised to this power, so that a few inputs decide each feature, as in a tree.
# Unscaled inputs, such as pixels, are alike and mean little alone, and get plain Gaussians.
SPARSITY = 5


def padded_width(options: Options) -> int:
    """The features beyond `random_features` are always 0."""
    return math.ceil(options.random_features / PANEL) * PANEL


class Projection:
    """`weights` has the biases in row 0, and a row for each numeric feature and each category."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._drawn = 0  # How many of the inputs, in the order in which they came.
        self._founding_squares: Doubles | None = None
        self.weights: Floats = aligned_zeros(1, padded_width(options))
        if options.random_features:
            self.weights[0, : options.random_features] = BIAS_SPREAD * self._gaussians(None)
            self.weights[0, 0] = 1

    def rows_for(self, features: Features) -> Integers:
        """For each row of the first layer, its row of `weights`. New inputs are drawn first."""
        if not self._options.random_features:
            return np.zeros(0, np.int64)
        places = features.input_rows
        if new := [*islice(places, self._drawn, None)]:
            founding = features.initial_rows
            self._draw(new, [entry[1] is None and places[entry] < founding for entry in new])
        rows = np.zeros(features.rows, np.int64)
        rows[np.fromiter(places.values(), np.int64)] = np.arange(1, 1 + len(places))
        return rows

    def _draw(self, entries: list[Entry], is_founding: list[bool]) -> None:
        """Each feature's weights on the first sample's numbers have length 1."""
        drawn = np.array([self._gaussians(entry) for entry in entries])
        drawn **= SPARSITY if self._options.scale else 1
        if self._founding_squares is None:
            self._founding_squares = (drawn[is_founding] ** 2).sum(axis=0)
        own_squares = np.where(np.array(is_founding)[:, None], 0, drawn**2)
        drawn /= np.sqrt(self._founding_squares + own_squares)
        first, last = 1 + self._drawn, 1 + self._drawn + len(entries)
        if last > len(self.weights):
            old = self.weights
            self.weights = aligned_zeros(len(old) + max(first, len(entries)), old.shape[1])
            self.weights[: len(old)] = old
        self.weights[first:last, 1 : drawn.shape[1]] = drawn[:, 1:]
        self._drawn += len(entries)

    def _gaussians(self, entry: Entry | None) -> Doubles:
        """By the Box-Muller transform."""
        key, count = json.dumps([self._options.seed, entry]).encode(), self._options.random_features
        whole = np.frombuffer(hashlib.shake_128(key).digest(4 * count), "<u2")
        radius, angle = (whole.reshape(count, 2).T + 0.5) / 2**16
        gaussians: Doubles = np.sqrt(-2 * np.log(radius)) * np.cos(2 * np.pi * angle)
        return gaussians
