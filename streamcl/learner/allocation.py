"""Making the kernels' arrays, growing them, and storing them."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcl.learner.architecture import dense_names, embedding_size, film_name
from streamcl.learner.features import Features
from streamcl.learner.kernel import arrays as k
from streamcl.learner.labels import Classes, Targets
from streamcl.learner.options import Options
from streamcl.learner.posterior import Posterior

BOARD_ROWS = 1000  # "Recent" figures cover this many labelled samples.
LATEST_ROWS = 256


def allocate(
    options: Options,
    features: Features,
    labels: Classes | Targets,
    posterior: Posterior,
    slots: int,
) -> k.Core:
    """The state of a model that knows these names and has learned nothing."""
    columns, outputs, width = len(features.names), len(labels.names), labels.width
    network = _network(options, posterior, slots, outputs)
    path, work = scratch(options, network, columns)
    corrects = options.correction and options.memory > 0
    return k.Core(
        rule=k.Rule(
            seed=options.seed,
            regression=isinstance(labels, Targets),
            scale=options.scale,
            corrects=corrects,
            steps=not options.needs_torch,
            embedded=options.network != "mlp",
            squared=options.rule == "bayes",
            rate=options.rate,
            gain=0.0 if options.rule == "sgd" else options.gain,
            smoothing=options.smoothing,
            rehearsals=options.rehearsals,
            scarce=options.scarce,
        ),
        layout=features.layout(),
        inputs=_scaler(slots, columns),
        targets=_scaler(slots, width),
        network=network,
        correction=_correction(slots, columns, outputs, k.RECENT if corrects else 0),
        memory=k.Memory(
            _samples(options.memory, columns, width), np.arange(options.memory), _integers(2)
        ),
        latest=_samples(max(LATEST_ROWS, options.batch_size), columns, width),
        learned=_integers(1),
        path=path,
        work=work,
        late=k.Late(work.answer.copy(), np.zeros(width)),
        board=_board(outputs, width),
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


def lasting(core: k.Core, memory_rows: int) -> Iterator[tuple[str, NDArray[Any]]]:
    """Views of the arrays that are learned, other than the posterior, by name."""
    memory = k.Samples._make(array[:memory_rows] for array in core.memory.samples)
    parts: dict[str, Any] = {"inputs": core.inputs, "targets": core.targets, "memory": memory}
    parts |= {"correction": core.correction, "latest": core.latest, "board": core.board}
    for part, arrays in parts.items():
        for name, array in arrays._asdict().items():
            yield f"{part}.{name}", array
    yield "memory.order", core.memory.order
    yield "memory.span", core.memory.span
    yield "network.last_owner", core.network.last_owner
    yield "network.known", core.network.known
    yield "learned", core.learned


def rows_in_use(core: k.Core) -> int:
    """Memory rows from here on are untouched, and so take no space."""
    return int(core.memory.order[: core.memory.span[1]].max(initial=-1)) + 1


def carry_over(old: k.Core, new: k.Core) -> None:
    """Copy what was learned into the larger arrays of a model that has grown."""
    rows = rows_in_use(old)
    for samples, used in ((new.memory.samples, rows), (new.latest, len(new.latest.x))):
        samples.x[:used] = samples.y[:used] = math.nan
    for (_, source), (_, target) in zip(lasting(old, rows), lasting(new, rows), strict=True):
        target[tuple(map(slice, source.shape))] = source


def _floats(*shape: int) -> k.Floats:
    return np.zeros(shape, np.float32)


def _integers(*shape: int) -> k.Integers:
    return np.zeros(shape, np.int64)


def _scaler(slots: int, columns: int) -> k.Scaler:
    return k.Scaler(*(np.zeros((slots, columns)) for _ in k.Scaler._fields))


def _samples(rows: int, columns: int, width: int) -> k.Samples:
    numbers = (_integers(rows) for _ in range(3))
    return k.Samples(np.zeros((rows, columns)), np.zeros((rows, width)), *numbers)


def _board(outputs: int, width: int) -> k.Board:
    served, baseline, truth, claim = np.full((4, BOARD_ROWS, width), math.nan)
    counts, last = (_integers(1), _integers(outputs)), np.full(width, math.nan)
    return k.Board(*counts, last, served, baseline, truth, claim, np.zeros(BOARD_ROWS))


def _correction(slots: int, columns: int, outputs: int, recent: int) -> k.Correction:
    return k.Correction(
        samples=_integers(slots),
        inputs=_floats(slots, columns, recent),
        errors=_floats(slots, outputs, recent),
        live=_floats(slots, recent),
        gains=np.zeros((slots, k.HINTS)),
        gain_squares=np.zeros((slots, k.HINTS)),
        miss=np.zeros((slots, outputs)),
        log_stretch=np.zeros((slots, outputs)),
    )


def _network(options: Options, posterior: Posterior, slots: int, outputs: int) -> k.Network:
    blocks = posterior.blocks
    names = [dense_names(options, slot) for slot in range(slots)]
    films = [[blocks.get(film_name(name, slot)) for name in names[slot]] for slot in range(slots)]
    return k.Network(
        mu=posterior.arrays["mu"],
        sigma=posterior.arrays["sigma"],
        owner=posterior.arrays.get("owner", np.zeros(0, np.uint8)),
        stride=np.array([blocks[name].stride for name in names[0]]),
        weights_at=np.array([[blocks[name].at for name in path] for path in names]),
        film_at=np.array([[film.at if film else -1 for film in path] for path in films]),
        last_owner=np.full(slots, k.FREE, np.uint8),
        known=np.zeros((slots, outputs), np.uint8),
    )
