"""Probes: labelled samples that are held out, in periods, to measure forgetting with."""

from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import msgspec
import numpy as np

from streamcl.learner import Doubles, Learner, State, widened
from streamcl.measures.scores import column_means, errors_on, mean_of

# A stretch of the stream closes when it has this many. What is forgotten before then goes unseen.
STRETCH_PROBES = 10
STRETCHES_MAX = 20  # Past this, the two that are shortest for their age are merged.
PERIOD_PROBES_MAX = 256  # Past this, a merge keeps a sample of them.
TASK_PROBES_MAX = 8192  # For all closed tasks together.
_STORED = "task", "start", "end", "xs", "ys", "reference", "whole_task"  # Keys of the file format.


@dataclass
class Period:
    """Probes in order of arrival, each with its error at the time when its period closed."""

    task: int
    start: int
    end: int
    xs: Doubles
    ys: Doubles
    reference: Doubles | None = None
    whole_task: bool = False

    def errors(self, learner: Learner) -> Doubles:
        return errors_on(learner, self.task, self.xs, self.ys)

    def state(self) -> State:
        return {key: _copied(getattr(self, key)) for key in _STORED}

    @classmethod
    def from_state(cls, state: State) -> "Period":
        return cls(**{key: _copied(state[key]) for key in _STORED})


@dataclass
class Probes:
    """Closed tasks have one period each. The current task has stretches, the last maybe open."""

    periods: list[Period] = field(default_factory=list)
    start: int = 0
    """The sample number at which the next stretch begins."""
    matrix: dict[int, dict[int, float | None]] = field(default_factory=dict)
    """The mean error of each task at each task's latest closing."""

    def add(self, learner: Learner, task: int, sample: int, x: Doubles, y: Doubles) -> None:
        if not self.periods or self.periods[-1].reference is not None:
            self.periods.append(Period(task, self.start, sample, x[None][:0], y[None][:0]))
        period = self.periods[-1]
        period.xs = np.concatenate((widened(period.xs, len(x)), x[None]))
        period.ys = np.concatenate((widened(period.ys, len(y)), y[None]))
        period.end = sample + 1
        if len(period.xs) == STRETCH_PROBES:
            period.reference, self.start = period.errors(learner), period.end
            self._merge_stretches(learner.options.seed)

    def errors(self, learner: Learner) -> list[Doubles]:
        """Of each period's probes, now. A task's periods share one call to the network."""
        errors: list[Doubles] = []
        for task, group in groupby(self.periods, key=lambda period: period.task):
            periods = list(group)
            xs, ys = _stacked([p.xs for p in periods]), _stacked([p.ys for p in periods])
            ends = np.cumsum([len(period.xs) for period in periods])
            errors += np.split(errors_on(learner, task, xs, ys), ends[:-1])
        return errors

    def close_task(self, learner: Learner, task: int, sample: int) -> None:
        """Make one period of all the task's probes. Their errors now are its reference."""
        mine = [period for period in self.periods if period.task == task]
        self.periods = [period for period in self.periods if period.task != task]
        if mine:
            merged = _merged(mine, PERIOD_PROBES_MAX, learner.options.seed)
            merged.end, merged.whole_task, merged.reference = sample, True, merged.errors(learner)
            self.periods.append(merged)
        room = TASK_PROBES_MAX // max(len(self.periods), 1)
        self.periods = [_merged([period], room, learner.options.seed) for period in self.periods]
        self.matrix[task] = {p.task: mean_of(column_means(p.errors(learner))) for p in self.periods}
        self.start = sample

    def state(self) -> State:
        periods = [period.state() for period in self.periods]
        matrix = [[task, [list(cell) for cell in row.items()]] for task, row in self.matrix.items()]
        return {"periods": periods, "start": self.start, "matrix": matrix}

    @classmethod
    def from_state(cls, state: State, learner: Learner, tasks: int) -> "Probes":
        periods = [Period.from_state(each) for each in state["periods"]]
        for period in periods:
            learner.check_rows(period.xs, period.ys)
            _check_period(period, tasks, learner.labels.width)
        rows = msgspec.convert(state["matrix"], list[tuple[int, list[tuple[int, float | None]]]])
        return cls(periods, int(state["start"]), {task: dict(row) for task, row in rows})

    def _merge_stretches(self, seed: int) -> None:
        periods, now = self.periods, self.periods[-1].end
        first = next(i for i, period in enumerate(periods) if not period.whole_task)
        if len(periods) - first > STRETCHES_MAX:
            at = min(
                range(first, len(periods) - 1),
                key=lambda i: (periods[i + 1].end - periods[i].start) / (now - periods[i].start),
            )
            periods[at : at + 2] = [_merged(periods[at : at + 2], PERIOD_PROBES_MAX, seed)]


def _check_period(period: Period, tasks: int, width: int) -> None:
    if period.task not in range(tasks):
        raise ValueError("a probe belongs to an unknown task")
    for part in (period.ys, period.ys if period.reference is None else period.reference):
        if part.ndim != 2 or len(part) != len(period.xs) or part.shape[1] > width:
            raise ValueError("a period's probes have the wrong shape")
    if not (len(period.xs) and 0 <= period.start < period.end):
        raise ValueError("a period is empty")


def _copied(value: Any) -> Any:
    return np.array(value, np.float64, order="C") if isinstance(value, np.ndarray) else value


def _stacked(parts: list[Doubles]) -> Doubles:
    columns = max(part.shape[1] for part in parts)
    return np.concatenate([widened(part, columns) for part in parts])


def _merged(periods: list[Period], room: int, seed: int) -> Period:
    """One period whose probes cover each of `periods` equally densely."""
    lengths = [period.end - period.start for period in periods]
    chosen = [(period, np.arange(len(period.xs))) for period in periods]
    if sum(len(period.xs) for period in periods) > room:
        random = np.random.default_rng([seed, periods[0].start, periods[-1].end])
        chosen = [
            (period, np.sort(random.permutation(rows)[: room * length // sum(lengths) or 1]))
            for (period, rows), length in zip(chosen, lengths, strict=True)
        ]
    references = [p.reference[pick] for p, pick in chosen if p.reference is not None]
    return Period(
        task=periods[0].task,
        start=periods[-1].end - sum(lengths),
        end=periods[-1].end,
        xs=_stacked([period.xs[pick] for period, pick in chosen]),
        ys=_stacked([period.ys[pick] for period, pick in chosen]),
        reference=_stacked(references) if len(references) == len(periods) else None,
        whole_task=periods[0].whole_task,
    )
