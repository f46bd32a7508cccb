"""The state that the kernels work on, as named tuples of arrays.

In the shapes, S counts heads (one for each task in a multi-head model, else one), D input columns,
C outputs (classes or targets), T label columns (1 for a class) and F random features, of which L
are leading. Each head has its own FiLM, scalers, linear model and correction. `learner.state` gives
the keys under which the arrays are stored.
"""

from typing import NamedTuple

import numpy as np

from streamcl.numerics.arrays import Bytes, Doubles, Floats, Integers

ONE = np.uint64(1)  # For counters that index: an unsigned index is not tested for its sign.
FREE = 255  # The owner of a weight that no task has claimed.
RECENT = 256  # How many samples the short-term correction looks back on.
HINTS = 10  # Nine kernel averages and a temperature; see `correction`.
VALUE, HALF_WIDTH, FIRST_HINT = 0, 1, 2  # The rows of an answer.
ANSWER_ROWS = FIRST_HINT + HINTS
PANEL = 32  # Columns of the linear model's matrices that are stored together: one wide vector.
SOLVED_TOGETHER = 4  # Samples whose variances share one pass over the linear model's factor.
DISTANCE, VARIANCE, NEARNESS, WIDENING = range(4)  # The gauges of a prediction; see `ensemble`.
LEVEL_FIELDS = 11  # See `level_shift`.


class Config(NamedTuple):
    """The settings of the learning step."""

    seed: int
    regression: bool
    scale: bool
    corrects: bool
    reach: float  # The correction's widest kernel.
    combines: bool  # There is a linear model.
    network_weight: float  # With `linear_weight`, the prior weights in the logits.
    linear_weight: float
    forgets: bool  # The network is never rehearsed.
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


class Layout(NamedTuple):
    """Which rows of the first layer each input column drives."""

    first_row: Integers  # [D] -1 for a category column, whose values are rows themselves.
    knots: Integers  # [D] How many knot rows follow `first_row`.


class Scaler(NamedTuple):
    """Running statistics. Each is [S, D] for inputs and [S, C] for targets."""

    samples: Doubles
    mean: Doubles
    variance: Doubles
    inverse: Doubles  # 1 / standard deviation, and 0 for a constant.
    last: Doubles
    changes: Doubles  # How often a value differed from the one before.
    wild: Doubles  # The latest value that was far out.


class Network(NamedTuple):
    """The dense layers, the head last. Row 0 of a layer is its bias, and row i + 1 is input i."""

    mu: Floats  # [weights]
    sigma: Floats  # [weights] As a share of its starting value; 0 freezes the weight.
    owner: Bytes  # [weights] under "prn", else empty.
    stride: Integers  # [layers] Units, padded to whole vectors.
    weights_at: Integers  # [S, layers] Offsets into mu.
    film_at: Integers  # [S, layers] A row of scales and a row of shifts; -1 for none.
    last_owner: Bytes  # [S] A closed task sees the weights of owners up to this; FREE if open.
    known: Bytes  # [S, C] The outputs that the head has been taught.


class Linear(NamedTuple):
    """The Bayesian linear model, as predictions need it."""

    projection: Floats  # [1 + inputs, F] The biases, and then each input's weights.
    projection_row: Integers  # [rows of the first layer]
    absorbed_rows: Bytes  # [S, rows of the first layer] Other categories count as missing.
    centred: Bytes  # [S, D] The column has its centre.
    centre: Doubles  # [S, D]
    inverse: Doubles  # [S, D] 1 / spread, and 0 for a column that is not yet used.
    level: Doubles  # [S, C] A regressor's target is level + unit * mean.
    unit: Doubles  # [S, C]
    samples: Integers  # [S]
    taught: Integers  # [S, C] Samples of each class or target.
    absorbed: Integers  # [S, C] Those of them that the posterior has.
    weights: Floats  # [S, C, F] The posterior's means.
    whitening: Floats  # [S, packed rows, PANEL] The inverse of its factor's first L columns.
    scale: Doubles  # [S, C] Above 1 for a rare class.
    offset: Doubles  # [S, C] Above 0 for a rare class.


class Trust(NamedTuple):
    """How far each of the two predictors is trusted."""

    recent: Floats  # [S, L] A running mean of the latest samples' features.
    usual: Doubles  # [S, 2] The mean DISTANCE and VARIANCE.
    gains: Doubles  # [S, 2] For classes.
    gain_squares: Doubles  # [S, 2]
    ages: Integers  # [S, C] Samples since each class last came.
    fit: Doubles  # [S, C, 2] For regression: the means of gap * error, and of gap^2.


class Pass(NamedTuple):
    """One sample's way through the network. Only nonzero inputs to a layer are listed."""

    scaled: Floats  # [D]
    embedding: Floats  # What the convolutions made of `scaled`.
    listed: Integers  # [layers]
    rows: Integers  # [layers, most inputs]
    inputs: Floats  # [layers, most inputs]
    sums: Floats  # [layers, widest] Before FiLM and ReLU; the last row holds the outputs.
    deltas: Floats  # [layers, widest] The loss's gradient with respect to `sums`.
    film_grads: Floats  # [layers, 2, widest]
    errors: Doubles  # [C] Label minus prediction.


class Correction(NamedTuple):
    """The short-term correction, and the intervals' calibration."""

    samples: Integers  # [S]
    inputs: Floats  # [S, D, RECENT]
    errors: Floats  # [S, C, RECENT]
    live: Floats  # [S, RECENT] 1 where a sample is held.
    gains: Doubles  # [S, HINTS]
    gain_squares: Doubles  # [S, HINTS]
    miss: Doubles  # [S, C] The recent absolute error of what was served.
    log_stretch: Doubles  # [S, C] An interval's half-width is miss * exp(this).


class Samples(NamedTuple):
    """Raw samples. They are scaled on use, because the statistics move."""

    x: Doubles  # [rows, D] NaN where missing.
    y: Doubles  # [rows, T]
    head: Integers  # [rows]
    task: Integers  # [rows]
    born: Integers  # [rows] How many samples were learned before this one.


class ReplayBuffer(NamedTuple):
    """The samples kept for rehearsal."""

    samples: Samples
    order: Integers  # The rows in use, oldest first, and then the free ones.
    span: Integers  # [2] order[span[0]:span[1]] is rehearsed; closed tasks come before it.


class Work(NamedTuple):
    """The last prediction, which learning reuses when the same input follows."""

    head: Integers  # [1] -1 once the prediction is stale.
    x: Doubles  # [D]
    answer: Doubles  # [ANSWER_ROWS, C]
    weights: Floats  # [HINTS - 1, RECENT]
    listed_rows: Integers  # [D + 4] With `listed_inputs`, the linear model's nonzero inputs.
    listed_inputs: Floats  # [D + 4]
    features: Floats  # [F]
    solving: Floats  # [2, SOLVED_TOGETHER, F] Samples' features, and the same whitened.
    means: Doubles  # [C]
    terms: Doubles  # [2, C] The network's and the linear model's parts of the ensemble.
    lift: Doubles  # [C] The ensemble's outputs minus the network's.
    gauges: Doubles  # [4]


class Late(NamedTuple):
    """What was served for the sample whose label has just come."""

    answer: Doubles  # [ANSWER_ROWS, C]
    baseline: Doubles  # [T]


class ScoreBuffer(NamedTuple):
    """Prequential results: a ring of what was served and what proved true. A class is a number."""

    samples: Integers  # [1]
    taught: Integers  # [C] Samples of each class or target, ever.
    last: Doubles  # [T] The latest label.
    served: Doubles  # [rows, T] NaN where there was no answer.
    baseline: Doubles  # [rows, T]
    truth: Doubles  # [rows, T]
    claim: Doubles  # [rows, T] The served class's probability, or the interval's half-width.
    loss: Doubles  # [rows]


class Arrays(NamedTuple):
    """All that a kernel may read or write."""

    config: Config
    layout: Layout
    inputs: Scaler
    targets: Scaler
    network: Network
    linear: Linear
    trust: Trust
    correction: Correction
    levels: Doubles  # [S, C, LEVEL_FIELDS] Of a regressor's targets.
    replay: ReplayBuffer
    latest: Samples  # A ring of the samples learned last.
    learned: Integers  # [1]
    path: Pass
    work: Work
    late: Late
    scores: ScoreBuffer
