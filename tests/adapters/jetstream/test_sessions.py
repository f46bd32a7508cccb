"""Client and server sessions, over a network that loses messages and owners that change."""

import json
from collections import Counter, deque

from hypothesis import given, settings
from hypothesis import strategies as st
from streamcl_adapters.jetstream.membership import Owner
from streamcl_adapters.jetstream.sessions import (
    HOLD_S,
    PROBE_S,
    ClientSession,
    PendingRequest,
    ServerSessions,
    decode_fragment,
    decode_fragment_or_reset,
)

from streamcl.wire.refusals import Refused

FRAGMENT_BYTES = 48  # So that every request takes several.


class Network:
    """The worker notes each request that reaches it, and answers when it is told to."""

    def __init__(self):
        self.now, self.epoch = 0.0, 0
        self.out, self.back, self.held = deque(), deque(), deque()
        self.applied, self.outcomes = [], {}
        self.client = ClientSession(
            0, FRAGMENT_BYTES, lambda _, fragment: self.out.append(fragment)
        )
        self.die()

    def send(self, **fields):
        ref = len(self.outcomes)
        self.outcomes[ref] = []
        frame = json.dumps(fields | {"ref": ref}).encode()
        self.client.add(
            PendingRequest(b"peer", "admin", "m", frame, self.outcomes[ref].append, self.now)
        )
        self.client.flush(self.now)

    def numbered(self):
        self.send(op="learn", producer="p", seq=1)

    def unnumbered(self):
        self.send(op="learn")

    def deliver(self):
        if self.out and (fragment := decode_fragment(self.out.popleft())).epoch == self.epoch:
            self.server.receive(fragment, "gateway")
            self.server.flush()

    def answer(self, body=None):
        if self.held:
            sender, frame = self.held.popleft()
            sender.reply(body or frame)
            self.server.flush()

    def deliver_back(self):
        if self.back:
            self.client.receive(decode_fragment_or_reset(self.back.popleft()))

    def lose(self):
        if self.out:
            self.out.popleft()

    def lose_back(self):
        if self.back:
            self.back.popleft()

    def tick(self):
        self.now += PROBE_S
        self.client.update_route(Owner("worker", self.epoch), False, self.now)

    def die(self):
        self.epoch += 1
        self.held.clear()
        self.server = ServerSessions(
            0, FRAGMENT_BYTES, self._receive, lambda _, data: self.back.append(data)
        )

    def hand_over(self):
        self.server.is_open = False
        while self.held:
            self.answer()
        self.server.close()
        while self.out or self.back:
            self.deliver()
            self.deliver_back()
        self.die()

    def settle(self):
        for _ in range(5):
            self.tick()
            while self.out or self.held or self.back:
                self.deliver()
                self.answer()
                self.deliver_back()

    def _receive(self, sender, frame, model):
        self.applied.append(json.loads(frame))
        self.held.append((sender, frame))


CALM = ["numbered", "unnumbered", "answer", "tick", *["deliver", "deliver_back"] * 4]


def after(steps):
    network = Network()
    for step in steps:
        getattr(network, step)()
    network.settle()
    return network


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*CALM, "lose", "lose_back", "die"]), min_size=30, max_size=55))
def test_each_request_gets_one_true_reply_and_no_unnumbered_change_runs_twice(steps):
    network = after(steps)
    unnumbered = Counter(each["ref"] for each in network.applied if "seq" not in each)
    assert set(unnumbered.values()) <= {1}
    assert list(unnumbered) == sorted(unnumbered)
    kinds = [step for step in steps if step.endswith("numbered")]
    for ref, (outcome,) in network.outcomes.items():
        if isinstance(outcome, Refused):
            assert (outcome.code, kinds[ref]) == ("unconfirmed", "unnumbered")
        else:
            assert json.loads(outcome)["ref"] == ref
    assert len(network.client) == 0


@settings(max_examples=200)
@given(st.lists(st.sampled_from([*CALM, "hand_over"]), min_size=30, max_size=55))
def test_a_hand_over_applies_every_request_once_and_in_order(steps):
    network = Network()
    for step in steps:
        getattr(network, step)()
        if step == "hand_over":
            network.tick()
    network.settle()
    assert [each["ref"] for each in network.applied] == list(network.outcomes)
    assert all(isinstance(outcome, bytes) for (outcome,) in network.outcomes.values())


def test_a_repeated_prediction_is_not_refused_for_the_id_that_it_took_itself():
    network = Network()
    network.send(op="predict", x=[1], id="a")
    network.tick()
    network.die()
    network.tick()
    while network.out:
        network.deliver()
    network.answer(b'{"ok": false, "error": {"code": "duplicate_id"}}')
    network.settle()
    assert [(each["id"], each["x"]) for each in network.applied] == [("a", [1]), (None, [1])]
    assert json.loads(network.outcomes[0][0])["ref"] == 0


def test_a_request_waits_for_an_owner_but_not_for_ever():
    network = Network()
    network.unnumbered()
    network.client.update_route(Owner("worker", 1), is_suspect=True, now=HOLD_S - 1)
    assert (network.outcomes[0], list(network.out)) == ([], [])
    network.client.update_route(None, is_suspect=False, now=HOLD_S + 1)
    assert [refusal.code for refusal in network.outcomes[0]] == ["busy"]
