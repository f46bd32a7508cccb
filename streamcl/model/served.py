"""What is kept of a prediction until its label comes."""

from typing import Any

import numpy as np
from msgspec import Struct

from streamcl.learner.kernel.arrays import ANSWER_ROWS, VALUE, Core
from streamcl.learner.values import NUMERIC_KINDS, named, number
from streamcl.sensing.sources import DEFAULT_SOURCE


class Served(Struct, frozen=True, array_like=True):
    """Features are kept by name, because the model may have grown or been rolled back by then."""

    x: dict[str, float | str] | bytes
    """An array's values are packed as float64."""
    task: str
    answer: bytes = b""
    baseline: bytes = b""
    """With `answer`, the kernel's arrays as float64; empty if the model was not ready."""
    source: str = DEFAULT_SOURCE

    @classmethod
    def of(cls, x: Any, task: str, source: str, core: Core | None) -> "Served":
        """`x` has been checked, and `core` holds its forecast if there is one."""
        kept: dict[str, float | str] | bytes
        if isinstance(x, np.ndarray) and x.dtype.kind in NUMERIC_KINDS:
            kept = x.astype("<f8").tobytes()
        else:
            kept = {
                name: str(value) if isinstance(value, str) else number(value, "feature", name)
                for name, value in named(x, "x").items()
            }
        return cls(kept, task, *served_arrays(core), source)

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


def served_arrays(core: Core | None) -> tuple[bytes, bytes]:
    """The last forecast and the baseline beside it, or nothing if there was no answer."""
    if core is None:
        return b"", b""
    return core.work.answer.astype("<f8").tobytes(), core.board.last.astype("<f8").tobytes()


def put_back(served_answer: bytes, served_baseline: bytes, core: Core) -> None:
    """Fill `core.late`. Outputs that have come since were not served."""
    answer, baseline = core.late
    answer[:] = 0
    baseline[:] = np.nan
    if core.rule.regression:
        answer[VALUE] = np.nan
    stored = np.frombuffer(served_answer, "<f8").reshape(ANSWER_ROWS, -1)[:, : answer.shape[1]]
    answer[:, : stored.shape[1]] = stored
    last = np.frombuffer(served_baseline, "<f8")[: len(baseline)]
    baseline[: len(last)] = last
