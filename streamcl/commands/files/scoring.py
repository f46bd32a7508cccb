"""Scores answers over a whole stream, and keeps a picture of its course in bounded memory."""

from collections import deque
from typing import Any

from streamcl.results import Kind

STRETCHES_MAX = 100  # When the stream has more, neighbours are merged in pairs.
LATEST_MAX = 300


class Score:
    """Accuracy, or mean absolute error over all targets."""

    def __init__(self, kind: Kind) -> None:
        self.latest: deque[tuple[float, float]] = deque(maxlen=LATEST_MAX)
        """Truths and answers for a regressor's first target."""
        self._is_classes = kind == "classifier"
        self._stretch_samples = 10
        self._stretches: list[tuple[int, float, int]] = []  # Where it ends, its total, its count.
        self._samples, self._total, self._count = 0, 0.0, 0

    @property
    def value(self) -> float | None:
        count = self.count
        return (
            (self._total + sum(total for _, total, _ in self._stretches)) / count if count else None
        )

    @property
    def count(self) -> int:
        return self._count + sum(count for _, _, count in self._stretches)

    def course(self) -> list[tuple[int, float]]:
        """The score of each stretch, by the sample at which it ends."""
        stretches = self._stretches or [(self._samples, self._total, self._count)]
        return [(end, total / count) for end, total, count in stretches if count]

    def mark(self, answer: Any, y: Any) -> None:
        if self._is_classes:
            self._total += answer == y
            self._count += 1
        else:
            pairs = [(y[n], answer.get(n)) for n in y] if isinstance(y, dict) else [(y, answer)]
            for at, (truth, said) in enumerate(pairs):
                if truth is not None and said is not None:
                    self._total += abs(said - truth)
                    self._count += 1
                    if at == 0:
                        self.latest.append((truth, said))
        self._samples += 1
        if self._samples % self._stretch_samples == 0:
            self._close_stretch()

    def _close_stretch(self) -> None:
        stretches = self._stretches
        stretches.append((self._samples, self._total, self._count))
        self._total, self._count = 0.0, 0
        if len(stretches) == STRETCHES_MAX:
            pairs = zip(stretches[::2], stretches[1::2], strict=True)
            self._stretches = [(b[0], a[1] + b[1], a[2] + b[2]) for a, b in pairs]
            self._stretch_samples *= 2
