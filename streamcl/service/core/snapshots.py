"""The index of a model's snapshots: when one is due by count, and which are kept."""

import math
from itertools import count
from operator import attrgetter

from msgspec import Struct, structs

from streamcl.model.rollback import find_snapshot
from streamcl.wire.replies import SnapshotInfo, best_snapshot

GROWTH_SAMPLES_MIN = 256
GROWTH_SHARE = 1 / 6  # So a model's first million samples make about 50 snapshots by count.


class SnapshotIndex(Struct):
    """The list of a model's snapshots. The names are stored."""

    by_number: dict[int, SnapshotInfo] = {}
    """Oldest first. The number names the file."""
    last_number: int = 0
    cursors: dict[int, dict[str, str]] = {}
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
            if (number := self._least_missed(alike)) is None:
                break
            del self.by_number[number]
            self.cursors.pop(number, None)
        return snapshot

    def mark_outdated(self, drift_accepted_samples: int) -> None:
        """Mark the snapshots that have not accepted the same drift as the present model."""
        self.by_number = {
            n: structs.replace(each, outdated=each.drift_accepted_samples != drift_accepted_samples)
            for n, each in self.by_number.items()
        }

    def find(self, name: str) -> int:
        return find_snapshot({each.name: n for n, each in self.by_number.items()}, name)

    def _numbers(self, reason: str) -> list[int]:
        return [number for number, each in self.by_number.items() if each.reason == reason]

    def _least_missed(self, numbers: list[int]) -> int | None:
        """Pick one to drop: never the newest, the best, or the top merit that it is judged by."""
        snapshots = [self.by_number[number] for number in numbers]
        scored = [each for each in snapshots if each.merit is not None and not each.outdated]
        spared = [max(scored, key=attrgetter("merit"), default=None), best_snapshot(scored)]
        others = [at for at, each in enumerate(snapshots[:-1]) if each not in spared]
        if snapshots[0].reason == "schedule":
            others.sort(key=gaps_for_age([each.time for each in snapshots]).__getitem__)
        return numbers[others[0]] if others else None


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
