"""The linear model is Bayesian regression on random features: the predictor that forgets nothing.

Its posterior is exact, holds no sample, and does not depend on their order. `kernel.linear`
predicts with it, and this module has it absorb the latest samples in blocks that fall due by count.
A block is worked in while the next one's samples come, and shows at a fixed count after its end.

The features must not change under the sums, so new anchors mean a new posterior. A young head is
refitted at once, from the latest samples. After that a `candidate` is fitted in steps: at each
doubling while the replay buffer holds every sample, and later when an input has left its anchors.
"""

import math
from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np

from streamcl.learner import candidate, replay_buffer
from streamcl.learner.anchors import anchor_all, anchor_late, has_left, robust_statistics
from streamcl.learner.candidate import Candidate
from streamcl.learner.deferred import Deferred, Work, finished
from streamcl.learner.kernel.arrays import FREE, Samples
from streamcl.learner.kernel.parts import Arrays
from streamcl.learner.least_squares import LeastSquares
from streamcl.learner.linear_head import Head
from streamcl.learner.random_features import Projection
from streamcl.learner.rare_classes import rare_class_terms
from streamcl.learner.relabelling import fold_in_place
from streamcl.learner.shapes import aligned_empty
from streamcl.numerics.arrays import Doubles, Floats, Integers, State, from_ring
from streamcl.numerics.sampling import evenly
from streamcl.schema.features import Features
from streamcl.schema.options import Options

ANCHORED_AT = 256  # Samples, after which a head is no longer refitted at once.
FIRST_CANDIDATE = 768  # Samples.
CHECK_EVERY, CHECK_AT = 256, 124  # The anchors are checked on a sample that has no other work.
CHECKS_FAILED = 2  # So many in a row call for a candidate.
PAUSE_MAX = 100_000  # Samples, after a candidate for such a cause.
CANDIDATE_PACE = 3  # Steps for each sample.
JUDGED_ROWS = 512  # Whose leave-one-out error chooses between two fits.
# A block is this many times fewer than the samples so far. Larger ones are quicker, but the class
# that was taught last then waits longer: at twice these, runs of classes lose 2 to 4 points.
BLOCK_SHARE, BLOCK_MAX = 16, 64
LAG_SHARE = 9 / 16  # Of a block. A longer lag makes shorter steps, and staler answers.
BLOCK_STEPS = 36  # Of all the work on a block.


def linear_values(options: Options, features: Features, outputs: int, heads: int) -> int:
    """Count the numbers that the linear model holds."""
    inputs, width = len(features.numeric) + len(features.categories), options.random_features
    return width * (inputs + heads * (width // 2 + 2 * outputs))


def output_counts(arrays: Arrays, ys: Doubles) -> Integers:
    """Count the labels of each class, or those that have each target."""
    if arrays.config.regression:
        return np.asarray(np.count_nonzero(~np.isnan(ys), axis=0))
    return np.bincount(ys[:, 0].astype(int), minlength=len(arrays.scores.taught))


class _Block(NamedTuple):
    """One head's samples that are being absorbed. It is stored by the fields' names."""

    numbers: Integers
    goals: Floats


class _Solution(NamedTuple):
    """A posterior, and what the kernels need of it."""

    posterior: LeastSquares
    weights: Floats
    whitening: Floats


@cache
def _block_size(age_bits: int) -> int:
    """Size the blocks of a head whose age in samples has so many bits."""
    return min(max((1 << age_bits) // (2 * BLOCK_SHARE), 1), BLOCK_MAX)


@lru_cache(maxsize=64)
def _lag(age: int) -> int:
    """Count the samples from the end of a block, at this age of its head, until it shows."""
    return int(LAG_SHARE * _block_size(max(age, 0).bit_length()))


class LinearModel:
    """The linear model's posteriors, one for each head that has absorbed samples."""

    def __init__(self, options: Options, projection: Projection) -> None:
        self._has_candidates = options.memory > 0 and options.scale and not options.multi_head
        self._projection = projection
        self.posteriors: dict[int, LeastSquares] = {}
        self._rounded: dict[int, Floats] = {}  # The factors of those that have been asked for.
        self.absorbed = 0  # How many of the learned samples, with those in `_blocks`.
        self._start = 0  # The count of learned samples when the newest head was added.
        self._blocks: dict[int, _Block] = {}
        self._work: Deferred[dict[int, _Solution]] | None = None
        self._pace = 0  # Steps of it for each sample.
        self._round: Deferred[Candidate] | None = None
        self._doubling = FIRST_CANDIDATE  # The count at which a candidate is next due, or 0.
        self._failed = 0  # Checks in a row. It is below 0 during a pause.

    def room(self, learned: int) -> int:
        """Count the samples that may be learned before `maintain` has work to do."""
        block = _block_size((age := learned - self._start).bit_length())
        room = min(block - age % block, (CHECK_AT - learned - 1) % CHECK_EVERY + 1)
        shows_at = self.absorbed + _lag(self.absorbed - self._start)
        return min(room, shows_at - learned) if self._blocks else room

    def rounded_factor(self, head: int) -> Floats:
        """Give R as float32. Reading it takes most of a variance's time."""
        if (factor := self._rounded.get(head)) is None:
            factor = aligned_empty(*self.posteriors[head].factor.shape, dtype=np.float32)
            factor[:] = self.posteriors[head].factor
            self._rounded[head] = factor
        return factor

    def advance(self, samples: int) -> None:
        """Do so many samples' share of the work on the last block. No answer changes."""
        if self._work:
            self._work.advance(samples * self._pace)
        if self._round:
            self._round.advance(samples * CANDIDATE_PACE)

    def maintain(self, arrays: Arrays, reference: Arrays) -> None:
        learned = int(arrays.learned[0])
        if learned % CHECK_EVERY == CHECK_AT and learned > ANCHORED_AT and not self._round:
            self._check_anchors(arrays)
        if (learned - self._start) % _block_size((learned - self._start).bit_length()) == 0:
            self._finish(arrays)
            unfinished = self._end_round(arrays)
            block = learned - self.absorbed
            self._end_block(arrays, reference)
            self._begin_round(Head(arrays, reference, 0), unfinished, block)
        if learned >= self.absorbed + _lag(self.absorbed - self._start):
            self._finish(arrays)

    def resume(self, arrays: Arrays, reference: Arrays) -> None:
        """Begin the work on the last block, or begin it again in new arrays."""
        work = partial(_absorbing, arrays, reference, dict(self.posteriors), self._blocks)
        self._work = Deferred(work) if self._blocks else None
        left = self.absorbed + _lag(self.absorbed - self._start) - int(arrays.learned[0])
        self._pace = math.ceil(len(self._blocks) * BLOCK_STEPS / max(left, 1))

    def begin_head(self, arrays: Arrays) -> None:
        """Make the blocks small again, for a head that knows nothing."""
        self._finish(arrays)
        self._start = int(arrays.learned[0])

    def absorb(self, arrays: Arrays, reference: Arrays) -> None:
        """Take in all the samples that wait, at once. Any candidate begins again."""
        self._round = None
        self._end_block(arrays, reference)
        self._finish(arrays)

    def add(self, arrays: Arrays, reference: Arrays, head: int, samples: Samples) -> None:
        """Absorb samples that have been counted, at once."""
        own = Head(arrays, reference, head)
        for first in range(0, len(samples.x), ANCHORED_AT):
            xs, ys = (part[first : first + ANCHORED_AT] for part in (samples.x, samples.y))
            self.posteriors[head] = finished(
                own.adding(self.posteriors[head], xs, own.goals(xs, ys))
            )
        self.publish(arrays, head)

    def recount(self, learned: int) -> None:
        """Take a new count of the learned samples, none of which waits."""
        self.absorbed, self._start = learned, min(self._start, learned)

    def adjust(self, arrays: Arrays, reference: Arrays, samples: Samples, sign: int) -> None:
        """Add samples to the sums or take them out: A <- A + sign H'H and B <- B + sign H'Y."""
        linear = arrays.linear
        for head in self.posteriors.keys() & set(samples.head.tolist()):
            own, posterior = samples.rows(samples.head == head), self.posteriors[head]
            features, goals = Head(arrays, reference, head).matrices(posterior, own)
            factor, targets = posterior.matrices(goals.shape[1])
            try:
                lower = np.linalg.cholesky(factor.T @ factor + sign * features.T @ features)
            except np.linalg.LinAlgError:  # They were absorbed as other features, or not at all.
                continue
            sums = factor.T @ targets + sign * features.T @ goals
            posterior.assign(lower.T.astype(float), np.linalg.solve(lower, sums).astype(float))
            linear.samples[head] += sign * len(own.y)
            linear.taught[head] += sign * output_counts(arrays, own.y)
            self.publish(arrays, head)

    def leave_one_out(self, arrays: Arrays, reference: Arrays, samples: Samples) -> float:
        """Sum the absolute leave-one-out residuals of some of these absorbed samples."""
        total, samples = 0.0, samples.rows(evenly(np.arange(len(samples.y)), JUDGED_ROWS))
        for number, posterior in self.posteriors.items():
            head, own = Head(arrays, reference, number), samples.rows(samples.head == number)
            errors = finished(head.left_out(posterior, own.x, head.goals(own.x, own.y)))
            total += abs(
                errors * (arrays.linear.unit[number] if arrays.config.regression else 1)
            ).sum()
        return total

    def publish(self, arrays: Arrays, head: int) -> None:
        """Give the kernels the head's posterior, in which no sample waits."""
        arrays.linear.absorbed[head] = arrays.linear.taught[head]
        self._show(arrays, head, finished(_solving(arrays, self.posteriors[head])))

    def merge_classes(self, arrays: Arrays, old: int, new: int) -> None:
        """Give each head the posterior that merged labels would. Z is linear in the targets."""
        for head, posterior in self.posteriors.items():
            factor, targets = posterior.matrices(arrays.linear.taught.shape[1] + 1)
            fold_in_place(targets.T, old, new)
            posterior.assign(factor, targets)
            self.publish(arrays, head)

    def state(self) -> State:
        return {
            "absorbed": self.absorbed,
            "start": self._start,
            "founding_rows": self._projection.founding_rows,
            "relevance": self._projection.relevance.copy(),
            "doubling": self._doubling,
            "failed": self._failed,
            "candidate": self._round.result().state() if self._round else None,
            "blocks": {str(head): block._asdict() for head, block in self._blocks.items()},
            "posteriors": {
                str(head): each.share() for head, each in sorted(self.posteriors.items())
            },
        }

    def restore(self, state: State, arrays: Arrays, reference: Arrays) -> None:
        self.absorbed, self._start = int(state["absorbed"]), int(state["start"])
        learned = int(arrays.learned[0])
        if not (
            0 <= learned - self.absorbed <= len(arrays.latest.x) // 2
            and 0 <= self._start <= learned
        ):
            raise ValueError("the linear model's counters contradict the others")
        self._projection.redraw(int(state["founding_rows"]))
        self._projection.adopt(np.array(state["relevance"], float))
        self._doubling, self._failed = int(state["doubling"]), int(state["failed"])
        if state["candidate"]:
            stored = Candidate.from_state(state["candidate"], len(arrays.work.features))
            self._round = Deferred.done(stored)
        for head in np.flatnonzero(arrays.linear.absorbed.any(axis=1)).tolist():
            posterior = self.posteriors[head] = LeastSquares(len(arrays.work.features))
            posterior.restore(state["posteriors"][str(head)])
            finished(posterior.inverting(arrays.linear.whitening[head]))
        for head, stored in state["blocks"].items():
            numbers, goals = np.array(stored["numbers"], int), np.array(stored["goals"], "f4")
            fits = goals.ndim == 2 and goals.shape[1] <= arrays.linear.taught.shape[1]
            if not (fits and numbers.shape == goals.shape[:1] and int(head) in self.posteriors):
                raise ValueError("the linear model's last block does not fit it")
            self._blocks[int(head)] = _Block(numbers, goals)
        if self._blocks and learned >= self.absorbed + _lag(self.absorbed - self._start):
            raise ValueError("the linear model's last block is overdue")
        self.resume(arrays, reference)

    def _end_block(self, arrays: Arrays, reference: Arrays) -> None:
        """Begin on the samples that wait, but for those of tasks that pruning has frozen."""
        self._finish(arrays)
        latest, learned = arrays.latest, int(arrays.learned[0])
        numbers, self.absorbed = np.arange(self.absorbed, learned), learned
        rows = numbers % len(latest.head)
        heads = latest.head[rows]
        for head in sorted(set(heads.tolist())):
            if arrays.network.last_owner[head] != FREE:
                continue
            own = np.flatnonzero(heads == head)
            if len(held := _rows_to_refit(arrays, head, len(own))):
                self._refit(arrays, reference, head, latest.rows(held))
                continue
            xs, ys = latest.x.take(rows[own], 0), latest.y.take(rows[own], 0)
            anchor_late(arrays, head, xs)
            self._blocks[head] = _Block(numbers[own], Head(arrays, reference, head).goals(xs, ys))
        self.resume(arrays, reference)

    def _refit(self, arrays: Arrays, reference: Arrays, head: int, samples: Samples) -> None:
        """Anchor a young head at the running statistics, and fit it anew to all its samples."""
        anchor_all(arrays, head, len(samples.x))
        if self.posteriors.keys() <= {head}:  # All heads share the projection.
            usual = arrays.inputs.samples[head] >= len(samples.x) / 2
            self._projection.redraw(1 + int(arrays.encoding.first_row[usual].max(initial=0)))
        self.posteriors[head] = LeastSquares(len(arrays.work.features))
        self.add(arrays, reference, head, samples)

    def _begin_round(self, live: Head, unfinished: Candidate | None, block: int) -> None:
        if unfinished:
            posterior, projection = self.posteriors[0], self._projection
            self._round = Deferred(
                candidate.next_round(unfinished, live, posterior, projection, block)
            )
        elif self._has_candidates and self._is_due(live.arrays):
            self._round = Deferred(
                candidate.first_round(live, self.posteriors[0], self._projection.columns, block)
            )

    def _is_due(self, arrays: Arrays) -> bool:
        has_doubled = 0 < self._doubling <= self.absorbed == int(arrays.replay.span[1])
        return has_doubled or self._failed >= CHECKS_FAILED

    def _check_anchors(self, arrays: Arrays) -> None:
        if self._has_candidates:
            anchors, xs = (arrays.linear.centre[0], arrays.linear.inverse[0]), arrays.latest.x
            has_moved = has_left(*robust_statistics(xs[:: len(xs) // 32]), *anchors).any()
            self._failed = self._failed + 1 if self._failed < 0 or has_moved else 0

    def _end_round(self, arrays: Arrays) -> Candidate | None:
        """Take the round's result, and return it unless it has been judged in full."""
        found, self._round = self._round.result() if self._round else None, None
        if not found or found.judged < candidate.JUDGED_ROUNDS:
            return found
        if self._failed >= CHECKS_FAILED:
            self._failed = -(min(self.absorbed, PAUSE_MAX) // CHECK_EVERY)
        elif found.advantage <= 0:
            self._doubling = 0
        while 0 < self._doubling <= self.absorbed:
            self._doubling *= 2
        if found.advantage > 0:
            linear, past = arrays.linear, arrays.replay.samples
            candidate.set_anchors(arrays, found.anchors)
            self._projection.adopt(found.relevance)
            rows = replay_buffer.held(arrays.replay)
            counts = output_counts(arrays, past.y[rows[past.born[rows] < found.until]])
            linear.taught[0] += counts - linear.absorbed[0]
            linear.absorbed[0] = counts
            self._show(arrays, 0, finished(_solving(arrays, found.posterior)))
        return None

    def _finish(self, arrays: Arrays) -> None:
        for head, solution in self._work.result().items() if self._work else ():
            goals = self._blocks[head].goals
            counts = (goals == goals if arrays.config.regression else goals).sum(0, dtype=int)
            arrays.linear.absorbed[head, : len(counts)] += counts
            self._show(arrays, head, solution)
        self._blocks, self._work = {}, None

    def _show(self, arrays: Arrays, head: int, solution: _Solution) -> None:
        linear = arrays.linear
        self.posteriors[head], linear.weights[head], linear.whitening[head] = solution
        self._rounded.pop(head, None)
        if not arrays.config.regression:
            terms = rare_class_terms(solution.posterior, linear.absorbed[head])
            arrays.blend.class_scales[head], arrays.blend.class_offsets[head] = terms
        arrays.work.head[0] = -1


def _absorbing(
    arrays: Arrays, reference: Arrays, before: dict[int, LeastSquares], blocks: dict[int, _Block]
) -> Work[dict[int, _Solution]]:
    """The ring of the latest samples still holds a block when it is to show."""
    solutions = {}
    for head, (numbers, goals) in blocks.items():
        xs = from_ring(arrays.latest.x, numbers)
        posterior = yield from Head(arrays, reference, head).adding(before[head], xs, goals)
        solutions[head] = yield from _solving(arrays, posterior)
    return solutions


def _solving(arrays: Arrays, posterior: LeastSquares) -> Work[_Solution]:
    weights, whitening = map(np.empty_like, (arrays.linear.weights[0], arrays.linear.whitening[0]))
    yield from posterior.solving(weights)
    yield from posterior.inverting(whitening)
    return _Solution(posterior, weights, whitening)


def _rows_to_refit(arrays: Arrays, head: int, waiting: int) -> Integers:
    """Find a young head's samples, if their count has just doubled and all are among the latest."""
    count = int(arrays.linear.samples[head])
    if count - waiting < ANCHORED_AT and count.bit_length() > (count - waiting).bit_length():
        held = np.flatnonzero(arrays.latest.head[: arrays.learned[0]] == head)
        if len(held) == count:
            return held
    return np.empty(0, np.int64)
