"""Allocation makes the kernels' arrays, with spare room for features that keep coming."""

import math
from typing import NamedTuple

import numpy as np

from streamcl.learner.architecture import dense_names, embedding_size, film_name
from streamcl.learner.kernel import arrays as k
from streamcl.learner.kernel.blend import new_blend
from streamcl.learner.kernel.calibrator import Calibrator
from streamcl.learner.kernel.corrector import Corrector
from streamcl.learner.kernel.level_shift import LevelShift
from streamcl.learner.kernel.linear import GROUP, LEADING_FEATURES, Linear
from streamcl.learner.kernel.parts import Arrays
from streamcl.learner.kernel.prequential import new_score_buffer
from streamcl.learner.least_squares import packed_rows
from streamcl.learner.posterior import Posterior
from streamcl.learner.random_features import Projection, padded_width
from streamcl.learner.replay_buffer import rows_in_use
from streamcl.learner.shapes import Sizes, zeros
from streamcl.numerics.arrays import Integers
from streamcl.schema.features import Features
from streamcl.schema.labels import Classes, RegressionTargets
from streamcl.schema.options import Options

LATEST_ROWS = 256
CLASS_REACH = 0.7  # Of the option. Wider kernels act as a class prior, against the linear model.
SPARE_AFTER = 8  # Samples that brought new features.


class Spare(NamedTuple):
    """Room for more features: input columns, and rows of the first layer. It is never stored.

    To the kernels, a spare column is a feature that has always been missing.
    """

    columns: int = 0
    rows: int = 0

    @classmethod
    def for_growth(cls, features: Features) -> "Spare":
        """Leave room for half of what came after the first sample, once features keep coming."""
        if len(features.additions) < SPARE_AFTER:
            return cls()
        later = len(features.names) - len(features.additions[0])
        return cls(max(later, 0) // 2, (features.rows - features.initial_rows) // 2)


def extend(arrays: Arrays, features: Features, projection: Projection, columns: int) -> bool:
    """Give new features the spare room, which begins at `columns`. False if there is too little."""
    encoding, linear = k.Encoding(*features.layout()), arrays.linear
    rows = projection.rows()
    fits = len(encoding.knots) <= len(arrays.encoding.knots) and len(rows) <= len(
        linear.projection_row
    )
    if not fits or linear.projection is not projection.weights:
        return False
    for padded, part in zip(
        (*arrays.encoding, linear.projection_row), (*encoding, rows), strict=True
    ):
        padded[: len(part)] = part
    arrays.replay.samples.x[: rows_in_use(arrays.replay), columns : len(encoding.knots)] = math.nan
    return True


def allocate(
    options: Options,
    features: Features,
    labels: Classes | RegressionTargets,
    posterior: Posterior,
    projection: Projection,
    heads: int,
    spare: Spare,
) -> Arrays:
    """Make the arrays of a model that knows these names and has learned nothing."""
    config = _config(options, isinstance(labels, RegressionTargets))
    rows = _padded(projection.rows(), spare.rows)
    sizes = {
        "heads": heads,
        "columns": len(features.names) + spare.columns,
        "input_rows": len(rows),
        "outputs": len(labels.names),
        "labels": labels.width,
        "features": padded_width(options),
        "leading": min(padded_width(options), LEADING_FEATURES),
        "packed_rows": packed_rows(min(padded_width(options), LEADING_FEATURES)),
        "recent": k.RECENT if config.corrects else 0,
        "memory": options.memory,
    }
    reach = options.reach * (CLASS_REACH if config.blends and not config.regression else 1)
    network = _network(options, posterior, sizes)
    path, work = scratch(options, network, sizes["columns"])
    replay = zeros(
        k.ReplayBuffer, sizes, samples=zeros(k.Samples, sizes | {"rows": options.memory})
    )
    replay.order[:] = np.arange(options.memory)
    return zeros(
        Arrays,
        sizes,
        config=config,
        encoding=k.Encoding._make(_padded(part, spare.columns) for part in features.layout()),
        inputs=zeros(k.Scaler, sizes),
        network=network,
        linear=zeros(Linear, sizes, projection=projection.weights, projection_row=rows),
        blend=new_blend(sizes, rehearsed=options.memory * options.rehearsals > 0),
        corrector=zeros(Corrector, sizes, reach=reach),
        calibrator=zeros(Calibrator, sizes),
        targets=zeros(k.Scaler, sizes | {"columns": labels.width}),
        level_shift=zeros(LevelShift, sizes),
        replay=replay,
        latest=zeros(k.Samples, sizes | {"rows": max(LATEST_ROWS, options.batch_size)}),
        scores=new_score_buffer(sizes),
        path=path,
        work=work,
        late=zeros(k.Late, sizes),
    )


def scratch(options: Options, network: k.Network, columns: int) -> tuple[k.Pass, k.Work]:
    """Make the arrays that one prediction writes to."""
    sizes = {
        "columns": columns,
        "outputs": network.known.shape[1],
        "features": padded_width(options),
        "embedding": embedding_size(options),
        "layers": len(network.stride),
        "units": max(network.stride),
        "listed": GROUP + max(3 * columns, embedding_size(options), *network.stride),
    }
    return zeros(k.Pass, sizes), zeros(k.Work, sizes)


def _config(options: Options, regression: bool) -> k.Config:
    rule = options.update_rule
    return k.Config(
        seed=options.seed,
        regression=regression,
        scale=options.scale,
        corrects=options.correction and options.memory + options.random_features > 0,
        blends=options.random_features > 0,
        follows_levels=regression and options.correction and not options.forecast,
        steps=not options.needs_torch,
        embedded=options.network != "mlp",
        squared=rule.squared,
        sigma0=options.sigma0 if rule.bayesian else math.nan,
        rate=options.rate,
        gain=options.gain if rule.closed_form else 0.0,
        smoothing=options.smoothing,
        rehearsals=options.rehearsals,
        scarce=options.scarce,
        # A target's noise may be any share of its spread, so no error of one is small enough.
        rehearsal_tolerance=0.0 if regression else options.rehearsal_tolerance,
    )


def _padded(numbers: Integers, count: int) -> Integers:
    return np.concatenate([numbers, np.zeros(count, np.int64)])


def _network(options: Options, posterior: Posterior, sizes: Sizes) -> k.Network:
    blocks, heads = posterior.blocks, range(sizes["heads"])
    names = [dense_names(options, head) for head in heads]
    films = [[blocks.get(film_name(name, head)) for name in names[head]] for head in heads]
    network = zeros(
        k.Network,
        sizes,
        mu=posterior.arrays["mu"],
        sigma=posterior.arrays["sigma"],
        owner=posterior.arrays.get("owner", np.zeros(0, np.uint8)),
        stride=np.array([blocks[name].stride for name in names[0]]),
        weights_at=np.array([[blocks[name].at for name in path] for path in names]),
        film_at=np.array([[film.at if film else -1 for film in path] for path in films]),
    )
    network.last_owner[:] = k.FREE
    return network
