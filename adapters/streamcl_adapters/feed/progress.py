"""How far a file has been fed to a model, which the service keeps as a producer's cursor.

Files that begin alike share a name, and each has a round of its own under it. The checksum in a
round's cursor tells which file it is for. The cursor's text is a stored format.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain, count
from typing import NamedTuple
from zlib import crc32

from msgspec import Struct
from msgspec.structs import astuple, replace

from streamcl.client.session import Producer, Session, accepted, error_code, refusal_in
from streamcl.errors import BadInput, brief
from streamcl_adapters.feed.names import differing_flags
from streamcl_adapters.steps import Run
from streamcl_adapters.tables.sample import Sample

ROW_OPS = ("learn", "observe")
_LINE_STEPS_MAX = 3  # A boundary, a reading and a late label.


class OtherFile(Exception):
    """The file is not the one whose rows the round, named by the argument, has had."""


class EditedLabels(Exception):
    """The file of spans now gives other labels to the rows that a round has had."""

    def __init__(self, model: str, fed: "Round") -> None:
        self.model, self.fed = model, fed


class Cursor(Struct, frozen=True, order=True, gc=False):
    """A place in a file: the size and the CRC-32 of its rows so far, and counts of them."""

    size: int = 0
    crc: int = 0
    steps: int = 0
    rows: int = 0
    lacking: int = 0
    """Of the rows, how many the model refused, discarded or has had rolled back."""
    settings: int = 0
    """The `settings_digest` of the flags with which the file was read."""
    old_rows: int = 0
    """How many of the rows release 0.1 fed. It skipped those that have an infinite value."""
    labels_crc: int = 0
    """Of the labels that spans have given to the steps so far."""
    spans_crc: int = 0
    """Of all the spans, or 0 if there are none."""

    def __str__(self) -> str:
        return ":".join(map(str, astuple(self)))

    @classmethod
    def parse(cls, text: str | None) -> "Cursor":
        return cls(*map(int, text.split(":"))) if text else cls()


class Round(NamedTuple):
    """A producer's name, its next sequence number and its cursor."""

    name: str
    seq: int = 1
    cursor: Cursor = Cursor()
    old_name: str | None = None
    """Of the round of release 0.1 that this one continues."""


class Position:
    """How far the file has been read, which is checked against the round's cursor on the way."""

    def __init__(self, model: str, resumed: Round, spans_crc: int) -> None:
        self.cursor, self._fed = Cursor(spans_crc=spans_crc), resumed.cursor
        self._is_edited = self._fed.spans_crc not in (0, spans_crc)
        other = OtherFile(resumed.old_name or resumed.name)
        self._mismatch = EditedLabels(model, resumed) if self._is_edited else other

    @property
    def steps_to_skip(self) -> int:
        """Steps that were done before, and have not come by again yet."""
        return max(self._fed.steps - self.cursor.steps, 0)

    @property
    def is_matched(self) -> bool:
        return not self.steps_to_skip and self.cursor.size >= self._fed.size

    def countable(self, run: Run) -> Run:
        """Without the rows that release 0.1 skipped, in the part of the file that it fed."""
        if (left := self._fed.old_rows - self.cursor.rows) <= 0 or run.op not in ROW_OPS:
            return run
        kept: list[Sample] = []
        for sample in run.samples:
            if len(kept) >= left or sample.row not in sample.batch.block.infinite:
                kept.append(sample)
        return run._replace(samples=kept)

    def advance(self, run: Run) -> list[Cursor]:
        """Take the next steps into the checksum, and return the cursor after each."""
        size, crc, steps, rows, *_, labels, spans = astuple(self.cursor)
        fed, cursors = self._fed, []
        for sample in run.samples:
            if run.op in ROW_OPS:
                content = sample.batch.block.contents[sample.row]
                is_last_fed = size < fed.size <= size + len(content)  # Perhaps only half of it was.
                if is_last_fed and crc32(content[: fed.size - size], crc) != fed.crc:
                    raise self._mismatch
                size, crc, rows = size + len(content), crc32(content, crc), rows + 1
            labels, steps = spans and crc32(ascii(sample.y).encode(), labels), steps + 1
            is_end = self._is_edited and steps == fed.steps
            if is_end and (size, labels) != (fed.size, fed.labels_crc):
                raise self._mismatch
            cursors.append(Cursor(size, crc, steps, rows, 0, 0, 0, labels, spans))
        self.cursor = cursors[-1]
        return cursors

    def require_match(self, may_grow: bool = False) -> None:
        """In a file that may grow, the last line that was fed may be yet to come."""
        is_pending = may_grow and (self.steps_to_skip <= _LINE_STEPS_MAX or not self._fed.size)
        if not (self.is_matched or is_pending):
            raise self._mismatch


class Rounds:
    """One model's rounds, but for `others`, which are known to be for other files."""

    def __init__(self, session: Session, model: str, others: Collection[str]) -> None:
        self._session, self._model, self._others = session, model, others

    def unused(self, name: str, settings: int) -> Round:
        own = next(each.name for each in self._under(name) if each and each.seq == 1)
        return Round(own, 1, Cursor(settings=settings))

    def latest(
        self, names: Sequence[str], old_names: Sequence[str], settings: int, is_empty: bool
    ) -> Round | None:
        """The round to resume. `old_names` are those that release 0.1 gave the file."""
        other: int | None = None  # The settings with which it was last fed.
        found = (each for name in names for each in reversed([*self._under(name)]))
        old = (each for name in old_names for each in reversed([*self._old(name, settings)]))
        for each in chain(found, old):
            if each is None and is_empty:
                return None
            if each is None:
                raise BadInput(
                    f"this file was fed to {brief(self._model)} so long ago that the service has "
                    "forgotten how far it got; pass --again to teach all of it"
                )
            if each.cursor.steps and each.cursor.settings == settings:
                name = self.unused(names[0], settings).name if each.old_name else each.name
                return each._replace(name=name)
            if other is None and each.cursor.rows > each.cursor.lacking:
                other = each.cursor.settings
        if other is not None:
            flags = ", ".join(differing_flags(settings, other)) or "it is not known which"
            raise BadInput(
                f"this file was fed to {brief(self._model)} with other flags ({flags}); to learn "
                "it only with these, first drop the model or roll it back, or else pass --again to "
                "teach it a second time"
            )
        return None

    def _under(self, name: str) -> Iterator[Round | None]:
        """Oldest first, up to an unused one."""
        for own in (f"{name}-{number}" for number in count()):
            if own not in self._others:
                yield (found := self._stored(own))
                if found and found.seq == 1:
                    return

    def _old(self, name: str, settings: int) -> Iterator[Round | None]:
        """Release 0.1 counted steps by the sequence numbers of three producers.

        One sent batches of 500, one single steps, and one the single steps after a refused batch.
        """
        for own in (f"{name}-{number}" for number in count()):
            parts = [self._stored(f"{own}-{part}") for part in ("batch", "single", "redone")]
            if len(known := [*filter(None, parts)]) < len(parts):
                yield None
                continue
            batches, singles, redone = (each.seq - 1 for each in known)
            if not batches + singles:
                return
            if batches and (redone or self._was_refused(Producer(known[0].name, batches))):
                batches -= 1
            steps, cursor = 500 * batches + singles + redone, max(each.cursor for each in known)
            cursor = replace(cursor, steps=steps, settings=settings, old_rows=cursor.rows)
            if own not in self._others:
                yield Round(own, 1, cursor, own)

    def _was_refused(self, last: Producer) -> bool:
        """A duplicate of a request is answered as the original was."""
        reply = self._session.call({"op": "learn", "model": self._model, "xs": [], "ys": []}, last)
        if not reply["ok"] and refusal_in(reply).retry:
            raise refusal_in(reply)
        return not reply["ok"]

    def _stored(self, name: str) -> Round | None:
        """None if the service has evicted the producer."""
        status = self._session.call({"op": "status", "model": self._model, "producer": name})
        if error_code(status) == "unknown_producer":
            return None
        return Round(name, accepted(status)["expected"], Cursor.parse(status["cursor"]))
