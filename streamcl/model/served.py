"""A prediction that has an id is kept until its late label comes."""

from typing import Any

import numpy as np
from msgspec import Struct

from streamcl.samples import NUMERIC_KINDS, named, number
from streamcl.sensing.sources import DEFAULT_SOURCE


class Served(Struct, frozen=True, array_like=True, omit_defaults=True):
    """This is what is kept of a prediction for its label. It is stored by the fields' order.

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


def kept_sample(x: Any) -> dict[str, float | str] | bytes:
    """A sample that has been checked, in the form that `Served` keeps."""
    if isinstance(x, np.ndarray) and x.dtype.kind in NUMERIC_KINDS:
        return x.astype("<f8").tobytes()
    return {
        name: str(value) if isinstance(value, str) else number(value, "feature", name)
        for name, value in named(x, "x").items()
    }
