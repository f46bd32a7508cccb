"""Format 1 of what gateways and workers say, written out, so that releases can share a fleet."""

import asyncio
from types import SimpleNamespace

import msgspec
from msgspec.msgpack import decode, encode
from streamcl_adapters.jetstream import layout
from streamcl_adapters.jetstream.membership import Heartbeat, Owner, encode_heartbeat
from streamcl_adapters.jetstream.router import Router
from streamcl_adapters.jetstream.sessions import PendingRequest, ServerSessions, decode_fragment

LAYOUT = layout.FleetLayout(
    form=layout.FORM, version=layout.FORMAT, hash="sha256", shards=2, id="a1"
)
LAYOUT_KEYS = {"form": "streamcl-fleet", "version": 3, "hash": "sha256", "shards": 2, "id": "a1"}
CALLS = ["Piece", 1, 7, 1, 0, True, encode([[2, b"peer", "teach", "arm", b"request"]])]


def test_names_in_nats():
    assert (layout.HEARTBEATS_SUBJECT, layout.EVENTS_SUBJECT) == ("beats", "events")
    assert layout.WAL_STREAM.format(fleet="hall", shard=3) == "hall-journal-3"
    assert layout.WAL_SUBJECT.format(fleet="hall", shard=3) == "hall.journal.3"
    assert layout.OBJECTS_BUCKET.format(fleet="hall", shard=3) == "hall-objects-3"
    assert layout.LEASE_KEY.format(shard=3) == "shard.3"


def test_the_layout_and_a_heartbeat():
    assert msgspec.json.decode(msgspec.json.encode(LAYOUT)) == LAYOUT_KEYS
    heartbeat = Heartbeat(LAYOUT, "w", lease_s=5.0, epochs={1: 7}, serving={1}, is_leaving=False)
    assert decode(encode_heartbeat(heartbeat)) == {
        "layout": LAYOUT_KEYS,
        "worker": "w",
        "lease_s": 5.0,
        "epochs": {1: 7},
        "serving": [1],
        "is_leaving": False,
        "has_store": True,
    }


def test_what_a_router_sends():
    sent = []

    async def send():
        connection = SimpleNamespace(fragment_bytes=99, publish=lambda *parts: sent.append(parts))
        router = Router(connection, LAYOUT)
        router.sessions[1].update_route(Owner("w", 7), is_suspect=False, now=0)
        router.send(1, PendingRequest(b"peer", "teach", "arm", b"request", sent.append, began=0))
        await asyncio.sleep(0)

    asyncio.run(send())
    ((subject, message, reply_to),) = sent
    assert (subject, decode(message), reply_to.split(".")[0]) == ("worker.w", CALLS, "link")


def test_what_an_owner_answers():
    sent = []

    def dispatch(sender, frame, model):
        assert (sender.role, frame, model) == ("teach", b"request", "arm")
        sender.reply(b"reply")

    server = ServerSessions(1, 99, dispatch, lambda _, message: sent.append(decode(message)))
    server.receive(decode_fragment(encode(CALLS)), "address")
    server.close()
    assert sent == [["Piece", 1, 7, 1, 0, True, encode([[2, b"reply"]])], ["HangUp", 1, 1, 1]]
