"""The fence, and storage that fails, on one real server."""

import asyncio

import nats.errors
import pytest
from streamcl_adapters.jetstream.config import Nats
from streamcl_adapters.jetstream.connection import connected
from streamcl_adapters.jetstream.layout import establish
from streamcl_adapters.jetstream.membership import Lease
from streamcl_adapters.jetstream.retry import Retrier
from streamcl_adapters.jetstream.storage import Archive, ShardStorage
from streamcl_adapters.jetstream.wal import Fenced, WriteAheadLog

from benchmarks.harness.failures import exported, fingerprint_of
from benchmarks.harness.fleet import Cluster, Fleet, names_for
from benchmarks.harness.samples import SMALL, samples
from benchmarks.harness.service import eventually
from streamcl.errors import BadFile
from tests.support.programs import program

XS, YS = samples(100)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("nats"), program("nats-server"), size=1) as cluster:
        yield cluster


@pytest.fixture
def within(server, tmp_path):
    """Runs `scenario(retrier, leases)` in a new fleet of one shard."""

    async def run(scenario, replicas):
        settings = Nats(tuple(server.urls), tmp_path.name, shards=1, replicas=replicas)
        async with connected(settings, "test") as connection:
            retrier = Retrier(connection)
            return await scenario(retrier, (await establish(retrier, settings))[1])

    return lambda scenario, replicas=1: asyncio.run(run(scenario, replicas))


async def orphans(storage):
    return await storage.objects.orphans(storage.manifest.refs(), await storage.objects.listing())


def test_three_replicas_on_one_server_are_refused_with_the_fix(within):
    with pytest.raises(OSError, match="pass --replicas 1"):
        within(None, replicas=3)


def test_a_lease_moves_only_when_it_has_expired_or_is_released(within):
    async def scenario(_, leases):
        one, other = (Lease(leases, 0, name) for name in ("one", "other"))
        epochs = await asyncio.gather(*(each.claim(lambda _: False) for each in (one, other)))
        assert epochs == [epochs[0], None]
        assert await other.claim(lambda holder: holder == "one") > epochs[0]
        assert not await one.is_held(epochs[0])
        await one.release()
        assert await one.claim(lambda _: False) is None
        await other.release()
        assert await one.claim(lambda _: False)

    within(scenario)


def test_an_old_owner_can_neither_write_nor_remove_what_its_successor_stored(within):
    async def scenario(retrier, _):
        divergences = []
        old, new = (
            ShardStorage(retrier, 0, 0, divergences.append),
            ShardStorage(retrier, 0, 0, divergences.append),
        )
        await old.take_over()
        await old.commit({"arm": [b"first"]})
        await new.take_over()
        await new.commit({"arm": [Archive(b"new", 1, True), b"second"]})
        with pytest.raises(Fenced):
            await old.commit({"arm": [Archive(b"stale", 1, True), b"stale"]})
        with pytest.raises(Fenced):
            await old.compact()
        assert len(divergences) == 2
        assert await orphans(new)
        await new.compact()
        third = ShardStorage(retrier, 0, 0, divergences.append)
        await third.take_over()
        held = third.manifest.of("arm")
        assert await third.objects.get(held.objects.checkpoint) == b"new"
        assert held.records() == [b"second"]
        assert not await orphans(third)

    within(scenario)


def test_a_lost_acknowledgement_stores_a_commit_once_and_a_torn_commit_is_left_out(within):
    async def scenario(retrier, _):
        wal, publish = WriteAheadLog(retrier, 0), retrier.connection.js.publish
        await wal.take_over()
        retrier.connection.fragment_bytes, fates = 4, ["lost", "", "", "", "died"]

        async def unreliable(*arguments, **options):
            fate = fates.pop(0) if fates else ""
            if fate == "died":
                raise KeyError
            acknowledgement = await publish(*arguments, **options)
            if fate == "lost":
                raise nats.errors.TimeoutError
            return acknowledgement

        retrier.connection.js.publish = unreliable
        await wal.append(b"whole")
        with pytest.raises(KeyError):
            await wal.append(b"torn apart")
        assert await WriteAheadLog(retrier, 0).take_over() == [(2, b"whole")]
        await publish(f"{retrier.connection.fleet}.journal.0", b"a stranger's")
        with pytest.raises(BadFile, match="not written by streamcl"):
            await WriteAheadLog(retrier, 0).take_over()

    within(scenario)


@pytest.fixture(scope="module")
def fleet(server, tmp_path_factory):
    config = '[defaults]\nfrom = "base"\n[memory]\nloaded_models = 1\n'
    nats = "shards = 2\nreplicas = 1\nlease_s = 60"
    with Fleet(tmp_path_factory.mktemp("fleet"), server, "shed", config, nats) as fleet:
        fleet.gateway, fleet.worker = fleet.start("gateway", "worker")
        with fleet.gateway.client("base") as client:
            client.create("classifier", SMALL)
            client.learn_many(XS, YS)
        yield fleet


def test_models_of_any_shard_begin_as_the_default_base_and_come_back_from_idling(fleet, tmp_path):
    names = names_for(2, each=2)
    with fleet.gateway.client("base") as base:
        answer = base.predict(XS[0])
        for name in names:
            with fleet.gateway.client(name) as client:
                assert client.predict(XS[0]) == answer
                client.learn_many(XS[:10], YS[:10])
        eventually(lambda: sum(model.idle for model in base.models()) >= 3)
    assert len({fingerprint_of(exported(fleet.gateway, name, tmp_path)) for name in names}) == 1


def test_a_full_log_refuses_changes_until_there_is_room_and_loses_none(fleet):
    name = names_for(2, stem="full")[0]

    def limit(**settings):
        async def update(js):
            info = await js.stream_info("shed-journal-0")
            return await js.update_stream(info.config.evolve(**settings))

        fleet.cluster.call(update)

    with fleet.gateway.client(name) as client:
        client.create("classifier", SMALL)
        client.learn_many(XS, YS)
        client.flush()
        limit(max_bytes=1)
        try:
            reply = fleet.gateway.ask({"op": "learn", "model": name, "x": XS[0], "y": YS[0]})
            assert (reply["error"]["code"], reply["error"]["retry"]) == ("disk_full", True)
            assert client.predict(XS[0]).ready
        finally:
            limit(max_bytes=-1)
        client.learn(XS[0], YS[0])
        assert client.status().samples == len(XS) + 1


def test_lag_shows_while_nats_stands_still_and_all_resumes_after_its_restart(fleet):
    with fleet.gateway.client("patient") as client:
        client.create("classifier", SMALL)
        client.learn_many(XS, YS)
        client.flush()
        fleet.cluster.kill("n0")
        client.learn_many(XS, YS)
        eventually(
            lambda: any(fleet.gateway.by_shard("streamcl_gateway_waiting_requests").values())
        )
        eventually(lambda: "streamcl_nats_connected 0" in fleet.worker.get("/metrics"))
        fleet.cluster.start("n0")
        assert client.status().samples == 2 * len(XS)
