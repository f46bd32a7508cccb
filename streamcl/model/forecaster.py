"""A forecaster is a regressor whose stream labels itself. `series_kernels` has its equations.

Its learner supplies what is not linear. It is shared by the sources, and learns a target's changes
in units of each source's own spread.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, repeat
from typing import Any, ClassVar, Self
from weakref import WeakKeyDictionary

import msgspec
import numpy as np

from streamcl.errors import BadSample, brief
from streamcl.learner import Learner
from streamcl.model import series_kernels as kernels
from streamcl.model.forecast_report import report_on_series
from streamcl.model.model import Model, PassedOver
from streamcl.model.reshaping import FIXED, reshaped
from streamcl.model.series import LAGS, Series, shapes, term_count
from streamcl.model.usability import Doubt
from streamcl.numerics.arrays import Doubles, State, widened
from streamcl.numerics.bounds import LARGEST
from streamcl.numerics.jit import direct
from streamcl.results import Kind, Prediction, Report
from streamcl.samples import as_rows, each_row, named, number
from streamcl.schema.features import UNSEEN, Entry, Features
from streamcl.schema.labels import Classes, RegressionTargets
from streamcl.schema.limits import checked_name, require_within
from streamcl.schema.options import Options
from streamcl.schema.tasks import AUTO, Tasks
from streamcl.sensing.preprocessing import Inputs
from streamcl.sensing.seasons import UNIX_MIN_S
from streamcl.sensing.sources import SOURCE_VALUES_MAX, Source
from streamcl.sensing.steps import LATE_MAX

KNOWN_MAX = 32  # Inputs that are known ahead.
TRIAL_SAMPLES, WEIGHT_MIN, SPARSE_SAMPLES = 1024, 0.3, 4
"""After a trial, a learner whose weight is small is taught only one sample in so many."""

Future = list[dict[str, float]]
"""For each lead, the inputs that are known ahead."""


class Forecaster(Model):
    """A forecaster answers each reading with its source's coming values, and learns from them."""

    kind = "regressor"
    _no_labels = (
        "a model with 'forecast' takes no labels, since its stream labels itself; "
        "observe the readings instead"
    )
    fixed: ClassVar[Mapping[str, str]] = {**Model.fixed, **FIXED}

    def __init__(self, learner: Learner, tasks: Tasks, additions: list[list[Entry]]) -> None:
        """`additions` are the channels from which the learner's features were derived."""
        options, samples = learner.options, [0]
        channels = Features(replace(options, knots=0))
        for added in additions:
            channels.add(added)
        super().__init__(options, channels, tasks, lambda: samples[0])
        self.labels = _targets(options.forecast or ())
        self.learner, self._samples, self._head = learner, samples, 0
        outputs = len(_learned_leads(options)) * self.labels.width
        derived = [*map(self._derived, additions)]
        if (derived, outputs) != (learner.features.additions, learner.labels.width):
            raise ValueError("its learner does not match its channels and its leads")
        self._until_maintained = 0
        self._known: list[str] = []
        self._series = WeakKeyDictionary[Source, Series]()
        """A series goes when its source is dropped."""
        self._check_values(len(channels.names), 0)
        self._plan = self._planned(np.zeros((len(options.leads), self.labels.width, 0)))
        own, row = self._new_series().arrays, np.empty(0)
        self._take = direct(kernels.take_reading, self._plan, own, row, 0, 0)
        self._forecast = direct(kernels.forecast, self._plan, own, 0, row, True)

    @classmethod
    def new(cls, kind: Kind, options: Options) -> Self:
        names = options.forecast or ()
        outputs = _targets([str(n) for n in range(len(_learned_leads(options)) * len(names))])
        return cls(Learner(options, Features(options), outputs), Tasks(), [])

    @property
    def samples(self) -> int:
        """The count of readings that settled a forecast, and were learned."""
        return self._samples[0]

    # Answering

    def table(self, xs: Any, task: str | None, source: str | None = None) -> Doubles:
        """A column for each lead of the first target, then of the second, and so on."""
        predictions, leads = self.predict_many(xs, task, False, source), len(self.options.leads)
        table = np.full((len(predictions), self.labels.width, leads), math.nan)
        for row, each in zip(table, predictions, strict=True):
            for values, y in zip(row, (each.y or {}).values(), strict=False):
                values[:] = math.nan if y is None else y
        return table.reshape(len(table), self.labels.width * leads)

    def _predict(
        self, inputs: Inputs, passed_over: PassedOver, task: str | None, detail: bool
    ) -> list[Prediction]:
        """A copy of the source's series takes the readings. With no times, they come next."""
        own, by_row = self._series.get(inputs.source), []
        series = own.copy() if own else self._new_series()
        for row, time in zip(inputs.rows, inputs.times or repeat(None), strict=False):
            placed, steps = series.placed(self._plan, time, False)
            is_ready = self._step(placed, row, max(steps, 0), None, learns=False)
            by_row.append(self._prediction(placed, is_ready, task, detail))
        self._alarms.preview(inputs, by_row)
        return self._finish(inputs, by_row, passed_over, task, detail)

    def _observe(
        self,
        inputs: Inputs,
        times: Sequence[float] | None,
        task: str | None,
        detail: bool,
        learns: bool,
    ) -> list[Prediction]:
        by_row, self._report, own = [], None, self._series.get(inputs.source)
        if times and times[0] >= 1000 * UNIX_MIN_S and self.options.seasons is None:
            self.warnings.time_not_in_seconds(times[0])
        for at, row in enumerate(inputs.rows):
            future = self._known_ahead(inputs.futures[at]) if inputs.futures else None
            own = own or self._series.setdefault(inputs.source, self._new_series())
            series, steps = own.placed(self._plan, times[at] if times else None, inputs.stamped)
            self._sources.values_each = max(self._sources.values_each, series.size)
            is_ready = self._step(series, row, max(steps, 0), future, learns and steps >= 0)
            by_row.append(self._prediction(series, is_ready, task, detail))
            if series.grid.falling > LATE_MAX:
                self.warnings.times_run_backwards(inputs.name)
            if series.step == self.options.leads[0] + 1:
                for name in set(self.labels.names) - self._features.numeric.keys():
                    self.warnings.no_such_feature("forecast", name)
        self._alarms.observe(inputs, times, by_row, None)
        return self._finish(inputs, by_row, {}, task, detail)

    def _step(
        self, series: Series, row: Doubles, steps: int, future: Doubles | None, learns: bool
    ) -> bool:
        """Forecast from the reading of the present step, and then learn. Says if it was ready."""
        plan, learner, own, step = self._plan, self.learner, series.arrays, series.step
        has_label, was_ready = self._take(plan, own, row, step, steps), self._samples[0] > 0
        if future is not None:
            own.actual[(step + plan.leads) % len(own.actual), self.labels.width :] = future
        learned = learner.answer(self._head, plan.rows[:1], False).packed[0]
        if self._forecast(plan, own, step, learned, learns):
            self._samples[0] += 1
            self._tasks.note_sample(self._tasks.current)
        if learns and has_label and steps and self._is_due(own):
            self._until_maintained = (self._until_maintained or learner.room()) - 1
            learner.learn(self._head, plan.rows[1:], plan.label, True)
            if not self._until_maintained:
                learner.maintain(self._head)
        return was_ready

    def _is_due(self, own: kernels.Arrays) -> bool:
        samples = self._samples[0]
        if samples < TRIAL_SAMPLES or samples % SPARSE_SAMPLES == 0:
            return True
        return bool(own.sums[:, :, -1, 0].max() > WEIGHT_MIN)

    def _prediction(
        self, series: Series, is_ready: bool, task: str | None, detail: bool
    ) -> Prediction:
        prediction = Prediction(task=self.task if task in (None, AUTO) else task)
        is_lone = isinstance(self.options.ahead, int)
        y: dict[str, Any] = {}
        lower, upper = y.copy(), y.copy()
        for name, curve in zip(self.labels.names, series.curve(series.step).tolist(), strict=True):
            if math.isnan(curve[0][0]) or not is_ready:
                y[name] = lower[name] = upper[name] = None
                continue
            y[name], lower[name], upper[name] = next(zip(*curve, strict=True)) if is_lone else curve
            prediction.ready, prediction.y = True, y
            if detail:
                prediction.lower, prediction.upper = lower, upper
        return prediction

    def _unused(self, inputs: Inputs, task: str | None) -> list[int]:
        return []

    def _doubts(
        self, inputs: Inputs, passed_over: PassedOver, task: str | None
    ) -> dict[int, Doubt]:
        """A reading with no value has an answer too, since the series stands in for its row."""
        rows = np.zeros((len(inputs.rows), 1))
        return super()._doubts(msgspec.structs.replace(inputs, rows=rows), passed_over, task)

    def check_event(self, source: str | None, time: float, cap: float | None) -> int:
        raise BadSample(self._no_labels)

    # Inputs that are known ahead

    def _check_futures(self, futures: Sequence[Any]) -> list[Future]:
        checked: list[Future] = each_row(self._check_future, futures)
        names = {*self._known, *chain.from_iterable(chain.from_iterable(checked))}
        if len(names) > len(self._known):
            require_within(len(names), KNOWN_MAX, "inputs in 'future'", "send fewer")
            self._check_values(len(self._features.names), len(names))
            for name in names:
                if checked_name(name, "feature") in self.labels.names:
                    raise BadSample(f"future has {brief(name)}, which is forecast; leave it out")
        return checked

    def _check_future(self, future: Any) -> Future:
        if future is None:
            return []
        leads, rows = len(self.options.leads), as_rows(future, "future")
        if len(rows) != leads:
            raise BadSample(
                f"future has {len(rows)} items, and needs one for each of {leads} leads"
            )
        return [
            {
                name: number(value, "future input", name)
                for name, value in named(x, "future").items()
            }
            for x in rows
        ]

    def _known_ahead(self, future: Future) -> Doubles | None:
        """A future as [leads, known inputs]. The model first grows by those that are new."""
        given = {*chain.from_iterable(future)}
        if new := given.difference(self._known):
            if lacking := [name for name in self._known if name not in given]:
                self.warnings.future_renamed(min(new), lacking[0])
            self._known += sorted(new)
            self._replan()
        rows = [[known.get(name, math.nan) for name in self._known] for known in future]
        return np.array(rows).clip(-LARGEST, LARGEST) if rows else None

    # Growth

    def boundary(self, task: str) -> str | None:
        """All tasks share what is learned, so a boundary only leaves a snapshot."""
        tasks, snapshot = self._tasks, None
        if (name := tasks.check_new(task)) != tasks.name:
            if tasks.started:
                snapshot = f"{tasks.name[:64]}@{self.samples}"
                self.snapshots.append(self.snapshot(snapshot))
            tasks.switch(name)
            self._report = None
        return snapshot

    def merge(self, copies: Mapping[str, Self]) -> None:
        """Add what the learners of these copies have learned. Their sources are not kept."""
        for other in copies.values():
            for added in other._features.additions:
                if new := [entry for entry in added if entry not in self._features.input_rows]:
                    self._grow(new, [])
        self._check_size(self._features, self.labels)
        self.learner.merge([(n, c.learner, [0] * len(c._tasks.names)) for n, c in copies.items()])
        terms = term_count(self.options, 0)
        priors = [copy._plan.priors[:, :, :terms] for copy in copies.values()]
        self._plan.priors[:, :, :terms], self._until_maintained = np.mean(priors, axis=0), 0
        self._samples[0] += sum(copy.samples - self.samples for copy in copies.values())
        self.forget_sources()

    def _new_series(self) -> Series:
        return Series(self.options, self._plan, len(self._features.names))

    def _series_by_name(self) -> dict[str, Series]:
        sources, series = self._sources.by_name, self._series
        return {name: series[source] for name, source in sources.items() if source in series}

    def _check_size(self, features: Features, labels: Classes | RegressionTargets) -> None:
        super()._check_size(features, labels)
        self._check_values(len(features.names), len(self._known))
        derived = self.learner.features.copy()
        for added in features.additions[len(self._features.additions) :]:
            derived.add(self._derived(added))
        self.learner.check_size(derived, self.learner.labels)

    def _check_values(self, channels: int, known: int) -> None:
        values = sum(map(math.prod, shapes(self.options, channels, known, [])))
        fix = "forecast fewer leads or features, or use longer steps"
        require_within(values, SOURCE_VALUES_MAX, "values for each source", fix)

    def _add(self, features: list[Entry], labels: list[Any]) -> None:
        self._features.add(features)
        self.learner.grow(self._derived(features), None)
        self._replan()

    def _lags(self, name: str) -> dict[str, int]:
        """The learner's features for a numeric channel, each with its lag."""
        lags = LAGS if name in self.labels.names else LAGS[:1]
        return {f"{name}.last": 0} | {f"{name}.change{lag}": lag for lag in lags}

    def _derived(self, channels: list[Entry]) -> list[Entry]:
        """The learner's features for these channels. A category stands for itself."""
        return [
            (feature, category)
            for name, category in channels
            for feature in (self._lags(name) if category is None else [name])
        ]

    def _replan(self) -> None:
        self._plan, self._until_maintained = self._planned(self._plan.priors), 0
        for series in self._series.values():
            series.widen(self._plan, len(self._features.names))

    def _planned(self, priors: Doubles) -> kernels.Plan:
        channels, features, targets = self._features, self.learner.features, self.labels.names
        cells = np.empty((len(features.names), 3), np.int64)
        for name, channel in channels.numeric.items():
            for feature, lag in self._lags(name).items():
                target = targets.index(name) if name in targets else -1
                cells[features.numeric[feature]] = channel, lag, target
        for name, channel in channels.categorical.items():
            cells[features.categorical[name]] = channel, -1, -1
        categories = np.full(channels.rows, UNSEEN)
        for entry, place in channels.categories.items():
            categories[place] = features.categories[entry]
        leads, learned = np.array(self.options.leads), np.array(_learned_leads(self.options))
        terms = term_count(self.options, len(self._known))
        return kernels.Plan(
            leads,
            learned,
            abs(np.log(leads[:, None] / learned)).argmin(axis=1),
            np.array([channels.numeric.get(name, -1) for name in (*targets, *self._known)]),
            cells,
            categories,
            np.nan_to_num(widened(priors, terms)),
            np.empty((2, len(cells))),
            np.empty((1, len(learned) * len(targets))),
            np.empty((terms, terms)),
        )

    # Reports and storage

    def _scores(self) -> Report:
        report = report_on_series(self._series_by_name(), self.labels.names, self.options.leads)
        report.samples, report.task, learner = self.samples, self.task, self.learner
        report.tasks = [self._tasks.names[task] for task in self._tasks.known()]
        report.sigma, report.remembered = learner.sigmas(self._head), learner.remembered
        report.memory_bytes = learner.nbytes + 8 * sum(each.size for each in self._series.values())
        return report

    def _successor(self, options: Options) -> Self:
        return self._restored(options, {"learner": reshaped(self.learner, options).state()})

    def state(self) -> State:
        each = {name: series.state() for name, series in self._series_by_name().items()}
        return super().state() | {
            "learner": self.learner.state(),
            "head": self._head,
            "samples": self.samples,
            "channels": [[list(entry) for entry in added] for added in self._features.additions],
            "known": [*self._known],
            "priors": self._plan.priors.copy(),
            "values_each": self._sources.values_each,
            "series": np.frombuffer(msgspec.msgpack.encode(each), "B"),
        }

    @classmethod
    def from_state(cls, state: State, options: Options, tasks: Tasks) -> Self:
        head = int(state["head"])
        learner = Learner.from_state(state["learner"], options, RegressionTargets(), head + 1)
        additions = [[(name, category) for name, category in each] for each in state["channels"]]
        model = cls(learner, tasks, additions)
        model._head, model._samples[0] = max(head, 0), int(state["samples"])
        model._known = msgspec.convert(state["known"], list[str])
        model._check_values(len(model._features.names), len(model._known))
        model._plan = plan = model._planned(np.asarray_chkfinite(state["priors"], float))
        if plan.priors.shape[:2] != (len(options.leads), model.labels.width):
            raise ValueError("its weights do not match its leads")
        model._preprocessor.restore(state["senses"])
        model._sources.values_each = int(state["values_each"])
        model._alarms.check_restored()
        for name, each in msgspec.msgpack.decode(state["series"].data).items():
            series = model._series[model._sources.find(name)] = model._new_series()
            series.restore(each, plan)
        return model


def _learned_leads(options: Options) -> list[int]:
    """The leads that the learner forecasts. Each of the others uses the nearest."""
    leads = options.leads
    return sorted({leads[len(leads) // 8], leads[len(leads) // 3], leads[-1]})


def _targets(names: Sequence[str]) -> RegressionTargets:
    targets = RegressionTargets()
    targets.add(["mapping", *names])
    return targets
