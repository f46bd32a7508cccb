"""Making the kernels' arrays."""

import math
from typing import NamedTuple

import numpy as np

from streamcl.learner.alignment import aligned_zeros
from streamcl.learner.architecture import dense_names, embedding_size, film_name
from streamcl.learner.kernel import arrays as k
from streamcl.learner.kernel.linear import GROUP
from streamcl.learner.least_squares import packed_rows
from streamcl.learner.posterior import Posterior
from streamcl.learner.random_features import Projection, padded_width
from streamcl.learner.replay_buffer import rows_in_use
from streamcl.numerics.arrays import Integers
from streamcl.schema.features import Features
from streamcl.schema.labels import Classes, RegressionTargets
from streamcl.schema.options import Options

SCORED_ROWS = 1000  # "Recent" figures cover this many labelled samples.
LATEST_ROWS = 256
SPARE_AFTER = 8  # Samples that brought new features.
LEADING_FEATURES = 128
# Of the network and the linear model. A network that is never rehearsed deserves less.
PRIOR_WEIGHTS, PRIOR_WEIGHTS_UNREHEARSED = (0.6, 4.0), (0.35, 6.0)
CLASS_REACH = 0.7  # Of the option. Wider kernels act as a class prior, against the linear model.


class Spare(NamedTuple):
    """Room for more features: input columns, and rows of the first layer. It is never stored.

    To the kernels, a spare column is a feature that has always been missing.
    """

    columns: int = 0
    rows: int = 0

    @classmethod
    def for_growth(cls, features: Features) -> "Spare":
        """Half as much again as has come since the first sample, once features keep coming."""
        if len(features.additions) < SPARE_AFTER:
            return cls()
        later = len(features.names) - len(features.additions[0])
        return cls(max(later, 0) // 2, (features.rows - features.initial_rows) // 2)


def extend(arrays: k.Arrays, features: Features, projection: Projection, columns: int) -> bool:
    """Give new features the spare room, which begins at `columns`. False if there is too little."""
    layout, linear = k.Layout(*features.layout()), arrays.linear
    rows = projection.rows_for(features)
    fits = len(layout.knots) <= len(arrays.layout.knots) and len(rows) <= len(linear.projection_row)
    if not fits or linear.projection is not projection.weights:
        return False
    for padded, part in zip((*arrays.layout, linear.projection_row), (*layout, rows), strict=True):
        padded[: len(part)] = part
    arrays.replay.samples.x[: rows_in_use(arrays.replay), columns : len(layout.knots)] = math.nan
    return True


def allocate(
    options: Options,
    features: Features,
    labels: Classes | RegressionTargets,
    posterior: Posterior,
    projection: Projection,
    heads: int,
    spare: Spare,
) -> k.Arrays:
    """The arrays of a model that knows these names and has learned nothing."""
    columns, outputs, width = len(features.names) + spare.columns, len(labels.names), labels.width
    network = _network(options, posterior, heads, outputs)
    path, work = scratch(options, network, columns)
    regression = isinstance(labels, RegressionTargets)
    corrects = options.correction and options.memory > 0
    forgets = not (options.memory and options.rehearsals)
    weights = PRIOR_WEIGHTS_UNREHEARSED if forgets else PRIOR_WEIGHTS
    return k.Arrays(
        config=k.Config(
            seed=options.seed,
            regression=regression,
            scale=options.scale,
            corrects=corrects,
            reach=options.reach
            * (CLASS_REACH if options.random_features and not regression else 1),
            combines=options.random_features > 0,
            network_weight=weights[0],
            linear_weight=weights[1],
            forgets=forgets,
            follows_levels=regression and not options.forecast,
            steps=not options.needs_torch,
            embedded=options.network != "mlp",
            squared=options.update_rule.squared,
            sigma0=options.sigma0 if options.update_rule.bayesian else math.nan,
            rate=options.rate,
            gain=options.gain if options.update_rule.closed_form else 0.0,
            smoothing=options.smoothing,
            rehearsals=options.rehearsals,
            scarce=options.scarce,
            # A target's noise may be any share of its spread, so no error of one is small enough.
            rehearsal_tolerance=0.0 if regression else options.rehearsal_tolerance,
        ),
        layout=k.Layout._make(_padded(part, spare.columns) for part in features.layout()),
        inputs=_scaler(heads, columns),
        targets=_scaler(heads, width),
        network=network,
        linear=_linear(options, features, projection, heads, outputs, spare),
        trust=_trust(options, heads, outputs),
        correction=_correction(heads, columns, outputs, k.RECENT if corrects else 0),
        levels=np.zeros((heads, outputs, k.LEVEL_FIELDS)),
        replay=k.ReplayBuffer(
            _samples(options.memory, columns, width), np.arange(options.memory), _integers(2)
        ),
        latest=_samples(max(LATEST_ROWS, options.batch_size), columns, width),
        learned=_integers(1),
        path=path,
        work=work,
        late=k.Late(work.answer.copy(), np.zeros(width)),
        scores=_score_buffer(outputs, width),
    )


def scratch(options: Options, network: k.Network, columns: int) -> tuple[k.Pass, k.Work]:
    layers, widest, outputs = len(network.stride), max(network.stride), network.known.shape[1]
    most_inputs = 2 + max(3 * columns, embedding_size(options), widest)
    path = k.Pass(
        scaled=aligned_zeros(columns),
        embedding=aligned_zeros(embedding_size(options)),
        listed=_integers(layers),
        rows=_integers(layers, most_inputs),
        inputs=aligned_zeros(layers, most_inputs),
        sums=aligned_zeros(layers, widest),
        deltas=aligned_zeros(layers, widest),
        film_grads=aligned_zeros(layers, 2, widest),
        errors=np.zeros(outputs),
    )
    return path, k.Work(
        head=np.full(1, -1),
        x=np.zeros(columns),
        answer=np.zeros((k.ANSWER_ROWS, outputs)),
        weights=aligned_zeros(k.HINTS - 1, k.RECENT),
        listed_rows=_integers(columns + GROUP),
        listed_inputs=aligned_zeros(columns + GROUP),
        features=aligned_zeros(padded_width(options)),
        solving=aligned_zeros(2, k.SOLVED_TOGETHER, padded_width(options)),
        means=np.zeros(outputs),
        terms=np.zeros((2, outputs)),
        lift=np.zeros(outputs),
        gauges=np.ones(4),
    )


def _integers(*shape: int) -> Integers:
    return np.zeros(shape, np.int64)


def _padded(numbers: Integers, zeros: int) -> Integers:
    return np.concatenate([numbers, _integers(zeros)])


def _scaler(heads: int, columns: int) -> k.Scaler:
    return k.Scaler(*(np.zeros((heads, columns)) for _ in k.Scaler._fields))


def _samples(rows: int, columns: int, width: int) -> k.Samples:
    numbers = (_integers(rows) for _ in range(3))
    return k.Samples(np.zeros((rows, columns)), np.zeros((rows, width)), *numbers)


def _score_buffer(outputs: int, width: int) -> k.ScoreBuffer:
    served, baseline, truth, claim = np.full((4, SCORED_ROWS, width), math.nan)
    counts, last = (_integers(1), _integers(outputs)), np.full(width, math.nan)
    return k.ScoreBuffer(*counts, last, served, baseline, truth, claim, np.zeros(SCORED_ROWS))


def _correction(heads: int, columns: int, outputs: int, recent: int) -> k.Correction:
    return k.Correction(
        samples=_integers(heads),
        inputs=aligned_zeros(heads, columns, recent),
        errors=aligned_zeros(heads, outputs, recent),
        live=aligned_zeros(heads, recent),
        gains=np.zeros((heads, k.HINTS)),
        gain_squares=np.zeros((heads, k.HINTS)),
        miss=np.zeros((heads, outputs)),
        log_stretch=np.zeros((heads, outputs)),
    )


def _leading(options: Options) -> int:
    return min(padded_width(options), LEADING_FEATURES)


def _linear(
    options: Options,
    features: Features,
    projection: Projection,
    heads: int,
    outputs: int,
    spare: Spare,
) -> k.Linear:
    rows = _padded(projection.rows_for(features), spare.rows)
    columns = len(features.names) + spare.columns
    return k.Linear(
        projection=projection.weights,
        projection_row=rows,
        absorbed_rows=np.zeros((heads, len(rows)), np.uint8),
        centred=np.zeros((heads, columns), np.uint8),
        centre=np.zeros((heads, columns)),
        inverse=np.zeros((heads, columns)),
        level=np.zeros((heads, outputs)),
        unit=np.zeros((heads, outputs)),
        samples=_integers(heads),
        taught=_integers(heads, outputs),
        absorbed=_integers(heads, outputs),
        weights=aligned_zeros(heads, outputs, padded_width(options)),
        whitening=aligned_zeros(heads, packed_rows(_leading(options)), k.PANEL),
        scale=np.ones((heads, outputs)),
        offset=np.zeros((heads, outputs)),
    )


def _trust(options: Options, heads: int, outputs: int) -> k.Trust:
    return k.Trust(
        recent=aligned_zeros(heads, _leading(options)),
        usual=np.zeros((heads, 2)),
        gains=np.zeros((heads, 2)),
        gain_squares=np.zeros((heads, 2)),
        ages=_integers(heads, outputs),
        fit=np.zeros((heads, outputs, 2)),
    )


def _network(options: Options, posterior: Posterior, heads: int, outputs: int) -> k.Network:
    blocks = posterior.blocks
    names = [dense_names(options, head) for head in range(heads)]
    films = [[blocks.get(film_name(name, head)) for name in names[head]] for head in range(heads)]
    return k.Network(
        mu=posterior.arrays["mu"],
        sigma=posterior.arrays["sigma"],
        owner=posterior.arrays.get("owner", np.zeros(0, np.uint8)),
        stride=np.array([blocks[name].stride for name in names[0]]),
        weights_at=np.array([[blocks[name].at for name in path] for path in names]),
        film_at=np.array([[film.at if film else -1 for film in path] for path in films]),
        last_owner=np.full(heads, k.FREE, np.uint8),
        known=np.zeros((heads, outputs), np.uint8),
    )
