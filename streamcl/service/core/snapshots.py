"""The index of a model's snapshots, and their retention."""

from itertools import count

from msgspec import Struct, field, structs

from streamcl.errors import brief
from streamcl.wire.refusals import Refused
from streamcl.wire.replies import SnapshotInfo


class SnapshotIndex(Struct):
    """The names are stored."""

    by_number: dict[int, SnapshotInfo] = field(name="by_number", default_factory=dict)
    """Oldest first. The number names the file."""
    last_number: int = field(name="last_number", default=0)

    def unused_name(self, wanted: str) -> str:
        taken = {other.name for other in self.by_number.values()}
        names = (wanted if n == 1 else f"{wanted}.{n}" for n in count(1))
        return next(name for name in names if name not in taken)

    def add(self, snapshot: SnapshotInfo, keep: int) -> SnapshotInfo:
        """List a snapshot under `last_number` and a name of its own, and return it so named."""
        snapshot = structs.replace(snapshot, name=self.unused_name(snapshot.name))
        self.last_number += 1
        self.by_number[self.last_number] = snapshot
        alike = {n: s.time for n, s in self.by_number.items() if s.reason == snapshot.reason}
        while len(alike) > keep:
            place = least_missed([*alike.values()]) if snapshot.reason == "schedule" else 0
            number = [*alike][place]
            del alike[number], self.by_number[number]
        return snapshot

    def find(self, name: str) -> int:
        for number, snapshot in self.by_number.items():
            if snapshot.name == name:
                return number
        newest = ", ".join(brief(snapshot.name) for snapshot in [*self.by_number.values()][-5:])
        raise Refused(
            f"there is no snapshot {brief(name)}; "
            + (f"the newest are {newest}" if newest else "this model has none yet"),
            "unknown_snapshot",
        )


def least_missed(times: list[float]) -> int:
    """Which of three or more times to drop: the one that leaves the least gap for its age.

    The first and last always stay, so the spacing grows with age, from minutes to months.

    >>> least_missed([0, 10, 20, 30, 40]), least_missed([0, 60, 70, 80, 100])
    (1, 2)
    """

    def gap_for_age(place: int) -> float:
        return (times[place + 1] - times[place - 1]) / max(times[-1] - times[place - 1], 1e-9)

    return min(range(1, len(times) - 1), key=gap_for_age)
