"""A worker's life: join the fleet, hold shards until a signal comes, and hand them over."""

import asyncio
import gc
import logging
import os
import re
import socket
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from time import monotonic

from streamcl.service.core.archives import unpack_model
from streamcl.service.server import SWITCH_INTERVAL_S, load_kernels, open_monitor
from streamcl.wire.refusals import Refused
from streamcl_adapters.jetstream.asking import Asker
from streamcl_adapters.jetstream.broker import connected
from streamcl_adapters.jetstream.layout import check_unchanged, establish
from streamcl_adapters.jetstream.lifetime import Stopped, until_stopped
from streamcl_adapters.jetstream.member import Member
from streamcl_adapters.jetstream.roster import BEAT_S
from streamcl_adapters.jetstream.settings import FleetConfig
from streamcl_adapters.jetstream.views import Views

HAND_OVER_S = 25.0
"""How long a stop may wait for JetStream. Nothing that was acknowledged depends on it."""
_LOADS_AT_ONCE = 4
_LOOK_S = 0.05
_CHECK_S = 5.0

log = logging.getLogger(__name__)


def work(config: FleetConfig, announce: Callable[[dict[str, str]], None]) -> None:
    """Run until SIGTERM or SIGINT. `announce` is called once it serves its share of the shards."""
    if (saved := config.defaults.from_file) is not None:
        unpack_model(saved.read_bytes(), str(saved))  # Else each shard would fail on it, later.
    host = re.sub(r"[^A-Za-z0-9-]", "-", socket.gethostname())[:64]
    name, views = f"{host}-{os.urandom(4).hex()}", Views()
    with (
        open_monitor(config.http, views.view, views) as monitor,
        ThreadPoolExecutor(_LOADS_AT_ONCE, "shard") as threads,
        suppress(Stopped),
    ):
        ready = partial(announce, {"http": monitor.url, "worker": name})
        asyncio.run(_work(name, config, threads, views, ready))
    log.info("stopped")


async def _work(
    name: str,
    config: FleetConfig,
    threads: ThreadPoolExecutor,
    views: Views,
    ready: Callable[[], None],
) -> None:
    async with connected(config.nats, f"streamcl worker {name}") as broker:
        asker = Asker(broker)
        layout, leases = await until_stopped(broker, establish(asker, config.nats))
        views.broker, views.shard_count = broker, layout.shards
        await until_stopped(broker, asyncio.to_thread(load_kernels))
        gc.freeze()
        sys.setswitchinterval(SWITCH_INTERVAL_S)
        member = Member(name, config, asker, layout, leases, threads, views)
        await member.listen()
        beating = asyncio.create_task(_beat(member))

        async def stay() -> None:
            while not views.has_joined:
                await asyncio.sleep(_LOOK_S)
            log.info("worker %s serves %d of %d shards", name, len(member.shards), layout.shards)
            ready()
            while not (await asyncio.wait([beating], timeout=_CHECK_S))[0]:
                await check_unchanged(asker, leases, layout)
            beating.result()

        try:
            await until_stopped(broker, stay())
        finally:
            await _leave(member, asker)
            beating.cancel()


async def _beat(member: Member) -> None:
    while True:
        member.beat()
        await asyncio.sleep(BEAT_S)


async def _leave(member: Member, asker: Asker) -> None:
    member.is_leaving = True
    member.beat()
    deadline = monotonic() + HAND_OVER_S
    while member.shards:
        if monotonic() > deadline or asker.broker.client.is_closed:
            asker.is_abandoned = True
            member.router.close(Refused("the worker is stopping; resend later", "busy"))
            for shard in member.shards.values():
                shard.abandon("JetStream does not answer")
        await asyncio.sleep(_LOOK_S)
    member.beat()
