"""One sample's prediction and learning step, which call each part of the learner in turn."""

import math

import numpy as np

from streamcl.learner.kernel import blend, calibrator, corrector, level_shift, linear
from streamcl.learner.kernel.arrays import FREE, HALF_WIDTH, VALUE, Pass, Samples
from streamcl.learner.kernel.dense import forward, step
from streamcl.learner.kernel.losses import compare, network_output, softmax_in_place
from streamcl.learner.kernel.parts import Arrays
from streamcl.learner.kernel.scaling import encode, unscaled, update_scaler
from streamcl.numerics.arrays import Doubles
from streamcl.numerics.jit import inlined, inner

SCARCE_MAX = 4  # The most by which rehearsal is multiplied while labels are few.
# When the network misses a class, it rehearses so many of so many latest samples.
MISS_TURNS, MISS_SAMPLES = 4, 64

Origin = tuple[int, int, float]  # A sample's task, source and time.


@inlined
def _draw(seed: int, sample: int, turn: int, below: int) -> int:
    """Draw a number under `below` that depends on its arguments alone (SplitMix64's mixer)."""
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
    encode(arrays.encoding, arrays.inputs, arrays.config.scale, head, x, arrays.path)
    if arrays.config.embedded:
        _use_embedding(arrays.path)
    forward(arrays.network, arrays.path, head)


@inner
def run_predictors(arrays: Arrays, head: int, x: Doubles) -> None:
    """Run the network and any linear model, and blend them."""
    run_network(arrays, head, x)
    if not arrays.config.blends:
        return
    model, path, work = arrays.linear, arrays.path, arrays.work
    linear.expand(model, arrays.encoding, head, x, work)
    linear.predict_means(model, head, work)
    work.variance[0] = linear.leading_variance(model.whitening[head], work.features)
    if arrays.config.regression:
        blend.blend_targets(arrays.blend, model, arrays.targets, head, path, work)
    else:
        if calibrator.lacks_usual_value(arrays.inputs.samples[head], model.samples[head], x):
            work.variance[0] = model.usual_variance[head]
        blend.blend_classes(arrays.blend, model, arrays.network.known[head], head, path, work)


@inner
def conclude(arrays: Arrays, head: int, corrected: bool) -> None:
    """Turn the blend into `work.answer`: correct it if asked, and calibrate it."""
    work, known, values = arrays.work, arrays.network.known[head], arrays.work.answer[VALUE]
    for output in range(len(values)):
        values[output] = network_output(arrays.path, output) + work.blend_offset[output]
    if corrected and not arrays.config.regression:
        calibrator.temper(arrays.calibrator, head, known, work.answer)
    if corrected:
        counts = arrays.inputs.samples[head]
        corrector.correct(arrays.corrector, arrays.encoding, counts, head, arrays.path, work)
    widening = calibrator.widening(work.variance[0], arrays.linear.usual_variance[head])
    if arrays.config.regression:
        doubt = calibrator.extrapolation(work.variance[0], arrays.linear.usual_variance[head])
        for target in range(len(values)):
            spread = math.sqrt(arrays.targets.variance[head, target])
            value = unscaled(arrays.targets, head, target, values[target])
            values[target] = value if known[target] else math.nan
            half_width = calibrator.half_width(arrays.calibrator, head, target)
            work.answer[HALF_WIDTH, target] = half_width * widening + doubt * spread
    else:
        for output in range(len(values)):
            values[output] /= widening
        softmax_in_place(values, known)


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
    run_predictors(arrays, head, x)
    conclude(arrays, head, arrays.config.corrects)
    if arrays.config.follows_levels:
        level_shift.follow_levels(
            arrays.level_shift, arrays.targets, head, arrays.path, work.answer
        )
    work.head[0] = head


@inner
def train(arrays: Arrays, head: int, x: Doubles, y: Doubles, fresh: bool, tolerance: float) -> None:
    """Step the network alone, unless every output is within `tolerance` of its goal."""
    run_network(arrays, head, x)
    drop_max = compare(arrays.config, arrays.network, arrays.targets, arrays.path, head, y)
    is_fitted = True
    for output in range(len(arrays.path.errors)):
        is_fitted &= abs(arrays.path.deltas[-1, output]) < tolerance
    if not is_fitted:
        step(arrays.config, arrays.network, arrays.path, head, drop_max, fresh)


@inlined
def rehearsal_count(usual: int, scarce: int, learned: int) -> int:
    """Count the rehearsals for a fresh sample: over `usual` until `scarce` have been learned."""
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
def _rehearse_latest(arrays: Arrays, born: int) -> None:
    """Step on some of the latest samples, which a large buffer would seldom pick.

    Once the inputs' meaning has changed, as when a sensor is mounted anew, only those are of use.
    """
    latest, tolerance = arrays.latest, arrays.config.rehearsal_tolerance
    for turn in range(MISS_TURNS):
        age = _draw(arrays.config.seed, born, -1 - turn, min(born + 1, MISS_SAMPLES))
        at = (born - age) % len(latest.born)
        if latest.born[at] >= 0 and arrays.network.last_owner[latest.head[at]] == FREE:
            train(arrays, latest.head[at], latest.x[at], latest.y[at], False, tolerance)


@inner
def _put(
    samples: Samples, at: int, x: Doubles, y: Doubles, head: int, born: int, origin: Origin
) -> None:
    for column in range(len(x)):
        samples.x[at, column] = x[column]
    for column in range(len(y)):
        samples.y[at, column] = y[column]
    samples.head[at], samples.born[at] = head, born
    samples.task[at], samples.source[at], samples.time[at] = origin


@inner
def _fit_to_targets(arrays: Arrays, head: int, y: Doubles, served: Doubles) -> None:
    """Fit all that follows the predictors to a regressor's label."""
    config, targets, path, work = arrays.config, arrays.targets, arrays.path, arrays.work
    if config.blends:
        blend.fit_shares(arrays.blend, arrays.linear, targets, head, path, work, y)
    if level_shift.is_following(arrays.level_shift, head):
        conclude(arrays, head, config.corrects)  # The other parts learn from their own answer.
    if config.follows_levels:
        own, mean_errors = work.answer[VALUE], arrays.calibrator.mean_error[head]
        level_shift.track_levels(arrays.level_shift, targets, head, path, own, mean_errors, y)
    calibrator.fit_intervals(arrays.calibrator, targets, head, served, y, path.errors)
    if config.corrects:
        corrector.fit_gains(arrays.corrector, head, served, path.errors, corrector.TARGET_RATE)
    for target in range(len(y)):
        arrays.network.known[head, target] |= not math.isnan(y[target])
    update_scaler(targets, head, y, False)


@inner
def _fit_to_class(arrays: Arrays, head: int, label: int, served: Doubles) -> None:
    """Fit all that follows the predictors to a classifier's label."""
    errors, known = arrays.path.errors, arrays.network.known[head]
    if arrays.config.blends:
        blend.fit_gains(arrays.blend, arrays.linear, known, head, arrays.path, arrays.work, label)
    if arrays.config.corrects:
        for output in range(len(errors)):
            errors[output] = (output == label) - served[VALUE, output]
        corrector.fit_gains(arrays.corrector, head, served, errors, corrector.CLASS_RATE)
        calibrator.fit_temperature(arrays.calibrator, head, served, errors)
    known[label] = 1


@inner
def _blend_errors(arrays: Arrays, head: int, y: Doubles) -> None:
    """Turn `path.errors` from the network's into the blend's."""
    errors, offset = arrays.path.errors, arrays.work.blend_offset
    if arrays.config.regression:
        for target in range(len(y)):
            errors[target] -= 0.0 if math.isnan(y[target]) else offset[target]
        return
    for output in range(len(errors)):
        errors[output] = network_output(arrays.path, output) + offset[output]
    softmax_in_place(errors, arrays.network.known[head])
    for output in range(len(errors)):
        errors[output] = (output == y[0]) - errors[output]


@inner
def learn(
    arrays: Arrays, head: int, origin: Origin, x: Doubles, y: Doubles, served: Doubles
) -> None:
    """Learn from one sample. `predict` has just run on `x`, and `served` is what the user got."""
    config, net, replay, born = arrays.config, arrays.network, arrays.replay, arrays.learned[0]
    arrays.work.head[0] = -1
    arrays.learned[0] += 1
    is_open = net.last_owner[head] == FREE

    if config.regression:
        _fit_to_targets(arrays, head, y, served)
    else:
        _fit_to_class(arrays, head, int(y[0]), served)
    drop_max = compare(config, net, arrays.targets, arrays.path, head, y)
    is_missed = not config.regression and arrays.path.errors[int(y[0])] > 0.5
    if config.blends:
        linear.count_sample(arrays.linear, config.regression, head, y, arrays.work.variance[0])
        _blend_errors(arrays, head, y)
    if config.corrects:
        corrector.note_residuals(arrays.corrector, head, arrays.path)
    if config.steps:
        step(config, net, arrays.path, head, drop_max, True)

    _put(arrays.latest, born % len(arrays.latest.born), x, y, head, born, origin)
    if not is_open:
        return
    update_scaler(arrays.inputs, head, x, True)
    if replay.span[1] < len(replay.order):
        _put(replay.samples, replay.order[replay.span[1]], x, y, head, born, origin)
        replay.span[1] += 1
    if config.steps:
        rehearse(arrays, born)
    if config.steps and is_missed and arrays.blend.rehearsed:
        _rehearse_latest(arrays, born)
