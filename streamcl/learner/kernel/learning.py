"""Predicting and learning, sample by sample."""

import math

import numpy as np

from streamcl.learner.kernel.arrays import FREE, HINTS, VALUE, Arrays, Pass, Samples
from streamcl.learner.kernel.correction import average_errors, fit_gains, note_errors, weigh_recent
from streamcl.learner.kernel.dense import forward, step
from streamcl.learner.kernel.ensemble import combine, ensemble_errors, fit_trust
from streamcl.learner.kernel.level_shift import follow_levels, track_levels
from streamcl.learner.kernel.outputs import (
    TEMPERATURE_GAIN_MIN,
    calibrate_intervals,
    compare,
    conclude,
)
from streamcl.learner.kernel.scaling import encode, update_scaler
from streamcl.numerics.arrays import Doubles
from streamcl.numerics.jit import inlined, inner

CLASS_GAIN_RATE = 0.3
VALUE_GAIN_RATE = 0.05
SCARCE_MAX = 4  # The most by which rehearsal is multiplied while labels are few.


@inlined
def _draw(seed: int, sample: int, turn: int, below: int) -> int:
    """A random number under `below` that depends on its arguments alone (SplitMix64's mixer)."""
    z = np.uint64(seed) + np.uint64(sample * 1024 + turn) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return int(((z >> np.uint64(32)) * np.uint64(below)) >> np.uint64(32))


@inlined
def _use_embedding(path: Pass) -> None:
    count = 1
    for unit in range(len(path.embedding)):
        path.rows[0, count], path.inputs[0, count] = unit + 1, path.embedding[unit]
        count += path.embedding[unit] != 0
    path.listed[0] = count


@inner
def run_network(arrays: Arrays, head: int, x: Doubles) -> None:
    arrays.work.head[0] = -1
    encode(arrays.layout, arrays.inputs, arrays.config.scale, head, x, arrays.path)
    if arrays.config.embedded:
        _use_embedding(arrays.path)
    forward(arrays.network, arrays.path, head)


@inner
def run_ensemble(arrays: Arrays, head: int, x: Doubles) -> None:
    run_network(arrays, head, x)
    if arrays.config.combines:
        combine(arrays, head, x)


@inner
def predict(arrays: Arrays, head: int, x: Doubles) -> None:
    """Put the answer for `x` in `arrays.work`, unless it is there already."""
    work = arrays.work
    same = work.head[0] == head
    for column in range(len(x)):
        same &= work.x[column] == x[column]
        work.x[column] = x[column]
    if same:
        return
    run_ensemble(arrays, head, x)
    if arrays.config.corrects:
        columns = 0
        for count in arrays.inputs.samples[head]:
            columns += count > 0
        reach = max(columns, 1) * arrays.config.reach
        weigh_recent(arrays.correction, arrays.layout, reach, head, arrays.path, work)
        average_errors(arrays.correction, head, work)
    conclude(arrays, head, arrays.config.corrects)
    if arrays.config.follows_levels:
        follow_levels(arrays, head)
    work.head[0] = head


@inner
def train(arrays: Arrays, head: int, x: Doubles, y: Doubles, fresh: bool, tolerance: float) -> None:
    """One step of the network alone, unless every output is within `tolerance` of its goal."""
    run_network(arrays, head, x)
    drop_max = compare(arrays.config, arrays.network, arrays.targets, arrays.path, head, y)
    is_fitted = True
    for output in range(len(arrays.path.errors)):
        is_fitted &= abs(arrays.path.deltas[-1, output]) < tolerance
    if not is_fitted:
        step(arrays.config, arrays.network, arrays.path, head, drop_max, fresh)


@inlined
def rehearsal_count(usual: int, scarce: int, learned: int) -> int:
    """For each fresh sample: more than `usual` until `scarce` samples have been learned."""
    return min(max(usual * scarce // max(learned, 1), usual), SCARCE_MAX * usual)


@inner
def rehearse(arrays: Arrays, occasion: int) -> None:
    """Step on a few samples from the replay buffer, each under its task. `occasion` is a seed."""
    replay, past = arrays.replay, arrays.replay.samples
    held = replay.span[1] - replay.span[0]
    turns = rehearsal_count(arrays.config.rehearsals, arrays.config.scarce, arrays.learned[0])
    for turn in range(turns if held else 0):
        at = replay.order[replay.span[0] + _draw(arrays.config.seed, occasion, turn, held)]
        train(
            arrays, past.head[at], past.x[at], past.y[at], False, arrays.config.rehearsal_tolerance
        )


@inner
def _put(
    samples: Samples, at: int, x: Doubles, y: Doubles, head: int, task: int, born: int
) -> None:
    for column in range(len(x)):
        samples.x[at, column] = x[column]
    for column in range(len(y)):
        samples.y[at, column] = y[column]
    samples.head[at], samples.task[at], samples.born[at] = head, task, born


@inner
def _learn_from_served(arrays: Arrays, head: int, y: Doubles, served: Doubles) -> None:
    recent, errors = arrays.correction, arrays.path.errors
    if arrays.config.follows_levels:
        track_levels(arrays, head, y)
    if arrays.config.regression:
        calibrate_intervals(recent, arrays.targets, head, served, y, errors)
    else:
        for output in range(len(errors)):
            errors[output] = (output == y[0]) - served[VALUE, output]
    if arrays.config.corrects:
        rate = VALUE_GAIN_RATE if arrays.config.regression else CLASS_GAIN_RATE
        fit_gains(recent, head, served, errors, rate)
        recent.gains[head, HINTS - 1] = max(recent.gains[head, HINTS - 1], TEMPERATURE_GAIN_MIN)


@inner
def learn(arrays: Arrays, head: int, task: int, x: Doubles, y: Doubles, served: Doubles) -> None:
    """Learn from one sample. `predict` has just run on `x`, and `served` is what the user got."""
    config, net, replay, born = arrays.config, arrays.network, arrays.replay, arrays.learned[0]
    arrays.work.head[0] = -1
    arrays.learned[0] += 1
    is_open = net.last_owner[head] == FREE

    if config.combines:
        fit_trust(arrays, head, y)
    _learn_from_served(arrays, head, y, served)
    if config.regression:
        for output in range(len(y)):
            net.known[head, output] |= not math.isnan(y[output])
        update_scaler(arrays.targets, head, y, False)
    else:
        net.known[head, int(y[0])] = 1

    drop_max = compare(config, net, arrays.targets, arrays.path, head, y)
    if config.corrects:
        if config.combines:
            ensemble_errors(arrays, head, y)
        note_errors(arrays.correction, head, arrays.path)
    if config.steps:
        step(config, net, arrays.path, head, drop_max, True)

    _put(arrays.latest, born % len(arrays.latest.born), x, y, head, task, born)
    if not is_open:
        return
    update_scaler(arrays.inputs, head, x, True)
    if replay.span[1] < len(replay.order):
        _put(replay.samples, replay.order[replay.span[1]], x, y, head, task, born)
        replay.span[1] += 1
    if config.steps:
        rehearse(arrays, born)
