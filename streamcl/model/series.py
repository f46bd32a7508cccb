"""A series is what a forecaster keeps for one source: its steps, profiles, weights and scores."""

import copy
import math

import msgspec
import numpy as np

from streamcl.model import series_kernels as kernels
from streamcl.model.series_kernels import Arrays, Plan
from streamcl.numerics.arrays import Doubles, State
from streamcl.schema.options import Options
from streamcl.sensing.kernel.slots import fill_slots
from streamcl.sensing.seasons import clock_of, season_count, season_lengths
from streamcl.sensing.segments import packed, unpacked
from streamcl.sensing.steps import Grid

LAGS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)  # Steps. They name the learner's stored features.
SLOTS_MAX = 2016  # Five minutes of a week. Shorter steps share a slot.
_PHASE = 0.1  # Of a step, so that readings on the half hour do not fall between two slots.


def term_count(options: Options, known: int) -> int:
    seasonal = kernels.SEASON_TERMS * season_count(options)
    return kernels.PLAIN_TERMS + seasonal + kernels.KNOWN_TERMS * known


def shapes(options: Options, channels: int, known: int, slots: list[int]) -> list[tuple[int, ...]]:
    """The shape of each of a source's `Arrays`, for seasons of so many slots."""
    leads, horizon, targets = len(options.leads), options.leads[-1], len(options.forecast or ())
    steps, series, terms = 2 * horizon + LAGS[-1] + 1, targets + known, term_count(options, known)
    return [
        (steps, channels),
        (steps, series),
        (series, kernels.MOMENTS),
        (len(slots), series, kernels.CYCLE_FIELDS),
        (len(slots), max(slots, default=0), series, kernels.PROFILE_FIELDS),
        (2 + leads, len(slots)),
        (horizon + 1, leads, targets, kernels.TERMS + terms),
        (leads, targets, kernels.SCORE_FIELDS),
        (leads, targets, terms + 3, terms),
    ]


class Series:
    """A series owns a source's `Arrays`, and keeps them in step with its grid and the plan."""

    def __init__(self, options: Options, plan: Plan, channels: int) -> None:
        self._options, self._clock = options, clock_of(options.timezone)
        self.grid, self.step = Grid(options.every, bool(options.every)), 0
        self.seasons = np.empty((0, 2))
        """The length and the count of slots of each, shortest first."""
        self._later = np.empty(0)
        self._timing: tuple[float | None, tuple[float, ...]] | None = None
        self.arrays = self._blank(plan, channels)

    def placed(self, plan: Plan, time: float | None, stamped: bool) -> tuple["Series", int]:
        """Move to the step of a reading's time. Returns the series and `Grid.advance`'s count.

        A late reading gets a copy, so that it is answered for its own time and then left out.
        """
        grid = self.grid
        steps = grid.advance(time, stamped)
        self.step += max(steps, 0)
        is_spaced = grid.every or time is None or stamped
        timing = grid.every, season_lengths(self._options, grid.time) if is_spaced else ()
        if timing != self._timing:
            self._timing = timing
            self._set_seasons(plan, grid.every or 1.0, timing[1])
        series = self.copy() if steps < 0 else self
        if steps:
            series._place(min(steps, 0))
        return series, steps

    def _place(self, steps: int) -> None:
        """Find the slots of the step that is so many from the latest, and of its leads."""
        if len(self.seasons):
            time = self.grid.time + (steps + _PHASE) * (self.grid.every or 1.0)
            fill_slots(self._clock, time, self._later, self.seasons, self.arrays.slots[1:])

    def widen(self, plan: Plan, channels: int) -> None:
        """Make room for the channels and the known inputs that have come since."""
        old, self.arrays = self.arrays, self._blank(plan, channels)
        terms = old.sums.shape[-1]
        for source, array in zip(
            old._replace(sums=old.sums[:, :, :terms]), self.arrays, strict=True
        ):
            array[tuple(map(slice, source.shape))] = source
        self.arrays.sums[:, :, -3:, :terms] = old.sums[:, :, -3:]

    def copy(self) -> "Series":
        twin = copy.copy(self)
        twin.grid = msgspec.structs.replace(self.grid, intervals=[*self.grid.intervals])
        twin.arrays = Arrays._make(array.copy() for array in self.arrays)
        return twin

    def curve(self, step: int) -> Doubles:
        """The forecasts of a recent step and their bounds, as [targets, 3, leads]."""
        issued = self.arrays.issued
        return issued[step % len(issued), :, :, : kernels.STEP].transpose(1, 2, 0)

    def state(self) -> State:
        arrays = {name: packed(array) for name, array in self.arrays._asdict().items()}
        return {"grid": self.grid, "step": self.step, "seasons": self.seasons.tolist(), **arrays}

    def restore(self, state: State, plan: Plan) -> None:
        """An array that is not stored begins blank."""
        self.grid, self.step = msgspec.convert(state["grid"], Grid), int(state["step"])
        self.seasons = np.array(state["seasons"], float).reshape(-1, 2)
        lengths, slots = self.seasons.T
        is_sound = (lengths > 0).all() and np.isin(slots, range(1, SLOTS_MAX + 1)).all()
        if not is_sound or len(lengths) > season_count(self._options):
            raise ValueError("a source's seasons are damaged")
        self.arrays = self._blank(plan, self.arrays.history.shape[1])
        for name, array in self.arrays._asdict().items():
            if name in state:
                array[...] = unpacked(state[name]).reshape(array.shape)
        if ((self.arrays.slots < -1) | (self.arrays.slots >= slots)).any():
            raise ValueError("a source's slots are damaged")

    def _set_seasons(self, plan: Plan, every: float, lengths: tuple[float, ...]) -> None:
        """A season of less than two steps has no profile. Those of other slots begin again."""
        self._later = every * np.array([0, *self._options.leads], float)
        slots = [(each, round(min(each / every, SLOTS_MAX))) for each in sorted(lengths)]
        seasons = np.array([each for each in slots if each[1] > 1], float).reshape(-1, 2)
        if not np.array_equal(seasons, self.seasons):
            self.seasons = seasons
            blank = self._blank(plan, self.arrays.history.shape[1])
            self.arrays = self.arrays._replace(
                cycles=blank.cycles, profiles=blank.profiles, slots=blank.slots
            )

    def _blank(self, plan: Plan, channels: int) -> Arrays:
        known, slots = len(plan.columns) - plan.priors.shape[1], self.seasons[:, 1].astype(int)
        arrays = Arrays._make(map(np.zeros, shapes(self._options, channels, known, slots.tolist())))
        for unknown in (arrays.history, arrays.actual, arrays.profiles):
            unknown[...] = math.nan
        arrays.moments[:, kernels.VALUE] = arrays.issued[..., : kernels.FIT] = math.nan
        self.size = sum(array.size for array in arrays)
        arrays.sums[:, :, -2:] = plan.priors[:, :, None]
        return arrays._replace(slots=np.full(arrays.slots.shape, -1))
