"""Making the kernels' arrays."""

import math

import numpy as np

from streamcl.learner.architecture import dense_names, embedding_size, film_name
from streamcl.learner.kernel import arrays as k
from streamcl.learner.options import Options
from streamcl.learner.posterior import Posterior
from streamcl.learner.schema import Classes, Features, RegressionTargets

SCORED_ROWS = 1000  # "Recent" figures cover this many labelled samples.
LATEST_ROWS = 256


def allocate(
    options: Options,
    features: Features,
    labels: Classes | RegressionTargets,
    posterior: Posterior,
    heads: int,
) -> k.Arrays:
    """The arrays of a model that knows these names and has learned nothing."""
    columns, outputs, width = len(features.names), len(labels.names), labels.width
    network = _network(options, posterior, heads, outputs)
    path, work = scratch(options, network, columns)
    corrects = options.correction and options.memory > 0
    return k.Arrays(
        config=k.Config(
            seed=options.seed,
            regression=isinstance(labels, RegressionTargets),
            scale=options.scale,
            corrects=corrects,
            follows_levels=isinstance(labels, RegressionTargets),
            steps=not options.needs_torch,
            embedded=options.network != "mlp",
            squared=options.update_rule.squared,
            rate=options.rate,
            gain=options.gain if options.update_rule.closed_form else 0.0,
            smoothing=options.smoothing,
            rehearsals=options.rehearsals,
            scarce=options.scarce,
        ),
        layout=features.layout(),
        inputs=_scaler(heads, columns),
        targets=_scaler(heads, width),
        network=network,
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
        scaled=_floats(columns),
        embedding=_floats(embedding_size(options)),
        listed=_integers(layers),
        rows=_integers(layers, most_inputs),
        inputs=_floats(layers, most_inputs),
        sums=_floats(layers, widest),
        deltas=_floats(layers, widest),
        film_grads=_floats(layers, 2, widest),
        errors=np.zeros(outputs),
    )
    answer, weights = np.zeros((k.ANSWER_ROWS, outputs)), _floats(k.HINTS - 1, k.RECENT)
    return path, k.Work(np.full(1, -1), np.zeros(columns), answer, weights)


def _floats(*shape: int) -> k.Floats:
    return np.zeros(shape, np.float32)


def _integers(*shape: int) -> k.Integers:
    return np.zeros(shape, np.int64)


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
        inputs=_floats(heads, columns, recent),
        errors=_floats(heads, outputs, recent),
        live=_floats(heads, recent),
        gains=np.zeros((heads, k.HINTS)),
        gain_squares=np.zeros((heads, k.HINTS)),
        miss=np.zeros((heads, outputs)),
        log_stretch=np.zeros((heads, outputs)),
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
