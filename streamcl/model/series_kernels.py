"""These kernels keep a source's series on its steps, and forecast it.

Each lead of each target has a ridge regression of the change from the present value y:

    fit = y + w'x        (P + sum(u x x')) w = P w0 + sum(u x change)

x holds the learner's forecast of the change; the latest changes; EWMAs of the series, less y; for
each season its profiles at the lead's time, less y, and EWMAs of the departure from them; and terms
for the inputs that are known ahead. All are in the target's unit, so w has none. The weight
u = 1 / (|error| * mean |error|) makes the fit a median's, and lets the prior P count for less as
errors fall. The forecast lies between the fit and the best naive forecast, by their recent errors.
Its interval is a multiple of the mean error, which moves until it has the `COVERAGE`. It is
wider for a lead that lacks an input which is usually known ahead.
"""

import math
from typing import NamedTuple

from streamcl.numerics.arrays import Doubles, Integers
from streamcl.numerics.bounds import COVERAGE, LARGEST, bounded
from streamcl.numerics.jit import entry, inlined, inner

RATES = (0.3, 0.04, 0.005)  # Of the EWMAs, for each step.
PROFILE_RATE = 0.17  # For each pass through a slot.
ERROR_RATE, SCORE_RATE, PRIOR_RATE, COVERAGE_RATE = 0.02, 0.001, 0.1, 0.03
FADE = 1 / 5000  # Of a regression's sums, for each sample.
PRECISION = 10.0  # Of the prior of a weight, for one step ahead.
SOLVE_SAMPLES = 8
UNUSUAL = 2.5  # A slot's mean deviations, beyond which a pass moves its mean no further.
WILD = 4.0  # A value counts for at most so many times the furthest that its series lately strayed.
KNOWN_SPREADS, KNOWN_LEVELS = 10, 3  # Of the target, for a known input's departure by its range.
TRUSTED = 0.04  # By this much less error a fit counts in full, and by as much more not at all.

# The fields of `moments`, `cycles`, `profiles`, `issued` and `scores`.
COUNT, VALUE, LOW, HIGH, UNIT, UNIT_COUNT, SPREAD, FURTHEST, EXCESS, MEANS = range(10)
MOMENTS = MEANS + len(RATES)
SLOT_SUM, SLOT_COUNT, USUAL_DEVIATION, DEPARTURES, CYCLE_FIELDS = 0, 1, 2, 3, 6
LAST, MEAN, DEVIATION, PASSES, PROFILE_FIELDS = 0, 1, 2, 3, 4
FORECAST, LOWER, UPPER, STEP, FIT, NAIVE, TERMS = 0, 1, 2, 3, 4, 5, 10
SCORED, TAUGHT, SCALE, STRETCH, COVERED, ERROR, FIT_ERROR, NAIVE_ERRORS = range(8)
SCORE_FIELDS = NAIVE_ERRORS + TERMS - NAIVE
PLAIN_TERMS, SEASON_TERMS, KNOWN_TERMS = 7, 7, 3


class Plan(NamedTuple):
    """A plan holds what a model's sources share. The series are targets, then known inputs."""

    leads: Integers
    learned_leads: Integers
    """Those that the learner forecasts."""
    nearest: Integers
    """For each lead, a place in `learned_leads`."""
    columns: Integers
    """The channel of each series, or -1."""
    cells: Integers
    """For each of the learner's features: its channel, lag (-1 for a category) and target or -1."""
    categories: Doubles
    """The learner's value for each of the channels' categories."""
    priors: Doubles
    """[leads, targets, terms]: the sources' recent weights, from which a new source begins."""
    rows: Doubles
    """[2, features]: the learner's inputs for the present step, and for the one that is due."""
    label: Doubles
    """[1, learned leads * targets]: the label of the row that is due."""
    factor: Doubles
    """[terms, terms] of scratch."""


class Arrays(NamedTuple):
    """These are one source's arrays. Those by step are rings, and NaN is unknown."""

    history: Doubles
    """[steps, channels], with no gaps."""
    actual: Doubles
    """[steps, series], as measured or, for the coming steps, as known ahead."""
    moments: Doubles
    """[series, MOMENTS]. All but the present value are as of the step before."""
    cycles: Doubles
    """[seasons, series, CYCLE_FIELDS]"""
    profiles: Doubles
    """[seasons, slots, series, PROFILE_FIELDS]"""
    slots: Integers
    """[2 + leads, seasons]: of the step before, of the present step, and of each lead."""
    issued: Doubles
    """[steps, leads, targets, TERMS + terms]: the forecasts that wait for their truth."""
    scores: Doubles
    """[leads, targets, SCORE_FIELDS]"""
    sums: Doubles
    """[leads, targets, terms + 3, terms]: the lower half of sum(u x x'), sum(u x change), w0, w."""


@entry
def take_reading(plan: Plan, own: Arrays, reading: Doubles, step: int, steps: int) -> bool:
    """Take the reading of a step that is `steps` after the last, and fill the learner's rows.

    Returns whether the learner's label has a value.
    """
    size, horizon, targets = len(own.actual), plan.leads[-1], own.scores.shape[1]
    if steps:
        for series in range(len(own.moments)):
            _close_step(own, series, own.actual[(step - steps) % size, series])
        _open_steps(plan, own, reading, step, steps)
    for season in range(len(own.cycles)):
        own.slots[0, season] = own.slots[1, season]
    for channel in range(len(reading)):
        if not math.isnan(reading[channel]):
            own.history[step % size, channel] = bounded(reading[channel], LARGEST)
    has_label = False
    for series, channel in enumerate(plan.columns):
        if channel >= 0 and not math.isnan(reading[channel]):
            tamed = _tamed(own.moments[series], bounded(reading[channel], LARGEST))
            own.actual[step % size, series] = own.history[step % size, channel] = tamed
        y, moments = own.actual[step % size, series], own.moments[series]
        if math.isnan(y):
            continue
        if math.isnan(moments[VALUE]):
            moments[LOW] = moments[HIGH] = y
        moments[VALUE], moments[LOW], moments[HIGH] = y, min(moments[LOW], y), max(moments[HIGH], y)
        for place in range(len(plan.leads) if series < targets else 0):
            origin = step - plan.leads[place]
            issued = own.issued[origin % len(own.issued), place, series]
            if issued[STEP] == origin:
                _score(own.scores[place, series], issued, y)
    _describe(plan, own, step, plan.rows[0])
    _describe(plan, own, step - horizon, plan.rows[1])
    for place, lead in enumerate(plan.learned_leads):
        for target in range(targets):
            then = own.actual[(step - horizon) % size, target]
            change = own.actual[(step - horizon + lead) % size, target] - then
            unit = own.moments[target, UNIT]
            label = bounded(change / unit, LARGEST) if unit and change == change else math.nan
            plan.label[0, place * targets + target] = label
            has_label |= not math.isnan(label)
    return has_label


@inlined
def _tamed(moments: Doubles, y: float) -> float:
    """Bound a wild value, and keep the excess for the forecast. A lasting one raises the bound."""
    centre, limit = moments[MEANS + 1], WILD * moments[FURTHEST]
    is_wild = moments[COUNT] > 1 / RATES[1] and abs(y - centre) > limit > 0
    tamed = centre + bounded(y - centre, limit) if is_wild else y
    moments[EXCESS] = y - tamed
    return tamed


@inner
def _close_step(own: Arrays, series: int, y: float) -> None:
    """Add the value of the step that has ended, if it had one, to the means and the profiles."""
    moments = own.moments[series]
    if not math.isnan(y):
        moments[COUNT] += 1
        count, centre = moments[COUNT], moments[MEANS + 1]
        if count > 1:
            moments[FURTHEST] = max((1 - FADE) * moments[FURTHEST], abs(y - centre))
            moments[SPREAD] += max(RATES[2], 1 / (count - 1)) * (abs(y - centre) - moments[SPREAD])
            moments[UNIT_COUNT] += 1
            moments[UNIT] += (abs(y - centre) - moments[UNIT]) / moments[UNIT_COUNT]
        for k, rate in enumerate(RATES):
            moments[MEANS + k] += max(rate, 1 / count) * (y - moments[MEANS + k])
    mean = y
    for season in range(len(own.cycles)):
        cycle, slot = own.cycles[season, series], own.slots[0, season]
        if slot < 0:
            continue
        profile = own.profiles[season, slot, series]
        mean = _or(profile[MEAN], mean)
        if not math.isnan(y):
            for k, rate in enumerate(RATES):
                cycle[DEPARTURES + k] += rate * (y - mean - cycle[DEPARTURES + k])
            cycle[SLOT_SUM] += y
            cycle[SLOT_COUNT] += 1
        if slot != own.slots[1, season] and cycle[SLOT_COUNT]:
            value = cycle[SLOT_SUM] / cycle[SLOT_COUNT]
            cycle[SLOT_SUM] = cycle[SLOT_COUNT] = 0
            _update_profile(profile, cycle, value)


@inlined
def _update_profile(profile: Doubles, cycle: Doubles, value: float) -> None:
    """Add a pass through a slot. The mean follows an unusual one, as a holiday's, only so far."""
    profile[LAST], profile[PASSES] = value, _or(profile[PASSES], 0.0) + 1
    if profile[PASSES] == 1:
        profile[MEAN] = value
        return
    miss, usual = value - profile[MEAN], cycle[USUAL_DEVIATION]
    deviation = _or(profile[DEVIATION], usual or abs(miss))
    if usual:
        miss = bounded(miss, UNUSUAL * (deviation + 0.2 * usual))
    profile[MEAN] += max(PROFILE_RATE, 1 / profile[PASSES]) * miss
    profile[DEVIATION] = deviation + PROFILE_RATE * (abs(miss) - deviation)
    cycle[USUAL_DEVIATION] += (RATES[1] / 4 if usual else 1) * (abs(value - profile[MEAN]) - usual)


@inner
def _open_steps(plan: Plan, own: Arrays, reading: Doubles, step: int, steps: int) -> None:
    """Begin the steps up to `step`. In a gap a number follows a line, and a category stays."""
    size = len(own.actual)
    for back in range(min(steps, size)):
        own.actual[(step + plan.leads[-1] - back) % size] = math.nan
    for back in range(min(steps, len(own.issued))):
        own.issued[(step - back) % len(own.issued), :, :, :FIT] = math.nan
    for cell in plan.cells:
        if cell[1] <= 0:
            before, now = own.history[(step - steps) % size, cell[0]], reading[cell[0]]
            slope = 0.0 if cell[1] or math.isnan(now) else (bounded(now, LARGEST) - before) / steps
            for back in range(min(steps, size)):
                own.history[(step - back) % size, cell[0]] = before + slope * (steps - back)


@inner
def _describe(plan: Plan, own: Arrays, step: int, row: Doubles) -> None:
    """Write the learner's features: each channel's value, and its changes over some lags."""
    size = len(own.history)
    now = step % size
    for feature in range(len(row)):
        channel, lag, target = plan.cells[feature]
        value = own.history[now, channel]
        if lag > 0:
            value -= own.history[now - lag, channel]
            if target >= 0 and own.moments[target, UNIT] and not math.isnan(value):
                value = bounded(value / own.moments[target, UNIT], LARGEST)
        elif lag < 0 and value >= 0:
            value = plan.categories[int(min(value, len(plan.categories) - 1))]
        row[feature] = value


@inner
def _score(scores: Doubles, issued: Doubles, y: float) -> None:
    scores[SCORED] += 1
    rate, error = max(SCORE_RATE, _young_rate(scores[SCORED])), abs(y - issued[FORECAST])
    is_covered = issued[LOWER] <= y <= issued[UPPER]
    scores[ERROR] += rate * (error - scores[ERROR])
    scores[COVERED] += rate * (is_covered - scores[COVERED])
    for k in range(TERMS - NAIVE):
        scores[NAIVE_ERRORS + k] += rate * (abs(y - issued[NAIVE + k]) - scores[NAIVE_ERRORS + k])
    scores[SCALE] += max(ERROR_RATE, 1 / scores[SCORED]) * (error - scores[SCALE])
    scores[FIT_ERROR] += rate * (abs(y - issued[FIT]) - scores[FIT_ERROR])
    scores[STRETCH] = bounded(scores[STRETCH] + COVERAGE_RATE * (COVERAGE - is_covered), 1.5)


@inner
def _regress(plan: Plan, own: Arrays, place: int, target: int, issued: Doubles, y: float) -> None:
    scores, sums, x = own.scores[place, target], own.sums[place, target], issued[TERMS:]
    terms, scale = len(x), max(scores[ERROR], 0.003 * own.moments[target, SPREAD], 1e-100)
    weight = 1 / (scale * max(abs(y - issued[FIT]), 0.2 * scale))
    for i in range(terms):
        weighted, row = weight * x[i], sums[i]
        for j in range(i + 1):
            row[j] += weighted * x[j]
        sums[terms, i] += weighted * (y - issued[NAIVE])
    scores[TAUGHT] += 1
    if (int(scores[TAUGHT]) + place) % SOLVE_SAMPLES == 0:
        keep = (1 - max(FADE, _young_rate(scores[TAUGHT] + 100))) ** SOLVE_SAMPLES
        _solve(sums, PRECISION * math.sqrt(plan.leads[place]), keep, plan.factor)
        prior = plan.priors[place, target]
        for i in range(terms):
            prior[i] += PRIOR_RATE * (sums[terms + 2, i] - prior[i])


@inner
def _solve(sums: Doubles, precision: float, keep: float, factor: Doubles) -> None:
    """Find the weights by Cholesky's method, and fade the sums."""
    terms = sums.shape[1]
    weights = sums[terms + 2]
    for i in range(terms):
        ridge = precision + 1e-9 * sums[i, i]
        for j in range(i + 1):
            rest = sums[i, j]
            for k in range(j):
                rest -= factor[i, k] * factor[j, k]
            factor[i, j] = rest / factor[j, j] if j < i else math.sqrt(max(rest, 0) + ridge)
            sums[i, j] *= keep
        rest = sums[terms, i] + precision * sums[terms + 1, i]
        for k in range(i):
            rest -= factor[i, k] * weights[k]
        weights[i] = rest / factor[i, i]
        sums[terms, i] *= keep
    for i in range(terms - 1, -1, -1):
        for k in range(i + 1, terms):
            weights[i] -= factor[k, i] * weights[k]
        weights[i] /= factor[i, i]


@entry
def forecast(plan: Plan, own: Arrays, step: int, learned: Doubles, learns: bool) -> bool:
    """Issue a step's forecasts, and then learn from those that its reading settles, if any.

    `learned` is the learner's answer to the step's row. Returns whether it did learn.
    """
    _issue(plan, own, step, learned)
    has_learned = False
    for place, lead in enumerate(plan.leads):
        for target in range(own.scores.shape[1]):
            issued = own.issued[(step - lead) % len(own.issued), place, target]
            y = own.actual[step % len(own.actual), target]
            if issued[STEP] == step - lead and not math.isnan(y):
                issued[STEP], has_learned = math.nan, learns
                if learns:
                    _regress(plan, own, place, target, issued, y)
    return has_learned


@inner
def _issue(plan: Plan, own: Arrays, step: int, learned: Doubles) -> None:
    size, targets = len(own.actual), own.scores.shape[1]
    for place in range(len(plan.leads)):
        for target in range(targets):
            issued, moments = own.issued[step % len(own.issued), place, target], own.moments[target]
            y, x, scores = moments[VALUE], issued[TERMS:], own.scores[place, target]
            issued[:] = 0
            x[0] = _or(learned[plan.nearest[place] * targets + target], 0.0) * moments[UNIT]
            for k, rate in enumerate(RATES):
                before = own.history[(step - 1 - k) % size, plan.columns[target]] if y == y else y
                x[1 + k] = _or(y - before, 0.0)
                x[4 + k] = (1 - rate) * (moments[MEANS + k] - y) if moments[COUNT] else 0.0
            level, spread = _seasonal_terms(own, place, target, issued)
            fit, weights, unknown = y, own.sums[place, target, -1], 0.0
            for known in range(targets, len(own.moments)):
                first = len(x) - KNOWN_TERMS * (len(own.moments) - known)
                value = own.actual[(step + plan.leads[place]) % size, known]
                _known_terms(own, place, known, value, level, moments[SPREAD], x[first:])
                if math.isnan(value):
                    unknown += _usual_effect(own, known, level, moments[SPREAD], weights[first:])
            for i in range(len(x)):
                fit += weights[i] * x[i]
            half = 2.2 * max(math.exp(scores[STRETCH]) * scores[SCALE] * spread, unknown)
            if scores[SCORED] < 1 / ERROR_RATE:  # Few errors say little, so the range stands in.
                doubt = moments[HIGH] - moments[LOW] or max(abs(y), 1.0)
                half += doubt / (1 + scores[SCORED] / 4) ** 2
            issued[FIT], excess = fit, moments[EXCESS]
            best = 0  # `argmin` would load the compiler's library at every start.
            for k in range(TERMS - NAIVE):
                best = k if scores[NAIVE_ERRORS + k] < scores[NAIVE_ERRORS + best] else best
            naive, naive_error = issued[NAIVE + best], scores[NAIVE_ERRORS + best]
            gain = 1 - scores[FIT_ERROR] / naive_error if naive_error else -1.0
            gain = gain if scores[SCORED] else 1.0  # A new source trusts the weights of others.
            fit = naive + (0.5 + bounded(gain / TRUSTED, 1.0) / 2) * (fit - naive) + excess
            half += abs(excess)
            floor = 0.0 if moments[LOW] >= 0 and y + excess >= 0 else -math.inf
            issued[FORECAST] = max(fit, floor)
            issued[LOWER], issued[UPPER] = max(fit - half, floor), max(fit, floor) + half
            teaches = not excess and not math.isnan(own.actual[step % size, target])
            issued[STEP] = step if teaches else math.nan


@inlined
def _seasonal_terms(own: Arrays, place: int, target: int, issued: Doubles) -> tuple[float, float]:
    """Write the seasons' terms and naive forecasts. An empty slot takes the shorter season's value.

    Returns the profile at the lead's time, and how its deviation compares with the usual one.
    """
    y, spread = own.moments[target, VALUE], 1.0
    last, mean, present = y, y, y
    for field in range(NAIVE, TERMS):
        issued[field] = y
    for season in range(len(own.cycles)):
        now, then = own.slots[1, season], own.slots[2 + place, season]
        profile, cycle = own.profiles[season, then, target], own.cycles[season, target]
        first = TERMS + PLAIN_TERMS + season * SEASON_TERMS
        x = issued[first:]
        last = y if now == then else _or(profile[LAST], last)
        if not math.isnan(profile[MEAN]):
            mean, present = profile[MEAN], _or(own.profiles[season, now, target, MEAN], y)
        issued[NAIVE + 1 + season] = last
        x[0], x[1], x[2] = last - y, mean - y, y - present
        for k, rate in enumerate(RATES):
            x[3 + k] = (1 - rate) * cycle[DEPARTURES + k] + rate * (y - present)
        size = abs(present) + 0.3 * own.moments[target, SPREAD]
        if size > 0:
            x[6] = bounded((y - present) / size, 2.0) * abs(mean)
        if not season and cycle[USUAL_DEVIATION]:
            spread = 0.2 + 0.8 * min(_or(profile[DEVIATION] / cycle[USUAL_DEVIATION], 1.0), 4.0)
    return mean, spread


@inlined
def _known_terms(
    own: Arrays, place: int, known: int, value: float, level: float, spread: float, x: Doubles
) -> None:
    """Write an input's departure from its profile: at the lead's time, as a share, and now."""
    moments = own.moments[known]
    usual = present = moments[MEANS + 2]
    for season in range(len(own.cycles)):
        usual = _or(own.profiles[season, own.slots[2 + place, season], known, MEAN], usual)
        present = _or(own.profiles[season, own.slots[1, season], known, MEAN], present)
    unit = moments[HIGH] - moments[LOW]
    if unit > 0 and not math.isnan(value):
        departure = bounded((value - usual) / unit, 2.0)
        x[0], x[1] = KNOWN_SPREADS * departure * spread, KNOWN_LEVELS * departure * level
        x[2] = KNOWN_SPREADS * (moments[VALUE] - present) / unit * spread


@inlined
def _usual_effect(own: Arrays, known: int, level: float, spread: float, weights: Doubles) -> float:
    """Find how far an input usually moves the fit, which is the error to expect without it."""
    moments = own.moments[known]
    departure, unit = moments[SPREAD], moments[HIGH] - moments[LOW]
    for season in range(len(own.cycles)):
        departure = own.cycles[season, known, USUAL_DEVIATION] or departure
    slope = KNOWN_SPREADS * weights[0] * spread + KNOWN_LEVELS * weights[1] * level
    return float(abs(slope) * departure / unit) if unit > 0 else 0.0


@inlined
def _young_rate(count: float) -> float:
    """The rate of a mean that weighs sample n by n^3, as early ones came before much was known."""
    return 4 / (count + 3)


@inlined
def _or(value: float, otherwise: float) -> float:
    return otherwise if math.isnan(value) else value
