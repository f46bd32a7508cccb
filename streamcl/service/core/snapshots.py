"""The index of a model's snapshots: when one is due by count, its merit, and their retention."""

import math
from itertools import count

from msgspec import Struct, field, structs

from streamcl.model import Snapshot
from streamcl.model.rollback import find_snapshot
from streamcl.results import Kind
from streamcl.wire.replies import SnapshotInfo, best_snapshot

GROWTH_SAMPLES_MIN = 256
GROWTH_SHARE = 1 / 6  # So a model's first million samples make about 50 snapshots by count.
DOUBLED_SAMPLES_MERIT = 0.12
HALVED_ERROR_MERIT = 0.15


class SnapshotIndex(Struct):
    """The list of a model's snapshots. The names are stored."""

    by_number: dict[int, SnapshotInfo] = field(name="by_number", default_factory=dict)
    """Oldest first. The number names the file."""
    last_number: int = field(name="last_number", default=0)
    cursors: dict[int, dict[str, str]] = field(name="cursors", default_factory=dict)
    """The producers' cursors as of each snapshot, by its number."""

    def unused_name(self, wanted: str) -> str:
        taken = {other.name for other in self.by_number.values()}
        names = (wanted if n == 1 else f"{wanted}.{n}" for n in count(1))
        return next(name for name in names if name not in taken)

    def add(self, snapshot: SnapshotInfo, cursors: dict[str, str], keep: int) -> SnapshotInfo:
        """List a snapshot under `last_number` and a name of its own, and return it so named."""
        snapshot = structs.replace(snapshot, name=self.unused_name(snapshot.name))
        self.last_number += 1
        self.by_number[self.last_number], self.cursors[self.last_number] = snapshot, dict(cursors)
        while len(alike := self._numbers(snapshot.reason)) > keep:
            is_thinned = snapshot.reason == "schedule"
            number = self._least_missed(alike) if is_thinned else alike[0]
            del self.by_number[number]
            self.cursors.pop(number, None)
        return snapshot

    def find(self, name: str) -> int:
        return find_snapshot({each.name: n for n, each in self.by_number.items()}, name)

    def _numbers(self, reason: str) -> list[int]:
        return [number for number, each in self.by_number.items() if each.reason == reason]

    def _least_missed(self, numbers: list[int]) -> int:
        """Pick the snapshot to drop. The best stays, as does the top merit that it is judged by."""
        snapshots = [self.by_number[number] for number in numbers]
        top = max(snapshots, key=lambda each: -math.inf if each.merit is None else each.merit)
        spared = [] if top.merit is None else [top, best_snapshot(snapshots)]
        gaps = gaps_for_age([each.time for each in snapshots])
        return numbers[min(range(len(gaps)), key=lambda at: (snapshots[at] in spared, gaps[at]))]


def gaps_for_age(times: list[float]) -> list[float]:
    """Give the gap that dropping each time but the last would leave, as a share of its age.

    The first leaves an endless one. So the spacing grows with age, from minutes to months.

    >>> gaps_for_age([0, 60, 75, 80, 100])
    [inf, 0.75, 0.5, 1.0]
    """
    neighbours = zip(times, times[2:], strict=False)
    return [math.inf, *((after - at) / max(times[-1] - at, 1e-9) for at, after in neighbours)]


def due_at(since: int) -> int:
    """At how many samples a model that had `since` at its last snapshot is due another."""
    return since + max(GROWTH_SAMPLES_MIN, math.ceil(GROWTH_SHARE * since))


def merit(snapshot: Snapshot, kind: Kind | None) -> float | None:
    """Score a snapshot: retained + latest / 2 - forgetting + a credit for how much it had learned.

    The latest score is the first to show bad labels, and stands in for the retained one in a young
    model. Without the credit, the snapshot that knew only the first, easy condition would win.
    """
    if snapshot.latest is None:
        return None
    scores = [snapshot.latest if snapshot.retained is None else snapshot.retained, snapshot.latest]
    if kind == "regressor":
        scores = [-HALVED_ERROR_MERIT * math.log2(min(max(e, 1e-300), 1e300)) for e in scores]
    credit = DOUBLED_SAMPLES_MERIT * math.log2(snapshot.samples)
    return scores[0] + scores[1] / 2 - (snapshot.forgetting or 0) + credit
