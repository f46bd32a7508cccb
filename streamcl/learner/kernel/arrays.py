"""The named tuples of arrays that several kernels share. `parts` gathers them with the others.

There is one head for each task in a multi-head model, and else one. "columns" are a sample's
inputs, "outputs" are the classes or the targets, "labels" are the targets or 1 for a class, and
"features" are the linear model's random ones.
"""

from collections.abc import Iterable
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamcl.numerics.arrays import Bytes, Doubles, Floats, Integers

ONE = np.uint64(1)  # For counters that index: an unsigned index is not tested for its sign.
FREE = 255  # The owner of a weight that no task has claimed.
RECENT = 256  # How many samples the corrector looks back on.
KERNELS = 9  # The corrector's, each of which gives a mean of the recent residuals.
# The rows of an answer. Those after the half-width let a late label fit the gains that made it.
VALUE, HALF_WIDTH, RESIDUAL_MEANS, LOGITS = 0, 1, 2, 2 + KERNELS
ANSWER_ROWS = LOGITS + 1
PANEL = 32  # Columns of the linear model's matrices that are stored together: one wide vector.
SOLVED_TOGETHER = 4  # Samples whose variances share one pass over the linear model's factor.


class Config(NamedTuple):
    """The settings of the learning step."""

    seed: int
    regression: bool
    scale: bool
    corrects: bool
    blends: bool  # There is a linear model.
    follows_levels: bool
    steps: bool  # False when torch takes the steps.
    embedded: bool  # True when torch's convolutions feed the dense layers.
    squared: bool  # The step scales with sigma^2 ("bayes") and not with sigma.
    sigma0: float  # NaN under a rule whose sigmas say nothing.
    rate: float
    gain: float
    smoothing: float
    rehearsals: int
    scarce: int
    rehearsal_tolerance: float


class Encoding(NamedTuple):
    """For each column, the rows of the first layer that it drives."""

    first_row: Integers  # -1 for a category column, whose values are rows themselves.
    knots: Integers  # How many knot rows follow `first_row`.


class Scaler(NamedTuple):
    """The running statistics of the inputs, or of the targets."""

    samples: Annotated[Doubles, "heads", "columns"]
    mean: Annotated[Doubles, "heads", "columns"]
    variance: Annotated[Doubles, "heads", "columns"]
    inverse: Annotated[Doubles, "heads", "columns"]  # 1 / standard deviation; 0 for a constant.
    last: Annotated[Doubles, "heads", "columns"]
    changes: Annotated[Doubles, "heads", "columns"]  # How often a value differed from the last.
    outlier: Annotated[Doubles, "heads", "columns"]  # The latest value that was clipped.


class Network(NamedTuple):
    """The dense layers, the head last. Row 0 of a layer is its bias, and row i + 1 is input i."""

    mu: Floats  # [weights]
    sigma: Floats  # [weights] As a share of its starting value; 0 freezes the weight.
    owner: Bytes  # [weights] under "prn", else empty.
    stride: Integers  # [layers] Units, padded to whole vectors.
    weights_at: Integers  # [heads, layers] Offsets into mu.
    film_at: Integers  # [heads, layers] A row of scales and a row of shifts; -1 for none.
    last_owner: Annotated[Bytes, "heads"]  # A closed task sees owners up to this; FREE if open.
    known: Annotated[Bytes, "heads", "outputs"]  # 1 for an output that the head was taught.


class Pass(NamedTuple):
    """One sample's way through the network. Only nonzero inputs to a layer are listed."""

    scaled: Annotated[Floats, "columns"]
    embedding: Annotated[Floats, "embedding"]  # What the convolutions made of `scaled`.
    listed: Annotated[Integers, "layers"]
    rows: Annotated[Integers, "layers", "listed"]
    inputs: Annotated[Floats, "layers", "listed"]
    sums: Annotated[Floats, "layers", "units"]  # Before FiLM and ReLU. The outputs come last.
    deltas: Annotated[Floats, "layers", "units"]  # The loss's gradient with respect to `sums`.
    film_grads: Annotated[Floats, "layers", 2, "units"]
    errors: Annotated[Doubles, "outputs"]  # Label minus prediction.


class Work(NamedTuple):
    """The last prediction, which learning reuses when the same input follows."""

    head: Annotated[Integers, 1]  # -1 once the prediction is stale.
    x: Annotated[Doubles, "columns"]
    listed_rows: Annotated[Integers, "listed"]  # With the next, the linear model's nonzero inputs.
    listed_inputs: Annotated[Floats, "listed"]
    features: Annotated[Floats, "features"]
    solving: Annotated[Floats, 2, SOLVED_TOGETHER, "features"]  # Features, and the same whitened.
    means: Annotated[Doubles, "outputs"]  # The linear model's.
    variance: Annotated[Doubles, 1]  # The linear model's, over its leading features.
    terms: Annotated[Doubles, 2, "outputs"]  # The network's and the linear model's, in the blend.
    distance: Annotated[Doubles, 1]  # Squared, from the latest samples' leading features.
    blend_offset: Annotated[Doubles, "outputs"]  # The blend minus the network.
    kernel_weights: Annotated[Floats, KERNELS, RECENT]
    answer: Annotated[Doubles, ANSWER_ROWS, "outputs"]


class Late(NamedTuple):
    """The answer that was served for the sample whose label has just come."""

    answer: Annotated[Doubles, ANSWER_ROWS, "outputs"]
    baseline: Annotated[Doubles, "labels"]


class Samples(NamedTuple):
    """Raw samples, with NaN for a gap. They are scaled on use, because the statistics move."""

    x: Annotated[Doubles, "rows", "columns"]
    y: Annotated[Doubles, "rows", "labels"]
    head: Annotated[Integers, "rows"]
    task: Annotated[Integers, "rows"]
    born: Annotated[Integers, "rows"]  # How many samples were learned before this one.
    source: Annotated[Integers, "rows"]  # 0 for none.
    time: Annotated[Doubles, "rows"]  # NaN for none.

    def rows(self, chosen: NDArray[Any]) -> "Samples":
        """Copy the rows that a mask or a list of numbers chooses."""
        return Samples._make(field[chosen] for field in self)

    @staticmethod
    def joined(parts: Iterable["Samples"]) -> "Samples":
        return Samples._make(map(np.concatenate, zip(*parts, strict=True)))


class ReplayBuffer(NamedTuple):
    """The samples that are kept for rehearsal."""

    samples: Samples
    order: Annotated[Integers, "memory"]  # The rows in use, oldest first, and then the free ones.
    span: Annotated[Integers, 2]  # This part of `order` is rehearsed. Closed tasks come before it.
