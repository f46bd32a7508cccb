"""Merging pools what copies of one base have learned.

The linear models add up exactly, since their precisions A = R'R and their sums B = R'Z do:

    A = A_base + sum(A_i - A_base)          B = B_base + sum(B_i - B_base)

That needs the same features. If a copy has been refitted, the one that has learned most gives its
linear model, and the others' replay buffers are added to that. The networks' means are averaged by
their precisions, and the replay buffers are pooled.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from streamcl.errors import BadInput
from streamcl.learner import replay_buffer
from streamcl.learner.anchors import UNITS_RATIO
from streamcl.learner.architecture import dense_names
from streamcl.learner.kernel.arrays import Samples, Scaler
from streamcl.learner.kernel.parts import Arrays
from streamcl.learner.kernel.scaling import HORIZON, inverse_spreads, pooled
from streamcl.learner.least_squares import LeastSquares
from streamcl.learner.posterior import Posterior
from streamcl.numerics.arrays import Doubles, Integers
from streamcl.numerics.bounds import LARGEST
from streamcl.schema.features import Features

PRECISION_SLACK = 5e-3  # By which rounding may leave a copy less certain than its base.
FIT_SPREAD = 0.1  # Of a target's; the gap between the predictors that a first share is worth.


class Learned(NamedTuple):
    """What a learner with one head has learned. No sample waits for the linear model."""

    features: Features
    labels: list[Any]
    arrays: Arrays
    network: Posterior
    linear: LeastSquares
    relevance: Doubles


class Copy:
    """A copy of the base, with the places of its columns, rows and outputs in the merged model."""

    def __init__(self, name: str, own: Learned, merged: Learned, tasks: Sequence[int]) -> None:
        self.name, self.own, self.tasks, self._merged = name, own, np.array(tasks), merged
        self.outputs = np.array([merged.labels.index(label) for label in own.labels])

    @cached_property
    def columns(self) -> Integers:
        own, merged = self.own.features, self._merged.features
        columns = np.zeros(len(own.names), np.int64)
        columns[list(own.numeric.values())] = [merged.numeric[name] for name in own.numeric]
        columns[list(own.categorical.values())] = [merged.categorical[n] for n in own.categorical]
        return columns

    @cached_property
    def rows(self) -> Integers:
        """Each first-layer row's place in the merged model, or -1 for a knot that it lacks."""
        own, merged = self.own.features, self._merged.features
        mine, theirs = self.own.arrays.encoding, self._merged.arrays.encoding
        rows = np.full(own.rows, -1)
        rows[[0, *own.categories.values()]] = [0, *map(merged.categories.get, own.categories)]
        for name, column in own.numeric.items():
            places = np.arange(1 + min(mine.knots[column], theirs.knots[merged.numeric[name]]))
            rows[mine.first_row[column] + places] = theirs.first_row[merged.numeric[name]] + places
        return rows

    @cached_property
    def samples(self) -> Samples:
        """The samples of its replay buffer, in the merged model's terms."""
        arrays, merged = self.own.arrays, self._merged.arrays
        own = arrays.replay.samples.rows(replay_buffer.held(arrays.replay))
        x, y = own.x[:, : len(self.columns)], own.y
        is_category = (arrays.encoding.first_row[: len(self.columns)] < 0) & (x > 0)
        x[is_category] = self.rows[x[is_category].astype(int)]
        xs = np.full((len(x), len(merged.work.x)), np.nan)
        xs[:, self.columns] = x
        ys = y if arrays.config.regression else self.outputs[y.astype(int)].astype(float)
        return own._replace(x=xs, y=ys, task=self.tasks[own.task])


class Pool(NamedTuple):
    """The samples that the merged linear model has yet to absorb, and its inputs' relevance."""

    samples: Samples
    relevance: Doubles


def merge_into(base: Learned, copies: Sequence[Copy]) -> Pool | None:
    """Add the copies to `base`, which has grown to hold them. A refusal leaves it spoiled."""
    arrays, since = base.arrays, int(base.arrays.learned[0])
    held = arrays.replay.samples.rows(replay_buffer.held(arrays.replay))
    _refuse_strangers(held, since, copies)
    _refuse_twins(base, copies)
    _merge_scaler(arrays.inputs, [(copy.own.arrays.inputs, copy.columns) for copy in copies])
    if arrays.config.regression:
        _merge_scaler(arrays.targets, [(copy.own.arrays.targets, copy.outputs) for copy in copies])
    adds_up = _merge_anchors(base, copies)
    _merge_networks(base, copies)
    _merge_counts(arrays, copies)
    parts = _new_samples(int(arrays.learned[0]), copies, since)
    replay_buffer.add(arrays, Samples.joined(parts))
    _forget_the_present(arrays, copies)
    if adds_up:
        _merge_linear(base, copies)
        return None
    main = int(np.argmax([copy.own.arrays.learned[0] for copy in copies]))
    parts[main] = held.rows(held.born < 0)
    return Pool(Samples.joined(parts), _take_linear(base, copies[main]))


def _not_a_copy(copy: Copy) -> BadInput:
    return BadInput(
        f"{copy.name} did not begin as a copy of this base, or the base has been taught since; "
        "give the base as it was when it was copied"
    )


def _refuse_strangers(held: Samples, since: int, copies: Sequence[Copy]) -> None:
    for copy in copies:
        _, ours, theirs = np.intersect1d(held.born, copy.samples.born, return_indices=True)
        agree = np.array_equal(held.x[ours], copy.samples.x[theirs], equal_nan=True)
        if copy.own.arrays.learned[0] < since or not agree:
            raise _not_a_copy(copy)


def _refuse_twins(base: Learned, copies: Sequence[Copy]) -> None:
    taught = [copy for copy in copies if copy.own.arrays.learned[0] > base.arrays.learned[0]]
    for first, second in combinations(taught, 2):
        one, other = first.own.linear, second.own.linear
        if np.array_equal(one.targets, other.targets) and np.array_equal(one.factor, other.factor):
            raise BadInput(
                f"{first.name} and {second.name} have learned the same samples, which would count "
                "twice; leave one out"
            )


def _merge_anchors(base: Learned, copies: Sequence[Copy]) -> bool:
    """Take the copies' median anchors, and say whether their sums are to be added up.

    With no replay buffer they must be. For a column that each copy anchored, that is approximate.
    """
    linear, inputs, has_buffer = base.arrays.linear, base.arrays.inputs, base.network.options.memory
    centres, inverses = np.full((2, len(copies), linear.centre.shape[1]), np.nan)
    is_base, is_same = linear.inverse[0] > 0, True
    for copy, centre, inverse in zip(copies, centres, inverses, strict=True):
        own, used = copy.own.arrays.linear, np.flatnonzero(copy.own.arrays.linear.inverse[0])
        centre[copy.columns[used]] = own.centre[0, used]
        inverse[copy.columns[used]] = own.inverse[0, used]
        is_same &= ((centre == linear.centre[0]) & (inverse == linear.inverse[0]))[is_base].all()
        is_same &= np.array_equal(copy.own.relevance, base.relevance)
        if not (is_same or has_buffer):
            raise _not_a_copy(copy)
        linear.absorbed_rows[0, copy.rows[np.flatnonzero(own.absorbed_rows[0])]] = True
    is_used = ~np.isnan(inverses).all(axis=0)
    linear.centred[0, is_used] = True
    linear.centre[0, is_used] = np.nanmedian(centres[:, is_used], axis=0)
    linear.inverse[0, is_used] = np.nanmedian(inverses[:, is_used], axis=0)
    differs = (abs(inverses - linear.inverse[0]) + abs(centres - linear.centre[0]) > 0).any(axis=0)
    left = np.sqrt(inputs.variance[0]) * linear.inverse[0] > UNITS_RATIO
    if is_same and (left | differs).sum() <= is_used.sum() / 2:
        return True
    if not has_buffer:
        raise BadInput(
            "the base's inputs were unlike the copies', and with memory=0 there are no samples to "
            "fit again; teach the base typical samples, not those of an idle machine"
        )
    return False


def _merge_linear(base: Learned, copies: Sequence[Copy]) -> None:
    factor, targets = base.linear.matrices(len(base.labels))
    precision, sums = (1 - len(copies)) * factor.T @ factor, (1 - len(copies)) * factor.T @ targets
    for copy in copies:
        own_factor, own_targets = copy.own.linear.matrices(len(copy.outputs))
        # Evidence only adds precision: A_base <= A_i, or else this norm is above 1.
        if np.linalg.norm(np.linalg.solve(own_factor.T, factor.T), 2) > 1 + PRECISION_SLACK:
            raise _not_a_copy(copy)
        precision += own_factor.T @ own_factor
        sums[:, copy.outputs] += own_factor.T @ own_targets
    lower = np.linalg.cholesky(precision).astype(np.float64)
    base.linear.assign(lower.T, np.linalg.solve(lower, sums).astype(np.float64))


def _take_linear(base: Learned, copy: Copy) -> Doubles:
    """Give the merged model this copy's linear model. Returns the relevance of its columns."""
    linear, own = base.arrays.linear, copy.own.arrays.linear
    used = np.flatnonzero(own.inverse[0])
    linear.centre[0, copy.columns[used]] = own.centre[0, used]
    linear.inverse[0, copy.columns[used]] = own.inverse[0, used]
    for name in ("level", "unit", "taught"):
        getattr(linear, name)[0] = 0
        getattr(linear, name)[0, copy.outputs] = getattr(own, name)[0]
    targets = np.zeros((base.linear.width, len(base.labels)))
    factor, targets[:, copy.outputs] = copy.own.linear.matrices(len(copy.outputs))
    base.linear.assign(factor, targets)
    relevance = np.ones(len(base.features.names) * bool(len(copy.own.relevance)))
    relevance[copy.columns[: len(copy.own.relevance)]] = copy.own.relevance
    return relevance


def _merge_scaler(merged: Scaler, parts: list[tuple[Scaler, Integers]]) -> None:
    counts, means, variances, changes = np.zeros((4, len(parts), merged.mean.shape[1]))
    for part, (own, at) in enumerate(parts):
        used = 0, slice(len(at))
        counts[part, at], changes[part, at] = own.samples[used], own.changes[used]
        means[part, at], variances[part, at] = own.mean[used], own.variance[used]
    merged.mean[0], merged.variance[0] = pooled(counts, means, variances)
    merged.inverse[0] = inverse_spreads(merged.mean[0], merged.variance[0])
    merged.samples[0], merged.changes[0] = np.minimum(counts.sum(axis=0), HORIZON), changes.max(0)


def _merge_networks(base: Learned, copies: Sequence[Copy]) -> None:
    options = base.network.options
    first, head = dense_names(options, 0)[0], dense_names(options, 0)[-1]
    for name in base.network.blocks:
        mu, sigma = base.network.view("mu", name), base.network.view("sigma", name)
        before = sigma.astype(float) ** -2
        weighted, total, gained = np.zeros((3, *mu.shape))
        for copy in copies:
            own_mu = copy.own.network.view("mu", name).astype(float)
            rows, units = (np.arange(size) for size in own_mu.shape)
            if name == first and options.network == "mlp":
                rows = copy.rows
            if name == head:
                units = copy.outputs
                if base.arrays.config.regression:
                    _restandardise(own_mu, copy.own.arrays.targets, base.arrays.targets)
            at = np.ix_(rows[rows >= 0], units)
            precision = copy.own.network.view("sigma", name)[rows >= 0].astype(float) ** -2
            weighted[at] += precision * own_mu[rows >= 0]
            total[at] += precision
            gained[at] += np.maximum(precision - before[at], 0)
        np.divide(weighted, total, out=mu, where=total > 0, casting="same_kind")
        sigma[:] = (before + gained) ** -0.5


def _restandardise(head: Doubles, old: Scaler, new: Scaler) -> None:
    """Make a regressor's head give the same values under other statistics of its targets."""
    head *= np.sqrt(old.variance[0]) * new.inverse[0]
    head[0] += (old.mean[0] - new.mean[0]) * new.inverse[0]


def _merge_counts(arrays: Arrays, copies: Sequence[Copy]) -> None:
    def totals(each: Arrays) -> tuple[Integers, ...]:
        return each.learned, each.scores.samples, each.linear.samples

    def by_output(each: Arrays) -> tuple[Integers, ...]:
        return each.scores.taught, each.linear.taught[0]

    for counts in (*totals(arrays), *by_output(arrays)):
        counts *= 1 - len(copies)
    for copy in copies:
        for counts, own in zip(totals(arrays), totals(copy.own.arrays), strict=True):
            counts += own
        for counts, own in zip(by_output(arrays), by_output(copy.own.arrays), strict=True):
            counts[copy.outputs] += own
        arrays.network.known[0, copy.outputs] |= copy.own.arrays.network.known[0]


def _new_samples(learned: int, copies: Sequence[Copy], since: int) -> list[Samples]:
    """Give the samples that the base lacks, as if the copies had all learned over the same time."""
    parts = [copy.samples.rows(copy.samples.born >= since) for copy in copies]
    for copy, part in zip(copies, parts, strict=True):
        stretch = (learned - since) / max(copy.own.arrays.learned[0] - since, 1)
        part.born[:] = since + (part.born - since) * stretch
    return parts


def _forget_the_present(arrays: Arrays, copies: Sequence[Copy]) -> None:
    """Drop the base's latest answers and errors, which say nothing about the merged model.

    A regressor starts with the copies' widest intervals, and their highest linear share.
    """
    arrays.scores.served[:] = np.nan
    arrays.corrector.live[:] = arrays.level_shift.records[:] = arrays.blend.gains[:] = 0
    arrays.blend.ages[:] = arrays.learned  # An average of networks is poor until it is rehearsed.
    if arrays.config.regression:
        own = [copy.own.arrays for copy in copies]
        arrays.calibrator.mean_error[:] = np.max([each.calibrator.mean_error for each in own], 0)
        arrays.calibrator.log_stretch[:] = np.mean([each.calibrator.log_stretch for each in own], 0)
        products, squares = np.array([each.blend.share_sums[0] for each in own]).T
        share = (products / squares.clip(1 / LARGEST)).max(axis=1)
        share = share.clip(0.5 if arrays.blend.rehearsed else 1, 1)
        worth = FIT_SPREAD**2 * arrays.targets.variance[0]
        arrays.blend.share_sums[0] = np.c_[share * worth, worth]
