"""What a shard no longer needs and yet keeps, since NATS acknowledges a write before it syncs it.

A power cut may take back a checkpoint. So the one before it, and the log since, outlive it by
NATS's sync interval. A full store has no room for that.
"""

import math
from collections import deque
from time import monotonic

from streamcl_adapters.jetstream.manifest import ObjectRef

_MARGIN = 1.25  # A sync takes time, too.


class RetentionPolicy:
    def __init__(self, sync_interval_s: float) -> None:
        self._keep_s = _MARGIN * sync_interval_s
        self._began_at = monotonic()
        self._full_at = -math.inf
        self._starts: deque[tuple[float, int]] = deque()
        self._checkpoints: list[tuple[float, str, ObjectRef]] = []

    def note_full(self) -> None:
        self._full_at = monotonic()

    def note_start(self, seq: int) -> None:
        """The log's messages before this one are superseded."""
        self._starts.append((monotonic(), seq))

    def note_superseded(self, model: str, checkpoint: ObjectRef) -> None:
        self._checkpoints.append((monotonic(), model, checkpoint))

    def forget(self, model: str) -> None:
        self._checkpoints = [each for each in self._checkpoints if each[1] != model]

    def is_due(self) -> bool:
        return bool(self._starts) and self._is_over(self._starts[0][0])

    def take_start(self) -> int:
        """The first message of the log that is still to be kept, or 0 if nothing more may go."""
        start = 0
        while self.is_due():
            start = self._starts.popleft()[1]
        return start

    def checkpoints(self) -> list[ObjectRef] | None:
        """Those that are still to be kept. None while an earlier owner's may be among them."""
        self._checkpoints = [each for each in self._checkpoints if not self._is_over(each[0])]
        return [ref for _, _, ref in self._checkpoints] if self._is_over(self._began_at) else None

    def _is_over(self, since: float) -> bool:
        now = monotonic()
        return now - since >= self._keep_s or now - self._full_at < self._keep_s
