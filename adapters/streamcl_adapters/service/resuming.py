"""How far a file has been fed to a model, which the service's own request numbers record.

Nothing is kept on the client. A feed is named after the file's first rows, and numbers its requests
in three lanes: batches of exactly BATCH_STEPS steps; single steps; and the single steps that follow
a refused batch, after which it sends no more batches. So the steps done are

    BATCH_STEPS * (batches - 1 if the last was refused) + singles + singles after a refusal.
"""

import hashlib
import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from streamcl.errors import BadInput, brief
from streamcl_adapters.formats.rows import BadRow, Row
from streamcl_adapters.service.pipeline import Pipeline, Request, accepted

BATCH_STEPS = 500  # Part of the stored format, as are the names: a change needs a new version.
_VERSION = 1
_NAMING_ROWS_MAX = 1024
_TELLING_ROWS = 64  # Fewer rows could begin any file, so then its path counts too.

Lane = Literal["batch", "single", "redone"]
_LANES: tuple[Lane, ...] = ("batch", "single", "redone")


@dataclass
class Numbering:
    name: str
    used: dict[Lane, int] = field(default_factory=lambda: dict.fromkeys(_LANES, 0))
    is_refused: bool = False
    """Whether the last batch was."""

    @property
    def steps(self) -> int:
        batches = self.used["batch"] - self.is_refused
        return BATCH_STEPS * batches + self.used["single"] + self.used["redone"]

    def next(self, lane: Lane) -> Request:
        self.used[lane] += 1
        return {"producer": f"{self.name}-{lane}", "seq": self.used[lane]}


def names_for(first: Sequence[Row | BadRow], path: str, settings: str) -> list[str]:
    """A feed's name after 1, 2, 4... rows, longest first, since the file may have been shorter."""
    digest = hashlib.blake2b(settings.encode(errors="replace"), digest_size=16)
    names = []
    for count, row in enumerate(first[:_NAMING_ROWS_MAX], start=1):
        digest.update(ascii(row[1]).encode())
        if count & (count - 1) == 0:
            own = digest.copy()
            own.update(os.fsencode(os.path.realpath(path)) if count < _TELLING_ROWS else b"")
            names.append(f"feed{_VERSION}-{own.hexdigest()}")
    return names[::-1]


def fresh_numbering() -> Numbering:
    return Numbering(f"feed{_VERSION}-{os.urandom(16).hex()}")


def numbering_for(pipeline: Pipeline, model: str, names: Sequence[str], anew: bool) -> Numbering:
    """The file's latest round of feeding, or with `anew` the one after it."""
    for name in names:
        latest = None
        for count in itertools.count():
            numbering = _recalled(pipeline, model, f"{name}-{count}")
            if numbering is not None and not any(numbering.used.values()):
                break
            latest = numbering
        if count and anew:
            return Numbering(f"{name}-{count}")
        if count and latest is None:
            raise BadInput(
                f"this file was fed to {brief(model)} so long ago that the service has forgotten "
                "how far it got; pass --again to teach all of it"
            )
        if latest is not None:
            return latest
    return Numbering(f"{names[0]}-0")


def _recalled(pipeline: Pipeline, model: str, name: str) -> Numbering | None:
    """None if the service has evicted it."""
    numbering = Numbering(name)
    for lane in _LANES:
        if lane == "redone" and not numbering.used["batch"]:
            break
        status = pipeline.call({"op": "status", "model": model, "producer": f"{name}-{lane}"})
        if not status["ok"] and status["error"]["code"] == "unknown_producer":
            return None
        numbering.used[lane] = accepted(status)["expected"] - 1
    if batches := numbering.used["batch"]:
        # A repeat is answered as the original was.
        repeat = {"op": "learn", "xs": [], "ys": [], "producer": f"{name}-batch", "seq": batches}
        numbering.is_refused = (
            numbering.used["redone"] > 0 or not pipeline.call(repeat | {"model": model})["ok"]
        )
    return numbering
