"""The late score: what the model answers before the labels of the rows just ahead have come.

Neighbouring readings are so alike that a prompt label gives the next one away. A second model with
delayed labels would double the time. So the stream is learned in blocks, and the end of each block
is predicted before any of the block is learned.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from streamcl_adapters.tables.sample import Sample, inputs_of

from streamcl.commands.evaluate.scores import new_score
from streamcl.errors import BadInput
from streamcl.model import Model

BLOCK_SAMPLES_MIN, BLOCK_SAMPLES_MAX = 100, 1000  # Between them, half as many as came before.
SCORED_SAMPLES_MAX = 200  # Of a block, or else half of it.
LONG_SAMPLES, LONG_STRIDE = 20_000, 7  # Past so many samples, one block in so many is scored.
BLOCK_ROWS_MAX = 50_000  # With windows, a sample takes `hop` rows.
_UNUSED_SOURCE = "(late)"


class LateScore:
    """A late score cuts the stream into blocks, and scores the end of each before it is taught."""

    def __init__(self, model: Model) -> None:
        self.score = new_score(model.kind)
        self.delay = 0
        """The most rows that came between a prediction's last label and its own row."""
        self._model, self._hop = model, model.options.hop or 1
        self._waiting: list[Sample] = []
        self._rows = self._blocks = 0

    def blocks(self, samples: Sequence[Sample]) -> Iterator[list[Sample]]:
        """Give the blocks that are whole now. Teach each before asking for the next."""
        self._waiting += samples
        while len(self._waiting) >= (size := self._block_rows()):
            yield self._take(size)

    def rest(self) -> list[Sample]:
        return self._take(len(self._waiting))

    def _block_rows(self) -> int:
        samples = min(max(self._rows // self._hop // 2, BLOCK_SAMPLES_MIN), BLOCK_SAMPLES_MAX)
        return min(samples * self._hop, BLOCK_ROWS_MAX)

    def _take(self, rows: int) -> list[Sample]:
        block, self._waiting = self._waiting[:rows], self._waiting[rows:]
        # Earlier, a block is too large a share of all that was learned for a fair comparison.
        is_due = self._rows <= LONG_SAMPLES * self._hop or self._blocks % LONG_STRIDE == 0
        if is_due and self._rows >= 2 * rows >= BLOCK_SAMPLES_MIN:
            self._score(block, min(rows // 2, SCORED_SAMPLES_MAX * self._hop))
            self.delay = max(self.delay, rows)
        self._rows, self._blocks = self._rows + rows, self._blocks + 1
        return block

    def _score(self, block: list[Sample], rows: int) -> None:
        """Under windows, a source's rows before the scored ones fill its first window."""
        model, groups = self._model, dict[str | None, list[Sample]]()
        windowed = model.options.window is not None
        for sample in block if windowed else block[-rows:]:
            if sample.task in (None, model.task):
                groups.setdefault(sample.source if windowed else None, []).append(sample)
        scored = set(map(id, block[-rows:]))
        for group in groups.values():
            if count := sum(id(sample) in scored for sample in group):
                xs = inputs_of(group[-count - (model.options.window or 0) :])
                with suppress(BadInput):  # The bad row is named when it is taught.
                    answers = model.predict_many(xs, source=_UNUSED_SOURCE)
                    ends = slice(-count, None, self._hop)
                    self.score.update([a.y for a in answers[ends]], [s.y for s in group[ends]])
