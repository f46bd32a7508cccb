"""Forecasting and learning, sample by sample."""

import math

import numpy as np

from streamcl.learner.kernel.arrays import FREE, HINTS, VALUE, Core, Doubles, Pass, Samples
from streamcl.learner.kernel.correction import average_errors, fit_gains, note_errors, weigh_recent
from streamcl.learner.kernel.dense import forward, step
from streamcl.learner.kernel.jit import inlined, inner
from streamcl.learner.kernel.outputs import (
    TEMPERATURE_GAIN_MIN,
    calibrate_intervals,
    compare,
    conclude,
)
from streamcl.learner.kernel.scaling import encode, update_scaler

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
def run_network(core: Core, slot: int, x: Doubles) -> None:
    core.work.slot[0] = -1
    encode(core.layout, core.inputs, core.rule.scale, slot, x, core.path)
    if core.rule.embedded:
        _use_embedding(core.path)
    forward(core.network, core.path, slot)


@inner
def forecast(core: Core, slot: int, x: Doubles) -> None:
    """Put the answer for `x` in `core.work`, unless it is there already."""
    work = core.work
    same = work.slot[0] == slot
    for column in range(len(x)):
        same &= work.x[column] == x[column]
        work.x[column] = x[column]
    if same:
        return
    run_network(core, slot, x)
    if core.rule.corrects:
        columns = 0
        for count in core.inputs.samples[slot]:
            columns += count > 0
        weigh_recent(core.correction, core.layout, columns, slot, core.path, work)
        average_errors(core.correction, slot, work)
    conclude(core, slot, core.rule.corrects)
    work.slot[0] = slot


@inner
def train(core: Core, slot: int, x: Doubles, y: Doubles, fresh: bool) -> None:
    """One step of the network alone."""
    run_network(core, slot, x)
    drop_max = compare(core.rule, core.network, core.targets, core.path, slot, y)
    step(core.rule, core.network, core.path, slot, drop_max, fresh)


@inlined
def rehearsal_count(usual: int, scarce: int, learned: int) -> int:
    """For each fresh sample: more than `usual` until `scarce` samples have been learned."""
    return min(max(usual * scarce // max(learned, 1), usual), SCARCE_MAX * usual)


@inner
def rehearse(core: Core, occasion: int) -> None:
    """Step on a few remembered samples, each under its own task. `occasion` seeds the choice."""
    memory, past = core.memory, core.memory.samples
    held = memory.span[1] - memory.span[0]
    turns = rehearsal_count(core.rule.rehearsals, core.rule.scarce, core.learned[0])
    for turn in range(turns if held else 0):
        at = memory.order[memory.span[0] + _draw(core.rule.seed, occasion, turn, held)]
        train(core, past.slot[at], past.x[at], past.y[at], False)


@inner
def _put(
    samples: Samples, at: int, x: Doubles, y: Doubles, slot: int, task: int, born: int
) -> None:
    for column in range(len(x)):
        samples.x[at, column] = x[column]
    for column in range(len(y)):
        samples.y[at, column] = y[column]
    samples.slot[at], samples.task[at], samples.born[at] = slot, task, born


@inner
def _learn_from_served(core: Core, slot: int, y: Doubles, served: Doubles) -> None:
    recent, errors = core.correction, core.path.errors
    if core.rule.regression:
        calibrate_intervals(recent, core.targets, slot, served, y, errors)
    else:
        for output in range(len(errors)):
            errors[output] = (output == y[0]) - served[VALUE, output]
    if core.rule.corrects:
        rate = VALUE_GAIN_RATE if core.rule.regression else CLASS_GAIN_RATE
        fit_gains(recent, slot, served, errors, rate)
        recent.gains[slot, HINTS - 1] = max(recent.gains[slot, HINTS - 1], TEMPERATURE_GAIN_MIN)


@inner
def learn(core: Core, slot: int, task: int, x: Doubles, y: Doubles, served: Doubles) -> None:
    """Learn from one sample. `forecast` has just run on `x`, and `served` is what the user got."""
    rule, net, memory, born = core.rule, core.network, core.memory, core.learned[0]
    core.work.slot[0] = -1
    core.learned[0] += 1
    is_open = net.last_owner[slot] == FREE

    _learn_from_served(core, slot, y, served)
    if rule.regression:
        for output in range(len(y)):
            net.known[slot, output] |= not math.isnan(y[output])
        update_scaler(core.targets, slot, y, False)
    else:
        net.known[slot, int(y[0])] = 1

    drop_max = compare(rule, net, core.targets, core.path, slot, y)
    if rule.corrects:
        note_errors(core.correction, slot, core.path)
    if rule.steps:
        step(rule, net, core.path, slot, drop_max, True)

    _put(core.latest, born % len(core.latest.born), x, y, slot, task, born)
    if not is_open:
        return
    update_scaler(core.inputs, slot, x, True)
    if memory.span[1] < len(memory.order):
        _put(memory.samples, memory.order[memory.span[1]], x, y, slot, task, born)
        memory.span[1] += 1
    if rule.steps:
        rehearse(core, born)
