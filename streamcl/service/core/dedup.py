"""Deduplication: each producer's sequence numbers for one model, which make changes idempotent."""

import hashlib

from msgspec import Struct, field

from streamcl.errors import brief
from streamcl.wire.refusals import Refused, Reply, refusal

REPLIES_MAX = 4096
"""How many refusals, boundaries and rollbacks a model can answer again, word for word."""
EVICTED_PER_PRODUCER = 10
"""Evicted names are remembered, as hashes, up to this many times the limit on producers."""


class Sequenced(Struct, array_like=True):
    """A sequence number that was used up, with the reply if a duplicate's cannot be worked out."""

    producer: str
    seq: int
    reply: Reply | None


class DedupTable(Struct):
    """Each dict is in order of age, and the oldest goes first. The names are stored."""

    expected: dict[str, int] = field(name="expected", default_factory=dict)
    replies: dict[tuple[str, int], Reply] = field(name="replies", default_factory=dict)
    evicted: dict[bytes, None] = field(name="evicted", default_factory=dict)
    skipped: int = field(name="skipped", default=0)
    """Numbers that were jumped over with `allow_gap`."""

    def next_number(self, producer: str) -> int:
        expected = self.expected.get(producer)
        if expected is None and _digest(producer) in self.evicted:
            raise Refused(
                f"producer {brief(producer)} was quiet for so long that its numbers were "
                "forgotten; use a new name and count from 1",
                "unknown_producer",
            )
        return expected or 1

    def check(self, producer: str, seq: int, allow_gap: bool, samples: int) -> Reply | None:
        """The reply to a request that must not be applied, or None if it is next in sequence."""
        expected = self.next_number(producer)
        if seq < expected:
            original = self.replies.get((producer, seq), {"ok": True, "samples": samples})
            return original | {"duplicate": original["ok"]}
        if seq > expected and not allow_gap:
            message = (
                f"seq is {seq}, but producer {brief(producer)} is at {expected}; "
                'resend from there, or set "allow_gap": true'
            )
            return refusal(Refused(message, "out_of_order")) | {"expected": expected}
        return None

    def advance(self, used: Sequenced, producers_max: int) -> None:
        gap = used.seq - self.expected.pop(used.producer, 1)
        self.skipped = min(self.skipped + gap, 2**63 - 1)
        self.expected[used.producer] = used.seq + 1
        if used.reply is not None:
            self.replies[used.producer, used.seq] = used.reply
            if len(self.replies) > REPLIES_MAX:
                del self.replies[next(iter(self.replies))]
        while len(self.expected) > producers_max:
            quietest = next(iter(self.expected))
            del self.expected[quietest]
            self.evicted[_digest(quietest)] = None
            if len(self.evicted) > EVICTED_PER_PRODUCER * producers_max:
                del self.evicted[next(iter(self.evicted))]


def _digest(producer: str) -> bytes:
    return hashlib.blake2b(producer.encode(), digest_size=8).digest()
