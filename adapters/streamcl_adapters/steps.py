"""What a model is to do with each sample. A file and a service follow the same steps."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from streamcl_adapters.tables.sample import Sample, inputs_of

Op = Literal["learn", "observe", "label", "boundary"]


class Run(NamedTuple):
    """Steps of one kind for one source, a step for each sample."""

    op: Op
    source: str | None
    samples: list[Sample]
    reading: int
    """How many readings the model was given before the first sample's."""

    @property
    def xs(self) -> Any:
        return inputs_of(self.samples)

    @property
    def times(self) -> list[float]:
        """The readings' numbers. One with no label gets a half more, out of any label's reach."""
        numbered = enumerate(self.samples, start=self.reading)
        return [number + 0.5 * (sample.y is None) for number, sample in numbered]

    @property
    def own_times(self) -> list[float] | None:
        """The file's times, if each sample has one."""
        times = [sample.time for sample in self.samples if sample.time is not None]
        return times if len(times) == len(self.samples) else None

    @property
    def futures(self) -> list[Any] | None:
        futures = [sample.future or None for sample in self.samples]
        return futures if any(futures) else None

    def after(self, count: int) -> "Run":
        return Run(self.op, self.source, self.samples[count:], self.reading + count)


class Planner:
    """One model's steps, which depend on the samples and not on how they are batched.

    A row with no label is dropped, unless the model has windows, which need every reading, or
    `keeps_unlabelled` is set. With labels from spans, a window is taught only if it lies wholly in
    one.
    """

    def __init__(
        self, window: int | None, delay: int, has_spans: bool, keeps_unlabelled: bool = False
    ) -> None:
        self._keeps_unlabelled = keeps_unlabelled or bool(window)
        # A late label reaches only its own reading, so then the model sees to that itself.
        self._trimmed = window - 1 if window and has_spans and not delay else 0
        self._entering: dict[str | None, tuple[object, int]] = {}
        self._delay = delay
        self._withheld: deque[Run] = deque()
        self._readings = 0
        self._task: str | None = None

    def runs(self, samples: Iterable[Sample]) -> Iterator[Run]:
        if not self._keeps_unlabelled:
            samples = [sample for sample in samples if sample.y is not None]
        if self._trimmed:
            samples = map(self._within_span, samples)
        alike = groupby(samples, lambda sample: (sample.source, sample.task, sample.y is None))
        for (source, task, is_unlabelled), group in alike:
            own = list(group)
            if task not in (None, self._task):
                self._task = task
                yield Run("boundary", None, own[:1], self._readings)
            if self._delay:
                yield from self._delayed(own)
            else:
                self._readings = (reading := self._readings) + len(own)
                yield Run("observe" if is_unlabelled else "learn", source, own, reading)

    def rest(self) -> Iterator[Run]:
        """The labels that are still withheld at the end."""
        while self._withheld:
            yield self._withheld.popleft()

    def _delayed(self, samples: list[Sample]) -> Iterator[Run]:
        """A step to observe each sample, and one for each label as it falls due."""
        for sample in samples:
            run = Run("observe", sample.source, [sample], self._readings)
            self._readings += 1
            yield run
            if sample.y is not None:
                self._withheld.append(run._replace(op="label", samples=[sample.detached()]))
            if self._withheld and self._withheld[0].reading + self._delay < self._readings:
                yield self._withheld.popleft()

    def _within_span(self, sample: Sample) -> Sample:
        """Drop a sample's label if its window reaches back to a reading that is in no span."""
        y, count = self._entering.pop(sample.source, (sample.y, self._trimmed))
        count = count if sample.y is not None and sample.y == y else 0
        if count == self._trimmed:
            return sample
        self._entering[sample.source] = sample.y, count + 1
        return replace(sample, y=None)
