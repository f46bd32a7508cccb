"""Deduplication makes changes idempotent, by their sequence numbers or by their origins.

Each dict here is in order of age, and the oldest goes first.
"""

import hashlib
from collections.abc import Mapping
from typing import Any, NamedTuple

from msgspec import Struct, field

from streamcl.errors import brief
from streamcl.wire.refusals import Refused, Reply, refusal
from streamcl.wire.requests import Change, Origin

REPLIES_MAX = 4096
"""How many refusals, boundaries and rollbacks a model can answer again, word for word."""
DIGESTS_MAX = 4096
"""How many of its latest requests a model can recognise by their `digest`."""
MESSAGES_MAX = 4096  # A bridged message that is repeated later than this is taken for a new one.
DEVICES_MAX = 10_000
EVICTED_PER_PRODUCER = 10
"""Evicted names are remembered, as hashes, up to this many times the limit on producers."""


class Sequenced(Struct, array_like=True, omit_defaults=True):
    """A sequence number that was used up, with the reply if a duplicate's cannot be worked out."""

    producer: str
    seq: int
    reply: Reply | None
    instance: int | None = None
    digest: int | None = None
    cursor: str | None = None
    origin: Origin | None = None


class _Count(NamedTuple):
    """One run of a device's numbers, from a boot to the next. No other run has its `epoch`."""

    epoch: int
    first: int
    highest: int


class Origins(Struct):
    """One model's latest bridged messages, which a broker or a device may repeat.

    A device that idles sends the same payloads under the same numbers after each boot, so a content
    is a repeat only within one count. A count ends when the number falls back to where it began.
    """

    deliveries: dict[int, None] = {}
    contents: dict[int, None] = {}
    """Each is a digest, XORed with the epoch of its count."""
    counts: dict[int, _Count] = {}
    epochs: int = 0

    def is_repeat(self, origin: Origin | None) -> bool:
        if origin is None:
            return False
        count = self._continued_count(origin)
        is_resent = count is not None and origin.digest ^ count.epoch in self.contents
        return is_resent or self._is_redelivered(origin)

    def add(self, origin: Origin) -> None:
        if self._is_redelivered(origin):
            return
        if origin.delivery is not None:
            _add_newest(self.deliveries, origin.delivery, None, MESSAGES_MAX)
        if origin.device is not None:
            if (count := self._continued_count(origin)) is None:
                self.epochs += 1
                count = _Count(self.epochs, origin.seq, origin.seq)
            count = _Count(count.epoch, count.first, max(count.highest, origin.seq))
            _add_newest(self.counts, origin.device, count, DEVICES_MAX)
            _add_newest(self.contents, origin.digest ^ count.epoch, None, MESSAGES_MAX)

    def _is_redelivered(self, origin: Origin) -> bool:
        return origin.redelivered and origin.delivery in self.deliveries

    def _continued_count(self, origin: Origin) -> _Count | None:
        count = None if origin.device is None else self.counts.get(origin.device)
        has_ended = count and origin.seq <= count.first and origin.seq < count.highest
        return None if has_ended else count


class DedupTable(Struct):
    """What a model knows of its producers. The names are stored."""

    expected: dict[str, int] = {}
    replies: dict[tuple[str, int], Reply] = {}
    evicted: dict[bytes, None] = {}
    skipped: int = 0
    """Numbers that were jumped over with `allow_gap`."""
    instances: dict[str, int] = {}
    """The instance that holds each producer's name. Any other is fenced off."""
    digests: dict[int, None] = {}
    cursors: dict[str, str] = {}
    """Each producer's own note of how far it is in its input, as of its last accepted change."""
    generation: int = 0
    """How many times the model has been rolled back or dropped."""
    origins: Origins = field(default_factory=Origins)

    def rewind(self, cursors: Mapping[str, str]) -> None:
        """Begin a generation, with the cursors of the state that the model has gone back to."""
        self.cursors = {name: cursor for name, cursor in cursors.items() if name in self.expected}
        self.generation += 1

    def check_generation(self, request: Change) -> None:
        if request.generation not in (None, self.generation):
            raise Refused(
                f"model {brief(request.model)} has been rolled back or dropped since generation "
                f'{request.generation}; "status" gives the present one',
                "stale_generation",
            )

    def next_number(self, producer: str) -> int:
        expected = self.expected.get(producer)
        if expected is None and _hashed(producer) in self.evicted:
            raise Refused(
                f"producer {brief(producer)} was quiet for so long that its numbers were "
                "forgotten; use a new name and count from 1",
                "unknown_producer",
            )
        return expected or 1

    def is_next(self, request: Change) -> bool:
        """Whether a change is plainly the next to apply. If not, only the other checks can tell."""
        producer = request.producer
        if request.generation not in (None, self.generation) or request.digest in self.digests:
            return False
        if self.origins.is_repeat(request.origin):
            return False
        if producer is None:
            return request.seq is None
        is_holder = request.instance == self.instances.get(producer)
        return is_holder and request.seq == self.expected.get(producer, 0)

    def check(self, request: Change, samples: int) -> Reply | None:
        """The reply to a request that must not be applied, or None if it is next in sequence."""
        producer, seq = request.producer, request.seq
        assert producer is not None
        assert seq is not None
        if request.digest is None:
            expected = self.next_number(producer)
            is_duplicate = seq < expected
        else:
            expected = self.expected.get(producer, 1)
            # Until a model has had a digest, the number is all that there is to go by.
            is_duplicate = request.digest in self.digests if self.digests else 1 < seq < expected
        is_foreign = request.instance not in (None, self.instances.get(producer))
        if is_foreign and (seq < expected or (seq == expected and not request.takeover)):
            raise Refused(
                f"another client is using the producer name {brief(producer)} for this model; "
                "give each live client its own",
                "producer_in_use",
            )
        if is_duplicate:
            original = self.replies.get((producer, seq), {"ok": True, "samples": samples})
            return original | {"duplicate": original["ok"]}
        if seq > expected and not request.allow_gap:
            message = (
                f"seq is {seq}, but producer {brief(producer)} is at {expected}; "
                'resend from there, or set "allow_gap": true'
            )
            return refusal(Refused(message, "out_of_order")) | {"expected": expected}
        return None

    def advance(self, used: Sequenced, producers_max: int) -> None:
        if (gap := used.seq - self.expected.pop(used.producer, 1)) > 0:
            self.skipped = min(self.skipped + gap, 2**63 - 1)
        self.expected[used.producer] = used.seq + 1
        if used.instance is None:
            self.instances.pop(used.producer, None)
        else:
            self.instances[used.producer] = used.instance
        if used.cursor is not None:
            self.cursors[used.producer] = used.cursor
        if used.origin is not None:
            self.origins.add(used.origin)
        if used.digest is not None:
            self.replies.pop((used.producer, used.seq), None)  # From before the numbers restarted.
            _add_newest(self.digests, used.digest, None, DIGESTS_MAX)
        if used.reply is not None:
            _add_newest(self.replies, (used.producer, used.seq), used.reply, REPLIES_MAX)
        while len(self.expected) > producers_max:
            quietest = next(iter(self.expected))
            del self.expected[quietest]
            self.instances.pop(quietest, None)
            self.cursors.pop(quietest, None)
            _add_newest(self.evicted, _hashed(quietest), None, EVICTED_PER_PRODUCER * producers_max)


def _hashed(producer: str) -> bytes:
    return hashlib.blake2b(producer.encode(), digest_size=8).digest()


def _add_newest(table: dict[Any, Any], key: Any, value: Any, size_max: int) -> None:
    """Add to a table that is in order of age, and drop its oldest if it is then too large."""
    table.pop(key, None)
    table[key] = value
    if len(table) > size_max:
        del table[next(iter(table))]
