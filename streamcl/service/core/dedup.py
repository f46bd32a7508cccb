"""Deduplication: each producer's sequence numbers for one model, which make changes idempotent."""

import hashlib
from collections.abc import Mapping, Sequence

from msgspec import Struct, field

from streamcl.errors import brief
from streamcl.service.core.origins import Origins, add_newest
from streamcl.wire.refusals import Refused, Reply, refusal
from streamcl.wire.requests import Change, Origin

REPLIES_MAX = 4096
"""How many refusals, boundaries and rollbacks a model can answer again, word for word."""
DIGESTS_MAX = 4096
"""How many of its latest requests a model can recognise by their `digest`."""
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


class DedupTable(Struct):
    """Each dict is in order of age, and the oldest goes first. The names are stored."""

    expected: dict[str, int] = field(name="expected", default_factory=dict)
    replies: dict[tuple[str, int], Reply] = field(name="replies", default_factory=dict)
    evicted: dict[bytes, None] = field(name="evicted", default_factory=dict)
    skipped: int = field(name="skipped", default=0)
    """Numbers that were jumped over with `allow_gap`."""
    instances: dict[str, int] = field(name="instances", default_factory=dict)
    """The instance that holds each producer's name. Any other is fenced off."""
    digests: dict[int, None] = field(name="digests", default_factory=dict)
    cursors: dict[str, str] = field(name="cursors", default_factory=dict)
    """Each producer's own note of how far it is in its input, as of its last accepted change."""
    generation: int = field(name="generation", default=0)
    """How many times the model has been rolled back or dropped."""
    origins: Origins = field(name="origins", default_factory=Origins)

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

    def count_in_sequence(self, requests: Sequence[Change]) -> int:
        """How many at the front `check` would let through in turn. It may let through more."""
        expected: dict[str, int] = {}
        digests: set[int] = set()
        requests = requests[: self.origins.count_new(each.origin for each in requests)]
        for count, request in enumerate(requests):
            producer, seq, digest = request.producer, request.seq, request.digest
            if request.generation not in (None, self.generation):
                return count
            if producer is None and seq is None:
                continue
            if producer is None or seq is None or request.instance != self.instances.get(producer):
                return count
            if seq != (expected.get(producer) or self.expected.get(producer)):
                return count
            expected[producer] = seq + 1
            if digest is not None:
                if digest in digests or digest in self.digests:
                    return count
                digests.add(digest)
        return len(requests)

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
            add_newest(self.digests, used.digest, None, DIGESTS_MAX)
        if used.reply is not None:
            add_newest(self.replies, (used.producer, used.seq), used.reply, REPLIES_MAX)
        while len(self.expected) > producers_max:
            quietest = next(iter(self.expected))
            del self.expected[quietest]
            self.instances.pop(quietest, None)
            self.cursors.pop(quietest, None)
            add_newest(self.evicted, _hashed(quietest), None, EVICTED_PER_PRODUCER * producers_max)


def _hashed(producer: str) -> bytes:
    return hashlib.blake2b(producer.encode(), digest_size=8).digest()
