"""Which samples are held out from training: the probes, and the validation set for pruning."""

from bisect import bisect_left

import numpy as np

from streamcl.learner import Learner
from streamcl.measures.scores import errors_on, losses
from streamcl.numerics.arrays import Doubles, State, renumbered, widened
from streamcl.schema.options import Options

PAGE = 1024  # Sample numbers that are drawn for at a time.
SERIES = 8192  # With the seed, this names the series of draws.
VALIDATION_SHARE = 0.05
VALIDATION_MAX = 500  # The latest ones are kept.
VALIDATION_MIN = 20  # With fewer, pruning falls back on `keep_share`.
SPARED = 20  # The first samples of a class, a target or a task are never held out.
CLASS_PROBE_STEP = 4  # After those, one in so many is a class probe, until there are enough.


class HoldoutSampler:
    """A sampler that picks the probes and the validation set by sample number and seed alone."""

    def __init__(self, options: Options) -> None:
        self._probe_share = options.probe_share
        self._share = options.probe_share + VALIDATION_SHARE * (options.prune_drop is not None)
        self._page, self._bits = -1, np.random.PCG64([options.seed, SERIES, 0])

    def until_next(self, sample: int) -> int:
        """How many samples in a row, from this one on, are certainly not picked."""
        place = self._turn_to(sample)
        return self._picked[bisect_left(self._picked, place)] - place

    def is_probe(self, sample: int) -> bool:
        """Whether a picked sample is a probe. If not, it is for validation."""
        place = self._turn_to(sample)
        return bool(self._draws[place] < self._probe_share)

    def _turn_to(self, sample: int) -> int:
        page, place = divmod(sample, PAGE)
        if page != self._page:
            if skipped := page - self._page - 1:
                self._bits.advance(skipped * PAGE % 2**128)
            self._page, self._draws = page, np.random.Generator(self._bits).random(PAGE)
            self._picked: list[int] = [*(self._draws < self._share).nonzero()[0].tolist(), PAGE]
        return place


class ClassSampler:
    """A sampler that picks class probes by each class's own count, so that a rare one has some."""

    def __init__(self, learner: Learner) -> None:
        options = learner.options
        self._learner = learner
        wanted = options.class_probes if options.probe_share and not learner.regression else 0
        self._end = wanted and SPARED + CLASS_PROBE_STEP * wanted
        self._picked = range(SPARED + 1, self._end, CLASS_PROBE_STEP)

    def picks(self, y: Doubles) -> bool:
        """Whether the next sample, with this label, is a class probe."""
        return self._end > 0 and self._learner.scores.taught.item(int(y.item(0))) in self._picked

    def until_picked(self, ys: Doubles) -> int:
        """How many of these labels come before the first that is picked."""
        counts = self._learner.scores.taught.tolist()
        if min(counts, default=0) < self._end:
            for place, label in enumerate(ys[:, 0].astype(int).tolist()):
                if counts[label] in self._picked:
                    return place
                counts[label] += 1
        return len(ys)


class ValidationSet:
    """Samples of the current task on which "prn" measures what pruning would cost."""

    def __init__(self) -> None:
        self._xs, self._ys = np.zeros((0, 0)), np.zeros((0, 0))

    def __bool__(self) -> bool:
        return len(self._xs) >= VALIDATION_MIN

    def add(self, x: Doubles, y: Doubles) -> None:
        self._xs = np.vstack([widened(self._xs[1 - VALIDATION_MAX :], len(x)), x])
        self._ys = np.vstack([widened(self._ys[1 - VALIDATION_MAX :], len(y)), y])

    def relabel(self, numbers: list[int]) -> None:
        self._ys = renumbered(self._ys, numbers)

    def score(self, learner: Learner, task: int) -> float:
        errors = errors_on(learner, task, self._xs, self._ys)
        return 1 - float(losses(learner, task, errors).mean())

    def state(self) -> State:
        return {"xs": self._xs.copy(), "ys": self._ys.copy()}

    def restore(self, state: State, learner: Learner) -> None:
        self._xs, self._ys = (np.array(state[name], np.float64, order="C") for name in ("xs", "ys"))
        learner.check_rows(self._xs, self._ys)
