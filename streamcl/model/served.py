"""What is kept of a prediction for its late label."""

from typing import Any

import numpy as np
from msgspec import Struct

from streamcl.sensing.sources import DEFAULT_SOURCE


class Served(Struct, frozen=True, array_like=True, omit_defaults=True):
    """What is kept of a prediction until its label comes. It is stored, by the fields' order.

    Features are kept by name, because the model may have grown or been rolled back by then.
    """

    x: dict[str, float | str] | bytes
    """An array's values are packed as float64."""
    task: str
    answer: bytes = b""
    baseline: bytes = b""
    """With `answer`, what the learner packed; empty if it was not ready."""
    source: str = DEFAULT_SOURCE
    time: float | None = None
    """Of an observed reading that wants a label. Its source has taken that reading already."""

    @property
    def nbytes(self) -> int:
        """About how much memory this takes."""
        size = 300 + len(self.answer) + len(self.baseline) + len(self.source)
        if isinstance(self.x, bytes):
            return size + len(self.x)
        texts = [*self.x, *(value for value in self.x.values() if isinstance(value, str))]
        return size + sum(110 + len(text) for text in texts)

    def sample(self) -> Any:
        return np.frombuffer(self.x, "<f8") if isinstance(self.x, bytes) else self.x
