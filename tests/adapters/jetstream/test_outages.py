"""A real NATS that is full, that a power cut has put back, and that has lost everything."""

import asyncio
import shutil
from contextlib import suppress
from types import SimpleNamespace
from urllib.error import HTTPError

import msgspec
import pytest
from nats.js.errors import APIError
from streamcl_adapters.jetstream.config import Nats
from streamcl_adapters.jetstream.connection import connected
from streamcl_adapters.jetstream.layout import establish
from streamcl_adapters.jetstream.retry import Retrier
from streamcl_adapters.jetstream.storage import Archive, ShardStorage
from streamcl_adapters.jetstream.wal import Fenced

from benchmarks.harness.fleet import Cluster, Fleet, names_for
from benchmarks.harness.samples import SMALL, samples
from benchmarks.harness.service import eventually
from tests.support.programs import program

XS, YS = samples(1000, features=24)
LOST = "\nstreamcl_nats_store_present 0"


def run(cluster, scenario, **settings):
    """Awaits `scenario(retrier)` in a fleet of one shard."""

    async def connect():
        given = Nats(tuple(cluster.urls), shards=1, replicas=1, **settings)
        async with connected(given, "test") as connection:
            await establish(retrier := Retrier(connection), given)
            return await scenario(retrier)

    return asyncio.run(connect())


async def owner(retrier, sync_interval_s=120):
    storage = ShardStorage(retrier, 0, sync_interval_s, lambda _: None)
    await storage.take_over()
    return storage


@pytest.fixture
def server(tmp_path):
    with Cluster(tmp_path / "nats", program("nats-server"), size=1, store="4MB") as cluster:
        yield cluster


def test_a_full_store_goes_on_predicting_and_a_drop_brings_learning_back(server, tmp_path):
    small, large = names_for(2)
    settings = "shards = 2\nreplicas = 1\nlease_s = 1"
    with Fleet(tmp_path, server, "full", nats=settings) as fleet:
        gateway, worker = fleet.start("gateway", "worker")
        for name in (small, large):
            with gateway.client(name) as client:
                client.create("classifier", SMALL)
                client.learn_many(XS[:100], YS[:100])
        request = {"op": "observe", "model": large, "xs": XS[:500], "durable": True}
        eventually(lambda: not gateway.ask(request)["ok"])
        worker.kill()

        async def fill(js):
            """To the last byte, by a neighbour's stream."""
            await js.add_stream(name="neighbour")
            with suppress(APIError):
                while True:
                    await js.publish("neighbour", bytes(20_000))

        server.call(fill)
        (worker,) = fleet.start("worker")
        learn = {"op": "learn", "model": small, "x": XS[0], "y": YS[0]}
        assert gateway.ask(learn)["error"]["code"] == "disk_full"
        for name in (small, large):
            asked = {"op": "predict", "model": name, "x": XS[0]}
            eventually(lambda asked=asked: gateway.ask(asked)["samples"] == 100)
        with gateway.client(large) as client:
            client.drop()
        with gateway.client(small) as client:
            client.learn(XS[0], YS[0])
            assert [(each.name, each.samples) for each in client.models()] == [(small, 101)]

        server.kill("n0")
        shutil.rmtree(tmp_path / "nats/n0")
        server.start("n0")
        for node in (worker, gateway):
            eventually(lambda node=node: LOST in node.get("/metrics"))
            with pytest.raises(HTTPError, match="503"):
                node.get("/readyz")


def test_a_checkpoint_that_a_power_cut_takes_back_is_made_good_from_the_one_before(
    server, tmp_path
):
    objects = tmp_path / "nats/n0/jetstream/$G/streams/OBJ_streamcl-objects-0"

    async def first(retrier):
        storage = await owner(retrier, sync_interval_s=0)
        await storage.commit({"arm": [b"1", Archive(b"old", 1, True, parts={"p": b"shared"})]})
        await storage.compact()

    async def second(retrier):
        storage = await owner(retrier)
        newer = Archive(b"new", 2, True, parts={"p": b"shared", "q": b"more"})
        await storage.commit({"arm": [b"2", newer, b"3"], "young": [b"1", Archive(b"c", 1, True)]})
        await storage.commit({"young": [b"2", Archive(b"only", 2, True)]})
        await storage.compact()
        assert sum(".C." in subject for subject in await storage.objects.listing()) == 8
        server.kill("n0")
        shutil.rmtree(objects)
        shutil.copytree(tmp_path / "synced", objects)
        server.start("n0")
        await storage.commit({"arm": [Archive(b"snapshot", 1, False)]})
        with pytest.raises(Fenced, match="has lost the checkpoint"):
            await storage.compact()

    async def third(retrier):
        storage = await owner(retrier, sync_interval_s=0)
        await storage.compact()
        arm, young = storage.manifest.of("arm"), storage.manifest.of("young")
        assert await storage.objects.get(arm.objects.checkpoint) == b"old"
        assert await storage.objects.get((await storage.objects.index(arm.objects.checkpoint))["p"])
        assert (arm.records(), [*arm.objects.snapshots]) == ([b"2", b"3"], [1])
        assert (young.objects.checkpoint, young.records()) == (None, [b"1", b"2"])

    run(server, first)
    shutil.copytree(objects, tmp_path / "synced")
    for scenario in (second, third, third):
        run(server, scenario)


def test_format_1_is_marked_as_3_so_that_earlier_workers_stop(server):
    async def version(retrier, then):
        bucket = await retrier.connection.js.key_value("streamcl-leases")
        layout = msgspec.json.decode((await bucket.get("layout")).value)
        await bucket.put("layout", msgspec.json.encode(layout | {"version": then}))
        return layout["version"]

    assert [run(server, lambda retrier, n=n: version(retrier, n)) for n in (1, 4)] == [3, 3]
    with pytest.raises(ValueError, match="upgrade streamcl"):
        run(server, None)


@pytest.mark.parametrize(("max_bytes", "total"), [(None, 50 * 2**20), (2**25, 2**25)])
def test_an_account_that_requires_limits_gets_them(tmp_path, max_bytes, total):
    limits = "{max_file: 100MB, max_bytes_required: true}"
    account = f"accounts {{A {{jetstream: {limits}, users: [{{user: u, password: p}}]}}}}"

    async def scenario(retrier):
        (receipt,) = await (await owner(retrier)).commit({"arm": [b"1", Archive(b"c", 1, True)]})
        assert receipt.checkpointed
        return sum(info.config.max_bytes for info in await retrier.connection.js.streams_info())

    with Cluster(tmp_path, program("nats-server"), size=1, config=account) as cluster:
        assert run(cluster, scenario, user="u", password="p", max_bytes=max_bytes) == total


@pytest.mark.parametrize(("status", "code"), [(500, 10118), (429, 10167)])
def test_a_stream_that_is_offline_or_busy_is_tried_again(status, code):
    outcomes = ["stored", APIError(status, err_code=code)]

    async def attempt():
        if isinstance(outcome := outcomes.pop(), APIError):
            raise outcome
        return outcome

    retrier = Retrier(SimpleNamespace(client=SimpleNamespace(is_connected=True)))
    assert asyncio.run(retrier.call("a stream", attempt)) == "stored"
