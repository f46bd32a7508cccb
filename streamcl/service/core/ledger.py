"""Exactly once: how far each producer's numbering has come, for one model."""

import hashlib

from msgspec import Struct

from streamcl.errors import brief
from streamcl.service.core.entries import Turn
from streamcl.wire.refusals import Refused, Reply, refusal

REPLIES_MAX = 4096
"""How many refusals, boundaries and rollbacks a model can repeat word for word."""
EVICTED_PER_PRODUCER = 10
"""Evicted names are remembered, as hashes, up to this many times the limit on producers."""


class Ledger(Struct):
    """Each dict is in order of age, and the oldest goes first."""

    expected: dict[str, int] = {}
    replies: dict[tuple[str, int], Reply] = {}
    evicted: dict[bytes, None] = {}
    skipped: int = 0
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

    def preempt(self, producer: str, seq: int, allow_gap: bool, samples: int) -> Reply | None:
        """The reply to a request that must not be applied, or None if it is this one's turn."""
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

    def note(self, turn: Turn, producers_max: int) -> None:
        self.skipped = min(self.skipped + turn.seq - self.expected.pop(turn.producer, 1), 2**63 - 1)
        self.expected[turn.producer] = turn.seq + 1
        if turn.reply is not None:
            self.replies[turn.producer, turn.seq] = turn.reply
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
